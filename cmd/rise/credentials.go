package main

import (
	"bytes"
	"context"
	"errors"
	"log/slog"
	"path/filepath"
	"time"

	"rise.dev/rise/platform/files"
	"rise.dev/rise/platform/kubeconfig"
	"rise.dev/rise/platform/pki"
)

const (
	refreshInterval = time.Minute
	// tokenRenewalAge leaves any copy of the kubeconfig nearly all of its token's 30 days.
	tokenRenewalAge = 24 * time.Hour
)

func loadIdentity(o *serveOptions, publicHost string) (*pki.Identity, error) {
	if o.tlsCertFile != "" {
		return pki.IdentityFromFiles(o.tlsCertFile, o.tlsKeyFile)
	}
	authority, err := pki.LoadOrCreateAuthority(o.inDataDir(authorityFile))
	if err != nil {
		return nil, err
	}
	return authority.Identity(append([]string{publicHost, o.listenHost()}, o.tlsSANs...)...)
}

// credentials keeps the server's certificate and the administrator's kubeconfig from expiring.
type credentials struct {
	dir      string
	url      string
	identity *pki.Identity
	newToken func() (string, error)

	writtenAt     time.Time
	writtenAnchor []byte
}

func (c *credentials) kubeconfigPath() string { return filepath.Join(c.dir, kubeconfigFile) }

func (c *credentials) keepFresh(ctx context.Context, logger *slog.Logger) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-time.After(refreshInterval):
		}
		if err := c.refresh(time.Now()); err != nil {
			logger.ErrorContext(ctx, "Cannot renew the credentials; trying again in a minute", "error", err)
		}
	}
}

func (c *credentials) refresh(now time.Time) error {
	// The wall clock, unlike the monotonic one, also runs while a laptop sleeps.
	now = now.Round(0)
	certificateErr := c.identity.Refresh(now)
	return errors.Join(certificateErr, c.writeIfStale(now))
}

func (c *credentials) writeIfStale(now time.Time) error {
	anchor := c.identity.TrustAnchor()
	if bytes.Equal(anchor, c.writtenAnchor) && now.Sub(c.writtenAt) < tokenRenewalAge {
		return nil
	}
	token, err := c.newToken()
	if err != nil {
		return err
	}
	if err := files.Replace(filepath.Join(c.dir, anchorFile), anchor); err != nil {
		return err
	}
	if err := kubeconfig.Write(c.kubeconfigPath(), kubeconfig.Access{URL: c.url, CA: anchor, Token: token}); err != nil {
		return err
	}
	c.writtenAt, c.writtenAnchor = now, anchor
	return nil
}
