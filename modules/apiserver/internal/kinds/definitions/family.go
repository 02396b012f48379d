package definitions

import (
	"fmt"
	"maps"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"rise.dev/rise/modules/apiserver/internal/object"
	"rise.dev/rise/modules/apiserver/internal/policy"
	"rise.dev/rise/modules/apiserver/internal/registry"
	"rise.dev/rise/modules/apiserver/internal/store"
	"rise.dev/rise/platform/api/v1alpha1"
)

// nameFamily lets the annotation say a family's spec.family, and stores the name of its object.
func nameFamily(write *registry.Write) {
	named := write.Object.Annotations[v1alpha1.AnnotationFamily]
	if named == "" || write.Catalog.Family(named) != nil {
		return
	}
	for _, family := range write.Catalog.Families() {
		if family.Spec.Family == named && family.Spec.Group == object.Lookup(write.Object.Fields, "spec", "group") {
			write.Object.Annotations = maps.Clone(write.Object.Annotations)
			write.Object.Annotations[v1alpha1.AnnotationFamily] = family.Name
		}
	}
}

// validateJoin checks a new definition against the family that it names.
func validateJoin(write *registry.Write, definition *apiextensionsv1.CustomResourceDefinition) field.ErrorList {
	name, joins := definition.Annotations[v1alpha1.AnnotationFamily]
	if !joins {
		return nil
	}
	family, path := write.Catalog.Family(name), annotationPath(v1alpha1.AnnotationFamily)
	use := policy.Request{Verb: "use", Kind: write.Catalog.Kinds.ByResource(registry.FamilyResource).ForPolicy(), Name: name}
	if family != nil {
		use.Labels = family.Labels
	}
	write.Needs = append(write.Needs, use)
	switch {
	case family == nil || family.DeletionTimestamp != nil:
		return field.ErrorList{field.NotFound(path, name)}
	case family.Spec.Group != definition.Spec.Group || family.Spec.Parent != definition.Annotations[v1alpha1.AnnotationParent] ||
		definition.Spec.Scope != apiextensionsv1.NamespaceScoped:
		return field.ErrorList{field.Invalid(path, name, fmt.Sprintf(
			"a member must be Namespaced, in the group %q, and have the annotation %s: %q", family.Spec.Group, v1alpha1.AnnotationParent, family.Spec.Parent))}
	}
	write.Assumptions = append(write.Assumptions, func(catalog *registry.Catalog) bool { return catalog.Family(name) == family })
	return nil
}

// familyClaim holds an object's name against the other kinds of its family.
func familyClaim(family string) func(*object.Object) []registry.Claim {
	return func(obj *object.Object) []registry.Claim {
		return []registry.Claim{{
			ID: store.Hash("family", family, obj.Namespace, obj.Name), Conflict: "an object of another kind in the family " + family + " has this name",
		}}
	}
}
