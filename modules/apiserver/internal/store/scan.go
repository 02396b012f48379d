package store

import (
	"cmp"
	"context"
	"iter"
	"strings"
	"sync"

	"rise.dev/rise/modules/apiserver/internal/store/internal/queries"
)

// A scan reads in chunks and holds no connection in between, so a slow client costs only two chunks of memory.
const (
	chunkRows  = 1000
	chunkBytes = 2 << 20
	// maxCounted bounds the work of Count.
	maxCounted = 10_000
)

// Query selects objects of one kind as they were at one revision.
type Query struct {
	// Prefix is what the keys start with: at least "kind/", and ending in an ASCII character.
	Prefix Key
	// Exact says that Prefix is a whole key, and the only one wanted.
	Exact bool
	// After skips the keys up to and including this one.
	After Key
	At    Revision
	// An object must have each of AllTerms and, if AnyTerms is not empty, one of those. None has two of AnyTerms.
	AllTerms, AnyTerms []ID
	// Expect is how many records the caller will probably take. Zero means all.
	Expect int
}

func (q Query) bounds() (first, before string) {
	const least = "\x01" // text cannot hold NUL, so appending this gives the very next key
	first = string(max(q.Prefix, q.After+least))
	if q.Exact {
		return first, string(q.Prefix + least)
	}
	last := len(q.Prefix) - 1
	return first, string(q.Prefix[:last]) + string(rune(q.Prefix[last]+1))
}

// Scan yields the matching objects in key order, a chunk at a time. It ends with ErrExpired if
// the revision leaves the log before the scan is done.
func (s *Store) Scan(ctx context.Context, query Query) iter.Seq2[[]Record, error] {
	return func(yield func([]Record, error) bool) {
		if !query.Prefix.Storable() || !query.After.Storable() {
			return
		}
		if err := s.chooseDrivingTerm(ctx, &query); err != nil {
			yield(nil, err)
			return
		}
		current := s.chunk(ctx, query, min(cmp.Or(query.Expect, chunkRows), chunkRows))
		for current.err == nil && len(current.records) > 0 {
			query.After = current.records[len(current.records)-1].Key
			// Doubling reaches the end of a filtered page soon; large objects shrink the chunk to what fitted.
			rows := min(2*len(current.records), chunkRows)
			next := sync.OnceValue(func() chunk { return s.chunk(ctx, query, rows) })
			if current.more && query.Expect == 0 {
				go next() // the database works on it while the caller sends this one
			}
			if !yield(current.records, nil) || !current.more {
				return
			}
			current = next()
		}
		if current.err != nil {
			yield(nil, current.err)
		}
	}
}

type chunk struct {
	records []Record
	more    bool
	err     error
}

// chooseDrivingTerm picks the term whose index entries the scan walks.
func (s *Store) chooseDrivingTerm(ctx context.Context, query *Query) error {
	switch {
	case len(query.AnyTerms) > 0 || len(query.AllTerms) == 0:
	case len(query.AllTerms) == 1:
		query.AnyTerms = query.AllTerms
	default:
		first, before := query.bounds()
		rarest, err := s.bulk.TermsRarest(ctx, queries.TermsRarestParams{Terms: query.AllTerms, First: first, Before: before})
		if err != nil {
			return readError(err)
		}
		query.AnyTerms = []ID{rarest}
	}
	return nil
}

func (s *Store) chunk(ctx context.Context, query Query, maxRows int) chunk {
	var records []Record
	var err error
	first, before := query.bounds()
	kind, at, limit := query.Prefix.Kind(), int64(query.At), int32(maxRows)
	size := 0
	add := func(row queries.ObjectsPageRow) {
		size += len(row.Body)
		records = append(records, Record{Key: Key(row.Key), Revision: Revision(row.Revision), Version: row.Version, Shape: row.Shape, Body: row.Body})
	}
	if len(query.AnyTerms) == 0 {
		var rows []queries.ObjectsPageRow
		rows, err = s.bulk.ObjectsPage(ctx, queries.ObjectsPageParams{
			Kind: kind, First: first, Before: before, At: at, MaxRows: limit, MaxBytes: chunkBytes,
		})
		records = make([]Record, 0, len(rows))
		for _, row := range rows {
			add(row)
		}
	} else {
		var rows []queries.ObjectsPageByTermsRow
		rows, err = s.bulk.ObjectsPageByTerms(ctx, queries.ObjectsPageByTermsParams{
			Kind: kind, First: first, Before: before, At: at, MaxRows: limit, MaxBytes: chunkBytes,
			AnyTerms: query.AnyTerms, AllTerms: append([]ID{}, query.AllTerms...),
		})
		for _, row := range rows {
			add(queries.ObjectsPageRow(row))
		}
	}
	return chunk{records, len(records) == maxRows || size >= chunkBytes, readError(err)}
}

// Count says how many objects the query's range holds, whatever their terms. It gives up,
// returning false, where there are more than 10,000.
func (s *Store) Count(ctx context.Context, query Query) (count int64, complete bool, err error) {
	first, before := query.bounds()
	row, err := s.bulk.ObjectsCount(ctx, queries.ObjectsCountParams{
		Kind: query.Prefix.Kind(), First: first, Before: before, At: int64(query.At), MaxRows: maxCounted,
	})
	return row.Total, row.Complete, readError(err)
}

// TermsCompleteSince returns the revision from which every object of the kind has the field
// terms of this layout, or zero if that has not been recorded.
func (s *Store) TermsCompleteSince(ctx context.Context, kind, layout string) (Revision, error) {
	since, err := s.bulk.TermLayoutsGet(ctx, queries.TermLayoutsGetParams{Kind: kind, Layout: layout})
	if len(since) == 0 {
		return 0, readError(err)
	}
	return Revision(since[0]), nil
}

// RecordTermsComplete notes that every object of the kind now has the field terms of this layout.
func (s *Store) RecordTermsComplete(ctx context.Context, kind, layout string) error {
	return readError(s.bulk.TermLayoutsSet(ctx, queries.TermLayoutsSetParams{Kind: kind, Layout: layout}))
}

// HasPrefix reports whether the key lies in the range that prefix selects.
func (k Key) HasPrefix(prefix Key) bool { return strings.HasPrefix(string(k), string(prefix)) }
