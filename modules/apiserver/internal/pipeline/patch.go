package pipeline

import (
	"errors"
	"fmt"
	"net/http"
	"slices"
	"sync"

	jsonpatch "gopkg.in/evanphx/json-patch.v4"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/strategicpatch"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"rise.dev/rise/modules/apiserver/internal/object"
	"rise.dev/rise/modules/apiserver/internal/registry"
)

const maxJSONPatchOperations = 10_000

func init() { //nolint:gochecknoinits // the library takes this limit only as a global
	jsonpatch.AccumulatedCopySizeLimit = object.MaxBytes
}

// patcher returns the patched object, not yet pruned, and what strict field validation would refuse.
type patcher func(version *registry.Version, old *object.Object) (*object.Object, []string, error)

func (c *call) patch() (*Response, error) {
	accepted := []types.PatchType{types.JSONPatchType, types.MergePatchType, types.StrategicMergePatchType, types.ApplyYAMLPatchType}
	if c.version.Schema.NewValue() == nil {
		accepted = slices.Delete(accepted, 2, 3)
	}
	patchType := types.PatchType(c.MediaType)
	if !slices.Contains(accepted, patchType) {
		return nil, unsupportedMediaType(accepted...)
	}
	options, err := c.writeOptions()
	if err != nil {
		return nil, err
	}

	body := object.TrimBOM(c.Body)
	if patchType == types.ApplyYAMLPatchType {
		return c.apply(options)
	}
	var patch patcher
	return c.update(edit{options: options, prepare: sync.OnceValue(func() (err error) {
		if patchType == types.JSONPatchType {
			patch, err = jsonPatcher(body)
		} else {
			patch, err = mergePatcher(body, patchType == types.StrategicMergePatchType)
		}
		if err != nil {
			return c.discreet(err)
		}
		return nil
	}), apply: func(version *registry.Version, old *object.Object) (*object.Object, error) {
		obj, problems, err := patch(version, old)
		if err != nil {
			return nil, c.discreet(err)
		}
		// Another kind of custom resource is left to validation.
		if obj.APIVersion != version.Type.APIVersion || obj.Kind == "" || obj.Kind != version.Type.Kind && version.Schema.NewValue() != nil {
			return nil, invalidPatch(c.quotable(body), errors.New("a patch cannot change apiVersion or kind"))
		}
		unknown, err := version.Coerce(obj)
		if err == nil {
			err = c.judge(options.FieldValidation, problems, unknown)
		}
		if err != nil {
			return nil, invalidPatch(c.quotable(body), err)
		}
		if err := c.place(obj); err != nil {
			return nil, err
		}
		c.confineToSlot(obj, old)
		return obj, c.trackUpdate(version, c.Subresource, old, obj, options.manager)
	}})
}

func invalidPatch(patch []byte, cause error) error {
	return apierrors.NewInvalid(schema.GroupKind{}, "", field.ErrorList{field.Invalid(field.NewPath("patch"), fmt.Sprintf("%.2000s", patch), cause.Error())})
}

func jsonPatcher(body []byte) (patcher, error) {
	operations, err := jsonpatch.DecodePatch(body)
	if err != nil {
		return nil, badRequest("error decoding patch: %v", err)
	}
	if len(operations) > maxJSONPatchOperations {
		return nil, apierrors.NewRequestEntityTooLargeError(fmt.Sprintf(
			"The allowed maximum operations in a JSON patch is %d, got %d", maxJSONPatchOperations, len(operations)))
	}
	// The library's cost grows with the square of the depth, so that is checked first.
	if _, _, err := object.ParseMap(slices.Concat([]byte(`{"patch":`), body, []byte("}"))); err != nil {
		return nil, badRequest("error decoding patch: %v", err)
	}
	return func(_ *registry.Version, old *object.Object) (*object.Object, []string, error) {
		document, err := old.AppendJSON(nil)
		if err != nil {
			return nil, nil, err
		}
		if document, err = operations.Apply(document); err != nil {
			return nil, nil, Failure(http.StatusUnprocessableEntity, metav1.StatusReasonInvalid, "the server rejected our request due to an error in our request: "+err.Error())
		}
		obj, problems, err := object.Decode(document)
		if err != nil {
			return nil, nil, invalidPatch(body, err)
		}
		return obj, problems, nil
	}, nil
}

func mergePatcher(body []byte, strategic bool) (patcher, error) {
	if strategic && string(body) == "null" { // how Go writes a map that was never filled
		body = []byte("{}")
	}
	patch, duplicates, err := object.ParseMap(body)
	if err != nil {
		return nil, badRequest("error decoding patch: %v", err)
	}
	// Managed fields are often half of an object, and few patches name them.
	metadata, _ := patch["metadata"].(map[string]any)
	_, namesManagedFields := metadata["managedFields"]

	return func(version *registry.Version, old *object.Object) (_ *object.Object, _ []string, err error) {
		var content map[string]any
		if !namesManagedFields {
			content = runtime.DeepCopyJSON(old.Map())
		} else if content, err = old.CompleteMap(); err != nil {
			return nil, nil, err
		}
		if !strategic {
			object.MergePatch(content, patch)
		} else if content, err = strategicpatch.StrategicMergeMapPatch(content, runtime.DeepCopyJSON(patch), version.Schema.NewValue()); err != nil {
			return nil, nil, badRequest("the strategic merge patch cannot be applied: %v", err)
		}
		obj, unknown, err := object.FromMap(content)
		if err != nil {
			return nil, nil, invalidPatch(body, err)
		}
		return obj, slices.Concat(duplicates, unknown), nil
	}, nil
}

// trackUpdate records in obj's managed fields what the manager changed.
func (c *call) trackUpdate(version *registry.Version, subresource string, old, obj *object.Object, manager string) error {
	fields, err := version.FieldManager(c.ctx, subresource)
	if err != nil {
		return err
	}
	// Only what differs can change owners. A converter, though, needs whole objects.
	before, after := *old, *obj
	if version.Kind.Converter == nil && old.UID != "" {
		before.Fields, after.Fields = object.Differing(old.Fields, obj.Fields)
	}
	if obj.ManagedFields != nil && len(obj.ManagedFields) == 0 && version.Schema.NewValue() == nil {
		after.ManagedFields = nil // an empty list resets only those of a built-in kind
	}
	// It fails on an object that does not fit the schema, of which validation has more to say.
	if _, err := fields.Update(&before, &after, manager); err != nil {
		after.ManagedFields = old.ManagedFields
	}
	obj.ManagedFields = after.ManagedFields
	return nil
}
