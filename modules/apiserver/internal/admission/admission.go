// Package admission runs operators' webhooks and ValidatingAdmissionPolicies over writes.
//
// The configuration is read from the Catalog that a write is decided on. The pipeline starts
// a write again if that has changed by the commit, so no replica ever applies an outdated one.
package admission

import (
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"

	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apiserver/pkg/admission"

	"rise.dev/rise/modules/apiserver/internal/kinds/admissionconfig"
	"rise.dev/rise/modules/apiserver/internal/pipeline"
	"rise.dev/rise/modules/apiserver/internal/registry"
	"rise.dev/rise/modules/apiserver/internal/webhook"
)

// keptConfigurations is how many are remembered, since requests on older catalogs run beside those on the latest.
const keptConfigurations = 4

// Controller gives a pipeline its admission. Its exported fields are set once, before use.
type Controller struct {
	// Pipeline is where expressions' parameters are read and their questions of access answered.
	Pipeline *pipeline.Pipeline
	Client   *webhook.Client
	Logger   *slog.Logger

	last   atomic.Pointer[lookup]
	mutex  sync.Mutex
	recent []*configuration
}

type lookup struct {
	catalog   *registry.Catalog
	admission pipeline.Admission
}

// For is the pipeline's Admission.
func (c *Controller) For(catalog *registry.Catalog) pipeline.Admission {
	if last := c.last.Load(); last != nil && last.catalog == catalog {
		return last.admission
	}
	var sources []any
	for _, kind := range catalog.Kinds.BuiltIn() {
		if kind.Group == admissionregistrationv1.GroupName {
			for _, source := range registry.Indexed[any](catalog, kind.Prefix("")) {
				sources = append(sources, source)
			}
		}
	}
	found := &lookup{catalog: catalog}
	if len(sources) > 0 {
		found.admission = c.configurationOf(sources)
	}
	c.last.Store(found)
	return found.admission
}

func (c *Controller) configurationOf(sources []any) *configuration {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	if at := slices.IndexFunc(c.recent, func(known *configuration) bool { return slices.Equal(known.sources, sources) }); at >= 0 {
		return c.recent[at]
	}
	made := &configuration{Controller: c, sources: sources}
	c.recent = append([]*configuration{made}, c.recent[:min(len(c.recent), keptConfigurations-1)]...)
	return made
}

// configuration is one state of all the admission objects.
type configuration struct {
	*Controller
	// sources are what the catalog keeps of them, each kind in the order of its names.
	sources []any
	// plans holds a *plan for each endpoint that has been written to.
	plans sync.Map
}

type endpoint struct {
	resource    schema.GroupResource
	subresource string
	operation   admission.Operation
}

// plan is the part of a configuration whose rules could match writes to one endpoint.
type plan struct {
	mutating, validating []*admissionconfig.Webhook
	policies             []boundPolicy
}

type boundPolicy struct {
	*admissionconfig.Policy
	bindings []*admissionconfig.Binding
}

func (c *configuration) planFor(write *registry.Write) *plan {
	key := endpoint{write.Resource.GroupResource(), subresourceOf(write), operationOf(write)}
	known, ok := c.plans.Load(key)
	if !ok {
		known, _ = c.plans.LoadOrStore(key, c.newPlan(key, write.Catalog))
	}
	return known.(*plan) //nolint:forcetypeassert // stored above
}

func (c *configuration) newPlan(to endpoint, catalog *registry.Catalog) *plan {
	made, kind := new(plan), catalog.Kinds.ByResource(to.resource)
	if kind.Group == admissionregistrationv1.GroupName && kind.Origin == "" {
		return made // or a broken webhook could never be mended
	}
	kinds := sharingObjects(catalog, kind)
	bindings := map[string][]*admissionconfig.Binding{}
	for _, source := range c.sources {
		if binding, ok := source.(*admissionconfig.Binding); ok {
			bindings[binding.Policy] = append(bindings[binding.Policy], binding)
		}
	}
	for _, source := range c.sources {
		switch source := source.(type) {
		case *admissionconfig.Policy:
			if bound := bindings[source.Name]; len(bound) > 0 && couldMatch(source.Match.Rules, to, kinds) {
				made.policies = append(made.policies, boundPolicy{source, bound})
			}
		case *admissionconfig.Webhooks:
			for _, hook := range source.Hooks {
				switch {
				case !couldMatch(hook.Match.Rules, to, kinds):
				case hook.Mutating:
					made.mutating = append(made.mutating, hook)
				default:
					made.validating = append(made.validating, hook)
				}
			}
		}
	}
	return made
}

// Concerns implements pipeline.Admission.
func (c *configuration) Concerns(write *registry.Write) bool {
	plan := c.planFor(write)
	return len(plan.mutating)+len(plan.policies)+len(plan.validating) > 0
}

// Mutate implements pipeline.Admission.
func (c *configuration) Mutate(write *registry.Write) error {
	hooks := c.planFor(write).mutating
	if len(hooks) == 0 {
		return nil
	}
	return newRequest(c.Controller, write).mutate(hooks)
}

// Validate implements pipeline.Admission. Policies come first, since they call nobody.
func (c *configuration) Validate(write *registry.Write) error {
	plan := c.planFor(write)
	if len(plan.policies)+len(plan.validating) == 0 {
		return nil
	}
	request := newRequest(c.Controller, write)
	if err := request.enforce(plan.policies); err != nil {
		return err
	}
	return request.validate(plan.validating)
}
