package admissionconfig

import (
	"fmt"
	"slices"
	"strings"

	v1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/apimachinery/pkg/api/validate/content"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	metav1validation "k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"
)

// Match says which writes a webhook, a policy or a binding is about.
type Match struct {
	Rules, Excluded []v1.NamedRuleWithOperations
	// Equivalent lets the rules match a write that is made through another version or group.
	Equivalent          bool
	Namespaces, Objects labels.Selector
}

func newMatch(resources *v1.MatchResources) Match {
	return Match{
		Rules: resources.ResourceRules, Excluded: resources.ExcludeResourceRules,
		Equivalent: ptr.Deref(resources.MatchPolicy, v1.Equivalent) == v1.Equivalent,
		Namespaces: parseSelector(resources.NamespaceSelector), Objects: parseSelector(resources.ObjectSelector),
	}
}

func parseSelector(selector *metav1.LabelSelector) labels.Selector {
	parsed, err := metav1.LabelSelectorAsSelector(selector)
	if err != nil || selector == nil {
		return labels.Everything() // validation lets no bad one be stored
	}
	return parsed
}

func setDefault[T any](field **T, value T) {
	if *field == nil {
		*field = &value
	}
}

func defaultMatchResources(resources *v1.MatchResources) {
	if resources == nil {
		return
	}
	setDefault(&resources.MatchPolicy, v1.Equivalent)
	setDefault(&resources.NamespaceSelector, metav1.LabelSelector{})
	setDefault(&resources.ObjectSelector, metav1.LabelSelector{})
	for _, rules := range [][]v1.NamedRuleWithOperations{resources.ResourceRules, resources.ExcludeResourceRules} {
		for i := range rules {
			setDefault(&rules[i].Scope, v1.AllScopes)
		}
	}
}

// oneOf checks an optional value of an enumeration.
func oneOf[T ~string](path *field.Path, value *T, supported ...T) field.ErrorList {
	if value == nil || slices.Contains(supported, *value) {
		return nil
	}
	return field.ErrorList{field.NotSupported(path, *value, supported)}
}

func invalidIf(path *field.Path, value any, complaints []string) (errs field.ErrorList) {
	for _, complaint := range complaints {
		errs = append(errs, field.Invalid(path, value, complaint))
	}
	return errs
}

// seen finds the repeats among names.
type seen map[string]bool

func (s seen) once(path *field.Path, name string) field.ErrorList {
	if name != "" && s[name] {
		return field.ErrorList{field.Duplicate(path, name)}
	}
	s[name] = true
	return nil
}

func validateSelector(selector *metav1.LabelSelector, path *field.Path) field.ErrorList {
	return metav1validation.ValidateLabelSelector(selector, metav1validation.LabelSelectorValidationOptions{}, path)
}

func validateMatchResources(resources *v1.MatchResources, path *field.Path) field.ErrorList {
	if resources == nil {
		return nil
	}
	return slices.Concat(
		oneOf(path.Child("matchPolicy"), resources.MatchPolicy, v1.Equivalent, v1.Exact),
		validateSelector(resources.NamespaceSelector, path.Child("namespaceSelector")),
		validateSelector(resources.ObjectSelector, path.Child("objectSelector")),
		validateRules(resources.ResourceRules, path.Child("resourceRules")),
		validateRules(resources.ExcludeResourceRules, path.Child("excludeResourceRules")),
	)
}

func validateRules(rules []v1.NamedRuleWithOperations, list *field.Path) (errs field.ErrorList) {
	for i, rule := range rules {
		path, names := list.Index(i), seen{}
		for j, name := range rule.ResourceNames {
			at := path.Child("resourceNames").Index(j)
			errs = slices.Concat(errs, invalidIf(at, name, content.IsPathSegmentName(name)), names.once(at, name))
		}
		errs = append(errs, validateChoice(rule.Operations, path.Child("operations"), "operations")...)
		for j, operation := range rule.Operations {
			errs = append(errs, oneOf(path.Child("operations").Index(j), &operation, v1.OperationAll, v1.Connect, v1.Create, v1.Delete, v1.Update)...)
		}
		errs = slices.Concat(errs,
			validateChoice(rule.APIGroups, path.Child("apiGroups"), "API groups"),
			validateChoice(rule.APIVersions, path.Child("apiVersions"), "API versions"),
		)
		for j, version := range rule.APIVersions {
			if version == "" {
				errs = append(errs, field.Required(path.Child("apiVersions").Index(j), ""))
			}
		}
		errs = slices.Concat(errs,
			validateResources(rule.Resources, path.Child("resources")),
			oneOf(path.Child("scope"), rule.Scope, v1.AllScopes, v1.ClusterScope, v1.NamespacedScope),
		)
	}
	return errs
}

// validateChoice wants some values, or the wildcard alone.
func validateChoice[T ~string](values []T, path *field.Path, what string) field.ErrorList {
	switch {
	case len(values) == 0:
		return field.ErrorList{field.Required(path, "")}
	case len(values) > 1 && slices.Contains(values, "*"):
		return field.ErrorList{field.Invalid(path, values, "if '*' is present, must not specify other "+what)}
	}
	return nil
}

// validateResources refuses overlaps. Like Kubernetes it finds only those in certain orders, and
// charts that list the others have to install.
func validateResources(resources []string, path *field.Path) (errs field.ErrorList) {
	if len(resources) == 0 {
		return field.ErrorList{field.Required(path, "")}
	}
	lastPlain := "*"
	for i, entry := range resources {
		switch resource, subresource, nested := strings.Cut(entry, "/"); {
		case entry == "":
			errs = append(errs, field.Required(path.Index(i), ""))
		case !nested:
			lastPlain = entry
		default:
			for _, wildcard := range []string{resource + "/*", "*/" + subresource} {
				if slices.Contains(resources[:i], wildcard) {
					errs = append(errs, field.Invalid(path.Index(i), entry, fmt.Sprintf("if '%s' is present, must not specify %s", wildcard, entry)))
				}
			}
		}
	}
	if len(resources) > 1 && slices.Contains(resources, "*/*") {
		errs = append(errs, field.Invalid(path, resources, "if '*/*' is present, must not specify other resources"))
	}
	if lastPlain != "*" && slices.Contains(resources, "*") {
		errs = append(errs, field.Invalid(path, resources, "if '*' is present, must not specify other resources without subresources"))
	}
	return errs
}
