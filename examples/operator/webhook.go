package main

import (
	"context"
	"fmt"
	"net/url"

	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"
)

type linkWebhook struct{}

func addWebhooks(manager ctrl.Manager) error {
	return ctrl.NewWebhookManagedBy(manager, &Link{}).WithDefaulter(linkWebhook{}).WithValidator(linkWebhook{}).Complete()
}

// Default names a Link without a title after its host. A bad address is for validation to refuse.
func (linkWebhook) Default(_ context.Context, link *Link) error {
	if target, err := url.Parse(link.Spec.URL); err == nil && link.Spec.Title == "" {
		link.Spec.Title = target.Hostname()
	}
	return nil
}

func (linkWebhook) ValidateCreate(_ context.Context, link *Link) (admission.Warnings, error) {
	target, err := url.Parse(link.Spec.URL)
	switch {
	case err != nil || target.Hostname() == "" || target.Scheme != "http" && target.Scheme != "https":
		return nil, fmt.Errorf("spec.url: %q is not an http or https address", link.Spec.URL)
	case target.Scheme == "http":
		return admission.Warnings{"spec.url is not encrypted; prefer https"}, nil
	}
	return nil, nil
}

// ValidateUpdate judges only a new address, so that a Link from before the webhook can still be finalized.
func (w linkWebhook) ValidateUpdate(ctx context.Context, old, link *Link) (admission.Warnings, error) {
	if link.Spec.URL == old.Spec.URL {
		return nil, nil
	}
	return w.ValidateCreate(ctx, link)
}

func (linkWebhook) ValidateDelete(context.Context, *Link) (admission.Warnings, error) {
	return nil, nil
}
