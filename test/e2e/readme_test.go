package e2e_test

import (
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"rise.dev/rise/risetest"
)

func TestReadmeShowsWhatKubectlPrints(t *testing.T) {
	t.Parallel()
	readme, err := os.ReadFile("../../README.md")
	require.NoError(t, err)
	_, session, _ := strings.Cut(string(readme), "```console\n")
	session, _, _ = strings.Cut(session, "```")
	steps := strings.Split(session, "$ kubectl ")[1:]
	require.NotEmpty(t, steps)

	server := risetest.Start(t)
	for _, step := range steps {
		command, shown, _ := strings.Cut(step, "\n")
		printed, _ := server.Kubectl(t, "", strings.Fields(strings.ReplaceAll(command, "examples/", "../../examples/"))...)
		assert.Equal(t, shown, printed, command)
	}
}
