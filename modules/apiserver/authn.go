package apiserver

import (
	"cmp"
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"net/netip"
	"net/url"
	"time"

	"rise.dev/rise/modules/apiserver/internal/authn/grant"
	"rise.dev/rise/modules/apiserver/internal/authn/issuers"
	"rise.dev/rise/modules/apiserver/internal/authn/login"
	"rise.dev/rise/modules/apiserver/internal/httpapi"
)

// AuthConfig says how callers come by tokens.
type AuthConfig struct {
	// MaxTokenTTL (one hour) bounds the tokens of ServiceAccounts and Controllers.
	MaxTokenTTL time.Duration
	// OIDC is where people log in. Without an issuer there is no login.
	OIDC OIDCConfig
	// IssuerRoots verify the identity provider and the issuers of trust policies. Nil means the system's.
	IssuerRoots *x509.CertPool
	// PrivateNetworks are where, besides the Internet, the issuers of trust policies may be.
	PrivateNetworks []netip.Prefix
	// AllowedOrigins are the sites, besides the public URL, whose pages may call the API.
	AllowedOrigins []string
}

// OIDCConfig is Rise's registration at an identity provider. A public client has no secret.
type OIDCConfig struct{ Issuer, ClientID, ClientSecret string }

// Validate lets a program refuse a mistake before it starts anything.
func (c *AuthConfig) Validate() error {
	if _, err := login.ParseOrigins(c.AllowedOrigins...); err != nil {
		return fmt.Errorf("the allowed origin %w", err)
	}
	issuer, err := url.Parse(c.OIDC.Issuer)
	switch {
	case c.MaxTokenTTL != 0 && c.MaxTokenTTL < time.Second:
		return errors.New("the maximum token TTL is less than a second")
	case c.OIDC == OIDCConfig{}:
		return nil
	case c.OIDC.Issuer == "" || c.OIDC.ClientID == "":
		return errors.New("an identity provider needs both an issuer and a client ID")
	case err != nil || issuer.Scheme != "https" || issuer.Host == "":
		return errors.New("the OIDC issuer is not an https URL")
	}
	return nil
}

func (s *Server) setUpAuthentication() error {
	config := &s.config.Auth
	if err := config.Validate(); err != nil {
		return err
	}
	origins, err := login.ParseOrigins(append([]string{s.config.PublicURL}, config.AllowedOrigins...)...)
	if err != nil {
		return fmt.Errorf("the public URL %w", err)
	}
	s.authentication = httpapi.Authentication{Origins: origins, Grants: &grant.Endpoint{
		Pipeline: s.pipeline, Tokens: s.tokens, MaxLifetime: cmp.Or(config.MaxTokenTTL, time.Hour),
		Issuers: issuers.New(config.IssuerRoots, config.PrivateNetworks, s.config.Logger),
	}}
	if oidc := config.OIDC; oidc.Issuer != "" {
		s.authentication.Login = &login.Flow{
			Provider: login.NewProvider(oidc.Issuer, oidc.ClientID, oidc.ClientSecret, s.config.PublicURL, config.IssuerRoots),
			Pipeline: s.pipeline, Tokens: s.tokens, Origins: origins, Logger: s.config.Logger,
		}
	}
	return nil
}

// AdminToken is Server.AdminToken for a program that does not serve. Replicas may be running.
func AdminToken(ctx context.Context, config Config) (string, error) {
	config.visiting = true
	server, err := Open(ctx, config)
	if err != nil {
		return "", err
	}
	defer server.Close()
	return server.AdminToken() //nolint:contextcheck // one short read
}
