package admission

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	jsonpatch "gopkg.in/evanphx/json-patch.v4"
	admissionv1 "k8s.io/api/admission/v1"
	v1 "k8s.io/api/admissionregistration/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/managedfields"
	"k8s.io/apiserver/pkg/admission"
	webhookplugin "k8s.io/apiserver/pkg/admission/plugin/webhook"
	webhookerrors "k8s.io/apiserver/pkg/admission/plugin/webhook/errors"
	"k8s.io/apiserver/pkg/admission/plugin/webhook/generic"
	webhookrequest "k8s.io/apiserver/pkg/admission/plugin/webhook/request"
	"k8s.io/apiserver/pkg/endpoints/handlers/fieldmanager"
	webhookutil "k8s.io/apiserver/pkg/util/webhook"

	"rise.dev/rise/modules/apiserver/internal/kinds/admissionconfig"
	"rise.dev/rise/modules/apiserver/internal/object"
)

// call is one review by one webhook.
type call struct {
	hook    *admissionconfig.Webhook
	subject *subject
	// prepare sets these.
	form  *form
	shown *admission.VersionedAttributes
	// send sets these.
	warnings    []string
	annotations map[string]string
	patch       jsonpatch.Patch
}

func (r *request) callsOf(hooks []*admissionconfig.Webhook) []*call {
	calls := make([]*call, 0, len(hooks)*len(r.subjects))
	for _, hook := range hooks {
		for _, s := range r.subjects {
			calls = append(calls, &call{hook: hook, subject: s})
		}
	}
	return calls
}

// prepare reports whether a call is to be made, for the object as it now is.
func (r *request) prepare(c *call) (due bool, err error) {
	if c.form, err = r.match(&c.hook.Match, c.subject); err == nil && c.form != nil {
		c.shown, err = r.show(c.subject, c.form)
	}
	switch {
	case err != nil:
		return false, apierrors.NewInternalError(err)
	case c.form == nil || c.hook.Conditions() == nil:
		return c.form != nil, nil
	}
	result := c.hook.Conditions().Match(r.Context, c.shown, nil, r)
	if result.Error != nil {
		return false, apierrors.NewForbidden(c.shown.GetResource().GroupResource(), c.shown.GetName(), result.Error)
	}
	return result.Matches, r.Context.Err()
}

// send makes a call, and returns the refusal if there is one. Several may run at once.
func (r *request) send(c *call) error {
	c.warnings, c.annotations, c.patch = nil, nil, nil
	response, err := r.exchange(c)
	switch {
	case r.Context.Err() != nil:
		return r.Context.Err()
	case err != nil && *c.hook.FailurePolicy == v1.Ignore:
		r.Logger.WarnContext(r.Context, "A webhook failed, and its failurePolicy lets the write through",
			"webhook", c.hook.Name, "error", err, "resource", r.Resource.GroupResource().String(), "namespace", r.Namespace, "name", r.Name)
		return nil
	case err != nil:
		return apierrors.NewInternalError(&webhookutil.ErrCallingWebhook{WebhookName: c.hook.Name, Reason: err})
	}
	if c.warnings, c.annotations = response.Warnings, response.AuditAnnotations; !response.Allowed {
		refusal := webhookerrors.ToStatusErr(c.hook.Name, response.Result)
		if refusal.ErrStatus.Code > 999 {
			refusal.ErrStatus.Code = 400 // net/http cannot send it
		}
		return refusal
	}
	return nil
}

// keepRemarks passes on what a webhook said besides its verdict.
func (r *request) keepRemarks(c *call) {
	r.Warnings = append(r.Warnings, c.warnings...)
	for _, key := range slices.Sorted(maps.Keys(c.annotations)) {
		r.annotate(c.hook.Name+"/"+key, c.annotations[key])
	}
}

