package gotype

import (
	"cmp"
	"fmt"
	"reflect"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/util/json"
)

// selfEncoding makes the codec of a type that has its own MarshalJSON.
func (c compiler) selfEncoding(of reflect.Type) codec {
	switch of {
	case reflect.TypeFor[apiextensionsv1.JSONSchemaPropsOrArray](), reflect.TypeFor[apiextensionsv1.JSONSchemaPropsOrBool]():
		return c.nestedSchema(of)
	case quantityType:
		return codec{write: writeText, read: func(node any, into reflect.Value, w *walk) {
			if w.err = cmp.Or(w.err, checkQuantity(fmt.Sprint(node))); w.err == nil {
				readText(node, into, w)
			}
		}}
	default:
		return codec{read: readText, write: writeText}
	}
}

// nestedSchema steps through a wrapper of a definition's schemas. As text, each level of a
// schema would be encoded once more for every wrapper above it.
func (c compiler) nestedSchema(of reflect.Type) codec {
	field, _ := of.FieldByName("Schema")
	allows, hasAllows := of.FieldByName("Allows")
	schema := c.codec(field.Type)
	return codec{
		read: func(node any, into reflect.Value, w *walk) {
			if _, isSchema := node.(map[string]any); !isSchema {
				readText(node, into, w)
				return
			}
			schema.read(node, into.FieldByIndex(field.Index), w)
			if hasAllows {
				into.FieldByIndex(allows.Index).SetBool(true)
			}
		},
		write: func(value reflect.Value, w *walk) any {
			if inner := value.FieldByIndex(field.Index); !inner.IsNil() {
				return schema.write(inner, w)
			}
			return writeText(value, w)
		},
	}
}

// readText goes through JSON text after all. It is for small values, such as times.
func readText(node any, into reflect.Value, w *walk) {
	text, err := json.Marshal(node)
	if err == nil {
		err = json.Unmarshal(text, into.Addr().Interface())
	}
	w.unsure = w.unsure || err != nil
}

func writeText(value reflect.Value, w *walk) (node any) {
	text, err := json.Marshal(value.Addr().Interface())
	if err == nil {
		err = json.Unmarshal(text, &node)
	}
	w.err = cmp.Or(w.err, err)
	return node
}
