// Package kubeconfig writes self-contained kubeconfig files.
package kubeconfig

import (
	"fmt"

	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/tools/clientcmd/api"

	"rise.dev/rise/platform/files"
)

// Access is what a client needs to reach a server.
type Access struct {
	URL string
	// CA holds the certificates to trust, in PEM.
	CA    []byte
	Token string
}

// Write replaces the file at path, with mode 600. Its one context is "rise", in namespace "default".
func Write(path string, access Access) error {
	const name = "rise"
	content, err := clientcmd.Write(api.Config{
		CurrentContext: name,
		Contexts:       map[string]*api.Context{name: {Cluster: name, AuthInfo: name, Namespace: "default"}},
		Clusters:       map[string]*api.Cluster{name: {Server: access.URL, CertificateAuthorityData: access.CA}},
		AuthInfos:      map[string]*api.AuthInfo{name: {Token: access.Token}},
	})
	if err == nil {
		err = files.Replace(path, content)
	}
	if err != nil {
		return fmt.Errorf("write %s: %w", path, err)
	}
	return nil
}
