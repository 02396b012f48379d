package sweep

import (
	"cmp"
	"context"
	"reflect"
	"slices"
	"time"

	"rise.dev/rise/modules/apiserver/internal/kinds/migrations"
	"rise.dev/rise/modules/apiserver/internal/pipeline"
	"rise.dev/rise/modules/apiserver/internal/quota"
	"rise.dev/rise/modules/apiserver/internal/registry"
	"rise.dev/rise/modules/apiserver/internal/store"
)

const (
	pollEvery = time.Second
	trimEvery = 3 * time.Second
	// The log tells of everything. The survey is for what an overlapping leader may have undone.
	surveyEvery = 5 * time.Minute
)

// follow turns changes, and the passing of time, into tasks. It does no I/O, so it keeps up with the log.
func (l *leader) follow(ctx context.Context) {
	feed := l.Pipeline.Hub.Feed()
	defer feed.Close()
	l.add(l.jobs.survey, "")
	poll, trim, survey := time.Tick(pollEvery), time.Tick(trimEvery), time.Tick(surveyEvery)
	for kinds := (*registry.Kinds)(nil); ; {
		if current := l.catalog().Kinds; current != kinds {
			kinds = current
			var collections []string
			for kind := range kinds.All() {
				collections = append(collections, kind.Collection)
			}
			feed.WakeOn(collections)
		}
		select {
		case <-feed.Ready():
		case <-poll:
			l.add(l.jobs.findDoubts, "")
			l.add(l.jobs.expire, "")
		case <-trim:
			l.add(l.jobs.trim, "")
		case <-survey:
			l.add(l.jobs.survey, "")
		case <-ctx.Done():
			return
		}
		events, missed := feed.Next()
		if missed {
			l.add(l.jobs.survey, "")
		}
		for _, event := range events {
			l.notice(event.Change)
		}
	}
}

// survey finds all the work there is, without the log.
func (l *leader) survey(ctx context.Context, _ task) error {
	catalog, err := l.Pipeline.Catalog(ctx)
	if err != nil {
		return err
	}
	l.waits.clear()
	l.doubts.fromStart.Store(true)
	l.add(l.jobs.findDoubts, "")
	l.add(l.jobs.grantNames, "")
	for kind := range catalog.Kinds.All() {
		if kind.Origin != "" {
			l.add(l.jobs.rebuild, store.Key(kind.Collection))
		}
	}
	for key := range quota.All(catalog) {
		l.add(l.jobs.recount, key)
	}
	for key, err := range l.keys(ctx, migrations.Collection+"/") {
		if err != nil {
			return err
		}
		l.add(l.jobs.migrate, key)
	}
	// Most wait only for controllers, and need no task. One that cannot be read gets one, which reports that.
	return inParallel(l.store.Terminating(ctx), func(key store.Key) error {
		if stored, err := l.Pipeline.Load(ctx, key); err != nil || stored != nil && awaitsSweep(stored.Kind(), stored.Object.Finalizers) {
			l.add(l.jobs.finish, key)
		}
		return nil
	})
}

// notice queues the tasks that one change may have given work.
func (l *leader) notice(change *store.Change) {
	catalog, _ := change.Index.(*registry.Catalog)
	kind := catalog.Kinds.ByKey(change.Key)
	if kind == nil {
		return
	}
	switch {
	case kind.Collection == registry.DefinitionCollection:
		l.noticeDefinition(catalog, change.Key)
	case kind.Collection == quota.Collection:
		l.add(l.jobs.recount, change.Key)
	case kind.Collection == migrations.Collection && change.Before == nil:
		l.add(l.jobs.migrate, change.Key)
	}
	if kind.Namespaced() && (change.Before == nil || change.After == nil) {
		l.noticeCount(catalog, kind, change.Key)
	}
	l.noticeLifecycle(catalog, kind, change)
}

func (l *leader) noticeLifecycle(catalog *registry.Catalog, kind *registry.Kind, change *store.Change) {
	// A body that cannot be read counts as plain here. The task that loads it reports the fault.
	before, _ := l.Pipeline.Lifecycle(kind, change.Before)
	after, _ := l.Pipeline.Lifecycle(kind, change.After)
	record, removed := cmp.Or(change.After, change.Before), change.After == nil
	released := removed || after.DeletionTimestamp != nil && (before.DeletionTimestamp == nil || !slices.Equal(before.Finalizers, after.Finalizers))
	switch {
	case removed:
		l.waits.take(record.UID)
		if kind.Origin != "" && catalog.Definition(kind.Collection).Terminating {
			l.add(l.jobs.finish, definitionKey(kind.Collection))
		}
	case released && awaitsSweep(kind, after.Finalizers):
		l.add(l.jobs.finish, change.Key)
	}
	if released {
		l.wake(record.Parent)
	}

	reowned := !reflect.DeepEqual(before.OwnerReferences, after.OwnerReferences)
	if removed || reowned {
		l.add(l.jobs.findDoubts, "")
	}
	if !reowned {
		return
	}
	for _, owner := range before.OwnerReferences {
		l.wake(pipeline.IDOf(owner.UID))
	}
	for _, owner := range after.OwnerReferences {
		if l.waits.get(pipeline.IDOf(owner.UID)) != nil {
			l.add(l.jobs.collect, change.Key)
		}
	}
}

func (l *leader) noticeDefinition(catalog *registry.Catalog, key store.Key) {
	l.add(l.jobs.grantNames, "")
	_, _, name := key.Split()
	if definition := catalog.Definition(name); definition != nil && definition.Kind != nil {
		l.add(l.jobs.rebuild, store.Key(name))
		for _, doubt := range l.doubts.parked.take(definition.Kind.GroupKind()) {
			l.addDoubt(doubt)
		}
	}
}

func definitionKey(name string) store.Key {
	return store.NewKey(registry.DefinitionCollection, "", name)
}
