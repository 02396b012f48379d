package apiserver

import (
	"rise.dev/rise/modules/apiserver/internal/kinds/core"
	"rise.dev/rise/modules/apiserver/internal/pipeline"
	"rise.dev/rise/modules/apiserver/internal/quota"
	"rise.dev/rise/modules/apiserver/internal/registry"
)

// coreKinds are the kinds that Kubernetes' own clients expect of any server.
func coreKinds(config Config) []*registry.Kind { return core.Kinds(config.EventLifetime) }

func attachQuota(p *pipeline.Pipeline) { p.Quota = quota.Tightest }
