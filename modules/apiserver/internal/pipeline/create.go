package pipeline

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/uuid"
	"k8s.io/apiserver/pkg/storage/names"

	"rise.dev/rise/modules/apiserver/internal/object"
	"rise.dev/rise/modules/apiserver/internal/store"
)

// nameAttempts is how many generated names a create tries.
const nameAttempts = 8

func (c *call) create() (*Response, error) {
	// The answer for a Namespace hangs on its name, which says what kind of scope it is.
	if c.kind.View == nil {
		if err := c.authorizeCreate("", nil); err != nil {
			return nil, err
		}
	}
	options, err := c.writeOptions()
	if err != nil {
		return nil, err
	}
	if c.kind.Answer != nil {
		return c.answer(options)
	}
	for attempt := 1; ; attempt++ {
		obj, err := c.decodeBody(c.version, options.FieldValidation)
		if err != nil {
			return nil, err
		}
		wipeSystemFields(obj)
		generated := obj.Name == ""
		if err := c.trackUpdate(c.version, "", c.version.Blank(), obj, options.manager); err != nil {
			return nil, err
		}
		response, err := c.insert(obj, options)
		switch {
		case errors.Is(err, store.UIDTaken), errors.Is(err, store.Exists) && generated && attempt < nameAttempts:
		case errors.Is(err, store.Exists) && generated:
			return nil, apierrors.NewGenerateNameConflict(c.kind.Resource(), obj.Name, 1)
		case errors.Is(err, store.Exists):
			return nil, c.alreadyExists(obj.Name)
		default:
			return response, err
		}
	}
}

// answer is the create of a kind that is only a question.
func (c *call) answer(options *writeOptions) (*Response, error) {
	question, err := c.decodeBody(c.version, options.FieldValidation)
	if err != nil {
		return nil, err
	}
	write := c.newWrite(c.version, question, nil, options.forCreate(), options.DryRun)
	write.Review = c.review
	if err := c.kind.Answer(write); err != nil {
		return nil, err
	}
	body, err := question.AppendStored(nil)
	return &Response{Code: http.StatusCreated, Version: c.version, Item: &Item{Version: c.version, Body: body}}, err
}

func wipeSystemFields(obj *object.Object) {
	obj.UID, obj.CreationTimestamp, obj.DeletionTimestamp, obj.DeletionGracePeriodSeconds, obj.SelfLink = "", metav1.Time{}, nil, nil, "" //nolint:staticcheck // deprecated, so never kept
}

func newUID() types.UID { return uuid.NewUUID() }

// now is the time at the precision that is stored.
func now() metav1.Time { return metav1.NewTime(time.Now().Truncate(time.Second)) }

// insert stores a new object whose fields have been tracked. It may fail with store.Exists or store.UIDTaken.
func (c *call) insert(obj *object.Object, options *writeOptions) (*Response, error) {
	write := c.newWrite(c.version, obj, nil, options.forCreate(), options.DryRun)
	defer c.keepWarnings(write)
	write.Name, write.Companions = obj.Name, slices.Clone(c.Companions)
	// A denied create gets the same answer whether or not the parent exists.
	err := c.authorizeCreate(cmp.Or(obj.Name, obj.GenerateName), obj.Labels)
	if err != nil {
		return nil, err
	}
	if write.Ancestry, err = c.liveAncestry(c.catalog, obj.Name); err != nil {
		return nil, err
	}
	if err := c.mutate(write); err != nil {
		return nil, err
	}

	obj = write.Object
	c.dropRepeatedOwners(obj, afterAdmission)
	wipeSystemFields(obj)
	obj.UID, obj.CreationTimestamp = newUID(), now()
	if obj.Name == "" && obj.GenerateName != "" {
		obj.Name = names.SimpleNameGenerator.GenerateName(obj.GenerateName)
	}
	// Admission may have changed the labels, and only the final name says what a Namespace is.
	if write.Name = obj.Name; c.admission(c.catalog) != nil || c.kind.View != nil {
		if err := c.authorizeCreate(obj.Name, obj.Labels); err != nil {
			return nil, err
		}
	}
	if c.version.Status {
		keepStatus(obj, c.version.Blank())
	}
	if c.kind.Generation {
		obj.Generation = 1
	}
	if err := c.check(write); err != nil {
		return nil, err
	}
	if revision, _ := parseRevision(obj.ResourceVersion); revision != 0 && !write.DryRun { // Kubernetes passes over what it cannot read
		return nil, Failure(http.StatusInternalServerError, "", "resourceVersion should not be set on objects to be created")
	}
	record, err := c.save(write, nil)
	if err != nil {
		return nil, err
	}
	return c.respond(http.StatusCreated, record)
}

func (c *call) alreadyExists(name string) error {
	exists := apierrors.NewAlreadyExists(c.kind.Resource(), name)
	record, _, err := c.read(c.kind.Key(c.Namespace, name))
	if err != nil || record == nil {
		return exists
	}
	if holder, _, err := c.load(storing(c.kind, record.Key), record); err == nil && holder.DeletionTimestamp != nil {
		exists.ErrStatus.Message = fmt.Sprintf("object is being deleted: %s", exists.ErrStatus.Message)
	}
	return exists
}
