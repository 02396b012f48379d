package pipeline

import (
	"bytes"
	"context"
	"errors"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"rise.dev/rise/modules/apiserver/internal/object"
	"rise.dev/rise/modules/apiserver/internal/registry"
	"rise.dev/rise/modules/apiserver/internal/store"
)

// The operations in this file are the server's own, for sweeps. They work on an object as it is
// stored, and pass neither authorization nor admission nor a conversion webhook. Each takes
// effect only if the object and its kind are still as they were loaded; Outdated recognizes the
// error otherwise.

// Outdated reports whether an operation failed only because something changed after the Load.
func Outdated(err error) bool { return lostRace(err) || errors.Is(err, errStale) }

// Load returns the object with this key, or nil.
func (p *Pipeline) Load(ctx context.Context, key store.Key) (*Stored, error) {
	record, head, err := p.Store.Get(ctx, key)
	if err != nil || record == nil {
		return nil, err
	}
	state, err := p.Store.StateAt(ctx, head.Epoch)
	if err != nil {
		return nil, err
	}
	kind := catalogOf(state.Index).Kinds.ByKey(key)
	if kind == nil {
		return nil, errStale
	}
	return p.parse(kind, record)
}

// Lifecycle is the part of an object's metadata that decides when it is deleted.
type Lifecycle struct {
	DeletionTimestamp *metav1.Time            `json:"deletionTimestamp"`
	Finalizers        []string                `json:"finalizers"`
	OwnerReferences   []metav1.OwnerReference `json:"ownerReferences"`
}

// Lifecycle reads no more of a record than its metadata. It is zero, without any parsing, for a
// nil record and for an object that has no owner and is not being deleted.
func (p *Pipeline) Lifecycle(kind *registry.Kind, record *store.Record) (lifecycle Lifecycle, err error) {
	if record == nil {
		return lifecycle, nil
	}
	body, err := p.open(kind, record)
	if err != nil {
		return lifecycle, err
	}
	// Metadata comes first in a body, and managed fields last in it.
	head, _, _ := bytes.Cut(body, []byte(`"managedFields":[`))
	if !bytes.Contains(head, []byte(`"deletionTimestamp":"`)) && !bytes.Contains(head, []byte(`"ownerReferences":[`)) {
		return lifecycle, nil
	}
	metadata := bytes.NewBuffer(bytes.TrimPrefix(body, []byte(`{"metadata":`)))
	err = json.UnmarshalDecode(jsontext.NewDecoder(metadata, jsontext.AllowDuplicateNames(true)), &lifecycle)
	return lifecycle, err
}

func (p *Pipeline) systemCall(ctx context.Context, stored *Stored) (*call, *registry.Write) {
	kind, obj := stored.Kind(), stored.Object
	c := p.newCall(ctx, &Request{Credential: System, Resource: kind.Resource().WithVersion(stored.Version.Name), Namespace: obj.Namespace, Name: obj.Name})
	c.kind, c.version = kind, stored.Version
	c.caller, _ = System.caller(c.catalog.Policy) // never fails
	write := c.newWrite(stored.Version, nil, obj, nil, nil)
	write.Ancestry, _ = ancestryOf(c.catalog, kind, obj.Namespace, obj.Name)
	return c, write
}

// Delete deletes an object. An empty propagation leaves the choice to its finalizers.
func (p *Pipeline) Delete(ctx context.Context, stored *Stored, propagation metav1.DeletionPropagation) error {
	c, write := p.systemCall(ctx, stored)
	deletion, err := markDeleted(stored, write, propagation)
	if err == nil {
		_, err = c.commit(deletion)
	}
	return err
}

// Edit stores what edit makes of a copy of the object, after the kind's Project hook, and removes
// the object if that leaves it deleted and without finalizers. An unmet guard is store.NotEmpty.
func (p *Pipeline) Edit(ctx context.Context, stored *Stored, guard store.Guard, edit func(*object.Object) error) error {
	c, write := p.systemCall(ctx, stored)
	write.Object = stored.Object.DeepCopy()
	if err := edit(write.Object); err != nil {
		return err
	}
	if project := c.kind.Project; project != nil {
		if err := project(write); err != nil {
			return err
		}
	}
	if object.Equal(withoutStatus(write.Object), withoutStatus(stored.Object)) {
		write.Subresource = "status"
	}
	_, err := c.commit(&change{before: stored, after: write.Object, version: stored.Version, write: write, guard: guard})
	return err
}

func withoutStatus(obj *object.Object) map[string]any {
	content := obj.Map()
	delete(content, "status")
	return content
}

// Migrate stores an object in its kind's storage version. Unlike the others, it may call a conversion webhook.
func (p *Pipeline) Migrate(ctx context.Context, stored *Stored) error {
	c, write := p.systemCall(ctx, stored)
	write.Object = stored.Object.DeepCopy()
	_, err := c.save(write, stored)
	return err
}

// Reindex brings an object's terms in line with its kind's selectable fields. If today's schema
// leaves its bytes as they are, it also notes that, so that reads of it need no parsing.
func (p *Pipeline) Reindex(ctx context.Context, stored *Stored) error {
	c, write := p.systemCall(ctx, stored)
	record, unchanged, err := c.encode(&change{before: stored, after: stored.Object, version: stored.Version, write: write})
	if err != nil {
		return err
	}
	after := *stored.Record
	if unchanged {
		after.Shape = record.Shape
	}
	current := func(catalog *registry.Catalog) error {
		if catalog.Kinds.ByResource(c.kind.Resource()) != c.kind {
			return errStale
		}
		return nil
	}
	if err := current(c.catalog); err != nil {
		return err
	}
	return p.Store.Commit(ctx, &store.Unit{
		Writes: []*store.Write{{Before: stored.Record, After: &after, Terms: c.kind.Terms(stored.Object), Reindex: true}},
		Lane:   "reindex", Epoch: c.epoch, Recheck: func(state store.State) error { return current(catalogOf(state.Index)) },
	})
}

// fieldTermsSince returns the revision from which all of a kind's objects have the terms of its
// selectable fields, or zero while a sweep has yet to see to that.
func (p *Pipeline) fieldTermsSince(ctx context.Context, kind *registry.Kind) (store.Revision, error) {
	switch {
	case len(kind.IndexedFields()) == 0:
		return 0, nil
	case kind.Origin == "":
		return 1, nil
	}
	if known := kind.TermsSince.Load(); known > 0 {
		return store.Revision(known), nil
	}
	since, err := p.Store.TermsCompleteSince(ctx, kind.Collection, kind.Origin)
	kind.TermsSince.Store(int64(since))
	return since, err
}
