// Command rise is a control plane that speaks the Kubernetes API and keeps its state in PostgreSQL.
package main

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"rise.dev/rise/modules/cli"
)

func main() {
	ctx, restoreSignals := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, restoreSignals) // a second signal ends the process at once

	root := &cobra.Command{
		Use:           "rise",
		Short:         "A control plane that speaks the Kubernetes API and keeps its state in PostgreSQL",
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	root.AddCommand(serveCommand(), kubeconfigCommand(), versionCommand())
	root.AddCommand(cli.Commands()...)
	if err := root.ExecuteContext(ctx); err != nil {
		fmt.Fprintln(os.Stderr, "rise:", err)
		os.Exit(1)
	}
}

// noArguments is cobra.NoArgs without the echo: a stray argument may be a URL with a password.
func noArguments(cmd *cobra.Command, args []string) error {
	if len(args) > 0 {
		return fmt.Errorf("%s takes only flags; see %s --help", cmd.Name(), cmd.CommandPath())
	}
	return nil
}
