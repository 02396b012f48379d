package store_test

import (
	"log/slog"
	"maps"
	"testing"

	"github.com/google/uuid"
	"github.com/stretchr/testify/require"

	"rise.dev/rise/modules/apiserver/internal/store"
	"rise.dev/rise/modules/apiserver/internal/watch"
)

// bodies indexes the kind "policy" by key.
type bodies map[store.Key]string

func (b bodies) With(changes ...*store.Change) store.Index {
	next := bodies{}
	maps.Copy(next, b)
	for _, change := range changes {
		if delete(next, change.Key); change.After != nil {
			next[change.Key] = string(change.After.Body)
		}
	}
	return next
}

type replica struct {
	*store.Store
	hub *watch.Hub
}

func openReplica(t *testing.T, url string, ringBytes int) replica {
	t.Helper()
	s, err := store.Open(t.Context(), store.Options{URL: url, Logger: slog.New(slog.NewTextHandler(t.Output(), nil))})
	require.NoError(t, err)
	t.Cleanup(s.Close)
	hub := watch.NewHub(s, ringBytes)
	require.NoError(t, s.Follow(t.Context(), bodies{}, []string{"policy"}, hub))
	return replica{s, hub}
}

// putting returns the write that gives key a body, as of now.
func (r replica) putting(t *testing.T, key store.Key, body string) *store.Write {
	t.Helper()
	before, _, err := r.Get(t.Context(), key)
	require.NoError(t, err)
	return writeOver(before, key, body)
}

// writeOver makes a write that stores body, or removes the object if body is empty. The body's first byte is its term.
func writeOver(before *store.Record, key store.Key, body string) *store.Write {
	write := &store.Write{Before: before}
	if key.Kind() == "policy" {
		write.Audience = []string{string(key)}
	}
	if body != "" {
		write.After = &store.Record{Key: key, UID: uuid.New(), Version: "v1", Body: []byte(body)}
		write.Terms = []store.ID{store.Hash(key.Kind(), body[:1]), store.Hash(key.Kind())}
		if before != nil {
			write.After.UID, write.After.Parent = before.UID, before.Parent
		}
	}
	return write
}

func (r replica) commit(t *testing.T, writes ...*store.Write) error {
	t.Helper()
	return r.Commit(t.Context(), &store.Unit{Writes: writes})
}

func (r replica) put(t *testing.T, key store.Key, body string) store.Revision {
	t.Helper()
	require.NoError(t, r.commit(t, r.putting(t, key, body)))
	head, err := r.Head(t.Context())
	require.NoError(t, err)
	return head.Revision
}

func (r replica) keys(t *testing.T, query store.Query) (keys []store.Key) {
	t.Helper()
	for records, err := range r.Scan(t.Context(), query) {
		require.NoError(t, err)
		for _, record := range records {
			keys = append(keys, record.Key)
		}
	}
	return keys
}
