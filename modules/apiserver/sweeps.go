package apiserver

import (
	"context"

	"rise.dev/rise/modules/apiserver/internal/pipeline"
	"rise.dev/rise/modules/apiserver/internal/registry"
)

// sweepKinds are the kinds through which users ask for a sweep.
func sweepKinds() []*registry.Kind { return nil }

// runSweeps does the background work, whenever this replica holds the lease, until ctx ends.
func runSweeps(context.Context, *pipeline.Pipeline, Config) {}
