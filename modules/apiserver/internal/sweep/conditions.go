package sweep

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"

	"rise.dev/rise/modules/apiserver/internal/object"
	"rise.dev/rise/modules/apiserver/internal/pipeline"
	"rise.dev/rise/modules/apiserver/internal/registry"
	"rise.dev/rise/modules/apiserver/internal/store"
)

// maxListed keeps a condition's message readable, and the scope below the size limit.
const maxListed = 100

// remains counts what a deleted scope still holds.
type remains struct {
	resources, finalizers map[string]int
	failure               error
}

// report tells, in a deleted scope's conditions, what it is waiting for.
func (l *leader) report(ctx context.Context, t task) error {
	scope, err := l.Pipeline.Load(ctx, t.key)
	if err != nil || scope == nil || !holds(scope.Object, registry.CascadeFinalizer) {
		return err
	}
	left := &remains{resources: map[string]int{}, finalizers: map[string]int{}}
	var mutex sync.Mutex
	left.failure = l.pass(ctx, l.store.Children(ctx, scope.Record.UID), func(child *pipeline.Stored) error {
		// Access that waits for its turn is not what holds the scope up.
		if child.Object.DeletionTimestamp == nil && isAccess(child.Kind().Collection) {
			return nil
		}
		mutex.Lock()
		defer mutex.Unlock()
		left.resources[child.Kind().Names.Plural+"."+child.Kind().Group]++
		for _, finalizer := range child.Object.Finalizers {
			left.finalizers[finalizer]++
		}
		return nil
	})
	if w := l.waits.get(scope.Record.UID); w != nil && left.failure == nil {
		if failure := w.failure.Load(); failure != nil {
			left.failure = *failure
		}
	}
	return l.with(ctx, t.key, func(current *pipeline.Stored) error {
		if current.Record.UID != scope.Record.UID || !holds(current.Object, registry.CascadeFinalizer) {
			return nil
		}
		return l.Pipeline.Edit(ctx, current, store.Guard{}, func(obj *object.Object) error {
			setNamespaceConditions(obj, left)
			return nil
		})
	})
}

// setNamespaceConditions sets the five conditions of a terminating Namespace, in Kubernetes' words.
func setNamespaceConditions(scope *object.Object, left *remains) {
	status, ok := scope.Fields["status"].(map[string]any)
	if !ok {
		status = map[string]any{}
		scope.Fields["status"] = status
	}
	conditions, _ := status["conditions"].([]any)
	set := func(name corev1.NamespaceConditionType, value corev1.ConditionStatus, reason, message string) {
		next := map[string]any{
			"type": string(name), "status": string(value), "reason": reason, "message": message,
			"lastTransitionTime": time.Now().UTC().Format(time.RFC3339),
		}
		at := slices.IndexFunc(conditions, func(condition any) bool { return object.Lookup(condition, "type") == string(name) })
		if at < 0 {
			conditions = append(conditions, next)
			return
		}
		if since, ok := object.Lookup(conditions[at], "lastTransitionTime").(string); ok && object.Lookup(conditions[at], "status") == string(value) {
			next["lastTransitionTime"] = since
		}
		conditions[at] = next
	}

	set(corev1.NamespaceDeletionDiscoveryFailure, corev1.ConditionFalse, "ResourcesDiscovered", "All resources successfully discovered")
	set(corev1.NamespaceDeletionGVParsingFailure, corev1.ConditionFalse, "ParsedGroupVersions", "All legacy kube types successfully parsed")
	if left.failure == nil {
		set(corev1.NamespaceDeletionContentFailure, corev1.ConditionFalse, "ContentDeleted", "All content successfully deleted, may be waiting on finalization")
	} else {
		set(corev1.NamespaceDeletionContentFailure, corev1.ConditionTrue, "ContentDeletionFailed", "Failed to delete all resource types: "+left.failure.Error())
	}
	if len(left.resources) == 0 {
		set(corev1.NamespaceContentRemaining, corev1.ConditionFalse, "ContentRemoved", "All content successfully removed")
	} else {
		set(corev1.NamespaceContentRemaining, corev1.ConditionTrue, "SomeResourcesRemain", "Some resources are remaining: "+tally(left.resources, "has"))
	}
	if len(left.finalizers) == 0 {
		set(corev1.NamespaceFinalizersRemaining, corev1.ConditionFalse, "ContentHasNoFinalizers", "All content-preserving finalizers finished")
	} else {
		set(corev1.NamespaceFinalizersRemaining, corev1.ConditionTrue, "SomeFinalizersRemain",
			"Some content in the namespace has finalizers remaining: "+tally(left.finalizers, "in"))
	}
	status["conditions"] = conditions
}

func tally(counts map[string]int, verb string) string {
	var parts []string
	for _, name := range slices.Sorted(maps.Keys(counts)) {
		if len(parts) == maxListed {
			parts = append(parts, fmt.Sprintf("and %d more", len(counts)-maxListed))
			break
		}
		parts = append(parts, fmt.Sprintf("%s %s %d resource instances", name, verb, counts[name]))
	}
	return strings.Join(parts, ", ")
}
