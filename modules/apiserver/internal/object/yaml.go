package object

import (
	"bytes"
	"errors"
	"fmt"
	"io"

	"github.com/go-json-experiment/json/jsontext"
	yamlv2 "go.yaml.in/yaml/v2"
	"k8s.io/apimachinery/pkg/util/json"
)

// TrimBOM drops the byte-order mark that some editors put before UTF-8 text.
func TrimBOM(data []byte) []byte { return bytes.TrimPrefix(data, []byte("\xef\xbb\xbf")) }

// YAMLToJSON converts the one document in data; blank documents do not count. The problems are its repeated keys.
func YAMLToJSON(data []byte) (converted []byte, problems []string, err error) {
	data = TrimBOM(data)
	if jsontext.Value(data).IsValid(jsontext.AllowDuplicateNames(true)) {
		return data, nil, nil
	}
	document, err := onlyDocument(data, true)
	if repeated, ok := errors.AsType[*yamlv2.TypeError](err); ok {
		problems = repeated.Errors
		document, err = onlyDocument(data, false)
	}
	if err != nil {
		return nil, nil, err
	}
	budget := 2 * MaxBytes
	if document, err = withStringKeys(document, &budget); err != nil {
		return nil, nil, err
	}
	converted, err = json.Marshal(document)
	return converted, problems, err
}

// RepeatedKeys lists a document's repeated keys, in the words of the YAML parser.
func RepeatedKeys(data []byte) []string {
	_, err := onlyDocument(TrimBOM(data), true)
	if repeated, ok := errors.AsType[*yamlv2.TypeError](err); ok {
		return repeated.Errors
	}
	return nil
}

func onlyDocument(data []byte, strict bool) (any, error) {
	decoder := yamlv2.NewDecoder(bytes.NewReader(data))
	decoder.SetStrict(strict)
	var only any
	for {
		var document any
		switch err := decoder.Decode(&document); {
		case errors.Is(err, io.EOF):
			return only, nil
		case err != nil:
			return nil, err
		case document != nil && only != nil:
			return nil, errors.New("the body holds more than one YAML document; send one object in each request")
		case document != nil:
			only = document
		}
	}
}

// withStringKeys makes a YAML value fit for JSON. The budget stops aliases from multiplying a small body.
func withStringKeys(value any, budget *int) (_ any, err error) {
	text, _ := value.(string)
	if *budget -= len(text) + 1; *budget < 0 {
		return nil, errors.New("the YAML document's aliases expand it beyond the size limit")
	}
	switch value := value.(type) {
	case map[any]any:
		members := make(map[string]any, len(value))
		for key, member := range value {
			if key == nil {
				return nil, errors.New("a key of the YAML document is null")
			}
			name := fmt.Sprint(key)
			*budget -= len(name)
			if members[name], err = withStringKeys(member, budget); err != nil {
				return nil, err
			}
		}
		return members, nil
	case []any:
		items := make([]any, len(value))
		for i, item := range value {
			if items[i], err = withStringKeys(item, budget); err != nil {
				return nil, err
			}
		}
		return items, nil
	default:
		return value, nil
	}
}
