// Package admissionconfig has the kinds that configure admission: the two webhook configurations,
// ValidatingAdmissionPolicy and its binding. The catalog keeps each object as a *Webhooks, a
// *Policy or a *Binding, which stays the same value until the object's generation changes.
package admissionconfig

import (
	"fmt"

	v1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/json"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"rise.dev/rise/modules/apiserver/internal/gotype"
	"rise.dev/rise/modules/apiserver/internal/registry"
)

// Kinds returns the four kinds.
func Kinds() []*registry.Kind {
	policy := newKind("ValidatingAdmissionPolicy", "validatingadmissionpolicies", defaultPolicy, validatePolicy, newPolicy,
		gotype.Column[v1.ValidatingAdmissionPolicy]{
			Name: "Validations", Type: "integer", Description: "How many validations it has.",
			Cell: func(policy *v1.ValidatingAdmissionPolicy) any { return len(policy.Spec.Validations) },
		},
		gotype.Column[v1.ValidatingAdmissionPolicy]{Name: "ParamKind", Description: "The kind of its parameters.", Cell: showParamKind},
	)
	policy.Versions[0].Status, policy.StatusNotIndexed = true, true

	return []*registry.Kind{
		newKind("MutatingWebhookConfiguration", "mutatingwebhookconfigurations", defaultMutating, validateMutating, newMutating,
			webhooksColumn(func(config *v1.MutatingWebhookConfiguration) any { return len(config.Webhooks) })),
		policy,
		newKind("ValidatingAdmissionPolicyBinding", "validatingadmissionpolicybindings", defaultBinding, validateBinding, newBinding,
			gotype.Column[v1.ValidatingAdmissionPolicyBinding]{
				Name: "PolicyName", Description: "The policy that it binds.",
				Cell: func(binding *v1.ValidatingAdmissionPolicyBinding) any { return binding.Spec.PolicyName },
			},
			gotype.Column[v1.ValidatingAdmissionPolicyBinding]{Name: "ParamRef", Description: "The parameters that it passes.", Cell: showParamRef},
		),
		newKind("ValidatingWebhookConfiguration", "validatingwebhookconfigurations", defaultValidating, validateValidating, newValidating,
			webhooksColumn(func(config *v1.ValidatingWebhookConfiguration) any { return len(config.Webhooks) })),
	}
}

// origin says which state of which object something in the catalog was made from.
type origin struct {
	uid        types.UID
	generation int64
}

func (o *origin) source() *origin { return o }

type indexed interface{ source() *origin }

func newKind[T any, P interface {
	gotype.Pointer[T]
	metav1.Object
}](name, plural string, setDefaults func(P), validate func(P) field.ErrorList, index func(P) indexed, columns ...gotype.Column[T]) *registry.Kind {
	kind := gotype.NewKind(v1.SchemeGroupVersion.WithKind(name), plural, setDefaults)
	kind.Names.Categories, kind.Generation = []string{"api-extensions"}, true
	kind.Versions[0].Table = gotype.Table(append(append([]gotype.Column[T]{gotype.NameColumn[T]()}, columns...), gotype.AgeColumn[T]())...)
	kind.Validate = gotype.Validator(func(_ *registry.Write, value, old *T) field.ErrorList {
		if old != nil && P(old).GetGeneration() == P(value).GetGeneration() {
			return nil // only metadata or status changes
		}
		return validate(value)
	})
	kind.Index = func(body []byte, previous any) any {
		value := P(new(T))
		if json.Unmarshal(body, value) != nil {
			return nil // it was made from this very type
		}
		from := origin{value.GetUID(), value.GetGeneration()}
		if known, ok := previous.(indexed); ok && *known.source() == from {
			return known
		}
		made := index(value)
		*made.source() = from
		return made
	}
	return kind.Complete()
}

func webhooksColumn[T any](count func(*T) any) gotype.Column[T] {
	return gotype.Column[T]{Name: "Webhooks", Type: "integer", Description: "How many webhooks it has.", Cell: count}
}

const unset = "<unset>"

func showParamKind(policy *v1.ValidatingAdmissionPolicy) any {
	if kind := policy.Spec.ParamKind; kind != nil {
		return kind.APIVersion + "/" + kind.Kind
	}
	return unset
}

func showParamRef(binding *v1.ValidatingAdmissionPolicyBinding) any {
	switch ref := binding.Spec.ParamRef; {
	case ref == nil:
		return unset
	case ref.Name == "":
		return metav1.FormatLabelSelector(ref.Selector)
	case ref.Namespace == "":
		return "*/" + ref.Name
	default:
		return fmt.Sprintf("%s/%s", ref.Namespace, ref.Name)
	}
}
