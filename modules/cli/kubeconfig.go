package cli

import (
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/tools/clientcmd/api"

	"rise.dev/rise/platform/api/v1alpha1"
	"rise.dev/rise/platform/credential"
	"rise.dev/rise/platform/kubeconfig"
)

// KubeconfigCommands returns the subcommands that write a self-renewing kubeconfig.
func KubeconfigCommands() []*cobra.Command {
	return []*cobra.Command{
		(&enrolment{kind: v1alpha1.KindServiceAccountTrustPolicy, plural: "serviceaccounttrustpolicies"}).command("serviceaccount"),
		(&enrolment{kind: v1alpha1.KindControllerTrustPolicy, plural: "controllertrustpolicies"}).command("controller"),
	}
}

// enrolment gives an identity a new key, through a trust policy of this kind.
type enrolment struct {
	kind, plural    string
	connection      clientcmd.ClientConfig
	output, program string
}

func (e *enrolment) command(noun string) *cobra.Command {
	cmd := &cobra.Command{
		Use: noun + " NAME", Short: "Write a kubeconfig that renews the tokens of a " + noun + " with a new key", Args: cobra.ExactArgs(1), RunE: e.run,
	}
	e.connection = connection(cmd.Flags())
	cmd.Flags().StringVarP(&e.output, "output", "o", "", "new `file` to write (default: standard output)")
	cmd.Flags().StringVar(&e.program, "command", "", "`path` of rise where the kubeconfig will be used (default: this program's)")
	return cmd
}

func (e *enrolment) run(cmd *cobra.Command, args []string) error {
	server, err := e.connection.ClientConfig()
	if err != nil {
		return err
	}
	identity, parent := credential.Identity{Name: args[0]}, args[0]
	if e.kind == v1alpha1.KindServiceAccountTrustPolicy {
		if identity.Namespace, _, err = e.connection.Namespace(); err != nil {
			return err
		}
		parent = identity.Namespace + "--" + identity.Name
	}
	key, publicKey, err := credential.NewKey()
	if err != nil {
		return err
	}
	client, err := dynamic.NewForConfig(server)
	if err != nil {
		return err
	}
	policies := client.Resource(v1alpha1.GroupVersion.WithResource(e.plural)).Namespace(parent)
	policy, err := policies.Create(cmd.Context(), &unstructured.Unstructured{Object: map[string]any{
		"apiVersion": v1alpha1.APIVersion, "kind": e.kind, "metadata": map[string]any{"generateName": "key-"}, "spec": map[string]any{"publicKey": publicKey},
	}}, metav1.CreateOptions{})
	if err != nil {
		return err
	}
	if err := e.write(cmd, server, identity, key); err != nil {
		return errors.Join(err, policies.Delete(context.WithoutCancel(cmd.Context()), policy.GetName(), metav1.DeleteOptions{}))
	}
	fmt.Fprintf(cmd.ErrOrStderr(), "The kubeconfig holds a private key. To revoke it: kubectl delete %s %s -n %s\n", e.plural, policy.GetName(), parent)
	return nil
}

// write tries the key before it hands it out.
func (e *enrolment) write(cmd *cobra.Command, server *rest.Config, identity credential.Identity, key credential.Key) error {
	issuer, err := credential.Discover(cmd.Context(), server)
	if err != nil {
		return err
	}
	if _, err := key.Token(cmd.Context(), server, identity, issuer.Issuer); err != nil {
		return err
	}
	if err := rest.LoadTLSFiles(server); err != nil {
		return err
	}
	access := kubeconfig.Access{URL: server.Host, CA: server.CAData, Namespace: identity.Namespace}
	if access.Plugin, err = plugin(e.program, "key", identity.Subject(), issuer.Issuer); err != nil {
		return err
	}
	access.Plugin.Env = []api.ExecEnvVar{{Name: keyVariable, Value: string(key)}}
	return kubeconfig.Emit(cmd.OutOrStdout(), e.output, access)
}
