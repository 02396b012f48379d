package e2e_test

import (
	"bufio"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/client-go/tools/clientcmd"
)

func TestTheCLI(t *testing.T) {
	s, dir := startLoginSite(t), t.TempDir()
	in := func(name string) string { return filepath.Join(dir, name) }
	built, err := exec.CommandContext(t.Context(), "go", "build", "-o", in("rise"), "rise.dev/rise/cmd/rise").CombinedOutput()
	require.NoError(t, err, "%s", built)
	command := func(args ...string) *exec.Cmd {
		cmd := exec.CommandContext(t.Context(), in("rise"), args...)
		cmd.Env = append(os.Environ(), "HOME="+dir, "XDG_CACHE_HOME="+in("cache"), "KUBECONFIG="+s.server.Kubeconfig)
		return cmd
	}
	rise := func(t *testing.T, args ...string) string {
		t.Helper()
		output, err := command(args...).CombinedOutput()
		require.NoError(t, err, "%s", output)
		return string(output)
	}
	whoami := func(t *testing.T, file string) (string, error) {
		t.Helper()
		return s.server.Kubectl(t, "", "--kubeconfig", file, "auth", "whoami", "-o", "jsonpath={.status.userInfo.username}")
	}
	s.robot("acme", "ci")

	t.Run("a key's kubeconfig works until its policy goes", func(t *testing.T) {
		rise(t, "kubeconfig", "serviceaccount", "ci", "-n", "acme", "-o", in("ci"))
		require.Error(t, command("kubeconfig", "serviceaccount", "ci", "-n", "acme", "-o", in("ci")).Run(), "the file exists")
		policies := s.get(ciPolicies).names()
		require.Len(t, policies, 1)
		name, err := whoami(t, in("ci"))
		require.NoError(t, err)
		assert.Equal(t, "system:serviceaccount:acme:ci", name)
		s.delete(ciPolicies + "/" + policies[0])
		_, err = whoami(t, in("ci"))
		require.ErrorContains(t, err, "Unauthorized")

		s.controller("dns")
		rise(t, "kubeconfig", "controller", "dns", "-o", in("dns"))
		name, err = whoami(t, in("dns"))
		require.NoError(t, err)
		assert.Equal(t, "controller:dns", name)
	})
	t.Run("admin's kubeconfig comes from the data folder, running or not", func(t *testing.T) {
		serve := command("serve", "--data-dir", in("data"), "--listen", "127.0.0.1:0")
		serve.Cancel = func() error { return serve.Process.Signal(os.Interrupt) }
		require.NoError(t, serve.Start())
		require.Eventually(t, func() bool { _, err := os.Stat(in("data/kubeconfig")); return err == nil }, patience, 10*time.Millisecond)
		rise(t, "kubeconfig", "--data-dir", in("data"), "-o", in("admin"))
		name, err := whoami(t, in("admin"))
		require.NoError(t, err)
		assert.Equal(t, "admin", name)
		require.NoError(t, errors.Join(serve.Cancel(), serve.Wait()))
		assert.Contains(t, rise(t, "kubeconfig", "--data-dir", in("data")), "token: ey")

		for _, file := range []string{"admin", "data/audit.log"} {
			info, err := os.Stat(in(file))
			require.NoError(t, err)
			assert.Equal(t, os.FileMode(0o600), info.Mode(), file)
			assert.Positive(t, info.Size(), file)
		}
	})
	t.Run("explain names the binding", func(t *testing.T) {
		binding := s.grant("acme", "serviceaccount:acme/ci", "", allow("get", widgetKind), deny("delete", widgetKind))
		explain := func(verb string) string {
			return rise(t, "access", "explain", verb, "widget/a", "-n", "acme--web", "--as", "serviceaccount:acme/ci")
		}
		assert.Regexp(t, `^yes: allowed by RoleBinding\S* "`+binding, explain("get"))
		assert.Regexp(t, `^no: denied by RoleBinding\S* "`+binding, explain("delete"))
		assert.Equal(t, "no: no binding allows it\n", explain("update"))
		assert.Regexp(t, "^yes", rise(t, "access", "explain", "create", "ns"))
	})
	t.Run("login adds a context and keeps the rest", func(t *testing.T) {
		before, err := clientcmd.LoadFromFile(s.server.Kubeconfig)
		require.NoError(t, err)
		require.NoError(t, clientcmd.WriteToFile(*before, in("own")))
		require.NoError(t, os.WriteFile(in("ca"), s.server.Config.CAData, 0o600))
		args := []string{"login", s.url, "--no-browser", "--kubeconfig", in("own"), "--certificate-authority", in("ca")}
		refused, _ := command(append(args, "--context", "rise")...).CombinedOutput()
		assert.Contains(t, string(refused), "for something else")
		s.runInBrowser(t, command(args...))

		after, err := clientcmd.LoadFromFile(in("own"))
		require.NoError(t, err)
		assert.Equal(t, before.AuthInfos["rise"].Token, after.AuthInfos["rise"].Token)
		assert.Len(t, after.Contexts, 2)

		// Without its cache the plugin logs in again, and then needs no browser.
		require.NoError(t, os.RemoveAll(in("cache")))
		explain := []string{"access", "explain", "get", "ns", "--kubeconfig", in("own")}
		s.runInBrowser(t, command(explain...))
		assert.Regexp(t, "^yes", rise(t, explain...))

		plugin := after.AuthInfos[after.CurrentContext].Exec
		plugin.Command, plugin.Args = "env", append([]string{"HOME=" + dir, "XDG_CACHE_HOME=" + in("cache"), plugin.Command}, plugin.Args...)
		require.NoError(t, clientcmd.WriteToFile(*after, in("own")))
		name, err := whoami(t, in("own"))
		require.NoError(t, err)
		assert.Regexp(t, "^u-", name)
	})
}

// runInBrowser runs a command, and logs in at the address that it prints.
func (s loginSite) runInBrowser(t *testing.T, cmd *exec.Cmd) {
	t.Helper()
	messages, err := cmd.StderrPipe()
	require.NoError(t, err)
	require.NoError(t, cmd.Start())
	var said []string
	for scanner := bufio.NewScanner(messages); scanner.Scan(); {
		said = append(said, scanner.Text())
		if path, ok := strings.CutPrefix(scanner.Text(), "  "+s.url); ok {
			browser := s.browser()
			browser.t = t
			browser.url = browser.expect(302, "GET", s.signIn(browser, path), "").header.Get("Location")
			browser.get("")
		}
	}
	require.NoError(t, cmd.Wait(), said)
	require.NotEmpty(t, said)
}
