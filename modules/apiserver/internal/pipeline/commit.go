package pipeline

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/google/uuid"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"rise.dev/rise/modules/apiserver/internal/object"
	"rise.dev/rise/modules/apiserver/internal/registry"
	"rise.dev/rise/modules/apiserver/internal/store"
)

// Stored is a record with its object, in the version that it is stored in.
type Stored struct {
	Record  *store.Record
	Version *registry.Version
	Object  *object.Object
}

// Kind is the kind that stores the object.
func (s *Stored) Kind() *registry.Kind { return s.Version.Kind }

func (p *Pipeline) parse(kind *registry.Kind, record *store.Record) (*Stored, error) {
	obj, version, err := p.load(storing(kind, record.Key), record)
	return &Stored{Record: record, Version: version, Object: obj}, err
}

// change is the new state of one object, ready to be stored. A deleted object that no finalizer holds is removed.
type change struct {
	// before is nil on a create.
	before  *Stored
	after   *object.Object
	version *registry.Version
	write   *registry.Write
	guard   store.Guard

	// commit sets the rest.
	removed   bool
	removedAt store.Revision
	claims    []registry.Claim
	quota     *registry.Quota
}

// IDOf is the store's form of a UID. An owner reference may name one that is no UUID.
func IDOf(uid types.UID) store.ID {
	if id, err := uuid.Parse(string(uid)); err == nil && id.String() == string(uid) {
		return id
	}
	return store.Hash(string(uid))
}

// commit stores a change and its companions, and returns the record to answer with. For a
// removal that is the object's last state, though it is not stored.
func (c *call) commit(ch *change) (*store.Record, error) {
	kind, obj := ch.version.Kind, ch.after
	c.written = &writtenObject{ch.write.Name, obj.UID}
	record, unchanged, err := c.encode(ch)
	if err != nil {
		return nil, err
	}
	ch.removed = obj.DeletionTimestamp != nil && len(obj.Finalizers) == 0
	if unchanged && !ch.removed {
		return ch.before.Record, nil
	}

	changes := []*change{ch}
	unit := &store.Unit{Writes: []*store.Write{newStoreWrite(ch, record)}, Epoch: c.epoch, DryRun: ch.write.DryRun, Lane: laneOf(ch)}
	for _, companion := range ch.write.Companions {
		other, write, err := c.accompany(record, companion)
		if err != nil {
			return nil, err
		}
		changes, unit.Writes = append(changes, other), append(unit.Writes, write)
	}
	gate, err := c.newGate(changes)
	if err != nil {
		return nil, err
	}
	unit.Recheck = func(state store.State) error { return c.decide(catalogOf(state.Index), ch, gate, unit.Writes) }
	if err := c.decide(c.catalog, ch, gate, unit.Writes); err != nil {
		return nil, err
	}
	err = c.Store.Commit(c.ctx, unit)
	if _, refused := errors.AsType[store.Refusal](err); refused || err == nil {
		c.confirmed, c.committedOn = true, unit.Epoch
	}
	switch {
	case errors.Is(err, store.NotEmpty) && ch.removed && ch.guard == store.Guard{}:
		obj.Finalizers = []string{kind.Cleanup.Finalizer}
		return c.commit(ch)
	case errors.Is(err, store.Claimed):
		return nil, claimConflict(c.kind, obj.Name, slices.Concat(ch.claims, changes[len(changes)-1].claims))
	case errors.Is(err, store.OverQuota):
		used, err := c.Store.CountChildren(c.ctx, record.Parent, unit.Writes[0].Quota.Prefix)
		if err != nil {
			return nil, err
		}
		return nil, apierrors.NewForbidden(c.kind.Resource(), ch.write.Name, ch.quota.Exceeded(max(used, ch.quota.Limit)))
	}
	if err == nil {
		ch.removedAt = unit.Writes[0].RemovedAt
	}
	return record, err
}

// accompany prepares a companion's write. Main is the record of the write that it goes with.
func (c *call) accompany(main *store.Record, companion registry.Companion) (*change, *store.Write, error) {
	kind := c.catalog.Kinds.ByKind(companion.Kind)
	ch := &change{version: kind.Storage, after: companion.Create}
	if companion.Create != nil {
		ch.after.TypeMeta, ch.after.UID, ch.after.CreationTimestamp, ch.after.Generation = kind.Storage.Type, newUID(), now(), 1
		if _, err := kind.Storage.Coerce(ch.after); err != nil {
			return nil, nil, err
		}
		if err := validate(&registry.Write{Context: c.ctx, Catalog: c.catalog, Caller: c.caller, Version: kind.Storage, Object: ch.after}, kind); err != nil {
			return nil, nil, err
		}
	} else {
		var err error
		if ch.before, err = c.Load(c.ctx, kind.Key("", companion.Name)); err != nil || ch.before == nil {
			return nil, nil, cmp.Or(err, errStale)
		}
		ch.after = ch.before.Object.DeepCopy()
		if err := companion.Edit(ch.after); err != nil {
			return nil, nil, err
		}
	}
	record, _, err := c.encode(ch)
	if err != nil {
		return nil, nil, err
	}
	if companion.Create != nil {
		record.Parent = main.UID
	}
	return ch, newStoreWrite(ch, record), nil
}

func claimConflict(kind *registry.Kind, name string, claims []registry.Claim) error {
	conflict := apierrors.NewAlreadyExists(kind.Resource(), name)
	conflict.ErrStatus.Message = fmt.Sprintf("%s %q cannot be stored: %s", kind.Resource(), name, claims[0].Conflict)
	return conflict
}

