package openapi

import (
	"reflect"
	"slices"
	"strings"

	"k8s.io/kube-openapi/pkg/common"
	"k8s.io/kube-openapi/pkg/validation/spec"
	smdschema "sigs.k8s.io/structured-merge-diff/v6/schema"
)

// ofStruct returns a struct's model, deriving it if need be. The caller holds the lock.
func (l *library) ofStruct(goType reflect.Type, merging *smdschema.Schema) *model {
	name := modelName(goType)
	if known := l.find(name); known != nil {
		return known
	}
	r := &reflector{library: l, merging: merging, made: &model{schema: new(spec.Schema)}}
	l.models[name] = r.made // before its fields, which may lead back to it

	described := r.made.schema.WithDescription(docsOf(goType)[""])
	if scalar, ok := reflect.TypeAssert[customEncoding](reflect.Zero(goType)); ok {
		described.Type, described.Format = scalar.OpenAPISchemaType(), scalar.OpenAPISchemaFormat()
		return r.made
	}
	if merging != nil {
		if named, ok := merging.FindNamedType(name); ok {
			r.merged = named.Map
		}
	}
	if r.merged != nil && r.merged.ElementRelationship == smdschema.Atomic {
		described.AddExtension("x-kubernetes-map-type", "atomic")
	}
	r.addFields(goType)
	r.made.schema = l.finish(described.Typed("object", ""))
	return r.made
}

// customEncoding is a struct whose JSON is not an object of its fields.
type customEncoding interface {
	OpenAPISchemaType() []string
	OpenAPISchemaFormat() string
}

func docsOf(goType reflect.Type) map[string]string {
	if documented, ok := reflect.TypeAssert[interface{ SwaggerDoc() map[string]string }](reflect.Zero(goType)); ok {
		return documented.SwaggerDoc()
	}
	return nil
}

// reflector derives the model of one struct.
type reflector struct {
	library *library
	made    *model
	// merged is the struct's entry in merging. Either may be nil.
	merging *smdschema.Schema
	merged  *smdschema.Map
}

func (r *reflector) addFields(goType reflect.Type) {
	docs := docsOf(goType)
	for field := range goType.Fields() {
		name, options, _ := strings.Cut(field.Tag.Get("json"), ",")
		switch {
		case name == "-" || !field.IsExported():
		case name == "" && field.Anonymous:
			r.addFields(field.Type)
		default:
			property := r.schemaOf(field.Type).WithDescription(docs[name])
			r.addMerging(property, name, field.Tag)
			r.made.schema.SetProperty(name, *property)
			if isRequired(modelName(goType), name, !strings.Contains(options, "omitempty")) {
				r.made.schema.AddRequired(name)
			}
		}
	}
}

func (r *reflector) schemaOf(goType reflect.Type) *spec.Schema {
	switch kind := goType.Kind(); {
	case kind == reflect.Pointer:
		return r.schemaOf(goType.Elem())
	case kind == reflect.Struct:
		r.library.ofStruct(goType, r.merging)
		r.made.uses = append(r.made.uses, modelName(goType))
		return r.library.reference(modelName(goType))
	case kind == reflect.Map:
		return spec.MapProperty(r.schemaOf(goType.Elem()))
	case kind == reflect.Slice && goType.Elem().Kind() == reflect.Uint8:
		return spec.StrFmtProperty("byte")
	case kind == reflect.Slice:
		return spec.ArrayProperty(r.schemaOf(goType.Elem()))
	case kind == reflect.Interface:
		return new(spec.Schema)
	default:
		return new(spec.Schema).Typed(common.OpenAPITypeFormat(kind.String()))
	}
}

// addMerging says how a field merges: in a strategic merge patch by its tags, and in an apply by its merge type.
func (r *reflector) addMerging(property *spec.Schema, name string, tag reflect.StructTag) {
	for key, extension := range map[string]string{"patchStrategy": "x-kubernetes-patch-strategy", "patchMergeKey": "x-kubernetes-patch-merge-key"} {
		if value := tag.Get(key); value != "" {
			property.AddExtension(extension, value)
		}
	}
	var merged smdschema.Atom
	if r.merged != nil {
		field, _ := r.merged.FindField(name)
		merged = field.Type.Inlined
	}
	switch list := merged.List; {
	case !property.Type.Contains("array"):
		if merged.Map != nil && merged.Map.ElementRelationship == smdschema.Atomic {
			property.AddExtension("x-kubernetes-map-type", "atomic")
		}
	case list == nil || list.ElementRelationship != smdschema.Associative:
		property.AddExtension("x-kubernetes-list-type", "atomic")
	case len(list.Keys) == 0:
		property.AddExtension("x-kubernetes-list-type", "set")
	default:
		property.AddExtension("x-kubernetes-list-type", "map")
		property.AddExtension("x-kubernetes-list-map-keys", list.Keys)
	}
}

// isRequired follows Kubernetes: a field that is always encoded is required, unless it is marked otherwise.
func isRequired(model, field string, alwaysEncoded bool) bool {
	return alwaysEncoded != slices.Contains(markedOtherwise[strings.TrimPrefix(model, "io.k8s.api.")], field)
}
