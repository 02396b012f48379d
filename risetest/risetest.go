// Package risetest starts a private Rise for a test: the real API server, in the test's process,
// over TLS and on a real PostgreSQL.
//
//	func TestController(t *testing.T) {
//		rise := risetest.Start(t, risetest.WithCRDs("../config/crd"))
//		client := dynamic.NewForConfigOrDie(rise.Config)
//		...
//	}
//
// Servers share nothing that a client can see, so tests can run in parallel.
package risetest

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"testing"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"rise.dev/rise/modules/apiserver"
	"rise.dev/rise/platform/keyfile"
	"rise.dev/rise/platform/kubeconfig"
	"rise.dev/rise/platform/localpg/pgtest"
	"rise.dev/rise/platform/pki"
)

// Option changes how a server starts.
type Option func(*options)

type options struct {
	edits    []func(*apiserver.Config)
	crdPaths []string
}

// WithConfig lets edit change the API server's configuration before it starts. If edit sets
// DatabaseURL, the server uses that database, and leaves it in place.
func WithConfig(edit func(*apiserver.Config)) Option {
	return func(o *options) { o.edits = append(o.edits, edit) }
}

// WithCRDs installs definitions before the server is returned; see Server.InstallCRDs.
func WithCRDs(paths ...string) Option {
	return func(o *options) { o.crdPaths = append(o.crdPaths, paths...) }
}

// Server is one running replica of Rise.
type Server struct {
	// URL is where this replica listens.
	URL string
	// Config reaches this replica as the administrator, with no client-side rate limit.
	Config *rest.Config
	// Kubeconfig is the path of a file that does the same.
	Kubeconfig string
	// DatabaseURL is the PostgreSQL database that the replicas share.
	DatabaseURL string

	settings apiserver.Config
	identity *pki.Identity
	dir      string

	stopServing func() error
	// releases undo the steps of the start, last first.
	releases  []func() error
	closeOnce sync.Once
}

// Start returns a ready server on an empty database. Both go when the test ends.
// The server's warnings and errors appear in the test's output.
func Start(t testing.TB, opts ...Option) *Server {
	t.Helper()
	return startInTest(t, &Server{}, opts)
}

// New is Start for callers without a test, such as TestMain or a Ginkgo suite. They must call Close.
// The context bounds only the start.
func New(ctx context.Context, opts ...Option) (*Server, error) {
	s := &Server{}
	if err := s.start(ctx, os.Stderr, opts); err != nil {
		return nil, err
	}
	return s, nil
}

// Replica starts another replica with this one's database, key, public URL and other settings.
// After Stop, it amounts to a restart on another port.
func (s *Server) Replica(t testing.TB, opts ...Option) *Server {
	t.Helper()
	return startInTest(t, &Server{settings: s.settings, identity: s.identity}, opts)
}

func startInTest(t testing.TB, s *Server, opts []Option) *Server {
	t.Helper()
	if err := s.start(t.Context(), t.Output(), opts); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := s.Close(); err != nil {
			t.Error(err)
		}
	})
	return s
}

// Stop drains this replica and stops it. The database stays, for other replicas.
func (s *Server) Stop() {
	_ = s.stopServing() // Close reports the error
}

// Close stops this replica and removes its files, and the database if this replica made it.
func (s *Server) Close() error {
	var errs []error
	s.closeOnce.Do(func() {
		for _, release := range slices.Backward(s.releases) {
			errs = append(errs, release())
		}
	})
	return errors.Join(errs...)
}

func (s *Server) start(ctx context.Context, log io.Writer, opts []Option) (err error) {
	defer func() {
		if err != nil {
			err = fmt.Errorf("risetest: %w", errors.Join(err, s.Close()))
		}
	}()
	var o options
	for _, apply := range opts {
		apply(&o)
	}

	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	s.releases = append(s.releases, func() error {
		listener.Close() // Serve has closed it already, unless the start failed
		return nil
	})
	s.URL = "https://" + listener.Addr().String()

	if err := s.configure(ctx, log, o.edits); err != nil {
		return err
	}
	api, err := apiserver.Open(ctx, s.settings)
	if err != nil {
		return err
	}
	s.serve(context.WithoutCancel(ctx), api, listener)
	if err := s.writeKubeconfig(api); err != nil {
		return err
	}
	return s.InstallCRDs(ctx, o.crdPaths...)
}

// configure completes the settings, of which a further replica has inherited most.
func (s *Server) configure(ctx context.Context, log io.Writer, edits []func(*apiserver.Config)) error {
	if s.identity == nil {
		authority, err := pki.NewAuthority()
		if err != nil {
			return err
		}
		if s.identity, err = authority.Identity(); err != nil {
			return err
		}
		s.settings = apiserver.Config{MasterKey: keyfile.NewKey(), PublicURL: s.URL}
	}
	s.settings.TLS = s.identity.TLSConfig()
	s.settings.Logger = slog.New(slog.NewTextHandler(log, &slog.HandlerOptions{Level: slog.LevelWarn}))
	for _, edit := range edits {
		edit(&s.settings)
	}
	if s.settings.DatabaseURL == "" {
		url, drop, err := pgtest.CreateDatabase(ctx)
		if err != nil {
			return err
		}
		s.settings.DatabaseURL = url
		s.releases = append(s.releases, drop)
	}
	s.DatabaseURL = s.settings.DatabaseURL
	return nil
}

func (s *Server) serve(ctx context.Context, api *apiserver.Server, listener net.Listener) {
	ctx, cancel := context.WithCancel(ctx)
	served := make(chan error, 1)
	go func() { served <- api.Serve(ctx, listener) }()
	s.stopServing = sync.OnceValue(func() error {
		defer api.Close()
		cancel()
		return <-served
	})
	s.releases = append(s.releases, s.stopServing)
}

func (s *Server) writeKubeconfig(api *apiserver.Server) error {
	token, err := api.AdminToken()
	if err != nil {
		return err
	}
	if s.dir, err = os.MkdirTemp("", "risetest-"); err != nil {
		return err
	}
	s.releases = append(s.releases, func() error { return os.RemoveAll(s.dir) })

	s.Kubeconfig = filepath.Join(s.dir, "kubeconfig")
	if err := kubeconfig.Write(s.Kubeconfig, kubeconfig.Access{URL: s.URL, CA: s.identity.TrustAnchor(), Token: token}); err != nil {
		return err
	}
	if s.Config, err = clientcmd.BuildConfigFromFlags("", s.Kubeconfig); err != nil {
		return err
	}
	s.Config.QPS = -1
	return nil
}
