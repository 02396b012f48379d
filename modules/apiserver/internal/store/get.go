package store

import (
	"context"
)

const maxGetBatch = 256

type getRequest struct {
	key    Key
	record *Record
	head   Head
	err    error
	done   chan struct{}
}

// Get returns an object's current state, or nil if there is none, and the head at that moment.
// Gets that wait together share one query, which starts after each of them was called.
func (s *Store) Get(ctx context.Context, key Key) (*Record, Head, error) {
	if !key.Storable() {
		key = ""
	}
	request := &getRequest{key: key, done: make(chan struct{})}
	for queue := s.gets; ; queue = nil {
		select {
		case queue <- request:
		case <-request.done:
			return request.record, request.head, request.err
		case <-ctx.Done():
			return nil, Head{}, ctx.Err()
		case <-s.lifetime.Done():
			return nil, Head{}, ErrUnavailable
		}
	}
}

// Head returns the database's current position.
func (s *Store) Head(ctx context.Context) (Head, error) {
	_, head, err := s.Get(ctx, "")
	return head, err
}

func (s *Store) serveGets() {
	batch := make([]*getRequest, 0, maxGetBatch)
	for {
		select {
		case first := <-s.gets:
			batch = append(batch[:0], first)
		case <-s.lifetime.Done():
			return
		}
		for more := true; more && len(batch) < maxGetBatch; {
			select {
			case next := <-s.gets:
				batch = append(batch, next)
			default:
				more = false
			}
		}
		s.answerGets(batch)
		clear(batch)
	}
}

func (s *Store) answerGets(batch []*getRequest) {
	keys := make([]string, len(batch))
	for i, request := range batch {
		keys[i] = string(request.key)
	}
	ctx, cancel := context.WithTimeout(s.lifetime, statementTimeout)
	defer cancel()
	rows, err := s.core.ObjectsGet(ctx, keys)
	if err != nil {
		// The pooled connections may all predate a restart of the database.
		s.corePool.Reset()
		rows, err = s.core.ObjectsGet(ctx, keys)
	}

	var head Head
	found := make(map[Key]*Record, len(rows))
	for _, row := range rows {
		if row.Key == "" {
			head = Head{Revision: Revision(row.Revision), Epoch: Revision(row.Shape)}
			continue
		}
		found[Key(row.Key)] = &Record{
			Key: Key(row.Key), Revision: Revision(row.Revision), Version: row.Version, Shape: row.Shape,
			Body: row.Body, UID: row.Uid, Parent: row.Parent,
		}
	}
	for _, request := range batch {
		request.record, request.head, request.err = found[request.key], head, readError(err)
		close(request.done)
	}
}
