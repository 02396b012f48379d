package pipeline

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	apiequality "k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/apiserver/pkg/warning"

	"rise.dev/rise/modules/apiserver/internal/object"
	"rise.dev/rise/modules/apiserver/internal/registry"
	"rise.dev/rise/modules/apiserver/internal/store"
	"rise.dev/rise/modules/apiserver/internal/tree"
	"rise.dev/rise/platform/api/v1alpha1"
)

func (c *call) newWrite(version *registry.Version, obj, old *object.Object, options runtime.Object, dryRun []string) *registry.Write {
	c.dryRun = len(dryRun) > 0
	return &registry.Write{
		Caller: c.caller, System: c.Credential.system,
		Context: c.ctx, Catalog: c.catalog, Version: version, Object: obj, Old: old,
		Resource: c.Resource, Subresource: c.Subresource, Namespace: c.Namespace, Name: c.Name,
		Options: options, DryRun: len(dryRun) > 0,
	}
}

func (c *call) keepWarnings(write *registry.Write) {
	c.Warnings = append(c.Warnings, write.Warnings...)
	if write.Annotations != nil {
		c.annotations = write.Annotations
	}
}

func (c *call) admission(catalog *registry.Catalog) Admission {
	if c.Admission == nil || c.Credential.system {
		return nil
	}
	return c.Admission(catalog)
}

// mutate runs mutating admission. What it saw of the configuration must still hold at the commit.
func (c *call) mutate(write *registry.Write) error {
	admission := c.admission(write.Catalog)
	write.Assumptions = append(write.Assumptions, func(catalog *registry.Catalog) bool { return c.admission(catalog) == admission })
	if admission == nil {
		return nil
	}
	write.User = userOf(c.caller)
	if err := admission.Mutate(write); err != nil || write.Object == nil {
		return err
	}
	return c.place(write.Object)
}

// admit runs validating admission.
func (c *call) admit(write *registry.Write) error {
	if admission := c.admission(write.Catalog); admission != nil {
		return admission.Validate(write)
	}
	return nil
}

// check takes an object whose system fields are set through validation and validating admission.
func (c *call) check(write *registry.Write) error {
	if err := validate(write, c.kind); err != nil {
		return err
	}
	if c.Subresource == "scale" {
		return nil // admission has seen the Scale
	}
	return c.admit(write)
}

// validate runs a kind's hooks and schema over a write. Errors name the kind that the client asked for.
func validate(write *registry.Write, asked *registry.Kind) error {
	kind := write.Version.Kind
	if asked.View != nil && asked.View.InvalidAs != nil {
		asked = asked.View.InvalidAs
	}
	if kind.Prepare != nil {
		if err := kind.Prepare(write); err != nil {
			return err
		}
	}
	obj, statusOnly := write.Object, write.Subresource == "status"
	if obj.Kind != kind.Names.Kind {
		wrong := field.Invalid(field.NewPath("kind"), obj.Kind, "must be "+kind.Names.Kind)
		return apierrors.NewInvalid(obj.GroupVersionKind().GroupKind(), obj.Name, field.ErrorList{wrong})
	}
	if kind.Generation && write.Old != nil && changesGeneration(write) {
		obj.Generation++
	}
	earlierWarnings := len(write.Warnings)
	ctx := warning.WithWarningRecorder(write.Context, write)
	errs := append(write.Version.Schema.Validate(ctx, obj, write.Old, statusOnly, validateMetadata(write)), write.Invalid...)
	if kind.Validate != nil {
		errs = append(errs, kind.Validate(write)...)
	}
	if len(errs) > 0 {
		write.Warnings = write.Warnings[:earlierWarnings] // Kubernetes gives advice only on a valid object
		return apierrors.NewInvalid(asked.GroupKind(), obj.Name, distinct(errs))
	}
	if kind.Project != nil {
		return kind.Project(write)
	}
	return nil
}

// changesGeneration reports a change outside metadata, and outside a status that is a subresource.
func changesGeneration(write *registry.Write) bool {
	for _, fields := range [...]map[string]any{write.Object.Fields, write.Old.Fields} {
		for name := range fields {
			now, has := write.Object.Fields[name]
			before, had := write.Old.Fields[name]
			if (name != "status" || !write.Version.Status) && (has != had || !object.Equal(now, before)) {
				return true
			}
		}
	}
	return false
}

// distinct drops repeats: a kind's own validation may cover metadata again.
func distinct(errs field.ErrorList) field.ErrorList {
	seen := make(map[string]bool, len(errs))
	return slices.DeleteFunc(errs, func(err *field.Error) bool {
		text := err.Error()
		repeated := seen[text]
		seen[text] = true
		return repeated
	})
}

