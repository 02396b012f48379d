package registry

import (
	"slices"

	"rise.dev/rise/modules/apiserver/internal/object"
	"rise.dev/rise/modules/apiserver/internal/store"
)

// LabelTerm stands for one label's value in the store's index.
func (k *Kind) LabelTerm(key, value string) store.ID {
	return store.Hash(k.Collection, "label", key, value)
}

// FieldTerm stands for one indexed field's value, which is not empty.
func (k *Kind) FieldTerm(name, value string) store.ID {
	return store.Hash(k.Collection, "field", name, value)
}

// IndexedFields lists the fields of any version that have terms. With a converter there are
// none, since a stored object does not say what another version would show.
func (k *Kind) IndexedFields() []Field {
	if k.Converter != nil {
		return nil
	}
	var fields []Field
	for _, version := range k.Versions {
		for _, field := range version.Selectable {
			if field.Indexed && !slices.ContainsFunc(fields, func(known Field) bool { return known.Name == field.Name }) {
				fields = append(fields, field)
			}
		}
	}
	return fields
}

// Terms returns the terms of an object as it is stored.
func (k *Kind) Terms(obj *object.Object) []store.ID {
	terms := make([]store.ID, 0, len(obj.Labels)+2)
	for key, value := range obj.Labels {
		terms = append(terms, k.LabelTerm(key, value))
	}
	for _, field := range k.IndexedFields() {
		if value := field.Value(obj); value != "" {
			terms = append(terms, k.FieldTerm(field.Name, value))
		}
	}
	// In a fixed order, the store sees at once that an update kept them.
	slices.SortFunc(terms, func(a, b store.ID) int { return slices.Compare(a[:], b[:]) })
	return terms
}
