// Package quota gives ResourceQuotas their meaning: which objects each one counts, when it refuses, and its status.
//
// A quota counts the direct children of its own scope. The limit comes from its spec through the
// catalog, and the store checks it under the commit lock; the status only reports.
package quota

import (
	"fmt"
	"iter"
	"maps"
	"math"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/json"

	"rise.dev/rise/modules/apiserver/internal/registry"
	"rise.dev/rise/modules/apiserver/internal/store"
)

// Collection stores the ResourceQuotas.
const Collection = "resourcequotas"

// Quota is what the catalog keeps of a ResourceQuota. Any write but one of the status makes a new value.
type Quota struct {
	Namespace, Name string

	hard corev1.ResourceList
	// limits has the entries of hard that count objects, in the order of their names.
	limits map[schema.GroupResource][]limit
}

type limit struct {
	name corev1.ResourceName
	most int64
}

// Index is the Index hook of ResourceQuota.
func Index(body []byte, _ any) any {
	var stored corev1.ResourceQuota
	if json.Unmarshal(body, &stored) != nil {
		return nil // it was valid when stored
	}
	quota := &Quota{Namespace: stored.Namespace, Name: stored.Name, hard: stored.Spec.Hard, limits: map[schema.GroupResource][]limit{}}
	// Kubernetes' quota scopes select only Pods and volume claims.
	if selector := stored.Spec.ScopeSelector; len(stored.Spec.Scopes) > 0 || selector != nil && len(selector.MatchExpressions) > 0 {
		return quota
	}
	for _, name := range slices.Sorted(maps.Keys(quota.hard)) {
		if counted, ok := countedBy(name); ok {
			quota.limits[counted] = append(quota.limits[counted], limit{name, wholePart(quota.hard[name])})
		}
	}
	return quota
}

// countedBy returns the stored resource whose objects a name in spec.hard counts.
func countedBy(name corev1.ResourceName) (schema.GroupResource, bool) {
	switch name {
	case corev1.ResourceConfigMaps, corev1.ResourceSecrets, corev1.ResourceQuotas:
		return corev1.Resource(string(name)), true
	case "count/events.events.k8s.io":
		return corev1.Resource("events"), true
	default:
		counted, ok := strings.CutPrefix(string(name), "count/")
		return schema.ParseGroupResource(counted), ok
	}
}

func wholePart(quantity resource.Quantity) int64 {
	return int64(min(quantity.AsApproximateFloat64(), math.MaxInt64/2))
}

// All yields every quota, with the key of its ResourceQuota.
func All(catalog *registry.Catalog) iter.Seq2[store.Key, *Quota] {
	return registry.Indexed[*Quota](catalog, Collection+"/")
}

func in(catalog *registry.Catalog, namespace string) iter.Seq2[store.Key, *Quota] {
	return registry.Indexed[*Quota](catalog, store.NewKey(Collection, namespace, ""))
}

// Tightest is Pipeline.Quota: the lowest limit on a kind's objects in a namespace, or nil.
func Tightest(catalog *registry.Catalog, kind *registry.Kind, namespace string) *registry.Quota {
	var tightest *registry.Quota
	for _, quota := range in(catalog, namespace) {
		for _, limit := range quota.limits[kind.Resource()] {
			if tightest == nil {
				tightest = &registry.Quota{Limit: limit.most, Exceeded: func(used int64) error { return exceeded(catalog, kind, namespace, used) }}
			}
			tightest.Limit = min(tightest.Limit, limit.most)
		}
	}
	return tightest
}

// exceeded names the first quota that has no room for one more, as Kubernetes does.
func exceeded(catalog *registry.Catalog, kind *registry.Kind, namespace string, used int64) error {
	for _, quota := range in(catalog, namespace) {
		var requested, taken, limited []string
		for _, limit := range quota.limits[kind.Resource()] {
			if hard := quota.hard[limit.name]; used >= limit.most {
				requested = append(requested, fmt.Sprintf("%s=1", limit.name))
				taken = append(taken, fmt.Sprintf("%s=%s", limit.name, asQuantity(used)))
				limited = append(limited, fmt.Sprintf("%s=%s", limit.name, &hard))
			}
		}
		if len(requested) > 0 {
			return fmt.Errorf("exceeded quota: %s, requested: %s, used: %s, limited: %s",
				quota.Name, strings.Join(requested, ","), strings.Join(taken, ","), strings.Join(limited, ","))
		}
	}
	return store.OverQuota
}

func asQuantity(count int64) *resource.Quantity {
	return resource.NewQuantity(count, resource.DecimalSI)
}
