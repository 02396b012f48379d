// Package pki supplies a server's TLS certificate, from a private authority or from the
// operator's files, and keeps it current.
package pki

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"fmt"
	"net"
	"time"

	"rise.dev/rise/platform/files"
)

const (
	authorityLifetime = 20 * 365 * 24 * time.Hour
	leafLifetime      = 90 * 24 * time.Hour
	// clockSkew backdates certificates for clients whose clocks run behind.
	clockSkew = time.Hour
)

// Authority is a private certificate authority with an ECDSA P-256 key.
type Authority struct{ pair *tls.Certificate }

// NewAuthority returns an authority that exists only in memory.
func NewAuthority() (*Authority, error) {
	pair, err := sign(&x509.Certificate{
		Subject:               pkix.Name{CommonName: "Rise CA " + rand.Text()[:8]},
		KeyUsage:              x509.KeyUsageCertSign,
		BasicConstraintsValid: true,
		IsCA:                  true,
		MaxPathLenZero:        true,
	}, nil, time.Now(), authorityLifetime)
	return &Authority{pair}, err
}

// LoadOrCreateAuthority returns the authority whose certificate and key are in the PEM file at
// path, which it makes with mode 600 if it is missing.
func LoadOrCreateAuthority(path string) (*Authority, error) {
	content, err := files.ReadOrCreate(path, func() ([]byte, error) {
		a, err := NewAuthority()
		if err != nil {
			return nil, err
		}
		return encodePair(a.pair)
	})
	if err != nil {
		return nil, fmt.Errorf("certificate authority %s: %w", path, err)
	}
	pair, err := tls.X509KeyPair(content, content)
	if err == nil && time.Now().After(pair.Leaf.NotAfter) {
		err = fmt.Errorf("it expired on %s", pair.Leaf.NotAfter.Format(time.DateOnly))
	}
	if err != nil {
		return nil, fmt.Errorf("certificate authority %s (delete it to get a new one): %w", path, err)
	}
	return &Authority{&pair}, nil
}

// issue returns a server certificate for the given DNS names and IP addresses, chained to a.
func (a *Authority) issue(hosts []string, now time.Time) (*tls.Certificate, error) {
	template := &x509.Certificate{
		Subject:     pkix.Name{CommonName: "rise"},
		KeyUsage:    x509.KeyUsageDigitalSignature,
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
	}
	for _, host := range hosts {
		if ip := net.ParseIP(host); ip != nil {
			template.IPAddresses = append(template.IPAddresses, ip)
		} else {
			template.DNSNames = append(template.DNSNames, host)
		}
	}
	pair, err := sign(template, a.pair, now, leafLifetime)
	if err != nil {
		return nil, fmt.Errorf("issue a certificate for %q: %w", hosts, err)
	}
	pair.Certificate = append(pair.Certificate, a.pair.Certificate...)
	return pair, nil
}

// sign makes a key and its certificate. Without an issuer the certificate signs itself.
func sign(template *x509.Certificate, issuer *tls.Certificate, now time.Time, lifetime time.Duration) (*tls.Certificate, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, err
	}
	if issuer == nil {
		issuer = &tls.Certificate{Leaf: template, PrivateKey: key}
	}
	template.NotBefore, template.NotAfter = now.Add(-clockSkew), now.Add(lifetime)
	der, err := x509.CreateCertificate(rand.Reader, template, issuer.Leaf, key.Public(), issuer.PrivateKey)
	if err != nil {
		return nil, err
	}
	leaf, err := x509.ParseCertificate(der)
	return &tls.Certificate{Certificate: [][]byte{der}, PrivateKey: key, Leaf: leaf}, err
}

func encodeCertificate(der []byte) []byte {
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der})
}

func encodePair(pair *tls.Certificate) ([]byte, error) {
	key, err := x509.MarshalPKCS8PrivateKey(pair.PrivateKey)
	return append(encodeCertificate(pair.Certificate[0]), pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})...), err
}
