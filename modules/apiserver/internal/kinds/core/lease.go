package core

import (
	"maps"

	coordinationv1 "k8s.io/api/coordination/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"

	"rise.dev/rise/modules/apiserver/internal/gotype"
	"rise.dev/rise/modules/apiserver/internal/registry"
	"rise.dev/rise/modules/apiserver/internal/tree"
)

func leaseKind() *registry.Kind {
	kind := gotype.NewKind[coordinationv1.Lease](coordinationv1.SchemeGroupVersion.WithKind("Lease"), "leases", nil)
	kind.Parent, kind.CreateOnUpdate = tree.AnyScope, true
	kind.Prepare, kind.Validate = dropCoordinatedElection, gotype.Validator(validateLease)
	kind.Versions[0].Table = gotype.Table(
		gotype.NameColumn[coordinationv1.Lease](),
		gotype.Column[coordinationv1.Lease]{Name: "Holder", Description: "Who holds it.", Cell: func(lease *coordinationv1.Lease) any {
			return ptr.Deref(lease.Spec.HolderIdentity, "")
		}},
		gotype.AgeColumn[coordinationv1.Lease](),
	)
	return kind.Complete()
}

// dropCoordinatedElection drops the fields of a feature that is off in Kubernetes too.
func dropCoordinatedElection(write *registry.Write) error {
	spec, _ := write.Object.Fields["spec"].(map[string]any)
	spec = maps.Clone(spec)
	delete(spec, "strategy")
	delete(spec, "preferredHolder")
	write.Object.Fields["spec"] = spec
	return nil
}

func validateLease(_ *registry.Write, lease, _ *coordinationv1.Lease) (errs field.ErrorList) {
	if seconds := ptr.Deref(lease.Spec.LeaseDurationSeconds, 1); seconds <= 0 {
		errs = append(errs, field.Invalid(field.NewPath("spec", "leaseDurationSeconds"), seconds, "must be greater than 0"))
	}
	if transitions := ptr.Deref(lease.Spec.LeaseTransitions, 0); transitions < 0 {
		errs = append(errs, field.Invalid(field.NewPath("spec", "leaseTransitions"), transitions, "must be greater than or equal to 0"))
	}
	return errs
}
