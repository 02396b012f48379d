package localpg

import (
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"testing"

	embeddedpostgres "github.com/fergusstrange/embedded-postgres/v2"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// fakeInstallation makes root/name/bin, whose programs only report a version.
func fakeInstallation(t *testing.T, root, name, version string) string {
	t.Helper()
	dir := filepath.Join(root, name, "bin")
	require.NoError(t, os.MkdirAll(dir, 0o700))
	for _, program := range []string{"postgres", "initdb"} {
		script := fmt.Appendf(nil, "#!/bin/sh\necho '%s (PostgreSQL) %s'\n", program, version)
		require.NoError(t, os.WriteFile(filepath.Join(dir, program), script, 0o700))
	}
	return dir
}

func TestLocateChoosesTheVersion(t *testing.T) {
	root := t.TempDir()
	l := locator{
		pathDirs:    []string{root, fakeInstallation(t, root, "old", "14.2"), fakeInstallation(t, root, "path", "16.4 (Homebrew)")},
		packageDirs: []string{filepath.Join(root, "pg*", "bin")},
		logger:      slog.New(slog.DiscardHandler),
	}
	fakeInstallation(t, root, "pg9", "9.6.24")
	fakeInstallation(t, root, "pg15", "15.18 (Debian 15.18-0+deb12u1)")
	fakeInstallation(t, root, "pg19", "19beta1")
	located := func(major int) string {
		found, err := l.locate(t.Context(), major)
		require.NoError(t, err)
		return found.version
	}

	assert.Equal(t, "16.4", located(anyMajor), "PATH comes first")
	assert.Equal(t, "15.18", located(15), "existing data decides")
	l.pathDirs = nil
	assert.Equal(t, "19beta1", located(anyMajor), "otherwise the newest")
}

func TestDownloadIsPinned(t *testing.T) {
	requested := make(chan string, 1)
	mirror := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		requested <- r.URL.Path
		fmt.Fprint(w, "not the pinned bundle")
	}))
	defer mirror.Close()
	l := locator{
		download: embeddedpostgres.DownloadProvider{BaseURL: mirror.URL, CacheDir: t.TempDir()},
		logger:   slog.New(slog.DiscardHandler),
	}

	for major, release := range map[int]embeddedpostgres.PostgresVersion{anyMajor: embeddedpostgres.V18, 15: embeddedpostgres.V15} {
		_, err := l.locate(t.Context(), major)
		require.ErrorContains(t, err, "SHA-256 mismatch")
		require.ErrorContains(t, err, "install PostgreSQL 15")
		assert.Contains(t, <-requested, "/postgresql-"+string(release)+"-")
	}
}

func TestDownloadIsRunnableByTheAccount(t *testing.T) {
	cache, err := os.MkdirTemp("/tmp", "") //nolint:usetesting // every user can enter the folder above, as with /var/cache
	require.NoError(t, err)
	t.Cleanup(func() { os.RemoveAll(cache) })
	unpack := func(_ context.Context, r embeddedpostgres.BinaryRequest) (*embeddedpostgres.Installation, error) {
		bin := fakeInstallation(t, cache, "entry/bundle", string(r.Version))
		return &embeddedpostgres.Installation{Dir: filepath.Dir(bin)}, nil
	}
	runner, err := chooseAccount(filepath.Join(cache, dataFolder))
	require.NoError(t, err)
	l := locator{
		account:  runner,
		download: sharedProvider(embeddedpostgres.ProviderFunc(unpack), cache),
		logger:   slog.New(slog.DiscardHandler),
	}

	found, err := l.locate(t.Context(), anyMajor)
	require.NoError(t, err)
	assert.Equal(t, downloadMajor, found.major)
	assertMode(t, found.path("postgres"), 0o755)
}
