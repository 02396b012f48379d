package sweep

import (
	"cmp"
	"context"
	"reflect"
	"slices"
	"time"

	"rise.dev/rise/modules/apiserver/internal/pipeline"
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
	for key, err := range l.store.Terminating(ctx) {
		if err != nil {
			return err
		}
		l.add(l.jobs.finish, key)
	}
	for kind := range catalog.Kinds.All() {
		if kind.Origin != "" {
			l.add(l.jobs.rebuild, store.Key(kind.Collection))
		}
	}
	return nil
}

// notice queues the tasks that one change may have given work.
func (l *leader) notice(change *store.Change) {
	catalog, _ := change.Index.(*registry.Catalog)
	kind := catalog.Kinds.ByKey(change.Key)
	if kind == nil {
		return
	}
	if kind.Collection == registry.DefinitionCollection {
		l.noticeDefinition(catalog, change.Key)
	}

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
	case released && slices.ContainsFunc(after.Finalizers, func(name string) bool { return isOurs(kind, name) }):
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
			l.queue.Add(task{job: l.jobs.settle, doubt: doubt})
		}
	}
}

func definitionKey(name string) store.Key {
	return store.NewKey(registry.DefinitionCollection, "", name)
}
