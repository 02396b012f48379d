package localpg

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"time"

	"rise.dev/rise/platform/files"
)

// The entries of a cluster's folder.
const (
	dataFolder    = "data"     // PGDATA; complete once it exists
	stagingFolder = "data.new" // PGDATA while it is being made
	socketFolder  = "socket"
	logFile       = "postgres.log"
	inUseFile     = "in-use"

	pidFile = "postmaster.pid" // in dataFolder
)

// shutdownPatience is how long the processes of an earlier run may take to finish.
const shutdownPatience = 2 * time.Minute

var initdbOptions = []string{"--username=" + superuser, "--auth-local=trust", "--auth-host=reject", "--encoding=UTF8", "--locale=C"}

// cluster is the folder of one PostgreSQL, with no process of an earlier run left in it.
type cluster struct {
	dir     string
	account *account
	folder  *os.File
	log     *os.File
	// inUse is a lock that every PostgreSQL process inherits, so it is free only when all of
	// them are gone. It holds the ID of the last server started.
	inUse *os.File
}

func openCluster(ctx context.Context, dir string) (*cluster, error) {
	c := &cluster{}
	var err error
	if c.dir, err = filepath.Abs(dir); err != nil {
		return nil, err
	}
	if c.inUse, err = files.Lock(ctx, c.path(inUseFile), shutdownPatience); err != nil {
		return nil, fmt.Errorf("wait for the previous PostgreSQL to stop: %w", err)
	}
	if err := c.open(); err != nil {
		c.close()
		return nil, err
	}
	return c, nil
}

func (c *cluster) open() (err error) {
	if c.account, err = chooseAccount(c.path(dataFolder)); err != nil {
		return err
	}
	if c.folder, err = os.Open(c.dir); err != nil {
		return err
	}
	if c.account != nil {
		// The account passes through to its own folders, and can change nothing else.
		if err := c.folder.Chmod(0o711); err != nil {
			return err
		}
	}
	if err := os.Rename(c.path(logFile), c.path(logFile+".old")); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	c.log, err = os.OpenFile(c.path(logFile), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	return err
}

func (c *cluster) close() {
	_ = c.removeSocket() // the next start tries again, and reports
	c.log.Close()
	c.folder.Close()
	c.inUse.Close()
}

func (c *cluster) path(names ...string) string {
	return filepath.Join(c.dir, filepath.Join(names...))
}

// childPath is path as PostgreSQL's programs see it. Under another account they go through the
// descriptor they inherit, which works even if the folders above, such as /root, are closed to it.
func (c *cluster) childPath(name string) string {
	if c.account != nil && runtime.GOOS == "linux" {
		return "/proc/self/fd/" + folderFD + "/" + name
	}
	return c.path(name)
}

// major returns the version of PostgreSQL that wrote the data, or anyMajor if there is no data.
func (c *cluster) major() (int, error) {
	if _, err := os.Lstat(c.path(dataFolder)); errors.Is(err, fs.ErrNotExist) {
		return anyMajor, nil
	}
	path := c.path(dataFolder, "PG_VERSION")
	content, err := os.ReadFile(path)
	if err != nil {
		return 0, fmt.Errorf("the data folder is not a usable database, and is left as it is: %w", err)
	}
	major, err := strconv.Atoi(strings.TrimSpace(string(content)))
	if err != nil || major < minMajor {
		return 0, fmt.Errorf("%s holds %.20q, not a PostgreSQL version of %d or newer", path, content, minMajor)
	}
	return major, nil
}

// create makes the data folder by letting fill populate the staging folder, so that a crash
// leaves either nothing or a whole database.
func (c *cluster) create(fill func(staging string) error) error {
	staging := c.path(stagingFolder)
	if err := os.RemoveAll(staging); err != nil {
		return err
	}
	if err := os.Mkdir(staging, 0o700); err != nil {
		return err
	}
	if err := fill(staging); err != nil {
		return err
	}
	if err := os.Rename(staging, c.path(dataFolder)); err != nil {
		return err
	}
	return errors.Join(c.folder.Sync(), files.SyncDir(filepath.Dir(c.dir)))
}

func (c *cluster) initialize(ctx context.Context, programs installation, options ...string) error {
	return c.create(func(staging string) error {
		if err := c.account.give(staging); err != nil {
			return err
		}
		options = append(options, "--pgdata="+c.childPath(stagingFolder))
		initdb, err := c.spawn(programs.path("initdb"), append(options, initdbOptions...)...)
		if err != nil {
			return err
		}
		select {
		case <-ctx.Done():
			initdb.interrupt()
			return ctx.Err()
		case <-initdb.done:
		}
		if !initdb.cmd.ProcessState.Success() {
			return c.exitError(initdb)
		}
		return nil
	})
}

// copyTemplate makes the data folder from a cluster in cacheDir, which it initializes on first use.
func (c *cluster) copyTemplate(ctx context.Context, programs installation, cacheDir string) error {
	key := sha256.Sum256(fmt.Append(nil, programs, initdbOptions))
	dir := filepath.Join(cacheDir, fmt.Sprintf("%s-%x", programs.version, key[:4]))
	source := filepath.Join(dir, dataFolder)
	if _, err := os.Stat(source); err != nil {
		if err := makeTemplate(ctx, programs, dir); err != nil {
			return fmt.Errorf("make the template in %s: %w", dir, err)
		}
	}
	return c.create(func(staging string) error {
		if err := os.CopyFS(staging, os.DirFS(source)); err != nil {
			return err
		}
		return c.account.give(staging)
	})
}

func makeTemplate(ctx context.Context, programs installation, dir string) error {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	template, err := openCluster(ctx, dir)
	if err != nil {
		return err
	}
	defer template.close()
	if major, err := template.major(); err != nil || major != anyMajor {
		return err // another process made it meanwhile
	}
	return template.initialize(ctx, programs, "--wal-segsize=4") // less to copy
}

// reclaim readies existing data for a start.
func (c *cluster) reclaim() error {
	// Data that root restored from a copy belongs to root.
	if owner, ok := ownerOf(c.path(dataFolder)); ok && owner.uid == 0 {
		if err := errors.Join(os.Chmod(c.path(dataFolder), 0o700), c.account.give(c.path(dataFolder))); err != nil {
			return err
		}
	}
	// PostgreSQL takes a killed server's lock file for live while a zombie or a stranger has its
	// process ID. Holding inUse proves that ours is gone. One started by hand keeps its file.
	last, err := os.ReadFile(c.inUse.Name())
	if err != nil {
		return err
	}
	path := c.path(dataFolder, pidFile)
	if content, err := os.ReadFile(path); err == nil {
		if pid, _, _ := strings.Cut(string(content), "\n"); pid == "" || pid == string(last) {
			return os.Remove(path)
		}
	}
	return nil
}

func (c *cluster) recordPID(pid int) error {
	return os.WriteFile(c.inUse.Name(), []byte(strconv.Itoa(pid)), 0o600)
}

// exitError describes the end of p with the last lines of the log.
func (c *cluster) exitError(p *process) error {
	const tailLines = 10
	content, _ := os.ReadFile(c.path(logFile)) // the status alone is still worth reporting
	lines := strings.Split(strings.TrimSpace(string(content)), "\n")
	tail := strings.Join(lines[max(0, len(lines)-tailLines):], "\n")
	return fmt.Errorf("%s exited (%s); %s ends with:\n%s", p.name, p.cmd.ProcessState, c.path(logFile), tail)
}
