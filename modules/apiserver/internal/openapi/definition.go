package openapi

import (
	"fmt"
	"reflect"
	"slices"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	jsonv1 "github.com/go-json-experiment/json/v1"
	"k8s.io/apiextensions-apiserver/pkg/apihelpers"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apiextensions-apiserver/pkg/controller/openapi/builder"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"rise.dev/rise/modules/apiserver/internal/registry"
)

type props = apiextensionsv1.JSONSchemaProps

// publishDefinition encodes the schema that Kubernetes derives from a definition.
func (d *dialect) publishDefinition(version *registry.Version) ([]byte, error) {
	definition, err := version.Kind.Source()
	if err != nil {
		return nil, err
	}
	if d.v2 {
		// Much of a schema cannot be said in v2, and the builder knows what to leave out.
		document, err := builder.BuildOpenAPIV2(definition, version.Name, builder.Options{V2: true})
		if err != nil {
			return nil, err
		}
		published := document.Definitions[definedModel(version, version.Type.Kind)]
		delete(published.Extensions, gvkExtension)
		return d.models.finish(&published).MarshalJSON()
	}
	// A definition's schema is v3 already. Amending it gives the builder's result, which the tests check, for far less work.
	validation, err := apihelpers.GetSchemaForVersion(definition, version.Name)
	if err != nil {
		return nil, err
	}
	if validation == nil || validation.OpenAPIV3Schema == nil {
		return nil, fmt.Errorf("%s has no schema for %s", definition.Name, version.Name)
	}
	root := validation.OpenAPIV3Schema
	d.addResourceFields(root)
	d.spellOut(root)
	return json.Marshal(root, inOnePass)
}

// inOnePass bypasses the MarshalJSON methods that encode a nested schema again at every level.
var inOnePass = json.JoinOptions(
	json.Deterministic(true), jsonv1.OmitEmptyWithLegacySemantics(true), jsontext.AllowDuplicateNames(true),
	json.WithMarshalers(json.JoinMarshalers(
		json.MarshalToFunc(func(encoder *jsontext.Encoder, items *apiextensionsv1.JSONSchemaPropsOrArray) error {
			return json.MarshalEncode(encoder, items.Schema) // a structural schema has no tuples
		}),
		json.MarshalToFunc(func(encoder *jsontext.Encoder, values *apiextensionsv1.JSONSchemaPropsOrBool) error {
			if values.Schema == nil {
				return encoder.WriteToken(jsontext.Bool(values.Allows))
			}
			return json.MarshalEncode(encoder, values.Schema)
		}),
	)),
)

// spellOut says in plain OpenAPI what Kubernetes' extensions imply, here and below.
func (d *dialect) spellOut(schema *props) {
	for name, child := range schema.Properties {
		d.spellOut(&child)
		schema.Properties[name] = child
	}
	if schema.Items != nil && schema.Items.Schema != nil {
		d.spellOut(schema.Items.Schema)
	}
	if schema.AdditionalProperties != nil && schema.AdditionalProperties.Schema != nil {
		d.spellOut(schema.AdditionalProperties.Schema)
	}
	if schema.XIntOrString {
		spellOutIntOrString(schema)
	}
	if schema.XEmbeddedResource {
		d.addResourceFields(schema)
		for _, name := range []string{"kind", "apiVersion"} {
			if !slices.Contains(schema.Required, name) {
				schema.Required = append(schema.Required, name)
			}
		}
	}
}

func spellOutIntOrString(schema *props) {
	either := []props{{Type: "integer"}, {Type: "string"}}
	switch {
	case reflect.DeepEqual(schema.AnyOf, either), len(schema.AllOf) > 0 && reflect.DeepEqual(schema.AllOf[0].AnyOf, either):
	case len(schema.AnyOf) == 0:
		schema.AnyOf = either
	default:
		schema.AllOf = slices.Insert(schema.AllOf, 0, props{AnyOf: either})
	}
}

// addResourceFields declares what every object has, whatever its definition says.
func (d *dialect) addResourceFields(schema *props) {
	if schema.Properties == nil {
		schema.Properties = map[string]props{}
	}
	for _, name := range []string{"apiVersion", "kind"} {
		schema.Properties[name] = props{Type: "string", Description: metav1.TypeMeta{}.SwaggerDoc()[name]}
	}
	schema.Properties["metadata"] = props{
		Description: metav1.PartialObjectMetadata{}.SwaggerDoc()["metadata"], AllOf: []props{{Ref: new(d.models.pointer(objectMetaModel))}},
	}
}
