package pipeline

import (
	"context"
	"errors"
	"math/rand/v2"
	"net/http"
	"slices"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	apiwatch "k8s.io/apimachinery/pkg/watch"

	"rise.dev/rise/modules/apiserver/internal/store"
	"rise.dev/rise/modules/apiserver/internal/watch"
)

const (
	bookmarkInterval = time.Minute
	// A watch without a timeout lasts between one and two of these, so that clients spread over replicas.
	defaultWatchTimeout = 30 * time.Minute
)

// Event is one message of a watch.
type Event struct {
	Type apiwatch.EventType
	Item Item
}

// Watch is an accepted watch request.
type Watch struct {
	*call
	selector *selector
	// after is the revision up to which the client has, or is about to be sent, everything.
	after                               store.Revision
	sendInitial, markInitial, bookmarks bool
	timeout                             time.Duration
}

func (c *call) watch() (*Response, error) {
	options, selector, err := c.listOptions()
	if err != nil {
		return nil, err
	}
	w := &Watch{call: c, selector: selector, bookmarks: options.AllowWatchBookmarks}
	if w.after, err = parseRevision(options.ResourceVersion); err != nil {
		return nil, err
	}
	_, current, err := c.read("")
	if err != nil {
		return nil, err
	}
	w.sendInitial = w.after == 0
	if asked := options.SendInitialEvents; asked != nil {
		w.sendInitial, w.markInitial = *asked, *asked && w.bookmarks
	}
	if w.sendInitial || w.after == 0 {
		if _, err := reachedRevision(options.ResourceVersion, current); err != nil {
			return nil, err
		}
		w.after = current
	}
	w.timeout = defaultWatchTimeout + rand.N(defaultWatchTimeout) //nolint:gosec // only jitter
	if seconds := options.TimeoutSeconds; seconds != nil && *seconds > 0 {
		w.timeout = time.Duration(min(*seconds, 1<<30)) * time.Second
	}
	return &Response{Code: http.StatusOK, Version: c.version, Watch: w}, nil
}

// Run sends events until the watch's time is up or ctx ends, which are not errors. What is ready is sent together.
func (w *Watch) Run(ctx context.Context, send func([]Event) error) error {
	w.ctx = ctx
	deadline := time.NewTimer(w.timeout)
	defer deadline.Stop()
	if w.sendInitial {
		if err := w.sendCurrent(send); err != nil {
			return err
		}
	}
	for {
		err := w.follow(deadline.C, send)
		interrupted, ok := errors.AsType[*watch.Interrupted](err)
		if !ok {
			return err
		}
		// A change to the definition ends the watch if it changed the kind; the client comes back and gets the new one.
		if catalogOf(w.Store.State().Index).Kinds.ByResource(w.kind.Resource()) != w.kind {
			return nil
		}
		w.after = interrupted.Revision
	}
}

func (w *Watch) sendCurrent(send func([]Event) error) error {
	current := listing{call: w.call, selector: w.selector, from: cursor{Revision: w.after}}
	_, err := current.each(func(_ []store.Key, items []Item) error {
		events := make([]Event, len(items))
		for i, item := range items {
			events[i] = Event{apiwatch.Added, item}
		}
		return send(events)
	})
	if err != nil || !w.markInitial {
		return err
	}
	return send([]Event{w.bookmark(`{"metadata":{"annotations":{"` + metav1.InitialEventsAnnotationKey + `":"true"}}}`)})
}

func (w *Watch) bookmark(body string) Event {
	return Event{apiwatch.Bookmark, Item{Version: w.version, Revision: w.after, Body: []byte(body)}}
}

func (w *Watch) follow(deadline <-chan time.Time, send func([]Event) error) error {
	var interests []string
	if w.kind.Origin != "" {
		interests = append(interests, definitionTopic(w.kind.Collection))
	}
	watcher := w.Hub.Watch(w.kind.Prefix(w.selector.namespace), interests, w.after)
	defer watcher.Close()
	bookmarks := time.NewTicker(bookmarkInterval)
	defer bookmarks.Stop()

	var events []Event
	for {
		var mark, last bool
		select {
		case <-watcher.Ready():
		case <-bookmarks.C:
			mark = true
		case <-deadline:
			mark, last = true, true
		case <-w.ctx.Done():
			return nil
		}
		changes, through, err := watcher.Next(w.ctx)
		if err != nil {
			return err
		}
		if events, err = w.eventsOf(events[:0], changes); err != nil {
			return err
		}
		if w.after = through; mark && w.bookmarks {
			events = append(events, w.bookmark(`{"metadata":{}}`))
		}
		if len(events) > 0 {
			if err := send(events); err != nil {
				return err
			}
			clear(events)
		}
		if last {
			return nil
		}
	}
}

func (w *Watch) eventsOf(events []Event, changes []*watch.Event) ([]Event, error) {
	for _, change := range slices.DeleteFunc(changes, func(change *watch.Event) bool { return !w.selector.matchesKey(change.Key) }) {
		after, is, err := w.side(change, change.After, true)
		if err != nil {
			return nil, err
		}
		before, was, err := w.side(change, change.Before, !is)
		switch {
		case err != nil:
			return nil, err
		case was && is:
			events = append(events, Event{apiwatch.Modified, after})
		case is:
			events = append(events, Event{apiwatch.Added, after})
		case was:
			before.Revision = change.Revision
			events = append(events, Event{apiwatch.Deleted, before})
		}
	}
	return events, nil
}

type sideKey struct {
	version any
	record  *store.Record
}

type sharedSide struct {
	item Item
	attributes
}

// side says whether the state on one side of a change is selected, and presents it if wanted. The
// work is shared with the other watchers of this version.
func (w *Watch) side(change *watch.Event, record *store.Record, wanted bool) (Item, bool, error) {
	if record == nil {
		return Item{}, false, nil
	}
	if len(w.selector.labels)+len(w.selector.fields) == 0 {
		if !wanted {
			return Item{}, true, nil
		}
		if !w.kind.Sealed && servesAsStored(w.version, record) {
			return Item{Version: w.version, Revision: record.Revision, Body: record.Body}, true, nil
		}
	}
	shared, err := watch.Memo(change, sideKey{w.version, record}, func() (*sharedSide, error) {
		item, err := w.presentOne(w.ctx, w.version, record)
		read := attributesOf(item)
		return &sharedSide{item, attributes{labels: sync.OnceValues(read.labels), fields: sync.OnceValues(read.fields)}}, err
	})
	if err != nil {
		return Item{}, false, err
	}
	matches, err := w.selector.matchesBody(shared.attributes)
	return shared.item, matches, err
}
