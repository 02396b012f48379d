package serve_test

import (
	"crypto/tls"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/util/cert"

	"rise.dev/rise/platform/localpg/pgtest"
)

const namespaces = "/api/v1/namespaces"

func postmasterFile(dataDir string) string {
	return filepath.Join(dataDir, "postgres", "data", "postmaster.pid")
}

func TestPrivateDatabase(t *testing.T) {
	t.Parallel()
	dir := newDataDir(t)
	server := launch(t, dir)
	config := server.ready()
	address := strings.TrimPrefix(config.Host, "https://")

	t.Run("files are private and self-contained", func(t *testing.T) {
		for name, want := range map[string]os.FileMode{".": 0o700, "kubeconfig": 0o600, "master.key": 0o600, "ca.pem": 0o600} {
			info, err := os.Stat(filepath.Join(dir, name))
			require.NoError(t, err)
			assert.Equal(t, want, info.Mode().Perm(), name)
		}
		assert.NotEmpty(t, config.CAData)
		assert.NotContains(t, server.output(), config.BearerToken)
		assert.Contains(t, server.output(), "export KUBECONFIG="+filepath.Join(dir, "kubeconfig"))
		raw, err := clientcmd.LoadFromFile(filepath.Join(dir, "kubeconfig"))
		require.NoError(t, err)
		assert.Equal(t, "default", raw.Contexts[raw.CurrentContext].Namespace)
	})

	t.Run("a token is required", func(t *testing.T) {
		require.NoError(t, get(t, config, namespaces))
		for _, token := range []string{"", "wrong"} {
			stranger := rest.AnonymousClientConfig(config)
			stranger.BearerToken = token
			err := get(t, stranger, namespaces)
			assert.True(t, apierrors.IsUnauthorized(err), "token %q: %v", token, err)
		}
	})

	t.Run("plain HTTP is refused", func(t *testing.T) {
		url := "http://" + address + "/readyz"
		request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, url, nil)
		require.NoError(t, err)
		response, err := http.DefaultClient.Do(request)
		require.NoError(t, err)
		defer response.Body.Close()
		assert.Equal(t, http.StatusBadRequest, response.StatusCode)
	})

	t.Run("a second server is refused", func(t *testing.T) {
		assert.Contains(t, launch(t, dir).failure(), "another Rise is running in "+dir)
		assert.Contains(t, launch(t, newDataDir(t), "--listen", address).failure(), "address already in use")
		require.NoError(t, get(t, config, namespaces))
	})

	server.stop(os.Interrupt)
	assert.NoFileExists(t, postmasterFile(dir), "PostgreSQL did not shut down")

	// A copy of the old kubeconfig stays good.
	launch(t, dir, "--listen", address).ready()
	require.NoError(t, get(t, config, namespaces))
}

func TestReplicasStartTogetherOnAnExternalDatabase(t *testing.T) {
	t.Parallel()
	shared := []string{
		"--database-url", pgtest.NewDatabase(t),
		"--key-file", filepath.Join(t.TempDir(), "new", "key"),
	}
	replicas := []*process{launch(t, newDataDir(t), shared...), launch(t, newDataDir(t), shared...)}
	for _, replica := range replicas {
		require.NoError(t, get(t, replica.ready(), namespaces))
		assert.NoDirExists(t, filepath.Join(replica.dataDir, "postgres"))
		assert.NoFileExists(t, filepath.Join(replica.dataDir, "master.key"))
		replica.stop(syscall.SIGTERM)
	}
}

func TestWrongKeyStopsTheStart(t *testing.T) {
	t.Parallel()
	dir, database := newDataDir(t), "--database-url="+pgtest.NewDatabase(t)
	first := launch(t, dir, database)
	first.ready()
	first.stop(syscall.SIGTERM)

	otherKey := filepath.Join(t.TempDir(), "other.key")
	output := launch(t, dir, database, "--key-file", otherKey).failure()
	assert.Contains(t, output, "the key file is not the one that this database was set up with")

	launch(t, dir, database).ready()
}

func TestKubeconfigIsWrittenBeforeTheFirstAnswer(t *testing.T) {
	t.Parallel()
	free, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	require.NoError(t, err)
	address := free.Addr().String()
	require.NoError(t, free.Close())

	server := launch(t, newDataDir(t), "--listen", address)
	dialer := tls.Dialer{Config: &tls.Config{InsecureSkipVerify: true}}
	require.Eventually(t, func() bool {
		conn, err := dialer.DialContext(t.Context(), "tcp", address)
		return err == nil && conn.Close() == nil
	}, patience, time.Millisecond)
	assert.FileExists(t, filepath.Join(server.dataDir, "kubeconfig"))
}

