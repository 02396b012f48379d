package definitions

import (
	"maps"
	"slices"

	"k8s.io/apiextensions-apiserver/pkg/apis/apiextensions"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/validation"
	"k8s.io/apiextensions-apiserver/pkg/registry/customresourcedefinition"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"rise.dev/rise/modules/apiserver/internal/registry"
	"rise.dev/rise/modules/apiserver/internal/structural"
	"rise.dev/rise/platform/api/v1alpha1"
)

// immutableAnnotations decide where and how a definition's objects are stored.
var immutableAnnotations = []string{v1alpha1.AnnotationParent, v1alpha1.AnnotationStatusMode, v1alpha1.AnnotationFamily}

func validate(write *registry.Write, written, stored *apiextensionsv1.CustomResourceDefinition) field.ErrorList {
	var definition, old apiextensions.CustomResourceDefinition
	err := apiextensionsv1.Convert_v1_CustomResourceDefinition_To_apiextensions_CustomResourceDefinition(written, &definition, nil)
	if err == nil && stored != nil {
		err = apiextensionsv1.Convert_v1_CustomResourceDefinition_To_apiextensions_CustomResourceDefinition(stored, &old, nil)
	}
	if err != nil {
		return field.ErrorList{field.InternalError(nil, err)}
	}

	ctx, strategy := write.Context, customresourcedefinition.NewStrategy(nil)
	var errs field.ErrorList
	switch {
	case write.Subresource == "status":
		return validation.ValidateUpdateCustomResourceDefinitionStatus(ctx, &definition, &old)
	case stored == nil:
		errs = slices.Concat(strategy.Validate(ctx, &definition), validatePlace(write.Catalog, written), validateJoin(write, written))
		write.Warnings = append(write.Warnings, strategy.WarningsOnCreate(ctx, &definition)...)
	default:
		errs = strategy.ValidateUpdate(ctx, &definition, &old)
		for _, key := range immutableAnnotations {
			errs = append(errs, apivalidation.ValidateImmutableField(written.Annotations[key], stored.Annotations[key], annotationPath(key))...)
		}
		write.Warnings = append(write.Warnings, strategy.WarningsOnUpdate(ctx, &definition, &old)...)
	}
	return errs
}

func annotationPath(key string) *field.Path { return field.NewPath("metadata", "annotations").Key(key) }

// validatePlace checks where a new definition's objects would be stored.
func validatePlace(catalog *registry.Catalog, definition *apiextensionsv1.CustomResourceDefinition) (errs field.ErrorList) {
	resource := schema.GroupResource{Group: definition.Spec.Group, Resource: definition.Spec.Names.Plural}
	if kind := catalog.Kinds.ByResource(resource); kind != nil && kind.Origin == "" {
		errs = append(errs, field.Forbidden(field.NewPath("metadata", "name"), "Rise serves this resource itself"))
	}
	if mode, set := definition.Annotations[v1alpha1.AnnotationStatusMode]; set && mode != v1alpha1.StatusModeControllers {
		errs = append(errs, field.NotSupported(annotationPath(v1alpha1.AnnotationStatusMode), mode, []string{v1alpha1.StatusModeControllers}))
	}
	parent, fixed := definition.Annotations[v1alpha1.AnnotationParent]
	path := annotationPath(v1alpha1.AnnotationParent)
	switch _, known := structural.ParentKinds[parent]; {
	case fixed && !known:
		errs = append(errs, field.NotSupported(path, parent, slices.Sorted(maps.Keys(structural.ParentKinds))))
	case fixed && definition.Spec.Scope != apiextensionsv1.NamespaceScoped:
		errs = append(errs, field.Invalid(path, parent, "a kind with a parent must have the scope Namespaced"))
	}
	return errs
}
