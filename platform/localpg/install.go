package localpg

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strconv"
	"time"

	embeddedpostgres "github.com/fergusstrange/embedded-postgres/v2"
)

const (
	anyMajor = 0
	minMajor = 15
	// downloadMajor is the version fetched for a new database.
	downloadMajor = 18

	// rootCacheDir takes root's downloads, because PostgreSQL's account cannot enter root's home.
	rootCacheDir    = "/var/cache/rise/postgresql"
	downloadTimeout = 15 * time.Minute
)

var pinnedReleases = map[int]embeddedpostgres.PostgresVersion{
	15: embeddedpostgres.V15,
	16: embeddedpostgres.V16,
	17: embeddedpostgres.V17,
	18: embeddedpostgres.V18,
}

// packageDirs match where packages put PostgreSQL's programs, off PATH.
var packageDirs = []string{
	"/usr/lib/postgresql/*/bin",         // Debian, Ubuntu
	"/usr/pgsql-*/bin",                  // RHEL, Fedora
	"/usr/lib/postgresql[0-9]*/bin",     // SUSE
	"/usr/libexec/postgresql[0-9]*",     // Alpine
	"/opt/homebrew/opt/postgresql*/bin", // Homebrew
	"/usr/local/opt/postgresql*/bin",
	"/home/linuxbrew/.linuxbrew/opt/postgresql*/bin",
	"/Applications/Postgres.app/Contents/Versions/*/bin",
	"/usr/local/pgsql/bin", // built from source
}

var versionPattern = regexp.MustCompile(`\(PostgreSQL\) ((\d+)[\w.]*)`)

// installation is a folder with PostgreSQL's server programs.
type installation struct {
	dir     string
	version string
	major   int
}

func (i installation) path(program string) string { return filepath.Join(i.dir, program) }

// locator finds an installation that its account can run.
type locator struct {
	account     *account
	pathDirs    []string // the first that fits wins
	packageDirs []string // patterns; the newest that fits wins
	download    embeddedpostgres.BinaryProvider
	logger      *slog.Logger
}

func defaultLocator(a *account, logger *slog.Logger) locator {
	provider := embeddedpostgres.DownloadProvider{Client: &http.Client{Timeout: downloadTimeout}}
	l := locator{
		account:     a,
		pathDirs:    filepath.SplitList(os.Getenv("PATH")),
		packageDirs: packageDirs,
		download:    provider,
		logger:      logger,
	}
	if a != nil {
		provider.CacheDir = rootCacheDir
		l.download = sharedProvider(provider, filepath.Dir(rootCacheDir))
	}
	return l
}

// locate returns an installation of the given major version, or of any supported one for anyMajor.
func (l locator) locate(ctx context.Context, major int) (installation, error) {
	unfit := func(i installation) bool { return i.major < minMajor || major != anyMajor && i.major != major }
	for _, dir := range l.pathDirs {
		if found, err := l.inspect(ctx, dir); err == nil && !unfit(found) {
			return found, nil
		}
	}
	var packaged []installation
	for _, pattern := range l.packageDirs {
		dirs, _ := filepath.Glob(pattern) // fails only on a malformed pattern
		for _, dir := range dirs {
			if found, err := l.inspect(ctx, dir); err == nil && !unfit(found) {
				packaged = append(packaged, found)
			}
		}
	}
	if len(packaged) > 0 {
		return slices.MaxFunc(packaged, func(a, b installation) int { return cmp.Compare(a.major, b.major) }), nil
	}

	found, err := l.fetch(ctx, cmp.Or(major, downloadMajor))
	switch {
	case err == nil:
		return found, nil
	case major == anyMajor:
		return found, fmt.Errorf("install PostgreSQL %d or newer: none was found, and the download failed: %w", minMajor, err)
	default:
		return found, fmt.Errorf("install PostgreSQL %d, which wrote this data: it was not found, and the download failed: %w", major, err)
	}
}

// inspect runs the server in dir as the account, which also proves that the account can.
func (l locator) inspect(ctx context.Context, dir string) (installation, error) {
	server, err := filepath.EvalSymlinks(filepath.Join(dir, "postgres"))
	if err != nil {
		return installation{}, err
	}
	if !filepath.IsAbs(server) {
		return installation{}, fmt.Errorf("%s depends on the working folder", server)
	}
	found := installation{dir: filepath.Dir(server)}
	if _, err := os.Stat(found.path("initdb")); err != nil {
		return installation{}, err
	}
	output, err := l.account.command(ctx, server, "--version").CombinedOutput()
	match := versionPattern.FindSubmatch(output)
	if err != nil || match == nil {
		l.logger.WarnContext(ctx, "Skipping a PostgreSQL that does not run", "program", server, "error", err)
		return installation{}, errors.Join(fmt.Errorf("%s --version printed %q", server, output), err)
	}
	found.version = string(match[1])
	found.major, err = strconv.Atoi(string(match[2]))
	return found, err
}

func (l locator) fetch(ctx context.Context, major int) (installation, error) {
	release, ok := pinnedReleases[major]
	if !ok {
		return installation{}, fmt.Errorf("no release of PostgreSQL %d is pinned", major)
	}
	l.logger.InfoContext(ctx, "No PostgreSQL is installed; using a download, fetched on first use", "version", release)
	bundle, err := l.download.Acquire(ctx, embeddedpostgres.BinaryRequest{Version: release, GOOS: runtime.GOOS, GOARCH: runtime.GOARCH})
	if err != nil {
		return installation{}, err
	}
	if bundle.Release != nil {
		defer bundle.Release() //nolint:errcheck // the lease only holds off cache pruning, which Rise never does
	}
	return l.inspect(ctx, filepath.Join(bundle.Dir, "bin"))
}

// sharedProvider lets every user read and run what provider unpacks, privately, under cacheDir.
func sharedProvider(provider embeddedpostgres.BinaryProvider, cacheDir string) embeddedpostgres.ProviderFunc {
	return func(ctx context.Context, request embeddedpostgres.BinaryRequest) (*embeddedpostgres.Installation, error) {
		bundle, err := provider.Acquire(ctx, request)
		if err != nil {
			return nil, err
		}
		return bundle, filepath.WalkDir(cacheDir, func(path string, entry fs.DirEntry, err error) error {
			if err != nil || entry.Type() == fs.ModeSymlink {
				return err
			}
			info, err := entry.Info()
			if err != nil {
				return err
			}
			readAndRun := info.Mode().Perm() & 0o500
			return os.Chmod(path, info.Mode().Perm()|readAndRun>>3|readAndRun>>6) //nolint:gosec // only root can write to this tree
		})
	}
}
