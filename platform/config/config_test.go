package config_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/spf13/cobra"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"rise.dev/rise/platform/config"
)

type settings struct {
	dataDir string
	port    int
	names   []string
}

func load(t *testing.T, file string, args ...string) (settings, error) {
	t.Helper()
	path := filepath.Join(t.TempDir(), "rise.yaml")
	require.NoError(t, os.WriteFile(path, []byte(file), 0o600))
	t.Setenv("RISE_CONFIG", path)

	var s settings
	cmd := &cobra.Command{Run: func(*cobra.Command, []string) {}, SilenceErrors: true, SilenceUsage: true}
	cmd.Flags().StringVar(&s.dataDir, "data-dir", "default", "")
	cmd.Flags().IntVar(&s.port, "port", 1, "")
	cmd.Flags().StringSliceVar(&s.names, "name", []string{"default"}, "")
	config.Bind(cmd)
	cmd.SetArgs(append([]string{}, args...))
	err := cmd.Execute()
	return s, err
}

func TestFlagBeatsVariableBeatsFile(t *testing.T) {
	const file = "data-dir: file\nport: 2\nname: [file]\n"
	t.Setenv("RISE_DATA_DIR", "variable")
	t.Setenv("RISE_NAME", "a,b")
	t.Setenv("RISE_PORT", "")

	got, err := load(t, file)
	require.NoError(t, err)
	assert.Equal(t, settings{"variable", 2, []string{"a", "b"}}, got)

	got, err = load(t, "", "--data-dir=flag", "--name=flag")
	require.NoError(t, err)
	assert.Equal(t, settings{"flag", 1, []string{"flag"}}, got)
}

func TestFileAsPeopleSaveIt(t *testing.T) {
	for name, file := range map[string]string{
		"plain":           "data-dir: 010\nname:\n- a\n- b\n",
		"windows":         "\ufeffdata-dir: 010\r\nname:\r\n- a\r\n- b",
		"blank documents": "---\n# nothing\n---\ndata-dir: 010\n---\nname: a,b\n---\n",
		"block and alias": "data-dir: >\n  010\nname: [&first a, b]\n",
		"json":            `{"data-dir": "010", "name": ["a", "b"]}`,
	} {
		got, err := load(t, file)
		require.NoError(t, err, name)
		assert.Equal(t, settings{"010", 1, []string{"a", "b"}}, got, name)
	}
}

func TestBadInputNamesItsCause(t *testing.T) {
	for file, want := range map[string]string{
		"port: 1\ndataDir: x":   `line 2: unknown key "dataDir"; the keys are data-dir, name, port`,
		"config: other.yaml":    `unknown key "config"`,
		"help: true":            `unknown key "help"`,
		"port: 1\n---\nport: 2": "line 3: port is already set on line 1",
		"port: many":            "line 1: port: ",
		"data-dir: [a]":         "data-dir: expected a single value",
		"data-dir:":             "data-dir: expected a single value",
		"name: [{a: b}]":        "name: expected a single value",
		"data-dir=x":            `expected lines of the form "key: value"`,
		"port: 1\ndata-dir: 'a": "line 2",
	} {
		_, err := load(t, file)
		require.ErrorContains(t, err, want)
		require.ErrorContains(t, err, "rise.yaml")
	}

	_, err := load(t, "", "--config=missing.yaml")
	require.ErrorIs(t, err, os.ErrNotExist)

	t.Setenv("RISE_PORT", "many")
	_, err = load(t, "")
	require.ErrorContains(t, err, "RISE_PORT: ")
}
