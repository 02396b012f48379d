package watch

import (
	"slices"

	"rise.dev/rise/modules/apiserver/internal/store"
)

// Feed reads the changes of every kind from the ring. Unlike a Watcher it never goes to the log:
// it says that it has missed some, and its reader looks at the current state. One goroutine uses it.
type Feed struct {
	// watcher is subscribed to each of the topics, only to be woken.
	watcher *Watcher
	topics  map[string]struct{}
	// position is the revision up to which everything has been returned.
	position store.Revision
}

// Feed starts after the last change that the hub has. Close it after use.
func (h *Hub) Feed() *Feed {
	h.mutex.Lock()
	defer h.mutex.Unlock()
	return &Feed{watcher: &Watcher{hub: h, ready: make(chan struct{}, 1)}, position: h.position}
}

// WakeOn sets the collections whose changes make the feed ready.
func (f *Feed) WakeOn(collections []string) {
	topics := make(map[string]struct{}, len(collections))
	for _, collection := range collections {
		topics[collection+"/"] = struct{}{}
	}
	w := f.watcher
	w.hub.mutex.Lock()
	defer w.hub.mutex.Unlock()
	for topic := range f.topics {
		if _, kept := topics[topic]; !kept {
			w.hub.byRange.remove(topic, w)
		}
	}
	for topic := range topics {
		w.hub.byRange.add(topic, w)
	}
	f.topics = topics
	w.wake() // an added collection may have changed already
}

// Close stops the wake-ups.
func (f *Feed) Close() { f.WakeOn(nil) }

// Ready receives when Next may have something to return.
func (f *Feed) Ready() <-chan struct{} { return f.watcher.ready }

// Next returns the changes since the last call, or says that some have left the ring.
func (f *Feed) Next() (events []*Event, missed bool) {
	w, h := f.watcher, f.watcher.hub
	h.mutex.Lock()
	defer h.mutex.Unlock()
	var unread store.Revision
	if missed = f.position < h.beforeRing() || f.position > h.position; !missed {
		unread = h.position - f.position
	}
	f.position, w.behind, w.offered = h.position, false, w.offered[:0]
	return slices.Clone(h.ring[len(h.ring)-int(unread):]), missed
}
