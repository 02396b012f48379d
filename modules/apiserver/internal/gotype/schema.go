// Package gotype makes kinds from Go API types, such as those of k8s.io/api.
package gotype

import (
	"context"
	"errors"
	"reflect"
	"strings"
	"sync"

	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	extensionsapply "k8s.io/apiextensions-apiserver/pkg/client/applyconfiguration"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/client-go/applyconfigurations"
	smdschema "sigs.k8s.io/structured-merge-diff/v6/schema"
	smd "sigs.k8s.io/structured-merge-diff/v6/typed"

	"rise.dev/rise/modules/apiserver/internal/object"
	"rise.dev/rise/modules/apiserver/internal/registry"
	"rise.dev/rise/modules/apiserver/internal/structural"
)

// Pointer is a pointer to the API type T.
type Pointer[T any] interface {
	*T
	runtime.Object
}

// NewKind makes a kind with one version, whose objects are values of T. SetDefaults may be nil.
// The caller adds its traits and hooks, and calls Complete.
func NewKind[T any, P Pointer[T]](gvk schema.GroupVersionKind, plural string, setDefaults func(P)) *registry.Kind {
	version := &registry.Version{
		Name: gvk.Version, Served: true, Stored: true,
		Table: sync.OnceValue(func() registry.Table { return structural.NewTable(nil) }),
		Schema: &typeSchema[T, P]{
			setDefaults: setDefaults,
			mergeType:   sync.OnceValues(func() (smd.ParseableType, error) { return mergeTypeOf(gvk, P(new(T))) }),
			quantities:  sync.OnceValue(func() quantityPlaces { return findQuantities(reflect.TypeFor[T](), map[reflect.Type]bool{}) }),
			blank: sync.OnceValue(func() *object.Object {
				fields, _ := takeFields(new(T)) // a zero value always encodes
				return &object.Object{TypeMeta: metav1.TypeMeta{APIVersion: gvk.GroupVersion().String(), Kind: gvk.Kind}, Fields: fields}
			}),
		},
	}
	return &registry.Kind{
		Group: gvk.Group, Versions: []*registry.Version{version},
		Names: apiextensionsv1.CustomResourceDefinitionNames{
			Plural: plural, Singular: strings.ToLower(gvk.Kind), Kind: gvk.Kind, ListKind: gvk.Kind + "List",
		},
	}
}

type typeSchema[T any, P Pointer[T]] struct {
	setDefaults func(P)
	mergeType   func() (smd.ParseableType, error)
	quantities  func() quantityPlaces
	blank       func() *object.Object
}

// Prune passes the fields through the Go type, and sets the defaults on the way.
func (s *typeSchema[T, P]) Prune(obj *object.Object) ([]string, error) {
	value, problems, err := fromFields[T](obj.Fields)
	if err != nil {
		return nil, err
	}
	meta := metadataOf(value)
	meta.Name, meta.Namespace = obj.Name, obj.Namespace
	fields, err := s.defaultedFields(value)
	if err != nil {
		return nil, err
	}
	obj.Fields = fields
	return problems, nil
}

func (s *typeSchema[T, P]) defaultedFields(value *T) (map[string]any, error) {
	if s.setDefaults != nil {
		s.setDefaults(value)
	}
	return takeFields(value)
}

func (s *typeSchema[T, P]) Blank() *object.Object { return s.blank().DeepCopy() }

func (s *typeSchema[T, P]) FromProtobuf(message []byte) (*object.Object, error) {
	value := new(T)
	decoder, ok := any(value).(interface{ Unmarshal(message []byte) error })
	if !ok {
		return nil, errors.New("this kind has no protobuf form")
	}
	if err := s.quantities().check(message); err != nil {
		return nil, err
	}
	if err := decoder.Unmarshal(message); err != nil {
		return nil, err
	}
	// Metadata goes through text, which holds it to what JSON can say.
	obj, err := object.FromStruct(&metav1.PartialObjectMetadata{ObjectMeta: *metadataOf(value)})
	if err != nil {
		return nil, err
	}
	obj.Fields, err = s.defaultedFields(value)
	return obj, err
}

func (*typeSchema[T, P]) Default(*object.Object) error { return nil }

// Shape never changes: a type only gains optional fields.
func (*typeSchema[T, P]) Shape() int64 { return 1 }

// Validate adds nothing: the kind's Validate hook does the work.
func (*typeSchema[T, P]) Validate(_ context.Context, _, _ *object.Object, _ bool, earlier field.ErrorList) field.ErrorList {
	return earlier
}

func (s *typeSchema[T, P]) MergeType() (smd.ParseableType, error) { return s.mergeType() }

func (*typeSchema[T, P]) NewValue() runtime.Object { return P(new(T)) }

// mergeTypeOf reads the list types and merge keys that Kubernetes' client libraries carry.
func mergeTypeOf(gvk schema.GroupVersionKind, value runtime.Object) (smd.ParseableType, error) {
	scheme := runtime.NewScheme()
	scheme.AddKnownTypeWithName(gvk, value)
	if gvk.Kind == "Scale" {
		return scaleMergeType()
	}
	if strings.HasSuffix(gvk.Kind, "Review") {
		return smd.DeducedParseableType, nil // the libraries leave out what is never stored
	}
	if gvk.Group == apiextensionsv1.GroupName {
		return registry.MergeTypeIn(extensionsapply.NewTypeConverter(scheme), gvk)
	}
	return registry.MergeTypeIn(applyconfigurations.NewTypeConverter(scheme), gvk)
}

// scaleMergeType is written out because the libraries have none. It borrows the metadata of a kind that they have.
func scaleMergeType() (smd.ParseableType, error) {
	lender, err := mergeTypeOf(corev1.SchemeGroupVersion.WithKind("ConfigMap"), new(corev1.ConfigMap))
	if err != nil {
		return lender, err
	}
	fields := func(fields ...smdschema.StructField) smdschema.TypeRef {
		return smdschema.TypeRef{Inlined: smdschema.Atom{Map: &smdschema.Map{Fields: fields}}}
	}
	scalar := func(name string, of smdschema.Scalar) smdschema.StructField {
		return smdschema.StructField{Name: name, Type: smdschema.TypeRef{Inlined: smdschema.Atom{Scalar: &of}}}
	}
	whole, _ := lender.Schema.Resolve(lender.TypeRef)
	metadata, _ := whole.FindField("metadata")
	replicas := scalar("replicas", smdschema.Numeric)
	return smd.ParseableType{Schema: lender.Schema, TypeRef: fields(
		scalar("apiVersion", smdschema.String), scalar("kind", smdschema.String), metadata,
		smdschema.StructField{Name: "spec", Type: fields(replicas)},
		smdschema.StructField{Name: "status", Type: fields(replicas, scalar("selector", smdschema.String))},
	)}, nil
}

// Validator adapts a check of Go values to a Validate hook. Old is nil on a create.
func Validator[T any](check func(write *registry.Write, value, old *T) field.ErrorList) func(*registry.Write) field.ErrorList {
	return func(write *registry.Write) field.ErrorList {
		value, err := As[T](write.Object)
		if err != nil {
			return field.ErrorList{field.InternalError(nil, err)}
		}
		old, err := As[T](write.Old)
		if err != nil {
			return field.ErrorList{field.InternalError(nil, err)}
		}
		return check(write, value, old)
	}
}
