package pipeline

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	kjson "sigs.k8s.io/json"

	"rise.dev/rise/modules/apiserver/internal/object"
	"rise.dev/rise/modules/apiserver/internal/registry"
	"rise.dev/rise/platform/api/v1alpha1"
)

// changeFinalizers is a PUT of the subresource finalizers. It needs no resourceVersion, since it names only what changes.
func (c *call) changeFinalizers(options *writeOptions) (*Response, error) {
	return c.update(edit{options: options, apply: func(version *registry.Version, old *object.Object) (*object.Object, error) {
		body, _, err := c.bodyAsJSON(nil)
		if err != nil {
			return nil, err
		}
		var wanted v1alpha1.FinalizerChange
		unknown, err := kjson.UnmarshalStrict(body, &wanted)
		if len(unknown) > 0 {
			err = unknown[0]
		}
		if err != nil {
			return nil, badRequest(`the body must be {"add": [...], "remove": [...]}: %v`, err)
		}
		obj := old.DeepCopy()
		removed, held := sets.New(wanted.Remove...), sets.New(obj.Finalizers...)
		obj.Finalizers = slices.DeleteFunc(obj.Finalizers, removed.Has)
		for _, finalizer := range wanted.Add {
			if removed.Has(finalizer) {
				return nil, badRequest("the finalizer %q is both to be added and to be removed", finalizer)
			}
			if !held.Has(finalizer) {
				obj.Finalizers = append(obj.Finalizers, finalizer)
				held.Insert(finalizer)
			}
		}
		if err := c.boundMetadata(obj); err != nil {
			return nil, err
		}
		return obj, c.trackUpdate(version, c.Subresource, old, obj, options.manager)
	}})
}

// finalizersItem shows no more of an object than a grant on its finalizers is for.
func finalizersItem(item Item) (Item, error) {
	obj, err := item.Object()
	if err != nil {
		return Item{}, err
	}
	shown := object.Object{ObjectMeta: metav1.ObjectMeta{
		Name: obj.Name, Namespace: obj.Namespace, UID: obj.UID, DeletionTimestamp: obj.DeletionTimestamp, Finalizers: obj.Finalizers,
	}}
	item.Body, err = shown.AppendStored(nil)
	return item, err
}
