package main

import (
	"maps"
	"math/rand/v2"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime"
)

// dice makes every choice of a session.
type dice struct{ *rand.Rand }

func (d dice) chance(percent int) bool { return d.IntN(100) < percent }

func pick[T any](d dice, choices ...T) T { return choices[d.IntN(len(choices))] }

func sortedKeys(fields object) []string { return slices.Sorted(maps.Keys(fields)) }

func (d dice) word() string { return pick(d, "a", "b", "c", "d") }

// odd is a value that fits few places.
func (d dice) odd() any {
	return pick[any](d, nil, nil, "", "a\x00b", "é<&>\u2028", "no", "1e3", "not valid!", strings.Repeat("x", 70),
		int64(-1), int64(0), int64(1499366092322157987), 1.5, true, object{}, object{"a": nil}, []any{}, []any{"a", "a"}, []any{nil})
}

// value makes a value that mostly fits a schema. Deeper objects get fewer of their fields.
func (d dice) value(schema object, depth int) any {
	for _, keyword := range []string{"example", "enum"} {
		if choices := at[[]any](schema, keyword); len(choices) > 0 && (keyword == "enum" || schema["type"] != "array") {
			return runtime.DeepCopyJSONValue(pick(d, choices...))
		}
	}
	switch {
	case at[bool](schema, "nullable") && d.chance(25):
		return nil
	case at[bool](schema, "x-kubernetes-int-or-string"):
		return pick[any](d, int64(1), "5")
	case at[bool](schema, "x-kubernetes-embedded-resource"):
		return object{"apiVersion": "v1", "kind": "Thing", "metadata": object{pick(d, "name", "name", "unknown"): d.word()}, d.word(): d.odd()}
	}
	switch schema["type"] {
	case "object":
		return d.fields(schema, depth)
	case "array":
		items := []any{}
		for range d.IntN(3) {
			items = append(items, d.value(at[object](schema, "items"), depth+1))
		}
		return items
	case "integer":
		return d.Int64N(5)
	case "number":
		return pick[any](d, 0.5, int64(2), 1e21, -1.25e-7)
	case "boolean":
		return d.chance(50)
	case "string":
		return d.text(at[string](schema, "format"))
	}
	return d.odd()
}

func (d dice) text(format string) string {
	switch format {
	case "byte":
		return pick(d, "YQ==", "AAE=", "")
	case "date-time":
		return pick(d, "2030-01-02T03:04:05Z", "2030-01-02T03:04:05.5+01:00")
	}
	return d.word()
}

func (d dice) fields(schema object, depth int) object {
	made, properties := object{}, at[object](schema, "properties")
	for _, name := range sortedKeys(properties) {
		if slices.Contains(at[[]any](schema, "required"), any(name)) || name == "spec" && d.chance(90) || d.chance(max(55-15*depth, 10)) {
			made[name] = d.value(at[object](properties, name), depth+1)
		}
	}
	if values := at[object](schema, "additionalProperties"); values != nil || at[bool](schema, "x-kubernetes-preserve-unknown-fields") {
		for range d.IntN(3) {
			made[d.word()] = d.value(values, depth+1)
		}
	}
	return made
}

func (d dice) metadata(name string) object {
	meta := object{"name": name}
	if d.chance(50) {
		meta["labels"] = object{d.word(): d.word(), "a": d.word()}
	}
	if d.chance(20) {
		meta["annotations"] = object{"example.com/" + d.word(): pick(d, "", "x\ny", "é<\x00")}
	}
	if d.chance(15) {
		meta["finalizers"] = pick(d, []any{"example.com/a"}, []any{"example.com/b", "example.com/a"}, []any{"bare"}, []any{})
	}
	if d.chance(8) {
		// No such kind exists, so nothing is collected.
		owner := func() any {
			return object{"apiVersion": "none.example.com/v1", "kind": "Owner", "name": "o", "uid": d.word(), "controller": d.chance(30)}
		}
		meta["ownerReferences"] = pick(d, []any{owner()}, []any{owner(), owner()})
	}
	if d.chance(6) {
		meta["managedFields"] = pick(d, []any{}, []any{object{}}, []any{object{"manager": "m", "operation": "Bad"}})
	}
	if d.chance(8) {
		maps.Copy(meta, pick(d,
			object{"resourceVersion": pick(d, "1", "0", "x", "-1", "")}, object{"uid": "other"}, object{"namespace": "other"},
			object{"generation": int64(7)}, object{"creationTimestamp": "2020-01-01T00:00:00Z"}, object{"selfLink": "/x"},
			object{"deletionTimestamp": "2020-01-01T00:00:00Z"}, object{"deletionGracePeriodSeconds": int64(3)}, object{"name": "Not_Valid"}))
	}
	return meta
}

// spoil puts one odd value, unknown field or gap somewhere in a tree. It gives no object another valid name.
func (d dice) spoil(fields object) {
	if len(fields) == 0 || d.chance(15) {
		fields[pick(d, "unknown", "Spec", "a.b")] = d.odd()
		return
	}
	name := pick(d, sortedKeys(fields)...)
	inner := at[object](fields, name)
	if items := at[[]any](fields, name); len(items) > 0 {
		inner = at[object](pick(d, items...))
	}
	switch {
	case inner != nil && d.chance(80):
		d.spoil(inner)
	case name == "name" || d.chance(20):
		delete(fields, name)
	default:
		fields[name] = d.odd()
	}
}

// overlay merges changes into fields.
func overlay(fields, changes object) {
	for name, value := range changes {
		if inner, more := at[object](fields, name), at[object](value); inner != nil && more != nil {
			overlay(inner, more)
		} else {
			fields[name] = value
		}
	}
}
