package admission_test

import (
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"rise.dev/rise/modules/apiserver/internal/admission"
	"rise.dev/rise/modules/apiserver/internal/gotype"
	"rise.dev/rise/modules/apiserver/internal/kinds/admissionconfig"
	"rise.dev/rise/modules/apiserver/internal/registry"
	"rise.dev/rise/modules/apiserver/internal/store"
)

var configMaps = gotype.NewKind[corev1.ConfigMap](corev1.SchemeGroupVersion.WithKind("ConfigMap"), "configmaps", nil).Complete()

func emptyCatalog() *registry.Catalog {
	return registry.NewCatalog(slices.Concat(admissionconfig.Kinds(), []*registry.Kind{configMaps}), nil)
}

// withWebhook stores a configuration with a webhook on widgets. Generation zero removes it.
func withWebhook(catalog *registry.Catalog, name string, generation int) *registry.Catalog {
	change := &store.Change{Key: store.NewKey("validatingwebhookconfigurations.admissionregistration.k8s.io", "", name)}
	if generation > 0 {
		change.After = &store.Record{Body: fmt.Appendf(nil, `{"metadata":{"name":%q,"uid":"u","generation":%d},
		  "webhooks":[{"rules":[{"apiGroups":["*"],"apiVersions":["*"],"resources":["widgets"],"operations":["*"]}]}]}`, name, generation)}
	}
	return catalog.With(change).(*registry.Catalog)
}

// The pipeline starts a write again whenever this value changes under it.
func TestAdmissionChangesOnlyWithItsConfiguration(t *testing.T) {
	var controller admission.Controller
	assert.Nil(t, controller.For(emptyCatalog()))

	first := withWebhook(emptyCatalog(), "a", 1)
	before := controller.For(first)
	require.NotNil(t, before)
	assert.Same(t, before, controller.For(withWebhook(first, "a", 1)), "a change to metadata")

	second := withWebhook(first, "a", 2)
	after := controller.For(second)
	assert.NotSame(t, before, after)
	assert.Same(t, before, controller.For(first), "a request on the older catalog")
	assert.Same(t, after, controller.For(second))
	assert.Nil(t, controller.For(withWebhook(second, "a", 0)))
}

func BenchmarkWriteThatMatchesNoneOfAHundredWebhooks(b *testing.B) {
	var controller admission.Controller
	catalog := emptyCatalog()
	for i := range 100 {
		catalog = withWebhook(catalog, fmt.Sprint("hook", i), 1)
	}
	write := &registry.Write{Catalog: catalog, Resource: configMaps.Resource().WithVersion("v1"), Object: configMaps.Storage.New()}
	b.ReportAllocs()
	for b.Loop() {
		if controller.For(catalog).Mutate(write) != nil || controller.For(catalog).Validate(write) != nil {
			b.Fatal("refused")
		}
	}
}
