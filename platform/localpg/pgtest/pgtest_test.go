package pgtest

import (
	"bufio"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"rise.dev/rise/platform/files"
)

func connect(t *testing.T, url string) *pgx.Conn {
	t.Helper()
	conn, err := pgx.Connect(t.Context(), url)
	require.NoError(t, err)
	return conn
}

func TestParallelTestsGetSeparateDatabases(t *testing.T) {
	for i := range 8 {
		t.Run(fmt.Sprint(i), func(t *testing.T) {
			t.Parallel()
			_, err := connect(t, NewDatabase(t)).Exec(t.Context(), "CREATE TABLE only_once ()")
			require.NoError(t, err)
		})
	}
}

func TestDatabaseIsDroppedDespiteOpenConnections(t *testing.T) {
	var url string
	t.Run("user", func(t *testing.T) {
		url = NewDatabase(t)
		connect(t, url)
	})
	_, err := pgx.Connect(t.Context(), url)
	require.ErrorContains(t, err, "does not exist")
}

func TestCollation(t *testing.T) {
	for want, opts := range map[string][]Option{"B": nil, "a": {WithLinguisticCollation()}} {
		var first string
		row := connect(t, NewDatabase(t, opts...)).QueryRow(t.Context(), "SELECT least('a'::text, 'B')")
		require.NoError(t, row.Scan(&first))
		assert.Equal(t, want, first)
	}
}

func TestKilledProcessLeavesNothing(t *testing.T) {
	if os.Getenv("PGTEST_CHILD") != "" {
		fmt.Println(NewDatabase(t))
		time.Sleep(time.Minute)
		return
	}
	temp := t.TempDir()
	child := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$")
	child.Env = append(os.Environ(), "PGTEST_CHILD=1", "TMPDIR="+temp)
	output, err := child.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, child.Start())
	url, err := bufio.NewReader(output).ReadString('\n')
	require.NoError(t, err)
	conn := connect(t, strings.TrimSpace(url))

	require.NoError(t, child.Process.Kill())
	require.Error(t, child.Wait())

	require.EventuallyWithT(t, func(c *assert.CollectT) {
		left, err := os.ReadDir(temp)
		require.NoError(c, err)
		assert.Empty(c, left)
		assert.NoDirExists(c, conn.Config().Host)
	}, time.Minute, 20*time.Millisecond)
	require.Error(t, conn.Ping(t.Context()))
}

func TestSweepRemovesOnlyAbandonedFolders(t *testing.T) {
	temp := t.TempDir()
	folder := func(name string, age time.Duration) string {
		dir := filepath.Join(temp, name)
		lock, err := files.LockDir(t.Context(), dir)
		require.NoError(t, err)
		require.NoError(t, lock.Close())
		require.NoError(t, os.Chtimes(dir, time.Time{}, time.Now().Add(-age)))
		return dir
	}
	abandoned, running := folder("rise-pgtest-1", time.Hour), folder("rise-pgtest-2", time.Hour)
	starting, unrelated := folder("rise-pgtest-3", 0), folder("other", time.Hour)
	lock, err := files.LockDir(t.Context(), running)
	require.NoError(t, err)
	defer lock.Close()

	sweep(t.Context(), temp)

	assert.NoDirExists(t, abandoned)
	for _, dir := range []string{running, starting, unrelated} {
		assert.DirExists(t, dir)
	}
}

func BenchmarkNewDatabase(b *testing.B) {
	NewDatabase(b)
	for b.Loop() {
		NewDatabase(b)
	}
}
