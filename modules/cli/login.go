package cli

import (
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/oauth2"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/tools/clientcmd/api"

	"rise.dev/rise/platform/files"
	"rise.dev/rise/platform/kubeconfig"
)

const (
	noBrowserFlag  = "no-browser"
	noBrowserUsage = "only print the address to open"
)

type loginOptions struct {
	paths           *clientcmd.PathOptions
	context, caFile string
	noBrowser       bool
}

func loginCommand() *cobra.Command {
	o := loginOptions{paths: clientcmd.NewDefaultPathOptions()}
	cmd := &cobra.Command{
		Use: "login URL", Short: "Log in through a browser, and add a context to your kubeconfig", Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error { return o.run(cmd, strings.TrimSuffix(args[0], "/")) },
	}
	flags := cmd.Flags()
	flags.StringVar(&o.paths.LoadingRules.ExplicitPath, "kubeconfig", "", "kubeconfig `file` to change (default: as kubectl)")
	flags.StringVar(&o.context, "context", "", "`name` for the context (default: rise-HOST)")
	flags.StringVar(&o.caFile, "certificate-authority", "", "PEM `file` with the CA of the server (default: the system's)")
	flags.BoolVar(&o.noBrowser, noBrowserFlag, false, noBrowserUsage)
	return cmd
}

func (o *loginOptions) run(cmd *cobra.Command, server string) error {
	parsed, err := url.Parse(server)
	if err != nil || parsed.Host == "" || server != "https://"+parsed.Host {
		return errors.New("the URL is not of the form https://host or https://host:port")
	}
	name := cmp.Or(o.context, "rise-"+parsed.Host)
	access := kubeconfig.Access{URL: server}
	if o.caFile != "" {
		if access.CA, err = files.ReadText(o.caFile); err != nil {
			return err
		}
	}
	if access.Plugin, err = plugin("", "session", fmt.Sprintf("--%s=%t", noBrowserFlag, o.noBrowser), "--", name); err != nil {
		return err
	}
	if _, err := o.merged(name, &access); err != nil {
		return err
	}
	if _, err := cachedSession(cmd.Context(), server, name, true, func() (*oauth2.Token, error) {
		return logIn(cmd.Context(), &rest.Config{Host: server, TLSClientConfig: rest.TLSClientConfig{CAData: access.CA}}, !o.noBrowser, cmd.ErrOrStderr())
	}); err != nil {
		return err
	}
	config, err := o.merged(name, &access) // afresh, since a login takes minutes
	if err != nil {
		return err
	}
	// Paths stay absolute: beside the kubeconfig, the plugin's would become a bare name to look up in PATH.
	if err := clientcmd.ModifyConfig(o.paths, *config, false); err != nil {
		return err
	}
	fmt.Fprintf(cmd.OutOrStdout(), "Logged in. kubectl now uses the context %q.\n", name)
	return nil
}

// merged returns the user's kubeconfig with the access in it. It replaces only an earlier login to
// the same server, whose namespace and CA the access inherits.
func (o *loginOptions) merged(name string, access *kubeconfig.Access) (*api.Config, error) {
	config, err := o.paths.GetStartingConfig()
	if err != nil {
		return nil, err
	}
	context, cluster, user := config.Contexts[name], config.Clusters[name], config.AuthInfos[name]
	if context != nil && (context.Cluster != name || context.AuthInfo != name) || cluster != nil && cluster.Server != access.URL ||
		user != nil && (user.Exec == nil || !slices.Contains(user.Exec.Args, "session")) {
		return nil, fmt.Errorf("your kubeconfig uses the name %q for something else; choose another with --context", name)
	}
	if cluster != nil && access.CA == nil {
		access.CA = cluster.CertificateAuthorityData
	}
	access.AddTo(config, name)
	if context != nil {
		config.Contexts[name] = context
	}
	// An entry goes back to the file that it came from, where nothing shadows it.
	if cluster != nil {
		config.Clusters[name].LocationOfOrigin = cluster.LocationOfOrigin
	}
	if user != nil {
		config.AuthInfos[name].LocationOfOrigin = user.LocationOfOrigin
	}
	return config, nil
}
