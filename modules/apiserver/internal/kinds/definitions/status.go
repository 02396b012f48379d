package definitions

import (
	"cmp"
	"fmt"
	"reflect"
	"slices"

	"k8s.io/apiextensions-apiserver/pkg/apihelpers"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	utilerrors "k8s.io/apimachinery/pkg/util/errors"
	"k8s.io/apimachinery/pkg/util/sets"

	"rise.dev/rise/modules/apiserver/internal/object"
	"rise.dev/rise/modules/apiserver/internal/registry"
	"rise.dev/rise/platform/api/v1alpha1"
)

type (
	names     = apiextensionsv1.CustomResourceDefinitionNames
	condition = apiextensionsv1.CustomResourceDefinitionCondition
)

// projectStatus does in the storing transaction what Kubernetes' controllers do a moment after it.
func projectStatus(write *registry.Write) error {
	obj := write.Object
	definition := &apiextensionsv1.CustomResourceDefinition{ObjectMeta: obj.ObjectMeta}
	var before apiextensionsv1.CustomResourceDefinition
	var errs [3]error
	definition.Spec.Group, _ = object.Lookup(obj.Fields, "spec", "group").(string)
	definition.Spec.Names, errs[0] = object.Field[names](obj, "spec", "names")
	definition.Status, errs[1] = object.Field[apiextensionsv1.CustomResourceDefinitionStatus](obj, "status")
	if write.Old != nil {
		before.Status, errs[2] = object.Field[apiextensionsv1.CustomResourceDefinitionStatus](write.Old, "status")
	}
	if err := cmp.Or(errs[:]...); err != nil {
		return err
	}

	family := write.Catalog.Family(obj.Annotations[v1alpha1.AnnotationFamily])
	if categories := &definition.Spec.Names.Categories; family != nil && !slices.Contains(*categories, family.Spec.Plural) {
		*categories = append(*categories, family.Spec.Plural)
	}

	decide := func(catalog *registry.Catalog) (names, condition) {
		return AcceptNames(catalog, definition.Spec.Group, definition.Spec.Names, before.Status.AcceptedNames)
	}
	accepted, verdict := decide(write.Catalog)
	write.Assumptions = append(write.Assumptions, func(catalog *registry.Catalog) bool {
		now, _ := decide(catalog)
		return reflect.DeepEqual(now, accepted)
	})
	definition.Status.AcceptedNames = accepted

	established := condition{Type: apiextensionsv1.Established, Status: "False", Reason: "NotAccepted", Message: "not all names are accepted"}
	if verdict.Status == "True" || apihelpers.IsCRDConditionTrue(&before, apiextensionsv1.Established) {
		established.Status, established.Reason, established.Message = "True", "InitialNamesAccepted", "the initial names have been accepted"
	}
	conditions := append(approval(definition), verdict, established)
	if obj.DeletionTimestamp != nil {
		conditions = append(conditions, condition{
			Type: apiextensionsv1.Terminating, Status: "True", Reason: "InstanceDeletionInProgress", Message: "CustomResource deletion is in progress",
		})
	}
	for _, next := range conditions {
		apihelpers.SetCRDCondition(definition, next)
	}
	return obj.SetField("status", definition.Status)
}

// approval is the condition that groups under k8s.io and kubernetes.io get. Validation refuses the states not named here.
func approval(definition *apiextensionsv1.CustomResourceDefinition) []condition {
	if !apihelpers.IsProtectedCommunityGroup(definition.Spec.Group) {
		return nil
	}
	claim := definition.Annotations[apiextensionsv1.KubeAPIApprovedAnnotation]
	verdict := condition{
		Type: apiextensionsv1.KubernetesAPIApprovalPolicyConformant, Status: "True", Reason: "ApprovedAnnotation", Message: "approved in " + claim,
	}
	if state, _ := apihelpers.GetAPIApprovalState(definition.Annotations); state != apihelpers.APIApproved {
		verdict.Status, verdict.Reason, verdict.Message = "False", "UnapprovedAnnotation", fmt.Sprintf("not approved: %q", claim)
	}
	return []condition{verdict}
}

// AcceptNames grants each requested name that the definition holds already or that nothing else
// in its group does. The condition reports the last conflict.
func AcceptNames(catalog *registry.Catalog, group string, requested, held names) (
	apiextensionsv1.CustomResourceDefinitionNames, apiextensionsv1.CustomResourceDefinitionCondition,
) {
	resources, kinds := NamesInUse(catalog, group, "")
	accepted := held
	accepted.Categories = requested.Categories
	verdict := condition{Type: apiextensionsv1.NamesAccepted, Status: "True", Reason: "NoConflicts", Message: "no conflicts found"}
	grant := func(reason string, used sets.Set[string], wanted, had []string) bool {
		var conflicts []error
		for _, name := range wanted {
			if used.Has(name) && !slices.Contains(had, name) {
				conflicts = append(conflicts, fmt.Errorf("%q is already in use", name))
			}
		}
		if len(conflicts) > 0 {
			verdict.Status, verdict.Reason, verdict.Message = "False", reason, utilerrors.NewAggregate(conflicts).Error()
		}
		return len(conflicts) == 0
	}
	grantOne := func(reason string, used sets.Set[string], wanted string, into *string) {
		if grant(reason, used, []string{wanted}, []string{*into}) {
			*into = wanted
		}
	}
	grantOne("PluralConflict", resources, requested.Plural, &accepted.Plural)
	grantOne("SingularConflict", resources, requested.Singular, &accepted.Singular)
	if grant("ShortNamesConflict", resources, requested.ShortNames, held.ShortNames) {
		accepted.ShortNames = requested.ShortNames
	}
	grantOne("KindConflict", kinds, requested.Kind, &accepted.Kind)
	grantOne("ListKindConflict", kinds, requested.ListKind, &accepted.ListKind)
	return accepted, verdict
}

// NamesInUse returns the names that the kinds and the families of a group hold, but for one family's.
func NamesInUse(catalog *registry.Catalog, group, exceptFamily string) (resources, kinds sets.Set[string]) {
	resources, kinds = sets.New[string](), sets.New[string]()
	use := func(owner string, held names) {
		if owner == group {
			resources.Insert(held.Plural, held.Singular).Insert(held.ShortNames...)
			kinds.Insert(held.Kind, held.ListKind)
		}
	}
	for _, kind := range catalog.Kinds.BuiltIn() {
		use(kind.Group, kind.Names)
	}
	for _, definition := range catalog.Definitions() {
		use(definition.Group, definition.Accepted)
	}
	for _, family := range catalog.Families() {
		if family.Name != exceptFamily {
			use(family.Spec.Group, names{ShortNames: family.Spec.ResourceNames(), Kind: family.Spec.Family})
		}
	}
	return resources, kinds
}
