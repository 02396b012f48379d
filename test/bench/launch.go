package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"
)

// withRise starts Rise with its default settings, building it unless a binary is given. It calls use when Rise is
// ready, then stops it and removes its data.
func withRise(ctx context.Context, binary string, use func(server) error) (err error) {
	scratch, err := os.MkdirTemp("", "rise-bench-")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(scratch)) }()
	// Under root, PostgreSQL runs as another user, who must be able to reach the data.
	if err := os.Chmod(scratch, 0o711); err != nil {
		return err
	}
	if binary == "" {
		binary = filepath.Join(scratch, "rise")
		log.Print("building Rise")
		if output, err := exec.CommandContext(ctx, "go", "build", "-o", binary, "rise.dev/rise/cmd/rise").CombinedOutput(); err != nil {
			return fmt.Errorf("go build: %w\n%s", err, output)
		}
	}
	output, err := os.Create(filepath.Join(scratch, "log"))
	if err != nil {
		return err
	}
	defer output.Close()
	if err := serve(ctx, binary, filepath.Join(scratch, "data"), output, use); err != nil {
		text, readErr := os.ReadFile(output.Name())
		return errors.Join(fmt.Errorf("%w\nthe end of Rise's log:\n%s", err, text[max(0, len(text)-2048):]), readErr)
	}
	return nil
}

func serve(ctx context.Context, binary, dataDir string, output *os.File, use func(server) error) error {
	address, err := freeAddress(ctx)
	if err != nil {
		return err
	}
	running, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	rise := exec.CommandContext(running, binary, "serve", "--data-dir", dataDir, "--listen", address)
	// A variable such as RISE_DATABASE_URL would change the settings, or send the load to a real database.
	rise.Env = slices.DeleteFunc(os.Environ(), func(variable string) bool { return strings.HasPrefix(variable, "RISE_") })
	rise.Stdout, rise.Stderr = output, output
	rise.Cancel = func() error { return rise.Process.Signal(syscall.SIGTERM) }
	rise.WaitDelay = time.Minute
	log.Printf("starting Rise in %s", dataDir)
	if err := rise.Start(); err != nil {
		return err
	}
	exited := make(chan struct{})
	go func() {
		defer close(exited)
		stop(errors.Join(errors.New("the server exited"), rise.Wait()))
	}()
	defer func() {
		stop(nil)
		<-exited
	}()

	kubeconfig := filepath.Join(dataDir, "kubeconfig")
	if err := eventually(running, func() error { return checkReady(running, kubeconfig) }); err != nil {
		return err
	}
	return use(server{name: riseName, kubeconfig: kubeconfig, pids: []int{rise.Process.Pid}, disposable: true})
}

func freeAddress(ctx context.Context) (string, error) {
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", "127.0.0.1:0")
	if err != nil {
		return "", err
	}
	return listener.Addr().String(), listener.Close()
}

func checkReady(ctx context.Context, kubeconfig string) error {
	config, _, err := loadKubeconfig(kubeconfig)
	if err != nil {
		return err
	}
	admin, err := newClient(config)
	if err != nil {
		return err
	}
	defer admin.close()
	return admin.check(ctx, call{path: "/readyz"})
}
