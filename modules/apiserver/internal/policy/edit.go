package policy

import (
	"slices"

	"rise.dev/rise/modules/apiserver/internal/frozen"
	"rise.dev/rise/modules/apiserver/internal/policy/rule"
	"rise.dev/rise/modules/apiserver/internal/tree"
	"rise.dev/rise/platform/api/v1alpha1"
)

// editor changes a State that is not shared yet.
type editor struct {
	*State

	batch *frozen.Batch
}

// absent reports whether a policy or identity object no longer counts.
func (c *Change) absent() bool { return c.Removed || c.Terminating }

func (e *editor) apply(c *Change) {
	switch {
	case c.Served != nil:
		e.applyKind(*c.Served, c.Removed)
	case rule.NodeKind(c.Kind) != tree.Root:
		e.applyNode(c)
	case isBinding(c.Kind):
		e.applyBinding(c)
	case isRole(c.Kind):
		id := roleIDOf(c.Kind, c.Namespace, c.Name)
		e.editZone(id.top(), func(z *zone) {
			if c.absent() {
				z.roles.Delete(e.batch, string(id))
			} else {
				z.roles.Set(e.batch, string(id), parseRole(&c.Object))
			}
		})
	case c.Kind == membershipKind:
		e.applyMembership(c)
	case c.Kind == userIdentityKind:
		e.applyLogin(c)
	}
}

func (e *editor) applyKind(kind Kind, removed bool) {
	kinds := *e.kinds
	byPlural := kindKey(kind.Group, "", kind.Plural)
	if old, ok := kinds.Get(byPlural); ok {
		kinds.Delete(e.batch, byPlural)
		kinds.Delete(e.batch, kindKey(old.Group, old.Kind, ""))
	}
	if !removed {
		kinds.Set(e.batch, byPlural, kind)
		kinds.Set(e.batch, kindKey(kind.Group, kind.Kind, ""), kind)
	}
	e.kinds = &kinds
}

// editZone replaces a zone by an edited copy. Even without an edit, the new pointer tells of a change under top.
func (e *editor) editZone(top string, edit func(*zone)) {
	z := *e.zone(top)
	if edit != nil {
		edit(&z)
	}
	switch {
	case top == "":
		e.global = &z
	case z.bySubject.Len()+z.roles.Len() == 0 && e.tree.Get(tree.Organization, top) == nil &&
		e.tree.Get(tree.User, top) == nil && e.tree.Get(tree.Controller, top) == nil:
		e.zones.Delete(e.batch, top)
	default:
		e.zones.Set(e.batch, top, &z)
	}
}

func (e *editor) applyNode(c *Change) {
	kind := rule.NodeKind(c.Kind)
	if c.Removed {
		e.tree = e.tree.WithoutIn(e.batch, kind, c.path())
	} else {
		e.tree = e.tree.WithIn(e.batch, &tree.Node{
			Kind: kind, Path: c.path(), UID: c.UID, Labels: c.Labels, Annotations: c.Annotations, Terminating: c.Terminating,
		})
	}
	e.editZone(c.top(), nil)
	if kind.IsScope() || kind == tree.Group {
		return
	}
	if c.Removed {
		e.identities.Delete(e.batch, c.subject())
		return
	}
	live := !c.Terminating
	if kind != tree.ServiceAccount {
		spec, ok := specOf[struct {
			Active *bool `json:"active"`
		}](&c.Object)
		live = live && ok && v1alpha1.IsActive(spec.Active)
	}
	e.identities.Set(e.batch, c.subject(), &identity{uid: c.UID, live: live})
}

func (e *editor) applyBinding(c *Change) {
	key := bindingKey(c.Kind, c.Namespace, c.Name)
	old, _ := e.bindings.Get(key)
	for _, b := range old {
		e.index(b, -1)
	}
	if c.absent() {
		e.bindings.Delete(e.batch, key)
		return
	}
	bindings := parseBindings(&c.Object)
	for _, b := range bindings {
		e.index(b, 1)
	}
	e.bindings.Set(e.batch, key, bindings)
}

// index adds a binding to the indexes (step 1) or takes it out (step -1).
func (e *editor) index(b *binding, step int) {
	top := b.scope.Top()
	e.editZone(top, func(z *zone) {
		e.list(&z.bySubject, b.indexSubject(), b, step)
		if b.key != "" {
			e.list(&z.bySelector, selectorKey(b.key, b.value, b.anyValue), b, step)
		}
	})
	if b.role.top() == "" {
		e.count(&e.boundIn, string(b.role)+separator+top, step)
	}
	if top == "" || b.orgTier && !b.rbac && !b.makesAdmin() {
		return
	}
	key := b.indexSubject() + separator + string(b.role)
	var tops frozen.Map[int]
	if old, ok := e.named.Get(key); ok {
		tops = *old
	}
	if e.count(&tops, top, step); tops.Len() == 0 {
		e.named.Delete(e.batch, key)
	} else {
		e.named.Set(e.batch, key, &tops)
	}
}

func (e *editor) list(index *frozen.Map[[]*binding], key string, b *binding, step int) {
	bindings, _ := index.Get(key)
	if step > 0 {
		bindings = append(slices.Clip(bindings), b)
	} else {
		bindings = slices.DeleteFunc(slices.Clone(bindings), func(other *binding) bool { return other == b })
	}
	if len(bindings) == 0 {
		index.Delete(e.batch, key)
	} else {
		index.Set(e.batch, key, bindings)
	}
}

func (e *editor) count(index *frozen.Map[int], key string, step int) {
	if n, _ := index.Get(key); n+step == 0 {
		index.Delete(e.batch, key)
	} else {
		index.Set(e.batch, key, n+step)
	}
}

func (o *Object) childKey() string { return o.Namespace + separator + o.Name }

func (e *editor) applyMembership(c *Change) {
	key := c.childKey()
	if old, ok := e.members.Get(key); ok {
		e.members.Delete(e.batch, key)
		e.joined.Delete(e.batch, old.user.Name+separator+key)
	}
	if spec, ok := specOf[v1alpha1.GroupMembershipSpec](&c.Object); ok && !c.absent() {
		m := &membership{user: spec.UserRef, groupPath: c.Namespace, name: c.Name}
		e.members.Set(e.batch, key, m)
		e.joined.Set(e.batch, m.user.Name+separator+key, m)
	}
	e.editZone(c.top(), nil)
}

func (e *editor) applyLogin(c *Change) {
	key := c.childKey()
	if old, ok := e.logins.Get(key); ok {
		e.logins.Delete(e.batch, key)
		if owner, _ := e.loginOwners.Get(loginKey(old.Login)); owner == old {
			e.loginOwners.Delete(e.batch, loginKey(old.Login))
		}
	}
	if spec, ok := specOf[v1alpha1.UserIdentitySpec](&c.Object); ok && !c.Removed {
		l := &login{Login: spec.Login, user: c.Namespace, name: c.Name, active: !c.Terminating && v1alpha1.IsActive(spec.Active)}
		e.logins.Set(e.batch, key, l)
		e.loginOwners.Set(e.batch, loginKey(l.Login), l)
	}
	e.editZone(c.top(), nil)
}
