// Package families is the ResourceFamily kind.
package families

import (
	_ "embed"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	"k8s.io/apimachinery/pkg/util/json"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"rise.dev/rise/modules/apiserver/internal/kinds/access"
	"rise.dev/rise/modules/apiserver/internal/kinds/definitions"
	"rise.dev/rise/modules/apiserver/internal/object"
	"rise.dev/rise/modules/apiserver/internal/registry"
	"rise.dev/rise/modules/apiserver/internal/structural"
	"rise.dev/rise/platform/api/v1alpha1"
)

//go:embed family.yaml
var declaration []byte

// Kind returns the kind.
func Kind() *registry.Kind {
	kind := structural.BuiltIn(declaration)[v1alpha1.KindResourceFamily]
	access.CheckSpec(kind, validate)
	kind.Project, kind.Deleting = claimNames, refuseWithMembers
	kind.Index = func(body []byte, _ any) any {
		family := new(v1alpha1.ResourceFamily)
		if json.Unmarshal(body, family) != nil {
			return nil
		}
		family.ManagedFields = nil
		return family
	}
	return kind.Complete()
}

func validate(_ *registry.Write, family, old *v1alpha1.ResourceFamily) (errs field.ErrorList) {
	spec, path := &family.Spec, field.NewPath("spec")
	if spec.Singular == "" {
		spec.Singular = strings.ToLower(spec.Family)
	}
	check := func(at *field.Path, value string, complaints []string) {
		for _, complaint := range complaints {
			errs = append(errs, field.Invalid(at, value, complaint))
		}
	}
	check(path.Child("group"), spec.Group, validation.IsDNS1123Subdomain(spec.Group))
	check(path.Child("family"), spec.Family, validation.IsDNS1035Label(strings.ToLower(spec.Family)))
	check(path.Child("plural"), spec.Plural, validation.IsDNS1035Label(spec.Plural))
	check(path.Child("singular"), spec.Singular, validation.IsDNS1035Label(spec.Singular))
	for i, name := range spec.ShortNames {
		check(path.Child("shortNames").Index(i), name, validation.IsDNS1035Label(name))
	}
	if _, known := structural.ParentKinds[spec.Parent]; !known && spec.Parent != "" {
		errs = append(errs, field.NotSupported(path.Child("parent"), spec.Parent, slices.Sorted(maps.Keys(structural.ParentKinds))))
	}
	if old == nil {
		return errs
	}
	was := &old.Spec
	errs = append(errs, apivalidation.ValidateImmutableField(spec.Group, was.Group, path.Child("group"))...)
	errs = append(errs, apivalidation.ValidateImmutableField(spec.Family, was.Family, path.Child("family"))...)
	errs = append(errs, apivalidation.ValidateImmutableField(spec.Plural, was.Plural, path.Child("plural"))...)
	errs = append(errs, apivalidation.ValidateImmutableField(spec.Parent, was.Parent, path.Child("parent"))...)
	if !slices.Equal(spec.Columns[:min(len(was.Columns), len(spec.Columns))], was.Columns) {
		errs = append(errs, field.Forbidden(path.Child("columns"), "columns can only be added at the end"))
	}
	return errs
}

// claimNames refuses a name that a kind or another family of the group has.
func claimNames(write *registry.Write) error {
	spec, err := object.Field[v1alpha1.ResourceFamilySpec](write.Object, "spec")
	if err != nil {
		return err
	}
	return write.Require(func(catalog *registry.Catalog) error {
		resources, kinds := definitions.NamesInUse(catalog, spec.Group, write.Object.Name)
		taken := slices.DeleteFunc(spec.ResourceNames(), func(name string) bool { return !resources.Has(name) })
		if kinds.Has(spec.Family) {
			taken = append(taken, spec.Family)
		}
		if len(taken) == 0 {
			return nil
		}
		return apierrors.NewConflict(write.Resource.GroupResource(), write.Object.Name, fmt.Errorf("%q is already in use in the group", taken[0]))
	})
}

func refuseWithMembers(write *registry.Write) error {
	return write.Require(func(catalog *registry.Catalog) error {
		for _, definition := range catalog.Definitions() {
			if definition.Family == write.Old.Name {
				return apierrors.NewConflict(write.Resource.GroupResource(), write.Old.Name, errors.New("it still has member kinds"))
			}
		}
		return nil
	})
}
