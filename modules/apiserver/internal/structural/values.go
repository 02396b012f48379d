package structural

import (
	"reflect"
	"sync"

	"k8s.io/apiextensions-apiserver/pkg/apiserver/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/apiserver/pkg/cel/common"
	"k8s.io/kube-openapi/pkg/validation/spec"
	"k8s.io/kube-openapi/pkg/validation/strfmt"
	"k8s.io/kube-openapi/pkg/validation/validate"
)

// valueValidator checks a value against one node of an OpenAPI schema.
//
// Kubernetes' validator builds a new validator for every value that it descends to, which costs
// more than the checks. So each node keeps one, for its own keywords only, and accepts descends.
// Every keyword is still Kubernetes' to judge, and so is every message.
type valueValidator struct {
	schema     *spec.Schema
	own        func() *validate.SchemaValidator
	properties func() map[string]*valueValidator
	// element is for the items of a list, or the additional properties of a map.
	element *valueValidator
	// typeOnly is the node's type, if that is its only keyword.
	typeOnly string
}

func newValueValidator(schema *spec.Schema) *valueValidator {
	v := &valueValidator{schema: schema}
	closed := schema.AdditionalProperties != nil && !schema.AdditionalProperties.Allows
	switch {
	case schema.Items != nil && schema.Items.Schema != nil:
		v.element = newValueValidator(schema.Items.Schema)
	case schema.AdditionalProperties != nil && schema.AdditionalProperties.Schema != nil:
		v.element = newValueValidator(schema.AdditionalProperties.Schema)
	}
	own := schema.SchemaProps
	if !closed {
		own.Properties, own.AdditionalProperties, own.Items = nil, nil, nil
	}
	own.Description, own.Title, own.Default = "", "", nil
	if len(own.Type) == 1 && reflect.DeepEqual(own, spec.SchemaProps{Type: own.Type}) {
		v.typeOnly = own.Type[0]
	}
	v.own = sync.OnceValue(func() *validate.SchemaValidator {
		return validate.NewSchemaValidator(&spec.Schema{SchemaProps: own}, nil, "", strfmt.Default)
	})
	v.properties = sync.OnceValue(func() map[string]*valueValidator {
		properties := make(map[string]*valueValidator, len(schema.Properties))
		for name, property := range schema.Properties {
			properties[name] = newValueValidator(&property)
		}
		return properties
	})
	return v
}

func (v *valueValidator) accepts(value any) bool {
	if v == nil {
		return true
	}
	if (v.typeOnly == "" || v.typeOnly != typeOf(value)) && !v.own().Validate(value).IsValid() {
		return false
	}
	switch value := value.(type) {
	case map[string]any:
		properties := v.properties()
		for name, member := range value {
			validator, declared := properties[name]
			if !declared {
				validator = v.element
			}
			if !validator.accepts(member) {
				return false
			}
		}
	case []any:
		for _, item := range value {
			if !v.element.accepts(item) {
				return false
			}
		}
	}
	return true
}

// typeOf leaves out numbers, whose types overlap.
func typeOf(value any) string {
	switch value.(type) {
	case string:
		return "string"
	case bool:
		return "boolean"
	case map[string]any:
		return "object"
	case []any:
		return "array"
	default:
		return ""
	}
}

// explain returns what is wrong with a value. The correlation is nil unless there is an old value to ratchet against.
func (v *valueValidator) explain(path *field.Path, value, old any, correlation *common.CorrelatedObject) field.ErrorList {
	if v.accepts(value) {
		return nil
	}
	full := validation.NewSchemaValidatorFromOpenAPI(v.schema)
	if correlation == nil {
		return validation.ValidateCustomResource(path, value, full)
	}
	return validation.ValidateCustomResourceUpdate(path, value, old, full, validation.WithRatcheting(correlation))
}
