package sweep

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"rise.dev/rise/modules/apiserver/internal/object"
	"rise.dev/rise/modules/apiserver/internal/pipeline"
	"rise.dev/rise/modules/apiserver/internal/registry"
	"rise.dev/rise/modules/apiserver/internal/store"
)

// ownerFreshFor is how long a pass relies on its last look at an owner.
const ownerFreshFor = 100 * time.Millisecond

// doubts is how far the leader has got with the store's doubtful owners.
type doubts struct {
	// last is the newest that has been queued. It belongs to the findDoubts task.
	last      store.Doubt
	fromStart atomic.Bool
	// parked holds those that wait for a kind to be defined.
	parked guarded[schema.GroupKind, map[store.ID]store.Doubt]
}

// findDoubts queues the doubts that were raised since its last run.
func (l *leader) findDoubts(ctx context.Context, _ task) error {
	if l.doubts.fromStart.Swap(false) {
		l.doubts.last = store.Doubt{}
		l.doubts.parked.clear()
	}
	for doubt, err := range l.store.DoubtfulOwners(ctx, l.doubts.last) {
		if err != nil {
			return err
		}
		l.doubts.last = doubt
		l.addDoubt(doubt)
	}
	return nil
}

// settle sees to the dependents of an owner that may be gone, or out of their reach.
func (l *leader) settle(ctx context.Context, t task) error {
	ownerKey, err := l.store.KeyOf(ctx, t.doubt.Owner)
	if err != nil {
		return err
	}
	_, ownerNamespace, _ := ownerKey.Split()
	c := &collector{leader: l, doubt: t.doubt}
	// A live owner at the root is within everyone's reach, however many name it.
	if ownerKey == "" || ownerNamespace != "" {
		dependents := keysOf(l.store.Dependents(ctx, t.doubt.Owner), func(dependent store.Dependent) store.Key {
			if _, namespace, _ := dependent.Key.Split(); ownerKey != "" && namespace == ownerNamespace {
				return ""
			}
			return dependent.Key
		})
		err = l.pass(ctx, dependents, func(dependent *pipeline.Stored) error {
			if ownerKey == "" && goesWith(dependent, t.doubt.Owner) {
				return l.delete(ctx, Deletion{dependent, OwnerDeleted, Cause{UID: string(dependent.Kind().GoesWith(dependent.Object))}}, "")
			}
			return c.collect(ctx, dependent)
		})
	}
	if err != nil || c.parked.Load() {
		return err
	}
	return l.store.Settle(ctx, t.doubt)
}

// goesWith reports whether an object must be deleted with another that it has no owner reference
// to, as a GroupMembership is with its User.
func goesWith(stored *pipeline.Stored, other store.ID) bool {
	named := stored.Kind().GoesWith
	return named != nil && pipeline.IDOf(named(stored.Object)) == other
}

// collectOne sees to an object that has just named an owner which is being deleted.
func (l *leader) collectOne(ctx context.Context, t task) error {
	c := &collector{leader: l}
	return l.with(ctx, t.key, func(dependent *pipeline.Stored) error { return c.collect(ctx, dependent) })
}

// collector judges the dependents of one pass.
type collector struct {
	*leader
	// doubt is the one that the pass is to settle, if any, and parked says that it cannot yet.
	doubt  store.Doubt
	parked atomic.Bool
	owners guarded[types.UID, *ownerLook]
}

// standing is what an owner is to one of its dependents.
type standing int

const (
	holding standing = iota // it keeps the dependent alive
	absent                  // it is gone, or out of the dependent's reach
	leaving                 // it is being deleted in the foreground
)

