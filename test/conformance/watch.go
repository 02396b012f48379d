package main

import (
	"bufio"
	"cmp"
	"context"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"
	"time"
)

// feed collects one server's events.
type feed struct {
	code   int64
	mu     sync.Mutex
	events []any
}

func (s *server) watch(ctx context.Context, r request, resolve func(string) string) (*feed, error) {
	response, err := s.open(ctx, r, resolve) //nolint:bodyclose // by the reader below
	if err != nil {
		return nil, err
	}
	f := &feed{code: int64(response.StatusCode)}
	go func() {
		defer response.Body.Close()
		for reader := bufio.NewReader(response.Body); f.code == http.StatusOK; {
			line, err := reader.ReadBytes('\n')
			if err != nil {
				return
			}
			event := decode(line, jsonType)
			// Only the first event has a Table's columns, and it may be left out. Lists compare them.
			delete(at[object](event, "object"), "columnDefinitions")
			f.mu.Lock()
			f.events = append(f.events, event)
			f.mu.Unlock()
		}
	}()
	return f, nil
}

// comparable drops the events of objects that were given up. After a deletecollection, only each object's own order counts.
func (f *feed) comparable(k *kind) []any {
	f.mu.Lock()
	defer f.mu.Unlock()
	sortKey := func(event any) string {
		if strings.HasPrefix(nameOf(event), generatedPrefix) {
			return generatedPrefix
		}
		return nameOf(event)
	}
	events := slices.DeleteFunc(append([]any{}, f.events...), func(event any) bool { return slices.Contains(k.givenUp, nameOf(event)) })
	if k.unordered {
		slices.SortStableFunc(events, func(a, b any) int { return cmp.Compare(sortKey(a), sortKey(b)) })
	}
	return events
}

type watchPair struct {
	request
	feeds both[*feed]
}

// openWatches watches each kind from a fresh list, whole and through selectors.
func (s *session) openWatches(ctx context.Context) (watches []watchPair) {
	for _, k := range s.kinds {
		k.snapshots, k.unordered = nil, false
		s.snapshot(k)
		for _, query := range []url.Values{{}, s.selectors(k), s.selectors(k)} {
			query.Set("watch", "true")
			query.Set("resourceVersion", k.snapshots[0])
			accept := pick(s.dice, jsonType, jsonType, jsonType, tableType, metadataType)
			w := watchPair{request: request{method: http.MethodGet, path: k.path(pick(s.dice, k.versions...), ""), query: k.within(query), accept: accept, kind: k}}
			for side, server := range s.servers {
				var err error
				if w.feeds[side], err = server.watch(ctx, w.request, s.resolver(side)); err != nil {
					s.err = cmp.Or(s.err, err)
					return nil
				}
			}
			watches = append(watches, w)
		}
	}
	return watches
}

// compareWatches gives the last events a moment, and a server that is behind the other some more.
func (s *session) compareWatches(watches []watchPair) {
	uneven := func(w watchPair) bool {
		return len(w.feeds[peer].comparable(w.kind)) != len(w.feeds[rise].comparable(w.kind))
	}
	for waited := 0; waited == 0 || waited < 5 && slices.ContainsFunc(watches, uneven); waited++ {
		time.Sleep(time.Second)
	}
	for _, w := range watches {
		var answers both[object]
		for side, f := range w.feeds {
			answers[side] = object{"code": f.code, "events": f.comparable(w.kind)}
		}
		s.judge(w.request, answers)
	}
}