// laneOf names the queue that a write waits in. Leases have their own, so that no bulk load costs a leader its place.
func laneOf(ch *change) string {
	if ch.version.Kind.Collection == "leases.coordination.k8s.io" {
		return ch.write.Ancestry.Organization() + "/leases"
	}
	return ch.write.Ancestry.Organization()
}

// encode makes the record of a change, and says whether it is the stored one over again.
func (c *call) encode(ch *change) (record *store.Record, unchanged bool, err error) {
	kind, obj := ch.version.Kind, ch.after
	record = &store.Record{Version: ch.version.Name, Shape: ch.version.Schema.Shape()}
	var oldBody []byte
	if ch.before == nil {
		record.Key, record.UID = kind.Key(obj.Namespace, obj.Name), IDOf(obj.UID)
	} else {
		old := ch.before.Record
		record.Key, record.UID, record.Parent, record.Revision = old.Key, old.UID, old.Parent, old.Revision
		if oldBody, err = c.open(kind, old); err != nil {
			return nil, false, err
		}
	}

	body, err := obj.AppendStored(make([]byte, 0, max(len(oldBody), 2*len(c.Body))+512))
	switch {
	case errors.Is(err, object.ErrTooDeep):
		return nil, false, badRequest("%v", err)
	case err != nil:
		return nil, false, err
	case len(body) > object.MaxBytes && len(body) > len(oldBody)+deletionAllowance(obj):
		return nil, false, apierrors.NewRequestEntityTooLargeError(fmt.Sprintf(
			"the object would take %d bytes with its managed fields, and the limit is %d", len(body), object.MaxBytes))
	}
	unchanged = ch.before != nil && ch.before.Record.Version == record.Version && bytes.Equal(body, oldBody)
	if record.Body = body; kind.Sealed {
		record.Body, err = c.Sealer.Seal(string(record.Key), body)
	}
	return record, unchanged, err
}

// deletionAllowance lets an object that is at the size limit be marked as deleted.
func deletionAllowance(obj *object.Object) int {
	if obj.DeletionTimestamp == nil {
		return 0
	}
	return 512
}

// newStoreWrite projects what the store keeps beside the body.
func newStoreWrite(ch *change, record *store.Record) *store.Write {
	kind, obj := ch.version.Kind, ch.after
	write := &store.Write{Guard: ch.guard}
	var hadOwners, owners []metav1.OwnerReference
	if ch.before != nil {
		write.Before, hadOwners = ch.before.Record, ch.before.Object.OwnerReferences
	}
	if kind.Claims != nil {
		write.Claims = []store.ID{}
	}

	if ch.removed {
		if kind.Cleanup != nil {
			contents := kind.Cleanup.Guard(obj.Name)
			write.Guard.Children, write.Guard.Prefix = contents.Children, contents.Prefix
		}
	} else {
		write.After, write.Terms, owners = record, kind.Terms(obj), obj.OwnerReferences
		if kind.Claims != nil {
			ch.claims = kind.Claims(obj)
			for _, claim := range ch.claims {
				write.Claims = append(write.Claims, claim.ID)
			}
		}
		if obj.DeletionTimestamp != nil {
			write.DeletedAt = obj.DeletionTimestamp.Time
		}
		if kind.Lifetime > 0 {
			write.ExpiresAt = time.Now().Add(kind.Lifetime)
		}
	}
	if kind.GoesWith != nil {
		pinned := metav1.OwnerReference{UID: kind.GoesWith(obj)}
		if write.Before != nil {
			hadOwners = append(slices.Clip(hadOwners), pinned)
		}
		if write.After != nil {
			owners = append(slices.Clip(owners), pinned)
		}
	}
	if !slices.EqualFunc(owners, hadOwners, func(a, b metav1.OwnerReference) bool { return sameOwner(a, b) && blocks(a) == blocks(b) }) {
		write.Owners = map[store.ID]bool{}
		for _, owner := range owners {
			id := IDOf(owner.UID)
			write.Owners[id] = write.Owners[id] || blocks(owner)
		}
	}
	return write
}

// decide settles what a write takes from the catalog. It runs before the write is queued, and
// again if the catalog has changed by the time it is sent.
func (c *call) decide(catalog *registry.Catalog, ch *change, gate *gate, writes []*store.Write) error {
	kind, obj, write := ch.version.Kind, ch.after, writes[0]
	if catalog.Kinds.ByResource(kind.Resource()) != kind ||
		slices.ContainsFunc(ch.write.Assumptions, func(holds func(*registry.Catalog) bool) bool { return !holds(catalog) }) {
		return errStale
	}
	if err := gate.pass(catalog); err != nil {
		return err
	}
	if ch.before == nil {
		ancestry, err := c.liveAncestry(catalog, ch.write.Name)
		if err != nil {
			return err
		}
		if parent := ancestry.Parent(); parent != nil {
			write.After.Parent = IDOf(parent.UID)
		}
	}

	write.Quota = nil
	if c.Quota != nil && (ch.before == nil || ch.removed) && kind.Parent.IsScope() {
		if ch.quota = c.Quota(catalog, kind, obj.Namespace); ch.quota != nil {
			write.Quota = &store.Quota{Prefix: kind.Prefix(obj.Namespace), Limit: ch.quota.Limit}
		}
	}
	if kind.InCatalog() && (ch.write.Subresource != "status" || !kind.StatusNotIndexed) {
		// All topics go on the unit's first change, so that a watch which it ends sees no part of it.
		if write.Audience = gate.audience(catalog); kind.Collection == registry.DefinitionCollection {
			write.Audience = append(write.Audience, definitionTopic(obj.Name))
		}
		for _, companion := range writes[1:] {
			companion.Audience = []string{}
		}
	}
	return nil
}

func definitionTopic(name string) string { return "definition " + name }
