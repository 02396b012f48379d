package main

import (
	"context"
	"fmt"
	"log"
	"time"
)

const (
	warmUpObjects    = 500
	oneClientSamples = 1000
	// newKindDelay outlasts the five seconds in which kube-apiserver holds back each create of a new kind.
	newKindDelay = 5 * time.Second
)

// workload is the standard phases on one server.
type workload struct {
	*session
	apps *webApps
	user pool
}

type phase struct {
	name string
	run  func(*workload, context.Context) error
}

func workloadPhases() []phase {
	return []phase{
		{"create", (*workload).create},
		{"list-after-load", (*workload).listAfterLoad},
		{"get", (*workload).get},
		{"status", (*workload).patchStatus},
		{"apply", (*workload).apply},
		{"list", (*workload).listAll},
		{"select", (*workload).listSelected},
		{"pages", (*workload).listPages},
		{"table", (*workload).listTable},
		{"latency", (*workload).oneClient},
		{"watch", (*workload).watch},
		{"delete", (*workload).delete},
	}
}

func workloadPhaseNames() []string {
	var names []string
	for _, phase := range workloadPhases() {
		names = append(names, phase.name)
	}
	return names
}

func (s *session) measureWorkload(ctx context.Context) error {
	apps, err := s.installWebApps(ctx, s.namespace)
	if err != nil {
		return err
	}
	user, err := s.connectUser(ctx, apps)
	if err != nil {
		return err
	}
	defer user.close()
	w := &workload{s, apps, user}
	if err := w.warmUp(ctx); err != nil {
		return fmt.Errorf("warm-up: %w", err)
	}
	return s.withMemory(ctx, "Memory", func() error { return w.runPhases(ctx) })
}

func (w *workload) runPhases(ctx context.Context) error {
	if !w.wants("create") {
		log.Printf("%s: storing %s objects", w.name, grouped(w.objects))
		if _, err := w.user.drive(ctx, w.clients, w.objects, w.apps.create); err != nil {
			return err
		}
	}
	for _, phase := range workloadPhases() {
		if !w.wants(phase.name) {
			continue
		}
		if err := phase.run(w, ctx); err != nil {
			return fmt.Errorf("%s: %w", phase.name, err)
		}
	}
	return nil
}

// warmUp takes a few objects through their whole life, which opens connections and fills the server's lazy caches.
func (w *workload) warmUp(ctx context.Context) error {
	log.Printf("%s: warming up", w.name)
	if err := sleep(ctx, newKindDelay); err != nil {
		return err
	}
	for _, build := range []func(int) call{w.apps.create, w.apps.get, w.apps.patchStatus, w.apps.apply, w.apps.delete} {
		if _, err := w.user.drive(ctx, w.clients, min(w.objects, warmUpObjects), build); err != nil {
			return err
		}
	}
	return w.catchUp(ctx)
}

// catchUp waits until the server's cache, if it has one, holds every write so far. No phase pays for the one before it.
func (w *workload) catchUp(ctx context.Context) error {
	return eventually(ctx, func() error {
		revision, err := w.revision(ctx)
		if err != nil {
			return err
		}
		return w.user[0].check(ctx, call{path: w.apps.collection() + "?limit=1&resourceVersionMatch=NotOlderThan&resourceVersion=" + revision})
	})
}

func (w *workload) revision(ctx context.Context) (string, error) {
	var list versioned
	err := w.user[0].decode(ctx, call{path: w.apps.collection() + "?limit=1"}, &list)
	return list.Metadata.ResourceVersion, err
}

type versioned struct {
	Metadata struct{ ResourceVersion string }
}

func (w *workload) create(ctx context.Context) error { return w.onEach(ctx, "Create", w.apps.create) }

func (w *workload) get(ctx context.Context) error { return w.onEach(ctx, "Get", w.apps.get) }

func (w *workload) patchStatus(ctx context.Context) error {
	return w.onEach(ctx, "Status patch", w.apps.patchStatus)
}

func (w *workload) apply(ctx context.Context) error { return w.onEach(ctx, "Apply", w.apps.apply) }

func (w *workload) delete(ctx context.Context) error {
	if err := w.onEach(ctx, "Delete", w.apps.delete); err != nil {
		return err
	}
	return w.user[0].check(ctx, call{path: w.apps.collection() + "?limit=1", contains: []byte(`"items":[]`)})
}

// onEach times one call on every object, from all clients.
func (w *workload) onEach(ctx context.Context, row string, build func(int) call) error {
	took, err := w.user.drive(ctx, w.clients, w.objects, build)
	if err != nil {
		return err
	}
	w.record(figure{"Throughput", row, perSecond, took.perSecond()})
	w.recordPercentiles("Latency under load", row, took)
	return w.catchUp(ctx)
}

func (w *workload) oneClient(ctx context.Context) error {
	for _, operation := range []operation{{"Get", w.apps.get}, {"Status patch", w.apps.patchStatus}} {
		took, err := w.user.drive(ctx, 1, min(w.objects, oneClientSamples), operation.build)
		if err != nil {
			return err
		}
		w.recordPercentiles("Latency, one client", operation.row, took)
	}
	return w.catchUp(ctx)
}

// operation is a way to build the call for an index, and its row in the report.
type operation struct {
	row   string
	build func(i int) call
}

func (s *session) recordPercentiles(table, row string, took timings) {
	s.record(figure{table, row + ", p50", seconds, took.percentile(50)}, figure{table, row + ", p99", seconds, took.percentile(99)})
}
