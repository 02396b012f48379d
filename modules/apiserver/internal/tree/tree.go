// Package tree indexes the objects that can be parents: the scopes
// (Organization > Project > Environment) and the identities that have children.
//
// A node is known by its kind and its path, the names from the root joined by
// "--". A child's metadata.namespace is its parent's path. Two nodes of
// different kinds may share a path, so ancestry is always resolved by kind.
package tree

import (
	"iter"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"rise.dev/rise/modules/apiserver/internal/frozen"
)

// Separator joins the names of a path. No parent's name contains it.
const Separator = "--"

// Kind is a kind of parent.
type Kind string

// The kinds of parent. Root and AnyScope name places rather than nodes.
const (
	Root           Kind = ""
	AnyScope       Kind = "Scope"
	Organization   Kind = "Organization"
	Project        Kind = "Project"
	Environment    Kind = "Environment"
	Group          Kind = "Group"
	User           Kind = "User"
	Controller     Kind = "Controller"
	ServiceAccount Kind = "ServiceAccount"
)

var scopesByDepth = [...]Kind{Organization, Project, Environment}

// Parent says where nodes of this kind live.
func (k Kind) Parent() Kind {
	switch k {
	case Project, Group:
		return Organization
	case Environment:
		return Project
	case ServiceAccount:
		return AnyScope
	default:
		return Root
	}
}

// IsScope reports whether nodes of this kind show as Namespaces.
func (k Kind) IsScope() bool { return k == AnyScope || slices.Contains(scopesByDepth[:], k) }

// GroupKind is the API kind of such nodes.
func (k Kind) GroupKind() schema.GroupKind {
	if k == ServiceAccount {
		return schema.GroupKind{Kind: string(k)}
	}
	return schema.GroupKind{Group: "rise.dev", Kind: string(k)}
}

// ScopeKind is the kind of scope that has this path, or false if the path is too deep for one.
func ScopeKind(path string) (Kind, bool) {
	depth := strings.Count(path, Separator)
	if depth >= len(scopesByDepth) {
		return Root, false
	}
	return scopesByDepth[depth], true
}

// Join gives the path of the node called name in namespace.
func Join(namespace, name string) string {
	if namespace == "" {
		return name
	}
	return namespace + Separator + name
}

// Split undoes Join.
func Split(path string) (namespace, name string) {
	at := strings.LastIndex(path, Separator)
	if at <= 0 {
		return "", path
	}
	return path[:at], path[at+len(Separator):]
}

// Node is one parent. It is shared between trees and must not be changed.
type Node struct {
	Kind        Kind
	Path        string
	UID         types.UID
	Labels      map[string]string
	Annotations map[string]string
	Terminating bool
}

// Tree is an immutable set of nodes. The zero value is empty.
type Tree struct {
	nodes frozen.Map[*Node]
}

func key(kind Kind, path string) string {
	if kind.IsScope() {
		return path
	}
	return "/" + string(kind) + "/" + path
}

// With returns a tree that holds node, in place of any with its kind and path.
func (t Tree) With(node *Node) Tree { return Tree{t.nodes.With(key(node.Kind, node.Path), node)} }

// Without returns a tree that lacks that node.
func (t Tree) Without(kind Kind, path string) Tree { return Tree{t.nodes.Without(key(kind, path))} }

// Get returns a node, or nil. AnyScope finds a scope of any depth.
func (t Tree) Get(kind Kind, path string) *Node {
	node, ok := t.nodes.Get(key(kind, path))
	if !ok || kind != AnyScope && node.Kind != kind {
		return nil
	}
	return node
}

// Scopes yields the scopes strictly below the scope at path.
func (t Tree) Scopes(path string) iter.Seq2[string, *Node] { return t.nodes.Prefixed(path + Separator) }

// Ancestry returns the node and its ancestors, or false if one is missing. Root has an empty ancestry.
func (t Tree) Ancestry(kind Kind, path string) (Ancestry, bool) {
	var chain Ancestry
	for kind != Root {
		node := t.Get(kind, path)
		if node == nil {
			return nil, false
		}
		chain = append(chain, node)
		kind = node.Kind.Parent()
		path, _ = Split(path)
	}
	slices.Reverse(chain)
	return chain, true
}

// Ancestry lists an object's ancestors, from the root down to its parent.
type Ancestry []*Node

// Parent returns the nearest ancestor, or nil at the root.
func (a Ancestry) Parent() *Node {
	if len(a) == 0 {
		return nil
	}
	return a[len(a)-1]
}

// Scope returns the nearest ancestor that is a scope, or nil.
func (a Ancestry) Scope() *Node {
	for _, node := range slices.Backward(a) {
		if node.Kind.IsScope() {
			return node
		}
	}
	return nil
}

// Organization names the Organization at the top, or is empty if there is none.
func (a Ancestry) Organization() string {
	if len(a) == 0 || a[0].Kind != Organization {
		return ""
	}
	return a[0].Path
}

// Terminating returns the topmost ancestor that is being deleted, or nil.
func (a Ancestry) Terminating() *Node {
	for _, node := range a {
		if node.Terminating {
			return node
		}
	}
	return nil
}

// EffectiveLabels merges an object's own labels with its ancestors'; the nearest value wins.
func (a Ancestry) EffectiveLabels(own map[string]string) map[string]string {
	merged := map[string]string{}
	for _, node := range a {
		maps.Copy(merged, node.Labels)
	}
	maps.Copy(merged, own)
	return merged
}
