package apiserver

import (
	"context"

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
	sweeper.Run(ctx)
}
