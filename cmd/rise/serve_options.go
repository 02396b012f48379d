package main

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"

	"github.com/spf13/pflag"
	"k8s.io/apimachinery/pkg/util/validation"

	"rise.dev/rise/modules/apiserver"
)

// The entries of the data folder.
const (
	authorityFile  = "ca.pem"
	anchorFile     = "ca.crt"
	defaultKeyFile = "master.key"
	kubeconfigFile = "kubeconfig"
	postgresFolder = "postgres"
)

// databaseURLPattern admits only URLs in which it is plain where the password ends. The driver
// quotes a URL in its errors, and can mask the password in no other.
var databaseURLPattern = regexp.MustCompile(`^postgres(ql)?://` +
	`([^@/?\s]*@)?` + // user and password
	`((\[[^\]@]*\]|[^@/?:,\s]*)(:\d+)?,?)*` + // hosts and ports
	`(/[^@?\s]*)?` + // database
	`(\?[\w.]+=[^@&\s]*(&[\w.]+=[^@&\s]*)*)?$`)

type serveOptions struct {
	dataDir     string
	listen      string
	databaseURL string
	keyFile     string
	tlsCertFile string
	tlsKeyFile  string
	tlsSANs     []string
	publicURL   string
	logLevel    slog.Level
	webhooks    apiserver.WebhookConfig
	access      accessOptions
	records     recordOptions
}

func (o *serveOptions) addFlags(flags *pflag.FlagSet) {
	flags.StringVar(&o.dataDir, "data-dir", "~/.rise", "`folder` for the kubeconfig, the keys and the private database")
	flags.StringVar(&o.listen, "listen", "127.0.0.1:7443", "`host:port` to serve HTTPS on; port 0 picks a free one")
	flags.StringVar(&o.databaseURL, "database-url", "", "`URL` of a PostgreSQL database (default: a private server in the data folder)")
	flags.StringVar(&o.keyFile, "key-file", "", "`file` with the key that protects secrets at rest, made if missing (default: "+defaultKeyFile+" in the data folder)")
	flags.StringVar(&o.tlsCertFile, "tls-cert-file", "", "PEM `file` with the certificate chain to serve (default: issued by a CA in the data folder)")
	flags.StringVar(&o.tlsKeyFile, "tls-key-file", "", "PEM `file` with the key of --tls-cert-file")
	flags.StringSliceVar(&o.tlsSANs, "tls-san", nil, "further DNS `name` or IP address for the issued certificate; repeatable")
	flags.StringVar(&o.publicURL, "public-url", "", "https `URL` at which clients reach Rise (default: the listening address)")
	flags.StringSliceVar(&o.webhooks.Services, "webhook-service", nil, "`NAMESPACE/NAME[:PORT]=HOST:PORT`, the address of a Service that a webhook names; repeatable")
	o.access.addFlags(flags)
	o.records.addFlags(flags)
	flags.TextVar(&o.logLevel, "log-level", slog.LevelInfo, "lowest `level` to log: debug, info, warn or error")
}

// complete checks the options and makes their paths absolute, before anything is written.
func (o *serveOptions) complete() error {
	switch {
	case o.dataDir == "":
		return errors.New("--data-dir is empty")
	case (o.tlsCertFile == "") != (o.tlsKeyFile == ""):
		return errors.New("--tls-cert-file and --tls-key-file go together")
	case o.tlsCertFile != "" && len(o.tlsSANs) > 0:
		return errors.New("--tls-san adds names to the certificate that Rise issues, so it cannot go with --tls-cert-file")
	}
	if _, port, err := net.SplitHostPort(o.listen); err != nil || port == "" {
		return fmt.Errorf("--listen %q is not of the form host:port", o.listen)
	}
	if o.databaseURL = strings.TrimSpace(o.databaseURL); o.databaseURL != "" {
		if _, err := url.PathUnescape(o.databaseURL); err != nil || !databaseURLPattern.MatchString(o.databaseURL) {
			return errors.New("--database-url is not of the form postgres://user:password@host:port/database?option=value, " +
				"with any space or @ / ? & % inside a part percent-encoded")
		}
	}
	for i, name := range o.tlsSANs {
		if o.tlsSANs[i] = strings.ToLower(strings.TrimSpace(name)); !isHost(strings.TrimPrefix(o.tlsSANs[i], "*.")) {
			return fmt.Errorf("--tls-san %q is neither a DNS name nor an IP address", name)
		}
	}
	if o.publicURL != "" {
		o.publicURL = strings.TrimSuffix(o.publicURL, "/")
		if u, err := url.Parse(o.publicURL); err != nil || o.publicURL != "https://"+u.Host || !isHost(u.Hostname()) {
			return errors.New("--public-url is not of the form https://host or https://host:port")
		}
	}
	if err := o.webhooks.Validate(); err != nil {
		return fmt.Errorf("--webhook-service %w", err)
	}
	if err := errors.Join(o.access.complete(), o.records.complete(o.dataDir)); err != nil {
		return err
	}
	o.keyFile = cmp.Or(o.keyFile, filepath.Join(o.dataDir, defaultKeyFile))
	return errors.Join(resolvePath(&o.dataDir), resolvePath(&o.keyFile), resolvePath(&o.tlsCertFile), resolvePath(&o.tlsKeyFile))
}

func isHost(name string) bool {
	return net.ParseIP(name) != nil || len(validation.IsDNS1123Subdomain(strings.ToLower(name))) == 0
}

// resolvePath also expands a leading ~/, which no shell does in a config file or after an equals sign.
func resolvePath(path *string) (err error) {
	if *path == "" {
		return nil
	}
	if rest, ok := strings.CutPrefix(*path, "~/"); ok {
		home, err := os.UserHomeDir()
		if err != nil {
			return fmt.Errorf("find %s: %w", *path, err)
		}
		*path = filepath.Join(home, rest)
	}
	*path, err = filepath.Abs(*path)
	return err
}

func (o *serveOptions) inDataDir(name string) string { return filepath.Join(o.dataDir, name) }

// listenHost returns a host that reaches the listener: its own, or loopback if it listens everywhere.
func (o *serveOptions) listenHost() string {
	host, _, _ := net.SplitHostPort(o.listen)
	if host == "" || net.ParseIP(host).IsUnspecified() {
		return "127.0.0.1"
	}
	return host
}

// serverURL returns the URL for clients, given the port that the listener got.
func (o *serveOptions) serverURL(port int) (*url.URL, error) {
	if o.publicURL != "" {
		return url.Parse(o.publicURL)
	}
	return &url.URL{Scheme: "https", Host: net.JoinHostPort(o.listenHost(), strconv.Itoa(port))}, nil
}
