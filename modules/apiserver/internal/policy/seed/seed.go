// Package seed has the policy and identities that every install starts with.
package seed

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"rise.dev/rise/modules/apiserver/internal/policy/rule"
	"rise.dev/rise/platform/api/v1alpha1"
)

// Object is a root object to create if it is missing. Its JSON is complete, defaults included.
type Object interface {
	metav1.Object
	GetObjectKind() schema.ObjectKind
}

// Immutable reports whether no caller may edit or delete the object. Start-up restores it.
func Immutable(kind schema.GroupKind, name string) bool {
	return name == v1alpha1.RoleSystemAdmin && kind.Group == v1alpha1.GroupName &&
		(kind.Kind == v1alpha1.KindPlatformRole || kind.Kind == v1alpha1.KindPlatformRoleBinding)
}

// Objects returns fresh copies of the seeds.
func Objects() []Object {
	everything := []v1alpha1.Statement{allow(v1alpha1.All(), "*"), on(allow(v1alpha1.All(), "*"), "*")}
	deployables := []string{environments, deployments, domains, repositories, extensions, secrets}
	return slices.Concat([]Object{
		root(v1alpha1.KindUser, v1alpha1.AdminUser, v1alpha1.UserSpec{DisplayName: "Administrator", Active: new(true)}),
		platformRole(v1alpha1.RoleSystemAdmin, everything...),
		root(v1alpha1.KindPlatformRoleBinding, v1alpha1.RoleSystemAdmin, v1alpha1.BindingSpec{
			Subject: v1alpha1.SubjectOperators, Scope: v1alpha1.Wildcard,
			RoleRef: platformRef(v1alpha1.RoleSystemAdmin), SubjectMembership: v1alpha1.MembershipAny,
		}),
		platformRole(v1alpha1.RoleOrgAdmin, everything...),
		platformRole(v1alpha1.RoleResourceOwner, allow(v1alpha1.List{rule.Get, rule.List, rule.Update, rule.Delete}, "*")),
		ownerBinding(v1alpha1.RoleResourceOwner),
		platformRole(v1alpha1.RoleProjectOwner,
			allow(v1alpha1.List{rule.Create}, deployables...),
			on(allow(v1alpha1.List{rule.Get}, deployments), "logs"),
			on(allow(v1alpha1.List{rule.Create}, repositories), "credentials")),
		ownerBinding(v1alpha1.RoleProjectOwner),
	}, controllerRoles(), clusterRoles())
}

// InitialAdmin is the binding that makes a User the first admin of a new Organization.
func InitialAdmin(org, user string) *v1alpha1.RoleBinding {
	b := root(v1alpha1.KindRoleBinding, v1alpha1.RoleOrgAdmin, v1alpha1.BindingSpec{
		Subject: rule.UserPrefix + user, Scope: rule.OrganizationScope(org), RoleRef: platformRef(v1alpha1.RoleOrgAdmin),
	})
	b.Namespace = org
	return b
}

func root[S any](kind, name string, spec S) *v1alpha1.Object[S] {
	return &v1alpha1.Object[S]{
		TypeMeta: metav1.TypeMeta{APIVersion: v1alpha1.APIVersion, Kind: kind}, ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: spec,
	}
}

func platformRef(name string) v1alpha1.RoleRef {
	return v1alpha1.RoleRef{Kind: v1alpha1.KindPlatformRole, Name: name}
}

func platformRole(name string, statements ...v1alpha1.Statement) Object {
	return root(v1alpha1.KindPlatformRole, name, v1alpha1.RoleSpec{Statements: statements})
}

func ownerBinding(name string) Object {
	return root(v1alpha1.KindPlatformRoleBinding, name, v1alpha1.BindingSpec{
		Subject: v1alpha1.TemplateSubject, Scope: v1alpha1.Wildcard, LabelSelector: &v1alpha1.LabelSelector{Key: v1alpha1.LabelOwner},
		RoleRef: platformRef(name), SubjectMembership: v1alpha1.MembershipResourceOrganization,
	})
}

func allow(verbs v1alpha1.List, kinds ...string) v1alpha1.Statement {
	return v1alpha1.Statement{Effect: v1alpha1.Allow, Permission: v1alpha1.Permission{Verbs: verbs, Kinds: kinds}}
}

func on(statement v1alpha1.Statement, subresources ...string) v1alpha1.Statement {
	statement.Subresources = subresources
	return statement
}
