// Package boundaries_test plants imports in a scratch module, and checks which of them
// depguard.yaml refuses.
package boundaries_test

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const (
	rise      = "rise.dev/rise/"
	facade    = rise + "modules/apiserver"
	pgx       = "github.com/jackc/pgx"
	inCode    = "planted.go"
	inTest    = "planted_test.go"
	isAllowed = true
	isRefused = false
)

var (
	modules = []string{"apiserver", "controllers", "typedapi", "cli", "console"}
	drivers = []string{
		"database/sql", pgx, "github.com/lib/pq", "github.com/pressly/goose", "github.com/jmoiron/sqlx",
		"gorm.io/gorm", "github.com/go-sql-driver/mysql", "github.com/mattn/go-sqlite3", "modernc.org/sqlite",
	}
	runtimeSDKs = []string{
		"github.com/docker/docker/client", "github.com/moby/moby/client", "github.com/containerd/containerd",
		"github.com/aws/aws-sdk-go-v2", "github.com/minio/minio-go", "github.com/Azure/azure-sdk-for-go",
		"cloud.google.com/go/storage", "google.golang.org/api/option",
	}
)

// plant is one import, in a package of its own below dir.
type plant struct {
	dir, file, imports string
	allowed            bool
}

func plants() []plant {
	all := []plant{
		{"modules/apiserver", inCode, rise + "sql", isAllowed},
		{"modules/apiserver", inCode, facade + "/internal/store", isAllowed},
		{"modules/apiserver", inTest, rise + "platform/localpg/pgtest", isAllowed},
		{"modules/apiserver", inCode, rise + "platform/localpg/pgtest", isRefused},
		{"modules/cli", inCode, rise + "modules/client", isRefused},
		{"modules/unlisted", inCode, facade, isRefused},
		{"modules/controllers", inTest, rise + "risetest", isAllowed},
		{"modules/controllers", inCode, rise + "risetest", isRefused},
		{"modules/controllers/postgres", inCode, pgx, isAllowed},
		{"modules/controllers/rdspostgres", inCode, pgx, isAllowed},
		{"modules/controllers/postgres", inCode, rise + "sql", isRefused},
		{"platform/localpg", inCode, pgx, isAllowed},
		{"platform/localpg", inCode, rise + "sql", isRefused},
		{"platform/test", inCode, facade, isRefused},
		{"platform", inCode, rise + "test/helper", isRefused},
		{"risetest", inCode, rise + "platform/localpg/pgtest", isAllowed},
		{"test", inCode, pgx, isAllowed},
		{"test", inCode, rise + "sql", isRefused},
	}
	// Importing the real store, under internal/, does not even compile; this one stands for a store moved out.
	for _, dir := range []string{"cmd/rise", "platform", "risetest", "modules/controllers", "modules/typedapi", "modules/cli", "modules/console"} {
		for _, imports := range []string{rise + "sql", facade + "/store", pgx} {
			all = append(all, plant{dir, inCode, imports, isRefused})
		}
	}
	for _, driver := range drivers {
		all = append(all, plant{"modules/apiserver", inCode, driver, isAllowed}, plant{"modules/controllers", inTest, driver, isRefused})
	}
	for _, sdk := range runtimeSDKs {
		all = append(all, plant{"modules/apiserver", inCode, sdk, isRefused}, plant{"modules/controllers", inCode, sdk, isAllowed})
	}
	for _, module := range modules {
		dir := "modules/" + module
		all = append(all,
			plant{dir, inCode, rise + "platform/config", isAllowed},
			plant{"cmd/rise", inCode, rise + dir, isAllowed},
			plant{"platform", inCode, rise + dir, isRefused},
			plant{"risetest", inCode, rise + dir, module == "apiserver"},
			plant{"test", inTest, rise + dir, module == "apiserver"},
		)
		for _, other := range modules {
			all = append(all,
				plant{dir, inCode, rise + "modules/" + other, other == module},
				plant{dir, inTest, rise + "modules/" + other + "/part", other == module},
			)
		}
	}
	return all
}

func (p plant) path(index int) string { return fmt.Sprintf("%s/p%d/%s", p.dir, index, p.file) }

func TestLintEnforcesTheBoundaries(t *testing.T) {
	all := plants()
	refused := lint(t, scratchModule(t, all))
	for i, p := range all {
		assert.Equal(t, p.allowed, !refused[p.path(i)], "may %s import %s?", p.path(i), p.imports)
	}
}

// scratchModule holds the plants, and an empty stand-in for each package that they import.
func scratchModule(t *testing.T, all []plant) string {
	t.Helper()
	// The folders above a checkout must not count as its own.
	root := filepath.Join(t.TempDir(), "test", "modules", "apiserver", "rise")
	write := func(name, content string) {
		name = filepath.Join(root, name)
		require.NoError(t, os.MkdirAll(filepath.Dir(name), 0o700))
		require.NoError(t, os.WriteFile(name, []byte(content), 0o600))
	}
	rules, err := os.ReadFile("../../depguard.yaml")
	require.NoError(t, err)
	write("depguard.yaml", string(rules))

	goMod := []string{"module rise.dev/rise", "go 1.26"}
	standIns := map[string]bool{"database/sql": true}
	for i, p := range all {
		write(p.path(i), fmt.Sprintf("package planted\n\nimport _ %q\n", p.imports))
		if standIns[p.imports] {
			continue
		}
		standIns[p.imports] = true
		dir, ours := strings.CutPrefix(p.imports, rise)
		if !ours {
			dir = path.Join("external", p.imports)
			write(dir+"/go.mod", "module "+p.imports+"\n")
			goMod = append(goMod, "require "+p.imports+" v0.0.0", "replace "+p.imports+" => ./"+dir)
		}
		write(dir+"/empty.go", "package empty\n")
	}
	write("go.mod", strings.Join(goMod, "\n")+"\n")
	return root
}

// lint returns the files in which depguard refuses an import.
func lint(t *testing.T, root string) map[string]bool {
	t.Helper()
	build := exec.CommandContext(t.Context(), "go", "tool", "-C", "../../tools", "-n", "golangci-lint")
	build.Stderr = t.Output()
	program, err := build.Output()
	require.NoError(t, err)

	cmd := exec.CommandContext(t.Context(), strings.TrimSpace(string(program)), "run", "--config=depguard.yaml",
		"--output.json.path=stdout", "--show-stats=false", "--issues-exit-code=0")
	cmd.Dir, err = filepath.EvalSymlinks(root)
	require.NoError(t, err)
	cmd.Env = append(cmd.Environ(), "GOLANGCI_LINT_CACHE="+t.TempDir(), "GOPROXY=off", "GOWORK=off")
	cmd.Stderr = t.Output()
	output, err := cmd.Output()
	require.NoError(t, err)

	var report struct {
		Issues []struct {
			FromLinter, Text string
			Pos              struct{ Filename string }
		}
	}
	require.NoError(t, json.Unmarshal(output, &report))
	refused := map[string]bool{}
	for _, issue := range report.Issues {
		require.Equal(t, "depguard", issue.FromLinter, issue.Text)
		refused[issue.Pos.Filename] = true
	}
	return refused
}
