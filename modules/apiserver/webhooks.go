package apiserver

import (
	"context"
	"fmt"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"

	"rise.dev/rise/modules/apiserver/internal/admission"
	"rise.dev/rise/modules/apiserver/internal/conversion"
	"rise.dev/rise/modules/apiserver/internal/kinds/admissionconfig"
	"rise.dev/rise/modules/apiserver/internal/kinds/definitions"
	"rise.dev/rise/modules/apiserver/internal/object"
	"rise.dev/rise/modules/apiserver/internal/pipeline"
	"rise.dev/rise/modules/apiserver/internal/registry"
	"rise.dev/rise/modules/apiserver/internal/webhook"
)

// WebhookConfig says how admission and conversion webhooks are reached.
type WebhookConfig struct {
	// Services gives addresses to the Services that a clientConfig may name, each as
	// NAMESPACE/NAME[:PORT]=HOST:PORT. An entry without a port stands for all of that Service's.
	Services []string
}

// Validate lets a program refuse a mistake before it starts anything.
func (c WebhookConfig) Validate() error {
	_, err := webhook.ParseServices(c.Services)
	return err
}

// webhooks is the wiring of everything that calls out to users' servers.
type webhooks struct {
	kinds      []*registry.Kind
	converters definitions.Converters
	admission  *admission.Controller
}

func newWebhooks(config Config) (*webhooks, error) {
	services, err := webhook.ParseServices(config.Webhooks.Services)
	if err != nil {
		return nil, fmt.Errorf("webhook services: %w", err)
	}
	client, err := webhook.NewClient(services)
	if err != nil {
		return nil, err
	}
	return &webhooks{
		kinds:     admissionconfig.Kinds(),
		admission: &admission.Controller{Client: client, Logger: config.Logger},
		converters: func(header *apiextensionsv1.CustomResourceDefinition) func(context.Context, []*object.Object, *registry.Version) ([]*object.Object, error) {
			return conversion.New(client, header.Spec.Conversion.Webhook).Convert
		},
	}, nil
}

func (w *webhooks) attach(p *pipeline.Pipeline) {
	w.admission.Pipeline, p.Admission = p, w.admission.For
}
