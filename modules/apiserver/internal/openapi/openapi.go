// Package openapi publishes the schemas and paths of the served kinds.
package openapi

import (
	"net/http"

	"rise.dev/rise/modules/apiserver/internal/discovery"
	"rise.dev/rise/modules/apiserver/internal/registry"
)

// Handler serves OpenAPI.
type Handler struct{}

// New returns a Handler.
func New() *Handler { return new(Handler) }

// Serve has no document yet.
func (*Handler) Serve(http.ResponseWriter, *http.Request, *registry.Kinds) error {
	return discovery.ErrNotFound
}
