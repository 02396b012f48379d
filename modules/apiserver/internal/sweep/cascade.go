package sweep

import (
	"context"
	"iter"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"rise.dev/rise/modules/apiserver/internal/object"
	"rise.dev/rise/modules/apiserver/internal/pipeline"
	"rise.dev/rise/modules/apiserver/internal/registry"
	"rise.dev/rise/modules/apiserver/internal/store"
	"rise.dev/rise/modules/apiserver/internal/tree"
)

// reportAfter spares the conditions of a scope that is soon gone.
const reportAfter = 100 * time.Millisecond

const rbacRoles, rbacBindings = "roles.rbac.authorization.k8s.io", "rolebindings.rbac.authorization.k8s.io"

var accessCollections = []string{
	rbacRoles, rbacBindings, "serviceaccounts", "roles.rise.dev", "rolebindings.rise.dev", "groups.rise.dev", "groupmemberships.rise.dev",
	"useridentities.rise.dev", "serviceaccounttrustpolicies.rise.dev", "controllertrustpolicies.rise.dev",
}

// isAccess reports whether a collection holds policy or identities, which controllers need for as long as their finalizers run.
func isAccess(collection string) bool { return slices.Contains(accessCollections, collection) }

// isContent reports whether a collection holds neither access nor scopes.
func isContent(collection string) bool {
	return !isAccess(collection) && collection != registry.ScopeCollection
}

// deleteChildren empties a deleted parent, and reports whether it is empty. Nothing can be
// created below it any more, so each pass is needed only once.
func (l *leader) deleteChildren(ctx context.Context, parent *pipeline.Stored, w *wait) (done bool, err error) {
	defer func() {
		w.failure.Store(new(err))
		if !done && parent.Kind().Node.IsScope() {
			l.queue.AddAfter(task{job: l.jobs.report, key: w.key}, reportAfter)
		}
	}()
	if err := once(&w.contentDeleted, func() error { return l.deleteAllButAccess(ctx, parent) }); err != nil {
		return false, err
	}
	left, err := l.store.ChildCollections(ctx, parent.Record.UID)
	if err != nil || slices.ContainsFunc(left, isContent) {
		return false, err
	}
	drained, err := l.treeDrained(ctx, parent, w)
	if len(left) == 0 || err != nil || !drained || slices.Contains(left, registry.ScopeCollection) {
		return len(left) == 0, err
	}
	// Their removals bring the task back.
	return false, once(&w.accessDeleted, func() error {
		return l.deleteContained(ctx, l.store.Children(ctx, parent.Record.UID), parent, ParentDeleted)
	})
}

// deleteAllButAccess makes the first pass over a parent's children. It includes the RBAC Roles
// that no binding names, as Kubernetes does: they grant nothing, and can no longer be bound.
func (l *leader) deleteAllButAccess(ctx context.Context, parent *pipeline.Stored) error {
	var bound guarded[store.Key, bool]
	namespace := tree.Join(parent.Object.Namespace, parent.Object.Name)
	if err := l.pass(ctx, l.keys(ctx, store.NewKey(rbacBindings, namespace, "")), func(binding *pipeline.Stored) error {
		if name, _ := object.Lookup(binding.Object.Fields, "roleRef", "name").(string); object.Lookup(binding.Object.Fields, "roleRef", "kind") == "Role" {
			bound.update(store.NewKey(rbacRoles, namespace, name), func(bool) bool { return true })
		}
		return nil
	}); err != nil {
		return err
	}
	return l.deleteContained(ctx, keysOf(l.store.Children(ctx, parent.Record.UID), func(key store.Key) store.Key {
		if !isAccess(key.Kind()) || key.Kind() == rbacRoles && !bound.get(key) {
			return key
		}
		return ""
	}), parent, ParentDeleted)
}

// treeDrained reports whether the content is gone from the whole deleted tree that a parent, which
// has none itself, is part of. Until then its access stays: a ServiceAccount of one Project may be
// running the finalizers in another. The topmost deleted scope finds out for all.
func (l *leader) treeDrained(ctx context.Context, parent *pipeline.Stored, w *wait) (bool, error) {
	if !parent.Kind().Node.IsScope() {
		return true, nil
	}
	nodes, path := l.catalog().Tree, tree.Join(parent.Object.Namespace, parent.Object.Name)
	ancestry, _ := nodes.Ancestry(tree.AnyScope, path)
	if top := ancestry.Terminating(); top != nil && top.Path != path {
		if topWait := l.waits.get(pipeline.IDOf(top.UID)); topWait != nil && topWait.drained.Load() {
			return true, nil
		}
		l.add(l.jobs.finish, store.NewKey(registry.ScopeCollection, "", top.Path))
		return false, nil
	}
	if w.drained.Load() {
		return true, nil
	}

	if w.undrained == nil {
		for _, scope := range nodes.Scopes(path) {
			w.undrained = append(w.undrained, pipeline.IDOf(scope.UID))
		}
	}
	for ; len(w.undrained) > 0; w.undrained = w.undrained[1:] {
		if left, err := l.store.ChildCollections(ctx, w.undrained[0]); err != nil || slices.ContainsFunc(left, isContent) {
			return false, err
		}
	}
	w.drained.Store(true)
	for _, scope := range nodes.Scopes(path) {
		l.wake(pipeline.IDOf(scope.UID))
	}
	return true, nil
}

// deleteContained deletes what a parent or a definition holds.
func (l *leader) deleteContained(ctx context.Context, keys iter.Seq2[store.Key, error], container *pipeline.Stored, reason Reason) error {
	return l.pass(ctx, keys, func(stored *pipeline.Stored) error {
		// A leader that is late may be looking into a newer container of the same name.
		inside, propagation := stored.Record.Parent == container.Record.UID, metav1.DeletePropagationBackground
		if reason == DefinitionDeleted {
			inside, propagation = strings.HasPrefix(stored.Kind().Origin, string(container.Object.UID)), ""
		}
		if !inside {
			return nil
		}
		return l.delete(ctx, Deletion{stored, reason, causeOf(container)}, propagation)
	})
}
