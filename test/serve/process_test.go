// Package serve_test tests the built rise binary from outside, as an operator runs it.
package serve_test

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
)

// patience bounds every wait, generously: it only turns a hang into a failure.
const patience = 2 * time.Minute

var binary string

func TestMain(m *testing.M) {
	// Under /tmp, where an ordinary user can run it too.
	dir, err := os.MkdirTemp("/tmp", "rise-binary-")
	if err != nil {
		panic(err)
	}
	defer os.RemoveAll(dir)
	binary = filepath.Join(dir, "rise")
	if output, err := exec.CommandContext(context.Background(), "go", "build", "-o", binary, "rise.dev/rise/cmd/rise").CombinedOutput(); err != nil {
		panic(fmt.Sprintf("go build: %v\n%s", err, output))
	}
	for _, path := range []string{dir, binary} {
		if err := os.Chmod(path, 0o755); err != nil {
			panic(err)
		}
	}
	m.Run()
}

// process is one run of `rise serve`.
type process struct {
	t       *testing.T
	dataDir string
	cmd     *exec.Cmd
	logPath string
	exited  chan struct{}
}

// newDataDir returns a path below a folder that no other user can enter, like root's home.
func newDataDir(t *testing.T) string {
	t.Helper()
	parent := t.TempDir()
	require.NoError(t, os.Chmod(parent, 0o700))
	return filepath.Join(parent, "data")
}

// prepare returns a process on a free port, with no RISE_ variable, for the caller to adjust and launch.
func prepare(t *testing.T, dataDir string, args ...string) *process {
	t.Helper()
	args = append([]string{"serve", "--data-dir", dataDir, "--listen", "127.0.0.1:0"}, args...)
	cmd := exec.CommandContext(context.WithoutCancel(t.Context()), binary, args...)
	cmd.Dir = "/"
	cmd.Env = []string{"PATH=" + os.Getenv("PATH"), "HOME=" + os.Getenv("HOME")}
	return &process{t: t, dataDir: dataDir, cmd: cmd, logPath: filepath.Join(t.TempDir(), "log"), exited: make(chan struct{})}
}

func launch(t *testing.T, dataDir string, args ...string) *process {
	t.Helper()
	return prepare(t, dataDir, args...).launch()
}

func (p *process) launch() *process {
	p.t.Helper()
	log, err := os.Create(p.logPath)
	require.NoError(p.t, err)
	defer log.Close()
	p.cmd.Stdout, p.cmd.Stderr = log, log
	require.NoError(p.t, p.cmd.Start())
	go func() {
		_ = p.cmd.Wait() // ProcessState has the outcome
		close(p.exited)
	}()
	p.t.Cleanup(func() {
		defer p.cmd.Process.Kill() //nolint:errcheck // fails if it has exited, as it should have
		_ = p.cmd.Process.Signal(syscall.SIGTERM)
		p.exitCode()
	})
	return p
}

func (p *process) output() string {
	content, err := os.ReadFile(p.logPath)
	require.NoError(p.t, err)
	return string(content)
}

// ready waits until the process has announced itself and /readyz answers through its kubeconfig.
func (p *process) ready() *rest.Config {
	p.t.Helper()
	for deadline := time.After(patience); !strings.Contains(p.output(), "Rise is serving at https://"); {
		select {
		case <-p.exited:
			p.t.Fatalf("rise exited:\n%s", p.output())
		case <-deadline:
			p.t.Fatalf("rise did not start:\n%s", p.output())
		case <-time.After(10 * time.Millisecond):
		}
	}
	config, err := clientcmd.BuildConfigFromFlags("", filepath.Join(p.dataDir, "kubeconfig"))
	require.NoError(p.t, err)
	config.QPS, config.Timeout = -1, patience
	require.NoError(p.t, get(p.t, config, "/readyz"))
	return config
}

// exitCode waits for the process to end.
func (p *process) exitCode() int {
	p.t.Helper()
	select {
	case <-p.exited:
	case <-time.After(patience):
		p.t.Fatalf("rise did not exit:\n%s", p.output())
	}
	return p.cmd.ProcessState.ExitCode()
}

// failure waits for exit code 1, and returns the output.
func (p *process) failure() string {
	p.t.Helper()
	require.Equal(p.t, 1, p.exitCode(), p.output())
	return p.output()
}

// stop requires the signal to end the process gracefully.
func (p *process) stop(signal os.Signal) {
	p.t.Helper()
	require.NoError(p.t, p.cmd.Process.Signal(signal))
	require.Equal(p.t, 0, p.exitCode(), p.output())
}

func get(t *testing.T, config *rest.Config, path string) error {
	t.Helper()
	return discovery.NewDiscoveryClientForConfigOrDie(config).RESTClient().Get().AbsPath(path).Do(t.Context()).Error()
}
