// Package structural makes kinds from CustomResourceDefinitions. It gives their schemas meaning
// with Kubernetes' own pruning, defaulting, validation and CEL, each compiled on first use.
package structural

import (
	"encoding/binary"
	"encoding/json"
	"fmt"
	"hash"
	"hash/fnv"
	"maps"
	"slices"
	"sync"

	"k8s.io/apiextensions-apiserver/pkg/apis/apiextensions"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	structuralschema "k8s.io/apiextensions-apiserver/pkg/apiserver/schema"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/defaulting"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/objectmeta"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/pruning"
	"k8s.io/apiextensions-apiserver/pkg/controller/openapi/builder"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/managedfields"
	smd "sigs.k8s.io/structured-merge-diff/v6/typed"

	"rise.dev/rise/modules/apiserver/internal/object"
	"rise.dev/rise/modules/apiserver/internal/registry"
)

// schema is the registry.Schema of one version. Reads need only form; writes need the rest.
type schema struct {
	version    *registry.Version
	form       func() (*form, error)
	validators func() (*validators, error)
	mergeType  func() (smd.ParseableType, error)
}

// form is what pruning and defaulting need.
type form struct {
	root  *structuralschema.Structural
	shape int64
	// These spare whole passes over an object whose schema has no such thing.
	hasEmbedded, hasDefaults, hasKeyedLists bool
}

func newSchema(version *registry.Version) *schema {
	s := &schema{version: version}
	s.form = sync.OnceValues(s.compileForm)
	s.validators = sync.OnceValues(s.compileValidators)
	s.mergeType = sync.OnceValues(s.compileMergeType)
	return s
}

func (s *schema) props() (*apiextensions.JSONSchemaProps, error) {
	definition, err := s.version.Kind.Source()
	if err != nil {
		return nil, err
	}
	for _, version := range definition.Spec.Versions {
		if version.Name == s.version.Name && version.Schema != nil && version.Schema.OpenAPIV3Schema != nil {
			props := new(apiextensions.JSONSchemaProps)
			return props, apiextensionsv1.Convert_v1_JSONSchemaProps_To_apiextensions_JSONSchemaProps(version.Schema.OpenAPIV3Schema, props, nil)
		}
	}
	return nil, fmt.Errorf("%s has no schema for %s", definition.Name, s.version.Name)
}

func (s *schema) compileForm() (*form, error) {
	props, err := s.props()
	if err != nil {
		return nil, err
	}
	root, err := structuralschema.NewStructural(props)
	if err != nil {
		return nil, err
	}
	if err := defaulting.PruneDefaults(root); err != nil {
		return nil, err
	}
	compiled := &form{root: root}
	visitor := structuralschema.Visitor{Structural: func(node *structuralschema.Structural) bool {
		compiled.hasEmbedded = compiled.hasEmbedded || node.XEmbeddedResource
		compiled.hasDefaults = compiled.hasDefaults || node.Default.Object != nil
		compiled.hasKeyedLists = compiled.hasKeyedLists || node.XListType != nil && *node.XListType != "atomic"
		node.Description = "" // most of a large schema's memory
		return true
	}}
	visitor.Visit(root)
	digest := fnv.New64a()
	hashShape(digest, root)
	compiled.shape = int64(binary.BigEndian.Uint64(digest.Sum(nil)))
	return compiled, nil
}

// hashShape covers all that pruning and defaulting read, and nothing else.
func hashShape(digest hash.Hash, node *structuralschema.Structural) {
	if node == nil {
		return
	}
	defaultValue, _ := json.Marshal(node.Default.Object) //nolint:errchkjson // it was parsed from JSON
	fmt.Fprintf(digest, "(%t %t %t %t %s", node.Nullable, node.XPreserveUnknownFields, node.XEmbeddedResource, node.AdditionalProperties != nil, defaultValue)
	for _, name := range slices.Sorted(maps.Keys(node.Properties)) {
		fmt.Fprintf(digest, "%q", name)
		hashShape(digest, new(node.Properties[name]))
	}
	fmt.Fprint(digest, "[")
	hashShape(digest, node.Items)
	fmt.Fprint(digest, "]")
	if node.AdditionalProperties != nil {
		hashShape(digest, node.AdditionalProperties.Structural)
	}
	fmt.Fprint(digest, ")")
}

func (s *schema) compileMergeType() (smd.ParseableType, error) {
	definition, err := s.version.Kind.Source()
	if err != nil {
		return smd.ParseableType{}, err
	}
	document, err := builder.BuildOpenAPIV3(definition, s.version.Name, builder.Options{})
	if err != nil {
		return smd.ParseableType{}, err
	}
	converter, err := managedfields.NewTypeConverter(document.Components.Schemas, false)
	if err != nil {
		return smd.ParseableType{}, err
	}
	return registry.MergeTypeIn(converter, s.version.Type.GroupVersionKind())
}

func (s *schema) Prune(obj *object.Object) ([]string, error) {
	form, err := s.form()
	if err != nil {
		return nil, err
	}
	unknown := pruning.PruneWithOptions(obj.Fields, form.root, true, structuralschema.UnknownFieldPathOptions{TrackUnknownFieldPaths: true})
	defaulting.PruneNonNullableNullsWithoutDefaults(obj.Fields, form.root)
	if form.hasEmbedded {
		invalid, paths := objectmeta.CoerceWithOptions(nil, obj.Fields, form.root, false, objectmeta.CoerceOptions{ReturnUnknownFieldPaths: true})
		if invalid != nil {
			return nil, invalid
		}
		unknown = append(unknown, paths...)
	}
	return object.UnknownFields(unknown), nil
}

// PruneUnknown implements registry.NullKeeper.
func (s *schema) PruneUnknown(obj *object.Object) ([]string, error) {
	form, err := s.form()
	if err == nil {
		pruning.Prune(obj.Fields, form.root, true)
	}
	return nil, err
}

func (s *schema) Default(obj *object.Object) error {
	form, err := s.form()
	if err == nil && form.hasDefaults {
		defaulting.Default(obj.Fields, form.root)
	}
	return err
}

func (s *schema) Shape() int64 {
	form, err := s.form()
	if err != nil {
		return 0 // matches no stored object, so the reader goes on to Prune and gets the error
	}
	return form.shape
}

func (s *schema) MergeType() (smd.ParseableType, error) { return s.mergeType() }

func (*schema) NewValue() runtime.Object { return nil }
