package structural

import (
	"errors"
	"fmt"
	"strings"
	"sync"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/klauspost/compress/s2"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/version"

	"rise.dev/rise/modules/apiserver/internal/registry"
	"rise.dev/rise/modules/apiserver/internal/tree"
	"rise.dev/rise/platform/api/v1alpha1"
)

// ParentKinds are the values of the annotation rise.dev/parent.
var ParentKinds = map[string]tree.Kind{
	"rise.dev/Organization": tree.Organization, "rise.dev/Project": tree.Project, "rise.dev/Environment": tree.Environment,
}

var withoutSchemas = json.JoinOptions(jsontext.AllowDuplicateNames(true), json.WithUnmarshalers(json.UnmarshalFromFunc(
	func(decoder *jsontext.Decoder, _ *apiextensionsv1.CustomResourceValidation) error {
		return decoder.SkipValue()
	})))

// inOnePass bypasses the UnmarshalJSON methods that scan a nested schema again at every level.
var inOnePass = json.JoinOptions(jsontext.AllowDuplicateNames(true), json.WithUnmarshalers(json.JoinUnmarshalers(
	json.UnmarshalFromFunc(func(decoder *jsontext.Decoder, items *apiextensionsv1.JSONSchemaPropsOrArray) error {
		if decoder.PeekKind() != '{' {
			return errors.ErrUnsupported // leaves it to the method
		}
		return json.UnmarshalDecode(decoder, &items.Schema)
	}),
	json.UnmarshalFromFunc(func(decoder *jsontext.Decoder, values *apiextensionsv1.JSONSchemaPropsOrBool) error {
		if decoder.PeekKind() != '{' {
			return errors.ErrUnsupported
		}
		values.Allows = true
		return json.UnmarshalDecode(decoder, &values.Schema)
	}),
)))

// ParseHeader reads a definition but for its schemas, which are nearly all of it.
func ParseHeader(body []byte) (*apiextensionsv1.CustomResourceDefinition, error) {
	header := new(apiextensionsv1.CustomResourceDefinition)
	return header, json.Unmarshal(body, header, withoutSchemas)
}

// NewKind makes the kind that a definition declares, under these names. Header is ParseHeader's
// result for body. The caller adds what it wants and then calls Complete.
func NewKind(header *apiextensionsv1.CustomResourceDefinition, names apiextensionsv1.CustomResourceDefinitionNames, body []byte) *registry.Kind {
	// Most definitions are seldom used, and their text compresses severalfold.
	packed := append([]byte(nil), s2.EncodeBetter(nil, body)...)
	slotted := header.Annotations[v1alpha1.AnnotationStatusMode] == v1alpha1.StatusModeControllers
	kind := &registry.Kind{
		Group: header.Spec.Group, Names: names, Family: header.Annotations[v1alpha1.AnnotationFamily],
		Traits: registry.Traits{Generation: true, Slotted: slotted},
		Source: func() (*apiextensionsv1.CustomResourceDefinition, error) {
			body, err := s2.Decode(nil, packed)
			if err != nil {
				return nil, err
			}
			definition := new(apiextensionsv1.CustomResourceDefinition)
			err = json.Unmarshal(body, definition, inOnePass)
			definition.Spec.Names, definition.Status.AcceptedNames = names, names
			if slotted {
				addSlots(definition)
			}
			return definition, err
		},
	}
	if header.Spec.Scope == apiextensionsv1.NamespaceScoped {
		kind.Parent = tree.AnyScope
		if fixed, ok := ParentKinds[header.Annotations[v1alpha1.AnnotationParent]]; ok {
			kind.Parent = fixed
		}
	}
	for _, declared := range header.Spec.Versions {
		made := newVersion(&header.Spec, declared)
		made.Status = made.Status || slotted
		kind.Versions = append(kind.Versions, made)
	}
	return kind
}

func newVersion(spec *apiextensionsv1.CustomResourceDefinitionSpec, declared apiextensionsv1.CustomResourceDefinitionVersion) *registry.Version {
	made := &registry.Version{
		Name: declared.Name, Served: declared.Served, Stored: declared.Storage, Warning: deprecationWarning(spec, declared),
		Table: sync.OnceValue(func() registry.Table { return NewTable(declared.AdditionalPrinterColumns) }),
	}
	made.Schema = newSchema(made)
	if subresources := declared.Subresources; subresources != nil {
		made.Status, made.Scale = subresources.Status != nil, subresources.Scale
	}
	for _, selectable := range declared.SelectableFields {
		made.Selectable = append(made.Selectable, registry.Field{
			Name: strings.TrimPrefix(selectable.JSONPath, "."), Path: SplitPath(selectable.JSONPath), Indexed: true,
		})
	}
	return made
}

func deprecationWarning(spec *apiextensionsv1.CustomResourceDefinitionSpec, declared apiextensionsv1.CustomResourceDefinitionVersion) string {
	switch {
	case !declared.Deprecated:
		return ""
	case declared.DeprecationWarning != nil:
		return *declared.DeprecationWarning
	}
	best := declared.Name
	for _, other := range spec.Versions {
		if other.Served && !other.Deprecated && version.CompareKubeAwareVersionStrings(other.Name, best) > 0 {
			best = other.Name
		}
	}
	warning := fmt.Sprintf("%s/%s %s is deprecated", spec.Group, declared.Name, spec.Names.Kind)
	if best != declared.Name {
		warning += fmt.Sprintf("; use %s/%s %s", spec.Group, best, spec.Names.Kind)
	}
	return warning
}
