package config

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/spf13/pflag"
	"go.yaml.in/yaml/v3"
)

const nullTag = "!!null"

func applyFile(flags []*pflag.Flag, path string) error {
	known := map[string]*pflag.Flag{}
	for _, flag := range flags {
		known[flag.Name] = flag
	}
	delete(known, fileFlag)

	entries, err := readEntries(path)
	if err != nil {
		return err
	}
	seenAt := map[string]int{}
	for entry := range slices.Chunk(entries, 2) {
		key, value := entry[0], entry[1]
		flag, ok := known[key.Value]
		if !ok {
			return fmt.Errorf("line %d: unknown key %q; the keys are %s", key.Line, key.Value, strings.Join(slices.Sorted(maps.Keys(known)), ", "))
		}
		if first, ok := seenAt[key.Value]; ok {
			return fmt.Errorf("line %d: %s is already set on line %d", key.Line, key.Value, first)
		}
		seenAt[key.Value] = key.Line
		if err := applyValue(flag, value); err != nil {
			return fmt.Errorf("line %d: %s: %w", key.Line, key.Value, err)
		}
	}
	return nil
}

// readEntries returns the keys and values, alternating, of all the file's documents.
func readEntries(path string) ([]*yaml.Node, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()

	var entries []*yaml.Node
	for decoder := yaml.NewDecoder(file); ; {
		var document yaml.Node
		if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
			return entries, nil
		} else if err != nil {
			return nil, err
		}
		root := document.Content[0]
		if root.Kind != yaml.MappingNode && root.Tag != nullTag {
			return nil, fmt.Errorf(`line %d: expected lines of the form "key: value"`, root.Line)
		}
		entries = append(entries, root.Content...)
	}
}

func applyValue(flag *pflag.Flag, value *yaml.Node) error {
	items := []*yaml.Node{resolve(value)}
	if _, repeatable := flag.Value.(pflag.SliceValue); repeatable && items[0].Kind == yaml.SequenceNode {
		items = items[0].Content
	}
	texts := make([]string, len(items))
	for i, item := range items {
		item = resolve(item)
		if item.Kind != yaml.ScalarNode || item.Tag == nullTag {
			return errors.New("expected a single value")
		}
		texts[i] = strings.TrimRight(item.Value, "\n") // a block scalar ends in one
	}
	return fill(flag, texts...)
}

func resolve(node *yaml.Node) *yaml.Node {
	if node.Kind == yaml.AliasNode {
		return node.Alias
	}
	return node
}
