package quota

import (
	"context"
	"iter"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"rise.dev/rise/modules/apiserver/internal/object"
	"rise.dev/rise/modules/apiserver/internal/pipeline"
	"rise.dev/rise/modules/apiserver/internal/registry"
	"rise.dev/rise/modules/apiserver/internal/store"
)

// counted yields the key prefix of each served kind that the quota limits, with those limits.
func (q *Quota) counted(catalog *registry.Catalog) iter.Seq2[store.Key, []limit] {
	return func(yield func(store.Key, []limit) bool) {
		for resource, limits := range q.limits {
			kind := catalog.Kinds.ByResource(resource)
			if kind == nil || kind.View != nil || !kind.Parent.IsScope() || catalog.Tree.Get(kind.Parent, q.Namespace) == nil {
				continue
			}
			if !yield(kind.Prefix(q.Namespace), limits) {
				return
			}
		}
	}
}

// Prefixes returns, in order, the key prefixes under which a creation or a removal may change the quota's status.
func (q *Quota) Prefixes(catalog *registry.Catalog) []store.Key {
	var prefixes []store.Key
	for prefix := range q.counted(catalog) {
		prefixes = append(prefixes, prefix)
	}
	slices.Sort(prefixes)
	return prefixes
}

// Status is what the quota reports, given how many children its scope has under each of its Prefixes.
func (q *Quota) Status(catalog *registry.Catalog, counts map[store.Key]int64) corev1.ResourceQuotaStatus {
	status := corev1.ResourceQuotaStatus{Hard: q.hard.DeepCopy(), Used: make(corev1.ResourceList, len(q.hard))}
	for name := range q.hard {
		status.Used[name] = *asQuantity(0)
	}
	for prefix, limits := range q.counted(catalog) {
		for _, limit := range limits {
			status.Used[limit.name] = *asQuantity(counts[prefix])
		}
	}
	return status
}

// Refresh counts, and stores the status of the ResourceQuota with this key if that has changed.
// It does nothing if there is none. pipeline.Outdated recognizes an error that calls for another try.
func Refresh(ctx context.Context, p *pipeline.Pipeline, key store.Key) error {
	stored, err := p.Load(ctx, key)
	if err != nil || stored == nil {
		return err
	}
	catalog, err := p.Catalog(ctx)
	if err != nil {
		return err
	}
	quota, readable := Index(stored.Record.Body, nil).(*Quota)
	if !readable {
		return nil
	}
	counts := map[store.Key]int64{}
	for prefix := range quota.counted(catalog) {
		if counts[prefix], err = p.Store.CountChildren(ctx, stored.Record.Parent, prefix); err != nil {
			return err
		}
	}
	return p.Edit(ctx, stored, store.Guard{}, func(obj *object.Object) error { return obj.SetField("status", quota.Status(catalog, counts)) })
}
