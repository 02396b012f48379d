package apiserver

import (
	"rise.dev/rise/modules/apiserver/internal/pipeline"
	"rise.dev/rise/modules/apiserver/internal/registry"
)

// coreKinds are the kinds that Kubernetes' own clients expect of any server.
func coreKinds(Config) []*registry.Kind { return nil }

func attachQuota(*pipeline.Pipeline) {}
