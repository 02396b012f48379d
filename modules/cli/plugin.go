package cli

import (
	"encoding/json"
	"os"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/oauth2"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clientauthv1 "k8s.io/client-go/pkg/apis/clientauthentication/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/auth/exec"
	"k8s.io/client-go/tools/clientcmd/api"

	"rise.dev/rise/platform/credential"
)

const (
	pluginCommand = "credential"
	keyVariable   = "RISE_PRIVATE_KEY"
	// renewalMargin keeps a token from expiring on its way to the server.
	renewalMargin = 30 * time.Second
)

// plugin has a client run the program, which is this one if empty, for its tokens.
func plugin(program string, args ...string) (_ *api.ExecConfig, err error) {
	if program == "" {
		program, err = os.Executable()
	}
	return &api.ExecConfig{
		APIVersion: clientauthv1.SchemeGroupVersion.String(), Command: program, Args: append([]string{pluginCommand}, args...),
		ProvideClusterInfo: true, InteractiveMode: api.NeverExecInteractiveMode,
	}, err
}

func credentialCommand() *cobra.Command {
	var noBrowser bool
	session := &cobra.Command{Use: "session CONTEXT", Short: "Print the session of a login, and log in again if it has expired", Args: cobra.ExactArgs(1)}
	session.Flags().BoolVar(&noBrowser, noBrowserFlag, false, noBrowserUsage)
	session.RunE = printToken(func(cmd *cobra.Command, server *rest.Config, args []string) (*oauth2.Token, error) {
		return cachedSession(cmd.Context(), server.Host, args[0], false, func() (*oauth2.Token, error) {
			return logIn(cmd.Context(), server, !noBrowser, cmd.ErrOrStderr())
		})
	})
	key := &cobra.Command{Use: "key SUBJECT AUDIENCE", Short: "Print a token for the key in $" + keyVariable, Args: cobra.ExactArgs(2)}
	key.RunE = printToken(func(cmd *cobra.Command, server *rest.Config, args []string) (*oauth2.Token, error) {
		identity, err := credential.ParseIdentity(args[0])
		if err != nil {
			return nil, err
		}
		return credential.Key(os.Getenv(keyVariable)).Token(cmd.Context(), server, identity, args[1])
	})
	cmd := &cobra.Command{Use: pluginCommand, Short: "The exec plugins of the kubeconfigs that Rise writes", Hidden: true}
	cmd.AddCommand(session, key)
	return cmd
}

func printToken(obtain func(*cobra.Command, *rest.Config, []string) (*oauth2.Token, error)) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		_, server, err := exec.LoadExecCredentialFromEnv()
		if err != nil {
			return err
		}
		token, err := obtain(cmd, server, args)
		if err != nil {
			return err
		}
		return json.NewEncoder(cmd.OutOrStdout()).Encode(clientauthv1.ExecCredential{
			TypeMeta: metav1.TypeMeta{APIVersion: clientauthv1.SchemeGroupVersion.String(), Kind: "ExecCredential"},
			Status: &clientauthv1.ExecCredentialStatus{
				Token: token.AccessToken, ExpirationTimestamp: new(metav1.NewTime(token.Expiry.Add(-min(renewalMargin, time.Until(token.Expiry)/2)))),
			},
		})
	}
}
