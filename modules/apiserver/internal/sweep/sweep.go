// Package sweep does the API server's background work: cascades, owner references, clean-up after
// definitions, expiry, trimming, term rebuilds, quota status and storage migrations.
//
// One replica at a time leads. It reads the change log only to learn where to look (follow.go),
// and each look is a task that reads the current state (queue.go). Every write is conditional
// on the revision that was read, so two leaders that overlap only repeat each other.
package sweep

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"rise.dev/rise/modules/apiserver/internal/pipeline"
	"rise.dev/rise/modules/apiserver/internal/store"
)

const (
	leaseName = "sweeper"
	// leaseDuration is how long sweeps pause when a leader dies without releasing the lease.
	leaseDuration = 5 * time.Second
	renewEvery    = time.Second
	askEvery      = 200 * time.Millisecond
)

// Sweeper runs the sweeps of one replica.
type Sweeper struct {
	Pipeline  *pipeline.Pipeline
	Retention store.Retention
	Logger    *slog.Logger
	// Audit, if set, is told of each object that a cascade, a definition's clean-up or the garbage
	// collector has deleted. Calls are concurrent, and the sweep waits for them.
	Audit func(context.Context, Deletion)
}

// Deletion is one delete that the server made on its own.
type Deletion struct {
	// Object is as it was just before. Finalizers may still hold it.
	Object *pipeline.Stored
	Reason Reason
	// Cause names the parent, the definition or the owner whose deletion led to this one.
	Cause Cause
}

// Reason says which sweep deleted an object.
type Reason string

// The reasons.
const (
	ParentDeleted     Reason = "ParentDeleted"
	DefinitionDeleted Reason = "DefinitionDeleted"
	OwnerDeleted      Reason = "OwnerDeleted"
)

// Cause identifies an object that may be gone. Of one that no reference names, only the UID may be known.
type Cause struct {
	APIVersion, Kind, Name, UID string
}

// Run sweeps whenever this replica holds the lease, until ctx ends.
func (s *Sweeper) Run(ctx context.Context) {
	for ctx.Err() == nil {
		// While the database is away, the store reports it.
		if held, _ := s.takeLease(ctx); held {
			s.lead(ctx)
		}
		select {
		case <-time.After(askEvery):
		case <-ctx.Done():
		}
	}
	release, cancel := context.WithTimeout(context.WithoutCancel(ctx), renewEvery)
	defer cancel()
	if err := s.Pipeline.Store.ReleaseLease(release, leaseName); err != nil {
		s.Logger.Warn("the sweeper's lease could not be released, and will run out", "error", err)
	}
}

// takeLease is not cut short when ctx ends, since its statement could then land after the release.
func (s *Sweeper) takeLease(ctx context.Context) (bool, error) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), leaseDuration/2)
	defer cancel()
	return s.Pipeline.Store.TakeLease(ctx, leaseName, leaseDuration)
}

// lead sweeps until the lease is lost or ctx ends.
func (s *Sweeper) lead(ctx context.Context) {
	ctx, resign := context.WithCancel(ctx)
	lapse := time.AfterFunc(leaseDuration, resign)
	defer lapse.Stop()

	var sweeping sync.WaitGroup
	sweeping.Go(func() { newLeader(s).run(ctx) })
	for ctx.Err() == nil {
		select {
		case <-time.After(renewEvery):
		case <-ctx.Done():
			continue
		}
		switch held, err := s.takeLease(ctx); {
		case held:
			lapse.Reset(leaseDuration)
		case err == nil:
			resign()
		}
	}
	resign()
	sweeping.Wait()
}
