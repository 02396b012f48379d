package files_test

import (
	"crypto/rand"
	"os"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"rise.dev/rise/platform/files"
)

func requireOnlyPrivateFile(t *testing.T, path, content string) {
	t.Helper()
	entries, err := os.ReadDir(filepath.Dir(path))
	require.NoError(t, err)
	require.Len(t, entries, 1, "a temporary file is left")
	info, err := os.Stat(path)
	require.NoError(t, err)
	assert.Equal(t, os.FileMode(0o600), info.Mode())
	stored, err := os.ReadFile(path)
	require.NoError(t, err)
	assert.Equal(t, content, string(stored))
}

func TestReplaceTightensTheMode(t *testing.T) {
	path := filepath.Join(t.TempDir(), "file")
	require.NoError(t, os.WriteFile(path, []byte("the old content"), 0o644))
	require.NoError(t, files.Replace(path, []byte("new")))
	requireOnlyPrivateFile(t, path, "new")
}

func TestRacersAgreeOnOneContent(t *testing.T) {
	path := filepath.Join(t.TempDir(), "file")
	results := make([]string, 8)
	var allFoundItMissing, done sync.WaitGroup
	allFoundItMissing.Add(len(results))
	for i := range results {
		done.Go(func() {
			data, err := files.ReadOrCreate(path, func() ([]byte, error) {
				allFoundItMissing.Done()
				allFoundItMissing.Wait()
				return []byte(rand.Text()), nil
			})
			assert.NoError(t, err)
			results[i] = string(data)
		})
	}
	done.Wait()
	for _, result := range results {
		requireOnlyPrivateFile(t, path, result)
	}
}

func TestLockHasOneHolder(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "new")
	first, err := files.LockDir(t.Context(), dir)
	require.NoError(t, err)

	_, err = files.TryLockDir(t.Context(), dir)
	require.ErrorIs(t, err, files.ErrLocked)
	require.ErrorContains(t, err, dir)

	time.AfterFunc(20*time.Millisecond, func() { first.Close() })
	second, err := files.Lock(t.Context(), first.Name(), time.Minute)
	require.NoError(t, err)
	require.NoError(t, second.Close())
}
