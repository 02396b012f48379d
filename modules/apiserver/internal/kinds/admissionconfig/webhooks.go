package admissionconfig

import (
	"slices"
	"sync"

	v1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/apiserver/pkg/admission/plugin/webhook/matchconditions"
	webhookutil "k8s.io/apiserver/pkg/util/webhook"
)

// Webhooks is one webhook configuration.
type Webhooks struct {
	origin
	Hooks []*Webhook
}

// Webhook is a webhook of either sort, in the type that has the fields of both.
type Webhook struct {
	v1.MutatingWebhook
	Mutating bool
	Match    Match
	// Conditions compiles on first use, and returns nil if there are none.
	Conditions func() matchconditions.Matcher
}

func newMutating(config *v1.MutatingWebhookConfiguration) indexed {
	return newWebhooks(config.Webhooks, true)
}

func newValidating(config *v1.ValidatingWebhookConfiguration) indexed {
	return newWebhooks(widen(config.Webhooks), false)
}

func newWebhooks(hooks []v1.MutatingWebhook, mutating bool) *Webhooks {
	made := new(Webhooks)
	for _, hook := range hooks {
		made.Hooks = append(made.Hooks, &Webhook{
			MutatingWebhook: hook, Mutating: mutating,
			Match: newMatch(&v1.MatchResources{
				ResourceRules: unnamed(hook.Rules), MatchPolicy: hook.MatchPolicy,
				NamespaceSelector: hook.NamespaceSelector, ObjectSelector: hook.ObjectSelector,
			}),
			Conditions: sync.OnceValue(func() matchconditions.Matcher {
				return compileConditions(hook.MatchConditions, false, hook.FailurePolicy, "webhook", hook.Name)
			}),
		})
	}
	return made
}

func unnamed(rules []v1.RuleWithOperations) []v1.NamedRuleWithOperations {
	named := make([]v1.NamedRuleWithOperations, len(rules))
	for i, rule := range rules {
		named[i].RuleWithOperations = rule
	}
	return named
}

func widen(hooks []v1.ValidatingWebhook) []v1.MutatingWebhook {
	wide := make([]v1.MutatingWebhook, len(hooks))
	for i, hook := range hooks {
		wide[i] = v1.MutatingWebhook{
			Name: hook.Name, ClientConfig: hook.ClientConfig, Rules: hook.Rules, FailurePolicy: hook.FailurePolicy,
			MatchPolicy: hook.MatchPolicy, NamespaceSelector: hook.NamespaceSelector, ObjectSelector: hook.ObjectSelector,
			SideEffects: hook.SideEffects, TimeoutSeconds: hook.TimeoutSeconds,
			AdmissionReviewVersions: hook.AdmissionReviewVersions, MatchConditions: hook.MatchConditions,
		}
	}
	return wide
}

func defaultMutating(config *v1.MutatingWebhookConfiguration) {
	for i := range config.Webhooks {
		defaultWebhook(&config.Webhooks[i])
		setDefault(&config.Webhooks[i].ReinvocationPolicy, v1.NeverReinvocationPolicy)
	}
}

func defaultValidating(config *v1.ValidatingWebhookConfiguration) {
	for i, wide := range widen(config.Webhooks) {
		defaultWebhook(&wide) // the rules and the service are shared
		hook := &config.Webhooks[i]
		hook.FailurePolicy, hook.MatchPolicy, hook.TimeoutSeconds = wide.FailurePolicy, wide.MatchPolicy, wide.TimeoutSeconds
		hook.NamespaceSelector, hook.ObjectSelector = wide.NamespaceSelector, wide.ObjectSelector
	}
}

