package structural

import (
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/validation"
	"k8s.io/kube-openapi/pkg/validation/spec"
)

func pick[T any](random *rand.Rand, options ...T) T { return options[random.IntN(len(options))] }

func randomSchema(random *rand.Rand, depth int) *spec.Schema {
	schema := &spec.Schema{SchemaProps: spec.SchemaProps{Nullable: random.IntN(4) == 0}}
	kind := pick(random, "object", "object", "map", "closed", "array", "string", "integer", "")
	if depth == 0 {
		kind = pick(random, "string", "integer", "")
	}
	switch kind {
	case "object", "closed":
		schema.Type = []string{"object"}
		schema.Properties = map[string]spec.Schema{"a": *randomSchema(random, depth-1), "b": *randomSchema(random, depth-1)}
		schema.Required = pick(random, nil, nil, []string{"a"})
		schema.OneOf = pick(random, nil, nil, []spec.Schema{*new(spec.Schema).WithRequired("a"), *new(spec.Schema).WithRequired("b")})
		if kind == "closed" {
			schema.AdditionalProperties = &spec.SchemaOrBool{}
		}
	case "map":
		schema.Type, schema.MaxProperties = []string{"object"}, pick(random, nil, new(int64(1)))
		schema.AdditionalProperties = &spec.SchemaOrBool{Allows: true, Schema: randomSchema(random, depth-1)}
	case "array":
		schema.Type, schema.MinItems = []string{"array"}, pick(random, nil, new(int64(1)))
		schema.Items = &spec.SchemaOrArray{Schema: randomSchema(random, depth-1)}
	case "string":
		schema.Type, schema.Pattern, schema.Format = []string{"string"}, pick(random, "", "^x"), pick(random, "", "", "ipv4")
	case "integer":
		schema.Type, schema.Maximum, schema.Enum = []string{"integer"}, pick(random, nil, new(3.0)), pick(random, nil, []any{int64(1)})
	}
	return schema
}

// valueFor mostly follows the schema, so that faults lie at every depth.
func valueFor(random *rand.Rand, schema *spec.Schema) any {
	if schema == nil || len(schema.Type) == 0 || random.IntN(12) == 0 {
		return pick[any](random, nil, "y", int64(5), 1.5, []any{"x"}, map[string]any{"a": nil})
	}
	switch schema.Type[0] {
	case "object":
		members := map[string]any{}
		for range random.IntN(3) {
			name := pick(random, "a", "a", "b", "c")
			if property, ok := schema.Properties[name]; ok {
				members[name] = valueFor(random, &property)
			} else if schema.AdditionalProperties != nil {
				members[name] = valueFor(random, schema.AdditionalProperties.Schema)
			}
		}
		return members
	case "array":
		return []any{valueFor(random, schema.Items.Schema), valueFor(random, schema.Items.Schema)}[:random.IntN(3)]
	case "string":
		return pick(random, "x", "192.0.2.1")
	default:
		return pick(random, int64(1), int64(4))
	}
}

func TestKeptValidatorsAgreeWithKubernetesOwnDescent(t *testing.T) {
	random := rand.New(rand.NewPCG(5, 6))
	verdicts := map[bool]int{}
	for range 500 {
		schema := randomSchema(random, 3)
		kept, full := newValueValidator(schema), validation.NewSchemaValidatorFromOpenAPI(schema)
		for range 20 {
			value := valueFor(random, schema)
			valid := full.Validate(value).IsValid()
			require.Equal(t, valid, kept.accepts(value), "%v", value)
			verdicts[valid]++
		}
	}
	require.Greater(t, min(verdicts[true], verdicts[false]), 2000)
}
