package store_test

import (
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"rise.dev/rise/modules/apiserver/internal/store"
	"rise.dev/rise/modules/apiserver/internal/watch"
	"rise.dev/rise/platform/localpg/pgtest"
)

func twoReplicas(t *testing.T) (replica, replica, string) {
	t.Helper()
	t.Parallel()
	url := pgtest.NewDatabase(t)
	return openReplica(t, url, 1), openReplica(t, url, 1), url
}

func execute(t *testing.T, url, statements string) {
	t.Helper()
	conn, err := pgx.Connect(t.Context(), url)
	require.NoError(t, err)
	defer conn.Close(t.Context())
	_, err = conn.Exec(t.Context(), statements)
	require.NoError(t, err)
}

func TestUnitCommitsWholeOrNotAtAll(t *testing.T) {
	a, _, _ := twoReplicas(t)
	stale := a.putting(t, "w//taken", "second")
	at := a.put(t, "w//taken", "first")
	require.ErrorIs(t, a.commit(t, a.putting(t, "w//free", "x"), stale), store.Exists)
	assert.Equal(t, []store.Key{"w//taken"}, a.keys(t, store.Query{Prefix: "w/", At: at + 2}))
}

func TestOnlyOneOfManyClaimantsWins(t *testing.T) {
	a, b, _ := twoReplicas(t)
	var winner atomic.Pointer[store.Key]
	var group sync.WaitGroup
	claim := func(r replica, key store.Key) error {
		write := writeOver(nil, key, "x")
		write.Claims = []store.ID{store.Hash("the claim")}
		return r.commit(t, write)
	}
	for i := range 20 {
		group.Go(func() {
			key := store.NewKey("w", "", fmt.Sprint(i))
			if err := claim([]replica{a, b}[i%2], key); !errors.Is(err, store.Claimed) && assert.NoError(t, err) {
				assert.Nil(t, winner.Swap(&key))
			}
		})
	}
	group.Wait()
	release := a.putting(t, *winner.Load(), "")
	release.Claims = []store.ID{}
	require.NoError(t, a.commit(t, release))
	require.NoError(t, claim(b, "w//later"))
}

func TestQuotaIsExactAndDryRunsAreRefunded(t *testing.T) {
	a, b, _ := twoReplicas(t)
	a.put(t, "w/n/before", "x")
	var stored atomic.Int64
	var group sync.WaitGroup
	for i := range 40 {
		group.Go(func() {
			write := writeOver(nil, store.NewKey("w", "n", fmt.Sprint(i)), "x")
			write.Quota = &store.Quota{Prefix: "w/n/", Limit: 5}
			unit := &store.Unit{Writes: []*store.Write{write}, DryRun: i%4 == 0}
			if err := []replica{a, b}[i%2].Commit(t.Context(), unit); !errors.Is(err, store.OverQuota) && assert.NoError(t, err) && !unit.DryRun {
				stored.Add(1)
			}
		})
	}
	group.Wait()
	assert.EqualValues(t, 4, stored.Load())
}

func TestGuardHoldsARemovalWhileAnythingRemains(t *testing.T) {
	a, _, _ := twoReplicas(t)
	a.put(t, "p//parent", "x")
	parent, _, err := a.Get(t.Context(), "p//parent")
	require.NoError(t, err)
	child := writeOver(nil, "c/parent/child", "x")
	child.After.Parent, child.Owners = parent.UID, map[store.ID]bool{parent.UID: true}
	require.NoError(t, a.commit(t, child))

	guards := []store.Guard{{Children: true}, {Dependents: true}, {BlockingDependents: true}, {Prefix: "c/"}}
	for _, guard := range guards {
		require.ErrorIs(t, a.commit(t, &store.Write{Before: parent, Guard: guard}), store.NotEmpty, guard)
	}
	require.NoError(t, a.commit(t, &store.Write{Before: child.After, Owners: map[store.ID]bool{}}))
	require.NoError(t, a.commit(t, &store.Write{Before: parent, Guard: store.Guard{Children: true, Dependents: true, BlockingDependents: true, Prefix: "c/"}}))
}

func TestUIDsDifferInTheirFirstFortyBits(t *testing.T) {
	a, _, _ := twoReplicas(t)
	first, second := writeOver(nil, "w//a", "x"), writeOver(nil, "w//b", "x")
	copy(second.After.UID[:5], first.After.UID[:5])
	require.NoError(t, a.commit(t, first))
	require.ErrorIs(t, a.commit(t, second), store.UIDTaken)
	second.After.UID[4] ^= 1
	require.NoError(t, a.commit(t, second))
}

func TestKeysThatPostgreSQLCannotHoldNameNothing(t *testing.T) {
	a, _, _ := twoReplicas(t)
	for _, name := range []string{"nul\x00", "\xff", strings.Repeat("x", 3000)} {
		key := store.NewKey("w", "", name)
		record, _, err := a.Get(t.Context(), key)
		require.NoError(t, err)
		assert.Nil(t, record)
		assert.Empty(t, a.keys(t, store.Query{Prefix: key, Exact: true, At: 1}))
		require.ErrorContains(t, a.commit(t, writeOver(nil, key, "x")), "cannot be stored")
	}
}

