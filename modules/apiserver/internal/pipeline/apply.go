package pipeline

import (
	"sync"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"rise.dev/rise/modules/apiserver/internal/object"
	"rise.dev/rise/modules/apiserver/internal/registry"
)

// readConfiguration reads the body of an apply, and says what strict field validation would refuse.
func (c *call) readConfiguration() (map[string]any, []string, error) {
	body, problems, err := object.YAMLToJSON(c.Body)
	if err != nil {
		return nil, nil, c.discreet(badRequest("error decoding YAML: %v", err))
	}
	configuration, duplicates, err := object.ParseMap(body)
	if err != nil {
		return nil, nil, c.discreet(badRequest("error decoding YAML: %v", err))
	}
	if c.Tree != nil {
		for _, name := range treeOnlyFields {
			delete(mapAt(configuration, "metadata"), name)
		}
	}
	if slot, confined := c.ownSlot(); confined {
		configuration["status"] = withSlot(nil, configuration, slot)
	}
	if len(duplicates) > 0 {
		// An apply is YAML even if it looks like JSON, so that parser's words come first.
		if problems = object.RepeatedKeys(c.Body); problems == nil {
			problems = duplicates
		}
	}
	return configuration, problems, nil
}

// apply is server-side apply.
func (c *call) apply(options *writeOptions) (*Response, error) {
	var configuration map[string]any
	var problems []string
	force := options.Force != nil && *options.Force
	return c.update(edit{options: options, creates: true, prepare: sync.OnceValue(func() (err error) {
		configuration, problems, err = c.readConfiguration()
		return err
	}), apply: func(version *registry.Version, old *object.Object) (*object.Object, error) {
		fields, err := version.FieldManager(c.ctx, c.Subresource)
		if err != nil {
			return nil, err
		}
		merged, err := fields.Apply(old, &unstructured.Unstructured{Object: configuration}, options.manager, force)
		if err != nil {
			return nil, c.discreet(err)
		}
		if err := c.judge(options.FieldValidation, problems); err != nil {
			return nil, badRequest("error strict decoding YAML: %v", err)
		}
		obj, _ := merged.(*object.Object)
		if keepEmptied(obj.Fields, old.Fields, configuration) {
			if err := version.Schema.Default(obj); err != nil {
				return nil, err
			}
		}
		if _, err := version.Schema.Prune(obj); err != nil {
			return nil, invalidPatch(c.quotable(c.Body), err)
		}
		return obj, c.place(obj)
	}})
}

// keepEmptied restores the maps and lists that someone still owns and that an apply has emptied, and
// says whether there were any. The merge leaves null in their place, and pruning would then drop them.
func keepEmptied(merged, old, applied any) (restored bool) {
	switch merged := merged.(type) {
	case map[string]any:
		for name, value := range merged {
			before := object.Lookup(old, name)
			wanted, named := mapAt(applied)[name]
			if value != nil || named && wanted == nil {
				restored = keepEmptied(value, before, wanted) || restored
				continue
			}
			switch before.(type) {
			case map[string]any:
				merged[name], restored = map[string]any{}, true
			case []any:
				merged[name], restored = []any{}, true
			}
		}
	case []any:
		before, _ := old.([]any)
		wanted, _ := applied.([]any)
		for i := range merged {
			if len(before) == len(merged) && len(wanted) == len(merged) {
				restored = keepEmptied(merged[i], before[i], wanted[i]) || restored
			}
		}
	}
	return restored
}
