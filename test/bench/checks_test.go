package main

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/client-go/rest"
)

func connectTo(t *testing.T, http2 bool, answer func(*http.Request) string) *client {
	t.Helper()
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, err := io.WriteString(w, answer(r))
		assert.NoError(t, err)
	}))
	server.EnableHTTP2 = http2
	server.StartTLS()
	t.Cleanup(server.Close)
	return &client{config: &rest.Config{Host: server.URL}, sender: server.Client().Transport}
}

func TestAWrongResponseFailsTheRun(t *testing.T) {
	threeObjects := func(*http.Request) string { return strings.Repeat("~"+strings.Repeat(" ", streamWindow-1), 3) }
	server := pool{connectTo(t, true, threeObjects)}
	drive := func(p pool, c call) error {
		_, err := p.drive(t.Context(), 2, 4, func(int) call { return c })
		return err
	}
	require.NoError(t, drive(server, call{items: 3, streamed: true}))
	require.ErrorContains(t, drive(server, call{items: 4, streamed: true}), "got 3 objects, want 4")
	require.ErrorContains(t, drive(server, call{contains: []byte("name")}), "lacks name")
	require.ErrorContains(t, drive(pool{connectTo(t, true, func(*http.Request) string { return "" })}, call{status: http.StatusCreated}), "status 200")
	require.ErrorContains(t, drive(pool{connectTo(t, false, func(*http.Request) string { return "" })}, call{}), "not HTTP/2")
}

func TestAWatcherNeedsEveryEventOnce(t *testing.T) {
	event := func(i int) string {
		return fmt.Sprintf(`{"type":"MODIFIED","object":{"metadata":{"resourceVersion":"1%d","annotations":{"i":"~%[1]d"}}}}`+"\n", i)
	}
	watch := func(streamsByRevision map[string]string) error {
		server := connectTo(t, true, func(r *http.Request) string { return streamsByRevision[r.FormValue("resourceVersion")] })
		w := &watcher{client: server, arrived: make([]time.Time, 2)}
		require.NoError(t, w.open(t.Context(), "1"))
		return w.receiveAll(t.Context())
	}
	require.NoError(t, watch(map[string]string{"1": event(1) + event(0)}))
	require.NoError(t, watch(map[string]string{"1": event(0), "10": event(1)}))
	require.ErrorContains(t, watch(map[string]string{"1": event(0)}), "got 1 of 2 events")
	require.ErrorContains(t, watch(map[string]string{"1": event(0) + event(0)}), "a second event")
	require.ErrorContains(t, watch(map[string]string{"1": `{"type":"ERROR"}` + "\n"}), "unexpected event")
}

func TestObjectsCarryOneMarkerAndWeighAboutTheStatedSize(t *testing.T) {
	body := (&webApps{group: "bench-abcdef.example.com"}).create(12345).body
	assert.InDelta(t, 1400, len(body), 70)
	assert.Equal(t, 1, countObjects(body))
	index, _ := objectIndex(body)
	assert.Equal(t, 12345, index)
}

func TestDefinitionsReadTheSameHoweverTheFileWasSaved(t *testing.T) {
	clean, err := webAppDefinition()
	require.NoError(t, err)
	saved := "\ufeff---\n\n---\nkind: ConfigMap\n---\n" + string(webAppYAML) + "---\n"
	got, err := parseDefinitions([]byte(strings.ReplaceAll(saved, "\n", "\r\n")))
	require.NoError(t, err)
	assert.Equal(t, []definition{clean}, got)
}
