// Package apiserver is Rise's API server. This package only puts the parts together; they are all under internal.
package apiserver

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"sync"
	"time"

	"github.com/go-jose/go-jose/v4/jwt"

	"rise.dev/rise/modules/apiserver/internal/audit"
	"rise.dev/rise/modules/apiserver/internal/httpapi"
	"rise.dev/rise/modules/apiserver/internal/pipeline"
	"rise.dev/rise/modules/apiserver/internal/registry"
	"rise.dev/rise/modules/apiserver/internal/seal"
	"rise.dev/rise/modules/apiserver/internal/store"
	"rise.dev/rise/modules/apiserver/internal/token"
	"rise.dev/rise/modules/apiserver/internal/watch"
	"rise.dev/rise/platform/api/v1alpha1"
)

const (
	adminTokenLifetime = 30 * 24 * time.Hour
	drainTimeout       = 10 * time.Second
)

// Server is one replica.
type Server struct {
	config   Config
	store    *store.Store
	pipeline *pipeline.Pipeline
	tokens   *token.Issuer

	authentication httpapi.Authentication

	stop  context.CancelFunc
	loops sync.WaitGroup
}

// Open migrates the database, checks the key, loads the index, seeds and starts the background work.
func Open(ctx context.Context, config Config) (*Server, error) {
	config.setDefaults()
	sealer, err := seal.New(config.MasterKey)
	if err != nil {
		return nil, err
	}
	database, err := store.Open(ctx, store.Options{URL: config.DatabaseURL, Logger: config.Logger})
	if err != nil {
		return nil, err
	}
	s := &Server{config: config, store: database}
	background, stop := context.WithCancel(context.WithoutCancel(ctx))
	s.stop = stop
	if err := s.start(ctx, background, sealer); err != nil {
		s.Close()
		return nil, err
	}
	return s, nil
}

func (s *Server) start(ctx, background context.Context, sealer *seal.Sealer) error {
	if err := s.loadSigningKey(ctx, sealer); err != nil {
		return err
	}
	hooks, err := newWebhooks(s.config)
	if err != nil {
		return err
	}
	hub := watch.NewHub(s.store, s.config.WatchBufferBytes)
	catalog := registry.NewCatalog(s.builtInKinds(hooks), s.config.OperatorIdentities)
	if err := s.store.Follow(ctx, catalog, catalog.IndexedCollections(), hub); err != nil {
		return err
	}
	s.pipeline = &pipeline.Pipeline{Store: s.store, Hub: hub, Sealer: sealer, Audit: audit.New(s.config.Audit, s.config.Logger)}
	hooks.attach(s.pipeline)
	attachQuota(s.pipeline)
	if err := s.setUpAuthentication(); err != nil {
		return err
	}
	if err := seed(ctx, s.pipeline); err != nil || s.config.visiting {
		return err
	}
	s.loops.Go(func() { runSweeps(background, s.pipeline, s.config) })
	return nil
}

// loadSigningKey also proves that the key file is the one that this database was set up with.
func (s *Server) loadSigningKey(ctx context.Context, sealer *seal.Sealer) error {
	const name = "token signing"
	sealed, err := s.store.SealedKey(ctx, name, func() ([]byte, error) {
		key, err := token.GenerateKey()
		if err != nil {
			return nil, err
		}
		return sealer.Seal(name, key)
	})
	if err != nil {
		return fmt.Errorf("loading the signing key: %w", err)
	}
	key, err := sealer.Open(name, sealed)
	if err != nil {
		return errors.New("the key file is not the one that this database was set up with: every replica needs that same key file (--key-file)")
	}
	s.tokens, err = token.NewIssuer(s.config.PublicURL, key)
	return err
}

// AdminToken mints a token of the operator "admin". It is valid for 30 days.
func (s *Server) AdminToken() (string, error) {
	const subject = "user:" + v1alpha1.AdminUser
	catalog, err := s.pipeline.Catalog(context.Background())
	if err != nil {
		return "", err
	}
	uid, _ := catalog.Policy.UID(subject)
	return s.tokens.Mint(token.Access, token.Claims{Claims: jwt.Claims{Subject: subject}, UID: uid}, adminTokenLifetime)
}

// Serve speaks TLS on the listener until ctx ends, and then lets the requests under way finish.
func (s *Server) Serve(ctx context.Context, listener net.Listener) error {
	routes := &httpapi.Server{Authentication: s.authentication, Pipeline: s.pipeline, Tokens: s.tokens, Logger: s.config.Logger, Draining: ctx}
	tlsConfig := s.config.TLS.Clone()
	tlsConfig.MinVersion = cmp.Or(tlsConfig.MinVersion, tls.VersionTLS12)
	server := &http.Server{
		Handler: routes.Handler(), TLSConfig: tlsConfig,
		ReadHeaderTimeout: 30 * time.Second, ReadTimeout: httpapi.RequestTimeout, IdleTimeout: 90 * time.Second,
		HTTP2:    &http.HTTP2Config{MaxConcurrentStreams: 1000, SendPingTimeout: time.Minute},
		ErrorLog: slog.NewLogLogger(s.config.Logger.Handler(), slog.LevelDebug),
	}
	failed := make(chan error, 1)
	go func() { failed <- server.ServeTLS(listener, "", "") }()
	select {
	case err := <-failed:
		return err
	case <-ctx.Done():
	}
	drain, cancel := context.WithTimeout(context.WithoutCancel(ctx), drainTimeout)
	defer cancel()
	if server.Shutdown(drain) != nil {
		return server.Close()
	}
	return nil
}

// Close stops the background work and disconnects from the database.
func (s *Server) Close() {
	s.stop()
	s.loops.Wait()
	s.store.Close()
}
