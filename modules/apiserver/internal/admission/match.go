package admission

import (
	"cmp"
	"maps"
	"slices"

	v1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apiserver/pkg/admission"
	"k8s.io/apiserver/pkg/admission/plugin/webhook/predicates/rules"

	"rise.dev/rise/modules/apiserver/internal/kinds/admissionconfig"
	"rise.dev/rise/modules/apiserver/internal/object"
	"rise.dev/rise/modules/apiserver/internal/registry"
	"rise.dev/rise/modules/apiserver/internal/tree"
)

// couldMatch leaves aside whatever depends on the object, or on the versions that a definition has at the moment.
func couldMatch(all []v1.NamedRuleWithOperations, to endpoint, kinds []*registry.Kind) bool {
	for _, kind := range kinds {
		write := admission.NewAttributesRecord(nil, nil, schema.GroupVersionKind{}, "", "", kind.Resource().WithVersion(""), to.subresource, to.operation, nil, false, nil)
		for _, rule := range all {
			rule.APIVersions, rule.Scope = []string{"*"}, nil
			if (&rules.Matcher{Rule: rule.RuleWithOperations, Attr: write}).Matches() {
				return true
			}
		}
	}
	return false
}

// match returns the form in which a subject is to be shown, or nil if it does not match.
func (r *request) match(match *admissionconfig.Match, s *subject) (*form, error) {
	matched := s.forms[0]
	if len(match.Rules) > 0 {
		matched = s.formFor(match.Rules, match.Equivalent)
	}
	if matched == nil || s.formFor(match.Excluded, match.Equivalent) != nil {
		return nil, nil //nolint:nilnil // no match
	}
	own := s.forms[0]
	if err := r.load(own); err != nil {
		return nil, err
	}
	selected := func(obj *object.Object) bool { return obj != nil && match.Objects.Matches(labels.Set(obj.Labels)) }
	if !selected(own.object) && !selected(own.old) || !r.inNamespaces(match.Namespaces, s) {
		return nil, nil //nolint:nilnil // no match
	}
	return matched, nil
}

// formFor prefers the form that the write was made in, and then earlier rules.
func (s *subject) formFor(all []v1.NamedRuleWithOperations, equivalent bool) *form {
	forms := s.forms
	if !equivalent {
		forms = forms[:1]
	}
	for _, candidates := range [][]*form{forms[:1], forms[1:]} {
		for _, rule := range all {
			for _, f := range candidates {
				named := len(rule.ResourceNames) == 0 || slices.Contains(rule.ResourceNames, f.GetName())
				if named && (&rules.Matcher{Rule: rule.RuleWithOperations, Attr: f}).Matches() {
					return f
				}
			}
		}
	}
	return nil
}

// inNamespaces applies a namespaceSelector. A Namespace is judged by its own labels, and what is in no scope always matches.
func (r *request) inNamespaces(selector labels.Selector, s *subject) bool {
	own, scope := s.forms[0], s.scope
	switch isNamespace := own.GetResource() == namespaces; {
	case selector.Empty():
		return true
	case isNamespace && r.subresource == "":
		return selector.Matches(labels.Set(cmp.Or(own.object, own.old).Labels))
	case isNamespace:
		return selector.Matches(labels.Set(own.old.Labels))
	case scope == nil:
		return true
	}
	r.assume(func(catalog *registry.Catalog) bool {
		now := catalog.Tree.Get(tree.AnyScope, scope.Path)
		return now != nil && maps.Equal(now.Labels, scope.Labels)
	})
	return selector.Matches(labels.Merge(scope.Labels, labels.Set{corev1.LabelMetadataName: scope.Path}))
}
