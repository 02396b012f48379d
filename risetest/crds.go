package risetest

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/json"
	"k8s.io/apimachinery/pkg/util/yaml"
	"k8s.io/client-go/dynamic"

	"rise.dev/rise/platform/files"
)

var (
	crdResource        = schema.GroupVersionResource{Group: "apiextensions.k8s.io", Version: "v1", Resource: "customresourcedefinitions"}
	manifestExtensions = []string{".yaml", ".yml", ".json"}
)

// InstallCRDs applies the CustomResourceDefinitions in the given files, and in the .yaml, .yml and
// .json files directly inside the given folders. Their kinds are served when it returns.
// Other documents are skipped, but a path without any definition is an error.
func (s *Server) InstallCRDs(ctx context.Context, paths ...string) error {
	client, err := dynamic.NewForConfig(s.Config)
	if err != nil {
		return err
	}
	for _, path := range paths {
		definitions, err := readDefinitions(path)
		if err != nil {
			return err
		}
		if len(definitions) == 0 {
			return fmt.Errorf("%s holds no CustomResourceDefinition", path)
		}
		for _, definition := range definitions {
			if err := install(ctx, client.Resource(crdResource), definition); err != nil {
				return fmt.Errorf("install %s from %s: %w", definition.GetName(), path, err)
			}
		}
	}
	return nil
}

// install does not wait: Rise establishes a definition in the transaction that stores it.
func install(ctx context.Context, client dynamic.ResourceInterface, definition *unstructured.Unstructured) error {
	// A definition saved with `kubectl get` carries the state of the server it came from.
	definition.SetResourceVersion("")
	definition.SetUID("")
	definition.SetManagedFields(nil)
	if _, err := client.Apply(ctx, definition.GetName(), definition, metav1.ApplyOptions{FieldManager: "risetest", Force: true}); err != nil {
		return err
	}
	stored, err := client.Get(ctx, definition.GetName(), metav1.GetOptions{})
	if err != nil {
		return err
	}
	conditions, _, err := unstructured.NestedSlice(stored.Object, "status", "conditions")
	for _, entry := range conditions {
		if condition, ok := entry.(map[string]any); ok && condition["type"] == "NamesAccepted" && condition["status"] != "True" {
			return fmt.Errorf("its names are not accepted: %v", condition["message"])
		}
	}
	return err
}

func readDefinitions(root string) ([]*unstructured.Unstructured, error) {
	paths, err := manifestFiles(root)
	if err != nil {
		return nil, err
	}
	var definitions []*unstructured.Unstructured
	for _, path := range paths {
		objects, err := readObjects(path)
		if err != nil {
			return nil, fmt.Errorf("read %s: %w", path, err)
		}
		for _, object := range objects {
			if object.GetKind() == "CustomResourceDefinition" {
				definitions = append(definitions, object)
			}
		}
	}
	return definitions, nil
}

func manifestFiles(root string) ([]string, error) {
	if info, err := os.Stat(root); err != nil || !info.IsDir() {
		return []string{root}, err
	}
	entries, err := os.ReadDir(root)
	var paths []string
	for _, entry := range entries {
		if entry.Type() != fs.ModeDir && slices.Contains(manifestExtensions, filepath.Ext(entry.Name())) {
			paths = append(paths, filepath.Join(root, entry.Name()))
		}
	}
	return paths, err
}

// readObjects returns a file's objects, with each List replaced by its items.
func readObjects(path string) ([]*unstructured.Unstructured, error) {
	content, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	if content, err = files.DecodeText(content); err != nil {
		return nil, err
	}
	var objects []*unstructured.Unstructured
	for decoder := yaml.NewYAMLOrJSONDecoder(bytes.NewReader(content), len(content)); ; {
		var raw runtime.RawExtension
		if err := decoder.Decode(&raw); errors.Is(err, io.EOF) {
			return objects, nil
		} else if err != nil {
			return nil, err
		}
		if len(raw.Raw) == 0 {
			continue
		}
		var document any
		if err := json.Unmarshal(raw.Raw, &document); err != nil { // keeps integers exact
			return nil, err
		}
		objects = appendObjects(objects, document)
	}
}

func appendObjects(objects []*unstructured.Unstructured, document any) []*unstructured.Unstructured {
	object, ok := document.(map[string]any)
	if !ok {
		return objects
	}
	items, isList := object["items"].([]any)
	if !isList {
		return append(objects, &unstructured.Unstructured{Object: object})
	}
	for _, item := range items {
		objects = appendObjects(objects, item)
	}
	return objects
}
