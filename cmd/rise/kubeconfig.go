package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"slices"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"k8s.io/client-go/tools/clientcmd"

	"rise.dev/rise/modules/apiserver"
	"rise.dev/rise/modules/cli"
	"rise.dev/rise/platform/config"
	"rise.dev/rise/platform/files"
	"rise.dev/rise/platform/keyfile"
	"rise.dev/rise/platform/kubeconfig"
	"rise.dev/rise/platform/localpg"
)

func kubeconfigCommand() *cobra.Command {
	var options serveOptions
	var output string
	cmd := &cobra.Command{
		Use: "kubeconfig", Short: "Write a kubeconfig for admin, a ServiceAccount or a Controller", Args: noArguments,
		Long: "Without a subcommand, write a kubeconfig for admin that lasts 30 days. That needs the server's data folder, key file and database.",
		RunE: func(cmd *cobra.Command, _ []string) error {
			if err := options.complete(); err != nil {
				return err
			}
			access, err := adminAccess(cmd.Context(), &options)
			if err != nil {
				return err
			}
			return kubeconfig.Emit(cmd.OutOrStdout(), output, access)
		},
	}
	// It takes all of serve's settings, so that one config file does for both.
	options.addFlags(cmd.Flags())
	cmd.Flags().VisitAll(func(flag *pflag.Flag) {
		flag.Hidden = !slices.Contains([]string{"data-dir", "database-url", "key-file"}, flag.Name)
	})
	config.Bind(cmd)
	cmd.Flags().StringVarP(&output, "output", "o", "", "new `file` to write (default: standard output)")
	cmd.AddCommand(cli.KubeconfigCommands()...)
	return cmd
}

func adminAccess(ctx context.Context, o *serveOptions) (access kubeconfig.Access, err error) {
	// The server's own kubeconfig says where it last listened, and with which CA.
	last, err := clientcmd.BuildConfigFromFlags("", o.inDataDir(kubeconfigFile))
	if err != nil {
		return access, fmt.Errorf("no Rise has run in %s; set --data-dir: %w", o.dataDir, err)
	}
	if _, err := os.Stat(o.keyFile); err != nil {
		return access, fmt.Errorf("--key-file: %w", err)
	}
	cfg := apiserver.Config{DatabaseURL: o.databaseURL, PublicURL: last.Host, Logger: slog.New(slog.DiscardHandler)}
	if cfg.MasterKey, err = keyfile.LoadOrCreate(o.keyFile); err != nil {
		return access, err
	}
	if cfg.DatabaseURL == "" {
		var release func()
		if cfg.DatabaseURL, release, err = reachPrivateDatabase(ctx, o.inDataDir(postgresFolder)); err != nil {
			return access, err
		}
		defer release()
	}
	token, err := apiserver.AdminToken(ctx, cfg)
	return kubeconfig.Access{URL: last.Host, CA: last.CAData, Token: token}, err
}

// reachPrivateDatabase joins the running server's PostgreSQL, or else starts it until release is called.
func reachPrivateDatabase(ctx context.Context, dir string) (url string, release func(), err error) {
	lock, err := files.TryLockDir(ctx, dir)
	if errors.Is(err, files.ErrLocked) {
		url, err = localpg.RunningURL(dir)
		return url, func() {}, err
	} else if err != nil {
		return "", nil, fmt.Errorf("there is no private database; set --database-url: %w", err)
	}
	lock.Close()
	database, err := localpg.Start(ctx, localpg.Config{Dir: dir})
	if err != nil {
		return "", nil, err
	}
	return database.URL(), func() { database.Stop() }, nil
}
