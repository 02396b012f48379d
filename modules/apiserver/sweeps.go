package apiserver

import (
	"context"

	"k8s.io/apimachinery/pkg/types"

	"rise.dev/rise/modules/apiserver/internal/audit"
	"rise.dev/rise/modules/apiserver/internal/kinds/migrations"
	"rise.dev/rise/modules/apiserver/internal/pipeline"
	"rise.dev/rise/modules/apiserver/internal/registry"
	"rise.dev/rise/modules/apiserver/internal/store"
	"rise.dev/rise/modules/apiserver/internal/sweep"
)

// sweepKinds are the kinds through which users ask for a sweep.
func sweepKinds() []*registry.Kind { return []*registry.Kind{migrations.Kind()} }

// runSweeps does the background work, whenever this replica holds the lease, until ctx ends.
func runSweeps(ctx context.Context, p *pipeline.Pipeline, config Config) {
	sweeper := &sweep.Sweeper{Pipeline: p, Logger: config.Logger, Retention: store.Retention{MaxAge: config.HistoryAge, MaxBytes: config.HistoryBytes}}
	sweeper.Audit = func(_ context.Context, deletion sweep.Deletion) {
		kind, obj := deletion.Object.Kind(), deletion.Object.Object
		p.Audit.Add(&audit.Record{
			Event: audit.Cascade, Subject: pipeline.SystemSubject, Verb: "delete", Outcome: audit.Succeeded,
			Object: audit.Object{Group: kind.Group, Resource: kind.Names.Plural, Namespace: obj.Namespace, Name: obj.Name, UID: obj.UID},
			Reason: string(deletion.Reason), Cause: types.UID(deletion.Cause.UID), Epoch: int64(p.Store.State().Epoch),
		})
	}
	sweeper.Run(ctx)
}