func defaultWebhook(hook *v1.MutatingWebhook) {
	setDefault(&hook.FailurePolicy, v1.Fail)
	setDefault(&hook.MatchPolicy, v1.Equivalent)
	setDefault(&hook.NamespaceSelector, metav1.LabelSelector{})
	setDefault(&hook.ObjectSelector, metav1.LabelSelector{})
	setDefault(&hook.TimeoutSeconds, 10)
	if service := hook.ClientConfig.Service; service != nil {
		setDefault(&service.Port, 443)
	}
	for i := range hook.Rules {
		setDefault(&hook.Rules[i].Scope, v1.AllScopes)
	}
}

func validateMutating(config *v1.MutatingWebhookConfiguration) field.ErrorList {
	return validateWebhooks(config.Webhooks)
}

func validateValidating(config *v1.ValidatingWebhookConfiguration) field.ErrorList {
	return validateWebhooks(widen(config.Webhooks))
}

func validateWebhooks(hooks []v1.MutatingWebhook) (errs field.ErrorList) {
	names := seen{}
	for i, hook := range hooks {
		path := field.NewPath("webhooks").Index(i)
		errs = slices.Concat(errs,
			validation.IsFullyQualifiedName(path.Child("name"), hook.Name),
			validateRules(unnamed(hook.Rules), path.Child("rules")),
			oneOf(path.Child("failurePolicy"), hook.FailurePolicy, v1.Fail, v1.Ignore),
			oneOf(path.Child("matchPolicy"), hook.MatchPolicy, v1.Equivalent, v1.Exact),
			// With these two classes only, every webhook can be called in a dry run.
			oneOf(path.Child("sideEffects"), hook.SideEffects, v1.SideEffectClassNone, v1.SideEffectClassNoneOnDryRun),
		)
		if hook.SideEffects == nil {
			errs = append(errs, field.Required(path.Child("sideEffects"), "must specify one of None, NoneOnDryRun"))
		}
		if seconds := *hook.TimeoutSeconds; seconds < 1 || seconds > 30 {
			errs = append(errs, field.Invalid(path.Child("timeoutSeconds"), seconds, "the timeout value must be between 1 and 30 seconds"))
		}
		errs = slices.Concat(errs,
			validateSelector(hook.NamespaceSelector, path.Child("namespaceSelector")),
			validateSelector(hook.ObjectSelector, path.Child("objectSelector")),
			oneOf(path.Child("reinvocationPolicy"), hook.ReinvocationPolicy, v1.IfNeededReinvocationPolicy, v1.NeverReinvocationPolicy),
			validateClientConfig(hook.ClientConfig, path.Child("clientConfig")),
			validateConditions(hook.MatchConditions, false, path.Child("matchConditions")),
			validateReviewVersions(hook.AdmissionReviewVersions, path.Child("admissionReviewVersions")),
			names.once(path.Child("name"), hook.Name),
		)
	}
	return errs
}

func validateClientConfig(config v1.WebhookClientConfig, path *field.Path) field.ErrorList {
	switch service := config.Service; {
	case (config.URL == nil) == (service == nil):
		return field.ErrorList{field.Required(path, "exactly one of url or service is required")}
	case service == nil:
		return webhookutil.ValidateWebhookURL(path.Child("url"), *config.URL, true)
	default:
		return webhookutil.ValidateWebhookService(path.Child("service"), service.Namespace, service.Name, service.Path, *service.Port)
	}
}

func validateReviewVersions(versions []string, path *field.Path) (errs field.ErrorList) {
	if len(versions) == 0 {
		return field.ErrorList{field.Required(path, "must specify one of v1, v1beta1")}
	}
	for i, version := range versions {
		if slices.Contains(versions[:i], version) {
			errs = append(errs, field.Invalid(path.Index(i), version, "duplicate version"))
		} else {
			errs = append(errs, invalidIf(path.Index(i), version, validation.IsDNS1035Label(version))...)
		}
	}
	if !slices.Contains(versions, "v1") && !slices.Contains(versions, "v1beta1") {
		errs = append(errs, field.Invalid(path, versions, "must include at least one of v1, v1beta1"))
	}
	return errs
}
