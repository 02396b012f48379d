package policy

import (
	"iter"
	"slices"
	"strconv"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"rise.dev/rise/modules/apiserver/internal/frozen"
	"rise.dev/rise/modules/apiserver/internal/policy/rule"
	"rise.dev/rise/modules/apiserver/internal/tree"
	"rise.dev/rise/platform/api/v1alpha1"
)

// State is an immutable index of the tree, identities, policy and served kinds. It is safe for concurrent use.
type State struct {
	tree      tree.Tree
	operators []v1alpha1.Login
	kinds     *frozen.Map[Kind] // by group and kind, and by group and plural

	global *zone             // "*" bindings and root roles
	zones  frozen.Map[*zone] // by top; replaced by any change under that top

	bindings frozen.Map[[]*binding] // by object
	// named leads from a subject and role to the tops where a binding pairs them.
	// It leaves out bindings that reach only members, which membership leads to.
	named   frozen.Map[*frozen.Map[int]]
	boundIn frozen.Map[int] // by root role and top

	identities  frozen.Map[*identity]   // by subject
	logins      frozen.Map[*login]      // by User and name
	loginOwners frozen.Map[*login]      // by issuer and subject
	members     frozen.Map[*membership] // by Group and name
	joined      frozen.Map[*membership] // by User, Group and name
}

// zone holds the policy whose scope lies under one top, so that one tenant's policy is never in another's way.
type zone struct {
	bySubject  frozen.Map[[]*binding]
	bySelector frozen.Map[[]*binding]
	roles      frozen.Map[*role]
}

var emptyZone = &zone{}

type identity struct {
	uid  types.UID
	live bool
}

type login struct {
	v1alpha1.Login

	user, name string
	active     bool
}

type membership struct {
	user      v1alpha1.UserRef
	groupPath string
	name      string
}

// NewState returns an empty state in which the Users with these logins are operators.
func NewState(operators []v1alpha1.Login) *State {
	return &State{operators: slices.Clone(operators), kinds: &frozen.Map[Kind]{}, global: emptyZone}
}

// Tree returns the parents.
func (s *State) Tree() tree.Tree { return s.tree }

// With returns the state after the changes, whose order matters only for the same object.
// Many changes in one call cost much less than one call each. Kinds that are not Indexed are ignored.
func (s *State) With(changes ...Change) *State {
	next := *s
	e := editor{State: &next, batch: &frozen.Batch{}}
	for i := range changes {
		e.apply(&changes[i])
	}
	return &next
}

func (s *State) zone(top string) *zone {
	if top == "" {
		return s.global
	}
	if z, ok := s.zones.Get(top); ok {
		return z
	}
	return emptyZone
}

func (s *State) role(id roleID) *role {
	if r, ok := s.zone(id.top()).roles.Get(string(id)); ok {
		return r
	}
	if id == unreadableRole {
		return denyAll
	}
	return noRole
}

func (s *State) bindingsOf(o *Object) []*binding {
	bindings, _ := s.bindings.Get(bindingKey(o.Kind, o.Namespace, o.Name))
	return bindings
}

// all yields every binding of the zone.
func (z *zone) all() iter.Seq[*binding] {
	return func(yield func(*binding) bool) {
		for _, bindings := range z.bySubject.Prefixed("") {
			for _, b := range bindings {
				if !yield(b) {
					return
				}
			}
		}
	}
}

func selectorKey(key, value string, anyValue bool) string {
	if anyValue {
		return key
	}
	return key + separator + value
}

// selecting returns the bindings that could apply under top and whose selector accepts the label.
func (s *State) selecting(top, key string, value label) []*binding {
	var found []*binding
	for _, z := range [...]*zone{s.global, s.zone(top)} {
		for _, anyValue := range [...]bool{true, false} {
			if bindings, ok := z.bySelector.Get(selectorKey(key, value.value, anyValue)); ok && value.present {
				found = append(found, bindings...)
			}
		}
	}
	return found
}

func kindKey(group, kind, plural string) string { return group + separator + kind + separator + plural }

// KindFor finds the kind behind a resource name, for an access review. A resource that no
// kind serves gets a stand-in, which RBAC rules and native wildcards match.
func (s *State) KindFor(group, plural, namespace string) Kind {
	if kind, ok := s.kinds.Get(kindKey(group, "", plural)); ok {
		return kind
	}
	return Kind{Group: group, Plural: plural, Parent: usualParent(namespace)}
}

// kindOf finds a served kind, or makes up one that fits the namespace.
func (s *State) kindOf(kind schema.GroupKind, namespace string) Kind {
	if served, ok := s.kinds.Get(kindKey(kind.Group, kind.Kind, "")); ok {
		return served
	}
	unserved := Kind{Group: kind.Group, Kind: kind.Kind, Plural: rule.Fresh, Parent: usualParent(namespace)}
	if node := rule.NodeKind(kind); node != tree.Root {
		unserved.Parent = node.Parent()
	}
	for parent, child := range childKinds {
		if child == kind {
			unserved.Parent = parent
		}
	}
	return unserved
}

func usualParent(namespace string) tree.Kind {
	if namespace == "" {
		return tree.Root
	}
	return tree.AnyScope
}

func loginKey(l v1alpha1.Login) string { return strconv.Quote(l.Issuer) + l.Subject }

// Account is the User that a login maps to.
type Account struct {
	User     string
	UID      types.UID
	Identity string // the name of the UserIdentity
	Active   bool   // both objects are active, and neither is being deleted
}

// Account looks up the UserIdentity for a login.
func (s *State) Account(l v1alpha1.Login) (Account, bool) {
	found, ok := s.loginOwners.Get(loginKey(l))
	if !ok {
		return Account{}, false
	}
	user := s.identity(rule.UserPrefix + found.user)
	return Account{User: found.user, UID: user.uid, Identity: found.name, Active: found.active && user.live}, true
}

// UID gives the UID of the User, ServiceAccount or Controller with that subject, and whether it is live and active.
func (s *State) UID(subject string) (uid types.UID, live bool) {
	found := s.identity(subject)
	return found.uid, found.live
}

func (s *State) identity(subject string) identity {
	if found, ok := s.identities.Get(subject); ok {
		return *found
	}
	return identity{}
}

func (s *State) exists(kind tree.Kind, path string) bool {
	node := s.tree.Get(kind, path)
	return node != nil && !node.Terminating
}

// MembershipsOf yields the namespace and name of each GroupMembership that names the User, except those being deleted.
func (s *State) MembershipsOf(user string) iter.Seq2[string, string] {
	return func(yield func(string, string) bool) {
		for _, m := range s.joined.Prefixed(user + separator) {
			if !yield(m.groupPath, m.name) {
				return
			}
		}
	}
}
