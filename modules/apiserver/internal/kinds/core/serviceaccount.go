package core

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"rise.dev/rise/modules/apiserver/internal/gotype"
	"rise.dev/rise/modules/apiserver/internal/kinds/scopes"
	"rise.dev/rise/modules/apiserver/internal/object"
	"rise.dev/rise/modules/apiserver/internal/registry"
	"rise.dev/rise/modules/apiserver/internal/tree"
)

func serviceAccountKind() *registry.Kind {
	kind := newCoreKind[corev1.ServiceAccount]("ServiceAccount", nil, "sa")
	kind.Node, kind.ReturnDeleted = tree.ServiceAccount, true
	kind.Hooks = registry.Hooks{
		ValidateName: scopes.ValidateParentName, Prepare: keepOnlySecretNames, Validate: validateServiceAccount, Cleanup: registry.Cascade(false),
	}
	kind.Versions[0].Table = gotype.Table(
		gotype.NameColumn[corev1.ServiceAccount](),
		gotype.Column[corev1.ServiceAccount]{Name: "Secrets", Description: "How many Secrets it names.", Cell: func(account *corev1.ServiceAccount) any {
			return int64(len(account.Secrets))
		}},
		gotype.AgeColumn[corev1.ServiceAccount](),
	)
	return kind.Complete()
}

func validateServiceAccount(write *registry.Write) field.ErrorList {
	const deprecated = "kubernetes.io/enforce-mountable-secrets"
	if metav1.HasAnnotation(write.Object.ObjectMeta, deprecated) && (write.Old == nil || !metav1.HasAnnotation(write.Old.ObjectMeta, deprecated)) {
		write.Warnings = append(write.Warnings,
			"metadata.annotations["+deprecated+"]: deprecated in v1.32+; prefer separate namespaces to isolate access to mounted secrets")
	}
	return gotype.ValidateFinalizers(write.Object.Finalizers)
}

// keepOnlySecretNames drops the rest of each reference: the Secrets are those of the account's own namespace.
func keepOnlySecretNames(write *registry.Write) error {
	references, err := object.Field[[]corev1.LocalObjectReference](write.Object, "secrets")
	if err != nil || len(references) == 0 {
		return err
	}
	return write.Object.SetField("secrets", references)
}