func validateMetadata(write *registry.Write) field.ErrorList {
	kind, obj, path := write.Version.Kind, write.Object, field.NewPath("metadata")
	var errs field.ErrorList
	var hadFinalizers []string
	switch {
	case write.Subresource == "status":
		return nil // it is the old object's
	case write.Old != nil:
		hadFinalizers = write.Old.Finalizers
		errs = apivalidation.ValidateObjectMetaAccessorUpdate(obj, write.Old, path)
		errs = append(errs, apivalidation.ValidateFinalizers(obj.Finalizers, path.Child("finalizers"))...)
	default:
		validateName := kind.ValidateName
		if validateName == nil {
			validateName = apivalidation.NameIsDNSSubdomain
		}
		// The namespace is that of an existing parent, whose path may be longer than a scope's.
		meta := obj.ObjectMeta
		meta.Namespace = ""
		errs = apivalidation.ValidateObjectMetaAccessor(&meta, false, validateName, path)
		if len(errs) == 0 && !store.NewKey(kind.Collection, obj.Namespace, obj.Name).Storable() {
			errs = append(errs, field.Invalid(path.Child("name"), obj.Name, "must be shorter, and hold no NUL character"))
		}
	}
	for _, err := range errs {
		// The libraries are newer than the server whose answers clients have recorded.
		if err.Type == field.ErrorTypeRequired && strings.HasPrefix(err.Field, "metadata.ownerReferences") {
			err.Type, err.Field = field.ErrorTypeInvalid, "metadata.ownerReferences"+err.Field[strings.LastIndexByte(err.Field, '.'):]
		}
	}
	if kind.Node == tree.Organization && len(obj.OwnerReferences) > 0 {
		errs = append(errs, field.Forbidden(path.Child("ownerReferences"), "an Organization has no owners"))
	}
	for _, finalizer := range changedFinalizers(obj.Finalizers, hadFinalizers) {
		switch {
		case strings.HasPrefix(finalizer, v1alpha1.SystemFinalizerPrefix):
			errs = append(errs, field.Forbidden(path.Child("finalizers"), fmt.Sprintf("only the server adds and removes %q", finalizer)))
		case kind.Origin != "" && !strings.Contains(finalizer, "/") && !slices.Contains(hadFinalizers, finalizer):
			write.Warnings = append(write.Warnings, finalizerAdvice(finalizer)...)
		}
	}
	return errs
}

// changedFinalizers lists those that only one of the two has.
func changedFinalizers(now, before []string) []string {
	if slices.Equal(now, before) {
		return nil
	}
	return sets.List(sets.New(now...).SymmetricDifference(sets.New(before...)))
}

func finalizerAdvice(finalizer string) []string {
	if slices.Contains([]string{metav1.FinalizerOrphanDependents, metav1.FinalizerDeleteDependents, "kubernetes"}, finalizer) {
		return nil
	}
	withPath := ""
	if strings.Contains(finalizer, ".") {
		withPath = " including a path (/)"
	}
	return []string{fmt.Sprintf("metadata.finalizers: %q: prefer a domain-qualified finalizer name%s to avoid accidental conflicts with other finalizer writers", finalizer, withPath)}
}

// keepTimes gives obj the old managed fields if it differs from old only in their times, so that
// a write which changes nothing is not stored.
func keepTimes(obj, old *object.Object) {
	sameEntry := func(entry metav1.ManagedFieldsEntry) bool {
		return slices.ContainsFunc(old.ManagedFields, func(had metav1.ManagedFieldsEntry) bool {
			return had.Manager == entry.Manager && had.Operation == entry.Operation && had.Subresource == entry.Subresource &&
				had.APIVersion == entry.APIVersion && had.FieldsV1.GetRawString() == entry.FieldsV1.GetRawString()
		})
	}
	if len(obj.ManagedFields) != len(old.ManagedFields) || !object.Equal(obj.Fields, old.Fields) ||
		slices.ContainsFunc(obj.ManagedFields, func(entry metav1.ManagedFieldsEntry) bool { return !sameEntry(entry) }) {
		return
	}
	meta := obj.ObjectMeta
	if meta.ManagedFields = old.ManagedFields; apiequality.Semantic.DeepEqual(meta, old.ObjectMeta) {
		obj.ManagedFields = old.ManagedFields
	}
}

// save stores a checked write, and returns the record to answer with. Stored is nil on a create.
func (c *call) save(write *registry.Write, stored *Stored) (*store.Record, error) {
	if write.Old != nil {
		keepTimes(write.Object, write.Old)
	}
	if c.kind.View != nil {
		base, err := c.absorb(write, stored)
		if err != nil {
			return nil, err
		}
		write = base
	}
	if err := c.authorizeMetadata(write); err != nil {
		return nil, err
	}
	kind, obj := write.Version.Kind, write.Object
	if write.Version != kind.Storage {
		obj = obj.DeepCopy()
		if err := kind.Convert(c.ctx, []*object.Object{obj}, kind.Storage); err != nil {
			return nil, err
		}
	}
	// Defaults that a reader would add are stored, so that readers need not parse. An object in the
	// storage version has them all, but for a status that a create has dropped, and for what a Scale
	// has added or an object of another version has left.
	switch {
	case write.Version != kind.Storage, write.Subresource == "scale", stored != nil && stored.Version != kind.Storage:
		if err := kind.Storage.Schema.Default(obj); err != nil {
			return nil, err
		}
	case obj.Fields["status"] == nil:
		blank := kind.Storage.New()
		if err := kind.Storage.Schema.Default(blank); err != nil {
			return nil, err
		}
		if status := blank.Fields["status"]; status != nil && kind.Storage.Status {
			obj.Fields["status"] = status
		}
	}
	return c.commit(&change{before: stored, after: obj, version: kind.Storage, write: write})
}

// absorb turns the write of a view into that of the object behind it, which must be valid too.
func (c *call) absorb(view *registry.Write, stored *Stored) (*registry.Write, error) {
	base := *view
	base.Old, base.Warnings = nil, nil
	kind, _, _ := c.kind.Base(view.Object.Namespace, view.Object.Name)
	if base.Version = kind.Storage; stored != nil {
		base.Old = stored.Object
	}
	var err error
	if base.Object, err = c.kind.View.Absorb(view.Object, cmp.Or(view.Base, base.Old)); err != nil {
		return nil, err
	}
	return &base, validate(&base, c.kind)
}
