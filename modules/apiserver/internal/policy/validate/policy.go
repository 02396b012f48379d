// Package validate defaults and checks policy and identity objects, from their own content alone.
// Each function takes the object to default in place and, for an update, the stored one.
// The general rules for metadata are the caller's.
package validate

import (
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/validate/content"
	metavalidation "k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"rise.dev/rise/modules/apiserver/internal/policy/rule"
	"rise.dev/rise/modules/apiserver/internal/tree"
	"rise.dev/rise/platform/api/v1alpha1"
)

// Limits on the size of policy.
const (
	MaxStatements = 256  // in a role
	MaxListItems  = 256  // in one list of a statement
	MaxRBACItems  = 2048 // rules in an RBAC role, and subjects in a binding
	MaxCapEntries = 32   // entries of a cap, and permissions of an entry
)

var specPath = field.NewPath("spec")

func invalid(path *field.Path, value any, problems []string) field.ErrorList {
	var errs field.ErrorList
	for _, problem := range problems {
		errs = append(errs, field.Invalid(path, value, problem))
	}
	return errs
}

// eachOf checks a list that may be neither empty nor longer than limit.
func eachOf[T any](path *field.Path, items []T, limit int, check func(*field.Path, T) field.ErrorList) field.ErrorList {
	if len(items) == 0 {
		return field.ErrorList{field.Required(path, "must not be empty")}
	}
	if len(items) > limit {
		return field.ErrorList{field.TooMany(path, len(items), limit)}
	}
	var errs field.ErrorList
	for i, item := range items {
		errs = append(errs, check(path.Index(i), item)...)
	}
	return errs
}

func list(path *field.Path, items v1alpha1.List, problems func(string) []string) field.ErrorList {
	return eachOf(path, items, MaxListItems, func(path *field.Path, item string) field.ErrorList {
		if item == v1alpha1.Wildcard {
			return nil
		}
		return invalid(path, item, problems(item))
	})
}

func verbProblems(verb string) []string {
	if slices.Contains(rule.Verbs, verb) {
		return nil
	}
	return []string{`must be "*" or one of ` + strings.Join(rule.Verbs, ", ")}
}

func kindProblems(text string) []string {
	kind, ok := rule.ParseKind(text)
	if !ok || kind.Group != "" && len(validation.IsDNS1123Subdomain(kind.Group)) > 0 ||
		kind.Kind != v1alpha1.Wildcard && len(validation.IsDNS1035Label(strings.ToLower(kind.Kind))) > 0 {
		return []string{`must be "*", "<group>/*" or "<group>/<Kind>", without a version; the core group is "core"`}
	}
	return nil
}

func nameProblems(name string) []string {
	if name == "" || len(name) > validation.DNS1123SubdomainMaxLength || strings.ContainsFunc(name, func(r rune) bool { return r < ' ' }) {
		return []string{"must have 1 to 253 characters, none of them a control character"}
	}
	return content.IsPathSegmentName(name)
}

func permission(path *field.Path, p v1alpha1.Permission) field.ErrorList {
	errs := append(list(path.Child("verbs"), p.Verbs, verbProblems), list(path.Child("kinds"), p.Kinds, kindProblems)...)
	if p.Subresources != nil {
		errs = append(errs, list(path.Child("subresources"), p.Subresources, validation.IsDNS1123Label)...)
	}
	if p.Names != nil {
		errs = append(errs, list(path.Child("names"), p.Names, nameProblems)...)
	}
	return errs
}

// Role checks a Role or PlatformRole.
func Role(role *v1alpha1.Role) field.ErrorList {
	return eachOf(specPath.Child("statements"), role.Spec.Statements, MaxStatements, func(path *field.Path, s v1alpha1.Statement) field.ErrorList {
		return append(oneOf(path.Child("effect"), s.Effect, v1alpha1.Allow, v1alpha1.Deny), permission(path, s.Permission)...)
	})
}

func oneOf[T ~string](path *field.Path, value T, allowed ...T) field.ErrorList {
	if slices.Contains(allowed, value) {
		return nil
	}
	return field.ErrorList{field.NotSupported(path, string(value), allowed)}
}

// Cap checks a token's authorization_details.
func Cap(details []v1alpha1.AuthorizationDetail) field.ErrorList {
	return eachOf(field.NewPath("authorization_details"), details, MaxCapEntries, func(path *field.Path, d v1alpha1.AuthorizationDetail) field.ErrorList {
		_, errs := scope(path.Child("scope"), d.Scope)
		return slices.Concat(oneOf(path.Child("type"), d.Type, v1alpha1.AuthorizationDetailType), errs,
			eachOf(path.Child("permissions"), d.Permissions, MaxCapEntries, permission))
	})
}

func scope(path *field.Path, text string) (rule.Scope, field.ErrorList) {
	parsed, ok := rule.ParseScope(text)
	if ok && !parsed.IsAll() {
		parts := strings.SplitN(text, "/", 3)
		ok = kindProblems(parts[0]+"/"+parts[1]) == nil && len(nameProblems(parsed.Name)) == 0 &&
			(parsed.Namespace == "" || len(validation.IsDNS1123Subdomain(parsed.Namespace)) == 0)
	}
	if !ok {
		return rule.Scope{}, field.ErrorList{field.Invalid(path, text, `must be "*" or "<group>/<Kind>/<ancestors>/<name>"`)}
	}
	return parsed, nil
}

