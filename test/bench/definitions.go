package main

import (
	"bytes"
	"context"
	"fmt"
	"log"
	"maps"
	"slices"
	"time"

	apidiscoveryv2 "k8s.io/api/apidiscovery/v2"
)

const (
	definitionsPhase = "definitions"
	definitionsPath  = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions"
	discoveryType    = "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList"
	// installers is few because validating a large definition takes long enough for a deep queue to time out.
	installers = 8
)

// measureDefinitions times, from the first request, how long the admin waits for many definitions to be usable.
func (s *session) measureDefinitions(ctx context.Context) error {
	definitions, err := catalog(s.definitionsDir, s.id+".example.com", s.definitions)
	if err != nil {
		return err
	}
	log.Printf("%s: installing %s definitions", s.name, grouped(len(definitions)))
	table := fmt.Sprintf("Installing %s definitions", grouped(len(definitions)))
	served := servedResources(definitions)
	return s.withMemory(ctx, table, func() error {
		stored, err := s.install(ctx, definitions)
		if err != nil {
			return err
		}
		start := time.Now().Add(-stored)
		if err := s.awaitDiscovery(ctx, served); err != nil {
			return err
		}
		discovered := time.Since(start)
		if err := s.awaitOpenAPI(ctx, served); err != nil {
			return err
		}
		s.record(
			figure{table, "Until stored", seconds, stored.Seconds()},
			figure{table, "Until in discovery", seconds, discovered.Seconds()},
			figure{table, "Until in OpenAPI v3 too", seconds, time.Since(start).Seconds()},
		)
		return nil
	})
}

// installWebApps installs the workload's kind in a group of this run's own.
func (s *session) installWebApps(ctx context.Context, namespace string) (*webApps, error) {
	webApp, err := webAppDefinition()
	if err != nil {
		return nil, err
	}
	webApp.Group = s.id + ".example.com"
	if _, err := s.install(ctx, []definition{webApp}); err != nil {
		return nil, err
	}
	return &webApps{group: webApp.Group, namespace: namespace}, s.awaitDiscovery(ctx, servedResources([]definition{webApp}))
}

func (s *session) install(ctx context.Context, definitions []definition) (time.Duration, error) {
	took, err := pool{s.admin}.drive(ctx, installers, len(definitions), func(i int) call {
		d := definitions[i]
		s.own(definitionsPath, d.name())
		return post(definitionsPath, manifest("apiextensions.k8s.io/v1", definitionKind, d.name(), object{"spec": d}))
	})
	return took.elapsed, err
}

// servedResources returns the plurals that the definitions serve, by group and version.
func servedResources(definitions []definition) map[string][]string {
	served := map[string][]string{}
	for _, d := range definitions {
		for _, version := range d.Versions {
			if version.Served {
				groupVersion := d.Group + "/" + version.Name
				served[groupVersion] = append(served[groupVersion], d.Names.Plural)
			}
		}
	}
	return served
}

func (s *session) awaitDiscovery(ctx context.Context, served map[string][]string) error {
	return eventually(ctx, func() error {
		var discovery apidiscoveryv2.APIGroupDiscoveryList
		if err := s.admin.decode(ctx, call{path: "/apis", accept: discoveryType}, &discovery); err != nil {
			return err
		}
		shown := map[string]bool{}
		for _, group := range discovery.Items {
			for _, version := range group.Versions {
				for _, resource := range version.Resources {
					shown[group.Name+"/"+version.Version+"/"+resource.Resource] = true
				}
			}
		}
		for groupVersion, plurals := range served {
			for _, plural := range plurals {
				if !shown[groupVersion+"/"+plural] {
					return fmt.Errorf("discovery lacks %s in %s", plural, groupVersion)
				}
			}
		}
		return nil
	})
}

// awaitOpenAPI fetches every document, because a server may list one that it has yet to build.
func (s *session) awaitOpenAPI(ctx context.Context, served map[string][]string) error {
	groupVersions := slices.Sorted(maps.Keys(served))
	err := inParallel(installers, len(groupVersions), func(_, i int) error {
		var paths [][]byte
		for _, plural := range served[groupVersions[i]] {
			paths = append(paths, fmt.Appendf(nil, `"/apis/%s/%s"`, groupVersions[i], plural))
		}
		return s.awaitTexts(ctx, "/openapi/v3/apis/"+groupVersions[i], paths)
	})
	if err != nil {
		return err
	}
	var entries [][]byte
	for _, groupVersion := range groupVersions {
		entries = append(entries, fmt.Appendf(nil, `"apis/%s"`, groupVersion))
	}
	return s.awaitTexts(ctx, "/openapi/v3", entries)
}

func (s *session) awaitTexts(ctx context.Context, path string, texts [][]byte) error {
	var document bytes.Buffer
	return eventually(ctx, func() error {
		if err := s.admin.do(ctx, call{path: path}, &document); err != nil {
			return err
		}
		for _, text := range texts {
			if !bytes.Contains(document.Bytes(), text) {
				return fmt.Errorf("%s lacks %s", path, text)
			}
		}
		return nil
	})
}
