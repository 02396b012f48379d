package sweep

import (
	"cmp"
	"context"
	"iter"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"rise.dev/rise/modules/apiserver/internal/pipeline"
	"rise.dev/rise/modules/apiserver/internal/registry"
	"rise.dev/rise/modules/apiserver/internal/store"
)

const (
	// A pass works on passWidth objects at once, so that their reads and writes share round trips.
	// All passes together keep to maxWidth, which bounds what they add to other tenants' commits.
	passWidth, maxWidth = 32, 48
	// maxAttempts is how often an object is loaded again because it changed in the meantime.
	maxAttempts = 10
)

// leader is the state of one term of the lease.
type leader struct {
	*Sweeper
	store *store.Store
	queue queue
	jobs  jobs
	width chan struct{}

	waits  waits
	doubts doubts
}

// jobs are fields rather than variables because they queue one another.
type jobs struct {
	survey, finish, report, findDoubts, settle, collect *job
	grantNames, rebuild, expire, trim, recount, migrate *job
}

func newLeader(s *Sweeper) *leader {
	// A prompt job rests just enough for a burst of changes to share a run. A lazy one takes at most a twentieth of the time.
	prompt := func(name string, run func(*leader, context.Context, task) error) *job {
		return &job{name: name, run: run, minRest: 10 * time.Millisecond, restFactor: 2, maxRest: 50 * time.Millisecond}
	}
	lazy := func(name string, run func(*leader, context.Context, task) error) *job {
		return &job{name: name, run: run, minRest: 100 * time.Millisecond, restFactor: 20, maxRest: time.Minute}
	}
	return &leader{Sweeper: s, store: s.Pipeline.Store, queue: newQueue(s.Logger), width: make(chan struct{}, maxWidth), jobs: jobs{
		survey:     lazy("survey", (*leader).survey),
		finish:     prompt("deletion", (*leader).finish),
		report:     lazy("namespace conditions", (*leader).report),
		findDoubts: prompt("doubtful owners", (*leader).findDoubts),
		settle:     prompt("dependents", (*leader).settle),
		collect:    prompt("owner references", (*leader).collectOne),
		grantNames: prompt("definition names", (*leader).grantNames),
		rebuild:    prompt("term rebuild", (*leader).rebuild),
		expire:     prompt("expiry", (*leader).expire),
		trim:       prompt("log trimming", (*leader).trim),
		recount:    &job{name: "quota status", run: (*leader).recount, minRest: 50 * time.Millisecond, restFactor: 10, maxRest: 5 * time.Second},
		migrate:    prompt("storage migration", (*leader).migrate),
	}}
}

// run sweeps until ctx ends.
func (l *leader) run(ctx context.Context) {
	var following sync.WaitGroup
	following.Go(func() { l.follow(ctx) })
	l.queue.run(ctx, func(t task) error { return t.job.run(l, ctx, t) })
	following.Wait()
}

func (l *leader) add(job *job, key store.Key) { l.queue.Add(task{job: job, key: key}) }

func (l *leader) addDoubt(doubt store.Doubt) {
	l.queue.Add(task{job: l.jobs.settle, key: doubt.Key, doubt: doubt})
}

// catalog is the latest that this replica has. It is at least as new as every object loaded so far.
func (l *leader) catalog() *registry.Catalog {
	catalog, _ := l.store.State().Index.(*registry.Catalog)
	return catalog
}

// with calls act on the object with this key, if there is one, and again if it changes meanwhile.
func (l *leader) with(ctx context.Context, key store.Key, act func(*pipeline.Stored) error) error {
	for attempt := 1; ; attempt++ {
		stored, err := l.Pipeline.Load(ctx, key)
		if err == nil && stored != nil {
			err = act(stored)
		}
		if !pipeline.Outdated(err) || attempt == maxAttempts {
			return err
		}
	}
}

// pass calls act on each of the objects. A failure stops no other object; the first is returned.
func (l *leader) pass(ctx context.Context, keys iter.Seq2[store.Key, error], act func(*pipeline.Stored) error) error {
	return inParallel(keys, func(key store.Key) error {
		l.width <- struct{}{}
		defer func() { <-l.width }()
		return l.with(ctx, key, act)
	})
}

func inParallel(keys iter.Seq2[store.Key, error], act func(store.Key) error) error {
	var group errgroup.Group
	group.SetLimit(passWidth)
	for key, err := range keys {
		if err != nil {
			return cmp.Or(group.Wait(), err)
		}
		group.Go(func() error { return act(key) })
	}
	return group.Wait()
}

// keysOf yields the key that pick gives for each item, unless it is empty.
func keysOf[Item any](items iter.Seq2[Item, error], pick func(Item) store.Key) iter.Seq2[store.Key, error] {
	return func(yield func(store.Key, error) bool) {
		for item, err := range items {
			if err != nil {
				yield("", err)
				return
			}
			if key := pick(item); key != "" && !yield(key, nil) {
				return
			}
		}
	}
}

func (l *leader) keys(ctx context.Context, prefix store.Key) iter.Seq2[store.Key, error] {
	return keysOf(l.store.Stamps(ctx, prefix), func(stamp store.Stamp) store.Key { return stamp.Key })
}

// delete deletes an object, unless that has begun.
func (l *leader) delete(ctx context.Context, deletion Deletion, propagation metav1.DeletionPropagation) error {
	if deletion.Object.Object.DeletionTimestamp != nil {
		return nil
	}
	err := l.Pipeline.Delete(ctx, deletion.Object, propagation)
	if err == nil && l.Audit != nil {
		l.Audit(ctx, deletion)
	}
	return err
}

func causeOf(stored *pipeline.Stored) Cause {
	obj := stored.Object
	return Cause{APIVersion: obj.APIVersion, Kind: obj.Kind, Name: obj.Name, UID: string(obj.UID)}
}

// guarded is a map that tasks share.
type guarded[K comparable, V any] struct {
	mutex   sync.Mutex
	entries map[K]V
}

func (g *guarded[K, V]) get(key K) V {
	g.mutex.Lock()
	defer g.mutex.Unlock()
	return g.entries[key]
}

// update stores what change makes of the entry, which is zero if there is none, and returns it.
func (g *guarded[K, V]) update(key K, change func(V) V) V {
	g.mutex.Lock()
	defer g.mutex.Unlock()
	if g.entries == nil {
		g.entries = map[K]V{}
	}
	g.entries[key] = change(g.entries[key])
	return g.entries[key]
}

func (g *guarded[K, V]) take(key K) V {
	g.mutex.Lock()
	defer g.mutex.Unlock()
	value := g.entries[key]
	delete(g.entries, key)
	return value
}

func (g *guarded[K, V]) clear() {
	g.mutex.Lock()
	defer g.mutex.Unlock()
	g.entries = nil
}
