package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"
	"time"
)

// session is one seed's run, in a namespace and an API group of its own.
type session struct {
	dice
	ctx     context.Context //nolint:containedctx // a session is one call
	servers both[*server]
	seed    uint64
	id      string
	aliases *aliases
	kinds   []*kind

	sent     []request
	accepted int
	reports  []string
	excused  map[string]int
	// err is the first failure to reach a server. It ends the session.
	err error
}

func newSession(ctx context.Context, servers both[*server], seed uint64, id string) *session {
	return &session{
		dice: dice{rand.New(rand.NewPCG(seed, 0))}, //nolint:gosec // it must repeat
		ctx:  ctx, servers: servers, seed: seed, id: id, aliases: newAliases(), excused: map[string]int{},
	}
}

const phases = 2

func (s *session) run(steps int, foreign []object) {
	s.check(request{method: http.MethodPost, path: "/api/v1/namespaces", body: toJSON(object{"metadata": object{"name": s.id}})})
	defer s.cleanUp()
	for phase := range phases {
		if len(foreign) == 0 {
			s.defineOwn(phase)
		} else if phase == 0 {
			s.defineForeign(foreign[s.seed%uint64(len(foreign))])
		}
		s.runPhase(steps / phases)
	}
}

func (s *session) runPhase(steps int) {
	ctx, closeWatches := context.WithCancel(s.ctx)
	defer closeWatches()
	watches := s.openWatches(ctx)
	for range steps {
		if s.err != nil {
			return
		}
		s.step()
	}
	s.compareWatches(watches)
}

func (s *session) resolver(side int) func(string) string {
	return func(text string) string { return s.aliases.resolve(side, text) }
}

// do sends a request to both servers at once.
func (s *session) do(r request) (answers both[object]) {
	var errs both[error]
	var sending sync.WaitGroup
	for side, server := range s.servers {
		sending.Go(func() {
			answers[side], errs[side] = server.send(s.ctx, r, s.resolver(side))
		})
	}
	sending.Wait()
	s.err = cmp.Or(s.err, errors.Join(errs[:]...))
	return answers
}

// check sends a request and compares the answers. It returns the peer's, with aliases.
func (s *session) check(r request) (answer object, same bool) { return s.judge(r, s.do(r)) }

func (s *session) judge(r request, answers both[object]) (answer object, same bool) {
	if s.err != nil {
		return nil, false
	}
	seen := outcome{request: r, lastPage: s.leadsNowhere(r, answers)}
	if len(s.sent) > 0 {
		seen.previous = s.sent[len(s.sent)-1]
	}
	s.sent = append(s.sent, r)
	if r.kind != nil {
		seen.before = r.kind.stored[r.name]
	}
	for side, answer := range answers {
		seen.kept[side] = at[string](answer, "body", "metadata", "resourceVersion") == s.aliases.resolve(side, at[string](seen.before, "metadata", "resourceVersion"))
		seen.codes[side], seen.messages[side] = at[int64](answer, "code"), at[string](answer, "body", "message")
		tidy(answer)
		seen.ownership[side] = ownershipBesideMetadata(answer)
	}
	if r.method != http.MethodGet && seen.codes[peer] < http.StatusBadRequest {
		s.accepted++
	}
	found := []difference{{".code", both[any]{seen.codes[peer], seen.codes[rise]}}}
	if seen.codes[peer] == seen.codes[rise] {
		_, found = s.aliases.compare("", both[any]{answers[peer], answers[rise]})
	}
	same = len(found) == 0
	used := map[string]bool{}
	found = slices.DeleteFunc(found, func(d difference) bool {
		name := excuseFor(seen, d)
		if name != "" && !used[name] {
			used[name] = true
			s.excused[name]++
		}
		return name != ""
	})
	if len(found) > 0 {
		s.report(seen, found)
	}
	return answers[peer], same
}

// leadsNowhere reports whether only the peer offers another page, and that page is empty.
func (s *session) leadsNowhere(r request, answers both[object]) bool {
	token := at[string](answers[peer], "body", "metadata", "continue")
	if token == "" || at[string](answers[rise], "body", "metadata", "continue") != "" {
		return false
	}
	r.accept, r.query = "", nextPage(r.query, token, "0")
	rest := s.do(r)[peer]
	return at[int64](rest, "code") == http.StatusOK && len(at[[]any](rest, "body", "items")) == 0
}

