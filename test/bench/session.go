package main

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log"
	"net/http"
	"slices"
	"strings"
)

// session is the measurement of one server.
type session struct {
	*options
	server
	admin     *client
	namespace string   // the kubeconfig's
	id        string   // part of every name, so that a run touches nothing but its own
	leftovers []string // paths to delete
	figures   []figure
}

func measureServer(ctx context.Context, opts *options, target server) (figures []figure, err error) {
	if target.kubeconfig == "" {
		err = withRise(ctx, opts.riseBinary, func(started server) (err error) {
			figures, err = measureServer(ctx, opts, started)
			return err
		})
		return figures, err
	}
	s, err := openSession(ctx, opts, target)
	if err != nil {
		return nil, err
	}
	defer s.admin.close()
	scenarios := s.scenarios()
	for i, scenario := range scenarios {
		s.id = "bench-" + strings.ToLower(rand.Text()[:6])
		err := scenario(ctx)
		if needed := !s.disposable || (err == nil && i+1 < len(scenarios)); needed {
			err = errors.Join(err, s.cleanUp(context.WithoutCancel(ctx)))
		}
		if err != nil {
			return nil, err
		}
	}
	return s.figures, nil
}

func openSession(ctx context.Context, opts *options, target server) (*session, error) {
	config, namespace, err := loadKubeconfig(target.kubeconfig)
	if err != nil {
		return nil, err
	}
	config.DisableCompression = !opts.gzip
	admin, err := newClient(config)
	if err != nil {
		return nil, err
	}
	if err := admin.check(ctx, call{path: "/apis"}); err != nil {
		admin.close()
		return nil, err
	}
	return &session{options: opts, server: target, admin: admin, namespace: namespace}, nil
}

// scenarios returns the parts of the run that each start from an empty server.
func (s *session) scenarios() []func(context.Context) error {
	var chosen []func(context.Context) error
	if slices.ContainsFunc(workloadPhaseNames(), s.wants) {
		chosen = append(chosen, s.measureWorkload)
	}
	if s.wants(definitionsPhase) {
		chosen = append(chosen, s.measureDefinitions)
	}
	if s.wants(tenantsPhase) && s.name == riseName {
		chosen = append(chosen, s.measureTenants)
	}
	return chosen
}

func (s *session) record(figures ...figure) {
	for _, f := range figures {
		log.Printf("%s: %s: %s: %s", s.name, f.table, f.row, f)
	}
	s.figures = append(s.figures, figures...)
}

// own marks an object for the clean-up. Call it before creating the object: an interrupted request may still succeed.
func (s *session) own(collection, name string) {
	s.leftovers = append(s.leftovers, collection+"/"+name)
}

// cleanUp deletes what the run made and waits until it is gone, so that the next measurement has the machine to itself.
func (s *session) cleanUp(ctx context.Context) error {
	log.Printf("%s: cleaning up", s.name)
	paths := s.leftovers
	s.leftovers = nil
	err := inParallel(s.clients, len(paths), func(_, i int) error {
		err := s.admin.check(ctx, call{method: http.MethodDelete, path: paths[i]})
		if hasStatus(err, http.StatusNotFound) || hasStatus(err, http.StatusAccepted) {
			return nil
		}
		return err
	})
	for i := 0; i < len(paths) && err == nil; i++ {
		err = eventually(ctx, func() error { return s.admin.check(ctx, call{path: paths[i], status: http.StatusNotFound}) })
	}
	if err != nil {
		return fmt.Errorf("objects with %s in their names may be left: %w", s.id, err)
	}
	return nil
}
