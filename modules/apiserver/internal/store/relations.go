package store

import (
	"context"
	"errors"
	"iter"
	"time"

	"github.com/jackc/pgx/v5"

	"rise.dev/rise/modules/apiserver/internal/store/internal/queries"
)

// The lookups in this file read the current state a page at a time. They are not snapshots.
const lookupRows = 500

// paged yields the rows of successive pages; fetch gets the previous page's last row, or a zero one.
func paged[Row, Item any](fetch func(last Row) ([]Row, error), convert func(Row) Item) iter.Seq2[Item, error] {
	return func(yield func(Item, error) bool) {
		var last Row
		for {
			rows, err := fetch(last)
			if err != nil {
				var none Item
				yield(none, readError(err))
				return
			}
			for _, last = range rows {
				if !yield(convert(last), nil) {
					return
				}
			}
			if len(rows) < lookupRows {
				return
			}
		}
	}
}

// KeyOf finds an object by UID. The key is empty if there is none.
func (s *Store) KeyOf(ctx context.Context, uid ID) (Key, error) {
	key, err := s.bulk.ObjectsKeyByUID(ctx, uid)
	if errors.Is(err, pgx.ErrNoRows) {
		return "", nil
	}
	return Key(key), readError(err)
}

// Children yields the keys of an object's children.
func (s *Store) Children(ctx context.Context, parent ID) iter.Seq2[Key, error] {
	return paged(func(last string) ([]string, error) {
		return s.bulk.ObjectsChildren(ctx, queries.ObjectsChildrenParams{Parent: parent, After: last, MaxRows: lookupRows})
	}, func(key string) Key { return Key(key) })
}

// ChildCollections lists the collections in which an object has children.
func (s *Store) ChildCollections(ctx context.Context, parent ID) ([]string, error) {
	collections, err := s.bulk.SweepsChildCollections(ctx, parent)
	return collections, readError(err)
}

// Stamp is what a Record says about its body.
type Stamp struct {
	Key     Key
	Version string
	Shape   int64
}

// Stamps yields the stamps of the objects whose keys have a prefix, which ends in "/".
func (s *Store) Stamps(ctx context.Context, prefix Key) iter.Seq2[Stamp, error] {
	return paged(func(last queries.SweepsStampsRow) ([]queries.SweepsStampsRow, error) {
		return s.bulk.SweepsStamps(ctx, queries.SweepsStampsParams{Prefix: string(prefix), After: max(last.Key, string(prefix)), MaxRows: lookupRows})
	}, func(row queries.SweepsStampsRow) Stamp { return Stamp{Key(row.Key), row.Version, row.Shape} })
}

// Any reports whether some object's key has a prefix, which ends in "/".
func (s *Store) Any(ctx context.Context, prefix Key) (bool, error) {
	found, err := s.bulk.SweepsAnyWithPrefix(ctx, string(prefix))
	return found, readError(err)
}

// Terminating yields the keys of the objects that are being deleted, oldest deletion first.
func (s *Store) Terminating(ctx context.Context) iter.Seq2[Key, error] {
	return paged(func(last queries.ObjectsTerminatingRow) ([]queries.ObjectsTerminatingRow, error) {
		return s.bulk.ObjectsTerminating(ctx, queries.ObjectsTerminatingParams{AfterTime: last.DeletedAt, After: last.Key, MaxRows: lookupRows})
	}, func(row queries.ObjectsTerminatingRow) Key { return Key(row.Key) })
}

// Expired returns some of the objects whose time has run out, with the revisions at which it had.
func (s *Store) Expired(ctx context.Context) (map[Key]Revision, error) {
	rows, err := s.bulk.ObjectsExpired(ctx, lookupRows)
	expired := make(map[Key]Revision, len(rows))
	for _, row := range rows {
		expired[Key(row.Key)] = Revision(row.Revision)
	}
	return expired, readError(err)
}

// Dependent is an object that names an owner.
type Dependent struct {
	Key      Key
	Blocking bool
}

// Dependents yields the objects that name this owner.
func (s *Store) Dependents(ctx context.Context, owner ID) iter.Seq2[Dependent, error] {
	return paged(func(last queries.OwnersDependentsRow) ([]queries.OwnersDependentsRow, error) {
		return s.bulk.OwnersDependents(ctx, queries.OwnersDependentsParams{Owner: owner, After: last.Dependent, MaxRows: lookupRows})
	}, func(row queries.OwnersDependentsRow) Dependent { return Dependent{Key(row.Dependent), row.Blocking} })
}

// Blocked reports whether another object blocks the deletion of its owner.
func (s *Store) Blocked(ctx context.Context, owner *Record) (bool, error) {
	blocked, err := s.bulk.OwnersBlocked(ctx, queries.OwnersBlockedParams{Owner: owner.UID, OwnKey: string(owner.Key)})
	return blocked, readError(err)
}

// Doubt says that an owner was removed, or was named from where it may not be, at a revision.
type Doubt struct {
	Owner    ID
	Revision Revision
	// Key is the object that changed then, and Removed says that it was the owner. Both are zero once the log has lost the change.
	Key     Key
	Removed bool
}

// DoubtfulOwners yields the unsettled doubts that were raised after one, or all after a zero one, oldest first.
func (s *Store) DoubtfulOwners(ctx context.Context, after Doubt) iter.Seq2[Doubt, error] {
	return paged(func(last queries.OwnersDoubtfulRow) ([]queries.OwnersDoubtfulRow, error) {
		if last.Revision == 0 {
			last.Revision, last.Owner = int64(after.Revision), after.Owner
		}
		return s.bulk.OwnersDoubtful(ctx, queries.OwnersDoubtfulParams{AfterRevision: last.Revision, AfterOwner: last.Owner, MaxRows: lookupRows})
	}, func(row queries.OwnersDoubtfulRow) Doubt {
		return Doubt{row.Owner, Revision(row.Revision), Key(row.Key), row.Removed}
	})
}

// Settle drops a doubt whose dependents have all been seen to, unless it has been raised again since.
func (s *Store) Settle(ctx context.Context, doubt Doubt) error {
	return readError(s.bulk.OwnersSettle(ctx, queries.OwnersSettleParams{Owner: doubt.Owner, Revision: int64(doubt.Revision)}))
}

// TakeLease takes or renews a lease for this replica, and says whether it holds it.
func (s *Store) TakeLease(ctx context.Context, name string, duration time.Duration) (bool, error) {
	taken, err := s.core.LeaseTake(ctx, queries.LeaseTakeParams{Name: name, Holder: s.id, Seconds: duration.Seconds()})
	return taken > 0, readError(err)
}

// ReleaseLease lets another replica take the lease at once.
func (s *Store) ReleaseLease(ctx context.Context, name string) error {
	return readError(s.core.LeaseRelease(ctx, queries.LeaseReleaseParams{Name: name, Holder: s.id}))
}
