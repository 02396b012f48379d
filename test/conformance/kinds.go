package main

import (
	"bytes"
	"cmp"
	"context"
	_ "embed"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/util/yaml"
)

const definitionsPath = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions"

//go:embed kinds.yaml
var ownKinds []byte

// kind is a collection under test, with what the session knows of it.
type kind struct {
	group, kind, plural, namespace string
	versions                       []string
	schemas                        map[string]object
	// definition is nil for a built-in kind.
	definition object

	names, givenUp []string
	// stored holds each object as last read, and earlier as read before that.
	stored, earlier map[string]object
	snapshots       []string
	// revised says that the definition has changed, and perhaps its storage version.
	revised bool
	// unordered says that a deletecollection has run while the watches were open.
	unordered bool
}

func (k *kind) apiVersion(version string) string { return path.Join(k.group, version) }

func (k *kind) path(version, name string) string {
	root := "/apis"
	if k.group == "" {
		root = "/api"
	}
	if root = path.Join(root, k.apiVersion(version)); k.namespace != "" {
		root = path.Join(root, "namespaces", k.namespace)
	}
	return path.Join(root, k.plural, name)
}

func (k *kind) isNamespace() bool { return k != nil && k.kind == "Namespace" }

// within keeps a list from other sessions' Namespaces.
func (k *kind) within(query url.Values) url.Values {
	if k.isNamespace() {
		query.Set("fieldSelector", "metadata.name="+k.names[0])
	}
	return query
}

func parseDefinitions(text []byte) (definitions []object, err error) {
	for decoder := yaml.NewYAMLOrJSONDecoder(bytes.NewReader(text), len(text)); ; {
		var document runtime.RawExtension
		if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
			return definitions, nil
		} else if err != nil {
			return nil, err
		}
		if tree := at[object](decode(document.Raw, jsonType)); tree["kind"] == "CustomResourceDefinition" {
			definitions = append(definitions, tree)
		}
	}
}

func readDefinitions(pattern string) (all []object, err error) {
	files, err := filepath.Glob(pattern)
	if err != nil || pattern == "" {
		return nil, err
	}
	for _, file := range files {
		text, err := os.ReadFile(file)
		if err != nil {
			return nil, err
		}
		definitions, err := parseDefinitions(text)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", file, err)
		}
		all = append(all, definitions...)
	}
	if len(all) == 0 {
		return nil, fmt.Errorf("no CustomResourceDefinition is in %s", pattern)
	}
	return all, nil
}

// learn adds the kind that a definition describes, or updates it.
func (s *session) learn(definition object) *kind {
	spec := at[object](definition, "spec")
	i := slices.IndexFunc(s.kinds, func(k *kind) bool { return k.kind == at[string](spec, "names", "kind") })
	if i < 0 {
		k := &kind{
			group: at[string](spec, "group"), kind: at[string](spec, "names", "kind"), plural: at[string](spec, "names", "plural"),
			names: []string{"a", "b-1", "c"}, stored: map[string]object{}, earlier: map[string]object{},
		}
		if spec["scope"] == "Namespaced" {
			k.namespace = s.id
		}
		if k.isNamespace() {
			k.names = []string{s.id + "-a", s.id + "-b"}
		}
		i, s.kinds = len(s.kinds), append(s.kinds, k)
	}
	k := s.kinds[i]
	k.versions, k.schemas = nil, map[string]object{}
	for _, version := range at[[]any](spec, "versions") {
		if name := at[string](version, "name"); at[bool](version, "served") {
			k.versions, k.schemas[name] = append(k.versions, name), at[object](version, "schema", "openAPIV3Schema")
		}
	}
	return k
}

func (s *session) defineOwn(phase int) {
	definitions, err := parseDefinitions(ownKinds)
	s.err = cmp.Or(s.err, err)
	for _, definition := range definitions {
		if at[bool](definition, "builtIn") {
			s.learn(definition)
			continue
		}
		if phase > 0 && at[string](definition, "spec", "names", "kind") != "Part" {
			s.revise(definition)
		}
		s.define(definition, phase)
	}
	s.settle(phase)
}

func (s *session) defineForeign(definition object) {
	definition = runtime.DeepCopyJSON(definition)
	delete(at[object](definition, "spec"), "conversion")
	s.define(definition, 0)
	s.settle(0)
}

// settle waits out the first seconds of a definition, in which Kubernetes delays every create.
func (s *session) settle(phase int) {
	if phase == 0 {
		time.Sleep(4 * time.Second)
	}
}

// revise changes a definition in ways that objects already stored have to live with.
func (s *session) revise(definition object) {
	versions := at[[]any](definition, "spec", "versions")
	storage, dropped, argsAreSet := s.IntN(len(versions)), pick(s.dice, "note", "tags", "free", ""), s.chance(30)
	for i, version := range versions {
		at[object](version)["storage"] = i == storage
		fields := at[object](version, "schema", "openAPIV3Schema", "properties", "spec", "properties")
		fields["added"] = object{"type": "string", "default": "later"}
		delete(fields, dropped)
		fields["ratio"] = object{"type": "number", "maximum": pick(s.dice, int64(1), int64(2))}
		if argsAreSet {
			fields["args"] = object{"type": "array", "x-kubernetes-list-type": "set", "items": object{"type": "string"}}
		}
	}
}

// define applies a definition in the session's group, and waits until both servers print the column that marks it.
func (s *session) define(definition object, phase int) {
	spec, marker := at[object](definition, "spec"), fmt.Sprint("Phase", phase)
	spec["group"] = s.id + ".example.com"
	name := fmt.Sprint(at[string](spec, "names", "plural"), ".", spec["group"])
	definition["metadata"] = object{"name": name}
	delete(definition, "status")
	for _, version := range at[[]any](spec, "versions") {
		at[object](version)["additionalPrinterColumns"] = append(at[[]any](version, "additionalPrinterColumns"),
			object{"name": marker, "type": "string", "jsonPath": ".kind"})
	}
	answer, _ := s.check(request{
		method: http.MethodPatch, path: definitionsPath + "/" + name, query: url.Values{"fieldManager": {"definer"}},
		contentType: applyType, body: toJSON(definition),
	})
	if at[int64](answer, "code") >= http.StatusBadRequest {
		s.err = cmp.Or(s.err, fmt.Errorf("kube-apiserver refuses %s: %s", name, toJSON(answer)))
		return
	}
	k := s.learn(definition)
	k.definition, k.revised = definition, phase > 0
	err := wait.PollUntilContextTimeout(s.ctx, 200*time.Millisecond, time.Minute, true, func(context.Context) (bool, error) {
		answers := s.do(request{method: http.MethodGet, path: k.path(k.versions[0], ""), accept: tableType})
		return strings.Contains(toJSON(answers[peer]), marker) && strings.Contains(toJSON(answers[rise]), marker), s.err
	})
	if err != nil {
		s.err = fmt.Errorf("waiting for %s: %w", name, err)
	}
}
