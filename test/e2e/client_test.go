// Package e2e_test drives a whole Rise from outside, as its users do.
package e2e_test

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/yaml"

	"rise.dev/rise/risetest"
)

// patience bounds the waits for what must happen. No passing test uses it up.
const patience = 30 * time.Second

const (
	crdsPath    = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions"
	widgetsPath = "/apis/example.com/v1/namespaces/default/widgets"
	mergeType   = "application/merge-patch+json"
	applyType   = "application/apply-patch+yaml"
)

// raw speaks HTTP to one server as one caller.
type raw struct {
	t      *testing.T
	url    string
	client *http.Client
	header http.Header
}

func rawClient(t *testing.T, config *rest.Config) raw {
	t.Helper()
	client, err := rest.HTTPClientFor(config)
	require.NoError(t, err)
	return raw{t: t, url: config.Host, client: client, header: http.Header{}}
}

// startWithWidgets starts a Rise that has the kind Widget, which keeps any field.
func startWithWidgets(t *testing.T, options ...risetest.Option) (*risetest.Server, raw) {
	t.Helper()
	t.Parallel()
	server := risetest.Start(t, options...)
	admin := rawClient(t, server.Config)
	admin.define("Widget", "subresources: {status: {}}", "{type: object, x-kubernetes-preserve-unknown-fields: true}")
	return server, admin
}

// with returns a client that also sends a header.
func (r raw) with(name, value string) raw {
	r.header = r.header.Clone()
	r.header.Set(name, value)
	return r
}

// document is a JSON object.
type document map[string]any

// at follows a dotted path of names and indexes.
func (d document) at(path string) any {
	var value any = map[string]any(d)
	for step := range strings.SplitSeq(path, ".") {
		switch inner := value.(type) {
		case map[string]any:
			value = inner[step]
		case []any:
			if index, err := strconv.Atoi(step); err == nil && index < len(inner) {
				value = inner[index]
				continue
			}
			return nil
		default:
			return nil
		}
	}
	return value
}

func (d document) text(path string) string {
	text, _ := d.at(path).(string)
	return text
}

func (d document) version() string { return d.text("metadata.resourceVersion") }

func (d document) names() []string {
	items, _ := d["items"].([]any)
	names := []string{}
	for _, item := range items {
		names = append(names, document(item.(map[string]any)).text("metadata.name"))
	}
	return names
}

func (d document) String() string {
	encoded, _ := json.Marshal(map[string]any(d))
	return string(encoded)
}

type answer struct {
	document
	code   int
	header http.Header
	body   string
}

func (r raw) open(ctx context.Context, method, path, body string) *http.Response {
	r.t.Helper()
	request, err := http.NewRequestWithContext(ctx, method, r.url+path, strings.NewReader(body))
	require.NoError(r.t, err)
	request.Header = r.header.Clone()
	if request.Header.Get("Content-Type") == "" && body != "" {
		request.Header.Set("Content-Type", map[bool]string{true: mergeType, false: "application/yaml"}[method == http.MethodPatch])
	}
	response, err := r.client.Do(request)
	require.NoError(r.t, err)
	return response
}

// do sends a request. The body is YAML, or a merge patch.
func (r raw) do(method, path, body string) answer {
	r.t.Helper()
	response := r.open(r.t.Context(), method, path, body)
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	require.NoError(r.t, err)
	got := answer{code: response.StatusCode, header: response.Header, body: string(text)}
	_ = json.Unmarshal(text, &got.document) // some answers are not JSON
	return got
}

// expect sends a request that must get this code.
func (r raw) expect(code int, method, path, body string) answer {
	r.t.Helper()
	got := r.do(method, path, body)
	require.Equal(r.t, code, got.code, "%s %s: %.600s", method, path, got.body)
	return got
}

func (r raw) get(path string) answer { r.t.Helper(); return r.expect(200, "GET", path, "") }

func (r raw) create(path, body string) answer { r.t.Helper(); return r.expect(201, "POST", path, body) }

func (r raw) patch(path, body string) answer { r.t.Helper(); return r.expect(200, "PATCH", path, body) }

func (r raw) delete(path string) answer { r.t.Helper(); return r.expect(200, "DELETE", path, "") }

// await repeats a GET until it has this code.
func (r raw) await(code int, path string) {
	r.t.Helper()
	require.EventuallyWithT(r.t, func(c *assert.CollectT) { assert.Equal(c, code, r.do("GET", path, "").code, path) }, patience, 10*time.Millisecond)
}

// define creates or changes a namespaced kind in example.com/v1.
func (r raw) define(kind, versionFields, schema string) {
	r.t.Helper()
	plural := strings.ToLower(kind) + "s"
	got := r.with("Content-Type", applyType).do("PATCH", crdsPath+"/"+plural+".example.com?fieldManager=test", fmt.Sprintf(
		`{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: %s.example.com},
		  spec: {group: example.com, scope: Namespaced, names: {kind: %s, plural: %[1]s},
		    versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: %[3]s}, %s}]}}`, plural, kind, schema, versionFields))
	require.Less(r.t, got.code, 300, got.body)
}

// aWidget is a Widget in YAML. Metadata holds its name and any further fields.
func aWidget(metadata, spec string) string {
	return fmt.Sprintf("{apiVersion: example.com/v1, kind: Widget, metadata: {name: %s}, spec: {%s}}", metadata, spec)
}

func asJSON(t *testing.T, text string) string {
	t.Helper()
	converted, err := yaml.YAMLToJSON([]byte(text))
	require.NoError(t, err)
	return string(converted)
}

// feed is an open watch.
type feed struct {
	t      *testing.T
	reader *bufio.Reader
}

// watch opens a watch on a path that has a query already.
func (r raw) watch(path string) feed {
	r.t.Helper()
	ctx, cancel := context.WithTimeout(r.t.Context(), patience)
	response := r.open(ctx, "GET", path+"&watch=true", "")
	r.t.Cleanup(func() { cancel(); response.Body.Close() })
	require.Equal(r.t, 200, response.StatusCode, path)
	return feed{r.t, bufio.NewReader(response.Body)}
}

// next returns the next event, or nil once the server has closed the watch.
func (f feed) next() document {
	f.t.Helper()
	line, err := f.reader.ReadBytes('\n')
	if len(line) == 0 {
		require.ErrorIs(f.t, err, io.EOF)
		return nil
	}
	var event document
	require.NoError(f.t, json.Unmarshal(line, &event))
	return event
}

// expect reads events that must be these, each written as "TYPE name", "ERROR code" or "closed".
func (f feed) expect(wanted ...string) (last document) {
	f.t.Helper()
	for _, want := range wanted {
		got := "closed"
		if last = f.next(); last.text("type") == "ERROR" {
			got = fmt.Sprint("ERROR ", last.at("object.code"))
		} else if last != nil {
			got = strings.TrimSpace(last.text("type") + " " + last.text("object.metadata.name"))
		}
		require.Equal(f.t, want, got, "%v", last)
	}
	return last
}
