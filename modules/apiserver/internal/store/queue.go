package store

import (
	"slices"
	"sync"
)

// A batch stops growing once it is past either limit.
const (
	maxBatchWrites = 256
	maxBatchBytes  = 4 << 20
	// A term or an owner holds the lock about as long as this many bytes of a body.
	sideRowBytes = 512
)

// commitQueue holds the waiting units, in one lane for each tenant.
type commitQueue struct {
	ready chan struct{}

	mutex  sync.Mutex
	lanes  map[string][]*pendingUnit
	turns  []string // the lanes that are not empty, next one first
	closed bool
}

func (q *commitQueue) push(unit *pendingUnit) bool {
	q.mutex.Lock()
	defer q.mutex.Unlock()
	if q.closed {
		return false
	}
	if q.lanes == nil {
		q.lanes = map[string][]*pendingUnit{}
	}
	if len(q.lanes[unit.Lane]) == 0 {
		q.turns = append(q.turns, unit.Lane)
	}
	q.lanes[unit.Lane] = append(q.lanes[unit.Lane], unit)
	signal(q.ready)
	return true
}

// take removes a batch, one unit from each lane in turn. Its units are independent in the way
// that rise.commit_batch needs; the others keep their places for a later batch.
func (q *commitQueue) take() []*pendingUnit {
	q.mutex.Lock()
	defer q.mutex.Unlock()
	batch := batchBuilder{used: map[any]struct{}{}}
	var deferred []*pendingUnit
	for len(q.turns) > 0 && !batch.full && len(deferred) < maxBatchWrites {
		lane := q.turns[0]
		q.turns = q.turns[1:]
		unit := q.lanes[lane][0]
		q.lanes[lane][0] = nil
		if q.lanes[lane] = q.lanes[lane][1:]; len(q.lanes[lane]) > 0 {
			q.turns = append(q.turns, lane)
		} else {
			delete(q.lanes, lane)
		}
		if !batch.add(unit) {
			deferred = append(deferred, unit)
		}
	}
	// Deferred units go to the very front, so that one which must come alone cannot starve.
	for _, unit := range slices.Backward(deferred) {
		q.turns = slices.Insert(slices.DeleteFunc(q.turns, func(lane string) bool { return lane == unit.Lane }), 0, unit.Lane)
		q.lanes[unit.Lane] = slices.Insert(q.lanes[unit.Lane], 0, unit)
	}
	if batch.last != nil {
		return append(batch.units, batch.last)
	}
	return batch.units
}

// close refuses further units and returns those that were waiting.
func (q *commitQueue) close() []*pendingUnit {
	q.mutex.Lock()
	defer q.mutex.Unlock()
	q.closed = true
	var left []*pendingUnit
	for _, lane := range q.lanes {
		left = append(left, lane...)
	}
	return left
}

type batchBuilder struct {
	units []*pendingUnit
	// last is the one unit that advances the epoch. No other was decided with its change in view.
	last          *pendingUnit
	used          map[any]struct{}
	writes, bytes int
	full          bool
}

func (b *batchBuilder) add(unit *pendingUnit) bool {
	var needs []any
	var guarded, indexed bool
	size := 0
	for _, write := range unit.Writes {
		subject := write.subject()
		needs = append(needs, subject.Key, [5]byte(subject.UID[:]))
		for _, claim := range write.Claims {
			needs = append(needs, claim)
		}
		guarded = guarded || write.Guard != Guard{}
		indexed = indexed || write.Audience != nil && !unit.DryRun
		size += len(subject.Body) + sideRowBytes*(len(write.Terms)+len(write.Owners))
	}
	taken := func(need any) bool { _, ok := b.used[need]; return ok }
	if guarded && b.writes > 0 || indexed && b.last != nil || slices.ContainsFunc(needs, taken) {
		return false
	}

	for _, need := range needs {
		b.used[need] = struct{}{}
	}
	if indexed {
		b.last = unit
	} else {
		b.units = append(b.units, unit)
	}
	b.writes += len(unit.Writes)
	b.bytes += size
	b.full = guarded || b.writes >= maxBatchWrites || b.bytes >= maxBatchBytes
	return true
}
