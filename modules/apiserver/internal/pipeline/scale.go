package pipeline

import (
	"cmp"
	"fmt"
	"math"
	"sync"

	autoscalingv1 "k8s.io/api/autoscaling/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/managedfields"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"rise.dev/rise/modules/apiserver/internal/gotype"
	"rise.dev/rise/modules/apiserver/internal/object"
	"rise.dev/rise/modules/apiserver/internal/registry"
	"rise.dev/rise/modules/apiserver/internal/structural"
)

// noReplicas stands in a Scale for a count that the object lacks, so that an edit which sets none does not set zero.
const noReplicas int64 = math.MinInt32

// scaleVersion describes what the scale subresource takes and returns.
var scaleVersion = sync.OnceValue(func() *registry.Version {
	kind := gotype.NewKind[autoscalingv1.Scale](autoscalingv1.SchemeGroupVersion.WithKind("Scale"), "scales", nil)
	kind.UnconditionalUpdate = true
	table := structural.NewTable([]apiextensionsv1.CustomResourceColumnDefinition{
		{Name: "Desired", Type: "integer", JSONPath: ".spec.replicas", Description: "How many replicas are wanted."},
		{Name: "Available", Type: "integer", JSONPath: ".status.replicas", Description: "How many replicas there are."},
		structural.AgeColumn,
	})
	kind.Versions[0].Table = func() registry.Table { return table }
	return kind.Complete().Storage
})

// scaleOf returns an object's Scale, and whether the object says how many replicas it wants.
func scaleOf(obj *object.Object, paths *apiextensionsv1.CustomResourceSubresourceScale) (*object.Object, bool) {
	at := func(path string) any { return object.Lookup(obj.Fields, structural.SplitPath(path)...) }
	wanted, present := at(paths.SpecReplicasPath).(int64)
	actual, _ := at(paths.StatusReplicasPath).(int64)
	spec, status := map[string]any{}, map[string]any{"replicas": actual}
	if wanted != 0 {
		spec["replicas"] = wanted
	}
	if paths.LabelSelectorPath != nil {
		if selector, _ := at(*paths.LabelSelectorPath).(string); selector != "" {
			status["selector"] = selector
		}
	}
	return &object.Object{
		TypeMeta: scaleVersion().Type, Fields: map[string]any{"spec": spec, "status": status},
		ObjectMeta: metav1.ObjectMeta{
			Name: obj.Name, Namespace: obj.Namespace, UID: obj.UID, ResourceVersion: obj.ResourceVersion, CreationTimestamp: obj.CreationTimestamp,
		},
	}, present
}

func scaleItem(item Item) (Item, error) {
	obj, err := item.Object()
	if err != nil {
		return Item{}, err
	}
	scale, present := scaleOf(obj, item.Version.Scale)
	if !present {
		return Item{}, apierrors.NewInternalError(fmt.Errorf("the spec replicas field %q does not exist", item.Version.Scale.SpecReplicasPath))
	}
	body, err := scale.AppendStored(nil)
	return Item{Version: scaleVersion(), Revision: item.Revision, Body: body}, err
}

// editScale applies an edit and admission to the object's Scale, and returns the object with the result.
func (c *call) editScale(parent *registry.Write, edit edit) (*object.Object, error) {
	paths := managedfields.ResourcePathMappings{}
	for _, version := range c.kind.Versions {
		var path fieldpath.Path
		if version.Scale != nil {
			for _, name := range structural.SplitPath(version.Scale.SpecReplicasPath) {
				path = append(path, fieldpath.FieldNameElement(name))
			}
		}
		paths[version.Type.APIVersion] = path
	}
	ownership := managedfields.NewScaleHandler(parent.Old.ManagedFields, c.version.GroupVersion(), paths)

	write := *parent
	write.Version = scaleVersion()
	var present bool
	if write.Old, present = scaleOf(parent.Old, c.version.Scale); !present {
		write.Old.Fields["spec"] = map[string]any{"replicas": noReplicas}
	}
	defer c.keepWarnings(&write)
	var err error
	if write.Old.ManagedFields, err = ownership.ToSubresource(); err != nil {
		return nil, err
	}
	if write.Object, err = edit.apply(write.Version, write.Old); err != nil {
		return nil, err
	}
	if err := c.mutate(&write); err != nil {
		return nil, err
	}
	if err := c.admit(&write); err != nil {
		return nil, err
	}

	parent.Assumptions = write.Assumptions
	obj := parent.Old.DeepCopy()
	obj.ResourceVersion = cmp.Or(write.Object.ResourceVersion, obj.ResourceVersion)
	replicas, _ := object.Lookup(write.Object.Fields, "spec", "replicas").(int64)
	if replicas == noReplicas {
		return nil, badRequest("the spec replicas field %q cannot be empty", c.version.Scale.SpecReplicasPath)
	}
	if err := unstructured.SetNestedField(obj.Fields, replicas, structural.SplitPath(c.version.Scale.SpecReplicasPath)...); err != nil {
		return nil, badRequest("the replicas cannot be set: %v", err)
	}
	if obj.ManagedFields, err = ownership.ToParent(write.Object.ManagedFields); err != nil {
		return nil, err
	}
	_, err = c.version.Schema.Prune(obj)
	return obj, err
}
