// Package registry describes the kinds that Rise serves, and indexes what decisions depend on.
//
// A Kind is data and a few hooks; one pipeline serves them all. A Catalog is
// the immutable index of one epoch: the kinds, the tree, and the objects of
// every kind that asks to be indexed.
package registry

import (
	"context"
	"fmt"
	"slices"
	"sync/atomic"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/version"

	"rise.dev/rise/modules/apiserver/internal/object"
	"rise.dev/rise/modules/apiserver/internal/policy"
	"rise.dev/rise/modules/apiserver/internal/store"
	"rise.dev/rise/modules/apiserver/internal/tree"
)

// ScopeCollection stores Organizations, Projects and Environments together, each under its path.
// That makes the list of Namespaces one range of keys.
const ScopeCollection = "scopes"

// AllVerbs are the verbs of a kind that names none.
var AllVerbs = []string{"create", "delete", "deletecollection", "get", "list", "patch", "update", "watch"}

// Kind is one resource, in all its versions. Pass it through Complete; after that it must not be changed.
type Kind struct {
	Group string
	Names apiextensionsv1.CustomResourceDefinitionNames
	// Parent is where its objects live. Kinds at the root are cluster-scoped.
	Parent tree.Kind
	// Node is set if its objects are parents themselves.
	Node tree.Kind
	// Versions are in order of priority, and include those that are not served.
	Versions []*Version
	Verbs    []string
	// Subresources are those besides status and scale.
	Subresources []Subresource

	// Source returns the definition that a kind with structural schemas was made from. It parses each time.
	Source func() (*apiextensionsv1.CustomResourceDefinition, error)
	// Origin identifies the spec of the stored definition. It is empty for a built-in kind.
	Origin string
	// Family names the ResourceFamily that it belongs to, if any.
	Family string
	// Converter changes objects to another version. Nil means that only apiVersion changes.
	Converter func(ctx context.Context, objects []*object.Object, to *Version) ([]*object.Object, error)
	// View is set if the kind stores nothing itself, but shows the objects of others.
	View *View

	Traits
	Hooks

	// Collection is the first part of its objects' keys. Complete sets it and Storage.
	Collection string
	Storage    *Version
	// TermsSince remembers the store's TermsCompleteSince for this Origin, once it has one.
	TermsSince atomic.Int64
	inPolicy   bool
}

// Traits are the small ways in which Kubernetes' kinds differ.
type Traits struct {
	// Generation counts changes outside metadata in metadata.generation.
	Generation bool
	// UnconditionalUpdate lets a replace omit resourceVersion, and CreateOnUpdate lets it create.
	UnconditionalUpdate, CreateOnUpdate bool
	// ReturnDeleted answers a delete with the object rather than a Status.
	ReturnDeleted bool
	// Sealed encrypts the bodies at rest.
	Sealed bool
	// Slotted confines a Controller's status writes to status.controllers[its name].
	Slotted bool
	// OperatorOnly refuses the writes of anyone else, whatever they are granted, but for a new caBundle. OpenToAll needs no grant.
	OperatorOnly, OpenToAll bool
}

// View maps a kind onto the stored objects of others in the same collection.
type View struct {
	// Base returns the kind and the name of the object that a view object shows, or nil if none could.
	Base func(namespace, name string) (base *Kind, baseNamespace, baseName string)
	// Collection is that of the base kinds.
	Collection string
	// Present makes the view of a base object, which it may reuse.
	Present func(base *object.Object) (*object.Object, error)
	// Absorb makes the base object that a written view stands for. It changes neither argument; old is nil on a create.
	Absorb func(view, old *object.Object) (*object.Object, error)
	// InvalidAs, if set, is the kind that validation errors name.
	InvalidAs *Kind
}

