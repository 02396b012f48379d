package admission

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"

	v1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apiserver/pkg/admission"
	"k8s.io/apiserver/pkg/admission/plugin/policy/validating"
	celconfig "k8s.io/apiserver/pkg/apis/cel"

	"rise.dev/rise/modules/apiserver/internal/kinds/admissionconfig"
	"rise.dev/rise/modules/apiserver/internal/registry"
)

// failureAnnotation is where the action Audit records failed validations.
const failureAnnotation = "validation.policy.admission.k8s.io/validation_failure"

// misconfigured is an error that is a policy's or a binding's own, and so falls under failurePolicy.
// One of the database does not: it must not let a write through.
type misconfigured struct{ error }

// evaluation is one subject's way through the policies. They all run, so that none's warnings are lost.
type evaluation struct {
	*request
	subject   *subject
	namespace *corev1.Namespace
	refusal   error
}

func (r *request) enforce(policies []boundPolicy) error {
	for _, s := range r.subjects {
		e := &evaluation{request: r, subject: s}
		for _, policy := range policies {
			if err := e.applyPolicy(policy); err != nil {
				return err
			}
		}
		// An expression that is interrupted looks like one that failed, which a policy may ignore.
		if err := cmp.Or(r.Context.Err(), e.refusal); err != nil {
			return err
		}
	}
	return nil
}

func (e *evaluation) applyPolicy(policy boundPolicy) error {
	matched, err := e.match(&policy.Match, e.subject)
	if err != nil || matched == nil {
		return err
	}
	var paramVersion *registry.Version
	if policy.ParamKind != nil {
		gvk := schema.FromAPIVersionAndKind(policy.ParamKind.APIVersion, policy.ParamKind.Kind)
		if paramVersion = e.served(gvk); paramVersion == nil {
			e.fail(policy.Policy, nil, fmt.Sprintf("failed to configure policy: failed to find resource referenced by paramKind: '%v'", gvk))
			return nil
		}
	}
	for _, binding := range policy.bindings {
		err := e.applyBinding(policy.Policy, binding, matched, paramVersion)
		if problem, ok := errors.AsType[misconfigured](err); ok {
			e.fail(policy.Policy, binding, "failed to configure binding: "+problem.Error())
		} else if err != nil {
			return err
		}
	}
	return nil
}

func (e *evaluation) applyBinding(policy *admissionconfig.Policy, binding *admissionconfig.Binding, matched *form, paramVersion *registry.Version) error {
	if bound, err := e.match(&binding.Match, e.subject); err != nil || bound == nil {
		return err
	}
	params, err := e.params(paramVersion, binding.ParamRef)
	if err != nil || len(params) == 0 {
		return err
	}
	shown, err := e.show(e.subject, matched)
	if err != nil {
		return misconfigured{fmt.Errorf("failed to convert object version: %w", err)}
	}
	if policy.ReadsNamespace {
		if err := e.readNamespace(); err != nil {
			return err
		}
	}
	for _, param := range params {
		result := policy.Validator().Validate(e.Context, matched.GetResource(), shown, param, e.namespace, celconfig.RuntimeCELCostBudget, e.request)
		for _, decision := range result.Decisions {
			if decision.Action == validating.ActionDeny {
				e.act(policy, binding, decision)
			}
		}
		for _, annotation := range result.AuditAnnotations {
			switch annotation.Action {
			case validating.AuditAnnotationActionPublish:
				e.annotate(policy.Name+"/"+annotation.Key, annotation.Value)
			case validating.AuditAnnotationActionError:
				e.fail(policy, binding, annotation.Error)
			case validating.AuditAnnotationActionExclude:
			}
		}
	}
	return nil
}

// act does what a binding asks for when a validation fails.
func (e *evaluation) act(policy *admissionconfig.Policy, binding *admissionconfig.Binding, decision validating.PolicyDecision) {
	for _, action := range binding.Actions {
		switch action {
		case v1.Deny:
			e.deny(policy, binding, decision.Reason, decision.Message)
		case v1.Warn:
			e.Warnings = append(e.Warnings, fmt.Sprintf("Validation failed for %s: %s", describe(policy, binding), decision.Message))
		case v1.Audit:
			e.annotate(failureAnnotation, fmt.Sprintf("%s: %s", describe(policy, binding), decision.Message))
		}
	}
}

// fail applies failurePolicy to a policy that cannot be evaluated.
func (e *evaluation) fail(policy *admissionconfig.Policy, binding *admissionconfig.Binding, message string) {
	if !policy.FailsOpen {
		e.deny(policy, binding, "", message)
	}
}

var codes = map[metav1.StatusReason]int32{
	metav1.StatusReasonForbidden:             http.StatusForbidden,
	metav1.StatusReasonInvalid:               http.StatusUnprocessableEntity,
	metav1.StatusReasonRequestEntityTooLarge: http.StatusRequestEntityTooLarge,
}

func (e *evaluation) deny(policy *admissionconfig.Policy, binding *admissionconfig.Binding, reason metav1.StatusReason, message string) {
	if e.refusal != nil {
		return
	}
	message = fmt.Sprintf("%s denied request: %s", describe(policy, binding), message)
	e.refusal = admission.NewForbidden(e.subject.forms[0], errors.New(message))
	if refusal, ok := errors.AsType[*apierrors.StatusError](e.refusal); ok {
		status := &refusal.ErrStatus
		status.Reason = cmp.Or(reason, metav1.StatusReasonInvalid)
		status.Code, status.Details.Causes = codes[status.Reason], []metav1.StatusCause{{Message: message}}
	}
}

func describe(policy *admissionconfig.Policy, binding *admissionconfig.Binding) string {
	if binding == nil {
		return fmt.Sprintf("ValidatingAdmissionPolicy '%s'", policy.Name)
	}
	return fmt.Sprintf("ValidatingAdmissionPolicy '%s' with binding '%s'", policy.Name, binding.Name)
}
