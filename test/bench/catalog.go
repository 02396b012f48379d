package main

import (
	"bytes"
	_ "embed"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/yaml"
)

const (
	definitionKind = "CustomResourceDefinition"
	// kindsPerGroup is how many generated kinds share a group, as one project's do.
	kindsPerGroup = 10
)

//go:embed definition.yaml
var webAppYAML []byte

// definition is a CustomResourceDefinition's spec; its name follows from it.
type definition struct {
	apiextensionsv1.CustomResourceDefinitionSpec
}

func (d definition) name() string { return d.Names.Plural + "." + d.Group }

func webAppDefinition() (definition, error) {
	parsed, err := parseDefinitions(webAppYAML)
	if err != nil {
		return definition{}, err
	}
	return parsed[0], nil
}

// catalog returns total definitions in groups under domain: as many copies as it takes of those in dir or, without
// a dir, of the workload's own.
func catalog(dir, domain string, total int) ([]definition, error) {
	originals, err := generateDefinitions()
	if dir != "" {
		originals, err = readDefinitions(dir)
	}
	if err != nil {
		return nil, err
	}
	copies := make([]definition, total)
	for i := range copies {
		copies[i] = originals[i%len(originals)]
		copies[i].Group += fmt.Sprintf(".copy%d.%s", i/len(originals), domain)
		copies[i].Conversion = nil // Its webhook is not running.
	}
	return copies, nil
}

func generateDefinitions() ([]definition, error) {
	base, err := webAppDefinition()
	generated := slices.Repeat([]definition{base}, kindsPerGroup)
	for i := range generated {
		generated[i].Names.Kind += strconv.Itoa(i)
		generated[i].Names.Plural += strconv.Itoa(i)
	}
	return generated, err
}

// readDefinitions collects the definitions in the YAML and JSON files under dir, and passes over other objects.
func readDefinitions(dir string) ([]definition, error) {
	var all []definition
	files := os.DirFS(dir)
	err := fs.WalkDir(files, ".", func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() || !slices.Contains([]string{".yaml", ".yml", ".json"}, filepath.Ext(path)) {
			return err
		}
		data, err := fs.ReadFile(files, path)
		if err != nil {
			return err
		}
		found, err := parseDefinitions(data)
		if err != nil {
			return fmt.Errorf("%s: %w", path, err)
		}
		all = append(all, found...)
		return nil
	})
	if err != nil {
		return nil, fmt.Errorf("definitions under %s: %w", dir, err)
	}
	if len(all) == 0 {
		return nil, fmt.Errorf("no %s under %s", definitionKind, dir)
	}
	return all, nil
}

func parseDefinitions(data []byte) ([]definition, error) {
	var found []definition
	documents := yaml.NewYAMLOrJSONDecoder(bytes.NewReader(bytes.TrimPrefix(data, []byte("\ufeff"))), 4096)
	for {
		var document unstructured.Unstructured
		if err := documents.Decode(&document.Object); errors.Is(err, io.EOF) {
			return found, nil
		} else if err != nil {
			return nil, err
		}
		if document.GetKind() != definitionKind {
			continue
		}
		var typed apiextensionsv1.CustomResourceDefinition
		if err := runtime.DefaultUnstructuredConverter.FromUnstructured(document.Object, &typed); err != nil {
			return nil, err
		}
		found = append(found, definition{typed.Spec})
	}
}
