package pgtest

import (
	"context"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"syscall"
	"time"

	"rise.dev/rise/platform/files"
	"rise.dev/rise/platform/localpg"
)

const (
	dirPattern = "rise-pgtest-*"
	// abandonedAfter keeps a sweep away from a folder that its maker has yet to lock.
	abandonedAfter = 10 * time.Minute
)

var settings = map[string]string{
	"fsync":            "off",
	"full_page_writes": "off",
	"max_connections":  "500",
	"min_wal_size":     "16MB",
	"max_wal_size":     "256MB",
}

// janitorScript waits for the end of its input, then for PostgreSQL to stop, and removes its arguments.
const janitorScript = `read -r _
tries=300
while [ -e "$1/data/postmaster.pid" ] && [ $((tries -= 1)) -gt 0 ]; do sleep 0.1; done
rm -rf "$@"`

// janitorInput stays open, and referenced, until the process ends.
var janitorInput *os.File //nolint:unused // the garbage collector would close it

var sharedServer = sync.OnceValues(func() (*localpg.Server, error) {
	ctx := context.Background()
	cache, err := os.UserCacheDir()
	if err != nil {
		return nil, err
	}
	sweep(ctx, os.TempDir())
	dir, err := os.MkdirTemp("", dirPattern)
	if err != nil {
		return nil, err
	}
	server, err := localpg.Start(ctx, localpg.Config{Dir: dir, Settings: settings, TemplateDir: filepath.Join(cache, "rise", "pgtest")})
	if err != nil {
		return nil, errors.Join(err, os.RemoveAll(dir))
	}
	return server, startJanitor(ctx, dir, server.SocketDir())
})

// startJanitor has the folders removed after this process ends; a test binary has no exit hook.
func startJanitor(ctx context.Context, dir, socketDir string) error {
	input, keep, err := os.Pipe()
	if err != nil {
		return err
	}
	defer input.Close()
	janitorInput = keep
	cmd := exec.CommandContext(ctx, "/bin/sh", "-c", janitorScript, "sh", dir, socketDir)
	cmd.Stdin = input
	cmd.Env = []string{"PATH=" + os.Getenv("PATH") + ":/usr/bin:/bin"}
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	return cmd.Start()
}

// sweep removes the folders of servers whose janitor never finished, as after a power cut.
func sweep(ctx context.Context, tempDir string) {
	dirs, _ := filepath.Glob(filepath.Join(tempDir, dirPattern))
	for _, dir := range dirs {
		info, err := os.Lstat(dir)
		if err != nil || !info.IsDir() || time.Since(info.ModTime()) < abandonedAfter {
			continue
		}
		if stat, ok := info.Sys().(*syscall.Stat_t); !ok || int(stat.Uid) != os.Geteuid() {
			continue
		}
		if lock, err := files.TryLockDir(ctx, dir); err == nil {
			_ = os.RemoveAll(dir) // the next sweep tries again
			lock.Close()
		}
	}
}
