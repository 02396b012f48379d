package main

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer/protobuf"
	kjson "k8s.io/apimachinery/pkg/util/json"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"sigs.k8s.io/yaml"
)

// both holds one value for each side.
type both[T any] [2]T

const (
	peer = iota
	rise
)

type object = map[string]any

const (
	jsonType      = runtime.ContentTypeJSON
	yamlType      = runtime.ContentTypeYAML
	protobufType  = runtime.ContentTypeProtobuf
	mergeType     = "application/merge-patch+json"
	jsonPatchType = "application/json-patch+json"
	strategicType = "application/strategic-merge-patch+json"
	applyType     = "application/apply-patch+yaml"
	tableType     = "application/json;as=Table;g=meta.k8s.io;v=v1"
)

// request is the same for both servers. Aliases in its path, query and body stand for each one's own values.
type request struct {
	method, path        string
	query               url.Values
	contentType, accept string
	// body is JSON text, which is sent in the content type if it can be converted.
	body string

	// kind and name say what it is about.
	kind *kind
	name string
}

func (r request) String() string {
	return fmt.Sprintf("%s %s?%s [%s > %s] %s", r.method, r.path, r.query.Encode(), r.contentType, r.accept, r.body)
}

type server struct {
	url    string
	client *http.Client
}

func connect(kubeconfig string) (*server, error) {
	config, err := clientcmd.BuildConfigFromFlags("", kubeconfig)
	if err != nil {
		return nil, err
	}
	config.UserAgent = "conformance/1"
	client, err := rest.HTTPClientFor(config)
	return &server{config.Host, client}, err
}

// open sends a request. Resolve replaces its aliases.
func (s *server) open(ctx context.Context, r request, resolve func(string) string) (*http.Response, error) {
	body := encode([]byte(resolve(r.body)), r.contentType)
	sent, err := http.NewRequestWithContext(ctx, r.method, s.url+resolve(r.path+"?"+r.query.Encode()), bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	sent.Header.Set("Content-Type", r.contentType)
	sent.Header.Set("Accept", r.accept)
	response, err := s.client.Do(sent)
	if err != nil || response.StatusCode != http.StatusTooManyRequests {
		return response, err
	}
	// Kubernetes is filling the cache of a new or changed kind.
	response.Body.Close()
	time.Sleep(200 * time.Millisecond)
	return s.open(ctx, r, resolve)
}

// send returns the answer as a tree: its code, media type, warnings and body.
func (s *server) send(ctx context.Context, r request, resolve func(string) string) (object, error) {
	ctx, cancel := context.WithTimeout(ctx, 2*time.Minute)
	defer cancel()
	response, err := s.open(ctx, r, resolve)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err != nil {
		return nil, err
	}
	mediaType, _, _ := strings.Cut(response.Header.Get("Content-Type"), ";")
	answer := object{"code": int64(response.StatusCode), "warnings": strings.Join(slices.Sorted(slices.Values(response.Header["Warning"])), "\n")}
	if response.StatusCode < http.StatusBadRequest {
		answer["type"] = mediaType
	}
	answer["body"] = decode(body, mediaType)
	return answer, nil
}

var protobufCodec = protobuf.NewSerializer(scheme.Scheme, scheme.Scheme)

func encode(body []byte, contentType string) []byte {
	switch contentType {
	case yamlType:
		if converted, err := yaml.JSONToYAML(body); err == nil && json.Valid(body) {
			return converted
		}
	case protobufType:
		if typed, _, err := scheme.Codecs.UniversalDeserializer().Decode(body, nil, nil); err == nil {
			if converted, err := runtime.Encode(protobufCodec, typed); err == nil {
				return converted
			}
		}
	}
	return body
}

// decode gives a body that it cannot read as text.
func decode(body []byte, mediaType string) (tree any) {
	text, err := body, error(nil)
	switch mediaType {
	case yamlType:
		text, err = yaml.YAMLToJSON(body)
	case protobufType:
		var typed runtime.Object
		if typed, _, err = protobufCodec.Decode(body, nil, nil); err == nil {
			text, err = json.Marshal(typed)
		}
	}
	if err != nil || kjson.Unmarshal(text, &tree) != nil {
		return string(body)
	}
	return tree
}

func toJSON(value any) string {
	text, _ := json.Marshal(value) //nolint:errchkjson // trees of JSON's own types
	return string(text)
}

// at follows names through a tree, and gives the zero value if there is no T there.
func at[T any](tree any, names ...string) T {
	for _, name := range names {
		fields, _ := tree.(object)
		tree = fields[name]
	}
	found, _ := tree.(T)
	return found
}
