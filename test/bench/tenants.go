package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"slices"
	"time"
)

const (
	tenantsPhase = "tenants"
	tenantsTable = "A member's throughput"
	// memberObjects bounds the member's objects: the phase measures policy, not storage.
	memberObjects = 2000
	editRate      = 20 // policy edits a second
)

// tenancy measures what other tenants' policy costs one member of an Organization.
type tenancy struct {
	*session
	home   tenant
	apps   *webApps
	stored int
}

func (s *session) measureTenants(ctx context.Context) error {
	t := &tenancy{session: s, home: tenant(s.id), stored: min(s.objects, memberObjects)}
	if err := t.setUp(ctx); err != nil {
		return err
	}
	if _, err := t.rates(ctx); err != nil { // A cold baseline would flatter the later stages.
		return err
	}
	alone, err := t.rates(ctx)
	if err != nil {
		return err
	}
	if err := t.addNeighbours(ctx); err != nil {
		return err
	}
	crowded, err := t.rates(ctx)
	if err != nil {
		return err
	}
	var churned []float64
	edits, err := t.whileEditing(ctx, func() (err error) {
		churned, err = t.rates(ctx)
		return err
	})
	if err != nil {
		return err
	}
	crowd := fmt.Sprintf(", beside %s Organizations and %s bindings", grouped(s.organizations), grouped(5*s.organizations))
	for i, operation := range t.operations() {
		s.record(
			figure{tenantsTable, operation.row + ", alone", perSecond, alone[i]},
			figure{tenantsTable, operation.row + crowd, share, crowded[i] / alone[i]},
			figure{tenantsTable, operation.row + ", also during policy edits", share, churned[i] / alone[i]},
		)
	}
	s.record(figure{tenantsTable, fmt.Sprintf("Policy edits made, aiming for %d/s", editRate), perSecond, edits})
	return nil
}

func (t *tenancy) kind() string { return t.apps.group + "/" + webAppKind }

func (t *tenancy) neighbour(i int) tenant { return tenant(fmt.Sprintf("%s-%d", t.id, i)) }

func (t *tenancy) setUp(ctx context.Context) (err error) {
	if t.apps, err = t.installWebApps(ctx, string(t.home)); err != nil {
		return err
	}
	t.own(organizationsPath, string(t.home))
	if err := t.admin.checkInOrder(ctx, t.home.asMember(t.kind())); err != nil {
		return err
	}
	_, err = pool{t.admin}.drive(ctx, t.clients, t.stored, t.apps.create)
	return err
}

func (t *tenancy) addNeighbours(ctx context.Context) error {
	log.Printf("%s: creating %s Organizations with their policy", t.name, grouped(t.organizations))
	for i := range t.organizations {
		t.own(organizationsPath, string(t.neighbour(i)))
	}
	// Writes that change access take turns, so more of them in flight would only queue.
	return inParallel(installers, t.organizations, func(_, i int) error {
		return t.admin.checkInOrder(ctx, t.neighbour(i).asNeighbour(t.kind()))
	})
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

// rates returns the median of the member's requests a second for each operation. It takes a fresh token, as filling the server may
// outlast one.
func (t *tenancy) rates(ctx context.Context) ([]float64, error) {
	member, err := t.connectAs(ctx, string(t.home), staff)
	if err != nil {
		return nil, err
	}
	defer member.close()
	if _, err := member.drive(ctx, t.clients, t.stored, t.apps.get); err != nil { // Opens the connections.
		return nil, err
	}
	// The operations take turns, so that a slow spell of the machine spoils one run of each and not all runs of one.
	runs := make([][]float64, len(t.operations()))
	for range t.runs {
		for i, operation := range t.operations() {
			took, err := member.drive(ctx, t.clients, t.objects, func(i int) call { return operation.build(i % t.stored) })
			if err != nil {
				return nil, fmt.Errorf("%s: %w", operation.row, err)
			}
			runs[i] = append(runs[i], took.perSecond())
		}
	}
	rates := make([]float64, len(runs))
	for i, measured := range runs {
		rates[i] = slices.Sorted(slices.Values(measured))[len(measured)/2]
	}
	return rates, nil
}

// whileEditing runs work while a neighbour edits its own policy, and returns how many edits a second it managed.
func (t *tenancy) whileEditing(ctx context.Context, work func() error) (float64, error) {
	const account = "editor"
	neighbour := t.neighbour(0)
	if err := t.admin.checkInOrder(ctx, neighbour.addEditor(account, t.kind())); err != nil {
		return 0, err
	}
	editor, err := t.connectAs(ctx, string(neighbour), account)
	if err != nil {
		return 0, err
	}
	defer editor.close()

	working, finish := context.WithCancel(ctx)
	start, edits := time.Now(), 0
	edited := make(chan error)
	go func() {
		var err error
		for err == nil && working.Err() == nil {
			err = editor[0].check(ctx, neighbour.editRole(t.kind(), edits))
			edits++
			// A fixed schedule makes up for a slow edit.
			time.Sleep(time.Until(start.Add(time.Duration(edits) * time.Second / editRate)))
		}
		edited <- err
	}()
	err = work()
	finish()
	err = errors.Join(err, <-edited)
	return float64(edits) / time.Since(start).Seconds(), err
}
