// Package conversion changes objects between a definition's versions by calling its webhook.
package conversion

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"time"

	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	apiextensionsv1beta1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1beta1"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	metav1validation "k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/uuid"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"rise.dev/rise/modules/apiserver/internal/object"
	"rise.dev/rise/modules/apiserver/internal/registry"
	"rise.dev/rise/modules/apiserver/internal/webhook"
)

const (
	timeout = 30 * time.Second
	// batchBytes bounds the objects of one review, so that the answer stays within what is read.
	batchBytes = 2 << 20
)

// Converter calls one definition's webhook.
type Converter struct {
	client *webhook.Client
	to     admissionregistrationv1.WebhookClientConfig
	beta   bool
}

// New returns the converter of a valid definition whose strategy is Webhook.
func New(client *webhook.Client, config *apiextensionsv1.WebhookConversion) *Converter {
	versions := config.ConversionReviewVersions
	known := slices.IndexFunc(versions, func(version string) bool { return version == "v1" || version == "v1beta1" })
	return &Converter{client: client, beta: known >= 0 && versions[known] == "v1beta1", to: admissionregistrationv1.WebhookClientConfig{
		URL: config.ClientConfig.URL, CABundle: config.ClientConfig.CABundle,
		Service: (*admissionregistrationv1.ServiceReference)(config.ClientConfig.Service),
	}}
}

// Convert returns the objects in another version, in the same order. It leaves them as they are.
func (c *Converter) Convert(ctx context.Context, objects []*object.Object, to *registry.Version) ([]*object.Object, error) {
	// The field manager converts empty objects, which no webhook expects.
	if len(objects) == 1 && len(objects[0].Fields) == 0 && reflect.ValueOf(objects[0].ObjectMeta).IsZero() {
		return []*object.Object{to.New()}, nil
	}
	converted := make([]*object.Object, 0, len(objects))
	for len(converted) < len(objects) {
		rest := objects[len(converted):]
		batch, err := c.convertSome(ctx, rest, to.Type)
		if ctx.Err() != nil {
			return nil, ctx.Err()
		} else if err != nil {
			return nil, fmt.Errorf("conversion webhook for %v %w", rest[0].GroupVersionKind(), err)
		}
		converted = append(converted, batch...)
	}
	return converted, nil
}

// convertSome converts as many of the first objects as fit one review.
func (c *Converter) convertSome(ctx context.Context, objects []*object.Object, to metav1.TypeMeta) ([]*object.Object, error) {
	request := &apiextensionsv1.ConversionRequest{UID: uuid.NewUUID(), DesiredAPIVersion: to.APIVersion}
	for size := 0; size < batchBytes && len(request.Objects) < len(objects); {
		encoded, err := objects[len(request.Objects)].AppendJSON(nil)
		if err != nil {
			return nil, fmt.Errorf("failed: %w", err)
		}
		request.Objects, size = append(request.Objects, runtime.RawExtension{Raw: encoded}), size+len(encoded)
	}
	answers, err := c.review(ctx, request)
	if err != nil {
		return nil, fmt.Errorf("failed: %w", err)
	}
	if len(answers) != len(request.Objects) {
		return nil, fmt.Errorf("returned %d objects, expected %d", len(answers), len(request.Objects))
	}
	converted := make([]*object.Object, len(answers))
	for i, answer := range answers {
		if converted[i], err = accept(answer.Raw, objects[i], to); err != nil {
			return nil, err
		}
	}
	return converted, nil
}

func (c *Converter) review(ctx context.Context, request *apiextensionsv1.ConversionRequest) ([]runtime.RawExtension, error) {
	var answer apiextensionsv1.ConversionReview
	var err error
	if c.beta {
		var beta apiextensionsv1beta1.ConversionReview
		err = c.client.Post(ctx, c.to, timeout, &apiextensionsv1beta1.ConversionReview{
			Request: (*apiextensionsv1beta1.ConversionRequest)(request), Response: &apiextensionsv1beta1.ConversionResponse{},
		}, &beta)
		answer.Response = (*apiextensionsv1.ConversionResponse)(beta.Response)
	} else {
		// Kubernetes sends an empty response along, and some webhooks fill in that one.
		err = c.client.Post(ctx, c.to, timeout, &apiextensionsv1.ConversionReview{Request: request, Response: &apiextensionsv1.ConversionResponse{}}, &answer)
	}

	// Only v1 obliges a webhook to repeat the type and the UID.
	switch expected, response := apiextensionsv1.SchemeGroupVersion.WithKind("ConversionReview"), answer.Response; {
	case err != nil:
		return nil, err
	case !c.beta && answer.GroupVersionKind() != expected:
		return nil, fmt.Errorf("expected webhook response of %v, got %v", expected, answer.GroupVersionKind())
	case response == nil:
		return nil, errors.New("no response provided")
	case !c.beta && response.UID != request.UID:
		return nil, fmt.Errorf("expected response.uid=%q, got %q", request.UID, response.UID)
	case response.Result.Status == metav1.StatusSuccess:
		return response.ConvertedObjects, nil
	case response.Result.Message != "":
		return nil, errors.New(response.Result.Message)
	default:
		return nil, fmt.Errorf("response.result.status was '%s', not 'Success'", response.Result.Status)
	}
}

// accept reads a converted object. Of its metadata, only labels and annotations count.
func accept(encoded []byte, original *object.Object, to metav1.TypeMeta) (*object.Object, error) {
	obj, _, err := object.Decode(encoded)
	if err == nil {
		err = checkIdentity(obj, original, to)
	}
	if err != nil {
		return nil, fmt.Errorf("returned invalid object: %w", err)
	}
	var errs field.ErrorList
	if !maps.Equal(obj.Labels, original.Labels) {
		errs = metav1validation.ValidateLabels(obj.Labels, field.NewPath("metadata", "labels"))
	}
	if !maps.Equal(obj.Annotations, original.Annotations) {
		errs = append(errs, apivalidation.ValidateAnnotations(obj.Annotations, field.NewPath("metadata", "annotations"))...)
	}
	if len(errs) > 0 {
		return nil, fmt.Errorf("returned invalid metadata: %w", errs.ToAggregate())
	}
	labels, annotations := obj.Labels, obj.Annotations
	obj.ObjectMeta = original.ObjectMeta
	obj.Labels, obj.Annotations = labels, annotations
	return obj, nil
}

func checkIdentity(obj, original *object.Object, to metav1.TypeMeta) error {
	if obj.APIVersion != to.APIVersion {
		return fmt.Errorf("invalid groupVersion (expected %s, received %s)", to.APIVersion, obj.APIVersion)
	}
	for _, part := range [...]struct{ name, was, is string }{
		{"kind", original.Kind, obj.Kind},
		{"name", original.Name, obj.Name},
		{"namespace", original.Namespace, obj.Namespace},
		{"UID", string(original.UID), string(obj.UID)},
	} {
		if part.was != part.is {
			return fmt.Errorf("must have the same %s: %s != %s", part.name, part.was, part.is)
		}
	}
	return nil
}
