package validate

import (
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/api/validate/content"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	metavalidation "k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

// RBACName is the rule for the names of RBAC objects, which may hold colons and capitals.
func RBACName(name string, _ bool) []string { return content.IsPathSegmentName(name) }

// RBACRole checks a Role of RBAC.
func RBACRole(role *rbacv1.Role) field.ErrorList { return rbacRules(role.Rules, true) }

// ClusterRole checks a ClusterRole.
func ClusterRole(role *rbacv1.ClusterRole) field.ErrorList {
	errs := rbacRules(role.Rules, false)
	if role.AggregationRule == nil {
		return errs
	}
	path, selectors := field.NewPath("aggregationRule", "clusterRoleSelectors"), role.AggregationRule.ClusterRoleSelectors
	if len(selectors) == 0 {
		errs = append(errs, field.Required(path, "at least one clusterRoleSelector required if aggregationRule is non-nil"))
	}
	for i := range selectors {
		errs = append(errs, metavalidation.ValidateLabelSelector(&selectors[i], metavalidation.LabelSelectorValidationOptions{}, path.Index(i))...)
		if _, err := metav1.LabelSelectorAsSelector(&selectors[i]); err != nil {
			errs = append(errs, field.Invalid(path.Index(i), nil, "invalid label selector."))
		}
	}
	return errs
}

func rbacRules(rules []rbacv1.PolicyRule, namespaced bool) field.ErrorList {
	if len(rules) > MaxRBACItems {
		return field.ErrorList{field.TooMany(field.NewPath("rules"), len(rules), MaxRBACItems)}
	}
	var errs field.ErrorList
	for i, r := range rules {
		path := field.NewPath("rules").Index(i)
		require := func(name string, values []string, detail string) {
			if len(values) == 0 {
				errs = append(errs, field.Required(path.Child(name), detail))
			}
		}
		require("verbs", r.Verbs, "verbs must contain at least one value")
		if len(r.NonResourceURLs) == 0 {
			require("apiGroups", r.APIGroups, "resource rules must supply at least one api group")
			require("resources", r.Resources, "resource rules must supply at least one resource")
			continue
		}
		var problems []string
		if namespaced {
			problems = append(problems, "namespaced rules cannot apply to non-resource URLs")
		}
		if len(r.APIGroups)+len(r.Resources)+len(r.ResourceNames) > 0 {
			problems = append(problems, "rules cannot apply to both regular resources and non-resource URLs")
		}
		errs = append(errs, invalid(path.Child("nonResourceURLs"), r.NonResourceURLs, problems)...)
	}
	return errs
}

// RBACRoleBinding defaults and checks a RoleBinding of RBAC.
func RBACRoleBinding(b, old *rbacv1.RoleBinding) field.ErrorList {
	errs := append(roleRef(&b.RoleRef, "Role", "ClusterRole"), rbacSubjects(b.Subjects, true)...)
	if old != nil {
		errs = append(errs, sameRoleRef(b.RoleRef, old.RoleRef)...)
	}
	return errs
}

// ClusterRoleBinding defaults and checks a ClusterRoleBinding.
func ClusterRoleBinding(b, old *rbacv1.ClusterRoleBinding) field.ErrorList {
	errs := append(roleRef(&b.RoleRef, "ClusterRole"), rbacSubjects(b.Subjects, false)...)
	if old != nil {
		errs = append(errs, sameRoleRef(b.RoleRef, old.RoleRef)...)
	}
	return errs
}

func sameRoleRef(ref, old rbacv1.RoleRef) field.ErrorList {
	if ref == old {
		return nil
	}
	// Kubernetes prints its internal type, whose fields have no JSON names.
	shown := struct{ APIGroup, Kind, Name string }(ref)
	return field.ErrorList{field.Invalid(field.NewPath("roleRef"), shown, "cannot change roleRef")}
}

func roleRef(ref *rbacv1.RoleRef, kinds ...string) field.ErrorList {
	if ref.APIGroup == "" {
		ref.APIGroup = rbacv1.GroupName
	}
	path := field.NewPath("roleRef")
	errs := append(oneOf(path.Child("apiGroup"), ref.APIGroup, rbacv1.GroupName), oneOf(path.Child("kind"), ref.Kind, kinds...)...)
	if ref.Name == "" {
		return append(errs, field.Required(path.Child("name"), ""))
	}
	return append(errs, invalid(path.Child("name"), ref.Name, RBACName(ref.Name, false))...)
}

func rbacSubjects(subjects []rbacv1.Subject, namespaced bool) field.ErrorList {
	if len(subjects) > MaxRBACItems {
		return field.ErrorList{field.TooMany(field.NewPath("subjects"), len(subjects), MaxRBACItems)}
	}
	var errs field.ErrorList
	for i := range subjects {
		s, path := &subjects[i], field.NewPath("subjects").Index(i)
		if s.Name == "" {
			errs = append(errs, field.Required(path.Child("name"), ""))
		}
		switch s.Kind {
		case rbacv1.UserKind, rbacv1.GroupKind:
			if s.APIGroup == "" {
				s.APIGroup = rbacv1.GroupName
			}
			errs = append(errs, oneOf(path.Child("apiGroup"), s.APIGroup, rbacv1.GroupName)...)
		case rbacv1.ServiceAccountKind:
			if s.Name != "" {
				errs = append(errs, invalid(path.Child("name"), s.Name, apivalidation.ValidateServiceAccountName(s.Name, false))...)
			}
			errs = append(errs, oneOf(path.Child("apiGroup"), s.APIGroup, "")...)
			if !namespaced && s.Namespace == "" {
				errs = append(errs, field.Required(path.Child("namespace"), ""))
			}
		default:
			errs = append(errs, oneOf(path.Child("kind"), s.Kind, rbacv1.ServiceAccountKind, rbacv1.UserKind, rbacv1.GroupKind)...)
		}
	}
	return errs
}
