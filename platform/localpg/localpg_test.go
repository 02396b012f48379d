package localpg

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"rise.dev/rise/platform/files"
)

// hostDirVariable turns the test binary into a program that runs a server until it is killed.
const hostDirVariable = "LOCALPG_TEST_HOST_DIR"

func TestMain(m *testing.M) {
	if dir := os.Getenv(hostDirVariable); dir != "" {
		server, err := Start(context.Background(), Config{Dir: dir})
		if err == nil {
			fmt.Println(server.URL())
			err = server.Err()
		}
		panic(err)
	}
	m.Run()
}

// startHost returns a function that reads the URL of the host's server, and one that kills the host.
func startHost(t *testing.T, dir string) (url func() string, kill func()) {
	t.Helper()
	host := exec.CommandContext(t.Context(), os.Args[0])
	host.Env = append(os.Environ(), hostDirVariable+"="+dir)
	host.Stderr = t.Output()
	output, err := host.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, host.Start())
	url = func() (line string) {
		_, err := fmt.Fscanln(output, &line)
		require.NoError(t, err)
		return line
	}
	return url, func() {
		require.NoError(t, host.Process.Kill())
		require.Error(t, host.Wait())
	}
}

// closedDir returns a path below a folder that no other user can enter, like root's home.
func closedDir(t *testing.T, name string) string {
	t.Helper()
	parent := t.TempDir()
	require.NoError(t, os.Chmod(parent, 0o700))
	t.Cleanup(func() { assertMode(t, parent, 0o700) })
	return filepath.Join(parent, name)
}

func assertMode(t *testing.T, path string, want os.FileMode) {
	t.Helper()
	info, err := os.Stat(path)
	require.NoError(t, err)
	assert.Equal(t, want, info.Mode().Perm(), path)
}

func start(t *testing.T, dir string) *Server {
	t.Helper()
	server, err := Start(t.Context(), Config{Dir: dir})
	require.NoError(t, err)
	t.Cleanup(server.Stop)
	return server
}

func query(t *testing.T, url, sql string) string {
	t.Helper()
	conn, err := pgx.Connect(t.Context(), url)
	require.NoError(t, err)
	defer conn.Close(t.Context())
	results, err := conn.PgConn().Exec(t.Context(), sql).ReadAll()
	require.NoError(t, err)
	return string(results[len(results)-1].Rows[0][0])
}

const (
	writeMark = "CREATE TABLE mark AS SELECT 'kept' AS text; TABLE mark"
	readMark  = "TABLE mark"
)

func TestServerIsPrivateDurableAndPersistent(t *testing.T) {
	t.Setenv("PGPORT", "1")
	t.Setenv("PGDATA", "/nonexistent")
	dir := closedDir(t, "pg")
	server := start(t, dir)

	for name, want := range map[string]string{
		"listen_addresses": "", "fsync": "on", "synchronous_commit": "on", "full_page_writes": "on",
		"server_encoding": "UTF8", "jit": "off",
	} {
		assert.Equal(t, want, query(t, server.URL(), "SHOW "+name), name)
	}
	assertMode(t, server.SocketDir(), 0o700)
	assertMode(t, filepath.Join(server.SocketDir(), socketFile), 0o700)

	_, err := Start(t.Context(), Config{Dir: dir})
	require.ErrorIs(t, err, files.ErrLocked)
	query(t, server.URL(), writeMark)

	server.Stop()
	assert.NoFileExists(t, filepath.Join(dir, dataFolder, pidFile), "the shutdown was not clean")

	restored := closedDir(t, "restored")
	require.NoError(t, exec.CommandContext(t.Context(), "cp", "-R", dir, restored).Run())
	assert.Equal(t, "kept", query(t, start(t, restored).URL(), readMark))
}

