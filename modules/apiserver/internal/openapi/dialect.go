package openapi

import (
	"fmt"
	"slices"

	"github.com/go-json-experiment/json"
	openapiv2 "github.com/google/gnostic-models/openapiv2"
	"google.golang.org/protobuf/proto"
	"k8s.io/kube-openapi/pkg/handler3"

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

// appendSchema appends an encoded schema as a member of an object, with some extensions added to it.
func appendSchema(text []byte, name string, encoded []byte, extensions node) ([]byte, error) {
	added, err := members(extensions)
	if len(added) > 0 && string(encoded) != "{}" {
		added = append(added, ',')
	}
	return slices.Concat(object.AppendString(text, name), []byte(":{"), added, encoded[1:]), err
}
