package pipeline

import (
	"fmt"
	"net/http"
	"slices"

	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"rise.dev/rise/modules/apiserver/internal/object"
	"rise.dev/rise/modules/apiserver/internal/registry"
	"rise.dev/rise/modules/apiserver/internal/store"
)

// collectionDeletes is how many deletes of one deletecollection are under way at once, and so share a commit.
const collectionDeletes = 32

func (c *call) delete() (*Response, error) {
	options, err := c.deleteOptions()
	if err != nil {
		return nil, err
	}
	for {
		record, _, err := c.target()
		if err != nil {
			return nil, err
		}
		if record == nil {
			return nil, c.notFound()
		}
		if response, err := c.deleteRecord(record, options); !lostRace(err) {
			return response, err
		}
	}
}

func (c *call) deleteRecord(record *store.Record, options *metav1.DeleteOptions) (*Response, error) {
	stored, err := c.parse(c.kind, record)
	if err != nil {
		return nil, err
	}
	if err := c.meets(stored.Object, options.Preconditions); err != nil {
		return nil, err
	}
	write := c.newWrite(c.version, nil, nil, options, options.DryRun)
	defer c.keepWarnings(write)
	write.Ancestry, _ = ancestryOf(c.catalog, c.kind, c.Namespace, c.Name)
	// Only admission needs the object converted, so a broken conversion webhook alone stops no delete.
	if admission := c.admission(c.catalog); admission != nil && admission.Concerns(write) {
		write.OldBase = stored.Object
		if write.Old, err = c.shown(stored); err != nil {
			return nil, err
		}
	}
	if err := c.mutate(write); err != nil {
		return nil, err
	}
	if err := c.admit(write); err != nil {
		return nil, err
	}

	deletion, err := markDeleted(stored, write, propagationOf(options))
	if err != nil {
		return nil, err
	}
	marked, err := c.commit(deletion)
	switch {
	case err != nil:
		return nil, err
	case !deletion.removed && options.OrphanDependents != nil && !*options.OrphanDependents: //nolint:staticcheck // old clients still send it
		return c.respond(http.StatusAccepted, marked)
	case !deletion.removed:
		return c.respond(http.StatusOK, marked)
	case c.kind.ReturnDeleted:
		last := *record
		last.Revision = max(last.Revision, deletion.removedAt) // a dry run has none
		return c.respond(http.StatusOK, &last)
	}
	return &Response{Code: http.StatusOK, Value: &metav1.Status{
		TypeMeta: metav1.TypeMeta{Kind: "Status", APIVersion: "v1"}, Status: metav1.StatusSuccess,
		Details: &metav1.StatusDetails{Name: c.Name, Group: c.kind.Group, Kind: c.kind.Names.Plural, UID: stored.Object.UID},
	}}, nil
}

// propagationOf is empty if the client left it to the object's finalizers.
func propagationOf(options *metav1.DeleteOptions) metav1.DeletionPropagation {
	orphan := options.OrphanDependents //nolint:staticcheck // old clients still send it
	switch {
	case options.PropagationPolicy != nil:
		return *options.PropagationPolicy
	case orphan == nil:
		return ""
	case *orphan:
		return metav1.DeletePropagationOrphan
	default:
		return metav1.DeletePropagationBackground
	}
}

// markDeleted makes the change that deletes an object. It stays in the version that it is stored in.
func markDeleted(stored *Stored, write *registry.Write, propagation metav1.DeletionPropagation) (*change, error) {
	kind, obj := stored.Kind(), stored.Object.ShallowCopy()
	obj.Finalizers = slices.Clone(obj.Finalizers)
	if propagation != "" {
		setFinalizer(obj, metav1.FinalizerOrphanDependents, propagation == metav1.DeletePropagationOrphan)
		setFinalizer(obj, metav1.FinalizerDeleteDependents, propagation == metav1.DeletePropagationForeground)
	}
	if obj.DeletionTimestamp == nil {
		obj.DeletionTimestamp = new(now())
		// Kubernetes marks namespaces and definitions by a way of their own, which leaves these alone.
		if kind.Cleanup == nil || !kind.Cleanup.Always {
			obj.DeletionGracePeriodSeconds = new(int64(0))
			if obj.Generation > 0 {
				obj.Generation++
			}
		}
		// Without other finalizers, the commit finds out whether there is anything to wait for.
		if kind.Cleanup != nil && (kind.Cleanup.Always || len(obj.Finalizers) > 0) {
			setFinalizer(obj, kind.Cleanup.Finalizer, true)
		}
	}
	marking := *write
	marking.Version, marking.Object, marking.Old = stored.Version, obj, stored.Object
	if kind.Deleting != nil {
		if err := kind.Deleting(&marking); err != nil {
			return nil, err
		}
	}
	return &change{before: stored, after: obj, version: stored.Version, write: &marking}, nil
}

func setFinalizer(obj *object.Object, finalizer string, wanted bool) {
	switch has := slices.Contains(obj.Finalizers, finalizer); {
	case wanted && !has:
		obj.Finalizers = append(obj.Finalizers, finalizer)
	case has && !wanted:
		obj.Finalizers = slices.DeleteFunc(obj.Finalizers, func(name string) bool { return name == finalizer })
	}
}

// contain keeps a panic outside a request's own goroutine from ending the process.
func contain(err *error) {
	if cause := recover(); cause != nil {
		*err = apierrors.NewInternalError(fmt.Errorf("%v", cause))
	}
}

// deleteCollection deletes what a list would show, and answers with that list.
func (c *call) deleteCollection() (*Response, error) {
	listing, err := c.newListing()
	if err != nil {
		return nil, err
	}
	if _, err := c.deleteOptions(); err != nil {
		return nil, err
	}
	return &Response{Code: http.StatusOK, Version: c.version, List: func(emit func([]Item) error) (metav1.ListMeta, error) {
		return listing.each(func(keys []store.Key, items []Item) error {
			deletes, ctx := errgroup.WithContext(c.ctx)
			deletes.SetLimit(collectionDeletes)
			for i, key := range keys {
				request := *c.Request
				request.Verb, request.Tree, request.inCollection = "delete", nil, true
				request.Namespace, request.Name, _ = c.kind.Identify(key)
				deletes.Go(func() (err error) {
					defer contain(&err)
					_, err = c.Serve(ctx, &request)
					if request.denied || apierrors.IsNotFound(err) {
						items[i].Body, err = nil, nil
					}
					return err
				})
			}
			if err := deletes.Wait(); err != nil {
				return err
			}
			return emit(slices.DeleteFunc(items, func(item Item) bool { return item.Body == nil }))
		})
	}}, nil
}
