package sweep

import (
	"context"
	"iter"
	"slices"
	"sync"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"rise.dev/rise/modules/apiserver/internal/object"
	"rise.dev/rise/modules/apiserver/internal/pipeline"
	"rise.dev/rise/modules/apiserver/internal/store"
)

func (l *leader) dependents(ctx context.Context, owner *pipeline.Stored) iter.Seq2[store.Key, error] {
	return keysOf(l.store.Dependents(ctx, owner.Record.UID), func(dependent store.Dependent) store.Key {
		if dependent.Key == owner.Record.Key {
			return ""
		}
		return dependent.Key
	})
}

// orphanDependents removes the references to an owner that is deleted without its dependents.
func (l *leader) orphanDependents(ctx context.Context, owner *pipeline.Stored) error {
	return l.pass(ctx, l.dependents(ctx, owner), func(dependent *pipeline.Stored) error {
		if goesWith(dependent, owner.Record.UID) {
			return l.delete(ctx, Deletion{dependent, OwnerDeleted, causeOf(owner)}, "")
		}
		return l.disown(ctx, dependent, owner.Object.UID)
	})
}

// deleteDependents carries a foreground deletion on to the dependents, and reports whether those
// that block are gone. Any that come after the pass are collected as the log shows them.
func (l *leader) deleteDependents(ctx context.Context, owner *pipeline.Stored, w *wait) (bool, error) {
	c := &collector{leader: l}
	waiters := sync.OnceValues(func() (sets.Set[types.UID], error) { return c.waitersOf(ctx, owner) })
	if err := once(&w.dependentsDeleted, func() error {
		return l.pass(ctx, l.dependents(ctx, owner), func(dependent *pipeline.Stored) error {
			if !holds(dependent.Object, metav1.FinalizerDeleteDependents) {
				return c.collect(ctx, dependent)
			}
			// In a cycle each waits for the next. The last one to be deleted finds that, and stops waiting.
			if waiters, err := waiters(); err != nil || !waiters.Has(dependent.Object.UID) {
				return err
			}
			return l.unblock(ctx, dependent, owner.Object.UID)
		})
	}); err != nil {
		return false, err
	}
	blocked, err := l.store.Blocked(ctx, owner.Record)
	return !blocked && err == nil, err
}

// waitersOf returns the owners, and theirs in turn, whose foreground deletions wait for an object.
func (c *collector) waitersOf(ctx context.Context, stored *pipeline.Stored) (sets.Set[types.UID], error) {
	waiters := sets.New[types.UID]()
	for refs := slices.Clone(stored.Object.OwnerReferences); len(refs) > 0; refs = refs[1:] {
		ref := refs[0]
		if ref.BlockOwnerDeletion == nil || !*ref.BlockOwnerDeletion || waiters.Has(ref.UID) {
			continue
		}
		owner, err := c.owner(ctx, ref.UID)
		if err != nil {
			return nil, err
		}
		if owner != nil && holds(owner.Object, metav1.FinalizerDeleteDependents) {
			waiters.Insert(ref.UID)
			refs = append(refs, owner.Object.OwnerReferences...)
		}
	}
	return waiters, nil
}

func (l *leader) unblock(ctx context.Context, dependent *pipeline.Stored, owner types.UID) error {
	return l.Pipeline.Edit(ctx, dependent, store.Guard{}, func(obj *object.Object) error {
		for i, ref := range obj.OwnerReferences {
			if ref.UID == owner && ref.BlockOwnerDeletion != nil {
				obj.OwnerReferences[i].BlockOwnerDeletion = new(false)
			}
		}
		return nil
	})
}