// Complete fills in what follows from the rest, and returns the kind.
func (k *Kind) Complete() *Kind {
	if k.Verbs == nil {
		k.Verbs = AllVerbs
	}
	switch {
	case k.View != nil:
		k.Collection = k.View.Collection
	case k.Node.IsScope():
		k.Collection = ScopeCollection
	default:
		k.Collection = k.Resource().String()
	}
	k.inPolicy = policy.Indexed(k.GroupKind())
	slices.SortFunc(k.Versions, func(a, b *Version) int { return version.CompareKubeAwareVersionStrings(b.Name, a.Name) })
	for _, v := range k.Versions {
		v.complete(k)
		if v.Stored {
			k.Storage = v
		}
	}
	return k
}

// Resource is the group and the plural.
func (k *Kind) Resource() schema.GroupResource {
	return schema.GroupResource{Group: k.Group, Resource: k.Names.Plural}
}

// GroupKind is the group and the kind.
func (k *Kind) GroupKind() schema.GroupKind {
	return schema.GroupKind{Group: k.Group, Kind: k.Names.Kind}
}

// Namespaced reports whether its objects have a parent.
func (k *Kind) Namespaced() bool { return k.Parent != tree.Root }

// Version returns a version, served or not, or nil.
func (k *Kind) Version(name string) *Version {
	for _, v := range k.Versions {
		if v.Name == name {
			return v
		}
	}
	return nil
}

// Preferred returns the served version of the highest priority, or nil.
func (k *Kind) Preferred() *Version {
	for _, v := range k.Versions {
		if v.Served {
			return v
		}
	}
	return nil
}

// Base returns the kind that stores an object, and its name there. It is nil if no such object could exist.
func (k *Kind) Base(namespace, name string) (base *Kind, baseNamespace, baseName string) {
	if k.View != nil {
		return k.View.Base(namespace, name)
	}
	return k, namespace, name
}

// Key is where an object is stored. It is empty if no such object could exist.
func (k *Kind) Key(namespace, name string) store.Key {
	key := store.NewKey(k.Collection, namespace, name)
	if k.Node.IsScope() {
		key = store.NewKey(k.Collection, "", tree.Join(namespace, name))
	}
	if gotNamespace, gotName, ok := k.Identify(key); !ok || gotNamespace != namespace || gotName != name {
		return ""
	}
	return key
}

// Identify undoes Key. It returns false for an object of another kind in the same collection.
func (k *Kind) Identify(key store.Key) (namespace, name string, ok bool) {
	_, namespace, name = key.Split()
	if !k.Node.IsScope() {
		return namespace, name, true
	}
	kind, _ := tree.ScopeKind(name)
	namespace, name = tree.Split(name)
	return namespace, name, kind == k.Node
}

// Prefix is what the keys of the objects in a namespace start with. An empty namespace means all.
func (k *Kind) Prefix(namespace string) store.Key {
	switch {
	case namespace == "":
		return store.Key(k.Collection + "/")
	case k.Node.IsScope():
		return store.NewKey(k.Collection, "", namespace+tree.Separator)
	default:
		return store.NewKey(k.Collection, namespace, "")
	}
}

// Convert changes the objects, in place, to a version, and prunes them by its schema.
func (k *Kind) Convert(ctx context.Context, objects []*object.Object, to *Version) error {
	return k.convert(ctx, objects, to, to.Schema.Prune)
}

func (k *Kind) convert(ctx context.Context, objects []*object.Object, to *Version, prune func(*object.Object) ([]string, error)) error {
	var others []*object.Object
	for _, obj := range objects {
		if obj.APIVersion != to.Type.APIVersion {
			others = append(others, obj)
		}
	}
	if len(others) > 0 && k.Converter != nil {
		converted, err := k.Converter(ctx, others, to)
		if err != nil {
			return err
		}
		for i, obj := range converted {
			*others[i] = *obj
		}
	}
	for _, obj := range others {
		obj.TypeMeta = to.Type
		if _, err := prune(obj); err != nil {
			return fmt.Errorf("converting %q to %s: %w", obj.Name, to.Type.APIVersion, err)
		}
	}
	return nil
}
