package pipeline

import (
	"errors"
	"fmt"
	"net/http"
	"slices"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"rise.dev/rise/modules/apiserver/internal/object"
	"rise.dev/rise/modules/apiserver/internal/registry"
	"rise.dev/rise/modules/apiserver/internal/store"
)

// edit is what a replace or a patch does to an object.
type edit struct {
	options *writeOptions
	// prepare, if set, reads the body once the request is authorized. It may be called again.
	prepare func() error
	// apply returns the new object, pruned, defaulted and with its fields tracked. It leaves old as it is.
	apply func(version *registry.Version, old *object.Object) (*object.Object, error)
	// creates says that a missing object is made from a blank one.
	creates bool
}

func (c *call) replace() (*Response, error) {
	options, err := c.writeOptions()
	if err != nil {
		return nil, err
	}
	if c.Subresource == "finalizers" {
		return c.changeFinalizers(options)
	}
	version := c.version
	if c.Subresource == "scale" {
		version = scaleVersion()
	}
	decode := sync.OnceValues(func() (*object.Object, error) { return c.decodeBody(version, options.FieldValidation) })
	return c.update(edit{options: options, creates: c.kind.CreateOnUpdate, prepare: func() error {
		_, err := decode()
		return err
	}, apply: func(version *registry.Version, old *object.Object) (*object.Object, error) {
		written, _ := decode()
		obj := written.DeepCopy()
		if err := c.meets(old, &metav1.Preconditions{UID: nonEmpty(obj.UID)}); err != nil {
			return nil, err
		}
		if c.Subresource == "finalize" {
			obj = old.DeepCopy()
			obj.ResourceVersion, obj.Finalizers = written.ResourceVersion, slices.Clone(written.Finalizers)
		}
		c.confineToSlot(obj, old)
		return obj, c.trackUpdate(version, c.Subresource, old, obj, options.manager)
	}})
}

func nonEmpty[T ~string](value T) *T {
	if value == "" {
		return nil
	}
	return &value
}

// meets checks a client's preconditions.
func (c *call) meets(obj *object.Object, wanted *metav1.Preconditions) error {
	var failed error
	resource := c.kind.Resource()
	// Kubernetes deletes all but namespaces and definitions by a way that names the kind, and has other words.
	plainDelete := c.Verb == "delete" && c.kind.View == nil && (c.kind.Cleanup == nil || !c.kind.Cleanup.Always)
	if plainDelete {
		resource.Resource = c.kind.Names.Kind
	}
	switch {
	case wanted == nil:
	case wanted.UID != nil && *wanted.UID != obj.UID && plainDelete:
		failed = fmt.Errorf("the UID in the precondition (%s) does not match the UID in record (%s). The object might have been deleted and then recreated",
			*wanted.UID, obj.UID)
	case wanted.UID != nil && *wanted.UID != obj.UID:
		failed = fmt.Errorf("Precondition failed: UID in precondition: %v, UID in object meta: %v", *wanted.UID, obj.UID) //nolint:staticcheck // Kubernetes' words
	case wanted.ResourceVersion != nil && *wanted.ResourceVersion != obj.ResourceVersion:
		failed = fmt.Errorf("the ResourceVersion in the precondition (%s) does not match the ResourceVersion in record (%s). The object might have been modified",
			*wanted.ResourceVersion, obj.ResourceVersion)
	}
	if failed != nil {
		return apierrors.NewConflict(resource, c.Name, failed)
	}
	return nil
}

// lostRace reports whether another write came between a read and its commit.
func lostRace(err error) bool {
	return errors.Is(err, store.Changed) || errors.Is(err, store.Missing) || errors.Is(err, store.Exists) || errors.Is(err, store.UIDTaken)
}

// update applies an edit to the latest state, again and again until no other write comes between.
func (c *call) update(edit edit) (*Response, error) {
	for {
		record, _, err := c.maskedTarget()
		creates := edit.creates && c.Subresource == ""
		if err == nil && record == nil && creates {
			err = c.authorizeCreate(c.Name, nil)
		}
		// A patch of nothing is not read.
		if err == nil && edit.prepare != nil && (record != nil || creates || c.Verb != "patch") {
			err = edit.prepare()
		}
		if err != nil {
			return nil, err
		}
		var response *Response
		switch {
		case record != nil:
			response, err = c.updateRecord(record, edit)
		case creates && !c.denied:
			response, err = c.createByEdit(edit)
		default:
			return nil, c.notFound()
		}
		if !lostRace(err) {
			return response, err
		}
	}
}

