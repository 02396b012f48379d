package openapi

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"k8s.io/apiextensions-apiserver/pkg/controller/openapi/builder"
	"sigs.k8s.io/yaml"

	"rise.dev/rise/modules/apiserver/internal/registry"
	"rise.dev/rise/modules/apiserver/internal/structural"
)

// defined makes the kind of a stored definition with these properties, which are in YAML's flow style.
func defined(kind, origin, properties string) *registry.Version {
	body, err := yaml.YAMLToJSON(fmt.Appendf(nil, `{spec: {group: example.com, scope: Namespaced, names: {kind: %s, listKind: %[1]sList, plural: %ss}, versions: [
		{name: v1, served: true, storage: true, selectableFields: [{jsonPath: .spec.tier}],
		 subresources: {status: {}, scale: {specReplicasPath: .spec.size, statusReplicasPath: .status.size}},
		 schema: {openAPIV3Schema: {type: object, properties: {%s}}}}]}}`, kind, strings.ToLower(kind), properties))
	if err != nil {
		panic(err)
	}
	header, err := structural.ParseHeader(body)
	if err != nil {
		panic(err)
	}
	made := structural.NewKind(header, header.Spec.Names, body)
	made.Origin = origin
	return made.Complete().Versions[0]
}

var leaves = []string{
	`{type: string, default: "", minLength: 0, maxLength: 9, pattern: "^<a>&$", format: hostname, title: T, description: "é\n"}`,
	`{type: string, nullable: true, enum: [a, "", null], example: a, externalDocs: {url: "https://example.com"}}`,
	`{type: integer, default: 0, minimum: 0, exclusiveMinimum: true, maximum: 1e+21, multipleOf: 2}`,
	`{type: number, default: 0.5, not: {enum: [1]}, x-kubernetes-validations: [{rule: self < 1, reason: FieldValueForbidden, optionalOldSelf: false}]}`,
	`{type: boolean, default: false}`,
	`{type: array, default: [], items: {type: string}, x-kubernetes-list-type: set, minItems: 0}`,
	`{type: object, default: {}, properties: {}, x-kubernetes-map-type: atomic}`,
	`{type: object, additionalProperties: true}`,
	`{type: object, additionalProperties: false}`,
	`{x-kubernetes-preserve-unknown-fields: true}`,
	`{x-kubernetes-int-or-string: true}`,
	`{x-kubernetes-int-or-string: true, anyOf: [{type: integer}, {type: string}]}`,
	`{x-kubernetes-int-or-string: true, allOf: [{anyOf: [{type: integer}, {type: string}]}, {maxLength: 3}]}`,
	`{x-kubernetes-int-or-string: true, anyOf: [{minimum: 1}, {pattern: a}], allOf: [{maxLength: 3}]}`,
	`{type: object, x-kubernetes-embedded-resource: true, x-kubernetes-preserve-unknown-fields: true}`,
}

func randomSchema(random *rand.Rand, depth int) string {
	if depth == 0 {
		return leaves[random.IntN(len(leaves))]
	}
	shapes := []string{
		`{type: array, items: CHILD}`,
		`{type: object, additionalProperties: CHILD}`,
		`{type: object, required: [b], properties: {b: CHILD, items: CHILD, properties: CHILD}, oneOf: [{required: [b]}, {required: [items]}]}`,
		`{type: object, x-kubernetes-embedded-resource: true, required: [kind], properties: {kind: {type: string}, spec: CHILD}}`,
	}
	var text strings.Builder
	for i, piece := range strings.Split(shapes[random.IntN(len(shapes))], "CHILD") {
		if i > 0 {
			text.WriteString(randomSchema(random, random.IntN(depth)))
		}
		text.WriteString(piece)
	}
	return text.String()
}

// typeFieldDocs matches the descriptions of apiVersion and kind, which the builder words differently in an embedded resource.
var typeFieldDocs = regexp.MustCompile(`(?i)"(apiVersion defines the versioned|kind is a string value)[^"]*"`)

func requireSameAsBuilder(t *testing.T, d *dialect, version *registry.Version) {
	t.Helper()
	described, err := d.describe(version)
	require.NoError(t, err)
	var got map[string]any
	require.NoError(t, json.Unmarshal(typeFieldDocs.ReplaceAll([]byte("{"+string(described.schemas)+"}"), []byte(`""`)), &got))

	definition, err := version.Kind.Source()
	require.NoError(t, err)
	document, err := builder.BuildOpenAPIV3(definition, version.Name, builder.Options{IncludeSelectableFields: true})
	require.NoError(t, err)
	encoded, err := json.Marshal(document.Components.Schemas[described.model])
	require.NoError(t, err)
	var want any
	require.NoError(t, json.Unmarshal(typeFieldDocs.ReplaceAll(encoded, []byte(`""`)), &want))
	require.Equal(t, want, got[described.model])
}

func TestV3SchemasAreThoseOfKubernetesBuilder(t *testing.T) {
	d, random := newV3(), rand.New(rand.NewPCG(1, 2))
	for _, leaf := range leaves {
		requireSameAsBuilder(t, d, defined("Widget", "1", "metadata: {type: object}, spec: "+leaf))
	}
	for range 40 {
		requireSameAsBuilder(t, d, defined("Widget", "1", "spec: "+randomSchema(random, 4)))
	}
}
