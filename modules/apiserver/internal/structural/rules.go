package structural

import (
	"context"
	"slices"
	"sync"

	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"
	"github.com/google/cel-go/interpreter"
	structuralschema "k8s.io/apiextensions-apiserver/pkg/apiserver/schema"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/cel"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/cel/model"
	celconfig "k8s.io/apiserver/pkg/apis/cel"
	"k8s.io/apiserver/pkg/cel/common"
	"k8s.io/apiserver/pkg/cel/environment"
)

// ruleNode is a place in a schema that has CEL rules, or has some below it.
//
// Kubernetes' rule validator copies a node's whole schema for every field that a rule reads, which
// costs more than the rules do. So its compiled rules first run here, on schemas that are adapted
// once. That settles only the case in which all of them hold; anything else is that validator's to judge.
type ruleNode struct {
	schema     *keptSchema
	rules      func() []rule
	properties map[string]*ruleNode
	// element is for the items of a list, or the additional properties of a map.
	element *ruleNode
}

// rule has a nil Program if it cannot be run here.
type rule struct {
	cel.CompilationResult
	optionalOldSelf bool
}

// newRuleNode returns nil if there are no rules at or below the node.
func newRuleNode(node *structuralschema.Structural, isResource bool) *ruleNode {
	if node == nil {
		return nil
	}
	child := func(node *structuralschema.Structural) *ruleNode {
		return newRuleNode(node, node != nil && node.XEmbeddedResource)
	}
	made := &ruleNode{element: child(node.Items), properties: map[string]*ruleNode{}}
	if node.AdditionalProperties != nil {
		made.element = child(node.AdditionalProperties.Structural)
	}
	for name, property := range node.Properties {
		if below := child(&property); below != nil {
			made.properties[name] = below
		}
	}
	nested := node.ValueValidation != nil && slices.ContainsFunc(node.ValueValidation.AllOf, hasNestedRules)
	if len(node.XValidations) == 0 && !nested && made.element == nil && len(made.properties) == 0 {
		return nil
	}

	if made.schema = keep(node); isResource {
		made.schema = keep(model.WithTypeAndObjectMeta(node))
	}
	made.rules = sync.OnceValue(func() []rule {
		if len(node.XValidations) == 0 && !nested {
			return nil
		}
		compiled, err := cel.Compile(node, model.SchemaDeclType(node, isResource), celconfig.PerCallLimit,
			environment.MustBaseEnvSet(environment.DefaultCompatibilityVersion()), cel.StoredExpressionsEnvLoader())
		if err != nil || nested {
			return []rule{{}}
		}
		rules := make([]rule, len(compiled))
		for i, result := range compiled {
			optional := node.XValidations[i].OptionalOldSelf
			rules[i] = rule{result, optional != nil && *optional}
		}
		return rules
	})
	return made
}

func hasNestedRules(nested structuralschema.NestedValueValidation) bool {
	for _, property := range nested.Properties {
		if hasNestedRules(property) {
			return true
		}
	}
	return len(nested.XValidations) > 0 || slices.ContainsFunc(nested.AllOf, hasNestedRules) ||
		nested.Items != nil && hasNestedRules(*nested.Items) || nested.AdditionalProperties != nil && hasNestedRules(*nested.AdditionalProperties)
}

// hold reports whether every rule is true of a value, within the budget. Old is nil if there is no earlier value.
func (n *ruleNode) hold(ctx context.Context, value, old any, budget *int64) bool {
	if n == nil || value == nil {
		return true
	}
	if rules := n.rules(); len(rules) > 0 && !n.ownHold(ctx, rules, value, old, budget) {
		return false
	}
	switch value := value.(type) {
	case map[string]any:
		before, _ := old.(map[string]any)
		for name, member := range value {
			if !n.element.hold(ctx, member, before[name], budget) || !n.properties[name].hold(ctx, member, before[name], budget) {
				return false
			}
		}
	case []any:
		if n.element == nil {
			break
		}
		before, _ := old.([]any)
		earlier := common.MakeMapList(n.schema, before)
		for _, item := range value {
			if !n.element.hold(ctx, item, earlier.Get(item), budget) {
				return false
			}
		}
	}
	return true
}

func (n *ruleNode) ownHold(ctx context.Context, rules []rule, value, old any, budget *int64) bool {
	variables := &activation{self: common.UnstructuredToVal(value, n.schema)}
	for _, rule := range rules {
		switch {
		case rule.Program == nil || rule.Error != nil:
			return false
		case !rule.UsesOldSelf:
		case old == nil && !rule.optionalOldSelf:
			continue
		case old == nil:
			variables.oldSelf = types.OptionalNone
		case rule.optionalOldSelf:
			variables.oldSelf = types.OptionalOf(common.UnstructuredToVal(old, n.schema))
		default:
			variables.oldSelf = common.UnstructuredToVal(old, n.schema)
		}
		result, details, err := rule.Program.ContextEval(ctx, variables)
		if err != nil || result != types.True || details.ActualCost() == nil {
			return false
		}
		if *budget -= int64(*details.ActualCost()); *budget <= 0 {
			return false
		}
	}
	return true
}

type activation struct{ self, oldSelf ref.Val }

func (a *activation) ResolveName(name string) (any, bool) {
	switch name {
	case cel.ScopedVarName:
		return a.self, true
	case cel.OldScopedVarName:
		return a.oldSelf, a.oldSelf != nil
	default:
		return nil, false
	}
}

func (*activation) Parent() interpreter.Activation { return nil }

// keptSchema is Kubernetes' adapter of a structural schema, with its children adapted only once.
type keptSchema struct {
	*model.Structural
	properties      func() map[string]common.Schema
	items           func() common.Schema
	additional      func() common.SchemaOrBool
	withTypeAndMeta func() common.Schema
}

type keptAdditional struct {
	common.SchemaOrBool
	schema common.Schema
}

func (a keptAdditional) Schema() common.Schema { return a.schema }

func keep(node *structuralschema.Structural) *keptSchema {
	adapted := &model.Structural{Structural: node}
	return &keptSchema{
		Structural: adapted,
		properties: sync.OnceValue(func() map[string]common.Schema {
			properties := adapted.Properties()
			for name := range properties {
				properties[name] = keep(new(node.Properties[name]))
			}
			return properties
		}),
		items: sync.OnceValue(func() common.Schema {
			if node.Items == nil {
				return adapted.Items()
			}
			return keep(node.Items)
		}),
		additional: sync.OnceValue(func() common.SchemaOrBool {
			if node.AdditionalProperties == nil || node.AdditionalProperties.Structural == nil {
				return adapted.AdditionalProperties()
			}
			return keptAdditional{adapted.AdditionalProperties(), keep(node.AdditionalProperties.Structural)}
		}),
		withTypeAndMeta: sync.OnceValue(func() common.Schema { return keep(model.WithTypeAndObjectMeta(node)) }),
	}
}

func (s *keptSchema) Properties() map[string]common.Schema      { return s.properties() }
func (s *keptSchema) Items() common.Schema                      { return s.items() }
func (s *keptSchema) AdditionalProperties() common.SchemaOrBool { return s.additional() }
func (s *keptSchema) WithTypeAndObjectMeta() common.Schema      { return s.withTypeAndMeta() }
