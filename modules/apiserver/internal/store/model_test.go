package store_test

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"rise.dev/rise/modules/apiserver/internal/store"
	"rise.dev/rise/platform/localpg/pgtest"
)

// fact is one change: an empty body is no object.
type fact struct {
	Revision      store.Revision
	Key           store.Key
	Before, After string
}

func factOf(change *store.Change) fact {
	seen := fact{Revision: change.Revision, Key: change.Key}
	if change.Before != nil {
		seen.Before = string(change.Before.Body)
	}
	if change.After != nil {
		seen.After = string(change.After.Body)
	}
	return seen
}

// world is the model. It knows only what writers were told, and what readers claim to have seen.
type world struct {
	t        *testing.T
	replicas []replica

	mutex sync.Mutex
	// acknowledged has a revision of zero for a removal, whose revision a writer is not told.
	acknowledged []fact
	checks       []func(history []fact)
}

func (w *world) record(check func(history []fact)) {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	w.checks = append(w.checks, check)
}

func stateAt(history []fact, at store.Revision) map[store.Key]string {
	state := map[store.Key]string{}
	for _, change := range history {
		if change.Revision <= at {
			if delete(state, change.Key); change.After != "" {
				state[change.Key] = change.After
			}
		}
	}
	return state
}

var prefixes = []store.Key{"widgets/", "widgets/a/", "widgets/a-b/", "gadgets/", "policy/"}

func randomKey(random *rand.Rand) store.Key {
	kind := []string{"widgets", "widgets", "widgets", "gadgets", "policy"}[random.IntN(5)]
	return store.NewKey(kind, []string{"a", "a-b"}[random.IntN(2)], []string{"x", "X", "x-1", "x.1", "y", "é"}[random.IntN(6)])
}

func (w *world) write(random *rand.Rand, serial string) {
	through := w.replicas[random.IntN(len(w.replicas))]
	unit := &store.Unit{Lane: fmt.Sprint(random.IntN(3)), DryRun: random.IntN(20) == 0}
	var facts []fact
	for range 1 + random.IntN(8)/7 {
		key := randomKey(random)
		before, _, err := through.Get(w.t.Context(), key)
		if !assert.NoError(w.t, err) || len(facts) > 0 && facts[0].Key == key {
			return
		}
		body := fmt.Sprintf("%c %s\x00", 'a'+random.IntN(3), serial)
		if before != nil && random.IntN(4) == 0 {
			body = ""
		}
		write := writeOver(before, key, body)
		unit.Writes = append(unit.Writes, write)
		facts = append(facts, factOf(&store.Change{Key: key, Before: before, After: write.After}))
	}
	decided := through.State()
	unit.Epoch, unit.Recheck = decided.Epoch, func(state store.State) error { decided = state; return nil }
	err := through.Commit(w.t.Context(), unit)
	if _, refused := errors.AsType[store.Refusal](err); refused || !assert.NoError(w.t, err) || unit.DryRun {
		return
	}
	for i, write := range unit.Writes {
		if write.After != nil {
			facts[i].Revision = write.After.Revision
		}
	}
	if at := facts[0].Revision; at > 0 {
		w.record(func(history []fact) {
			policy := stateAt(history, at-1)
			maps.DeleteFunc(policy, func(key store.Key, _ string) bool { return key.Kind() != "policy" })
			assert.Equal(w.t, bodies(policy), decided.Index, "revision %d was decided on an outdated index", at)
		})
	}
	w.mutex.Lock()
	defer w.mutex.Unlock()
	w.acknowledged = append(w.acknowledged, facts...)
}

// page lists a snapshot in small pages, each from any replica.
func (w *world) page(random *rand.Rand) {
	head, err := w.replicas[0].Head(w.t.Context())
	assert.NoError(w.t, err)
	query := store.Query{Prefix: prefixes[random.IntN(len(prefixes))], At: head.Revision, Expect: 1 + random.IntN(3)}
	kind, wanted := query.Prefix.Kind(), []string{"abc", "a", "bc"}[random.IntN(3)]
	switch wanted {
	case "a":
		query.AllTerms = []store.ID{store.Hash(kind), store.Hash(kind, "a")}
	case "bc":
		query.AnyTerms = []store.ID{store.Hash(kind, "b"), store.Hash(kind, "c")}
	}
	var listed []string
	for more := true; more; {
		more = false
		for records, err := range w.replicas[random.IntN(len(w.replicas))].Scan(w.t.Context(), query) {
			assert.NoError(w.t, err)
			for _, record := range records {
				listed, query.After, more = append(listed, string(record.Key)+"\x00"+string(record.Body)), record.Key, true
			}
			break
		}
	}
	count, _, err := w.replicas[0].Count(w.t.Context(), store.Query{Prefix: query.Prefix, At: query.At})
	assert.NoError(w.t, err)
	w.record(func(history []fact) {
		var expected []string
		var total int64
		for key, body := range stateAt(history, query.At) {
			if key.HasPrefix(query.Prefix) {
				if total++; strings.Contains(wanted, body[:1]) {
					expected = append(expected, string(key)+"\x00"+body)
				}
			}
		}
		slices.Sort(expected)
		assert.Equal(w.t, expected, listed, "list of %s at %d", query.Prefix, query.At)
		assert.Equal(w.t, total, count, "count of %s at %d", query.Prefix, query.At)
	})
}

