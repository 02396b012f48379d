package core

import (
	corev1 "k8s.io/api/core/v1"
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
		ValidateName: scopes.ValidateParentName, Prepare: keepOnlySecretNames, Cleanup: registry.Cascade(false),
		Validate: func(write *registry.Write) field.ErrorList { return validateFinalizers(write.Object.Finalizers) },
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

// keepOnlySecretNames drops the rest of each reference: the Secrets are those of the account's own namespace.
func keepOnlySecretNames(write *registry.Write) error {
	references, err := object.Field[[]corev1.LocalObjectReference](write.Object, "secrets")
	if err != nil || len(references) == 0 {
		return err
	}
	return write.Object.SetField("secrets", references)
}
