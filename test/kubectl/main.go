// Command kubectl is the unmodified kubectl of the k8s.io/kubectl version in go.mod.
// It lives in the main module so that it shares compiled packages with Rise.
package main

import (
	"runtime/debug"
	"strings"
	_ "unsafe" // for go:linkname

	"k8s.io/component-base/cli"
	"k8s.io/component-base/version"
	"k8s.io/kubectl/pkg/cmd"
	"k8s.io/kubectl/pkg/cmd/util"
)

// Kubernetes' release build sets this with a linker flag, which `go tool` cannot pass.
// `kubectl version` fails on its placeholder.
//
//go:linkname gitVersion k8s.io/component-base/version.gitVersion
var gitVersion string

func main() {
	util.CheckErr(stampVersion())
	util.CheckErr(cli.RunNoErrOutput(cmd.NewDefaultKubectlCommand()))
}

// stampVersion reports module version v0.N.P as Kubernetes release v1.N.P.
func stampVersion() error {
	if info, ok := debug.ReadBuildInfo(); ok {
		for _, module := range info.Deps {
			if module.Path == "k8s.io/kubectl" {
				gitVersion = strings.Replace(module.Version, "v0.", "v1.", 1)
			}
		}
	}
	return version.SetDynamicVersion(gitVersion)
}
