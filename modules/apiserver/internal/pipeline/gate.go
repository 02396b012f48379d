package pipeline

import (
	"cmp"
	"errors"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"rise.dev/rise/modules/apiserver/internal/policy"
	"rise.dev/rise/modules/apiserver/internal/registry"
	"rise.dev/rise/modules/apiserver/internal/store"
)

// A proof that took longer than quickProof is not repeated where all of the replica's commits wait for it.
// Its request starts again instead, at most slowProofs times.
const (
	quickProof = 2 * time.Millisecond
	slowProofs = 8
)

// gate is one unit's standing with the grant gate.
type gate struct {
	*call
	writes []policy.Write

	verdict *policy.Verdict
	took    time.Duration
	// stored remembers which of the objects that scopes name exist, so that a recheck reads nothing.
	stored map[store.Key]bool
}

func (c *call) newGate(changes []*change) (*gate, error) {
	g := &gate{call: c, writes: make([]policy.Write, len(changes))}
	for i, ch := range changes {
		var errs [2]error
		if ch.before != nil {
			g.writes[i].Old, errs[0] = ch.version.Kind.PolicyObject(ch.before.Object)
		}
		if !ch.removed {
			g.writes[i].New, errs[1] = ch.version.Kind.PolicyObject(ch.after)
		}
		if err := cmp.Or(errs[:]...); err != nil {
			return nil, err
		}
	}
	return g, nil
}

// pass holds the request's checks and the unit's writes against a catalog's policy.
func (g *gate) pass(catalog *registry.Catalog) error {
	caller, err := g.Credential.caller(catalog.Policy)
	if err != nil {
		return err
	}
	if caller.Operator() != g.caller.Operator() {
		return errStale // an operator is spared checks, so those that were kept are not all
	}
	if catalog.Policy != g.checkedOn {
		for _, check := range g.checks {
			if err := check(caller); err != nil {
				g.denied = true
				return err
			}
		}
	}
	for _, write := range g.writes {
		if err := caller.CheckReserved(write); err != nil {
			return err
		}
	}

	first := g.verdict == nil
	if first || !g.verdict.StandsOn(catalog.Policy) {
		if g.took > quickProof {
			if g.restarts++; g.restarts > slowProofs {
				return apierrors.NewConflict(g.kind.Resource(), g.Name, errors.New("the policy that the write depends on keeps changing; please try again"))
			}
			return errStale
		}
		started := time.Now()
		g.verdict = new(caller.Gate(g.writes...))
		g.took, g.comparisons = time.Since(started), g.verdict.Comparisons
	}
	if g.denied = g.verdict.Err != nil; g.denied {
		return g.verdict.Err
	}
	return g.checkReferences(catalog, first)
}

// checkReferences comes after the gate, since it tells what exists.
func (g *gate) checkReferences(catalog *registry.Catalog, mayRead bool) (readErr error) {
	exists := func(named policy.Kind, namespace, name string) bool {
		key := catalog.Kinds.ByKind(schema.GroupKind{Group: named.Group, Kind: named.Kind}).Key(namespace, name)
		if mayRead {
			var record *store.Record
			record, _, readErr = g.Store.Get(g.ctx, key)
			g.stored = map[store.Key]bool{key: record != nil}
		}
		return g.stored[key]
	}
	state := catalog.Policy
	for i, write := range g.writes {
		if i == 1 {
			state = state.With(g.writes[0].Change()) // a companion may name the object that it comes with
		}
		if errs := state.CheckReferences(write, exists); len(errs) > 0 && readErr == nil {
			return apierrors.NewInvalid(write.New.Kind, write.New.Name, errs)
		}
	}
	return readErr
}

// audience names the watches that the unit's changes to policy end.
func (g *gate) audience(catalog *registry.Catalog) []string {
	var changes []policy.Change
	for _, write := range g.writes {
		if change := write.Change(); policy.Indexed(change.Kind) {
			changes = append(changes, change)
		}
	}
	topics := []string{}
	if len(changes) > 0 {
		after := catalog.Policy.With(changes...)
		for _, change := range changes {
			topics = append(topics, policy.Audience(catalog.Policy, after, change)...)
		}
	}
	return slices.Compact(topics)
}
