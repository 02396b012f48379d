package store

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"slices"

	"github.com/jackc/pgx/v5"

	"rise.dev/rise/modules/apiserver/internal/store/internal/queries"
)

// optimisticAttempts is how often a batch may lose the race for the epoch before it takes the lock first.
const optimisticAttempts = 2

// Unit is a set of writes to distinct objects that commit together or not at all.
type Unit struct {
	Writes []*Write
	// Lane names the tenant. Batches take one unit from each lane in turn.
	Lane string
	// DryRun checks every precondition and stores nothing.
	DryRun bool
	// Epoch is that of the State which the unit was decided on.
	Epoch Revision
	// Recheck is called, just before the unit is sent, if the State has moved on. It may update the
	// writes' Audience and Quota. An error drops the unit and is returned by Commit. Every waiting
	// write waits for it, so it must be quick. Nil means that the unit depends on no index.
	Recheck func(State) error
}

type pendingUnit struct {
	*Unit
	abandoned func() error
	done      chan error
}

// Commit returns once the unit is durable, or with the reason that it is not: a Refusal,
// Recheck's error, ErrUnavailable or ErrUnknownOutcome. Cancelling ctx drops a unit that has not
// been sent yet.
func (s *Store) Commit(ctx context.Context, unit *Unit) error {
	for _, write := range unit.Writes {
		if key := write.subject().Key; !key.Storable() {
			return fmt.Errorf("the key %q cannot be stored", key)
		}
	}
	pending := &pendingUnit{Unit: unit, abandoned: ctx.Err, done: make(chan error, 1)}
	if !s.waiting.push(pending) {
		return ErrUnavailable
	}
	return <-pending.done
}

func (s *Store) serveCommits() {
	for {
		select {
		case <-s.waiting.ready:
			for batch := s.waiting.take(); len(batch) > 0; batch = s.waiting.take() {
				s.commitBatch(batch)
			}
		case <-s.lifetime.Done():
			failAll(s.waiting.close(), ErrUnavailable)
			return
		}
	}
}

func failAll(units []*pendingUnit, err error) {
	for _, unit := range units {
		unit.done <- err
	}
}

// attempt is one batch on its way to the database.
type attempt struct {
	units []*pendingUnit
	// outcomes has one entry for each write, or none if the epoch had moved on.
	outcomes []int64
}

func (s *Store) commitBatch(units []*pendingUnit) {
	ctx, cancel := context.WithTimeout(s.lifetime, statementTimeout)
	defer cancel()
	batch := &attempt{units: units}
	var err error
	for lost := 0; err == nil && len(batch.units) > 0 && len(batch.outcomes) == 0; lost++ {
		if lost >= optimisticAttempts {
			err = s.sendHoldingLock(ctx, batch)
			continue
		}
		if lost > 0 {
			err = s.catchUpFully(ctx)
		}
		if err == nil {
			err = s.send(ctx, s.core, batch)
		}
	}
	if err != nil {
		s.options.Logger.Error("a commit failed", "error", err)
		s.corePool.Reset()
		signal(s.following.behind)
		failAll(batch.units, err)
		return
	}
	s.settle(batch)
}

// send drops the units that no longer stand at the current State, and makes the one call.
func (s *Store) send(ctx context.Context, db *queries.Queries, batch *attempt) error {
	state := s.State()
	batch.units = slices.DeleteFunc(batch.units, func(unit *pendingUnit) bool {
		err := unit.abandoned()
		if err == nil && unit.Epoch != state.Epoch && unit.Recheck != nil {
			err = s.recheck(unit, state)
			unit.Epoch = state.Epoch
		}
		if err != nil {
			unit.done <- err
		}
		return err != nil
	})
	if len(batch.units) == 0 {
		return nil
	}
	params := batchParams(batch.units)
	params.DecidedAt, params.Sender = int64(state.Epoch), s.id
	var err error
	if batch.outcomes, err = db.HeadCommit(ctx, params); err != nil {
		return commitError(err)
	}
	return nil
}

// recheck keeps a panic in a request's own code to that request.
func (s *Store) recheck(unit *pendingUnit, state State) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			s.options.Logger.Error("the recheck of a write panicked", "cause", fmt.Sprint(cause), "stack", string(debug.Stack()))
			err = errors.New("the write could not be checked; the server's log has more")
		}
	}()
	return unit.Recheck(state)
}

// sendHoldingLock cannot lose the race, since nobody commits between its catching up and its call.
func (s *Store) sendHoldingLock(ctx context.Context, batch *attempt) error {
	tx, err := s.corePool.BeginTx(ctx, pgx.TxOptions{IsoLevel: pgx.Serializable})
	if err != nil {
		return readError(err)
	}
	defer tx.Rollback(ctx) //nolint:errcheck // after a failure the connection is dropped, which rolls back too
	db := s.core.WithTx(tx)
	if err := db.HeadLock(ctx); err != nil {
		return readError(err)
	}
	if err := s.catchUpFully(ctx); err != nil {
		return err
	}
	if err := s.send(ctx, db, batch); err != nil {
		return fmt.Errorf("%w: %s", ErrUnavailable, err.Error()) // without COMMIT the outcome is known
	}
	if err := tx.Commit(ctx); err != nil {
		return commitError(err)
	}
	return nil
}

// settle publishes what the batch changed, and then answers its callers.
func (s *Store) settle(batch *attempt) {
	var changes []*Change
	results := make([]error, len(batch.units))
	outcomes := batch.outcomes
	for i, unit := range batch.units {
		for _, write := range unit.Writes {
			outcome := outcomes[0]
			outcomes = outcomes[1:]
			switch {
			case outcome < 0 && results[i] == nil:
				results[i] = Refusal(outcome)
			case outcome > 0 && !write.Reindex:
				if write.After != nil {
					write.After.Revision = Revision(outcome)
				} else {
					write.RemovedAt = Revision(outcome)
				}
				changes = append(changes, &Change{
					Revision: Revision(outcome), Key: write.subject().Key,
					Before: write.Before, After: write.After, Audience: write.Audience,
				})
			}
		}
	}
	s.publishOwn(changes)
	for i, unit := range batch.units {
		unit.done <- results[i]
	}
}
