package store

import (
	"context"
	"time"

	"rise.dev/rise/modules/apiserver/internal/store/internal/queries"
)

func changeOf(row queries.ChangesAfterRow) *Change {
	change := &Change{Revision: Revision(row.Revision), Key: Key(row.Key), Audience: row.Audience}
	record := func(revision int64, version string, shape int64, body []byte) *Record {
		if body == nil {
			return nil
		}
		return &Record{Key: change.Key, Revision: Revision(revision), Version: version, Shape: shape, Body: body, UID: row.Uid, Parent: row.Parent}
	}
	change.Before = record(row.PrevRevision, row.PrevVersion, row.PrevShape, row.PrevBody)
	change.After = record(row.Revision, row.Version, row.Shape, row.Body)
	return change
}

// Changes returns the first changes in (after, until] to keys with the prefix. None means that there are no more.
func (s *Store) Changes(ctx context.Context, prefix Key, after, until Revision) ([]*Change, error) {
	if !prefix.Storable() {
		return nil, nil
	}
	rows, err := s.bulk.ChangesOfRange(ctx, queries.ChangesOfRangeParams{
		Kind: prefix.Kind(), Prefix: string(prefix), After: int64(after), Until: int64(until), MaxRows: chunkRows, MaxBytes: chunkBytes,
	})
	changes := make([]*Change, len(rows))
	for i, row := range rows {
		changes[i] = changeOf(queries.ChangesAfterRow(row))
	}
	return changes, readError(err)
}

// FirstAffecting returns the revision and audience of the first change in (after, until] whose
// audience has one of the interests, or nil.
func (s *Store) FirstAffecting(ctx context.Context, interests []string, after, until Revision) (*Change, error) {
	rows, err := s.bulk.ChangesFirstAffecting(ctx, queries.ChangesFirstAffectingParams{Interests: interests, After: int64(after), Until: int64(until)})
	if len(rows) == 0 {
		return nil, readError(err)
	}
	return &Change{Revision: Revision(rows[0].Revision), Audience: rows[0].Audience}, nil
}

// Retention limits the log. A change goes when it is past either limit.
type Retention struct {
	MaxAge   time.Duration
	MaxBytes int64
}

// Trim removes the oldest changes, in small steps so that commits go on.
func (s *Store) Trim(ctx context.Context, retention Retention) error {
	const step = 2000
	for {
		expired, err := s.bulk.ChangesExpire(ctx, queries.ChangesExpireParams{
			MaxSeconds: retention.MaxAge.Seconds(), MaxBytes: retention.MaxBytes, MaxChanges: step,
		})
		if err != nil {
			return readError(err)
		}
		deleted, err := s.bulk.ChangesDeleteExpired(ctx, step)
		if err != nil || !expired && deleted < step {
			return readError(err)
		}
	}
}
