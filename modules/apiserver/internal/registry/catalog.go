package registry

import (
	"iter"
	"slices"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"rise.dev/rise/modules/apiserver/internal/frozen"
	"rise.dev/rise/modules/apiserver/internal/object"
	"rise.dev/rise/modules/apiserver/internal/store"
	"rise.dev/rise/modules/apiserver/internal/tree"
)

// DefinitionCollection stores the CustomResourceDefinitions.
const DefinitionCollection = "customresourcedefinitions.apiextensions.k8s.io"

// Definition is what the catalog keeps of a CustomResourceDefinition.
type Definition struct {
	Group               string
	Requested, Accepted apiextensionsv1.CustomResourceDefinitionNames
	Terminating         bool
	// Kind is nil until the definition is established. It stays the same value while the spec and the accepted names do.
	Kind *Kind
}

// Kinds is an immutable set of kinds. A catalog gets another only when what it serves changes.
type Kinds struct {
	// builtIn keeps the order of discovery, in which the first kind with a plural wins it.
	builtIn            []*Kind
	byResource, byKind frozen.Map[*Kind]
}

func (s *Kinds) with(kind *Kind) *Kinds {
	return &Kinds{s.builtIn, s.byResource.With(kind.Resource().String(), kind), s.byKind.With(kind.GroupKind().String(), kind)}
}

func (s *Kinds) without(kind *Kind) *Kinds {
	return &Kinds{s.builtIn, s.byResource.Without(kind.Resource().String()), s.byKind.Without(kind.GroupKind().String())}
}

// ByResource returns the kind with this group and plural, or nil.
func (s *Kinds) ByResource(resource schema.GroupResource) *Kind {
	if kind, ok := s.byResource.Get(resource.String()); ok && kind.Group == resource.Group {
		return kind
	}
	return nil
}

// ByKind returns the kind with this group and name, or nil.
func (s *Kinds) ByKind(groupKind schema.GroupKind) *Kind {
	if kind, ok := s.byKind.Get(groupKind.String()); ok && kind.Group == groupKind.Group {
		return kind
	}
	return nil
}

// ByKey returns the kind that stores the object with this key, or nil.
func (s *Kinds) ByKey(key store.Key) *Kind {
	collection, _, name := key.Split()
	if collection == ScopeCollection {
		node, _ := tree.ScopeKind(name)
		return s.ByKind(node.GroupKind())
	}
	kind, _ := s.byResource.Get(collection)
	return kind
}

// BuiltIn returns the compiled-in kinds, in the order of discovery.
func (s *Kinds) BuiltIn() []*Kind { return s.builtIn }

// All yields the built-in kinds, and then the defined ones by name.
func (s *Kinds) All() iter.Seq[*Kind] {
	return func(yield func(*Kind) bool) {
		for _, kind := range s.builtIn {
			if !yield(kind) {
				return
			}
		}
		for _, kind := range s.byResource.Prefixed("") {
			if kind.Origin != "" && !yield(kind) {
				return
			}
		}
	}
}

// Catalog is the store.Index: everything that a decision reads besides the object itself.
type Catalog struct {
	Kinds *Kinds
	Tree  tree.Tree

	indexed frozen.Map[any]
}

// NewCatalog returns the catalog of an empty database.
func NewCatalog(builtIn []*Kind) *Catalog {
	kinds := &Kinds{builtIn: builtIn}
	for _, kind := range builtIn {
		kinds = kinds.with(kind)
	}
	return &Catalog{Kinds: kinds}
}

// InCatalog reports whether the catalog follows the kind's objects.
func (k *Kind) InCatalog() bool { return k.Index != nil || k.Node != "" }

// IndexedCollections lists the collections that the catalog is loaded from.
func (c *Catalog) IndexedCollections() []string {
	var collections []string
	for _, kind := range c.Kinds.builtIn {
		if kind.InCatalog() && !slices.Contains(collections, kind.Collection) {
			collections = append(collections, kind.Collection)
		}
	}
	return collections
}

// Indexed yields what the Index hook made of the objects whose keys have a prefix, in key order.
func Indexed[T any](c *Catalog, prefix store.Key) iter.Seq2[store.Key, T] {
	return func(yield func(store.Key, T) bool) {
		for key, value := range c.indexed.Prefixed(string(prefix)) {
			if value, ok := value.(T); ok && !yield(store.Key(key), value) {
				return
			}
		}
	}
}

// Definition returns the definition with this name, or nil.
func (c *Catalog) Definition(name string) *Definition {
	value, _ := c.indexed.Get(string(store.NewKey(DefinitionCollection, "", name)))
	definition, _ := value.(*Definition)
	return definition
}

// With implements store.Index.
func (c *Catalog) With(change *store.Change) store.Index {
	next := *c
	kind := c.Kinds.ByKey(change.Key)
	if kind.Node != "" {
		next.Tree = withNode(c.Tree, kind, change)
	}
	if kind.Index == nil {
		return &next
	}

	previous, _ := c.indexed.Get(string(change.Key))
	var current any
	if change.After == nil {
		next.indexed = c.indexed.Without(string(change.Key))
	} else {
		current = kind.Index(change.After.Body, previous)
		next.indexed = c.indexed.With(string(change.Key), current)
	}
	if was, is := definedKind(previous), definedKind(current); was != is {
		if was != nil {
			next.Kinds = next.Kinds.without(was)
		}
		if is != nil {
			next.Kinds = next.Kinds.with(is)
		}
	}
	return &next
}

func definedKind(indexed any) *Kind {
	if definition, ok := indexed.(*Definition); ok {
		return definition.Kind
	}
	return nil
}

func withNode(nodes tree.Tree, kind *Kind, change *store.Change) tree.Tree {
	namespace, name, _ := kind.Identify(change.Key)
	path := tree.Join(namespace, name)
	if change.After == nil {
		return nodes.Without(kind.Node, path)
	}
	obj, _, err := object.Decode(change.After.Body)
	if err != nil {
		return nodes.Without(kind.Node, path)
	}
	return nodes.With(&tree.Node{
		Kind: kind.Node, Path: path, UID: obj.UID, Labels: obj.Labels, Annotations: obj.Annotations,
		Terminating: obj.DeletionTimestamp != nil,
	})
}
