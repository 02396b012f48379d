package policy

import (
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/json"

	"rise.dev/rise/modules/apiserver/internal/policy/rule"
	"rise.dev/rise/modules/apiserver/internal/tree"
	"rise.dev/rise/platform/api/v1alpha1"
)

// Kind is a served kind.
type Kind struct {
	Group, Kind, Plural string
	Parent              tree.Kind
}

func (k Kind) groupKind() schema.GroupKind { return schema.GroupKind{Group: k.Group, Kind: k.Kind} }

func (k Kind) isNamespace() bool { return k.Group == "" && k.Plural == rule.NamespacesPlural }

// inOrganization reports whether objects of the kind belong to an Organization.
func (k Kind) inOrganization() bool {
	if k.Parent == tree.Root {
		return rule.NodeKind(k.groupKind()) == tree.Organization
	}
	return k.Parent != tree.User && k.Parent != tree.Controller
}

// Object is a stored object. Its maps are kept, so they must not change afterwards.
// A Namespace is given as the scope it shows.
type Object struct {
	Kind                schema.GroupKind
	Namespace, Name     string
	UID                 types.UID
	Labels, Annotations map[string]string
	Terminating         bool
	// Body is the object's JSON. Only indexed kinds and trust policies need it.
	Body []byte
}

// Change is the put or removal of an object or, if Served is set, of a kind.
type Change struct {
	Object
	Served  *Kind
	Removed bool
}

func nativeKind(kind string) schema.GroupKind {
	return schema.GroupKind{Group: v1alpha1.GroupName, Kind: kind}
}

func rbacKind(kind string) schema.GroupKind {
	return schema.GroupKind{Group: rbacv1.GroupName, Kind: kind}
}

var (
	userIdentityKind       = nativeKind(v1alpha1.KindUserIdentity)
	membershipKind         = nativeKind(v1alpha1.KindGroupMembership)
	accountTrustKind       = nativeKind(v1alpha1.KindServiceAccountTrustPolicy)
	controllerTrustKind    = nativeKind(v1alpha1.KindControllerTrustPolicy)
	roleKind               = nativeKind(v1alpha1.KindRole)
	bindingKind            = nativeKind(v1alpha1.KindRoleBinding)
	platformRoleKind       = nativeKind(v1alpha1.KindPlatformRole)
	platformBindingKind    = nativeKind(v1alpha1.KindPlatformRoleBinding)
	rbacRoleKind           = rbacKind("Role")
	rbacBindingKind        = rbacKind("RoleBinding")
	clusterRoleKind        = rbacKind("ClusterRole")
	clusterRoleBindingKind = rbacKind("ClusterRoleBinding")
)

// scopeKinds are the kinds that a Namespace can show, by depth.
var scopeKinds = [...]Kind{
	{v1alpha1.GroupName, v1alpha1.KindOrganization, "organizations", tree.Root},
	{v1alpha1.GroupName, v1alpha1.KindProject, "projects", tree.Organization},
	{v1alpha1.GroupName, v1alpha1.KindEnvironment, "environments", tree.Project},
}

// childKinds gives the only kind of child that each identity has.
var childKinds = map[tree.Kind]schema.GroupKind{
	tree.User: userIdentityKind, tree.Group: membershipKind,
	tree.ServiceAccount: accountTrustKind, tree.Controller: controllerTrustKind,
}

func isRole(kind schema.GroupKind) bool {
	return kind == roleKind || kind == platformRoleKind || kind == rbacRoleKind || kind == clusterRoleKind
}

func isBinding(kind schema.GroupKind) bool {
	return kind == bindingKind || kind == platformBindingKind || kind == rbacBindingKind || kind == clusterRoleBindingKind
}

// Indexed reports whether State must be told of changes to objects of this kind.
func Indexed(kind schema.GroupKind) bool {
	return rule.NodeKind(kind) != tree.Root || kind == userIdentityKind || kind == membershipKind || isRole(kind) || isBinding(kind)
}

// separator joins the parts of index keys. No name contains it.
const separator = "\x00"

func (o *Object) path() string { return tree.Join(o.Namespace, o.Name) }

func (o *Object) top() string { return rule.Top(o.Namespace, o.Name) }

func (o *Object) scope() rule.Scope {
	return rule.Scope{Kind: o.Kind, Namespace: o.Namespace, Name: o.Name}
}

func (o *Object) subject() string { return rule.Subject(rule.NodeKind(o.Kind), o.Namespace, o.Name) }

// specOf parses an object's spec.
func specOf[S any](o *Object) (S, bool) {
	var body struct {
		Spec S `json:"spec"`
	}
	err := json.Unmarshal(o.Body, &body)
	return body.Spec, err == nil
}
