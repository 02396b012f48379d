package pipeline

import (
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/internalversion"
	"k8s.io/apimachinery/pkg/apis/meta/internalversion/scheme"
	"k8s.io/apimachinery/pkg/apis/meta/internalversion/validation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/selection"

	"rise.dev/rise/modules/apiserver/internal/object"
	"rise.dev/rise/modules/apiserver/internal/registry"
	"rise.dev/rise/modules/apiserver/internal/store"
	"rise.dev/rise/modules/apiserver/internal/tree"
)

const (
	nameField      = "metadata.name"
	namespaceField = "metadata.namespace"
	// maxAnyTerms bounds the index scans that one "in" makes.
	maxAnyTerms = 32
	// maxAllTerms bounds the equalities that the database tests, each of which costs an index scan.
	maxAllTerms = 8
)

// selector says which objects a list or a watch is about.
type selector struct {
	version *registry.Version
	// namespace and name are set if only one can match.
	namespace, name string
	// below, if set, is the path of an ancestor of all that matches.
	below string
	// place tests what the key says. The other two need the body.
	place  fields.Requirements
	labels labels.Requirements
	fields []fieldTest
}

type fieldTest struct {
	fields.Requirement
	field registry.Field
}

func holds(requirement fields.Requirement, value string) bool {
	return (value == requirement.Value) != (requirement.Operator == selection.NotEquals)
}

func (c *call) listOptions() (*internalversion.ListOptions, *selector, error) {
	options := new(internalversion.ListOptions)
	if err := scheme.ParameterCodec.DecodeParameters(c.Query, metav1.SchemeGroupVersion, options); err != nil {
		return nil, nil, badRequest("%v", err)
	}
	options.Watch = c.Verb == "watch"
	if err := invalidOptions("ListOptions", validation.ValidateListOptions(options, true)); err != nil {
		return nil, nil, err
	}

	s := &selector{version: c.version, namespace: c.Namespace, below: c.below}
	if options.LabelSelector != nil {
		s.labels, _ = options.LabelSelector.Requirements()
	}
	var requirements fields.Requirements
	if options.FieldSelector != nil {
		requirements = options.FieldSelector.Requirements()
	}
	if c.Name != "" {
		requirements = append(requirements, fields.Requirement{Field: nameField, Operator: selection.Equals, Value: c.Name})
	}
	for _, requirement := range requirements {
		if err := s.addField(requirement); err != nil {
			return nil, nil, err
		}
	}
	return options, s, nil
}

func (s *selector) addField(requirement fields.Requirement) error {
	equal := requirement.Operator != selection.NotEquals
	switch kind := s.version.Kind; {
	case requirement.Field == nameField:
		if equal {
			s.name = requirement.Value
		}
	case requirement.Field == namespaceField && (kind.Namespaced() || kind.Origin == ""):
		if equal && s.namespace == "" && kind.Namespaced() {
			s.namespace = requirement.Value
		}
	default:
		at := slices.IndexFunc(s.version.Selectable, func(field registry.Field) bool { return field.Name == requirement.Field })
		if len(s.version.Selectable) == 0 && s.version.Schema.NewValue() != nil {
			return badRequest("%q is not a known field selector: only %q, %q", requirement.Field, nameField, namespaceField)
		}
		if at < 0 {
			return badRequest("field label not supported: %s", requirement.Field)
		}
		s.fields = append(s.fields, fieldTest{requirement, s.version.Selectable[at]})
		return nil
	}
	s.place = append(s.place, requirement)
	return nil
}

func (s *selector) empty() bool { return len(s.below)+len(s.place)+len(s.labels)+len(s.fields) == 0 }

// matchesKey tests what needs no body.
func (s *selector) matchesKey(key store.Key) bool {
	namespace, name, ok := s.version.Kind.Identify(key)
	if !ok || s.namespace != "" && namespace != s.namespace || s.below != "" && !strings.HasPrefix(namespace, s.below+tree.Separator) {
		return false
	}
	for _, requirement := range s.place {
		value := name
		if requirement.Field == namespaceField {
			value = namespace
		}
		if !holds(requirement, value) {
			return false
		}
	}
	return true
}

// attributes is what the rest of a selector reads of an item.
type attributes struct {
	labels func() (labels.Set, error)
	fields func() (map[string]string, error)
}

func attributesOf(item Item) attributes {
	return attributes{
		labels: func() (labels.Set, error) {
			identity, err := object.StoredIdentity(item.Body)
			return identity.Labels, err
		},
		fields: func() (map[string]string, error) {
			obj, err := item.Part(item.Version.SelectablePaths)
			if err != nil {
				return nil, err
			}
			values := make(map[string]string, len(item.Version.Selectable))
			for _, field := range item.Version.Selectable {
				values[field.Name] = field.Value(obj)
			}
			return values, nil
		},
	}
}

func (s *selector) matchesBody(item attributes) (bool, error) {
	if len(s.labels) > 0 {
		set, err := item.labels()
		if err != nil || slices.ContainsFunc(s.labels, func(requirement labels.Requirement) bool { return !requirement.Matches(set) }) {
			return false, err
		}
	}
	if len(s.fields) == 0 {
		return true, nil
	}
	values, err := item.fields()
	return err == nil && !slices.ContainsFunc(s.fields, func(test fieldTest) bool { return !holds(test.Requirement, values[test.Field]) }), err
}

// narrow moves into the query what the store's index can answer, and returns what is left to test.
func (s *selector) narrow(query *store.Query, fieldTermsComplete bool) *selector {
	kind, rest := s.version.Kind, *s
	if s.name != "" && (s.namespace != "" || !kind.Namespaced()) {
		if key := kind.Key(s.namespace, s.name); key != "" {
			query.Prefix, query.Exact = key, true
			return s
		}
	}
	// A view's labels and a converter's are not the stored ones.
	if kind.View != nil || kind.Converter != nil && s.version != kind.Storage {
		return s
	}
	rest.labels = slices.DeleteFunc(slices.Clone(s.labels), func(requirement labels.Requirement) bool {
		if operator := requirement.Operator(); operator != selection.Equals && operator != selection.DoubleEquals && operator != selection.In {
			return false
		}
		var terms []store.ID
		for value := range requirement.Values() {
			terms = append(terms, kind.LabelTerm(requirement.Key(), value))
		}
		switch {
		case len(query.AllTerms) >= maxAllTerms:
			return false
		case len(terms) == 1:
			query.AllTerms = append(query.AllTerms, terms[0])
		case len(terms) <= maxAnyTerms && query.AnyTerms == nil:
			query.AnyTerms = terms
		default:
			return false
		}
		return true
	})
	rest.fields = slices.DeleteFunc(slices.Clone(s.fields), func(test fieldTest) bool {
		indexed := fieldTermsComplete && len(query.AllTerms) < maxAllTerms && test.field.Indexed && test.Operator != selection.NotEquals && test.Value != ""
		if indexed {
			query.AllTerms = append(query.AllTerms, kind.FieldTerm(test.Field, test.Value))
		}
		return indexed
	})
	return &rest
}
