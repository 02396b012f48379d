package openapi

import (
	"fmt"
	"maps"
	"slices"

	"github.com/go-json-experiment/json"
	openapiv2 "github.com/google/gnostic-models/openapiv2"
	"google.golang.org/protobuf/proto"
	"k8s.io/kube-openapi/pkg/handler3"
	"k8s.io/kube-openapi/pkg/validation/spec"

	"rise.dev/rise/modules/apiserver/internal/discovery"
	"rise.dev/rise/modules/apiserver/internal/object"
)

// node is a JSON object.
type node = map[string]any

const pathsOpening = `"paths":{`

// dialect is a version of OpenAPI.
type dialect struct {
	v2 bool
	// A document is opening, pathsOpening, the paths, schemasOpening, the schemas and closing.
	opening, schemasOpening, closing string
	// Clients still ask for protobuf by a former name, which is not a valid media type.
	protobufType, formerProtobufType string
	toProtobuf                       func(document []byte) ([]byte, error)
	models                           *library
}

func info() string {
	return fmt.Sprintf(`"info":{"title":"Rise","version":%q},`, discovery.Version.GitVersion)
}

func newV2() *dialect {
	return &dialect{
		v2: true, opening: `{"swagger":"2.0",` + info(), schemasOpening: `},"definitions":{`, closing: `}}`,
		protobufType:       "application/com.github.proto-openapi.spec.v2.v1.0+protobuf",
		formerProtobufType: "application/com.github.proto-openapi.spec.v2@v1.0+protobuf",
		toProtobuf: func(document []byte) ([]byte, error) {
			parsed, err := openapiv2.ParseDocument(document)
			if err != nil {
				return nil, err
			}
			return proto.Marshal(parsed)
		},
		models: newLibrary(true),
	}
}

func newV3() *dialect {
	return &dialect{
		opening: `{"openapi":"3.0.0",` + info(), schemasOpening: `},"components":{"schemas":{`, closing: `}}}`,
		protobufType:       "application/com.github.proto-openapi.spec.v3.v1.0+protobuf",
		formerProtobufType: "application/com.github.proto-openapi.spec.v3@v1.0+protobuf",
		toProtobuf:         handler3.ToV3ProtoBinary,
		models:             newLibrary(false),
	}
}

// preamble is what a document says once, whatever its kinds.
func (d *dialect) preamble() node {
	if !d.v2 {
		return node{"externalDocs": node{"url": "https://kubernetes.io/docs/reference/using-api/api-concepts/"}}
	}
	shared := node{}
	for _, option := range slices.Concat(listOptions, deleteOptions) {
		shared[option.name] = d.parameter(option)
	}
	return node{
		"parameters":          shared,
		"securityDefinitions": node{"BearerToken": node{"type": "apiKey", "name": "authorization", "in": "header"}},
		"security":            []node{{"BearerToken": []string{}}},
	}
}

// members encodes an object without its braces.
func members(value node) ([]byte, error) {
	encoded, err := json.Marshal(value, json.Deterministic(true))
	if err != nil {
		return nil, err
	}
	return encoded[1 : len(encoded)-1], nil
}

// schemaMembers is members for schemas, which encode themselves and need no second pass.
func schemaMembers(schemas map[string]*spec.Schema) ([]byte, error) {
	var text []byte
	for i, name := range slices.Sorted(maps.Keys(schemas)) {
		encoded, err := schemas[name].MarshalJSON()
		if err != nil {
			return nil, err
		}
		if i > 0 {
			text = append(text, ',')
		}
		text = append(append(object.AppendString(text, name), ':'), encoded...)
	}
	return text, nil
}
