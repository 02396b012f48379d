// Package cli has the commands that are clients of the API.
package cli

import (
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"k8s.io/client-go/tools/clientcmd"
)

// Commands returns those that go at the top level.
func Commands() []*cobra.Command {
	access := &cobra.Command{Use: "access", Short: "Ask about access"}
	access.AddCommand(explainCommand())
	return []*cobra.Command{loginCommand(), access, credentialCommand()}
}

// connection adds kubectl's flags for choosing a server and a namespace.
func connection(flags *pflag.FlagSet) clientcmd.ClientConfig {
	rules, overrides := clientcmd.NewDefaultClientConfigLoadingRules(), new(clientcmd.ConfigOverrides)
	flags.StringVar(&rules.ExplicitPath, "kubeconfig", "", "kubeconfig `file` to use (default: as kubectl)")
	flags.StringVar(&overrides.CurrentContext, "context", "", "`name` of the context to use")
	flags.StringVarP(&overrides.Context.Namespace, "namespace", "n", "", "`namespace` (default: the context's)")
	return clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules, overrides)
}
