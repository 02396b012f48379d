package admissionconfig

import (
	"slices"

	v1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/apimachinery/pkg/api/validate/content"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"
)

// Binding is one ValidatingAdmissionPolicyBinding.
type Binding struct {
	origin
	Name, Policy string
	// Match narrows the policy's. Without rules, it leaves the choice of resources to the policy.
	Match    Match
	ParamRef *v1.ParamRef
	Actions  []v1.ValidationAction
}

func newBinding(binding *v1.ValidatingAdmissionPolicyBinding) indexed {
	spec := binding.Spec
	setDefault(&spec.MatchResources, v1.MatchResources{})
	return &Binding{Name: binding.Name, Policy: spec.PolicyName, Match: newMatch(spec.MatchResources), ParamRef: spec.ParamRef, Actions: spec.ValidationActions}
}

func defaultBinding(binding *v1.ValidatingAdmissionPolicyBinding) {
	defaultMatchResources(binding.Spec.MatchResources)
}

func validateBinding(binding *v1.ValidatingAdmissionPolicyBinding) field.ErrorList {
	spec, path := &binding.Spec, field.NewPath("spec")
	errs := field.ErrorList{field.Required(path.Child("policyName"), "")}
	if spec.PolicyName != "" {
		errs = invalidIf(path.Child("policyName"), spec.PolicyName, apivalidation.NameIsDNSSubdomain(spec.PolicyName, false))
	}
	return slices.Concat(errs,
		validateParamRef(spec.ParamRef, path.Child("paramRef")),
		validateMatchResources(spec.MatchResources, path.Child("matchResources")),
		validateActions(spec.ValidationActions, path.Child("validationActions")),
	)
}

func validateParamRef(ref *v1.ParamRef, path *field.Path) field.ErrorList {
	if ref == nil {
		return nil
	}
	errs := slices.Concat(invalidIf(path.Child("name"), ref.Name, content.IsPathSegmentName(ref.Name)), validateSelector(ref.Selector, path.Child("selector")))
	switch {
	case ref.Name != "" && ref.Selector != nil:
		const complaint = "name and selector are mutually exclusive"
		errs = append(errs, field.Forbidden(path.Child("name"), complaint), field.Forbidden(path.Child("selector"), complaint))
	case ref.Name == "" && ref.Selector == nil:
		errs = append(errs, field.Required(path, "one of name or selector must be specified"))
	}
	path = path.Child("parameterNotFoundAction")
	if ptr.Deref(ref.ParameterNotFoundAction, "") == "" {
		return append(errs, field.Required(path, ""))
	}
	return append(errs, oneOf(path, ref.ParameterNotFoundAction, v1.DenyAction, v1.AllowAction)...)
}

func validateActions(actions []v1.ValidationAction, path *field.Path) (errs field.ErrorList) {
	if len(actions) == 0 {
		return field.ErrorList{field.Required(path, "at least one validation action is required")}
	}
	listed := seen{}
	for i, action := range actions {
		errs = slices.Concat(errs, oneOf(path.Index(i), &action, v1.Audit, v1.Deny, v1.Warn), listed.once(path.Index(i), string(action)))
	}
	if listed[string(v1.Deny)] && listed[string(v1.Warn)] {
		errs = append(errs, field.Invalid(path, actions,
			"must not contain both Deny and Warn (repeating the same validation failure information in the API response and headers serves no purpose)"))
	}
	return errs
}
