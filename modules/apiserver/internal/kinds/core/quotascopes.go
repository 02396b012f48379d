package core

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

// Quota scopes select Pods and volume claims, which Rise has none of. They are checked all the
// same, so that a manifest is valid here only if it is in Kubernetes.
var (
	podNames = computeNames.Union(sets.New("pods"))
	// namesByQuotaScope has the standard names that each scope can limit.
	namesByQuotaScope = map[corev1.ResourceQuotaScope]sets.Set[string]{
		corev1.ResourceQuotaScopeTerminating:               podNames,
		corev1.ResourceQuotaScopeNotTerminating:            podNames,
		corev1.ResourceQuotaScopeNotBestEffort:             podNames,
		corev1.ResourceQuotaScopePriorityClass:             podNames,
		corev1.ResourceQuotaScopeCrossNamespacePodAffinity: podNames,
		corev1.ResourceQuotaScopeBestEffort:                sets.New("pods"),
		corev1.ResourceQuotaScopeVolumeAttributesClass:     sets.New("persistentvolumeclaims", "requests.storage"),
	}
)

func validateQuotaScopes(spec *corev1.ResourceQuotaSpec) (errs field.ErrorList) {
	path := field.NewPath("spec", "scopes")
	for _, scope := range spec.Scopes {
		errs = append(errs, invalid(path, spec.Scopes, scopeComplaints(scope, spec.Hard))...)
	}
	if conflicting(spec.Scopes) {
		errs = append(errs, field.Invalid(path, spec.Scopes, "conflicting scopes"))
	}
	if spec.ScopeSelector == nil {
		return errs
	}

	path = field.NewPath("spec", "scopeSelector", "matchExpressions")
	var selected []corev1.ResourceQuotaScope
	for _, requirement := range spec.ScopeSelector.MatchExpressions {
		selected = append(selected, requirement.ScopeName)
		for _, complaint := range scopeComplaints(requirement.ScopeName, spec.Hard) {
			if complaint == unsupportedScope {
				errs = append(errs, field.Invalid(path.Child("scopeName"), requirement.ScopeName, complaint))
			} else {
				errs = append(errs, field.Invalid(path, spec.ScopeSelector, complaint))
			}
		}
		errs = append(errs, validateScopeOperator(requirement, path)...)
	}
	if conflicting(selected) {
		errs = append(errs, field.Invalid(path, spec.Scopes, "conflicting scopes"))
	}
	return errs
}

const unsupportedScope = "unsupported scope"

func scopeComplaints(scope corev1.ResourceQuotaScope, hard corev1.ResourceList) []string {
	allowed, known := namesByQuotaScope[scope]
	if !known {
		return []string{unsupportedScope}
	}
	for name := range hard {
		if isStandardQuotaName(string(name)) && !allowed.Has(string(name)) {
			return []string{"unsupported scope applied to resource"}
		}
	}
	return nil
}

func conflicting(scopes []corev1.ResourceQuotaScope) bool {
	both := sets.New(scopes...).HasAll
	return both(corev1.ResourceQuotaScopeBestEffort, corev1.ResourceQuotaScopeNotBestEffort) ||
		both(corev1.ResourceQuotaScopeTerminating, corev1.ResourceQuotaScopeNotTerminating)
}

func validateScopeOperator(requirement corev1.ScopedResourceSelectorRequirement, path *field.Path) (errs field.ErrorList) {
	_, known := namesByQuotaScope[requirement.ScopeName]
	takesValues := slices.Contains([]corev1.ResourceQuotaScope{
		corev1.ResourceQuotaScopePriorityClass, corev1.ResourceQuotaScopeVolumeAttributesClass,
	}, requirement.ScopeName)
	if known && !takesValues && requirement.Operator != corev1.ScopeSelectorOpExists {
		errs = append(errs, field.Invalid(path.Child("operator"), requirement.Operator,
			"must be 'Exists' when scope is any of ResourceQuotaScopeTerminating, ResourceQuotaScopeNotTerminating, "+
				"ResourceQuotaScopeBestEffort, ResourceQuotaScopeNotBestEffort or ResourceQuotaScopeCrossNamespacePodAffinity"))
	}
	switch requirement.Operator {
	case corev1.ScopeSelectorOpIn, corev1.ScopeSelectorOpNotIn:
		if len(requirement.Values) == 0 {
			errs = append(errs, field.Required(path.Child("values"), "must be at least one value when `operator` is 'In' or 'NotIn' for scope selector"))
		}
	case corev1.ScopeSelectorOpExists, corev1.ScopeSelectorOpDoesNotExist:
		if len(requirement.Values) > 0 {
			errs = append(errs, field.Invalid(path.Child("values"), requirement.Values,
				"must be no value when `operator` is 'Exist' or 'DoesNotExist' for scope selector"))
		}
	default:
		errs = append(errs, field.Invalid(path.Child("operator"), requirement.Operator, "not a valid selector operator"))
	}
	return errs
}
