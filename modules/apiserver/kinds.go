package apiserver

import (
	"slices"

	"rise.dev/rise/modules/apiserver/internal/authn/grant"
	"rise.dev/rise/modules/apiserver/internal/kinds/access"
	"rise.dev/rise/modules/apiserver/internal/kinds/definitions"
	"rise.dev/rise/modules/apiserver/internal/kinds/families"
	"rise.dev/rise/modules/apiserver/internal/kinds/scopes"
	"rise.dev/rise/modules/apiserver/internal/kinds/trust"
	"rise.dev/rise/modules/apiserver/internal/registry"
)

// builtInKinds lists the compiled-in kinds in the order of discovery. Of two with the same
// plural, kubectl takes the one whose group comes first.
func (s *Server) builtInKinds(hooks *webhooks) []*registry.Kind {
	namespace, scopeKinds := scopes.Kinds()
	for _, kind := range hooks.kinds {
		kind.OperatorOnly = true // admission sees and steers every tenant's writes
	}
	return slices.Concat(
		[]*registry.Kind{namespace},
		grant.Declare(coreKinds(s.config)),
		access.ReviewKinds(s.tokens),
		access.RBACKinds(),
		hooks.kinds,
		[]*registry.Kind{definitions.Kind(hooks.converters)},
		sweepKinds(),
		scopeKinds,
		grant.Declare(access.NativeKinds()),
		trust.Kinds(s.config.PublicURL),
		[]*registry.Kind{families.Kind()},
	)
}
