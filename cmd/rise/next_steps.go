package main

import (
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
)

var shellSafe = regexp.MustCompile(`^[\w@%+=:,./-]+$`)

func printNextSteps(out io.Writer, url, kubeconfigPath string) {
	commands := []string{"export KUBECONFIG=" + shellQuote(kubeconfigPath)}
	if dir, ok := bundledKubectlDir(); ok {
		commands = append(commands, "export PATH="+shellQuote(dir)+`:"$PATH"`)
	}
	commands = append(commands, "kubectl api-resources", "kubectl create namespace acme")
	fmt.Fprintf(out, "\nRise is serving at %s. In another terminal:\n\n  %s\n\nCtrl-C stops it; the data is kept.\n", url, strings.Join(commands, "\n  "))
}

// bundledKubectlDir returns the folder of a kubectl that sits beside this program, as after
// `make run`, unless PATH already leads to it.
func bundledKubectlDir() (string, bool) {
	self, err := os.Executable()
	if err != nil {
		return "", false
	}
	bundled, err := exec.LookPath(filepath.Join(filepath.Dir(self), "kubectl"))
	onPath, _ := exec.LookPath("kubectl")
	return filepath.Dir(self), err == nil && bundled != onPath
}

func shellQuote(word string) string {
	if shellSafe.MatchString(word) {
		return word
	}
	return "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
}
