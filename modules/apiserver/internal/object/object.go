// Package object is the in-memory form of an API object of any kind, and its encodings.
//
// Metadata is parsed once into a struct and stays there; only the rest is a
// tree of maps. That spares the conversions that unstructured.Unstructured
// makes on every access to metadata.
package object

import (
	"maps"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
)

// Object is an API object. It is a runtime.Object and a metav1.Object.
type Object struct {
	metav1.TypeMeta
	metav1.ObjectMeta
	// Fields holds every top-level field but apiVersion, kind and metadata. It is not nil. Its
	// values are JSON's: nil, bool, int64, float64, string, []any and map[string]any.
	Fields map[string]any
}

// DeepCopy returns a copy that shares nothing.
func (o *Object) DeepCopy() *Object {
	return &Object{TypeMeta: o.TypeMeta, ObjectMeta: *o.ObjectMeta.DeepCopy(), Fields: runtime.DeepCopyJSON(o.Fields)}
}

// DeepCopyObject implements runtime.Object.
func (o *Object) DeepCopyObject() runtime.Object { return o.DeepCopy() }

// ShallowCopy returns a copy whose top-level fields and metadata fields can be replaced.
func (o *Object) ShallowCopy() *Object {
	return &Object{TypeMeta: o.TypeMeta, ObjectMeta: o.ObjectMeta, Fields: maps.Clone(o.Fields)}
}

// Map returns the object as one tree, without managedFields. The tree shares the values in Fields.
func (o *Object) Map() map[string]any {
	content := make(map[string]any, len(o.Fields)+3)
	maps.Copy(content, o.Fields)
	content["apiVersion"], content["kind"] = o.APIVersion, o.Kind
	if metadata := metadataMap(&o.ObjectMeta); len(metadata) > 0 {
		content["metadata"] = metadata
	}
	return content
}

// CompleteMap returns the whole object as a tree that shares nothing.
func (o *Object) CompleteMap() (map[string]any, error) {
	encoded, err := o.AppendJSON(nil)
	if err != nil {
		return nil, err
	}
	content, _, err := ParseMap(encoded)
	return content, err
}

func metadataMap(meta *metav1.ObjectMeta) map[string]any {
	content := make(map[string]any, 8)
	for _, field := range [...]struct{ name, value string }{
		{"name", meta.Name},
		{"generateName", meta.GenerateName},
		{"namespace", meta.Namespace},
		{"uid", string(meta.UID)},
		{"resourceVersion", meta.ResourceVersion},
	} {
		if field.value != "" {
			content[field.name] = field.value
		}
	}
	if meta.Generation != 0 {
		content["generation"] = meta.Generation
	}
	if !meta.CreationTimestamp.IsZero() {
		content["creationTimestamp"] = meta.CreationTimestamp.UTC().Format(time.RFC3339)
	}
	if len(meta.Labels) > 0 {
		content["labels"] = anyValues(meta.Labels)
	}
	if len(meta.Annotations) > 0 {
		content["annotations"] = anyValues(meta.Annotations)
	}
	if len(meta.OwnerReferences) > 0 || len(meta.Finalizers) > 0 || meta.DeletionTimestamp != nil || meta.DeletionGracePeriodSeconds != nil {
		rest, _ := runtime.DefaultUnstructuredConverter.ToUnstructured(&metav1.ObjectMeta{ // cannot fail for this type
			OwnerReferences: meta.OwnerReferences, Finalizers: meta.Finalizers,
			DeletionTimestamp: meta.DeletionTimestamp, DeletionGracePeriodSeconds: meta.DeletionGracePeriodSeconds,
		})
		maps.Copy(content, rest)
	}
	return content
}

func anyValues(strings map[string]string) map[string]any {
	values := make(map[string]any, len(strings))
	for key, value := range strings {
		values[key] = value
	}
	return values
}

// Equal compares two JSON values.
func Equal(a, b any) bool {
	switch a := a.(type) {
	case map[string]any:
		b, ok := b.(map[string]any)
		return ok && maps.EqualFunc(a, b, Equal)
	case []any:
		b, ok := b.([]any)
		if !ok || len(a) != len(b) {
			return false
		}
		for i := range a {
			if !Equal(a[i], b[i]) {
				return false
			}
		}
		return true
	default:
		return a == b
	}
}

// EqualExcept is Equal, but for the members with one name, at any depth.
func EqualExcept(name string, a, b any) bool { return Equal(without(name, a), without(name, b)) }

func without(name string, value any) any {
	switch value := value.(type) {
	case map[string]any:
		kept := make(map[string]any, len(value))
		for key, member := range value {
			if key != name {
				kept[key] = without(name, member)
			}
		}
		return kept
	case []any:
		kept := make([]any, len(value))
		for i, item := range value {
			kept[i] = without(name, item)
		}
		return kept
	default:
		return value
	}
}

// Differing returns two objects without the members that are equal in both, in nested objects too.
// The results are not nil, and share values with the arguments.
func Differing(a, b map[string]any) (onlyA, onlyB map[string]any) {
	onlyA, onlyB = map[string]any{}, map[string]any{}
	for name, before := range a {
		after, inBoth := b[name]
		innerA, isMapA := before.(map[string]any)
		innerB, isMapB := after.(map[string]any)
		switch {
		case isMapA && isMapB:
			if innerA, innerB = Differing(innerA, innerB); len(innerA)+len(innerB) > 0 {
				onlyA[name], onlyB[name] = innerA, innerB
			}
		case !inBoth:
			onlyA[name] = before
		case !Equal(before, after):
			onlyA[name], onlyB[name] = before, after
		}
	}
	for name, after := range b {
		if _, inBoth := a[name]; !inBoth {
			onlyB[name] = after
		}
	}
	return onlyA, onlyB
}

// Lookup follows a path of field names, and returns nil where it ends early.
func Lookup(value any, path ...string) any {
	for _, name := range path {
		fields, _ := value.(map[string]any)
		value = fields[name]
	}
	return value
}