func (c *call) createByEdit(edit edit) (*Response, error) {
	obj, err := edit.apply(c.version, c.version.Blank())
	if err != nil {
		return nil, err
	}
	if obj.UID != "" && c.Verb == "patch" {
		return nil, apierrors.NewConflict(c.kind.Resource(), c.Name,
			fmt.Errorf("uid mismatch: the provided object specified UID %s, and no existing object was found", obj.UID))
	}
	if _, err := parseRevision(obj.ResourceVersion); err != nil {
		return nil, err
	}
	obj.ResourceVersion = ""
	return c.insert(obj, edit.options)
}

func (c *call) updateRecord(record *store.Record, edit edit) (*Response, error) {
	stored, err := c.parse(c.kind, record)
	if err != nil {
		return nil, err
	}
	old, err := c.shown(stored)
	if err != nil {
		return nil, err
	}
	write := c.newWrite(c.version, nil, old, edit.options.forUpdate(), edit.options.DryRun)
	defer c.keepWarnings(write)
	write.OldBase = stored.Object
	write.Ancestry, _ = ancestryOf(c.catalog, c.kind, c.Namespace, c.Name)

	if c.Subresource == "scale" {
		write.Object, err = c.editScale(write, edit)
	} else if write.Object, err = edit.apply(c.version, old); err == nil {
		err = c.mutate(write)
	}
	if err != nil {
		return nil, err
	}
	c.dropRepeatedOwners(write.Object, afterAdmission)
	if err := c.basedOn(write.Object.ResourceVersion, record.Revision); err != nil {
		return nil, err
	}
	write.Object = c.confine(write.Object, old)
	if err := c.check(write); err != nil {
		return nil, err
	}
	if record, err = c.save(write, stored); err != nil {
		return nil, err
	}
	return c.respond(http.StatusOK, record)
}

// basedOn checks the resourceVersion that an edit leaves in its object. Zero stands for none.
func (c *call) basedOn(resourceVersion string, current store.Revision) error {
	switch wanted, err := parseRevision(resourceVersion); {
	case err != nil:
		return err
	case wanted == 0 && !c.kind.UnconditionalUpdate:
		// Kubernetes names the resource here, where it usually names the kind.
		return apierrors.NewInvalid(schema.GroupKind{Group: c.kind.Group, Kind: c.kind.Names.Plural}, c.Name, field.ErrorList{
			field.Invalid(field.NewPath("metadata", "resourceVersion"), 0, "must be specified for an update"),
		})
	case wanted != 0 && wanted != current:
		return c.modified()
	}
	return nil
}

// shown returns a stored object as this call's version shows it. The stored one stays as it is.
func (c *call) shown(stored *Stored) (*object.Object, error) {
	if stored.Version == c.version {
		return stored.Object, nil
	}
	objects := []*object.Object{stored.Object.DeepCopy()}
	err := show(c.ctx, c.version, objects)
	return objects[0], err
}

// confine keeps from old what this endpoint's clients may not change.
func (c *call) confine(obj, old *object.Object) *object.Object {
	if c.Subresource == "status" {
		confined := old.ShallowCopy()
		confined.ManagedFields = obj.ManagedFields
		keepStatus(confined, obj)
		if c.kind.Slotted {
			c.confineToSlot(confined, old)
			liftConditions(confined, old)
		}
		return confined
	}
	if c.version.Status {
		keepStatus(obj, old)
	}
	obj.ResourceVersion, obj.CreationTimestamp, obj.Generation, obj.SelfLink = old.ResourceVersion, old.CreationTimestamp, old.Generation, "" //nolint:staticcheck // deprecated, so never kept
	if obj.UID == "" {
		obj.UID = old.UID
	}
	if old.DeletionTimestamp != nil {
		obj.DeletionTimestamp = old.DeletionTimestamp
	}
	if obj.DeletionGracePeriodSeconds == nil {
		obj.DeletionGracePeriodSeconds = old.DeletionGracePeriodSeconds
	}
	return obj
}

// keepStatus gives obj the status of source, or none if that has none.
func keepStatus(obj, source *object.Object) {
	if status, present := source.Fields["status"]; present {
		obj.Fields["status"] = status
	} else {
		delete(obj.Fields, "status")
	}
}
