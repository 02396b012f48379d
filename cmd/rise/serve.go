package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/netip"
	"sync"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/klog/v2"

	"rise.dev/rise/modules/apiserver"
	"rise.dev/rise/platform/config"
	"rise.dev/rise/platform/files"
	"rise.dev/rise/platform/keyfile"
	"rise.dev/rise/platform/localpg"
)

// errDatabaseStopped marks the one cause of a shutdown that nobody asked for.
var errDatabaseStopped = errors.New("the private PostgreSQL stopped")

func serveCommand() *cobra.Command {
	var options serveOptions
	cmd := &cobra.Command{
		Use:   "serve",
		Short: "Run Rise",
		Long:  "Run Rise, and write an administrator's kubeconfig to the data folder.",
		Args:  noArguments,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if err := options.complete(); err != nil {
				return err
			}
			logger := slog.New(slog.NewTextHandler(cmd.ErrOrStderr(), &slog.HandlerOptions{Level: options.logLevel}))
			klog.SetSlogLogger(logger) // Kubernetes' libraries log through klog
			out := cmd.OutOrStdout()
			if options.records.auditLog == auditToOutput {
				out = cmd.ErrOrStderr() // standard output is then nothing but records
			}
			err := serve(cmd.Context(), &options, logger, out)
			if cmd.Context().Err() != nil && errors.Is(err, context.Canceled) {
				return nil // a signal during start-up
			}
			return err
		},
	}
	options.addFlags(cmd.Flags())
	config.Bind(cmd)
	return cmd
}

// serve runs until ctx ends. The cheap checks come first, so that a mistake is reported at once.
func serve(ctx context.Context, o *serveOptions, logger *slog.Logger, out io.Writer) error {
	lock, err := files.LockDir(ctx, o.dataDir)
	if errors.Is(err, files.ErrLocked) {
		return fmt.Errorf("another Rise is running in %s; stop it, or choose another --data-dir", o.dataDir)
	} else if err != nil {
		return fmt.Errorf("data folder: %w", err)
	}
	defer lock.Close()
	paceCollector()

	// Connections wait in the listener's queue until Serve, and so until the kubeconfig is written.
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", o.listen)
	if err != nil {
		return fmt.Errorf("--listen: %w", err)
	}
	defer listener.Close()
	serverURL, err := o.serverURL(int(netip.MustParseAddrPort(listener.Addr().String()).Port()))
	if err != nil {
		return err
	}
	identity, err := loadIdentity(o, serverURL.Hostname())
	if err != nil {
		return err
	}
	if err := identity.VerifyHostname(serverURL.Hostname()); err != nil {
		logger.WarnContext(ctx, "The certificate does not cover the kubeconfig's server; set --public-url", "error", err)
	}
	key, err := keyfile.LoadOrCreate(o.keyFile)
	if err != nil {
		return err
	}

	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	cfg := apiserver.Config{DatabaseURL: o.databaseURL, MasterKey: key, PublicURL: serverURL.String(), TLS: identity.TLSConfig(), Logger: logger}
	cfg.Webhooks, cfg.Auth, cfg.OperatorIdentities = o.webhooks, o.access.auth, o.access.operators
	cfg.HistoryAge, cfg.HistoryBytes, cfg.EventLifetime = o.records.historyAge, o.records.historyBytes.Value(), o.records.eventLifetime
	if cfg.Audit, err = o.records.openAudit(); err != nil {
		return err
	}
	if cfg.DatabaseURL == "" {
		database, err := localpg.Start(ctx, localpg.Config{Dir: o.inDataDir(postgresFolder), Logger: logger})
		if err != nil {
			return err
		}
		defer database.Stop()
		go func() { stop(fmt.Errorf("%w: %w", errDatabaseStopped, database.Err())) }()
		cfg.DatabaseURL = database.URL()
	}

	err = runAPIServer(ctx, cfg, listener, &credentials{dir: o.dataDir, url: cfg.PublicURL, identity: identity}, out)
	if cause := context.Cause(ctx); errors.Is(cause, errDatabaseStopped) {
		return cause
	}
	return err
}

func runAPIServer(ctx context.Context, cfg apiserver.Config, listener net.Listener, admin *credentials, out io.Writer) error {
	server, err := apiserver.Open(ctx, cfg)
	if err != nil {
		return err
	}
	defer server.Close()

	admin.newToken = server.AdminToken
	if err := admin.refresh(time.Now()); err != nil {
		return err
	}
	var background sync.WaitGroup
	defer background.Wait()
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	background.Go(func() { admin.keepFresh(ctx, cfg.Logger) })

	cfg.Logger.InfoContext(ctx, "Serving", "address", listener.Addr().String(), "url", cfg.PublicURL)
	printNextSteps(out, cfg.PublicURL, admin.kubeconfigPath())
	return server.Serve(ctx, listener)
}
