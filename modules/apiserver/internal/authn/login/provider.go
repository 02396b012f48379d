package login

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/coreos/go-oidc/v3/oidc"
	"golang.org/x/oauth2"
	utilnet "k8s.io/apimachinery/pkg/util/net"

	"rise.dev/rise/platform/api/v1alpha1"
)

const providerTimeout = 15 * time.Second

// Provider is the OIDC provider at which people log in. It is discovered on first use, so that Rise starts while it is down.
type Provider struct {
	issuer     string
	oauth      oauth2.Config
	client     *http.Client
	discovered atomic.Pointer[discovered]
}

type discovered struct {
	*oidc.Provider

	oauth    oauth2.Config
	verifier *oidc.IDTokenVerifier
}

// NewProvider trusts these roots, or the system's if nil.
func NewProvider(issuer, clientID, clientSecret, publicURL string, roots *x509.CertPool) *Provider {
	transport := utilnet.SetTransportDefaults(&http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots, MinVersion: tls.VersionTLS12}})
	return &Provider{
		issuer: issuer, client: &http.Client{Transport: transport, Timeout: providerTimeout},
		oauth: oauth2.Config{
			ClientID: clientID, ClientSecret: clientSecret, RedirectURL: publicURL + CallbackPath, Scopes: []string{oidc.ScopeOpenID, "profile", "email"},
		},
	}
}

var errProviderDown = errors.New("the identity provider cannot be reached")

func (p *Provider) discover(ctx context.Context) (*discovered, error) {
	if known := p.discovered.Load(); known != nil {
		return known, nil
	}
	provider, err := oidc.NewProvider(oidc.ClientContext(ctx, p.client), p.issuer)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", errProviderDown, err)
	}
	found := &discovered{Provider: provider, oauth: p.oauth, verifier: provider.Verifier(&oidc.Config{ClientID: p.oauth.ClientID})}
	found.oauth.Endpoint = provider.Endpoint()
	p.discovered.Store(found)
	return found, nil
}

func (p *Provider) authorizationURL(ctx context.Context, state string, a *attempt) (string, error) {
	provider, err := p.discover(ctx)
	if err != nil {
		return "", err
	}
	return provider.oauth.AuthCodeURL(state, oidc.Nonce(a.Nonce), oauth2.S256ChallengeOption(a.Verifier)), nil
}

// person is who has logged in.
type person struct {
	v1alpha1.Login

	// profile may ask the provider, so it is called only for a new User.
	profile func() profile
}

type profile struct {
	Name  string `json:"name"`
	Email string `json:"email"`
}

// redeem trades an attempt's code for a verified ID token.
func (p *Provider) redeem(ctx context.Context, a *attempt) (*person, error) {
	provider, err := p.discover(ctx)
	if err != nil {
		return nil, err
	}
	ctx = oidc.ClientContext(ctx, p.client)
	tokens, err := provider.oauth.Exchange(ctx, a.Code, oauth2.VerifierOption(a.Verifier))
	if answer, refused := errors.AsType[*oauth2.RetrieveError](err); refused && answer.Response.StatusCode < http.StatusInternalServerError {
		// Its description stays out, since it may quote the code.
		return nil, fmt.Errorf("%w (%.64q)", errCodeRefused, answer.ErrorCode)
	} else if err != nil {
		return nil, fmt.Errorf("%w: %w", errProviderDown, err)
	}
	text, _ := tokens.Extra("id_token").(string)
	id, err := provider.verifier.Verify(ctx, text)
	switch {
	case err != nil:
		return nil, fmt.Errorf("%w: %w", errBadIDToken, err)
	case id.Nonce != a.Nonce || id.Subject == "":
		return nil, fmt.Errorf("%w: it has another nonce, or no subject", errBadIDToken)
	}
	return &person{Login: v1alpha1.Login{Issuer: p.issuer, Subject: id.Subject}, profile: func() (found profile) {
		// A User needs neither a name nor an address, so failing to read them fails no login.
		if _ = id.Claims(&found); found.Name == "" || found.Email == "" {
			if info, err := provider.UserInfo(ctx, oauth2.StaticTokenSource(tokens)); err == nil && info.Subject == id.Subject {
				_ = info.Claims(&found)
			}
		}
		return found
	}}, nil
}