func nextPage(query url.Values, token, limit string) url.Values {
	return url.Values{"continue": {token}, "limit": {limit}, "labelSelector": query["labelSelector"], "fieldSelector": query["fieldSelector"]}
}

// report words differences, with the writes that made the object what it was.
func (s *session) report(seen outcome, found []difference) {
	var text strings.Builder
	fmt.Fprintf(&text, "seed %d, request %d: %s\n", s.seed, len(s.sent), seen.request)
	for _, d := range found[:min(len(found), 5)] {
		fmt.Fprintf(&text, "  differs at %s\n", d)
	}
	fmt.Fprintf(&text, "  Kubernetes: %d %.500q\n  Rise: %d %.500q\n", seen.codes[peer], seen.messages[peer], seen.codes[rise], seen.messages[rise])
	for _, earlier := range s.sent[:len(s.sent)-1] {
		if earlier.method != http.MethodGet && earlier.kind == seen.kind && (earlier.name == seen.name || earlier.name == "" || seen.name == "") {
			fmt.Fprintf(&text, "  after %s\n", earlier)
		}
	}
	s.reports = append(s.reports, text.String())
}

// write sends a write and then compares what is stored. An object that has come to differ is given up.
func (s *session) write(r request) {
	answer, same := s.check(r)
	names := []string{r.name}
	if r.method == http.MethodDelete && r.name == "" {
		names, r.kind.unordered = slices.Clone(r.kind.names), true
	}
	for _, name := range names {
		if !same && name != "" {
			s.giveUp(r.kind, name)
		} else if name != "" && (at[int64](answer, "code") < http.StatusBadRequest || s.chance(10)) {
			s.refresh(r.kind, name)
		}
	}
}

func (s *session) refresh(k *kind, name string) {
	answer, same := s.check(request{method: http.MethodGet, path: k.path(k.versions[0], name), kind: k, name: name})
	switch {
	case !same:
		s.giveUp(k, name)
	case at[int64](answer, "code") == http.StatusOK:
		k.earlier[name], k.stored[name] = k.stored[name], at[object](answer, "body")
	default:
		delete(k.stored, name)
	}
}

// giveUp removes an object from both servers, and from all later comparisons.
func (s *session) giveUp(k *kind, name string) {
	s.remove(k, name)
	k.givenUp, k.snapshots = append(k.givenUp, name), nil
	if i := slices.Index(k.names, name); i >= 0 {
		k.names[i] = name + "x"
	}
}

func (s *session) remove(k *kind, name string) {
	// The object may be valid in only one version.
	for _, version := range k.versions {
		release := request{method: http.MethodPatch, path: k.path(version, name), contentType: mergeType, body: `{"metadata":{"finalizers":null}}`}
		// Rise refuses the patch for the moment in which a finalizer of its own is among them.
		for try := 0; try < 100 && strings.Contains(at[string](s.do(release)[rise], "body", "message"), "only the server"); try++ {
			time.Sleep(50 * time.Millisecond)
		}
	}
	s.do(request{method: http.MethodDelete, path: k.path(k.versions[0], name)})
}

func (s *session) cleanUp() {
	for _, k := range s.kinds {
		for _, name := range k.names {
			s.remove(k, name)
		}
		if k.definition != nil {
			s.do(request{method: http.MethodDelete, path: definitionsPath + "/" + at[string](k.definition, "metadata", "name")})
		}
	}
	s.do(request{method: http.MethodDelete, path: "/api/v1/namespaces/" + s.id})
}

// snapshot compares a whole list, and keeps its revision for later requests.
func (s *session) snapshot(k *kind) {
	answer, _ := s.check(request{method: http.MethodGet, path: k.path(k.versions[0], ""), query: k.within(url.Values{}), kind: k})
	k.snapshots = append(k.snapshots, at[string](answer, "body", "metadata", "resourceVersion"))
}
