package gotype

import (
	"reflect"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	kjson "sigs.k8s.io/json"

	"rise.dev/rise/modules/apiserver/internal/object"
)

// As returns the object as a value of the API type T, which shares its metadata. A nil object gives nil.
func As[T any](obj *object.Object) (*T, error) {
	if obj == nil {
		return nil, nil //nolint:nilnil // there is no old object on a create
	}
	value, _, err := fromFields[T](obj.Fields)
	if err != nil {
		return nil, err
	}
	*metadataOf(value) = obj.ObjectMeta
	any(value).(runtime.Object).GetObjectKind().SetGroupVersionKind(obj.GroupVersionKind()) //nolint:forcetypeassert // every API type is one
	return value, nil
}

// metadataOf returns the ObjectMeta that every API type embeds.
func metadataOf(value any) *metav1.ObjectMeta {
	return value.(metav1.ObjectMetaAccessor).GetObjectMeta().(*metav1.ObjectMeta) //nolint:forcetypeassert // see above
}

// fromFields makes a value without metadata, and a problem for each field that T does not have.
func fromFields[T any](fields map[string]any) (value *T, problems []string, err error) {
	value = new(T)
	var w walk
	codecOf(reflect.TypeFor[T]()).read(fields, reflect.ValueOf(value).Elem(), &w)
	if w.err != nil || !w.unsure {
		return value, nil, w.err
	}
	return decodeFields[T](fields)
}

// decodeFields is the slow way, which words what is wrong as Kubernetes does.
func decodeFields[T any](fields map[string]any) (value *T, problems []string, err error) {
	encoded, err := (&object.Object{Fields: fields}).AppendStored(nil)
	if err != nil {
		return nil, nil, err
	}
	value = new(T)
	unknown, err := kjson.UnmarshalStrict(encoded, value, kjson.DisallowUnknownFields)
	for _, problem := range unknown {
		problems = append(problems, problem.Error())
	}
	return value, problems, err
}

// takeFields returns the Fields of a value, whose metadata it clears.
func takeFields[T any](value *T) (map[string]any, error) {
	*metadataOf(value) = metav1.ObjectMeta{}
	var w walk
	fields, _ := codecOf(reflect.TypeFor[T]()).write(reflect.ValueOf(value).Elem(), &w).(map[string]any)
	delete(fields, "apiVersion")
	delete(fields, "kind")
	delete(fields, "metadata")
	return fields, w.err
}
