// Package webhook carries admission and conversion reviews to users' servers.
package webhook

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"time"

	admissionv1 "k8s.io/api/admission/v1"
	admissionv1beta1 "k8s.io/api/admission/v1beta1"
	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	apiextensionsv1beta1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1beta1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	webhookutil "k8s.io/apiserver/pkg/util/webhook"
	"k8s.io/client-go/rest"
	"k8s.io/utils/ptr"
)

// MaxResponseBytes leaves room for the largest object, however a webhook escapes it.
const MaxResponseBytes = 32 << 20

// Client calls webhooks. It keeps connections by address and CA bundle, so a change to either holds at once.
type Client struct{ manager webhookutil.ClientManager }

// NewClient returns a client that finds services at these addresses.
func NewClient(services Services) (*Client, error) {
	manager, err := webhookutil.NewClientManager(
		[]schema.GroupVersion{
			admissionv1.SchemeGroupVersion, admissionv1beta1.SchemeGroupVersion,
			apiextensionsv1.SchemeGroupVersion, apiextensionsv1beta1.SchemeGroupVersion,
		},
		admissionv1.AddToScheme, admissionv1beta1.AddToScheme, apiextensionsv1.AddToScheme, apiextensionsv1beta1.AddToScheme,
	)
	if err != nil {
		return nil, err
	}
	manager.SetServiceResolver(services)
	manager.SetAuthenticationInfoResolver(&webhookutil.AuthenticationInfoResolverDelegator{
		ClientConfigForFunc: func(string) (*rest.Config, error) { return newConfig(), nil },
		ClientConfigForServiceFunc: func(name, namespace string, port int) (*rest.Config, error) {
			config := newConfig()
			// A proxy could be handed the .svc name to look up.
			config.Proxy = func(*http.Request) (*url.URL, error) { return nil, nil } //nolint:nilnil // means no proxy
			_, err := services.ResolveEndpoint(namespace, name, int32(port))
			return config, err
		},
	})
	return &Client{manager}, nil
}

func newConfig() *rest.Config {
	return &rest.Config{
		UserAgent: "rise-apiserver", WarningHandler: rest.NoWarnings{},
		WrapTransport: func(next http.RoundTripper) http.RoundTripper { return guard{next} },
	}
}

// guard refuses redirects, which would send an object where no operator pointed, and bounds what is read.
type guard struct{ next http.RoundTripper }

func (g guard) RoundTrip(request *http.Request) (*http.Response, error) {
	response, err := g.next.RoundTrip(request)
	if err != nil {
		return nil, err
	}
	if response.StatusCode/100 == 3 {
		response.Body.Close()
		return nil, fmt.Errorf("the webhook answered %d, and redirects are not followed", response.StatusCode)
	}
	response.Body = http.MaxBytesReader(nil, response.Body, MaxResponseBytes)
	return response, nil
}

// Post sends a review and fills in the response. Its errors wrap nothing, so that a webhook's own
// 404 or timeout is never taken for the request's.
func (c *Client) Post(ctx context.Context, to admissionregistrationv1.WebhookClientConfig, timeout time.Duration, review, response runtime.Object) error {
	// Charts leave a blank line where a CA bundle is yet to be injected.
	config := webhookutil.ClientConfig{URL: ptr.Deref(to.URL, ""), CABundle: bytes.TrimSpace(to.CABundle)}
	if service := to.Service; service != nil {
		config.Service = &webhookutil.ClientConfigService{
			Namespace: service.Namespace, Name: service.Name, Path: ptr.Deref(service.Path, ""), Port: ptr.Deref(service.Port, 0),
		}
	}
	client, err := c.manager.HookClient(config)
	if err != nil {
		return err
	}
	err = client.Post().Timeout(timeout).Body(review).Do(ctx).Into(response)
	if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
		return fmt.Errorf("the response is larger than %d bytes", MaxResponseBytes)
	} else if err != nil {
		return errors.New(err.Error())
	}
	return nil
}
