package object

import (
	"errors"

	"k8s.io/apimachinery/pkg/util/json"
	kjson "sigs.k8s.io/json"
)

// FromStruct makes an object of an API type's value.
func FromStruct(value any) (*Object, error) {
	encoded, err := json.Marshal(value)
	if err != nil {
		return nil, err
	}
	obj, _, err := Decode(encoded)
	return obj, err
}

// Into fills an API type's value from the object.
func (o *Object) Into(value any) error {
	encoded, err := o.AppendJSON(nil)
	if err != nil {
		return err
	}
	return json.Unmarshal(encoded, value)
}

// As returns the object as an API type. A nil object gives nil.
func As[T any](obj *Object) (*T, error) {
	if obj == nil {
		return nil, nil //nolint:nilnil // there is no old object on a create
	}
	value := new(T)
	return value, obj.Into(value)
}

// Field returns the field at a path as a Go type. An absent field gives the zero value.
func Field[T any](obj *Object, path ...string) (value T, err error) {
	encoded, err := appendValue(nil, Lookup(obj.Fields, path...), 1)
	if err == nil {
		err = json.Unmarshal(encoded, &value)
	}
	return value, err
}

// StrictField is Field, but fails on a member that the Go type does not have.
func StrictField[T any](obj *Object, path ...string) (value T, err error) {
	encoded, err := appendValue(nil, Lookup(obj.Fields, path...), 1)
	if err != nil {
		return value, err
	}
	unknown, err := kjson.UnmarshalStrict(encoded, &value)
	return value, errors.Join(append(unknown, err)...)
}

// SetField stores a Go value as one top-level field.
func (o *Object) SetField(name string, value any) error {
	encoded, err := json.Marshal(value)
	if err != nil {
		return err
	}
	_, err = parse(encoded, func(p *parser) (err error) {
		o.Fields[name], err = p.value()
		return err
	})
	return err
}
