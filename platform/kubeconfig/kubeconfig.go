// Package kubeconfig writes self-contained kubeconfig files.
package kubeconfig

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"

	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/tools/clientcmd/api"

	"rise.dev/rise/platform/files"
)

// Access is what a client needs to reach a server. It has a Token, or a Plugin that gives tokens.
type Access struct {
	URL string
	// CA holds the certificates to trust, in PEM.
	CA     []byte
	Token  string
	Plugin *api.ExecConfig
	// Namespace is "default" if empty.
	Namespace string
}

// AddTo makes the access a config's current context. Its cluster and its user get the same name.
func (a Access) AddTo(config *api.Config, name string) {
	config.CurrentContext = name
	config.Contexts[name] = &api.Context{Cluster: name, AuthInfo: name, Namespace: cmp.Or(a.Namespace, "default")}
	config.Clusters[name] = &api.Cluster{Server: a.URL, CertificateAuthorityData: a.CA}
	config.AuthInfos[name] = &api.AuthInfo{Token: a.Token, Exec: a.Plugin}
}

func (a Access) encode() ([]byte, error) {
	config := api.NewConfig()
	a.AddTo(config, "rise")
	return clientcmd.Write(*config)
}

// Write replaces the file at path, with mode 600. Its one context is "rise".
func Write(path string, access Access) error {
	content, err := access.encode()
	if err == nil {
		err = files.Replace(path, content)
	}
	if err != nil {
		return fmt.Errorf("write %s: %w", path, err)
	}
	return nil
}

// Emit writes to a new file with mode 600, or to out if path is empty. It never replaces a file.
func Emit(out io.Writer, path string, access Access) error {
	content, err := access.encode()
	if err != nil {
		return err
	}
	if path == "" {
		_, err = out.Write(content)
		return err
	}
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	_, err = file.Write(content)
	return errors.Join(err, file.Close())
}