func TestOwnCertificateFromVariablesAndFile(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	certFile, keyFile, configFile := filepath.Join(dir, "tls.crt"), filepath.Join(dir, "tls.key"), filepath.Join(dir, "rise.yaml")
	certificate, key, err := cert.GenerateSelfSignedCertKey("127.0.0.1", nil, nil)
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(certFile, certificate, 0o600))
	require.NoError(t, os.WriteFile(keyFile, key, 0o600))
	require.NoError(t, os.WriteFile(configFile, fmt.Appendf(nil, "tls-cert-file: %s\ntls-key-file: %s\n", certFile, keyFile), 0o600))

	server := prepare(t, newDataDir(t))
	server.cmd.Env = append(server.cmd.Env, "RISE_CONFIG="+configFile, "RISE_DATABASE_URL="+pgtest.NewDatabase(t))
	config := server.launch().ready()

	assert.Contains(t, string(certificate), string(config.CAData))
	assert.NoFileExists(t, filepath.Join(server.dataDir, "ca.pem"))
	assert.NoDirExists(t, filepath.Join(server.dataDir, "postgres"))
}

func TestDatabasePasswordIsNeverPrinted(t *testing.T) {
	t.Parallel()
	socketDir := t.TempDir() // empty, so no connection succeeds
	for _, url := range []string{
		"postgres://rise:hunter2@/rise?host=" + socketDir,
		"postgres:///rise?password=hunter2&host=" + socketDir,
		"postgres:///rise?password=hunter2&sslmode=bad&host=" + socketDir,
		"postgres://rise:hunter2%zz@/rise?host=" + socketDir,
		"postgres://rise:hunter2 x@/rise?port=bad&host=" + socketDir,
		"postgres://rise:x/hunter2@/rise?host=" + socketDir,
		"postgres://rise:x@hunter2@/rise?host=" + socketDir,
		"postgres://rise:x?hunter2@/rise?host=" + socketDir,
		"postgres:///rise?password=x&hunter2&host=" + socketDir,
		"postgres://rise:hunter2/rise?host=" + socketDir,
		"postgress://rise:hunter2@/rise?host=" + socketDir,
		"rise:hunter2@/rise?host=" + socketDir,
		"password=hunter2 host=" + socketDir,
		"password = 'x hunter2' sslmode=bad host=" + socketDir,
		"password=x hunter2 host=" + socketDir,
	} {
		output := launch(t, newDataDir(t), "--log-level=debug", "--database-url", url).failure()
		assert.NotContains(t, output, "hunter2", url)
		assert.Contains(t, output, "database", url)
	}
	assert.NotContains(t, launch(t, newDataDir(t), "postgres://rise:hunter2@/rise").failure(), "hunter2")
}

func TestRiseExitsWhenPostgreSQLDies(t *testing.T) {
	t.Parallel()
	dir := newDataDir(t)
	server := launch(t, dir)
	server.ready()

	killPostgreSQL(t, dir)
	assert.Contains(t, server.failure(), "the private PostgreSQL stopped")
	launch(t, dir).ready()
}

func TestAsAnOrdinaryUser(t *testing.T) {
	t.Parallel()
	if os.Geteuid() != 0 {
		t.Skip("every other test is running as one")
	}
	nobody, err := user.Lookup("nobody")
	require.NoError(t, err)
	uid, err := strconv.Atoi(nobody.Uid)
	require.NoError(t, err)
	home := filepath.Join(filepath.Dir(binary), "home")
	require.NoError(t, os.Mkdir(home, 0o700))
	t.Cleanup(func() { os.RemoveAll(home) })
	require.NoError(t, os.Chown(home, uid, uid))

	server := prepare(t, filepath.Join(home, "data"))
	server.cmd.Env = append(server.cmd.Env, "HOME="+home)
	server.cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: uint32(uid), Gid: uint32(uid)}}
	require.NoError(t, get(t, server.launch().ready(), namespaces))
	server.stop(syscall.SIGTERM)
}

func TestVersion(t *testing.T) {
	t.Parallel()
	output, err := exec.CommandContext(t.Context(), binary, "version").Output()
	require.NoError(t, err)
	assert.Regexp(t, `^rise \S+ go1\.`, string(output))
}
