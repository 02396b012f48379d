package sweep

import (
	"cmp"
	"context"

	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"rise.dev/rise/modules/apiserver/internal/kinds/definitions"
	"rise.dev/rise/modules/apiserver/internal/object"
	"rise.dev/rise/modules/apiserver/internal/pipeline"
	"rise.dev/rise/modules/apiserver/internal/registry"
	"rise.dev/rise/modules/apiserver/internal/store"
)

// deleteInstances deletes the objects of a deleted definition, and reports whether they are gone.
func (l *leader) deleteInstances(ctx context.Context, definition *pipeline.Stored, w *wait) (bool, error) {
	prefix := store.Key(definition.Object.Name + "/")
	if err := once(&w.contentDeleted, func() error {
		return l.deleteContained(ctx, l.keys(ctx, prefix), definition, DefinitionDeleted)
	}); err != nil {
		return false, err
	}
	left, err := l.store.Any(ctx, prefix)
	return !left && err == nil, err
}

// grantNames gives definitions the names that they asked for and that have since come free.
func (l *leader) grantNames(ctx context.Context, _ task) (failure error) {
	catalog := l.catalog()
	for key, definition := range registry.Indexed[*registry.Definition](catalog, registry.DefinitionCollection+"/") {
		if definition.Terminating || equality.Semantic.DeepEqual(definition.Requested, definition.Accepted) {
			continue
		}
		if accepted, _ := definitions.AcceptNames(catalog, definition.Group, definition.Requested, definition.Accepted); equality.Semantic.DeepEqual(accepted, definition.Accepted) {
			continue
		}
		// The kind's Project hook does the granting, and checks it again at the commit.
		failure = cmp.Or(failure, l.with(ctx, key, func(stored *pipeline.Stored) error {
			return l.Pipeline.Edit(ctx, stored, store.Guard{}, func(*object.Object) error { return nil })
		}))
	}
	return failure
}

// rebuild brings the terms and the shapes of a kind's objects in line with its definition. The
// task's key is the collection. Whatever is written after the definition is right already.
func (l *leader) rebuild(ctx context.Context, t task) error {
	resource := schema.ParseGroupResource(string(t.key))
	kind := l.catalog().Kinds.ByResource(resource)
	if kind == nil {
		return nil
	}
	if since, err := l.store.TermsCompleteSince(ctx, kind.Collection, kind.Origin); err != nil || since > 0 {
		return err
	}
	// A change of the definition queues this task again.
	superseded := func() bool {
		current := l.catalog().Kinds.ByResource(resource)
		return current == nil || current.Origin != kind.Origin
	}
	ctx, abandon := context.WithCancel(ctx)
	defer abandon()
	hasFieldTerms := len(kind.IndexedFields()) > 0
	outdated := keysOf(l.store.Stamps(ctx, kind.Prefix("")), func(stamp store.Stamp) store.Key {
		if superseded() {
			abandon()
		} else if version := kind.Version(stamp.Version); hasFieldTerms || version != nil && version.Schema.Shape() != stamp.Shape {
			return stamp.Key
		}
		return ""
	})
	err := l.pass(ctx, outdated, func(stored *pipeline.Stored) error { return l.Pipeline.Reindex(ctx, stored) })
	switch {
	case superseded():
		return nil
	case err != nil:
		return err
	}
	return l.store.RecordTermsComplete(ctx, kind.Collection, kind.Origin)
}
