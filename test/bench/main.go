// Bench runs one workload over HTTP/2 against Rise and any other Kubernetes API servers, one after the other,
// and prints their figures side by side as Markdown. Progress goes to standard error.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"os"
	"os/signal"
	"runtime/debug"
	"syscall"

	"github.com/spf13/pflag"
)

func main() {
	log.SetFlags(log.Ltime)
	// The client competes with the server for CPU, so it spends memory to collect less often.
	debug.SetGCPercent(400)
	if err := run(os.Args[1:], os.Stdout); err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func run(args []string, out io.Writer) error {
	opts, err := parseOptions(args)
	if errors.Is(err, pflag.ErrHelp) {
		return nil
	}
	if err != nil {
		return err
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	// The first interrupt starts the clean-up; a second one ends the program.
	context.AfterFunc(ctx, stop)

	var columns []column
	for _, server := range opts.servers {
		figures, err := measureServer(ctx, opts, server)
		if err != nil {
			return fmt.Errorf("%s: %w", server.name, err)
		}
		columns = append(columns, column{server.name, figures})
	}
	_, err = io.WriteString(out, opts.summary()+tables(columns))
	return err
}
