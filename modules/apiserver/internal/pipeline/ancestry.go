package pipeline

import (
	"errors"
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"rise.dev/rise/modules/apiserver/internal/registry"
	"rise.dev/rise/modules/apiserver/internal/tree"
)

// ancestryOf returns the ancestors of an object, or false if its parent does not exist.
func ancestryOf(catalog *registry.Catalog, kind *registry.Kind, namespace, name string) (tree.Ancestry, bool) {
	base, namespace, _ := kind.Base(namespace, name)
	if base == nil {
		return nil, true // validation refuses the name
	}
	return catalog.Tree.Ancestry(base.Parent, namespace)
}

// liveAncestry returns the ancestors of a new object, or the reason that it cannot be made there.
func (c *call) liveAncestry(catalog *registry.Catalog, name string) (tree.Ancestry, error) {
	forbidden := func(cause error) *apierrors.StatusError {
		return apierrors.NewForbidden(c.kind.Resource(), name, cause)
	}
	ancestry, exists := ancestryOf(catalog, c.kind, c.Namespace, name)
	if !exists {
		base, path, _ := c.kind.Base(c.Namespace, name)
		switch other := catalog.Tree.Get(tree.AnyScope, path); {
		case !base.Parent.IsScope():
			_, parent := tree.Split(path)
			return nil, apierrors.NewNotFound(schema.GroupResource{Group: base.Parent.GroupKind().Group, Resource: strings.ToLower(string(base.Parent)) + "s"}, parent)
		case other != nil:
			return nil, forbidden(fmt.Errorf("the parent of each %s is of kind %s, but namespace %s is of kind %s", base.Names.Kind, base.Parent, path, other.Kind))
		default:
			return nil, apierrors.NewNotFound(corev1.Resource("namespaces"), path)
		}
	}
	if leaving := ancestry.Terminating(); leaving != nil {
		if !leaving.Kind.IsScope() {
			return nil, forbidden(fmt.Errorf("its parent %s is being deleted", leaving.Kind))
		}
		namespace := ancestry.Scope().Path
		refusal := forbidden(fmt.Errorf("unable to create new content in namespace %s because it is being terminated", namespace))
		refusal.ErrStatus.Details.Causes = []metav1.StatusCause{{
			Type: corev1.NamespaceTerminatingCause, Field: "metadata.namespace", Message: fmt.Sprintf("namespace %s is being terminated", namespace),
		}}
		return nil, refusal
	}
	if c.kind.Origin != "" && catalog.Definition(c.kind.Collection).Terminating {
		return nil, forbidden(errors.New("create not allowed while custom resource definition is terminating"))
	}
	return ancestry, nil
}
