package object_test

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	jsonpatch "gopkg.in/evanphx/json-patch.v4"
	utiljson "k8s.io/apimachinery/pkg/util/json"

	"rise.dev/rise/modules/apiserver/internal/object"
)

func randomValue(random *rand.Rand, depth int) any {
	scalars := []any{nil, true, int64(-3), int64(1499366092322157987), 0.5, 1e21, 1e-7, "", "a", "\x00\"\\<é\u2028"}
	switch kind := random.IntN(4); {
	case depth > 0 && kind == 0:
		items := []any{}
		for range random.IntN(3) {
			items = append(items, randomValue(random, depth-1))
		}
		return items
	case depth > 0 && kind < 3:
		return randomMap(random, depth-1)
	default:
		return scalars[random.IntN(len(scalars))]
	}
}

func randomMap(random *rand.Rand, depth int) map[string]any {
	members := map[string]any{}
	for range random.IntN(4) {
		members[[]string{"a", "b", "c{"}[random.IntN(3)]] = randomValue(random, depth)
	}
	return members
}

func marshal(t *testing.T, value any) []byte {
	t.Helper()
	encoded, err := json.Marshal(value)
	require.NoError(t, err)
	return encoded
}

func TestObjectsSurviveStorageAsKubernetesReadsThem(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	metadata := []string{
		`{"name":"a"}`, `{"name":"a","resourceVersion":"7","labels":{"x":"y"},"annotations":{"labels":"z"}}`,
		`{"creationTimestamp":"2001-02-03T04:05:06Z","generation":2,"finalizers":["a/b"],"deletionGracePeriodSeconds":0}`,
		`{"resourceVersion":"7"}`, `{"uid":"u"}`, `{"managedFields":[{"manager":"m","fieldsV1":{"f:a":{}}}],"ownerReferences":[{"apiVersion":"v1","kind":"K","name":"n","uid":"u"}]}`,
	}
	for i := range 500 {
		text := fmt.Appendf(nil, `{"apiVersion":"v1","kind":"K","spec":%s,"metadata":%s}`, marshal(t, randomValue(random, 4)), metadata[i%len(metadata)])
		var expected map[string]any
		require.NoError(t, utiljson.Unmarshal(text, &expected))

		obj, problems, err := object.Decode(text)
		require.NoError(t, err)
		require.Empty(t, problems)
		complete, err := obj.CompleteMap()
		require.NoError(t, err)
		require.Equal(t, expected, complete)

		again, _, err := object.FromMap(complete)
		require.NoError(t, err)
		stored, err := obj.AppendStored(nil)
		require.NoError(t, err)
		storedAgain, err := again.AppendStored(nil)
		require.NoError(t, err)
		require.Equal(t, string(stored), string(storedAgain))

		identity, err := object.StoredIdentity(stored)
		require.NoError(t, err)
		require.Equal(t, object.Identity{UID: obj.UID, Labels: obj.Labels}, identity)
		delete(expected["metadata"].(map[string]any), "managedFields")
		require.Equal(t, expected, obj.Map())
	}
}

func TestMergePatchAgreesWithTheLibraryThatKubernetesUses(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	for range 3000 {
		target, patch := randomMap(random, 3), randomMap(random, 3)
		inputs := fmt.Sprintf("%s patched with %s", marshal(t, target), marshal(t, patch))
		expected, err := jsonpatch.MergePatch(marshal(t, target), marshal(t, patch))
		require.NoError(t, err)
		object.MergePatch(target, patch)
		require.JSONEq(t, string(expected), string(marshal(t, target)), inputs)
	}
}

func TestDecodeReportsRepeatedAndUnknownFields(t *testing.T) {
	obj, problems, err := object.Decode([]byte(`{"metadata":{"name":"a","name":"b","odd":1},"spec":{"list":[{},{"x":1,"x":2}]}}`))
	require.NoError(t, err)
	assert.Equal(t, []string{`duplicate field "metadata.name"`, `duplicate field "spec.list[1].x"`, `unknown field "metadata.odd"`}, problems)
	assert.Equal(t, "b", obj.Name)
}

func TestDecodeNamesWhatIsWrong(t *testing.T) {
	for text, cause := range map[string]string{
		``: "unexpected end", `{"a":`: "unexpected end", `{"a":[1,`: "unexpected end", `{a}`: "invalid character", `[]`: "expected a JSON object",
		`{} {}`: "more after", `{"a":1e999}`: "out of range", `{"kind":1}`: "kind must be a string",
		`{"metadata":{"labels":{"a":1}}}`:   "ObjectMeta.labels",
		`{"a":` + strings.Repeat("[", 2000): "max depth",
	} {
		_, _, err := object.Decode([]byte(text))
		assert.ErrorContains(t, err, cause, "%.40s", text)
	}
}

func TestYAMLAsPeopleSaveItReadsLikeCleanYAML(t *testing.T) {
	const clean = "kind: K\nspec:\n  big: 1499366092322157987\n  on: yes\n  text: |\n    a\n    b\n"
	for _, text := range []string{clean, "\ufeff" + clean, strings.ReplaceAll(clean, "\n", "\r\n"), "---\n# nothing\n---\n" + clean + "---\n"} {
		converted, problems, err := object.YAMLToJSON([]byte(text))
		require.NoError(t, err)
		assert.Empty(t, problems)
		assert.Equal(t, `{"kind":"K","spec":{"big":1499366092322157987,"text":"a\nb\n","true":true}}`, string(converted)) //nolint:testifylint // JSONEq rounds
	}
}

func TestYAMLThatWouldLoseOrMultiplyDataIsRefused(t *testing.T) {
	_, _, err := object.YAMLToJSON([]byte("a: 1\n---\nb: 2\n"))
	require.ErrorContains(t, err, "more than one YAML document")
	_, _, err = object.YAMLToJSON([]byte("a: &a " + strings.Repeat("x", 1<<20) + "\nb: [" + strings.Repeat("*a,", 50) + "]"))
	require.ErrorContains(t, err, "aliases expand")
	_, problems, err := object.YAMLToJSON([]byte("a: 1\na: 2\n"))
	require.NoError(t, err)
	assert.Equal(t, []string{`line 2: key "a" already set in map`}, problems)
}
