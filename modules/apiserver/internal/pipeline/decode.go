package pipeline

import (
	"cmp"
	"encoding/json"
	"fmt"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer/protobuf"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"rise.dev/rise/modules/apiserver/internal/object"
	"rise.dev/rise/modules/apiserver/internal/registry"
)

// With an empty scheme it decodes into whatever value it is given.
var protobufDecoder = protobuf.NewSerializer(runtime.NewScheme(), runtime.NewScheme())

// bodyAsJSON converts the body from its media type. Protobuf needs a value of the Go type to pass through.
func (c *call) bodyAsJSON(goValue runtime.Object) (body []byte, problems []string, err error) {
	switch {
	case c.MediaType == runtime.ContentTypeJSON || c.MediaType == "":
		return object.TrimBOM(c.Body), nil, nil
	case c.MediaType == runtime.ContentTypeYAML:
		if body, problems, err = object.YAMLToJSON(c.Body); err != nil {
			return nil, nil, badRequest("error converting YAML to JSON: %v", err)
		}
		return body, problems, nil
	case goValue == nil:
		return nil, nil, unsupportedMediaType(runtime.ContentTypeJSON, runtime.ContentTypeYAML)
	case c.MediaType != runtime.ContentTypeProtobuf:
		return nil, nil, unsupportedMediaType(runtime.ContentTypeJSON, runtime.ContentTypeYAML, runtime.ContentTypeProtobuf)
	}
	_, gvk, err := protobufDecoder.Decode(c.Body, nil, goValue)
	if err == nil {
		goValue.GetObjectKind().SetGroupVersionKind(*gvk)
		body, err = json.Marshal(goValue)
	}
	if err != nil {
		return nil, nil, badRequest("the protobuf body cannot be read: %v", err)
	}
	return body, nil, nil
}

// parseBody reads the body as an object, and says what strict field validation would refuse.
func (c *call) parseBody(version *registry.Version) (obj *object.Object, problems []string, err error) {
	if typed, ok := version.Schema.(registry.GoSchema); ok && c.MediaType == runtime.ContentTypeProtobuf {
		var envelope runtime.Unknown
		if version.Kind.Collection == registry.DefinitionCollection && object.ProtobufTooDeep(c.Body[min(len(c.Body), len("k8s\x00")):]) {
			return nil, nil, badRequest("%v", object.ErrTooDeep) // no other built-in type can hold itself
		}
		if _, _, err = protobufDecoder.Decode(c.Body, nil, &envelope); err == nil {
			obj, err = typed.FromProtobuf(envelope.Raw)
		}
		if err != nil {
			return nil, nil, badRequest("the protobuf body cannot be read: %v", err)
		}
		obj.APIVersion, obj.Kind = envelope.APIVersion, envelope.Kind
		return obj, nil, nil
	}
	body, problems, err := c.bodyAsJSON(version.Schema.NewValue())
	if err != nil {
		return nil, nil, err
	}
	obj, more, err := object.Decode(body)
	if err != nil {
		return nil, nil, badRequest("the object provided is unrecognized (must be of type %s): %v", version.Type.Kind, err)
	}
	return obj, append(problems, more...), nil
}

// decodeBody reads the object of a create or a replace, pruned and defaulted.
func (c *call) decodeBody(version *registry.Version, fieldValidation string) (*object.Object, error) {
	obj, problems, err := c.parseBody(version)
	if err != nil {
		return nil, c.discreet(err)
	}
	goValue := version.Schema.NewValue()
	if goValue != nil {
		obj.APIVersion, obj.Kind = cmp.Or(obj.APIVersion, version.Type.APIVersion), cmp.Or(obj.Kind, version.Type.Kind)
	}
	unhandled := func(cause any) error {
		return badRequest("%s in version %q cannot be handled as a %s: %v", obj.Kind, obj.GroupVersionKind().Version, version.Type.Kind, cause)
	}
	switch {
	case obj.Kind == "":
		return nil, badRequest("the object provided is unrecognized (must be of type %s): Object 'Kind' is missing in '%.200s'", version.Type.Kind, c.quotable(c.Body))
	case obj.APIVersion != version.Type.APIVersion:
		return nil, badRequest("the API version in the data (%s) does not match the expected API version (%s)", obj.APIVersion, version.Type.APIVersion)
	case obj.Kind != version.Type.Kind && goValue != nil:
		return nil, unhandled("it is of another kind")
	}
	unknown, err := version.Coerce(obj)
	if err != nil {
		return nil, unhandled(err)
	}
	if obj.Kind != version.Type.Kind {
		unknown = nil // the schema is not this object's, and validation says so
	}
	if err := c.judge(fieldValidation, problems, unknown); err != nil {
		return nil, unhandled(err)
	}
	if err := c.place(obj); err != nil {
		return nil, err
	}
	c.dropRepeatedOwners(obj, "")
	return obj, nil
}

// judge warns of unknown and repeated fields, ignores them, or returns them as an error, as the client asked.
func (c *call) judge(fieldValidation string, lists ...[]string) error {
	var problems []string
	for _, list := range lists {
		problems = append(problems, list...)
	}
	switch problems = c.dropTreeOnly(problems); {
	case len(problems) == 0 || fieldValidation == metav1.FieldValidationIgnore:
	case fieldValidation == metav1.FieldValidationStrict:
		return fmt.Errorf("strict decoding error: %s", strings.Join(problems, ", "))
	default:
		c.Warnings = append(c.Warnings, problems...)
	}
	return nil
}

// place holds the object to the namespace and the name in the URL, and to the limits on metadata.
func (c *call) place(obj *object.Object) error {
	switch {
	case c.Name != "" && obj.Name != c.Name:
		return badRequest("the name of the object (%s) does not match the name on the URL (%s)", obj.Name, c.Name)
	case c.Namespace != "" && obj.Namespace != "" && obj.Namespace != c.Namespace:
		return badRequest("the namespace of the provided object does not match the namespace sent on the request")
	}
	obj.Namespace = c.Namespace
	return c.boundMetadata(obj)
}

// maxMetadataEntries bounds an object's labels, its owner references and its finalizers. Each label
// and each owner is a row that is written while all other commits wait.
const maxMetadataEntries = 1000

func (c *call) boundMetadata(obj *object.Object) error {
	for _, list := range [...]struct {
		name  string
		count int
	}{{"labels", len(obj.Labels)}, {"ownerReferences", len(obj.OwnerReferences)}, {"finalizers", len(obj.Finalizers)}} {
		if list.count > maxMetadataEntries {
			return apierrors.NewInvalid(c.kind.GroupKind(), obj.Name, field.ErrorList{field.TooMany(field.NewPath("metadata", list.name), list.count, maxMetadataEntries)})
		}
	}
	return nil
}
