package registry

import (
	"context"
	"errors"
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/managedfields"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"
	smd "sigs.k8s.io/structured-merge-diff/v6/typed"
	"sigs.k8s.io/structured-merge-diff/v6/value"

	"rise.dev/rise/modules/apiserver/internal/object"
)

// FieldManager returns Kubernetes' field manager for this version's objects, or for one of their
// subresources. It takes and returns *object.Object; an applied configuration may be unstructured.
// Ctx bounds its calls of a conversion webhook.
func (v *Version) FieldManager(ctx context.Context, subresource string) (*managedfields.FieldManager, error) {
	if made, ok := v.fieldManagers.Load(subresource); ok {
		return made.(*managedfields.FieldManager), nil //nolint:forcetypeassert // stored below
	}
	// Nobody owns what an endpoint does not let them write.
	ignored := map[fieldpath.APIVersion]*fieldpath.Set{}
	for _, version := range v.Kind.Versions {
		apiVersion := fieldpath.APIVersion(version.Type.APIVersion)
		switch {
		case version.Status && subresource == "status":
			ignored[apiVersion] = fieldpath.NewSet(fieldpath.MakePathOrDie("metadata"), fieldpath.MakePathOrDie("spec"))
		case version.Status && version == v:
			ignored[apiVersion] = fieldpath.NewSet(fieldpath.MakePathOrDie("status"))
		}
	}
	adapter := mergeAdapter{v.Kind, context.Background()}
	if v.Kind.Converter != nil {
		adapter.ctx = ctx
	}
	manager, err := managedfields.NewDefaultCRDFieldManager(adapter, adapter, adapter, adapter,
		v.Type.GroupVersionKind(), v.GroupVersion(), subresource, fieldpath.NewExcludeFilterSetMap(ignored))
	if err != nil {
		return nil, err
	}
	if v.Kind.Converter == nil {
		v.fieldManagers.Store(subresource, manager)
	}
	return manager, nil
}

// MergeTypeIn finds a kind's type among those of a converter.
func MergeTypeIn(converter managedfields.TypeConverter, gvk schema.GroupVersionKind) (smd.ParseableType, error) {
	probe := new(unstructured.Unstructured)
	probe.SetGroupVersionKind(gvk)
	empty, err := converter.ObjectToTyped(probe)
	if err != nil {
		return smd.ParseableType{}, err
	}
	return smd.ParseableType{Schema: empty.Schema(), TypeRef: empty.TypeRef()}, nil
}

// mergeAdapter lets the field manager work on *object.Object.
type mergeAdapter struct {
	kind *Kind
	ctx  context.Context //nolint:containedctx // the field manager passes none
}

func (a mergeAdapter) version(gvk schema.GroupVersionKind) (*Version, error) {
	if version := a.kind.Version(gvk.Version); version != nil && gvk.Group == a.kind.Group {
		return version, nil
	}
	// The field manager forgets the managers of a version that gives this error.
	return nil, runtime.NewNotRegisteredErrForKind("rise", gvk)
}

func (a mergeAdapter) ObjectToTyped(in runtime.Object, options ...smd.ValidationOptions) (*smd.TypedValue, error) {
	version, err := a.version(in.GetObjectKind().GroupVersionKind())
	if err != nil {
		return nil, err
	}
	mergeType, err := version.Schema.MergeType()
	if err != nil {
		return nil, err
	}
	switch in := in.(type) {
	case *unstructured.Unstructured:
		return mergeType.FromUnstructured(in.Object, options...)
	case *object.Object:
		if slices.Contains(options, smd.AllowDuplicates) {
			// These are whole objects, which the schema validates; a second pass here would find nothing more.
			return smd.AsTypedUnvalidated(value.NewValueInterface(in.Map()), mergeType.Schema, mergeType.TypeRef), nil //nolint:staticcheck // see above
		}
		return mergeType.FromUnstructured(in.Map(), options...)
	default:
		return nil, fmt.Errorf("cannot track the fields of a %T", in)
	}
}

func (mergeAdapter) TypedToObject(typed *smd.TypedValue) (runtime.Object, error) {
	content, ok := typed.AsValue().Unstructured().(map[string]any)
	if !ok {
		return nil, errors.New("the merged value is not an object")
	}
	// The merged value shares its leaves with the live object, and is about to be pruned and defaulted.
	obj, _, err := object.FromMap(runtime.DeepCopyJSON(content))
	return obj, err
}

func (a mergeAdapter) ConvertToVersion(in runtime.Object, target runtime.GroupVersioner) (runtime.Object, error) {
	groupVersion, _ := target.(schema.GroupVersion)
	version, err := a.version(groupVersion.WithKind(a.kind.Names.Kind))
	if err != nil {
		return nil, err
	}
	obj, ok := in.(*object.Object)
	if !ok {
		return nil, fmt.Errorf("cannot convert a %T", in)
	}
	if obj.APIVersion == version.Type.APIVersion {
		return obj, nil
	}
	obj = obj.DeepCopy()
	// Halfway through an apply, null marks what has been emptied. Without it the merge would take that for removed.
	prune := version.Schema.Prune
	if lenient, ok := version.Schema.(NullKeeper); ok {
		prune = lenient.PruneUnknown
	}
	return obj, a.kind.convert(a.ctx, []*object.Object{obj}, version, prune)
}

// Default is called only for an apply that changes something. The pipeline prunes the result.
func (a mergeAdapter) Default(in runtime.Object) {
	obj, ok := in.(*object.Object)
	if version, err := a.version(in.GetObjectKind().GroupVersionKind()); ok && err == nil {
		_ = version.Schema.Default(obj) // it fails only on a schema that pruning fails on too
	}
}

func (a mergeAdapter) New(gvk schema.GroupVersionKind) (runtime.Object, error) {
	version, err := a.version(gvk)
	if err != nil {
		return nil, err
	}
	return version.Blank(), nil
}

func (mergeAdapter) Convert(_, _, _ any) error { return errors.ErrUnsupported }

func (mergeAdapter) ConvertFieldLabel(schema.GroupVersionKind, string, string) (string, string, error) {
	return "", "", errors.ErrUnsupported
}

// ManagedAs relabels managed fields for a view whose metadata is that of its base, or back.
func ManagedAs(entries []metav1.ManagedFieldsEntry, apiVersion string) []metav1.ManagedFieldsEntry {
	entries = slices.Clone(entries)
	for i := range entries {
		entries[i].APIVersion = apiVersion
	}
	return entries
}