func TestAwkwardPaths(t *testing.T) {
	t.Parallel()
	parent, err := os.MkdirTemp("/tmp", "") //nolint:usetesting // short, so that only the name decides where the socket goes
	require.NoError(t, err)
	t.Cleanup(func() { os.RemoveAll(parent) })
	previous := filepath.Join(parent, `a b'c&d=é%+#`)
	for _, name := range []string{filepath.Base(previous), "a,b", strings.Repeat("long", 40)} {
		dir := filepath.Join(parent, name)
		if dir != previous {
			require.NoError(t, os.Rename(previous, dir))
		}
		server := start(t, dir)
		assert.Equal(t, "1", query(t, server.URL(), "SELECT 1"), name)
		assertMode(t, server.SocketDir(), 0o700)
		server.Stop()
		assert.NoDirExists(t, server.SocketDir())
		previous = dir
	}
}

func TestPostgreSQLEndsWithItsKilledParent(t *testing.T) {
	t.Parallel()
	dir := closedDir(t, "pg")
	url, kill := startHost(t, dir)
	query(t, url(), writeMark)
	kill()

	inUse, err := files.Lock(t.Context(), filepath.Join(dir, inUseFile), time.Minute)
	require.NoError(t, err, "a PostgreSQL process is still running")
	inUse.Close()
	assert.NoFileExists(t, filepath.Join(dir, dataFolder, pidFile))

	url, kill = startHost(t, dir)
	url()
	kill()
	assert.Equal(t, "kept", query(t, start(t, dir).URL(), readMark), "after an immediate restart")
}

func TestKilledPostgreSQLIsReportedAndRecovers(t *testing.T) {
	t.Parallel()
	dir := closedDir(t, "pg")
	server := start(t, dir)
	query(t, server.URL(), writeMark)

	require.NoError(t, syscall.Kill(server.postgres.pid(), syscall.SIGKILL))
	require.ErrorContains(t, server.Err(), "postgres exited (signal: killed)")
	server.Stop()

	// Give the dead server's ID to a live process of the same user, as a reboot can.
	stranger := server.cluster.account.command(t.Context(), "sleep", "600")
	require.NoError(t, stranger.Start())
	t.Cleanup(func() { _ = stranger.Wait() })
	path := filepath.Join(dir, dataFolder, pidFile)
	content, err := os.ReadFile(path)
	require.NoError(t, err)
	reused := strings.Replace(string(content), strconv.Itoa(server.postgres.pid()), strconv.Itoa(stranger.Process.Pid), 1)
	require.NoError(t, os.WriteFile(path, []byte(reused), 0o600))
	require.NoError(t, server.cluster.recordPID(stranger.Process.Pid))

	assert.Equal(t, "kept", query(t, start(t, dir).URL(), readMark))
}

func TestInterruptedInitializationStartsOver(t *testing.T) {
	t.Parallel()
	dir := closedDir(t, "pg")
	_, kill := startHost(t, dir)
	require.Eventually(t, func() bool {
		begun, _ := filepath.Glob(filepath.Join(dir, "data*", "PG_VERSION"))
		return len(begun) > 0
	}, time.Minute, time.Millisecond)
	kill()

	assert.Equal(t, "1", query(t, start(t, dir).URL(), "SELECT 1"))
	assert.NoDirExists(t, filepath.Join(dir, stagingFolder))
}

func TestUnusableDataIsLeftAlone(t *testing.T) {
	t.Parallel()
	for _, c := range []struct{ file, content, want string }{
		{"PG_VERSION", "99\n", "install PostgreSQL 99, which wrote this data"},
		{"PG_VERSION", "12\n", "15 or newer"},
		{"PG_VERSION", "", "not a PostgreSQL version"},
		{"notes.txt", "mine", "not a usable database"},
	} {
		dir := t.TempDir()
		path := filepath.Join(dir, dataFolder, c.file)
		require.NoError(t, os.Mkdir(filepath.Dir(path), 0o700))
		require.NoError(t, os.WriteFile(path, []byte(c.content), 0o600))

		_, err := Start(t.Context(), Config{Dir: dir})
		require.ErrorContains(t, err, c.want)
		assert.FileExists(t, path)
	}
}

func TestFailedStartQuotesTheLogAndFreesTheFolder(t *testing.T) {
	t.Parallel()
	dir := closedDir(t, "pg")
	_, err := Start(t.Context(), Config{Dir: dir, Settings: map[string]string{"no_such_setting": "1"}})
	require.ErrorContains(t, err, `unrecognized configuration parameter "no_such_setting"`)
	start(t, dir)
}
