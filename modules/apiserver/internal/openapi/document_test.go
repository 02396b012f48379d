package openapi

import (
	"encoding/json"
	"io"
	"regexp"
	"strconv"
	"testing"
	"testing/iotest"
	"time"

	openapiv2 "github.com/google/gnostic-models/openapiv2"
	openapiv3 "github.com/google/gnostic-models/openapiv3"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/proto"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"

	"rise.dev/rise/modules/apiserver/internal/kinds/core"
	"rise.dev/rise/modules/apiserver/internal/registry"
)

func read(t *testing.T, h *Handler, f format, versions ...*registry.Version) []byte {
	t.Helper()
	body, err := h.assemble(t.Context(), f, versions)
	require.NoError(t, err)
	text, err := io.ReadAll(body)
	require.NoError(t, err)
	return text
}

func someVersions() []*registry.Version {
	versions := []*registry.Version{defined("Widget", "1", "spec: "+leaves[0]), defined("Gadget", "2", "spec: "+leaves[1])}
	for _, kind := range core.Kinds(time.Hour) {
		versions = append(versions, kind.Versions...)
	}
	return versions
}

func TestEveryReferenceResolves(t *testing.T) {
	h := New()
	for _, d := range []*dialect{h.v2, h.v3} {
		for _, version := range someVersions() {
			text := read(t, h, format{dialect: d}, version)
			var document node
			require.NoError(t, json.Unmarshal(text, &document))
			references := regexp.MustCompile(`"\$ref":"#/(?:(components)/)?(\w+)/([^"]+)"`).FindAllStringSubmatch(string(text), -1)
			require.NotEmpty(t, references)
			for _, reference := range references {
				within := document
				if components, ok := document[reference[1]].(node); ok {
					within = components
				}
				require.Contains(t, within[reference[2]], reference[3])
			}
		}
	}
}

func TestProtobufInPartsIsTheWholeDocument(t *testing.T) {
	h, versions := New(), someVersions()
	for d, empty := range map[*dialect]proto.Message{h.v2: new(openapiv2.Document), h.v3: new(openapiv3.Document)} {
		whole, err := d.toProtobuf(read(t, h, format{dialect: d}, versions...))
		require.NoError(t, err)
		want, got := proto.Clone(empty), proto.Clone(empty)
		require.NoError(t, proto.Unmarshal(whole, want))
		require.NoError(t, proto.Unmarshal(read(t, h, format{dialect: d, protobuf: true}, versions...), got))
		assert.True(t, proto.Equal(want, got), "v2: %t", d.v2)
	}
}

func TestASchemaThatProtobufCannotHoldSparesTheOthers(t *testing.T) {
	h := New()
	odd, plain := defined("Widget", "1", `spec: {type: string, description: "\x7f"}`), defined("Gadget", "2", "spec: {type: string, description: Plain.}")
	text := string(read(t, h, format{dialect: h.v2, protobuf: true}, odd, plain))
	assert.Contains(t, text, "com.example.v1.Widget")
	assert.Contains(t, text, "Plain.")
}

func TestOnlyWhatChangedIsBuiltAgain(t *testing.T) {
	h, builds := New(), map[string]int{}
	counted := func(kind, origin string) *registry.Version {
		version := defined(kind, origin, "")
		source := version.Kind.Source
		version.Kind.Source = func() (*apiextensionsv1.CustomResourceDefinition, error) {
			builds[kind]++
			return source()
		}
		return version
	}
	gadget := counted("Gadget", "a/1")
	read(t, h, format{dialect: h.v3}, gadget, counted("Widget", "b/1"))
	read(t, h, format{dialect: h.v3}, gadget, counted("Widget", "b/2"))
	assert.Equal(t, map[string]int{"Gadget": 1, "Widget": 2}, builds)
}

func TestADocumentMayOutgrowTheCache(t *testing.T) {
	const limit = 20_000
	var versions []*registry.Version
	for i := range 20 {
		versions = append(versions, defined("Widget"+strconv.Itoa(i), "1", ""))
	}
	roomy, small := New(), New()
	small.parts = newCache(limit)
	assert.Equal(t, read(t, roomy, format{dialect: roomy.v3}, versions...), read(t, small, format{dialect: small.v3}, versions...))
	assert.Greater(t, roomy.parts.size.Load(), int64(limit))
	assert.LessOrEqual(t, small.parts.size.Load(), int64(limit))
}

func TestPiecesReadAsOneText(t *testing.T) {
	body, err := concatenate([]packed{pack([]byte("one ")), pack([]byte("t")), pack([]byte("ext, in pieces"))})
	require.NoError(t, err)
	require.NoError(t, iotest.TestReader(body, []byte("one text, in pieces")))
}