// RoleBinding defaults and checks a RoleBinding.
func RoleBinding(b *v1alpha1.RoleBinding) field.ErrorList {
	spec, org := &b.Spec, b.Namespace
	if name, ok := strings.CutPrefix(spec.Subject, rule.GroupPrefix); ok && !rule.IsTemplate(spec.Subject) && !strings.Contains(name, "/") {
		spec.Subject = rule.Subject(tree.Group, org, name)
	}
	errs := binding(spec, org, v1alpha1.KindRole, v1alpha1.KindPlatformRole)
	if home := rule.HomeOf(spec.Subject); strings.HasPrefix(spec.Subject, rule.ControllerPrefix) || home != "" && home != org {
		errs = append(errs, field.Invalid(specPath.Child("subject"), spec.Subject, "must not be a Controller or belong to another organization"))
	}
	if spec.SubjectMembership != "" {
		errs = append(errs, field.Forbidden(specPath.Child("subjectMembership"), "only a PlatformRoleBinding has this field"))
	}
	kind, _, _ := rule.ParseSubject(spec.Subject)
	appoints := (kind == tree.User || kind == tree.Group) && spec.Scope == rule.OrganizationScope(org) && spec.LabelSelector == nil
	return append(errs, orgAdminUse(spec, appoints)...)
}

// PlatformRoleBinding defaults and checks a PlatformRoleBinding.
func PlatformRoleBinding(b *v1alpha1.PlatformRoleBinding) field.ErrorList {
	spec := &b.Spec
	if spec.SubjectMembership == "" {
		spec.SubjectMembership = v1alpha1.MembershipAny
	}
	_, namespace, _ := rule.ParseSubject(spec.Subject)
	return slices.Concat(binding(spec, rule.Top(namespace, ""), v1alpha1.KindPlatformRole), orgAdminUse(spec, false),
		oneOf(specPath.Child("subjectMembership"), spec.SubjectMembership, v1alpha1.MembershipAny, v1alpha1.MembershipResourceOrganization))
}

func orgAdminUse(spec *v1alpha1.BindingSpec, appoints bool) field.ErrorList {
	if appoints || spec.RoleRef != (v1alpha1.RoleRef{Kind: v1alpha1.KindPlatformRole, Name: v1alpha1.RoleOrgAdmin}) {
		return nil
	}
	return field.ErrorList{field.Invalid(specPath.Child("roleRef", "name"), spec.RoleRef.Name,
		"only a RoleBinding of a User or Group, over its whole organization and without a selector, may refer to this role")}
}

// binding checks what both tiers share. The scope defaults to org, and must stay inside it, unless org is empty.
func binding(spec *v1alpha1.BindingSpec, org string, roleKinds ...string) field.ErrorList {
	if spec.Scope == "" {
		if spec.Scope = v1alpha1.Wildcard; org != "" {
			spec.Scope = rule.OrganizationScope(org)
		}
	}
	parsed, errs := scope(specPath.Child("scope"), spec.Scope)
	if len(errs) == 0 && org != "" && !inside(parsed, org) {
		errs = append(errs, field.Invalid(specPath.Child("scope"), spec.Scope, "must lie inside "+rule.OrganizationScope(org)))
	}
	return slices.Concat(errs, subject(spec.Subject), selector(spec),
		oneOf(specPath.Child("roleRef", "kind"), spec.RoleRef.Kind, roleKinds...),
		invalid(specPath.Child("roleRef", "name"), spec.RoleRef.Name, nameProblems(spec.RoleRef.Name)))
}

func inside(s rule.Scope, org string) bool {
	if s.Namespace == "" {
		return s == rule.ScopeAt(org)
	}
	underIdentity := s.Kind.Group == v1alpha1.GroupName &&
		(s.Kind.Kind == v1alpha1.KindUserIdentity || s.Kind.Kind == v1alpha1.KindControllerTrustPolicy)
	return s.Top() == org && !underIdentity
}

func subject(text string) field.ErrorList {
	kind, namespace, name := rule.ParseSubject(text)
	valid := kind != tree.Root && len(parentNameProblems(name)) == 0
	if kind.Parent() != tree.Root {
		depth, ok := tree.ScopeKind(namespace)
		valid = valid && ok && len(validation.IsDNS1123Label(namespace)) == 0 && (kind != tree.Group || depth == tree.Organization)
	}
	if valid || rule.IsTemplate(text) || text == v1alpha1.SubjectAuthenticated {
		return nil
	}
	return field.ErrorList{field.Invalid(specPath.Child("subject"), text,
		"must be user:<name>, group:<org>/<name>, serviceaccount:<namespace>/<name>, controller:<name>, org:<name>, system:authenticated or a template")}
}

func selector(spec *v1alpha1.BindingSpec) field.ErrorList {
	path, selector, template := specPath.Child("labelSelector"), spec.LabelSelector, rule.IsTemplate(spec.Subject)
	if selector == nil {
		if template {
			return field.ErrorList{field.Required(path, "a template reads its subject from the selected label")}
		}
		return nil
	}
	errs := metavalidation.ValidateLabelName(selector.Key, path.Child("key"))
	if selector.Value != nil {
		return append(errs, invalid(path.Child("value"), *selector.Value, content.IsLabelValue(*selector.Value))...)
	}
	if !template {
		errs = append(errs, field.Required(path.Child("value"), "only a template may select on a key alone"))
	}
	return errs
}
