package sweep

import (
	"context"
	"slices"

	"rise.dev/rise/modules/apiserver/internal/quota"
	"rise.dev/rise/modules/apiserver/internal/registry"
	"rise.dev/rise/modules/apiserver/internal/store"
)

// noticeCount queues the quotas that count an object which has come or gone.
func (l *leader) noticeCount(catalog *registry.Catalog, kind *registry.Kind, key store.Key) {
	namespace, _, _ := kind.Identify(key)
	for quotaKey, limits := range registry.Indexed[*quota.Quota](catalog, store.NewKey(quota.Collection, namespace, "")) {
		if slices.ContainsFunc(limits.Prefixes(catalog), key.HasPrefix) {
			l.add(l.jobs.recount, quotaKey)
		}
	}
}

func (l *leader) recount(ctx context.Context, t task) error {
	return quota.Refresh(ctx, l.Pipeline, t.key)
}
