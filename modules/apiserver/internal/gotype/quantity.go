package gotype

import (
	"errors"
	"reflect"
	"regexp"
	"strconv"
	"strings"

	"google.golang.org/protobuf/encoding/protowire"
	"k8s.io/apimachinery/pkg/api/resource"
)

// Kubernetes' parser works a quantity out in full, so "1e-999999999" would tie up a core and
// much memory. Every quantity is therefore looked at first.
const maxQuantityLength = 64

var (
	quantityType    = reflect.TypeFor[resource.Quantity]()
	longExponent    = regexp.MustCompile(`[eE][-+]?0*[1-9][0-9]{2}`)
	errLongQuantity = errors.New("a quantity may have at most 64 characters, and an exponent of at most two digits")
)

func checkQuantity(text string) error {
	if len(text) > maxQuantityLength || longExponent.MatchString(text) {
		return errLongQuantity
	}
	return nil
}

// quantityPlaces has, by number, the fields of a protobuf message that lead to the text of a
// quantity. It is nil at that text.
type quantityPlaces map[protowire.Number]quantityPlaces

// findQuantities gives an empty result for a type without any. Within has the structs on the way to it.
func findQuantities(of reflect.Type, within map[reflect.Type]bool) quantityPlaces {
	places := quantityPlaces{}
	add := func(number protowire.Number, of reflect.Type) {
		if inner := findQuantities(of, within); len(inner) > 0 {
			places[number] = inner
		}
	}
	switch kind := of.Kind(); {
	case of == quantityType:
		places[1] = nil
	case kind == reflect.Pointer || kind == reflect.Slice:
		return findQuantities(of.Elem(), within)
	case kind == reflect.Map:
		add(2, of.Elem()) // an entry is a message of the key and the value
	case kind == reflect.Struct && !within[of]:
		within[of] = true
		defer delete(within, of)
		for field := range of.Fields() {
			if tag := strings.Split(field.Tag.Get("protobuf"), ","); len(tag) > 1 {
				number, _ := strconv.ParseInt(tag[1], 10, 32)
				add(protowire.Number(number), field.Type)
			}
		}
	}
	return places
}

func (p quantityPlaces) check(message []byte) error {
	for len(p) > 0 && len(message) > 0 {
		number, wireType, size := protowire.ConsumeField(message)
		if size < 0 {
			return protowire.ParseError(size)
		}
		field := message[:size]
		message = message[size:]
		inner, leadsOn := p[number]
		if !leadsOn {
			continue
		}
		// The generated decoder would take a map's value for a message whatever its wire type said.
		if wireType != protowire.BytesType {
			return errors.New("a field that holds quantities has the wrong wire type")
		}
		_, _, tagSize := protowire.ConsumeTag(field)
		content, _ := protowire.ConsumeBytes(field[tagSize:])
		err := inner.check(content)
		if inner == nil {
			err = checkQuantity(string(content))
		}
		if err != nil {
			return err
		}
	}
	return nil
}
