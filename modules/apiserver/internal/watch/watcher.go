package watch

import (
	"context"
	"slices"
	"strings"

	"rise.dev/rise/modules/apiserver/internal/store"
)

// Interrupted ends a watch at a change whose audience has one of the watcher's interests.
type Interrupted struct {
	Revision store.Revision
	Audience []string
	// Event is the change itself if it lies in the watcher's range, for a reader that goes on after it.
	Event *Event
}

func (*Interrupted) Error() string { return "a change invalidated the watch" }

// Watcher reads the changes to one range of keys. One goroutine uses it.
type Watcher struct {
	hub       *Hub
	prefix    store.Key
	topic     string
	interests []string
	ready     chan struct{}
	// interrupted is returned once the events before it have been.
	interrupted *Interrupted

	// The hub's mutex guards the rest.

	// position is the revision up to which everything has been returned.
	position store.Revision
	// offered lists the relevant revisions after position, unless behind is set.
	offered []store.Revision
	behind  bool
}

// Watch follows the keys with a prefix, starting after a revision. Close it after use.
func (h *Hub) Watch(prefix store.Key, interests []string, after store.Revision) *Watcher {
	w := &Watcher{hub: h, prefix: prefix, topic: prefix.Kind() + "/", interests: interests, position: after, ready: make(chan struct{}, 1)}
	if strings.Count(string(prefix), "/") > 1 {
		w.topic = rangeTopics(prefix)[1]
	}
	h.mutex.Lock()
	defer h.mutex.Unlock()
	h.byRange.add(w.topic, w)
	for _, interest := range interests {
		h.byInterest.add(interest, w)
	}
	w.fallBehind()
	return w
}

// Close stops the offers.
func (w *Watcher) Close() {
	w.hub.mutex.Lock()
	defer w.hub.mutex.Unlock()
	w.hub.byRange.remove(w.topic, w)
	for _, interest := range w.interests {
		w.hub.byInterest.remove(interest, w)
	}
}

// Ready receives when Next may have something to return.
func (w *Watcher) Ready() <-chan struct{} { return w.ready }

func (w *Watcher) wake() {
	select {
	case w.ready <- struct{}{}:
	default:
	}
}

func (w *Watcher) fallBehind() {
	w.behind, w.offered = true, nil
	w.wake()
}

func (w *Watcher) offer(revision store.Revision) {
	switch {
	case w.behind || revision <= w.position:
	case len(w.offered) == 0:
		w.offered = append(w.offered, revision)
		w.wake()
	case w.offered[0] <= w.hub.beforeRing():
		w.position = w.offered[0] - 1
		w.fallBehind()
	case w.offered[len(w.offered)-1] != revision:
		w.offered = append(w.offered, revision)
	}
}

// Next returns the events that are ready, perhaps none, and the revision up to which the watcher
// has now seen everything. It does not wait for new ones. The error is an *Interrupted,
// store.ErrExpired or the log's; after one, the watcher is spent.
func (w *Watcher) Next(ctx context.Context) ([]*Event, store.Revision, error) {
	if w.interrupted != nil {
		return nil, 0, w.interrupted
	}
	events, from, until, fromLog := w.takeFromRing()
	if fromLog {
		var err error
		if events, until, err = w.readLog(ctx, from, until); err != nil {
			return nil, 0, err
		}
	}

	kept := events[:0]
	for _, event := range events {
		if slices.ContainsFunc(w.interests, func(interest string) bool { return slices.Contains(event.Audience, interest) }) {
			w.interrupted = &Interrupted{Revision: event.Revision, Audience: event.Audience}
			if event.Key.HasPrefix(w.prefix) {
				w.interrupted.Event = event
			}
			w.wake()
			return kept, event.Revision - 1, nil
		}
		if event.Key.HasPrefix(w.prefix) {
			kept = append(kept, event)
		}
	}
	return kept, until, nil
}

// takeFromRing returns the candidates in (from, until], or says that the log has to supply them.
func (w *Watcher) takeFromRing() (events []*Event, from, until store.Revision, fromLog bool) {
	h := w.hub
	h.mutex.Lock()
	defer h.mutex.Unlock()
	if len(w.offered) > 0 && w.offered[0] <= h.beforeRing() {
		w.position = w.offered[0] - 1
		w.fallBehind()
	}
	from = w.position
	switch {
	case !w.behind:
		events = make([]*Event, len(w.offered))
		for i, revision := range w.offered {
			events[i] = h.ring[revision-h.beforeRing()-1]
		}
		w.offered = w.offered[:0]
	case from < h.beforeRing():
		return nil, from, h.position, true
	case from < h.position:
		events = slices.Clone(h.ring[from-h.beforeRing():])
	}
	w.behind, w.position = false, max(from, h.position)
	return events, from, w.position, false
}

func (w *Watcher) readLog(ctx context.Context, from, until store.Revision) ([]*Event, store.Revision, error) {
	changes, err := w.hub.log.Changes(ctx, w.prefix, from, until)
	if err != nil {
		return nil, 0, err
	}
	if len(changes) > 0 {
		until = changes[len(changes)-1].Revision
	}
	if len(w.interests) > 0 {
		affecting, err := w.hub.log.FirstAffecting(ctx, w.interests, from, until)
		if err != nil {
			return nil, 0, err
		}
		if affecting != nil {
			// If the change lies in the range, Next stops at the copy that has its bodies.
			changes = append(slices.DeleteFunc(changes, func(c *store.Change) bool { return c.Revision > affecting.Revision }), affecting)
		}
	}
	events := make([]*Event, len(changes))
	for i, change := range changes {
		events[i] = &Event{Change: change}
	}
	w.hub.mutex.Lock()
	defer w.hub.mutex.Unlock()
	w.position = until
	w.wake()
	return events, until, nil
}
