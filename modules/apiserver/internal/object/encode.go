package object

import (
	"bytes"
	stdjson "encoding/json"
	"fmt"
	"slices"
	"strconv"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	jsonv1 "github.com/go-json-experiment/json/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// A stored body is the object without apiVersion, kind and resourceVersion, with metadata first
// and map keys sorted. Equal objects have equal bytes, and serving one needs no parsing.
const storedPrefix = `{"metadata":{`

var metadataOptions = json.JoinOptions(json.Deterministic(true), jsonv1.OmitEmptyWithLegacySemantics(true),
	jsontext.AllowInvalidUTF8(true), jsontext.AllowDuplicateNames(true))

// AppendStored appends the object's stored body.
func (o *Object) AppendStored(dst []byte) ([]byte, error) {
	meta := o.ObjectMeta
	meta.ResourceVersion = ""
	buffer := bytes.NewBuffer(append(dst, `{"metadata":`...))
	if err := json.MarshalWrite(buffer, &meta, metadataOptions); err != nil {
		return nil, err
	}
	dst, err := appendMembers(buffer.Bytes(), o.Fields, 1)
	return append(dst, '}'), err
}

// AppendJSON appends the whole object.
func (o *Object) AppendJSON(dst []byte) ([]byte, error) {
	body, err := o.AppendStored(make([]byte, 0, 2048))
	if err != nil {
		return nil, err
	}
	return Splice(dst, o.TypeMeta, o.ResourceVersion, nil, body), nil
}

// MarshalJSON gives the object with all keys sorted, as Kubernetes writes custom resources.
func (o *Object) MarshalJSON() ([]byte, error) {
	content, err := o.CompleteMap()
	if err != nil {
		return nil, err
	}
	return stdjson.Marshal(content)
}

// Splice appends the whole object that a stored body stands for. Extra holds more members of
// metadata, already encoded.
func Splice(dst []byte, kind metav1.TypeMeta, resourceVersion string, extra, body []byte) []byte {
	if dst = append(dst, '{'); kind != (metav1.TypeMeta{}) {
		dst = AppendString(append(dst, `"apiVersion":`...), kind.APIVersion)
		dst = append(AppendString(append(dst, `,"kind":`...), kind.Kind), ',')
	}
	dst = append(dst, `"metadata":{`...)
	if resourceVersion != "" {
		dst = append(AppendString(append(dst, `"resourceVersion":`...), resourceVersion), ',')
	}
	if len(extra) > 0 {
		dst = append(append(dst, extra...), ',')
	}
	rest := body[len(storedPrefix):]
	if rest[0] == '}' {
		dst = bytes.TrimSuffix(dst, []byte{','})
	}
	return append(dst, rest...)
}

// AppendString appends a JSON string. Invalid UTF-8 becomes U+FFFD.
func AppendString(dst []byte, text string) []byte {
	dst, _ = jsontext.AppendQuote(dst, text)
	return dst
}

// appendMembers appends the members in key order, with a comma before each unless it opens the object.
func appendMembers(dst []byte, members map[string]any, depth int) ([]byte, error) {
	names := make([]string, 0, 16)
	for name := range members {
		names = append(names, name)
	}
	slices.Sort(names)
	for _, name := range names {
		if dst[len(dst)-1] != '{' {
			dst = append(dst, ',')
		}
		var err error
		if dst, err = appendValue(append(AppendString(dst, name), ':'), members[name], depth); err != nil {
			return nil, err
		}
	}
	return dst, nil
}

func appendValue(dst []byte, value any, depth int) (_ []byte, err error) {
	if depth > MaxDepth {
		return nil, ErrTooDeep
	}
	switch value := value.(type) {
	case string:
		return AppendString(dst, value), nil
	case int64:
		return strconv.AppendInt(dst, value, 10), nil
	case bool:
		return strconv.AppendBool(dst, value), nil
	case nil:
		return append(dst, "null"...), nil
	case map[string]any:
		dst, err = appendMembers(append(dst, '{'), value, depth+1)
		return append(dst, '}'), err
	case []any:
		dst = append(dst, '[')
		for i, item := range value {
			if i > 0 {
				dst = append(dst, ',')
			}
			if dst, err = appendValue(dst, item, depth+1); err != nil {
				return nil, err
			}
		}
		return append(dst, ']'), nil
	case float64:
		text, err := stdjson.Marshal(value)
		return append(dst, text...), err
	default:
		return nil, fmt.Errorf("a value of type %T is not JSON", value)
	}
}
