package rule

import (
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"rise.dev/rise/modules/apiserver/internal/tree"
	"rise.dev/rise/platform/api/v1alpha1"
)

// Top gives the first name on an object's path. For anything in an Organization, that is the Organization.
func Top(namespace, name string) string {
	if namespace == "" {
		return name
	}
	top, _, _ := strings.Cut(namespace, tree.Separator)
	return top
}

// NodeKind gives the kind of parent that objects of this API kind are, or tree.Root if they have no children.
func NodeKind(kind schema.GroupKind) tree.Kind {
	switch node := tree.Kind(kind.Kind); node {
	case tree.Organization, tree.Project, tree.Environment, tree.Group, tree.User, tree.Controller, tree.ServiceAccount:
		if node.GroupKind() == kind {
			return node
		}
	default:
	}
	return tree.Root
}

// Scope is an object and its subtree. The zero value is everything.
type Scope struct {
	Kind            schema.GroupKind
	Namespace, Name string
}

// ScopeAt is the scope of the Organization, Project or Environment with that path.
func ScopeAt(path string) Scope {
	kind, _ := tree.ScopeKind(path)
	namespace, name := tree.Split(path)
	return Scope{Kind: kind.GroupKind(), Namespace: namespace, Name: name}
}

// OrganizationScope is the text of a whole Organization's scope.
func OrganizationScope(name string) string {
	return v1alpha1.GroupName + "/" + v1alpha1.KindOrganization + "/" + name
}

// ParseScope reads "*" or "<group>/<Kind>/<ancestors>/<name>". The ancestors may be one segment each, or a namespace.
func ParseScope(text string) (Scope, bool) {
	if text == v1alpha1.Wildcard {
		return Scope{}, true
	}
	parts := strings.Split(text, "/")
	if len(parts) < 3 || slices.Contains(parts, "") || slices.Contains(parts, v1alpha1.Wildcard) {
		return Scope{}, false
	}
	kind, _ := ParseKind(parts[0] + "/" + parts[1])
	last := len(parts) - 1
	scope := Scope{Kind: kind, Namespace: strings.Join(parts[2:last], tree.Separator), Name: parts[last]}
	return scope, scope.hasRightDepth()
}

func (s Scope) hasRightDepth() bool {
	node := NodeKind(s.Kind)
	if node == tree.Root {
		return true
	}
	if strings.Contains(s.Name, tree.Separator) {
		return false
	}
	if node.Parent() == tree.Root || s.Namespace == "" {
		return node.Parent() == tree.Root && s.Namespace == ""
	}
	parent, ok := tree.ScopeKind(s.Namespace)
	return ok && (node.Parent() == tree.AnyScope || node.Parent() == parent)
}

// IsAll reports whether the scope is "*".
func (s Scope) IsAll() bool { return s.Name == "" }

// Top gives the first name on the scope's path, or nothing for "*".
func (s Scope) Top() string { return Top(s.Namespace, s.Name) }

// Encloses reports whether the node with that kind and path is the scope's object or lies below it.
func (s Scope) Encloses(kind tree.Kind, path string) bool {
	own := NodeKind(s.Kind)
	if own == tree.Root {
		return s.IsAll()
	}
	for kind != tree.Root && path != "" {
		namespace, name := tree.Split(path)
		if name == s.Name && namespace == s.Namespace && (kind == own || kind.IsScope() && own.IsScope()) {
			return true
		}
		if path = namespace; !kind.IsScope() {
			kind = kind.Parent()
		}
	}
	return false
}
