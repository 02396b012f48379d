package store

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"

	"rise.dev/rise/modules/apiserver/internal/store/internal/queries"
)

// follower is the replica's place in the log.
type follower struct {
	empty        Index
	indexedKinds []string
	sink         Sink
	// behind wakes the loop that reads the log.
	behind chan struct{}
	// turn is a lock that a caller can stop waiting for. It guards position, the sink and stores to Store.state.
	turn     chan struct{}
	position Revision
}

// Follow loads the objects of the indexed kinds into empty, then keeps that index and sink up to date.
func (s *Store) Follow(ctx context.Context, empty Index, indexedKinds []string, sink Sink) error {
	s.following.empty, s.following.indexedKinds, s.following.sink = empty, indexedKinds, sink
	if err := s.reload(ctx); err != nil {
		return fmt.Errorf("loading the index: %w", err)
	}
	s.loops.Go(s.followLog)
	s.loops.Go(s.listen)
	s.loops.Go(s.serveCommits)
	return nil
}

// State returns the latest index that this replica has. The database may be ahead of it.
func (s *Store) State() State { return *s.state.Load() }

// StateAt returns a State of this epoch or a later one, reading the log if it has to.
func (s *Store) StateAt(ctx context.Context, epoch Revision) (State, error) {
	if s.State().Epoch < epoch {
		if err := s.CatchUp(ctx, epoch); err != nil {
			return State{}, err
		}
	}
	return s.State(), nil
}

// CatchUp returns once the index and the sink have every change up to revision, or all that there are.
func (s *Store) CatchUp(ctx context.Context, revision Revision) error {
	select {
	case s.following.turn <- struct{}{}:
		defer func() { <-s.following.turn }()
	case <-ctx.Done():
		return ctx.Err()
	}
	// A caller that goes away must not cancel a read that others wait behind.
	ctx, cancel := context.WithTimeout(s.lifetime, statementTimeout)
	defer cancel()
	for s.following.position < revision {
		rows, err := s.core.ChangesAfter(ctx, queries.ChangesAfterParams{
			After: int64(s.following.position), MaxRows: chunkRows, MaxBytes: chunkBytes,
		})
		if err = readError(err); errors.Is(err, ErrExpired) {
			s.options.Logger.Warn("the log has moved past this replica; reloading", "position", s.following.position)
			return s.reload(ctx)
		}
		if err != nil || len(rows) == 0 {
			return err
		}
		changes := make([]*Change, len(rows))
		for i, row := range rows {
			changes[i] = changeOf(row)
		}
		s.publish(changes)
	}
	return nil
}

func (s *Store) catchUpFully(ctx context.Context) error {
	head, err := s.core.HeadGet(ctx)
	if err != nil {
		return readError(err)
	}
	return s.CatchUp(ctx, Revision(head.Revision))
}

// reload builds the index afresh from one snapshot.
func (s *Store) reload(ctx context.Context) error {
	head, err := s.Head(ctx)
	if err != nil {
		return err
	}
	index := s.following.empty
	for _, kind := range s.following.indexedKinds {
		for records, err := range s.Scan(ctx, Query{Prefix: Key(kind + "/"), At: head.Revision}) {
			if err != nil {
				return err
			}
			changes := make([]*Change, len(records))
			for i := range records {
				changes[i] = &Change{Revision: records[i].Revision, Key: records[i].Key, After: &records[i]}
			}
			index = index.With(changes...)
		}
	}
	s.state.Store(&State{Index: index, Epoch: head.Epoch})
	s.following.position = head.Revision
	s.following.sink.Reset(head.Revision)
	return nil
}

// publish applies the changes that follow the position.
func (s *Store) publish(changes []*Change) {
	state := s.State()
	for _, change := range changes {
		if change.Audience != nil {
			state = State{Index: state.Index.With(change), Epoch: change.Revision}
		}
		change.Index = state.Index
	}
	s.state.Store(&state)
	s.following.position = changes[len(changes)-1].Revision
	s.following.sink.Publish(changes)
}

// publishOwn spares reading back what this replica has just committed, if no other's commit came first.
func (s *Store) publishOwn(changes []*Change) {
	if len(changes) == 0 {
		return
	}
	select {
	case s.following.turn <- struct{}{}:
		defer func() { <-s.following.turn }()
		if changes[0].Revision == s.following.position+1 {
			s.publish(changes)
			return
		}
	default:
	}
	signal(s.following.behind)
}

func (s *Store) followLog() {
	poll := time.NewTicker(s.options.PollInterval)
	defer poll.Stop()
	for {
		var polled bool
		select {
		case <-s.following.behind:
		case <-poll.C:
			polled = true
		case <-s.lifetime.Done():
			return
		}
		if err := s.followOnce(polled); err != nil && s.lifetime.Err() == nil {
			s.options.Logger.Error("reading the change log failed", "error", err)
		}
	}
}

func (s *Store) followOnce(polled bool) error {
	ctx, cancel := context.WithTimeout(s.lifetime, statementTimeout)
	defer cancel()
	if polled {
		// Behind a pooler, or after a restore in place, the database changes under open connections.
		if err := s.core.HeadCheckIncarnation(ctx); err != nil {
			return readError(err)
		}
	}
	return s.catchUpFully(ctx)
}

// listen wakes the follower when another replica commits. It only saves time: polling finds the same.
func (s *Store) listen() {
	for {
		if err := s.listenOnce(); s.lifetime.Err() == nil {
			s.options.Logger.Warn("listening for commits failed; polling meanwhile", "error", err)
		}
		select {
		case <-time.After(s.options.PollInterval):
		case <-s.lifetime.Done():
			return
		}
	}
}

func (s *Store) listenOnce() error {
	conn, err := pgx.ConnectConfig(s.lifetime, s.corePool.Config().ConnConfig)
	if err != nil {
		return err
	}
	defer conn.Close(s.lifetime)
	if _, err := conn.Exec(s.lifetime, "LISTEN rise_commits"); err != nil {
		return err
	}
	signal(s.following.behind)
	for {
		notification, err := conn.WaitForNotification(s.lifetime)
		if err != nil {
			return err
		}
		if notification.Payload != s.id {
			signal(s.following.behind)
		}
	}
}