func TestChunksOfLargeObjectsAreBoundedInBytes(t *testing.T) {
	a, _, _ := twoReplicas(t)
	var at store.Revision
	for i := range 7 {
		at = a.put(t, store.NewKey("w", "", fmt.Sprint(i)), strings.Repeat("x", 1<<20))
	}
	total := 0
	for records, err := range a.Scan(t.Context(), store.Query{Prefix: "w/", At: at}) {
		require.NoError(t, err)
		assert.LessOrEqual(t, len(records), 2)
		total += len(records)
	}
	assert.Equal(t, 7, total)
}

func TestTrimmingAtADeleteGivesTheEventOrExpires(t *testing.T) {
	a, b, _ := twoReplicas(t)
	created := a.put(t, "w//a", "x")
	deleted := a.put(t, "w//a", "")
	a.put(t, "w//b", "x")
	latest := a.put(t, "w//c", "x")
	require.NoError(t, b.CatchUp(t.Context(), latest))
	require.NoError(t, a.Trim(t.Context(), store.Retention{MaxAge: time.Hour, MaxBytes: 600})) // room for two creates

	_, _, err := a.hub.Watch("w/", nil, created).Next(t.Context())
	require.ErrorIs(t, err, store.ErrExpired)
	var scanErr error
	for _, err := range a.Scan(t.Context(), store.Query{Prefix: "none/", At: created}) {
		scanErr = err
	}
	require.ErrorIs(t, scanErr, store.ErrExpired, "even a range without rows or changes is not vouched for")
	_, err = a.Changes(t.Context(), "none/", created, latest)
	require.ErrorIs(t, err, store.ErrExpired)
	_, err = a.FirstAffecting(t.Context(), []string{"none"}, created, latest)
	require.ErrorIs(t, err, store.ErrExpired)
	events, _, err := a.hub.Watch("w/", nil, deleted).Next(t.Context())
	require.NoError(t, err)
	assert.Len(t, events, 2)

	require.NoError(t, a.Trim(t.Context(), store.Retention{MaxAge: 0, MaxBytes: 1 << 30}))
	_, err = a.Changes(t.Context(), "w/", latest-1, latest)
	require.ErrorIs(t, err, store.ErrExpired)
	assert.Len(t, a.keys(t, store.Query{Prefix: "w/", At: latest}), 2)
}

func TestWatchStopsJustBeforeAChangeOfInterest(t *testing.T) {
	for name, ringBytes := range map[string]int{"from the log": 1, "from the ring": 1 << 20} {
		t.Run(name, func(t *testing.T) {
			a := openReplica(t, pgtest.NewDatabase(t), ringBytes)
			a.put(t, "policy//other", "x")
			seen := a.put(t, "w//seen", "x")
			revoked := a.put(t, "policy//mine", "x")
			require.NoError(t, a.CatchUp(t.Context(), a.put(t, "w//unseen", "x")))

			watcher := a.hub.Watch("w/", []string{"policy//mine"}, 1)
			events, through, err := watcher.Next(t.Context())
			require.NoError(t, err)
			require.Len(t, events, 1)
			assert.Equal(t, [2]store.Revision{seen, seen}, [2]store.Revision{events[0].Revision, through})
			_, _, err = watcher.Next(t.Context())
			assert.Equal(t, &watch.Interrupted{Revision: revoked, Audience: []string{"policy//mine"}}, err)
		})
	}
}

func TestRestoreExpiresOldRevisionsAndReloadsReplicas(t *testing.T) {
	a, _, url := twoReplicas(t)
	before := a.put(t, "policy//lost", "x")
	watcher := a.hub.Watch("w/", nil, before)
	execute(t, url, `DELETE FROM rise.objects; DELETE FROM rise.changes; UPDATE rise.head SET revision = 1, epoch = 1, incarnation = 'another'`)

	fresh := openReplica(t, url, 1)
	assert.Greater(t, fresh.put(t, "w//new", "x"), before+1_000_000)
	a.put(t, "w//newer", "x")
	assert.Empty(t, a.State().Index)
	_, _, err := watcher.Next(t.Context())
	require.ErrorIs(t, err, store.ErrExpired)
}

func TestReplicasMigrateTogetherAndRefuseANewerSchema(t *testing.T) {
	t.Parallel()
	url := pgtest.NewDatabase(t)
	var group sync.WaitGroup
	for range 4 {
		group.Go(func() {
			if s, err := store.Open(t.Context(), store.Options{URL: url}); assert.NoError(t, err) {
				s.Close()
			}
		})
	}
	group.Wait()
	execute(t, url, `INSERT INTO rise.migrations (version_id, is_applied) VALUES (9999, true)`)
	_, err := store.Open(t.Context(), store.Options{URL: url})
	require.ErrorContains(t, err, "run a newer Rise")
}

func TestPanicInARecheckFailsOnlyItsOwnWrite(t *testing.T) {
	r, _, _ := twoReplicas(t)
	unit := &store.Unit{Writes: []*store.Write{r.putting(t, "thing//a", "a")}, Recheck: func(store.State) error { panic("a fault") }}
	require.ErrorContains(t, r.Commit(t.Context(), unit), "could not be checked")
	assert.Equal(t, []store.Key{"thing//b"}, r.keys(t, store.Query{Prefix: "thing/", At: r.put(t, "thing//b", "b")}))
}
