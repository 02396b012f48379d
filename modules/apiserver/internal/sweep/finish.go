package sweep

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"rise.dev/rise/modules/apiserver/internal/object"
	"rise.dev/rise/modules/apiserver/internal/pipeline"
	"rise.dev/rise/modules/apiserver/internal/registry"
	"rise.dev/rise/modules/apiserver/internal/store"
)

// waits holds, by UID, the deleted objects that wait for others to go.
type waits = guarded[store.ID, *wait]

// wait remembers which passes a deletion has behind it, so that each is made once however long
// finalizers take. Losing it only repeats them. The fields that are not atomic belong to the
// object's finish task.
type wait struct {
	key store.Key

	dependentsDeleted, contentDeleted, accessDeleted bool
	// undrained lists the scopes below that may still have content. It is nil until they are listed.
	undrained []store.ID
	// drained says that no scope at or below this one has content.
	drained atomic.Bool
	// failure is why the last pass over the children failed.
	failure atomic.Pointer[error]
}

// wake looks again at a deletion that waits.
func (l *leader) wake(uid store.ID) {
	if w := l.waits.get(uid); w != nil {
		l.add(l.jobs.finish, w.key)
	}
}

// awaitsSweep reports whether one of the finalizers is the sweeper's to remove.
func awaitsSweep(kind *registry.Kind, finalizers []string) bool {
	return slices.ContainsFunc(finalizers, func(name string) bool {
		return name == metav1.FinalizerOrphanDependents || name == metav1.FinalizerDeleteDependents ||
			kind.Cleanup != nil && name == kind.Cleanup.Finalizer
	})
}

func holds(obj *object.Object, finalizer string) bool {
	return obj.DeletionTimestamp != nil && slices.Contains(obj.Finalizers, finalizer)
}

// finish does the work of a deleted object's finalizers, and removes those whose work is done.
func (l *leader) finish(ctx context.Context, t task) error {
	return l.with(ctx, t.key, func(stored *pipeline.Stored) error {
		kind, obj := stored.Kind(), stored.Object
		if obj.DeletionTimestamp == nil || !awaitsSweep(kind, obj.Finalizers) {
			l.waits.take(stored.Record.UID)
			return nil
		}
		// From here on changes wake this task, so none falls between a look and the waiting.
		w := l.waits.update(stored.Record.UID, func(known *wait) *wait {
			if known == nil {
				return &wait{key: t.key}
			}
			return known
		})

		if holds(obj, metav1.FinalizerOrphanDependents) {
			w.dependentsDeleted = false
			if err := l.orphanDependents(ctx, stored); err != nil {
				return err
			}
			return l.release(ctx, stored, metav1.FinalizerOrphanDependents, store.Guard{Dependents: true})
		}

		var foregroundErr, cleanupErr error
		if holds(obj, metav1.FinalizerDeleteDependents) {
			var done bool
			if done, foregroundErr = l.deleteDependents(ctx, stored, w); done {
				return l.release(ctx, stored, metav1.FinalizerDeleteDependents, store.Guard{BlockingDependents: true})
			}
		}
		if kind.Cleanup != nil && holds(obj, kind.Cleanup.Finalizer) {
			empty := l.deleteInstances
			if kind.Node != "" {
				empty = l.deleteChildren
			}
			var done bool
			if done, cleanupErr = empty(ctx, stored, w); done {
				return l.release(ctx, stored, kind.Cleanup.Finalizer, kind.Cleanup.Guard(obj.Name))
			}
		}
		return errors.Join(foregroundErr, cleanupErr)
	})
}

// release removes a finalizer. The change brings the task back for any other.
func (l *leader) release(ctx context.Context, stored *pipeline.Stored, finalizer string, guard store.Guard) error {
	return l.Pipeline.Edit(ctx, stored, guard, func(obj *object.Object) error {
		obj.Finalizers = slices.DeleteFunc(obj.Finalizers, func(name string) bool { return name == finalizer })
		if finalizer == registry.CascadeFinalizer && stored.Kind().Node.IsScope() {
			setNamespaceConditions(obj, &remains{})
		}
		return nil
	})
}

// once makes a pass unless it has succeeded before.
func once(done *bool, pass func() error) error {
	if *done {
		return nil
	}
	err := pass()
	*done = err == nil
	return err
}
