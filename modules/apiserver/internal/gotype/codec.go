package gotype

import (
	"encoding/base64"
	stdjson "encoding/json"
	"reflect"
	"slices"
	"strings"
	"sync"
	"unicode/utf8"

	"rise.dev/rise/modules/apiserver/internal/object"
)

// codec moves the values of one Go type to and from a JSON tree, with the result that encoding and
// decoding would have, but without the text between. Both sides share their strings.
type codec struct {
	// read fills a zero value from a node. What it cannot be sure of, it reports to the walk.
	read  func(node any, into reflect.Value, w *walk)
	write func(value reflect.Value, w *walk) any
}

// walk is one conversion.
type walk struct {
	// unsure says that the tree does not plainly fit the type, so the JSON decoder must judge it.
	unsure bool
	// err refuses the value, whatever that decoder would say.
	err error
	// depth counts the structs that are being written. A tree's depth is bounded, but not that of a value read from protobuf.
	depth int
}

// codecs has the finished codec of each type that was asked for.
var codecs sync.Map

func codecOf(of reflect.Type) *codec {
	made, ok := codecs.Load(of)
	if !ok {
		made, _ = codecs.LoadOrStore(of, compiler{}.codec(of))
	}
	return made.(*codec) //nolint:forcetypeassert // stored above
}

// compiler remembers the codecs that it has begun, since types may contain themselves.
type compiler map[reflect.Type]*codec

func (c compiler) codec(of reflect.Type) *codec {
	if c[of] == nil {
		made := new(codec)
		c[of] = made
		*made = c.compile(of)
	}
	return c[of]
}

func (c compiler) compile(of reflect.Type) codec {
	if reflect.PointerTo(of).Implements(reflect.TypeFor[stdjson.Marshaler]()) {
		return c.selfEncoding(of)
	}
	switch kind := of.Kind(); {
	case kind == reflect.String:
		return codec{read: reads(func(text string, into reflect.Value, _ *walk) { into.SetString(text) }), write: writeString}
	case kind == reflect.Bool:
		return codec{
			read:  reads(func(truth bool, into reflect.Value, _ *walk) { into.SetBool(truth) }),
			write: func(value reflect.Value, _ *walk) any { return value.Bool() },
		}
	case kind >= reflect.Int && kind <= reflect.Int64:
		return codec{read: reads(readInt), write: func(value reflect.Value, _ *walk) any { return value.Int() }}
	case kind == reflect.Struct:
		return c.structure(of)
	case kind == reflect.Pointer:
		return nullable(c.pointer(of))
	case kind == reflect.Slice && of.Elem().Kind() == reflect.Uint8:
		return nullable(codec{read: reads(readBytes), write: func(value reflect.Value, _ *walk) any { return base64.StdEncoding.EncodeToString(value.Bytes()) }})
	case kind == reflect.Slice:
		return nullable(c.slice(of))
	case kind == reflect.Map && of.Key().Kind() == reflect.String:
		return nullable(c.mapping(of))
	default:
		return codec{read: readText, write: writeText}
	}
}

// reads makes a read function of one that takes the only kind of node that fits. Null leaves the zero value.
func reads[Node any](read func(Node, reflect.Value, *walk)) func(any, reflect.Value, *walk) {
	return func(node any, into reflect.Value, w *walk) {
		if fitting, fits := node.(Node); fits {
			read(fitting, into, w)
		} else if node != nil {
			w.unsure = true
		}
	}
}

func nullable(inner codec) codec {
	return codec{read: inner.read, write: func(value reflect.Value, w *walk) any {
		if value.IsNil() {
			return nil
		}
		return inner.write(value, w)
	}}
}

func writeString(value reflect.Value, _ *walk) any { return validUTF8(value.String()) }

// validUTF8 replaces each byte that JSON cannot carry. Protobuf lets them in.
func validUTF8(text string) string {
	if utf8.ValidString(text) {
		return text
	}
	return string([]rune(text))
}

func readInt(number int64, into reflect.Value, w *walk) {
	w.unsure = w.unsure || into.OverflowInt(number)
	into.SetInt(number)
}

func readBytes(text string, into reflect.Value, w *walk) {
	decoded, err := base64.StdEncoding.DecodeString(text)
	w.unsure = w.unsure || err != nil
	into.SetBytes(decoded)
}

