// Package watch fans the change log out to watchers.
//
// A Hub keeps the latest changes in a ring that is bounded in bytes, and tells
// only the watchers of a change's kind and namespace about it. A watcher that
// is behind the ring reads the log instead, and one behind the log gets
// store.ErrExpired. None skips a change silently.
package watch

import (
	"context"
	"slices"
	"sync"

	"rise.dev/rise/modules/apiserver/internal/store"
)

// Log reads past changes. A *store.Store is one.
type Log interface {
	Changes(ctx context.Context, prefix store.Key, after, until store.Revision) ([]*store.Change, error)
	FirstAffecting(ctx context.Context, interests []string, after, until store.Revision) (*store.Change, error)
}

// Hub is the store.Sink of one replica.
type Hub struct {
	log      Log
	maxBytes int

	mutex sync.Mutex
	// ring holds the changes up to and including position, without gaps.
	ring      []*Event
	ringBytes int
	position  store.Revision
	// byRange is keyed by "kind/" and "kind/namespace/", and byInterest by audience topic.
	byRange, byInterest subscribers
}

type subscribers map[string]map[*Watcher]struct{}

func (s subscribers) add(topic string, w *Watcher) {
	if s[topic] == nil {
		s[topic] = map[*Watcher]struct{}{}
	}
	s[topic][w] = struct{}{}
}

func (s subscribers) remove(topic string, w *Watcher) {
	if delete(s[topic], w); len(s[topic]) == 0 {
		delete(s, topic)
	}
}

// NewHub makes a hub whose ring holds about maxBytes.
func NewHub(log Log, maxBytes int) *Hub {
	return &Hub{log: log, maxBytes: maxBytes, byRange: subscribers{}, byInterest: subscribers{}}
}

// Publish implements store.Sink.
func (h *Hub) Publish(changes []*store.Change) {
	h.mutex.Lock()
	defer h.mutex.Unlock()
	for _, change := range changes {
		h.ring = append(h.ring, &Event{Change: change})
		h.ringBytes += change.Size()
		h.position = change.Revision

		for _, topic := range rangeTopics(change.Key) {
			for w := range h.byRange[topic] {
				w.offer(change.Revision)
			}
		}
		for _, topic := range change.Audience {
			for w := range h.byInterest[topic] {
				w.offer(change.Revision)
			}
		}
	}
	// The newest batch always stays, so that watchers who keep up never go to the log.
	for h.ringBytes > h.maxBytes && len(h.ring) > len(changes) {
		h.ringBytes -= h.ring[0].Size()
		h.ring[0] = nil
		h.ring = h.ring[1:]
	}
}

// Reset implements store.Sink. Every watcher goes to the log, which knows whether it can go on.
func (h *Hub) Reset(at store.Revision) {
	h.mutex.Lock()
	defer h.mutex.Unlock()
	h.ring, h.ringBytes, h.position = nil, 0, at
	for _, watchers := range h.byRange {
		for w := range watchers {
			w.fallBehind()
		}
	}
}

// beforeRing is the last revision that the ring does not hold.
func (h *Hub) beforeRing() store.Revision { return h.position - store.Revision(len(h.ring)) }

func rangeTopics(key store.Key) [2]string {
	kind, namespace, _ := key.Split()
	return [2]string{string(key[:len(kind)+1]), string(key[:len(kind)+len(namespace)+2])}
}

// Event is a change, with a place for what its watchers would otherwise each work out.
type Event struct {
	*store.Change

	mutex sync.Mutex
	memos []*memo
}

type memo struct {
	key   any
	once  sync.Once
	value any
	err   error
}

// Memo returns what compute returned when it was first called for this event and key.
func Memo[T any](event *Event, key any, compute func() (T, error)) (T, error) {
	event.mutex.Lock()
	at := slices.IndexFunc(event.memos, func(m *memo) bool { return m.key == key })
	if at < 0 {
		at = len(event.memos)
		event.memos = append(event.memos, &memo{key: key})
	}
	found := event.memos[at]
	event.mutex.Unlock()

	found.once.Do(func() { found.value, found.err = compute() })
	if found.err != nil {
		// The failure may be the first watcher's own, such as its cancellation, or may have passed.
		return compute()
	}
	value, _ := found.value.(T)
	return value, nil
}
