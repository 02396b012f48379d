package registry

import (
	"iter"
	"slices"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"rise.dev/rise/modules/apiserver/internal/frozen"
	"rise.dev/rise/modules/apiserver/internal/policy"
	"rise.dev/rise/modules/apiserver/internal/store"
	"rise.dev/rise/modules/apiserver/internal/tree"
	"rise.dev/rise/platform/api/v1alpha1"
)

// DefinitionCollection stores the CustomResourceDefinitions.
const DefinitionCollection = "customresourcedefinitions.apiextensions.k8s.io"

// FamilyResource is that of the ResourceFamilies, whose Index hook gives a *v1alpha1.ResourceFamily.
var FamilyResource = schema.GroupResource{Group: v1alpha1.GroupName, Resource: "resourcefamilies"}

// Definition is what the catalog keeps of a CustomResourceDefinition.
type Definition struct {
	Group               string
	Requested, Accepted apiextensionsv1.CustomResourceDefinitionNames
	Terminating         bool
	// Family names the ResourceFamily that it has joined, if any.
	Family string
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
	Kinds  *Kinds
	Policy *policy.State
	// Tree is that of Policy.
	Tree tree.Tree

	indexed frozen.Map[any]
}

// NewCatalog returns the catalog of an empty database. The Users with these logins are operators.
func NewCatalog(builtIn []*Kind, operators []v1alpha1.Login) *Catalog {
	kinds := &Kinds{builtIn: builtIn}
	served := make([]policy.Change, len(builtIn))
	for i, kind := range builtIn {
		kinds, served[i] = kinds.with(kind), servedChange(kind, false)
	}
	return &Catalog{Kinds: kinds, Policy: policy.NewState(operators).With(served...)}
}

// InCatalog reports whether the catalog follows the kind's objects.
func (k *Kind) InCatalog() bool { return k.Index != nil || k.inPolicy }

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

// Definitions yields all definitions, established or not.
func (c *Catalog) Definitions() iter.Seq2[store.Key, *Definition] {
	return Indexed[*Definition](c, DefinitionCollection+"/")
}

// Family returns the ResourceFamily with this name, or nil.
func (c *Catalog) Family(name string) *v1alpha1.ResourceFamily {
	value, _ := c.indexed.Get(string(store.NewKey(FamilyResource.String(), "", name)))
	family, _ := value.(*v1alpha1.ResourceFamily)
	return family
}

// Families yields all ResourceFamilies.
func (c *Catalog) Families() iter.Seq2[store.Key, *v1alpha1.ResourceFamily] {
	return Indexed[*v1alpha1.ResourceFamily](c, store.Key(FamilyResource.String()+"/"))
}

// With implements store.Index.
func (c *Catalog) With(changes ...*store.Change) store.Index {
	next := *c
	var policyChanges []policy.Change
	for _, change := range changes {
		kind := c.Kinds.ByKey(change.Key)
		if kind.inPolicy {
			policyChanges = append(policyChanges, kind.policyChange(change))
		}
		if kind.Index != nil {
			policyChanges = append(policyChanges, next.index(kind, change)...)
		}
	}
	if len(policyChanges) > 0 {
		next.Policy = c.Policy.With(policyChanges...)
		next.Tree = next.Policy.Tree()
	}
	return &next
}

// index runs a kind's Index hook on a catalog that is not shared yet, and returns the changes to what is served.
func (c *Catalog) index(kind *Kind, change *store.Change) (served []policy.Change) {
	previous, _ := c.indexed.Get(string(change.Key))
	var current any
	if change.After == nil {
		c.indexed = c.indexed.Without(string(change.Key))
	} else {
		current = kind.Index(change.After.Body, previous)
		c.indexed = c.indexed.With(string(change.Key), current)
	}
	was, is := definedKind(previous), definedKind(current)
	if was != nil && was != is {
		c.Kinds, served = c.Kinds.without(was), append(served, servedChange(was, true))
	}
	if is != nil && was != is {
		c.Kinds, served = c.Kinds.with(is), append(served, servedChange(is, false))
	}
	return served
}

func definedKind(indexed any) *Kind {
	if definition, ok := indexed.(*Definition); ok {
		return definition.Kind
	}
	return nil
}
