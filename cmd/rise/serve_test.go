package main

import (
	"crypto/rand"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"github.com/spf13/pflag"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/client-go/tools/clientcmd"
)

func parseOptions(args ...string) (*serveOptions, error) {
	var o serveOptions
	flags := pflag.NewFlagSet("serve", pflag.ContinueOnError)
	o.addFlags(flags)
	if err := flags.Parse(args); err != nil {
		return nil, err
	}
	return &o, o.complete()
}

func TestDefaults(t *testing.T) {
	home := t.TempDir()
	t.Setenv("HOME", home)
	o, err := parseOptions()
	require.NoError(t, err)
	assert.Equal(t, "127.0.0.1:7443", o.listen)
	assert.Equal(t, filepath.Join(home, ".rise"), o.dataDir)
	assert.Equal(t, filepath.Join(home, ".rise", "master.key"), o.keyFile)
}

func TestBadOptions(t *testing.T) {
	for arg, want := range map[string]string{
		"--data-dir=":                        "--data-dir is empty",
		"--listen=7443":                      "host:port",
		"--listen=localhost:":                "host:port",
		"--tls-cert-file=a":                  "go together",
		"--tls-key-file=a":                   "go together",
		"--tls-san=https://example.com":      "neither a DNS name nor an IP address",
		"--public-url=http://example.com":    "https://host",
		"--public-url=example.com":           "https://host",
		"--public-url=https://example.com/a": "https://host",
		"--public-url=https://:443":          "https://host",
		"--oidc-issuer=https://example.com":  "client ID",
		"--operator-identity=alice":          "ISSUER#SUBJECT",
		"--trust-private-network=10.0.0.1":   "10.0.0.0/8",
		"--allowed-origin=*":                 "https://host",
		"--history-bytes=0":                  "positive",
		"--log-level=loud":                   "--log-level",
	} {
		_, err := parseOptions("--data-dir=data", arg)
		require.ErrorContains(t, err, want, arg)
	}
}

func TestDatabaseURLsThatAreAccepted(t *testing.T) {
	for _, url := range []string{
		"postgres://",
		"postgresql://rise:p%40ss:w&rd@db.example.com:5432/rise?sslmode=verify-full&options=-c%20search_path%3Drise",
		"postgres://rise@a:1,[::1]:2,b/rise?target_session_attrs=read-write\n",
		"postgres:///rise?host=/run/postgresql",
		"postgres://%2Frun%2Fpostgresql/rise",
	} {
		_, err := parseOptions("--data-dir=data", "--database-url", url)
		require.NoError(t, err, url)
	}
}

func TestCertificateCoversTheServerURL(t *testing.T) {
	for arg, want := range map[string]string{
		"--listen=:0":                            "https://127.0.0.1:7",
		"--listen=0.0.0.0:0":                     "https://127.0.0.1:7",
		"--listen=[::1]:0":                       "https://[::1]:7",
		"--listen=192.0.2.1:0":                   "https://192.0.2.1:7",
		"--public-url=https://rise.example.com/": "https://rise.example.com",
	} {
		o, err := parseOptions("--data-dir", t.TempDir(), "--tls-san=a.example.com, *.b.example.com", arg)
		require.NoError(t, err)
		serverURL, err := o.serverURL(7)
		require.NoError(t, err)
		assert.Equal(t, want, serverURL.String())

		identity, err := loadIdentity(o, serverURL.Hostname())
		require.NoError(t, err)
		for _, host := range []string{serverURL.Hostname(), "a.example.com", "any.b.example.com"} {
			require.NoError(t, identity.VerifyHostname(host))
		}
	}
}

func TestKubeconfigGetsANewTokenDaily(t *testing.T) {
	o := &serveOptions{dataDir: t.TempDir()}
	identity, err := loadIdentity(o, "localhost")
	require.NoError(t, err)
	c := credentials{dir: o.dataDir, url: "https://localhost", identity: identity, newToken: func() (string, error) { return rand.Text(), nil }}
	tokenAfter := func(elapsed time.Duration) string {
		require.NoError(t, c.refresh(time.Now().Add(elapsed)))
		config, err := clientcmd.BuildConfigFromFlags("", c.kubeconfigPath())
		require.NoError(t, err)
		return config.BearerToken
	}

	first := tokenAfter(0)
	assert.Equal(t, first, tokenAfter(23*time.Hour))
	assert.NotEqual(t, first, tokenAfter(25*time.Hour))
}

func TestShellReadsQuotedPathsBack(t *testing.T) {
	for _, path := range []string{"/plain/path", "/my data/it's", "/$HOME/`id`;\n*"} {
		output, err := exec.CommandContext(t.Context(), "sh", "-c", "printf %s "+shellQuote(path)).Output()
		require.NoError(t, err)
		assert.Equal(t, path, string(output))
	}
}
