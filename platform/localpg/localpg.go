// Package localpg runs a private PostgreSQL server on a Unix socket that no other user can reach.
// The server keeps its data across restarts and crashes, and ends with the process that started it.
package localpg

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"maps"
	"net/url"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"rise.dev/rise/platform/files"
)

const (
	superuser = "rise"
	// port only names the socket file; nothing listens on TCP.
	port = "5432"

	readyPollInterval = 3 * time.Millisecond
)

// defaultSettings suit a small, write-heavy store. Commits are durable, as PostgreSQL ships.
var defaultSettings = map[string]string{
	"jit":                     "off",
	"shared_buffers":          "128MB",
	"max_wal_size":            "2GB",
	"checkpoint_timeout":      "15min",
	"random_page_cost":        "1.1",
	"log_checkpoints":         "off",
	"log_min_error_statement": "panic", // statements can hold users' data
}

// Config says where and how a server runs.
type Config struct {
	// Dir holds the data, the log and, if its path is short enough, the socket. It is made if
	// missing, and belongs to this package.
	Dir string
	// Settings override PostgreSQL's configuration parameters.
	Settings map[string]string
	// TemplateDir, if set, caches initdb's result, which a new Dir then copies. The copy is not
	// synced to disk and shares its system identifier with the others, so it only suits tests.
	TemplateDir string
	// Logger reports slow steps. Nil means silence.
	Logger *slog.Logger
}

// Server is a running PostgreSQL.
type Server struct {
	owner    *os.File // keeps a second Server out of the folder
	cluster  *cluster
	socket   socket
	postgres *process
	stop     sync.Once
}

// Start returns once the server accepts connections; ctx bounds only the start. It fails with
// files.ErrLocked if a server is running in cfg.Dir.
func Start(ctx context.Context, cfg Config) (*Server, error) {
	if cfg.Logger == nil {
		cfg.Logger = slog.New(slog.DiscardHandler)
	}
	owner, err := files.LockDir(ctx, cfg.Dir)
	if err != nil {
		return nil, err
	}
	s := &Server{owner: owner}
	if err := s.start(ctx, cfg); err != nil {
		s.Stop()
		return nil, fmt.Errorf("start PostgreSQL in %s: %w", cfg.Dir, err)
	}
	return s, nil
}

func (s *Server) start(ctx context.Context, cfg Config) (err error) {
	if s.cluster, err = openCluster(ctx, cfg.Dir); err != nil {
		return err
	}
	major, err := s.cluster.major()
	if err != nil {
		return err
	}
	programs, err := defaultLocator(s.cluster.account, cfg.Logger).locate(ctx, major)
	if err != nil {
		return err
	}
	switch {
	case major != anyMajor:
		err = s.cluster.reclaim()
	case cfg.TemplateDir != "":
		err = s.cluster.copyTemplate(ctx, programs, cfg.TemplateDir)
	default:
		cfg.Logger.InfoContext(ctx, "Creating the database", "dir", cfg.Dir, "postgresql", programs.version)
		err = s.cluster.initialize(ctx, programs)
	}
	if err != nil {
		return err
	}
	if s.socket, err = s.cluster.makeSocket(); err != nil {
		return err
	}
	if s.postgres, err = s.cluster.spawn(programs.path("postgres"), s.arguments(cfg.Settings)...); err != nil {
		return err
	}
	if err := s.cluster.recordPID(s.postgres.pid()); err != nil {
		return err
	}
	return s.awaitReady(ctx)
}

func (s *Server) arguments(overrides map[string]string) []string {
	settings := maps.Clone(defaultSettings)
	maps.Copy(settings, overrides)
	settings["listen_addresses"] = ""
	settings["port"] = port
	settings["unix_socket_directories"] = s.socket.serverDir
	settings["unix_socket_permissions"] = "0700"

	args := []string{"-D", s.cluster.childPath(dataFolder)}
	for _, name := range slices.Sorted(maps.Keys(settings)) {
		args = append(args, "-c", name+"="+settings[name])
	}
	return args
}

// awaitReady reads the status line of postmaster.pid, as pg_ctl does. There is no time limit,
// because crash recovery takes as long as it takes.
func (s *Server) awaitReady(ctx context.Context) error {
	const statusLine = 7
	for {
		content, err := os.ReadFile(s.cluster.path(dataFolder, pidFile))
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		lines := bytes.Split(content, []byte("\n"))
		if len(lines) > statusLine && string(lines[0]) == strconv.Itoa(s.postgres.pid()) &&
			bytes.HasPrefix(lines[statusLine], []byte("ready")) {
			return nil
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-s.Done():
			return s.Err()
		case <-time.After(readyPollInterval):
		}
	}
}

// URL returns the address of the database that every server has, as its superuser.
func (s *Server) URL() string { return s.DatabaseURL("postgres") }

// DatabaseURL returns the address of the named database, in a form that pgx and psql both read.
func (s *Server) DatabaseURL(name string) string {
	query := url.Values{"host": {s.socket.dir}, "port": {port}, "user": {superuser}, "sslmode": {"disable"}}
	// libpq does not read + as a space.
	return "postgres:///" + url.PathEscape(name) + "?" + strings.ReplaceAll(query.Encode(), "+", "%20")
}

// SocketDir returns the folder that holds the socket.
func (s *Server) SocketDir() string { return s.socket.dir }

// Done is closed when PostgreSQL has exited, by Stop or by itself.
func (s *Server) Done() <-chan struct{} { return s.postgres.done }

// Err waits for Done, and says how PostgreSQL exited, with the end of its log.
func (s *Server) Err() error {
	<-s.Done()
	return s.cluster.exitError(s.postgres)
}

// Stop disconnects clients, shuts PostgreSQL down cleanly and releases the folder.
func (s *Server) Stop() {
	s.stop.Do(func() {
		if s.postgres != nil {
			s.postgres.interrupt()
		}
		if s.cluster != nil {
			s.cluster.close()
		}
		s.owner.Close()
	})
}