func (c compiler) pointer(of reflect.Type) codec {
	target := c.codec(of.Elem())
	return codec{
		read: func(node any, into reflect.Value, w *walk) {
			if node != nil {
				into.Set(reflect.New(of.Elem()))
				target.read(node, into.Elem(), w)
			}
		},
		write: func(value reflect.Value, w *walk) any { return target.write(value.Elem(), w) },
	}
}

func (c compiler) slice(of reflect.Type) codec {
	item := c.codec(of.Elem())
	return codec{
		read: reads(func(nodes []any, into reflect.Value, w *walk) {
			into.Set(reflect.MakeSlice(of, len(nodes), len(nodes)))
			for i, node := range nodes {
				item.read(node, into.Index(i), w)
			}
		}),
		write: func(value reflect.Value, w *walk) any {
			nodes := make([]any, value.Len())
			for i := range nodes {
				nodes[i] = item.write(value.Index(i), w)
			}
			return nodes
		},
	}
}

func (c compiler) mapping(of reflect.Type) codec {
	member := c.codec(of.Elem())
	return codec{
		read: reads(func(nodes map[string]any, into reflect.Value, w *walk) {
			into.Set(reflect.MakeMapWithSize(of, len(nodes)))
			key, entry := reflect.New(of.Key()).Elem(), reflect.New(of.Elem()).Elem()
			for name, node := range nodes {
				key.SetString(name)
				entry.SetZero()
				member.read(node, entry, w)
				into.SetMapIndex(key, entry)
			}
		}),
		write: func(value reflect.Value, w *walk) any {
			nodes := make(map[string]any, value.Len())
			key, entry := reflect.New(of.Key()).Elem(), reflect.New(of.Elem()).Elem()
			for entries := value.MapRange(); entries.Next(); {
				key.SetIterKey(entries)
				entry.SetIterValue(entries)
				nodes[validUTF8(key.String())] = member.write(entry, w)
			}
			return nodes
		},
	}
}

// member is one field of a struct, as JSON has it.
type member struct {
	*codec
	name                string
	index               []int
	omitEmpty, omitZero bool
}

// members lists a struct's fields, with those of inlined structs in their place.
func (c compiler) members(of reflect.Type, within []int) (members []member) {
	for field := range of.Fields() {
		options := strings.Split(field.Tag.Get("json"), ",")
		name, index := options[0], slices.Concat(within, field.Index)
		switch {
		case !field.IsExported() || name == "-":
			continue
		case name == "" && field.Anonymous:
			members = append(members, c.members(field.Type, index)...)
			continue
		case name == "":
			name = field.Name
		}
		members = append(members, member{c.codec(field.Type), name, index, slices.Contains(options[1:], "omitempty"), slices.Contains(options[1:], "omitzero")})
	}
	return members
}

func (c compiler) structure(of reflect.Type) codec {
	members := c.members(of, nil)
	byName := make(map[string]*member, len(members))
	for i := range members {
		byName[members[i].name] = &members[i]
	}
	return codec{
		read: reads(func(nodes map[string]any, into reflect.Value, w *walk) {
			for name, node := range nodes {
				if member := byName[name]; member != nil {
					member.read(node, into.FieldByIndex(member.index), w)
				} else {
					w.unsure = true
				}
			}
		}),
		write: func(value reflect.Value, w *walk) any {
			if w.depth++; w.depth > object.MaxDepth {
				w.err = object.ErrTooDeep
				return nil
			}
			nodes := map[string]any{}
			for i := range members {
				member := &members[i]
				if field := value.FieldByIndex(member.index); (!member.omitEmpty || !isEmpty(field)) && (!member.omitZero || !isZero(field)) {
					nodes[member.name] = member.write(field, w)
				}
			}
			w.depth--
			return nodes
		},
	}
}

func isEmpty(value reflect.Value) bool {
	switch value.Kind() {
	case reflect.Struct:
		return false
	case reflect.String, reflect.Slice, reflect.Map:
		return value.Len() == 0
	default:
		return value.IsZero()
	}
}

func isZero(value reflect.Value) bool {
	if judge, ok := reflect.TypeAssert[interface{ IsZero() bool }](value.Addr()); ok {
		return judge.IsZero()
	}
	return value.IsZero()
}
