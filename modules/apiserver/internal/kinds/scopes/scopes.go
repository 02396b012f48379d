// Package scopes has the kinds Organization, Project and Environment, and Namespace, which is a view of all three.
package scopes

import (
	_ "embed"
	"errors"
	"fmt"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"rise.dev/rise/modules/apiserver/internal/registry"
	"rise.dev/rise/modules/apiserver/internal/structural"
	"rise.dev/rise/modules/apiserver/internal/tree"
)

//go:embed scope.yaml
var scopeDefinition string

// Kinds returns Namespace, Organization, Project and Environment.
func Kinds() []*registry.Kind {
	organization := scopeKind(tree.Organization, "org", "A tenant, which administers itself. It is also the namespace of the same name.", "")
	project := scopeKind(tree.Project, "proj", "A part of an Organization. It is also the namespace ORGANIZATION--PROJECT.", "")
	environment := scopeKind(tree.Environment, "env", "A stage of a Project. It is also the namespace ORGANIZATION--PROJECT--ENVIRONMENT.", "")
	byNode := map[tree.Kind]*registry.Kind{tree.Organization: organization, tree.Project: project, tree.Environment: environment}
	return []*registry.Kind{namespaceKind(byNode), organization, project, environment}
}

func scopeKind(node tree.Kind, shortName, about, moreProperties string) *registry.Kind {
	scope := "Namespaced"
	if node.Parent() == tree.Root {
		scope = "Cluster"
	}
	kind := structural.BuiltIn([]byte(strings.NewReplacer(
		"KIND", string(node), "PLURAL", strings.ToLower(string(node))+"s", "SHORT", shortName, "SCOPE", scope, "ABOUT", about, "# MORE", moreProperties,
	).Replace(scopeDefinition)))
	kind.Node, kind.Parent = node, node.Parent()
	kind.Hooks = registry.Hooks{
		ValidateName: ValidateParentName, Validate: validatePath, Deleting: keepDefault, Cleanup: registry.Cascade(true), StatusNotIndexed: true,
	}
	return kind.Complete()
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
