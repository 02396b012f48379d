package apiserver

import (
	"context"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"rise.dev/rise/modules/apiserver/internal/pipeline"
)

// seed makes what every installation has, where it is missing.
func seed(ctx context.Context, p *pipeline.Pipeline) error {
	_, err := p.Serve(ctx, &pipeline.Request{
		Verb: "create", Resource: schema.GroupVersionResource{Version: "v1", Resource: "namespaces"},
		Body: []byte(`{"metadata":{"name":"default"}}`), UserAgent: "rise",
	})
	if err != nil && !apierrors.IsAlreadyExists(err) {
		return fmt.Errorf("seeding: %w", err)
	}
	return nil
}
