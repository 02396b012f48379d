package risetest_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/client-go/discovery"

	"rise.dev/rise/modules/apiserver"
	"rise.dev/rise/risetest"
)

const widget = "{apiVersion: example.com/v1, kind: Widget, metadata: {name: first}, size: 3}"

func servedKinds(t *testing.T, s *risetest.Server) []string {
	t.Helper()
	_, lists, err := discovery.NewDiscoveryClientForConfigOrDie(s.Config).ServerGroupsAndResources()
	require.NoError(t, err)
	var kinds []string
	for _, list := range lists {
		for _, resource := range list.APIResources {
			kinds = append(kinds, resource.Kind)
		}
	}
	return kinds
}

func TestServersAreSeparate(t *testing.T) {
	t.Parallel()
	with, without := risetest.Start(t, risetest.WithCRDs("testdata")), risetest.Start(t)
	assert.Contains(t, servedKinds(t, with), "Widget")
	assert.NotContains(t, servedKinds(t, without), "Widget")
}

func TestReplicasShareDataAndTokens(t *testing.T) {
	t.Parallel()
	first := risetest.Start(t, risetest.WithCRDs("testdata/widgets.yaml"))
	_, err := first.Kubectl(t, "---\n"+widget, "create", "--validate=false", "-f", "-")
	require.NoError(t, err)

	second := first.Replica(t, risetest.WithConfig(func(cfg *apiserver.Config) {
		assert.Equal(t, first.URL, cfg.PublicURL)
	}))
	first.Stop()
	_, err = discovery.NewDiscoveryClientForConfigOrDie(first.Config).ServerVersion()
	require.Error(t, err)

	output, err := second.Kubectl(t, "", "get", "widget/first", "-o=jsonpath={.size}", "--token", first.Config.BearerToken)
	require.NoError(t, err)
	assert.Equal(t, "3", output)
}

func TestKubectl(t *testing.T) {
	t.Parallel()
	s := risetest.Start(t)

	pinned, err := exec.CommandContext(t.Context(), "go", "list", "-m", "-f={{.Version}}", "k8s.io/kubectl").Output()
	require.NoError(t, err)
	output, err := s.Kubectl(t, "", "version", "--client")
	require.NoError(t, err)
	assert.Contains(t, output, "Client Version: v1"+strings.TrimPrefix(string(pinned), "v0"))

	output, err = s.Kubectl(t, "", "get", "namespace", "missing")
	require.ErrorAs(t, err, new(*exec.ExitError))
	assert.Contains(t, output, `namespaces "missing" not found`)
}

func TestWithoutATest(t *testing.T) {
	t.Parallel()
	s, err := risetest.New(t.Context())
	require.NoError(t, err)
	assert.Contains(t, servedKinds(t, s), "Namespace")
	require.NoError(t, s.Close())
	assert.NoFileExists(t, s.Kubeconfig)

	_, err = risetest.New(t.Context(), risetest.WithCRDs("missing"))
	require.ErrorIs(t, err, os.ErrNotExist)
}

func TestInstallCRDs(t *testing.T) {
	t.Parallel()
	s := risetest.Start(t)
	widgets, err := os.ReadFile("testdata/widgets.yaml")
	require.NoError(t, err)
	definition := func(plural, kind string) string {
		return strings.NewReplacer("widgets", plural, "Widget", kind).Replace(string(widgets))
	}
	install := func(content string) error {
		dir := t.TempDir()
		require.NoError(t, os.WriteFile(filepath.Join(dir, "crds.yml"), []byte(content), 0o600))
		require.NoError(t, os.WriteFile(filepath.Join(dir, "README.md"), []byte("not: [yaml"), 0o600))
		return s.InstallCRDs(t.Context(), dir)
	}

	messy := "\ufeff---\n# blank\n---\nresources: []\n---\n" + definition("bolts", "Bolt") + "---\n" + definition("nuts", "Nut") + "---\n"
	require.NoError(t, install(strings.ReplaceAll(messy, "\n", "\r\n")))
	require.NoError(t, install("kind: List\nitems:\n- "+strings.ReplaceAll(definition("gears", "Gear"), "\n", "\n  ")))
	assert.Subset(t, servedKinds(t, s), []string{"Bolt", "Nut", "Gear"})

	require.ErrorContains(t, install("resources: []"), "holds no CustomResourceDefinition")
	require.ErrorContains(t, install("a: [b"), "crds.yml")
	require.ErrorContains(t, install(definition("screws", "Bolt")), "names are not accepted")
}

func BenchmarkStart(b *testing.B) {
	risetest.Start(b)
	for b.Loop() {
		risetest.Start(b).Stop()
	}
}