// exchange fails in the ways that failurePolicy is about.
func (r *request) exchange(c *call) (*webhookrequest.AdmissionResponse, error) {
	uid, review, answer, err := webhookrequest.CreateAdmissionObjects(c.shown, &generic.WebhookInvocation{
		Webhook:  webhookplugin.NewMutatingWebhookAccessor("", "", &c.hook.MutatingWebhook),
		Resource: c.form.GetResource(), Subresource: r.subresource, Kind: c.form.GetKind(),
	})
	if err != nil {
		return nil, fmt.Errorf("could not create admission objects: %w", err)
	}
	if err := r.Client.Post(r.Context, c.hook.ClientConfig, time.Duration(*c.hook.TimeoutSeconds)*time.Second, review, answer); err != nil {
		return nil, fmt.Errorf("failed to call webhook: %w", err)
	}
	response, err := webhookrequest.VerifyAdmissionResponse(uid, c.hook.Mutating, answer)
	switch {
	case err != nil:
		return nil, fmt.Errorf("received invalid webhook response: %w", err)
	case !response.Allowed || len(response.Patch) == 0:
		return response, nil
	case response.PatchType != admissionv1.PatchTypeJSONPatch:
		return nil, fmt.Errorf("unsupported patch type %q", response.PatchType)
	}
	patch, err := jsonpatch.DecodePatch(response.Patch)
	if err != nil {
		return nil, fmt.Errorf("received undecodable patch in webhook response: %w", err)
	}
	c.patch = patch
	return response, nil
}

// validate calls the webhooks all at once. Of several refusals, the client gets the first in their order.
func (r *request) validate(hooks []*admissionconfig.Webhook) error {
	var calls []*call
	for _, c := range r.callsOf(hooks) {
		if due, err := r.prepare(c); err != nil {
			return err
		} else if due {
			calls = append(calls, c)
		}
	}
	refusals := make([]error, len(calls))
	var running sync.WaitGroup
	for i, c := range calls {
		running.Go(func() { refusals[i] = r.send(c) })
	}
	running.Wait()
	for _, c := range calls {
		r.keepRemarks(c)
	}
	return cmp.Or(refusals...)
}

// mutate calls the webhooks in turn, and then once more those that asked to see what others changed after them.
func (r *request) mutate(hooks []*admissionconfig.Webhook) error {
	original, calls := r.Object, r.callsOf(hooks)
	changes, sawChanges := 0, map[*call]int{}
	for _, again := range []bool{false, true} {
		for _, c := range calls {
			if saw, reinvocable := sawChanges[c]; again && (!reinvocable || saw == changes) {
				continue
			}
			if due, err := r.prepare(c); err != nil {
				return err
			} else if !due {
				continue
			}
			err := r.send(c)
			if r.keepRemarks(c); err != nil {
				return err
			}
			if changed, err := r.applyPatch(c); err != nil {
				return apierrors.NewInternalError(fmt.Errorf("admission webhook %q %w", c.hook.Name, err))
			} else if changed {
				changes++
			}
			if *c.hook.ReinvocationPolicy == v1.IfNeededReinvocationPolicy {
				sawChanges[c] = changes
			}
		}
	}
	if changes == 0 {
		return nil
	}
	if err := managedfields.ValidateManagedFields(r.Object.ManagedFields); err != nil {
		r.Object.ManagedFields = original.ManagedFields
		r.Warnings = append(r.Warnings, fmt.Sprintf(fieldmanager.InvalidManagedFieldsAfterMutatingAdmissionWarningFormat, err))
	}
	return nil
}

// applyPatch has errors that follow the webhook's name in a sentence.
func (r *request) applyPatch(c *call) (changed bool, err error) {
	switch {
	case len(c.patch) == 0:
		return false, nil
	case c.form.object == nil:
		return false, errors.New("attempted to modify the object, which is not supported for this operation")
	}
	obj, err := patched(c.form.object, c.patch)
	if err != nil {
		return false, fmt.Errorf("returned a patch that cannot be applied: %w", err)
	} else if obj == nil {
		return false, nil
	}
	if err := r.adopt(obj, c.form); err != nil {
		return false, fmt.Errorf("made an object that cannot be stored: %w", err)
	}
	return true, nil
}

// patched returns nil if the patch changes nothing.
func patched(original *object.Object, patch jsonpatch.Patch) (*object.Object, error) {
	before, err := original.AppendJSON(nil)
	if err != nil {
		return nil, err
	}
	after, err := patch.Apply(before)
	if err != nil {
		return nil, err
	}
	obj, _, err := object.Decode(after)
	if err != nil {
		return nil, err
	}
	if obj.TypeMeta != original.TypeMeta {
		return nil, errors.New("it changes apiVersion or kind")
	}
	if after, err = obj.AppendJSON(nil); err != nil || bytes.Equal(before, after) {
		return nil, err
	}
	return obj, nil
}
