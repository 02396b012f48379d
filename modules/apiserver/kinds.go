package apiserver

import (
	"slices"

	"rise.dev/rise/modules/apiserver/internal/kinds/definitions"
	"rise.dev/rise/modules/apiserver/internal/kinds/scopes"
	"rise.dev/rise/modules/apiserver/internal/registry"
)

// builtInKinds lists the compiled-in kinds in the order of discovery. Of two with the same
// plural, kubectl takes the one whose group comes first.
func builtInKinds(config Config, hooks *webhooks) []*registry.Kind {
	scopeKinds := scopes.Kinds()
	return slices.Concat(
		scopeKinds[:1], // Namespace
		coreKinds(config),
		hooks.kinds,
		[]*registry.Kind{definitions.Kind(hooks.converters)},
		sweepKinds(),
		scopeKinds[1:],
	)
}
