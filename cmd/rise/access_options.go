package main

import (
	"crypto/x509"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"rise.dev/rise/modules/apiserver"
	"rise.dev/rise/platform/api/v1alpha1"
	"rise.dev/rise/platform/files"
)

// clientSecretVariable has no flag, which other users could see.
const clientSecretVariable = "RISE_OIDC_CLIENT_SECRET" //nolint:gosec // a name

// accessOptions say who gets in.
type accessOptions struct {
	secretFile, caFile      string
	operatorFlags, networks []string

	auth      apiserver.AuthConfig
	operators []v1alpha1.Login
}

func (o *accessOptions) addFlags(flags *pflag.FlagSet) {
	flags.StringVar(&o.auth.OIDC.Issuer, "oidc-issuer", "", "https `URL` of the identity provider at which people log in")
	flags.StringVar(&o.auth.OIDC.ClientID, "oidc-client-id", "", "Rise's client `ID` at the identity provider")
	flags.StringVar(&o.secretFile, "oidc-client-secret-file", "", "`file` with the client secret (default: $"+clientSecretVariable+")")
	flags.StringSliceVar(&o.operatorFlags, "operator-identity", nil, "`ISSUER#SUBJECT` of a login whose User is an operator; repeatable")
	flags.StringVar(&o.caFile, "issuer-ca-file", "", "PEM `file` with further CAs for the identity provider and the issuers of trust policies")
	flags.StringSliceVar(&o.networks, "trust-private-network", nil, "private `CIDR` in which the issuers of trust policies may be; repeatable")
	flags.StringSliceVar(&o.auth.AllowedOrigins, "allowed-origin", nil, "`origin` of a site whose pages may call the API; repeatable")
	flags.DurationVar(&o.auth.MaxTokenTTL, "max-token-ttl", time.Hour, "longest life of a ServiceAccount's or a Controller's token")
}

func (o *accessOptions) complete() error {
	for _, text := range o.operatorFlags {
		issuer, subject, _ := strings.Cut(strings.TrimSpace(text), "#")
		if issuer == "" || subject == "" {
			return fmt.Errorf("--operator-identity %q is not of the form ISSUER#SUBJECT", text)
		}
		o.operators = append(o.operators, v1alpha1.Login{Issuer: issuer, Subject: subject})
	}
	for _, text := range o.networks {
		network, err := netip.ParsePrefix(strings.TrimSpace(text))
		if err != nil {
			return fmt.Errorf("--trust-private-network %q is not of the form 10.0.0.0/8", text)
		}
		o.auth.PrivateNetworks = append(o.auth.PrivateNetworks, network)
	}
	if o.auth.MaxTokenTTL <= 0 {
		return errors.New("--max-token-ttl must be positive")
	}
	if err := errors.Join(resolvePath(&o.secretFile), resolvePath(&o.caFile), o.readSecret(), o.readRoots()); err != nil {
		return err
	}
	return o.auth.Validate()
}

func (o *accessOptions) readSecret() error {
	if o.secretFile == "" {
		o.auth.OIDC.ClientSecret = strings.TrimSpace(os.Getenv(clientSecretVariable))
		return nil
	}
	secret, err := files.ReadText(o.secretFile)
	if err != nil {
		return fmt.Errorf("--oidc-client-secret-file: %w", err)
	}
	if o.auth.OIDC.ClientSecret = strings.TrimSpace(string(secret)); o.auth.OIDC.ClientSecret == "" {
		return fmt.Errorf("--oidc-client-secret-file %s is empty", o.secretFile)
	}
	return nil
}

func (o *accessOptions) readRoots() error {
	if o.caFile == "" {
		return nil
	}
	text, err := files.ReadText(o.caFile)
	if err != nil {
		return fmt.Errorf("--issuer-ca-file: %w", err)
	}
	if o.auth.IssuerRoots, err = x509.SystemCertPool(); err == nil && !o.auth.IssuerRoots.AppendCertsFromPEM(text) {
		return fmt.Errorf("--issuer-ca-file %s holds no PEM certificate", o.caFile)
	}
	return err
}
