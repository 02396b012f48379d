package apiserver

import (
	"rise.dev/rise/modules/apiserver/internal/kinds/definitions"
	"rise.dev/rise/modules/apiserver/internal/pipeline"
	"rise.dev/rise/modules/apiserver/internal/registry"
)

// WebhookConfig says how admission and conversion webhooks are reached.
type WebhookConfig struct{}

// webhooks is the wiring of everything that calls out to users' servers.
type webhooks struct {
	kinds      []*registry.Kind
	converters definitions.Converters
}

func newWebhooks(Config) (*webhooks, error) { return &webhooks{}, nil }

func (*webhooks) attach(*pipeline.Pipeline) {}
