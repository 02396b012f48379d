package pki

import (
	"crypto/tls"
	"fmt"
	"os"
	"slices"
	"sync/atomic"
	"time"

	"rise.dev/rise/platform/files"
)

// renewalWindow is how long before its expiry an issued certificate is replaced.
const renewalWindow = leafLifetime / 3

// Identity is the certificate that a server presents. It is safe for concurrent use.
type Identity struct {
	current atomic.Pointer[tls.Certificate]
	// next returns the certificate to present from now on. At first, current is nil.
	next func(current *tls.Certificate, now time.Time) (*tls.Certificate, error)
}

// Identity returns certificates for loopback and the given DNS names and IP addresses.
func (a *Authority) Identity(hosts ...string) (*Identity, error) {
	hosts = slices.Concat(hosts, []string{"localhost", "127.0.0.1", "::1"})
	slices.Sort(hosts)
	hosts = slices.Compact(hosts)
	identity := &Identity{next: func(current *tls.Certificate, now time.Time) (*tls.Certificate, error) {
		if current != nil && current.Leaf.NotAfter.Sub(now) > renewalWindow {
			return current, nil
		}
		return a.issue(hosts, now)
	}}
	return identity, identity.Refresh(time.Now())
}

// IdentityFromFiles returns the certificate chain and the key in two PEM files.
func IdentityFromFiles(certFile, keyFile string) (*Identity, error) {
	identity := &Identity{next: func(*tls.Certificate, time.Time) (*tls.Certificate, error) {
		pair, err := loadPair(certFile, keyFile)
		if err != nil {
			return nil, fmt.Errorf("TLS certificate %s with key %s: %w", certFile, keyFile, err)
		}
		return &pair, nil
	}}
	return identity, identity.Refresh(time.Now())
}

func loadPair(certFile, keyFile string) (tls.Certificate, error) {
	var texts [2][]byte
	for i, path := range []string{certFile, keyFile} {
		content, err := os.ReadFile(path)
		if err != nil {
			return tls.Certificate{}, err
		}
		if texts[i], err = files.DecodeText(content); err != nil {
			return tls.Certificate{}, err
		}
	}
	return tls.X509KeyPair(texts[0], texts[1])
}

// Refresh renews an issued certificate that is near its expiry, or reads the files again.
// After an error the previous certificate stays in use.
func (i *Identity) Refresh(now time.Time) error {
	next, err := i.next(i.current.Load(), now)
	if err == nil {
		i.current.Store(next)
	}
	return err
}

// TLSConfig returns a server configuration that presents the current certificate.
func (i *Identity) TLSConfig() *tls.Config {
	return &tls.Config{
		MinVersion:     tls.VersionTLS12,
		GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) { return i.current.Load(), nil },
	}
}

// TrustAnchor returns, in PEM, the certificate for clients to trust: the last of the chain.
func (i *Identity) TrustAnchor() []byte {
	chain := i.current.Load().Certificate
	return encodeCertificate(chain[len(chain)-1])
}

// VerifyHostname returns an error if clients would refuse the certificate for host.
func (i *Identity) VerifyHostname(host string) error {
	return i.current.Load().Leaf.VerifyHostname(host)
}
