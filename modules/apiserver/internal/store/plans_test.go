package store_test

import (
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"rise.dev/rise/modules/apiserver/internal/store"
	"rise.dev/rise/platform/localpg/pgtest"
)

// Plans are made while the statistics say that every table is empty, and are then kept through a bulk load.
func TestWorkStaysLinearWhenTheStatisticsAreStale(t *testing.T) {
	t.Parallel()
	url := pgtest.NewDatabase(t)
	openReplica(t, url, 1).Close()
	execute(t, url, "VACUUM ANALYZE")
	writer, follower := openReplica(t, url, 1), openReplica(t, url, 1)

	const objects = 1000
	for _, body := range []string{"a", "b", ""} {
		var group sync.WaitGroup
		for worker := range 10 {
			group.Go(func() {
				for i := worker; i < objects; i += 10 {
					key := store.NewKey("w", "n", fmt.Sprint(i))
					before, head, err := writer.Get(t.Context(), key)
					assert.NoError(t, err)
					write := writeOver(before, key, body)
					write.Claims, write.Owners = []store.ID{}, map[store.ID]bool{}
					if body != "" {
						write.Claims, write.Owners = []store.ID{store.Hash(string(key), body)}, map[store.ID]bool{store.Hash(string(key), body): true}
					}
					assert.NoError(t, writer.commit(t, write))
					for _, terms := range [][]store.ID{nil, {store.Hash("w", "a")}} {
						writer.keys(t, store.Query{Prefix: key, Exact: true, At: head.Revision + objects, AllTerms: terms})
					}
				}
			})
		}
		group.Wait()
	}
	require.NoError(t, follower.CatchUp(t.Context(), 3*objects))
	writer.Close()
	follower.Close()

	conn, err := pgx.Connect(t.Context(), url)
	require.NoError(t, err)
	defer conn.Close(t.Context())
	// A connection reports its counts as it ends.
	require.Eventually(t, func() bool {
		var others int
		err := conn.QueryRow(t.Context(), `SELECT count(*) - 1 FROM pg_stat_activity WHERE datname = current_database()`).Scan(&others)
		return err == nil && others == 0
	}, time.Minute, 10*time.Millisecond)
	rows, err := conn.Query(t.Context(), `
		SELECT indexrelname, idx_tup_read FROM pg_stat_user_indexes
		UNION ALL SELECT relname, seq_tup_read FROM pg_stat_user_tables WHERE relname <> 'head'`)
	require.NoError(t, err)
	var name string
	var read, total int
	_, err = pgx.ForEachRow(rows, []any{&name, &read}, func() error {
		total += read
		assert.Less(t, read, 60*objects, name)
		return nil
	})
	require.NoError(t, err)
	assert.Greater(t, total, 3*objects, "the counts were not collected")
}
