package apiserver

import (
	"context"
	"encoding/json"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"rise.dev/rise/modules/apiserver/internal/pipeline"
	policyseed "rise.dev/rise/modules/apiserver/internal/policy/seed"
	"rise.dev/rise/platform/api/v1alpha1"
)

// seed makes what every installation has, where it is missing, and restores what may not be changed.
func seed(ctx context.Context, p *pipeline.Pipeline) error {
	catalog, err := p.Catalog(ctx)
	if err != nil {
		return err
	}
	defaultNamespace := &corev1.Namespace{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Namespace"}, ObjectMeta: metav1.ObjectMeta{Name: metav1.NamespaceDefault}}
	for _, wanted := range append(policyseed.Objects(), defaultNamespace) {
		gvk := wanted.GetObjectKind().GroupVersionKind()
		send := func(verb, name string, mediaType types.PatchType, body any) error {
			encoded, err := json.Marshal(body)
			if err == nil {
				_, err = p.Serve(ctx, &pipeline.Request{
					Credential: pipeline.System, UserAgent: "rise", Verb: verb, Name: name, MediaType: string(mediaType), Body: encoded,
					Resource: catalog.Kinds.ByKind(gvk.GroupKind()).Resource().WithVersion(gvk.Version),
				})
			}
			return err
		}
		err := send("get", wanted.GetName(), "", nil)
		switch {
		case apierrors.IsNotFound(err):
			err = send("create", "", "", wanted)
		case err == nil && policyseed.Immutable(gvk.GroupKind(), wanted.GetName()):
			err = send("patch", wanted.GetName(), types.JSONPatchType, []any{map[string]any{"op": "add", "path": "/spec", "value": specOf(wanted)}})
		case err == nil && gvk.Kind == v1alpha1.KindUser:
			// Whoever holds the key file must always have a way back in.
			err = send("patch", wanted.GetName(), types.MergePatchType, map[string]any{"spec": map[string]any{"active": true}})
		}
		if err != nil && !apierrors.IsAlreadyExists(err) {
			return fmt.Errorf("seeding the %s %s: %w", gvk.Kind, wanted.GetName(), err)
		}
	}
	return nil
}

func specOf(obj any) json.RawMessage {
	var parts v1alpha1.Object[json.RawMessage]
	encoded, _ := json.Marshal(obj) //nolint:errchkjson // a compiled-in value
	_ = json.Unmarshal(encoded, &parts)
	return parts.Spec
}