// watch follows a prefix from the start until it has passed the end, moving between replicas and sometimes dawdling.
func (w *world) watch(random *rand.Rand, prefix store.Key, end func() store.Revision) (seen []fact) {
	for position := store.Revision(1); position < end(); {
		watcher := w.replicas[random.IntN(len(w.replicas))].hub.Watch(prefix, nil, position)
		for range 1 + random.IntN(40) {
			select {
			case <-watcher.Ready():
			case <-time.After(5 * time.Millisecond):
			}
			if random.IntN(10) == 0 {
				time.Sleep(10 * time.Millisecond)
			}
			events, through, err := watcher.Next(w.t.Context())
			if !assert.NoError(w.t, err) || !assert.GreaterOrEqual(w.t, through, position) {
				return seen
			}
			for _, event := range events {
				seen = append(seen, factOf(event.Change))
			}
			if position = through; position >= end() {
				break
			}
		}
		watcher.Close()
	}
	return seen
}

func TestWritersPagersAndWatchersAgreeOnOneHistory(t *testing.T) {
	for seed := range uint64(3) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			url := pgtest.NewDatabase(t, pgtest.WithLinguisticCollation())
			// One ring holds a few events, so that watchers keep falling back to the log.
			w := &world{t: t, replicas: []replica{openReplica(t, url, 2000), openReplica(t, url, 1<<20)}}
			source := func(actor int) *rand.Rand { return rand.New(rand.NewPCG(seed, uint64(actor))) }

			writing, stopWriting := context.WithCancel(t.Context())
			var last store.Revision
			end := func() store.Revision {
				if writing.Err() == nil {
					return 1 << 60
				}
				return last
			}
			var writers, readers sync.WaitGroup
			for actor := range 8 {
				writers.Go(func() {
					for i, random := 0, source(actor); i < 80; i++ {
						w.write(random, fmt.Sprint(actor, "-", i))
					}
				})
			}
			for actor := range 2 {
				readers.Go(func() {
					for random := source(100 + actor); writing.Err() == nil; {
						w.page(random)
					}
				})
			}
			watched := make([][]fact, len(prefixes))
			for i, prefix := range prefixes {
				readers.Go(func() { watched[i] = w.watch(source(200+i), prefix, end) })
			}
			writers.Wait()
			head, err := w.replicas[0].Head(t.Context())
			require.NoError(t, err)
			last = head.Revision
			stopWriting()
			readers.Wait()

			history := w.history(watched)
			require.Len(t, history, int(last)-1, "revisions have no gaps")
			require.Greater(t, len(history), 200)
			for i, prefix := range prefixes {
				assert.Equal(t, slices.DeleteFunc(slices.Clone(history), func(f fact) bool { return !f.Key.HasPrefix(prefix) }), watched[i], prefix)
			}
			for _, check := range w.checks {
				check(history)
			}
		})
	}
}

// history orders the acknowledged writes, and checks that each replaced the state before it.
func (w *world) history(watched [][]fact) []fact {
	// Bodies are unique, so a removal is known by what it removed.
	removedAt := map[fact]store.Revision{}
	for _, seen := range slices.Concat(watched...) {
		removedAt[fact{Key: seen.Key, Before: seen.Before, After: seen.After}] = seen.Revision
	}
	history := w.acknowledged
	for i, change := range history {
		history[i].Revision = cmp.Or(change.Revision, removedAt[change])
	}
	slices.SortFunc(history, func(a, b fact) int { return cmp.Compare(a.Revision, b.Revision) })
	state := map[store.Key]string{}
	for i, change := range history {
		require.Equal(w.t, store.Revision(i+2), change.Revision)
		require.Equal(w.t, state[change.Key], change.Before, "revision %d lost an update", change.Revision)
		state[change.Key] = change.After
	}
	return history
}
