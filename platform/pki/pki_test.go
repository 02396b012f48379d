package pki

import (
	"crypto/x509"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// verify checks the presented certificate as a client that trusts anchor would.
func verify(t *testing.T, identity *Identity, anchor []byte, host string, now time.Time) error {
	t.Helper()
	roots := x509.NewCertPool()
	require.True(t, roots.AppendCertsFromPEM(anchor))
	presented, err := identity.TLSConfig().GetCertificate(nil)
	require.NoError(t, err)
	_, err = presented.Leaf.Verify(x509.VerifyOptions{Roots: roots, DNSName: host, CurrentTime: now})
	return err
}

func storedIdentity(t *testing.T, path string, hosts ...string) *Identity {
	t.Helper()
	authority, err := LoadOrCreateAuthority(path)
	require.NoError(t, err)
	identity, err := authority.Identity(hosts...)
	require.NoError(t, err)
	return identity
}

func TestClientsKeepTrustingAfterARestart(t *testing.T) {
	path := filepath.Join(t.TempDir(), "ca.pem")
	anchor := storedIdentity(t, path).TrustAnchor()
	identity := storedIdentity(t, path, "rise.example.com", "192.0.2.1")

	for _, host := range []string{"localhost", "127.0.0.1", "::1", "rise.example.com", "192.0.2.1"} {
		require.NoError(t, verify(t, identity, anchor, host, time.Now()))
	}
	require.Error(t, verify(t, identity, anchor, "other.example.com", time.Now()))
}

func TestCertificateIsRenewedBeforeItExpires(t *testing.T) {
	identity := storedIdentity(t, filepath.Join(t.TempDir(), "ca.pem"))
	anchor, serials := identity.TrustAnchor(), map[string]bool{}
	for day := range 365 {
		now := time.Now().AddDate(0, 0, day)
		require.NoError(t, identity.Refresh(now))
		require.NoError(t, verify(t, identity, anchor, "localhost", now.AddDate(0, 0, 28)))
		serials[identity.current.Load().Leaf.SerialNumber.String()] = true
	}
	assert.Len(t, serials, 7)
}

func TestDamagedAuthorityIsReported(t *testing.T) {
	path := filepath.Join(t.TempDir(), "ca.pem")
	require.NoError(t, os.WriteFile(path, []byte("text"), 0o600))
	_, err := LoadOrCreateAuthority(path)
	require.ErrorContains(t, err, path)
}

func TestFilesAreReadAgain(t *testing.T) {
	dir := t.TempDir()
	path := filepath.Join(dir, "pair.pem")
	writePair := func(host string) {
		content, err := encodePair(storedIdentity(t, filepath.Join(dir, "ca.pem"), host).current.Load())
		require.NoError(t, err)
		require.NoError(t, os.WriteFile(path, append([]byte("\ufeff"), content...), 0o600))
	}
	writePair("old.example.com")
	identity, err := IdentityFromFiles(path, path)
	require.NoError(t, err)

	require.NoError(t, os.WriteFile(path, []byte("half written"), 0o600))
	require.ErrorContains(t, identity.Refresh(time.Now()), path)
	require.NoError(t, verify(t, identity, identity.TrustAnchor(), "old.example.com", time.Now()))

	writePair("new.example.com")
	require.NoError(t, identity.Refresh(time.Now()))
	require.NoError(t, verify(t, identity, identity.TrustAnchor(), "new.example.com", time.Now()))
}
