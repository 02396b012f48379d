// Package access has the kinds of identity and policy: Rise's own, Kubernetes' RBAC, and the access reviews.
// What they mean is package policy's business.
package access

import (
	_ "embed"
	"errors"
	"maps"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"rise.dev/rise/modules/apiserver/internal/kinds/scopes"
	"rise.dev/rise/modules/apiserver/internal/object"
	"rise.dev/rise/modules/apiserver/internal/policy/seed"
	"rise.dev/rise/modules/apiserver/internal/policy/validate"
	"rise.dev/rise/modules/apiserver/internal/registry"
	"rise.dev/rise/modules/apiserver/internal/store"
	"rise.dev/rise/modules/apiserver/internal/structural"
	"rise.dev/rise/modules/apiserver/internal/tree"
	"rise.dev/rise/platform/api/v1alpha1"
)

//go:embed kinds.yaml
var declarations []byte

// NativeKinds returns the identity and policy kinds of rise.dev, but for the trust policies.
func NativeKinds() []*registry.Kind {
	kinds := structural.BuiltIn(declarations)
	CheckSpec(kinds[v1alpha1.KindUser], alone(validate.User))
	CheckSpec(kinds[v1alpha1.KindGroup], func(write *registry.Write, group, old *v1alpha1.Group) field.ErrorList {
		write.Caller.DefaultGroup(group, old)
		write.Object.Annotations = group.Annotations
		return validate.Group(group)
	})
	CheckSpec(kinds[v1alpha1.KindController], alone(validate.Controller))
	CheckSpec(kinds[v1alpha1.KindRole], alone(validate.Role))
	CheckSpec(kinds[v1alpha1.KindPlatformRole], alone(validate.Role))
	CheckSpec(kinds[v1alpha1.KindRoleBinding], alone(validate.RoleBinding))
	CheckSpec(kinds[v1alpha1.KindPlatformRoleBinding], func(write *registry.Write, binding, _ *v1alpha1.PlatformRoleBinding) field.ErrorList {
		if seed.Immutable(write.Version.Kind.GroupKind(), binding.Name) {
			return nil // it alone names system:operators, and only the server writes it
		}
		return validate.PlatformRoleBinding(binding)
	})
	CheckSpec(kinds[v1alpha1.KindUserIdentity], func(_ *registry.Write, identity, old *v1alpha1.UserIdentity) field.ErrorList {
		return validate.UserIdentity(identity, old)
	})
	CheckSpec(kinds[v1alpha1.KindGroupMembership], func(write *registry.Write, membership, old *v1alpha1.GroupMembership) field.ErrorList {
		if old == nil {
			write.Catalog.Policy.PinMember(&membership.Spec)
		}
		return validate.GroupMembership(membership, old)
	})

	for _, node := range []tree.Kind{tree.User, tree.Group, tree.Controller} {
		kind := kinds[string(node)]
		kind.Node, kind.ValidateName, kind.Cleanup = node, scopes.ValidateParentName, registry.Cascade(false)
	}
	kinds[v1alpha1.KindUserIdentity].Claims = loginClaim
	kinds[v1alpha1.KindGroupMembership].Claims, kinds[v1alpha1.KindGroupMembership].GoesWith = membershipClaim, memberUID
	for _, name := range []string{v1alpha1.KindPlatformRole, v1alpha1.KindPlatformRoleBinding} {
		kinds[name].Project, kinds[name].Deleting = keepImmutableSeed, keepImmutableSeed
	}
	return structural.Completed(maps.Values(kinds))
}

func alone[T any](check func(*T) field.ErrorList) func(*registry.Write, *T, *T) field.ErrorList {
	return func(_ *registry.Write, value, _ *T) field.ErrorList { return check(value) }
}

// CheckSpec has a kind's spec defaulted and validated as a Go value. Old is nil on a create.
func CheckSpec[S any](kind *registry.Kind, check func(write *registry.Write, value, old *v1alpha1.Object[S]) field.ErrorList) {
	read := func(obj *object.Object) (*v1alpha1.Object[S], error) {
		if obj == nil {
			return nil, nil //nolint:nilnil // there is no old object on a create
		}
		spec, err := object.StrictField[S](obj, "spec")
		return &v1alpha1.Object[S]{TypeMeta: obj.TypeMeta, ObjectMeta: obj.ObjectMeta, Spec: spec}, err
	}
	kind.Prepare = func(write *registry.Write) error {
		value, err := read(write.Object)
		old, _ := read(write.Old) // it was valid when stored
		if err != nil {
			write.Invalid = append(write.Invalid, field.Invalid(field.NewPath("spec"), field.OmitValueType{}, err.Error()))
			return nil
		}
		if write.Invalid = append(write.Invalid, check(write, value, old)...); len(write.Invalid) > 0 {
			return nil
		}
		return write.Object.SetField("spec", value.Spec)
	}
}

func specText(obj *object.Object, path ...string) string {
	text, _ := object.Lookup(obj.Fields["spec"], path...).(string)
	return text
}

func loginClaim(identity *object.Object) []registry.Claim {
	return []registry.Claim{{
		ID: store.Hash("login", specText(identity, "issuer"), specText(identity, "subject")), Conflict: "another UserIdentity has this issuer and subject",
	}}
}

func memberUID(membership *object.Object) types.UID {
	return types.UID(specText(membership, "userRef", "uid"))
}

func membershipClaim(membership *object.Object) []registry.Claim {
	return []registry.Claim{{
		ID: store.Hash("member", membership.Namespace, string(memberUID(membership))), Conflict: "the User is in this Group already",
	}}
}

func keepImmutableSeed(write *registry.Write) error {
	if !write.System && seed.Immutable(write.Version.Kind.GroupKind(), write.Object.Name) {
		return apierrors.NewForbidden(write.Resource.GroupResource(), write.Object.Name, errors.New("it is immutable"))
	}
	return nil
}