// collect deletes an object that no owner holds. One that is still held loses the references to the others.
func (c *collector) collect(ctx context.Context, dependent *pipeline.Stored) error {
	obj := dependent.Object
	if obj.DeletionTimestamp != nil {
		return nil
	}
	var lost []types.UID
	var cause Cause
	var propagation metav1.DeletionPropagation
	for _, ref := range obj.OwnerReferences {
		ownerKind := c.catalog().Kinds.ByKind(groupKindOf(ref))
		if ownerKind != nil && ownerKind.Namespaced() && !dependent.Kind().Namespaced() {
			return nil // nothing says in which namespace to look for that owner
		}
		standing, err := c.standingOf(ctx, ref, ownerKind, dependent)
		if err != nil {
			return err
		}
		if standing != holding {
			lost, cause = append(lost, ref.UID), Cause{ref.APIVersion, ref.Kind, ref.Name, string(ref.UID)}
		}
		if standing == leaving {
			propagation = metav1.DeletePropagationForeground
		}
	}
	switch len(lost) {
	case 0:
		return nil
	case len(obj.OwnerReferences):
	default:
		return c.disown(ctx, dependent, lost...)
	}
	if propagation != "" {
		// The owner is to wait for grandchildren too. Without any, the detour is spared.
		propagation = ""
		for _, err := range c.store.Dependents(ctx, dependent.Record.UID) {
			if err != nil {
				return err
			}
			propagation = metav1.DeletePropagationForeground
			break
		}
	}
	return c.delete(ctx, Deletion{dependent, OwnerDeleted, cause}, propagation)
}

func groupKindOf(ref metav1.OwnerReference) schema.GroupKind {
	return schema.FromAPIVersionAndKind(ref.APIVersion, ref.Kind).GroupKind()
}

func (c *collector) standingOf(ctx context.Context, ref metav1.OwnerReference, kind *registry.Kind, dependent *pipeline.Stored) (standing, error) {
	owner, err := c.owner(ctx, ref.UID)
	switch {
	case err != nil:
		return holding, err
	case owner != nil && holds(owner.Object, metav1.FinalizerDeleteDependents) && reaches(dependent, owner):
		return leaving, nil
	case owner != nil && reaches(dependent, owner):
		return holding, nil
	case kind != nil:
		return absent, nil
	case pipeline.IDOf(ref.UID) != c.doubt.Owner:
		return holding, nil // that owner has a doubt of its own
	case c.doubt.Removed && dependent.Kind().Namespaced():
		return absent, nil // it went with its definition
	}
	c.park(groupKindOf(ref))
	return holding, nil
}

// park keeps the doubt until a kind is defined. Before that nobody can say that its object is missing.
func (c *collector) park(kind schema.GroupKind) {
	c.parked.Store(true)
	c.doubts.parked.update(kind, func(parked map[store.ID]store.Doubt) map[store.ID]store.Doubt {
		if parked == nil {
			parked = map[store.ID]store.Doubt{}
		}
		parked[c.doubt.Owner] = c.doubt
		return parked
	})
	if c.catalog().Kinds.ByKind(kind) != nil {
		c.addDoubt(c.doubt) // it was defined just now
	}
}

// reaches reports whether an owner is where its dependent may look for it: at the root, in the
// same namespace, or right above. A scope is at the root on either side, as its Namespace is.
func reaches(dependent, owner *pipeline.Stored) bool {
	_, here, _ := dependent.Record.Key.Split()
	_, there, _ := owner.Record.Key.Split()
	return there == "" || here == "" || there == here || dependent.Record.Parent == owner.Record.UID
}

func (l *leader) disown(ctx context.Context, dependent *pipeline.Stored, owners ...types.UID) error {
	return l.Pipeline.Edit(ctx, dependent, store.Guard{}, func(obj *object.Object) error {
		obj.OwnerReferences = slices.DeleteFunc(obj.OwnerReferences, func(ref metav1.OwnerReference) bool { return slices.Contains(owners, ref.UID) })
		return nil
	})
}

// ownerLook is one reading of an owner, which the dependents in a pass share.
type ownerLook struct {
	taken  time.Time
	result func() (*pipeline.Stored, error)
}

// owner returns the object with this UID, or nil.
func (c *collector) owner(ctx context.Context, uid types.UID) (*pipeline.Stored, error) {
	return c.owners.update(uid, func(look *ownerLook) *ownerLook {
		if look != nil && time.Since(look.taken) < ownerFreshFor {
			return look
		}
		return &ownerLook{time.Now(), sync.OnceValues(func() (*pipeline.Stored, error) { return c.byUID(ctx, uid) })}
	}).result()
}

func (l *leader) byUID(ctx context.Context, uid types.UID) (found *pipeline.Stored, err error) {
	key, err := l.store.KeyOf(ctx, pipeline.IDOf(uid))
	if err != nil || key == "" {
		return nil, err
	}
	err = l.with(ctx, key, func(stored *pipeline.Stored) error {
		if stored.Object.UID == uid {
			found = stored
		}
		return nil
	})
	return found, err
}
