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

	"rise.dev/rise/modules/apiserver/internal/policy"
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
	visible  *policy.Listing
	// judgedLate says that an event was filtered under a later policy than its own.
	judgedLate bool
	// asked is the client's resourceVersion. If that lies ahead, the changes up to it are not sent, but may end the watch.
	asked store.Revision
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
	if w.asked, err = parseRevision(options.ResourceVersion); err != nil {
		return nil, err
	}
	_, current, err := c.read("")
	if err != nil {
		return nil, err
	}
	if w.visible, err = c.authorizeList(selector); err != nil {
		return nil, err
	}
	w.after, w.sendInitial = min(w.asked, current), w.asked == 0
	if asked := options.SendInitialEvents; asked != nil {
		w.sendInitial, w.markInitial = *asked, *asked && w.bookmarks
	}
	if w.sendInitial || w.asked == 0 {
		if _, err := reachedRevision(options.ResourceVersion, current); err != nil {
			return nil, err
		}
		w.after = current
	}
	w.timeout = defaultWatchTimeout + rand.N(defaultWatchTimeout) //nolint:gosec // only jitter
	if seconds := options.TimeoutSeconds; seconds != nil && *seconds > 0 {
		w.timeout = time.Duration(min(*seconds, 1<<30)) * time.Second
	}
	if claims := c.Credential.Claims; claims != nil {
		w.timeout = min(w.timeout, time.Until(claims.Expiry.Time()))
	}
	return &Response{Code: http.StatusOK, Version: c.version, Watch: w}, nil
}

// Run sends events until the watch's time is up or ctx ends, which are not errors. What is ready is sent together.
func (w *Watch) Run(ctx context.Context, send func([]Event) error) error {
	w.ctx = ctx
	deadline, stop := context.WithTimeout(context.WithoutCancel(ctx), w.timeout)
	defer stop()
	err := w.samePolicySince(w.after)
	if err == nil && w.sendInitial {
		err = w.sendCurrent(send)
	}
	interests := w.interests()
	if w.kind.Origin != "" {
		interests = append(interests, definitionTopic(w.kind.Collection))
	}
	for err == nil {
		err = w.follow(interests, deadline.Done(), send)
		interrupted, ok := errors.AsType[*watch.Interrupted](err)
		if !ok {
			return err
		}
		err = w.survive(slices.DeleteFunc(slices.Clone(interests), func(topic string) bool { return !slices.Contains(interrupted.Audience, topic) }))
		// A change to the definition ends the watch if it changed the kind; the client comes back and gets the new one.
		if err == nil && catalogOf(w.Store.State().Index).Kinds.ByResource(w.kind.Resource()) != w.kind {
			return nil
		}
		if w.after = interrupted.Revision; err == nil && interrupted.Event != nil {
			var events []Event
			if events, err = w.eventsOf(nil, []*watch.Event{interrupted.Event}); len(events) > 0 {
				err = send(events)
			}
		}
	}
	return err
}

// survive returns the error with which a change on these topics ends the watch, if it does.
func (w *Watch) survive(topics []string) error {
	if slices.ContainsFunc(topics, policy.IsIdentityEnd) {
		return ErrUnauthorized
	}
	for _, topic := range topics {
		if topic != definitionTopic(w.kind.Collection) && (w.judgedLate || !policy.IsReplayOnly(topic)) {
			return errPolicyChanged
		}
	}
	return nil
}

// keepUp moves the filter on to the tree and the policy of a change, in which its parent exists.
// Up to the change, nothing that bears on this caller has changed, or the watch would have ended.
func (w *Watch) keepUp(change *watch.Event) error {
	if w.visible.All && w.Tree == nil || change.Revision <= w.epoch {
		return nil
	}
	state := store.State{Index: change.Index, Epoch: change.Revision}
	if state.Index == nil {
		state, w.judgedLate = w.Store.State(), true
	}
	known := w.catalog.Policy
	if w.adopt(state); w.visible.All || w.catalog.Policy == known {
		return nil
	}
	var err error
	if w.caller, err = w.caller.On(w.catalog.Policy); err != nil {
		return ErrUnauthorized
	}
	if w.visible, err = w.authorizeList(w.selector); err != nil {
		return errPolicyChanged
	}
	return nil
}

func (w *Watch) sendCurrent(send func([]Event) error) error {
	current := listing{call: w.call, selector: w.selector, visible: w.visible, from: cursor{Revision: w.after}}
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
	return Event{apiwatch.Bookmark, Item{Version: w.version, Revision: max(w.after, w.asked), Body: []byte(body)}}
}

func (w *Watch) follow(interests []string, deadline <-chan struct{}, send func([]Event) error) error {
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
	for _, change := range changes {
		if change.Revision <= w.asked || !w.selector.matchesKey(change.Key) {
			continue
		}
		if err := w.keepUp(change); err != nil {
			return nil, err
		}
		if w.hides(w.visible, change.Key) {
			continue
		}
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
	if len(w.selector.labels)+len(w.selector.fields) == 0 && w.visible.All && w.Tree == nil {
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
	item := shared.item
	matches, err := w.selects(w.selector, w.visible, change.Key, shared.attributes)
	if matches && wanted {
		err = w.decorate(w.catalog, change.Key, &item)
	}
	return item, matches, err
}
