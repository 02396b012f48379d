package main

import (
	"context"
	"errors"
	"fmt"
	"log"
)

const (
	tenantsPhase = "tenants"
	tenantsTable = "A member's throughput"
	// memberObjects bounds the member's objects: the phase measures policy, not storage.
	memberObjects = 2000
)

// tenancy is one member of an Organization, with their objects, on one server.
type tenancy struct {
	*session
	home   tenant
	apps   *webApps
	stored int
}

// measureTenants measures what other tenants' policy costs a member. The baseline is a second Rise with one Organization,
// measured in turns with this one: a machine's speed drifts by more than the cost that is sought.
func (s *session) measureTenants(ctx context.Context) error {
	return withRise(ctx, s.riseBinary, func(started server) error {
		baseline, err := openSession(ctx, s.options, started)
		if err != nil {
			return err
		}
		defer baseline.admin.close()
		baseline.id = s.id
		lone, err := baseline.newTenancy(ctx)
		if err != nil {
			return err
		}
		crowded, err := s.newTenancy(ctx)
		if err != nil {
			return err
		}
		if err := crowded.addNeighbours(ctx); err != nil {
			return err
		}
		return crowded.compareWith(ctx, lone)
	})
}

func (s *session) newTenancy(ctx context.Context) (t *tenancy, err error) {
	t = &tenancy{session: s, home: tenant(s.id), stored: min(s.objects, memberObjects)}
	if t.apps, err = t.installWebApps(ctx, string(t.home)); err != nil {
		return nil, err
	}
	t.own(organizationsPath, string(t.home))
	if err := t.admin.checkInOrder(ctx, t.home.asMember(t.kind())); err != nil {
		return nil, err
	}
	_, err = pool{t.admin}.drive(ctx, t.clients, t.stored, t.apps.create)
	return t, err
}

func (t *tenancy) kind() string { return t.apps.group + "/" + webAppKind }

func (t *tenancy) neighbour(i int) tenant { return tenant(fmt.Sprintf("%s-%d", t.id, i)) }

func (t *tenancy) addNeighbours(ctx context.Context) error {
	log.Printf("%s: creating %s Organizations with their policy", t.name, grouped(t.organizations))
	for i := range t.organizations {
		t.own(organizationsPath, string(t.neighbour(i)))
	}
	// Writes that change access take turns, so more of them in flight would only queue.
	err := inParallel(installers, t.organizations, func(_, i int) error {
		return t.admin.checkInOrder(ctx, t.neighbour(i).asNeighbour(t.kind()))
	})
	if err != nil {
		return err
	}
	return t.admin.checkInOrder(ctx, t.neighbour(0).addEditor(editorAccount, t.kind()))
}

func (t *tenancy) operations() []operation {
	list := func(path string) func(int) call {
		return func(int) call { return call{path: path + byLabel, items: selected(t.stored)} }
	}
	return []operation{
		{"Get", t.apps.get},
		{"List by label", list(t.apps.collection())},
		{"List by label in all namespaces", list(t.apps.everywhere())},
		{"Status patch", t.apps.patchStatus},
	}
}

// rate returns the member's requests a second for one operation.
func (t *tenancy) rate(ctx context.Context, operation int) (float64, error) {
	member, err := t.connectAs(ctx, string(t.home), staff)
	if err != nil {
		return 0, err
	}
	defer member.close()
	if _, err := member.drive(ctx, t.clients, min(t.stored, 4*t.clients), t.apps.get); err != nil { // Opens the connections.
		return 0, err
	}
	chosen := t.operations()[operation]
	took, err := member.drive(ctx, t.clients, t.objects, func(i int) call { return chosen.build(i % t.stored) })
	if err != nil {
		return 0, fmt.Errorf("%s: %w", chosen.row, err)
	}
	return took.perSecond(), nil
}

func (t *tenancy) compareWith(ctx context.Context, lone *tenancy) error {
	edits := &editor{tenancy: t}
	crowd := fmt.Sprintf(", beside %s Organizations and %s bindings", grouped(t.organizations), grouped(5*t.organizations))
	for i, operation := range t.operations() {
		var alone, quiet, churned []float64
		for run := range t.runs + 1 {
			// The baseline goes first and last, which cancels a steady drift and gives both servers as many writes.
			first, firstErr := lone.rate(ctx, i)
			beside, besideErr := t.rate(ctx, i)
			during, duringErr := edits.during(ctx, func() (float64, error) { return t.rate(ctx, i) })
			last, lastErr := lone.rate(ctx, i)
			if err := errors.Join(firstErr, besideErr, duringErr, lastErr); err != nil {
				return err
			}
			if base := (first + last) / 2; run > 0 { // The first run warms both servers.
				alone, quiet, churned = append(alone, base), append(quiet, beside/base), append(churned, during/base)
			}
		}
		t.record(
			figure{tenantsTable, operation.row + ", alone", perSecond, nearestRank(alone, 50)},
			figure{tenantsTable, operation.row + crowd, share, nearestRank(quiet, 50)},
			figure{tenantsTable, operation.row + ", also during policy edits", share, nearestRank(churned, 50)},
		)
	}
	t.record(figure{tenantsTable, fmt.Sprintf("Policy edits made, aiming for %d/s", editRate), perSecond, edits.perSecond()})
	return nil
}
