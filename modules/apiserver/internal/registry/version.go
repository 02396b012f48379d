package registry

import (
	"context"
	"fmt"
	"sync"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"
	smd "sigs.k8s.io/structured-merge-diff/v6/typed"

	"rise.dev/rise/modules/apiserver/internal/object"
)

// Schema gives one version's objects their form. It is a structural schema or a Go type, and is compiled on first use.
type Schema interface {
	// Prune drops what the schema does not know, and returns a problem for each such field. An
	// error means that the object cannot be of this type.
	Prune(obj *object.Object) (problems []string, err error)
	// Default fills in a pruned object.
	Default(obj *object.Object) error
	// Shape is equal for schemas that prune and default alike.
	Shape() int64
	// Validate adds the schema's complaints to those found earlier. Old is nil on a create.
	Validate(ctx context.Context, obj, old *object.Object, statusOnly bool, earlier field.ErrorList) field.ErrorList
	// MergeType says how server-side apply treats each field.
	MergeType() (smd.ParseableType, error)
	// NewValue returns an empty value of the Go type, or nil if there is none. Only kinds that
	// have one take protobuf and strategic merge patches.
	NewValue() runtime.Object
}

// GoSchema is a Schema that has a Go type.
type GoSchema interface {
	// Blank returns the type's zero value.
	Blank() *object.Object
	// FromProtobuf reads the message inside a protobuf body. The result has no apiVersion and kind.
	FromProtobuf(message []byte) (*object.Object, error)
}

// NullKeeper is a Schema that can drop unknown fields alone, without the nulls that Prune drops too.
type NullKeeper interface {
	PruneUnknown(obj *object.Object) (problems []string, err error)
}

// Version is one version of a kind.
type Version struct {
	Name           string
	Served, Stored bool
	// Warning is sent with every answer if the version is deprecated.
	Warning string
	Schema  Schema

	// Status is whether status is a subresource, which the main endpoint then leaves alone.
	Status bool
	Scale  *apiextensionsv1.CustomResourceSubresourceScale
	// Selectable lists what field selectors may name, besides the name and the namespace.
	Selectable []Field
	// Table returns the columns that kubectl prints.
	Table func() Table

	// Complete sets the rest.
	Kind *Kind
	Type metav1.TypeMeta
	// SelectablePaths is all that Selectable reads, or nil if that is not known.
	SelectablePaths object.Paths

	fieldManagers sync.Map
}

func (v *Version) complete(kind *Kind) {
	v.Kind = kind
	v.Type = metav1.TypeMeta{APIVersion: v.GroupVersion().String(), Kind: kind.Names.Kind}
	v.SelectablePaths = object.Paths{}
	for _, field := range v.Selectable {
		if field.Compute != nil {
			v.SelectablePaths = nil
			break
		}
		v.SelectablePaths.Add(field.Path...)
	}
}

// GroupVersion is the group and the version's name.
func (v *Version) GroupVersion() schema.GroupVersion {
	return schema.GroupVersion{Group: v.Kind.Group, Version: v.Name}
}

// New returns an empty object of this version.
func (v *Version) New() *object.Object {
	return &object.Object{TypeMeta: v.Type, Fields: map[string]any{}}
}

// Blank is what a create is compared with to find the fields that it sets. The parts of a Go type that
// are always present belong to nobody.
func (v *Version) Blank() *object.Object {
	if typed, ok := v.Schema.(GoSchema); ok {
		return typed.Blank()
	}
	return v.New()
}

// Coerce prunes and then defaults.
func (v *Version) Coerce(obj *object.Object) (problems []string, err error) {
	if problems, err = v.Schema.Prune(obj); err == nil {
		err = v.Schema.Default(obj)
	}
	return problems, err
}

// Field is something that a field selector may name.
type Field struct {
	Name string
	// Path leads to the value. Compute, if set, gives it instead.
	Path    []string
	Compute func(*object.Object) string
	// Indexed keeps a term for the value, so that selecting on it does not scan.
	Indexed bool
}

// Value is the field as selectors compare it: as text, and empty if absent.
func (f Field) Value(obj *object.Object) string {
	if f.Compute != nil {
		return f.Compute(obj)
	}
	value := object.Lookup(obj.Fields, f.Path...)
	if value == nil {
		return ""
	}
	return fmt.Sprint(value)
}

// Table prints objects as rows.
type Table struct {
	Columns []metav1.TableColumnDefinition
	// Reads, if set, is all that Cells looks at.
	Reads object.Paths
	// Cells returns one value for each column.
	Cells func(*object.Object) ([]any, error)
}

// Opaque stands in for the schema of a version that has left its definition while objects are
// still stored in it. They are kept as they are for the converter.
type Opaque struct{ Schema }

// Prune keeps everything.
func (Opaque) Prune(*object.Object) ([]string, error) { return nil, nil }

// Default adds nothing.
func (Opaque) Default(*object.Object) error { return nil }

// Shape is that of no real schema.
func (Opaque) Shape() int64 { return -1 }
