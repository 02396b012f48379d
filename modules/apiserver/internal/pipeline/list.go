package pipeline

import (
	"encoding/base64"
	"encoding/json"
	"errors"
	"iter"
	"net/http"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"rise.dev/rise/modules/apiserver/internal/policy"
	"rise.dev/rise/modules/apiserver/internal/store"
)

// List streams a list's items to emit, a chunk at a time, and then returns its metadata.
type List func(emit func([]Item) error) (metav1.ListMeta, error)

// cursor is a continue token. It names only an object that the client was shown.
type cursor struct {
	// Revision is the snapshot's. Zero continues at the latest, after the snapshot has expired.
	Revision store.Revision `json:"rv"`
	// After is the last key, less its kind.
	After string `json:"after"`
	// Remaining spares later pages the counting. Zero means that it is not known.
	Remaining int64 `json:"remaining,omitempty"`
}

func (c cursor) String() string {
	encoded, _ := json.Marshal(c) //nolint:errchkjson // numbers and a string
	return base64.RawURLEncoding.EncodeToString(encoded)
}

func parseCursor(token string) (cursor, error) {
	var parsed cursor
	encoded, err := base64.RawURLEncoding.DecodeString(token)
	if err == nil {
		err = json.Unmarshal(encoded, &parsed)
	}
	if err != nil || parsed.Revision < 0 || !strings.Contains(parsed.After, "/") || !store.Key(parsed.After).Storable() {
		return cursor{}, badRequest("invalid continue token: it is not one that a list of this server returned")
	}
	return parsed, nil
}

// listing is one page of one snapshot.
type listing struct {
	*call
	selector *selector
	visible  *policy.Listing
	from     cursor
	limit    int
}

func (c *call) list() (*Response, error) {
	listing, err := c.newListing()
	if err != nil {
		return nil, err
	}
	return &Response{Code: http.StatusOK, Version: c.version, listing: listing, List: func(emit func([]Item) error) (metav1.ListMeta, error) {
		return listing.each(func(_ []store.Key, items []Item) error { return emit(items) })
	}}, nil
}

func (c *call) newListing() (*listing, error) {
	options, selector, err := c.listOptions()
	if err != nil {
		return nil, err
	}
	_, current, err := c.read("")
	if err != nil {
		return nil, err
	}
	l := &listing{call: c, selector: selector, limit: int(min(max(options.Limit, 0), 1<<30))}
	if l.visible, err = c.authorizeList(selector); err != nil {
		return nil, err
	}
	if options.Continue != "" {
		if options.ResourceVersion != "" && options.ResourceVersion != "0" {
			return nil, badRequest("specifying resource version is not allowed when using continue")
		}
		if l.from, err = parseCursor(options.Continue); err != nil {
			return nil, err
		}
		if _, err := reachedRevision(formatRevision(l.from.Revision), current); err != nil {
			return nil, badRequest("invalid continue token: its revision is in the future")
		}
	} else {
		wanted, err := reachedRevision(options.ResourceVersion, current)
		if err != nil {
			return nil, err
		}
		if match := options.ResourceVersionMatch; match == metav1.ResourceVersionMatchExact || match == "" && l.limit > 0 {
			l.from.Revision = wanted
		}
	}
	if l.from.Revision == 0 {
		l.from = cursor{Revision: current, After: l.from.After}
	} else if err := c.samePolicySince(l.from.Revision); err != nil {
		return nil, l.explain(err)
	}
	return l, nil
}

// query returns the store's part of the selection, and the rest.
func (l *listing) query() (store.Query, *selector, error) {
	query := store.Query{Prefix: l.kind.Prefix(l.selector.namespace), At: l.from.Revision}
	if l.from.After != "" {
		query.After = store.Key(l.kind.Collection + "/" + l.from.After)
	}
	if l.limit > 0 {
		query.Expect = l.limit + 1 // one more shows whether the list goes on
	}
	var complete bool
	if len(l.selector.fields) > 0 {
		since, err := l.fieldTermsSince(l.ctx, l.kind)
		if err != nil {
			return query, nil, err
		}
		complete = since > 0 && since <= query.At
	}
	rest := l.selector.narrow(&query, complete)
	return query, rest, nil
}

// each passes the page's objects to emit, with their keys.
func (l *listing) each(emit func([]store.Key, []Item) error) (metav1.ListMeta, error) {
	meta := metav1.ListMeta{ResourceVersion: formatRevision(l.from.Revision)}
	query, rest, err := l.query()
	if err != nil {
		return meta, err
	}
	shown := 0
	var last store.Key
	for records, err := range l.scan(query) {
		if err != nil {
			return meta, l.explain(err)
		}
		keys, items, err := l.matching(rest, records)
		if err != nil {
			return meta, err
		}
		more := l.limit > 0 && shown+len(items) > l.limit
		if more {
			keys, items = keys[:l.limit-shown], items[:l.limit-shown]
		}
		if len(items) > 0 {
			shown, last = shown+len(items), keys[len(keys)-1]
			if err := emit(keys, items); err != nil {
				return meta, err
			}
		}
		if more {
			query.After = last
			return l.continued(meta, query)
		}
	}
	return meta, nil
}

// scan reads the query's range, or only those parts of it in which the caller can see anything.
func (l *listing) scan(whole store.Query) iter.Seq2[[]store.Record, error] {
	return func(yield func([]store.Record, error) bool) {
		for _, query := range l.reachable(l.visible, whole) {
			for records, err := range l.Store.Scan(l.ctx, query) {
				if !yield(records, err) {
					return
				}
			}
		}
	}
}

func (l *listing) matching(selector *selector, records []store.Record) ([]store.Key, []Item, error) {
	records = slices.DeleteFunc(records, func(record store.Record) bool {
		return !selector.matchesKey(record.Key) || l.hides(l.visible, record.Key)
	})
	items, err := l.present(l.ctx, l.version, records)
	if err != nil {
		return nil, nil, err
	}
	keys, kept := make([]store.Key, 0, len(items)), items[:0]
	for i, item := range items {
		matches, err := l.selects(selector, l.visible, records[i].Key, attributesOf(item))
		if matches {
			err = l.decorate(l.catalog, records[i].Key, &item)
		}
		if err != nil {
			return nil, nil, err
		}
		if matches {
			keys, kept = append(keys, records[i].Key), append(kept, item)
		}
	}
	return keys, kept, nil
}

// continued completes the metadata of a page that is not the last.
func (l *listing) continued(meta metav1.ListMeta, query store.Query) (metav1.ListMeta, error) {
	next := cursor{Revision: query.At, After: strings.TrimPrefix(string(query.After), l.kind.Collection+"/")}
	switch {
	case !l.selector.empty() || !l.visible.All || l.kind.Node.IsScope():
	case l.from.After != "":
		next.Remaining = max(l.from.Remaining-int64(l.limit), 0)
	default:
		count, complete, err := l.Store.Count(l.ctx, query)
		if err != nil {
			return meta, l.explain(err)
		}
		if complete {
			next.Remaining = count
		}
	}
	if meta.Continue = next.String(); next.Remaining > 0 {
		meta.RemainingItemCount = &next.Remaining
	}
	return meta, nil
}

// explain offers a client whose snapshot has expired a way to go on without one.
func (l *listing) explain(err error) error {
	if !errors.Is(err, store.ErrExpired) || l.from.After == "" {
		return err
	}
	expired := apierrors.NewResourceExpired("The continue token is too old to give a consistent list. Start the list again, " +
		"or go on with the token in this answer, which shows the remaining items as they are now.")
	expired.ErrStatus.Continue = cursor{After: l.from.After}.String()
	return expired
}
