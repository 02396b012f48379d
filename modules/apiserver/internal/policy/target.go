package policy

import (
	"strings"

	"rise.dev/rise/modules/apiserver/internal/policy/rule"
	"rise.dev/rise/modules/apiserver/internal/tree"
	"rise.dev/rise/platform/api/v1alpha1"
)

// Request is one action on one object.
type Request struct {
	Verb        string
	Kind        Kind // core Namespace is understood, and then needs Name even on create
	Subresource string
	// Namespace is the parent's path. The parent need not exist.
	Namespace, Name string
	// Labels are the object's own: the submitted ones on create, none if it is absent.
	Labels map[string]string
}

// target is an action on an object, or on a range of objects.
type target struct {
	rule.Action

	parent    tree.Kind
	namespace string
	top, org  string
	labels    map[string]string
	anyLabels bool // own labels are unknown
	anywhere  bool // the object may be in any namespace under top
}

// label is the value of one label, or its absence.
type label struct {
	value   string
	present bool
}

func targetOf(r *Request) target {
	kind, namespace, name := r.Kind, r.Namespace, r.Name
	t := target{labels: r.Labels}
	if kind.isNamespace() {
		t.View, t.ViewName = true, name
		kind = scopeKinds[min(strings.Count(name, tree.Separator), len(scopeKinds)-1)]
		namespace, name = tree.Split(name)
	}
	t.Verb, t.Subresource = r.Verb, r.Subresource
	if t.Creates() {
		name, t.ViewName = "", ""
	}
	t.locate(kind, namespace, name)
	return t
}

func (t *target) locate(kind Kind, namespace, name string) {
	if kind.Parent == tree.Root {
		namespace = ""
	} else if namespace == "" {
		namespace = rule.Fresh // "in all namespaces" includes those of strangers
	}
	t.Group, t.Kind, t.Plural, t.Name = kind.Group, kind.Kind, kind.Plural, name
	t.parent, t.namespace, t.top = kind.Parent, namespace, rule.Top(namespace, name)
	if kind.inOrganization() {
		t.org = t.top
	}
}

// targetAt is the object that a scope names.
func (s *State) targetAt(scope rule.Scope) target {
	var t target
	t.locate(s.kindOf(scope.Kind, scope.Namespace), scope.Namespace, scope.Name)
	return t
}

// within says whether the target lies in a scope.
func (t *target) within(scope rule.Scope) rule.Truth {
	if scope.IsAll() {
		return rule.Yes
	}
	sameKind := scope.Kind.Kind == t.Kind && scope.Kind.Group == t.Group
	switch {
	case scope.Top() != t.top:
		return rule.No
	case sameKind && scope.Name == t.Name && scope.Namespace == t.namespace, scope.Encloses(t.parent, t.namespace):
		return rule.Yes
	case t.anywhere && (sameKind || canDescend(t.parent, rule.NodeKind(scope.Kind))),
		t.AnyName && sameKind && scope.Namespace == t.namespace:
		return rule.Maybe
	default:
		return rule.No
	}
}

// canDescend reports whether a parent of that kind can be, or lie below, a node of the other.
func canDescend(parent, ancestor tree.Kind) bool {
	for ; parent != tree.Root; parent = parent.Parent() {
		if parent == ancestor || parent == tree.AnyScope && ancestor.IsScope() {
			return true
		}
	}
	return false
}

// reachedBy says whether the target is in a binding's scope. A RoleBinding of RBAC reaches the direct
// children of its namespace and, with its rules on Namespaces (view), that Namespace itself.
func (t *target) reachedBy(b *terms, view bool) rule.Truth {
	if !b.rbac || !b.orgTier {
		return t.within(b.scope)
	}
	if view {
		if b.scope.Kind.Kind != t.Kind {
			return rule.No
		}
		return t.within(b.scope)
	}
	if !t.parent.IsScope() {
		return rule.No
	}
	if t.anywhere {
		return rule.Maybe
	}
	namespace, name := tree.Split(t.namespace)
	return rule.Is(name == b.scope.Name && namespace == b.scope.Namespace)
}

// inherited gives the value that a label has on the target's nearest ancestor that carries it.
func (s *State) inherited(t *target, key string) label {
	kind, path := t.parent, t.namespace
	if v1alpha1.IsOrganizationLabel(key) {
		if kind == tree.Root || t.org == "" {
			return label{}
		}
		kind, path = tree.Organization, t.org
	}
	for kind != tree.Root && path != "" {
		if kind.IsScope() {
			kind = tree.AnyScope
		}
		if node := s.tree.Get(kind, path); node != nil {
			if value, ok := node.Labels[key]; ok {
				return label{value, true}
			}
		}
		if path, _ = tree.Split(path); kind != tree.AnyScope {
			kind = kind.Parent()
		}
	}
	return label{}
}

// mayCarry reports whether the label counts when the target has it itself.
func (t *target) mayCarry(key string) bool {
	return !v1alpha1.IsOrganizationLabel(key) || t.Kind == v1alpha1.KindOrganization && t.Group == v1alpha1.GroupName
}

// effective gives the label's value for a target with these own labels.
func (s *State) effective(t *target, own map[string]string, key string) label {
	if value, ok := own[key]; ok && t.mayCarry(key) {
		return label{value, true}
	}
	return s.inherited(t, key)
}
