package core

import (
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"rise.dev/rise/modules/apiserver/internal/object"
	"rise.dev/rise/modules/apiserver/internal/registry"
)

// validateKeys checks the keys of a ConfigMap's or a Secret's data.
func validateKeys[V any](name string, data map[string]V) (errs field.ErrorList) {
	for _, key := range slices.Sorted(maps.Keys(data)) {
		if complaints := validation.IsConfigMapKey(key); len(complaints) > 0 {
			errs = append(errs, invalid(field.NewPath(name).Key(key), key, complaints)...)
		}
	}
	return errs
}

// emptyForNull gives each key a value, since clients cannot read null there.
func emptyForNull(data map[string][]byte) {
	for key, value := range data {
		if value == nil {
			data[key] = []byte{}
		}
	}
}

// validateImmutable refuses changes to these fields of an object that is marked immutable, and to the mark.
func validateImmutable(write *registry.Write, names ...string) (errs field.ErrorList) {
	if write.Old == nil || write.Old.Fields["immutable"] != true {
		return nil
	}
	for _, name := range append([]string{"immutable"}, names...) {
		if !object.Equal(write.Object.Fields[name], write.Old.Fields[name]) {
			errs = append(errs, field.Forbidden(field.NewPath(name), "field is immutable when `immutable` is set"))
		}
	}
	return errs
}
