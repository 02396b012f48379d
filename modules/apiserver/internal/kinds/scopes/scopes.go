// Package scopes has the kinds Organization, Project and Environment, and Namespace, which is a view of all three.
package scopes

import (
	_ "embed"
	"errors"
	"fmt"
	"maps"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"rise.dev/rise/modules/apiserver/internal/object"
	"rise.dev/rise/modules/apiserver/internal/policy/seed"
	"rise.dev/rise/modules/apiserver/internal/registry"
	"rise.dev/rise/modules/apiserver/internal/structural"
	"rise.dev/rise/modules/apiserver/internal/tree"
	"rise.dev/rise/platform/api/v1alpha1"
)

//go:embed scopes.yaml
var declarations []byte

// Kinds returns Namespace, and the three kinds that it shows.
func Kinds() (namespace *registry.Kind, scopes []*registry.Kind) {
	byNode := map[tree.Kind]*registry.Kind{}
	for name, kind := range structural.BuiltIn(declarations) {
		kind.Node = tree.Kind(name)
		kind.Hooks = registry.Hooks{
			ValidateName: ValidateParentName, Validate: validatePath, Deleting: keepDefault, Cleanup: registry.Cascade(true), StatusNotIndexed: true,
		}
		byNode[kind.Node] = kind
	}
	byNode[tree.Organization].Project = appointInitialAdmin
	return namespaceKind(byNode), structural.Completed(maps.Values(byNode))
}

func appointInitialAdmin(write *registry.Write) error {
	admin, _ := object.Lookup(write.Object.Fields, "spec", "initialAdmin").(string)
	if admin == "" || write.Old != nil {
		return nil
	}
	binding, err := object.FromStruct(seed.InitialAdmin(write.Object.Name, admin))
	write.Companions = append(write.Companions, registry.Companion{
		Kind: v1alpha1.GroupVersion.WithKind(v1alpha1.KindRoleBinding).GroupKind(), Create: binding,
	})
	return err
}

// ValidateParentName wants a name that can be one part of a path.
func ValidateParentName(name string, prefix bool) []string {
	complaints := apivalidation.NameIsDNSLabel(name, prefix)
	if strings.Contains(name, tree.Separator) {
		complaints = append(complaints, fmt.Sprintf("must not contain %q, which separates the names in a namespace", tree.Separator))
	}
	return complaints
}

func validatePath(write *registry.Write) field.ErrorList {
	if path := tree.Join(write.Object.Namespace, write.Object.Name); len(path) > validation.DNS1123LabelMaxLength && write.Object.Namespace != "" {
		return field.ErrorList{field.Invalid(field.NewPath("metadata", "name"), write.Object.Name,
			fmt.Sprintf("its namespace would be %q, which is longer than %d characters", path, validation.DNS1123LabelMaxLength))}
	}
	return nil
}

func keepDefault(write *registry.Write) error {
	if write.Old.Namespace == "" && write.Old.Name == metav1.NamespaceDefault {
		return apierrors.NewForbidden(write.Resource.GroupResource(), write.Old.Name, errors.New("this namespace may not be deleted"))
	}
	return nil
}
