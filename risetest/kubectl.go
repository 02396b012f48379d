package risetest

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"strings"
	"sync"
	"testing"
)

const (
	kubectlVariable = "RISETEST_KUBECTL"
	riseModule      = "rise.dev/rise"
)

// Kubectl runs kubectl as the administrator, with a discovery cache of this server's own and
// none of the user's preferences. It returns standard output and standard error together; a
// non-zero exit is an error that wraps *exec.ExitError and repeats the output.
//
// The program is $RISETEST_KUBECTL if that is set, or else the kubectl on PATH. Rise's own tests
// get the version that its go.mod pins in place of the one on PATH.
func (s *Server) Kubectl(t testing.TB, stdin string, args ...string) (output string, err error) {
	t.Helper()
	program, err := kubectlPath()
	if err != nil {
		t.Fatalf("risetest: find kubectl: %v", err)
	}
	// Not t.Context(), which has ended by the time cleanups run.
	cmd := exec.Command(program, args...) //nolint:noctx // kubectl ends when the server does
	cmd.Env = append(os.Environ(), "KUBECONFIG="+s.Kubeconfig, "KUBECACHEDIR="+filepath.Join(s.dir, "cache"), "KUBERC=off")
	cmd.Stdin = strings.NewReader(stdin)
	combined, err := cmd.CombinedOutput()
	if err != nil {
		err = fmt.Errorf("kubectl %s: %w\n%s", strings.Join(args, " "), err, combined)
	}
	return string(combined), err
}

func kubectlPath() (string, error) {
	if path := os.Getenv(kubectlVariable); path != "" {
		return path, nil
	}
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Path == riseModule {
		return pinnedKubectl()
	}
	return exec.LookPath("kubectl")
}

// packageDir is where `go test` starts a test binary, whatever t.Chdir does later.
var packageDir, _ = os.Getwd()

// pinnedKubectl has the go command build kubectl into its cache, and say where.
var pinnedKubectl = sync.OnceValues(func() (string, error) {
	var diagnostics strings.Builder
	cmd := exec.Command("go", "tool", "-n", "kubectl")
	cmd.Dir, cmd.Stderr = packageDir, &diagnostics
	path, err := cmd.Output()
	if err != nil {
		return "", errors.Join(err, errors.New(diagnostics.String()))
	}
	return strings.TrimSpace(string(path)), nil
})
