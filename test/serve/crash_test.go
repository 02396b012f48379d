package serve_test

import (
	"fmt"
	"os"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/yaml"
)

func widgets(config *rest.Config) dynamic.ResourceInterface {
	resource := schema.GroupVersionResource{Group: "example.com", Version: "v1", Resource: "widgets"}
	return dynamic.NewForConfigOrDie(config).Resource(resource).Namespace("default")
}

func defineWidgets(t *testing.T, config *rest.Config) {
	t.Helper()
	manifest, err := os.ReadFile("../../risetest/testdata/widgets.yaml")
	require.NoError(t, err)
	var definition unstructured.Unstructured
	require.NoError(t, yaml.Unmarshal(manifest, &definition))
	resource := definition.GroupVersionKind().GroupVersion().WithResource("customresourcedefinitions")
	_, err = dynamic.NewForConfigOrDie(config).Resource(resource).Create(t.Context(), &definition, metav1.CreateOptions{})
	require.NoError(t, err)
}

// ledger holds the objects whose creation the server acknowledged, as it returned them.
type ledger struct {
	mu      sync.Mutex
	objects []map[string]any
}

func (l *ledger) size() int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return len(l.objects)
}

// writeUntilFailure creates widgets, and returns the error that stops it.
func (l *ledger) writeUntilFailure(t *testing.T, client dynamic.ResourceInterface, prefix string) error {
	t.Helper()
	for size := int64(1); ; size++ {
		created, err := client.Create(t.Context(), &unstructured.Unstructured{Object: map[string]any{
			"apiVersion": "example.com/v1", "kind": "Widget", "size": size,
			"metadata": map[string]any{"name": fmt.Sprint(prefix, size)},
		}}, metav1.CreateOptions{})
		if err != nil {
			return err
		}
		l.mu.Lock()
		l.objects = append(l.objects, created.Object)
		l.mu.Unlock()
	}
}

func TestAcknowledgedWritesSurviveKill(t *testing.T) {
	t.Parallel()
	const writers, writesPerRound = 16, 300
	dir := newDataDir(t)
	server := launch(t, dir)
	config := server.ready()
	defineWidgets(t, config)

	var acknowledged ledger
	for _, victims := range []string{"rise", "both", "rise"} {
		target := acknowledged.size() + writesPerRound
		failures := make(chan error, writers)
		for writer := range writers {
			client := widgets(config)
			go func() { failures <- acknowledged.writeUntilFailure(t, client, fmt.Sprintf("r%d-w%d-", target, writer)) }()
		}
		require.Eventually(t, func() bool { return acknowledged.size() >= target || len(failures) > 0 }, patience, time.Millisecond)
		if len(failures) > 0 {
			t.Fatalf("a write failed before the kill: %v", <-failures)
		}

		if victims == "both" {
			killPostgreSQL(t, dir)
		}
		require.NoError(t, server.cmd.Process.Signal(syscall.SIGKILL))
		server = launch(t, dir) // at once, while the old processes are still going down
		for range writers {
			require.Error(t, <-failures)
		}
		config = server.ready()

		list, err := widgets(config).List(t.Context(), metav1.ListOptions{})
		require.NoError(t, err)
		stored := map[string]map[string]any{}
		for _, item := range list.Items {
			stored[item.GetName()] = item.Object
		}
		for _, object := range acknowledged.objects {
			name := (&unstructured.Unstructured{Object: object}).GetName()
			assert.Equal(t, object, stored[name], "%s after killing %s", name, victims)
		}
	}
}

func killPostgreSQL(t *testing.T, dataDir string) {
	t.Helper()
	content, err := os.ReadFile(postmasterFile(dataDir))
	require.NoError(t, err)
	var pid int
	_, err = fmt.Sscan(string(content), &pid)
	require.NoError(t, err)
	require.NoError(t, syscall.Kill(pid, syscall.SIGKILL))
}
