package structural

import (
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/cel"
	"k8s.io/apimachinery/pkg/runtime"
	celconfig "k8s.io/apiserver/pkg/apis/cel"
)

const ruledKind = `
Thing:
  plural: things
  spec:
    x-kubernetes-validations:
      - rule: "!has(self.tags) || !has(self.size) || self.size < 3 || size(self.tags) > 0"
    properties:
      size:
        type: integer
        nullable: true
        x-kubernetes-validations: [{rule: self >= oldSelf}]
      first:
        type: integer
        x-kubernetes-validations: [{rule: "oldSelf.hasValue() || self < 3", optionalOldSelf: true}]
      tags:
        type: array
        x-kubernetes-list-type: set
        items: {type: string}
        x-kubernetes-validations: [{rule: self == oldSelf}]
      ports:
        type: array
        x-kubernetes-list-type: map
        x-kubernetes-list-map-keys: [name]
        items:
          type: object
          properties:
            name: {type: string}
            port: {type: integer, x-kubernetes-validations: [{rule: self == oldSelf || self == 0}]}
      limits:
        type: object
        additionalProperties: {type: integer, x-kubernetes-validations: [{rule: 6 / self > 1}, {rule: self <= oldSelf}]}
      inner:
        type: object
        x-kubernetes-embedded-resource: true
        x-kubernetes-preserve-unknown-fields: true
        x-kubernetes-validations: [{rule: "self.metadata.name != 'c'"}]
      nested:
        type: integer
        allOf: [{x-kubernetes-validations: [{rule: self != 2}]}]
`

func randomSpec(random *rand.Rand) map[string]any {
	number := func() any { return int64(random.IntN(4)) }
	port := func(name string) any { return map[string]any{"name": name, "port": number()} }
	all := map[string]any{
		"size": pick(random, number(), number(), nil), "first": number(), "nested": number(),
		"tags":   pick(random, []any{}, []any{"a", "b"}, []any{"b", "a"}),
		"ports":  pick(random, []any{port("a"), port("b")}, []any{port("b")}),
		"limits": map[string]any{pick(random, "a", "b"): number()},
		"inner":  map[string]any{"apiVersion": "v1", "kind": "K", "metadata": map[string]any{"name": pick(random, "a", "b", "c")}},
	}
	spec := map[string]any{}
	for _, name := range []string{"size", "first", "nested", "tags", "ports", "limits", "inner"} {
		if random.IntN(2) == 0 {
			spec[name] = all[name]
		}
	}
	return map[string]any{"spec": spec}
}

func TestRulesHoldHereOnlyWhereKubernetesFindsNoFault(t *testing.T) {
	form, err := BuiltIn([]byte(ruledKind))["Thing"].Complete().Storage.Schema.(*schema).form()
	require.NoError(t, err)
	quick, full := newRuleNode(form.root, true), cel.NewValidator(form.root, true, celconfig.PerCallLimit)
	random, verdicts := rand.New(rand.NewPCG(8, 9)), map[bool]int{}
	for range 5000 {
		value, limit := randomSpec(random), pick[int64](random, 12, celconfig.RuntimeCELCostBudget, celconfig.RuntimeCELCostBudget)
		old := pick[any](random, nil, randomSpec(random), runtime.DeepCopyJSON(value))
		faults, left := full.Validate(t.Context(), nil, form.root, value, old, limit)
		budget := limit
		held := quick.hold(t.Context(), value, old, &budget)
		if _, deferred := value["spec"].(map[string]any)["nested"]; held || !deferred && left > 0 {
			require.Equal(t, len(faults) == 0, held, "%v after %v: %v", value, old, faults)
		}
		verdicts[held]++
	}
	require.Greater(t, min(verdicts[true], verdicts[false]), 1000)
}
