package structural

import (
	"encoding/json"
	"iter"
	"slices"
	"strings"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"sigs.k8s.io/yaml"

	"rise.dev/rise/modules/apiserver/internal/registry"
	"rise.dev/rise/modules/apiserver/internal/tree"
	"rise.dev/rise/platform/api/v1alpha1"
)

// declaration is the short form in which Rise's own kinds are written.
type declaration struct {
	Plural      string                                           `json:"plural"`
	ShortNames  []string                                         `json:"shortNames"`
	Parent      tree.Kind                                        `json:"parent"`
	Description string                                           `json:"description"`
	Columns     []apiextensionsv1.CustomResourceColumnDefinition `json:"columns"`
	Spec        apiextensionsv1.JSONSchemaProps                  `json:"spec"`
	// Slotted gives the kind a status with a slot for each Controller.
	Slotted bool `json:"slotted"`
}

// BuiltIn makes kinds in rise.dev/v1alpha1 from compiled-in YAML that maps each kind's name to its
// declaration. The caller adds their hooks and calls Complete.
func BuiltIn(file []byte) map[string]*registry.Kind {
	var declarations map[string]declaration
	if err := yaml.UnmarshalStrict(file, &declarations); err != nil {
		panic(err)
	}
	kinds := map[string]*registry.Kind{}
	for name, declared := range declarations {
		definition := declared.definition(name)
		body, err := json.Marshal(definition)
		if err != nil {
			panic(err)
		}
		kinds[name] = NewKind(definition, definition.Spec.Names, body)
		kinds[name].Parent = declared.Parent
	}
	return kinds
}

// Completed completes kinds, and sorts them by plural.
func Completed(kinds iter.Seq[*registry.Kind]) []*registry.Kind {
	sorted := slices.SortedFunc(kinds, func(a, b *registry.Kind) int { return strings.Compare(a.Names.Plural, b.Names.Plural) })
	for _, kind := range sorted {
		kind.Complete()
	}
	return sorted
}

func (d *declaration) definition(kind string) *apiextensionsv1.CustomResourceDefinition {
	d.Spec.Type = "object"
	definition := &apiextensionsv1.CustomResourceDefinition{Spec: apiextensionsv1.CustomResourceDefinitionSpec{
		Group: v1alpha1.GroupName, Scope: apiextensionsv1.NamespaceScoped,
		Names: apiextensionsv1.CustomResourceDefinitionNames{
			Kind: kind, ListKind: kind + "List", Singular: strings.ToLower(kind), Plural: d.Plural, ShortNames: d.ShortNames,
		},
		Versions: []apiextensionsv1.CustomResourceDefinitionVersion{{
			Name: v1alpha1.Version, Served: true, Storage: true, AdditionalPrinterColumns: append(d.Columns, AgeColumn),
			Schema: &apiextensionsv1.CustomResourceValidation{OpenAPIV3Schema: &apiextensionsv1.JSONSchemaProps{
				Type: "object", Description: d.Description, Properties: map[string]apiextensionsv1.JSONSchemaProps{"spec": d.Spec},
			}},
		}},
	}}
	definition.Name = d.Plural + "." + v1alpha1.GroupName
	if d.Parent == tree.Root {
		definition.Spec.Scope = apiextensionsv1.ClusterScoped
	}
	if d.Slotted {
		definition.Annotations = map[string]string{v1alpha1.AnnotationStatusMode: v1alpha1.StatusModeControllers}
	}
	return definition
}

// addSlots makes room in every version for the Controllers' slots and the conditions that are lifted from them.
func addSlots(definition *apiextensionsv1.CustomResourceDefinition) {
	anything := apiextensionsv1.JSONSchemaProps{Type: "object", XPreserveUnknownFields: new(true)}
	slots := map[string]apiextensionsv1.JSONSchemaProps{
		"controllers": {
			Type: "object", Description: "What each Controller reports, under its name.",
			AdditionalProperties: &apiextensionsv1.JSONSchemaPropsOrBool{Allows: true, Schema: &anything},
		},
		"conditions": {
			Type: "array", Description: "The conditions, with those of the Controllers among them.",
			Items: &apiextensionsv1.JSONSchemaPropsOrArray{Schema: &anything},
		},
	}
	for i := range definition.Spec.Versions {
		version := &definition.Spec.Versions[i]
		if version.Subresources == nil {
			version.Subresources = new(apiextensionsv1.CustomResourceSubresources)
		}
		version.Subresources.Status = new(apiextensionsv1.CustomResourceSubresourceStatus)
		if version.Schema == nil || version.Schema.OpenAPIV3Schema == nil {
			continue
		}
		root := version.Schema.OpenAPIV3Schema
		status := declare(root, "status", anything)
		for name, schema := range slots {
			declare(&status, name, schema)
		}
		root.Properties["status"] = status
	}
}

// declare gives an object a property unless it has it, and returns the property.
func declare(object *apiextensionsv1.JSONSchemaProps, name string, schema apiextensionsv1.JSONSchemaProps) apiextensionsv1.JSONSchemaProps {
	if declared, ok := object.Properties[name]; ok {
		return declared
	}
	if object.Properties == nil {
		object.Properties = map[string]apiextensionsv1.JSONSchemaProps{}
	}
	object.Properties[name] = schema
	return schema
}
