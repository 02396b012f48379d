package core

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"rise.dev/rise/modules/apiserver/internal/gotype"
	"rise.dev/rise/modules/apiserver/internal/quota"
	"rise.dev/rise/modules/apiserver/internal/registry"
)

// The names without a domain that Kubernetes knows, besides those of huge pages.
var (
	computeNames  = sets.New("cpu", "memory", "requests.cpu", "requests.memory", "limits.cpu", "limits.memory")
	storageNames  = sets.New("ephemeral-storage", "requests.ephemeral-storage", "limits.ephemeral-storage", "requests.storage")
	countingNames = sets.New("pods", "services", "replicationcontrollers", "resourcequotas", "secrets", "configmaps",
		"persistentvolumeclaims", "services.nodeports", "services.loadbalancers")
)

func isStandardQuotaName(name string) bool {
	return computeNames.Has(name) || storageNames.Has(name) || countingNames.Has(name) ||
		strings.HasPrefix(name, corev1.ResourceHugePagesPrefix) || strings.HasPrefix(name, corev1.ResourceRequestsHugePagesPrefix)
}

func takesWholeNumbers(name string) bool {
	extended := strings.Contains(name, "/") && !strings.Contains(name, corev1.ResourceDefaultNamespacePrefix) &&
		!strings.HasPrefix(name, corev1.DefaultResourceRequestsPrefix) && len(validation.IsQualifiedName(corev1.DefaultResourceRequestsPrefix+name)) == 0
	return extended || countingNames.Has(name)
}

func resourceQuotaKind() *registry.Kind {
	kind := newCoreKind("ResourceQuota", roundQuantities, "quota")
	kind.ReturnDeleted = true
	kind.Hooks = registry.Hooks{Validate: gotype.Validator(validateResourceQuota), Index: quota.Index, StatusNotIndexed: true}
	version := kind.Versions[0]
	version.Status = true
	type column = gotype.Column[corev1.ResourceQuota]
	version.Table = gotype.Table(
		gotype.NameColumn[corev1.ResourceQuota](),
		column{Name: "Request", Description: "What is used, and what may be.", Cell: usageCell(false)},
		column{Name: "Limit", Description: "The same for the names that start with \"limits.\".", Cell: usageCell(true)},
		gotype.AgeColumn[corev1.ResourceQuota](),
	)
	return kind.Complete()
}

func usageCell(ofLimits bool) func(*corev1.ResourceQuota) any {
	return func(value *corev1.ResourceQuota) any {
		var entries []string
		for _, name := range slices.Sorted(maps.Keys(value.Status.Hard)) {
			if used, hard := value.Status.Used[name], value.Status.Hard[name]; strings.HasPrefix(string(name), "limits.") == ofLimits {
				entries = append(entries, fmt.Sprintf("%s: %s/%s", name, &used, &hard))
			}
		}
		return strings.Join(entries, ", ")
	}
}

func roundQuantities(value *corev1.ResourceQuota) {
	for _, list := range []corev1.ResourceList{value.Spec.Hard, value.Status.Hard, value.Status.Used} {
		for name, quantity := range list {
			quantity.RoundUp(resource.Milli)
			list[name] = quantity
		}
	}
}

func validateResourceQuota(write *registry.Write, value, old *corev1.ResourceQuota) field.ErrorList {
	if write.Subresource == "status" {
		status := field.NewPath("status")
		return append(validateQuantities(value.Status.Hard, status.Child("hard")), validateQuantities(value.Status.Used, status.Child("used"))...)
	}
	spec := field.NewPath("spec")
	errs := slices.Concat(gotype.ValidateFinalizers(value.Finalizers), validateQuantities(value.Spec.Hard, spec.Child("hard")), validateQuotaScopes(&value.Spec))
	if old != nil && !sets.New(value.Spec.Scopes...).Equal(sets.New(old.Spec.Scopes...)) {
		errs = append(errs, field.Invalid(spec.Child("scopes"), value.Spec.Scopes, "field is immutable"))
	}
	return errs
}

func validateQuantities(list corev1.ResourceList, listPath *field.Path) (errs field.ErrorList) {
	for _, key := range slices.Sorted(maps.Keys(list)) {
		name, quantity := string(key), list[key]
		path := listPath.Key(name)
		complaints := validation.IsQualifiedName(name)
		if !strings.Contains(name, "/") && !isStandardQuotaName(name) {
			if len(complaints) == 0 && key != corev1.ResourceStorage {
				complaints = append(complaints, "must be a standard resource type or fully qualified")
			}
			complaints = append(complaints, "must be a standard resource for quota")
		}
		errs = append(errs, invalid(path, name, complaints)...)
		if quantity.Sign() < 0 {
			errs = append(errs, field.Invalid(path, quantity.String(), "must be greater than or equal to 0"))
		}
		if rounded := quantity.DeepCopy(); takesWholeNumbers(name) && !rounded.RoundUp(0) {
			errs = append(errs, field.Invalid(path, quantity.String(), "must be an integer"))
		}
	}
	return errs
}
