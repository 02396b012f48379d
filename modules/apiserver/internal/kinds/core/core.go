// Package core has the kinds that Kubernetes' own clients expect of any server: ConfigMap, Secret,
// ServiceAccount, Event, ResourceQuota and Lease. Their defaults, complaints and columns are kube-apiserver's.
package core

import (
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"rise.dev/rise/modules/apiserver/internal/gotype"
	"rise.dev/rise/modules/apiserver/internal/registry"
	"rise.dev/rise/modules/apiserver/internal/tree"
)

// Kinds returns the kinds in the order of discovery. An Event is kept for eventLifetime after its last write.
func Kinds(eventLifetime time.Duration) []*registry.Kind {
	event, newerEvent := eventKinds(eventLifetime)
	return []*registry.Kind{configMapKind(), secretKind(), serviceAccountKind(), event, resourceQuotaKind(), newerEvent, leaseKind()}
}

// newCoreKind starts a kind of the core group that lives in any scope.
func newCoreKind[T any, P gotype.Pointer[T]](name string, setDefaults func(P), shortNames ...string) *registry.Kind {
	kind := gotype.NewKind(corev1.SchemeGroupVersion.WithKind(name), strings.ToLower(name)+"s", setDefaults)
	kind.Parent, kind.Names.ShortNames, kind.UnconditionalUpdate = tree.AnyScope, shortNames, true
	return kind
}

// invalid makes one error of each complaint about a value.
func invalid(path *field.Path, value any, complaints []string) (errs field.ErrorList) {
	for _, complaint := range complaints {
		errs = append(errs, field.Invalid(path, value, complaint))
	}
	return errs
}
