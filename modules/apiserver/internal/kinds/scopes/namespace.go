package scopes

import (
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"rise.dev/rise/modules/apiserver/internal/gotype"
	"rise.dev/rise/modules/apiserver/internal/object"
	"rise.dev/rise/modules/apiserver/internal/registry"
	"rise.dev/rise/modules/apiserver/internal/tree"
)

func namespaceKind(bases map[tree.Kind]*registry.Kind) *registry.Kind {
	kind := gotype.NewKind[corev1.Namespace](corev1.SchemeGroupVersion.WithKind("Namespace"), "namespaces", nil)
	kind.Names.ShortNames = []string{"ns"}
	kind.Verbs = slices.DeleteFunc(slices.Clone(registry.AllVerbs), func(verb string) bool { return verb == "deletecollection" })
	kind.UnconditionalUpdate, kind.ReturnDeleted = true, true
	kind.ValidateName, kind.Prepare = validateNamespaceName, prepareNamespace
	kind.Validate = validateNewFinalizers
	kind.Subresources = []registry.Subresource{{Name: "finalize", Verbs: []string{"update"}, Kind: corev1.SchemeGroupVersion.WithKind("Namespace")}}

	version := kind.Versions[0]
	version.Status = true
	typed, _ := version.Schema.(registry.GoSchema)
	version.Schema = namespaceSchema{version.Schema, typed}
	version.Selectable = []registry.Field{{Name: "status.phase", Path: []string{"status", "phase"}}}
	version.Table = gotype.Table(
		gotype.NameColumn[corev1.Namespace](),
		gotype.Column[corev1.Namespace]{Name: "Status", Description: "Whether the namespace is being deleted.", Cell: func(namespace *corev1.Namespace) any {
			return string(namespace.Status.Phase)
		}},
		gotype.AgeColumn[corev1.Namespace](),
	)

	base := func(_, path string) (*registry.Kind, string, string) {
		node, _ := tree.ScopeKind(path)
		namespace, name := tree.Split(path)
		return bases[node], namespace, name
	}
	kind.View = &registry.View{
		Collection: registry.ScopeCollection, Base: base,
		Present: func(scope *object.Object) (*object.Object, error) { return presentNamespace(scope, version), nil },
		Absorb: func(namespace, old *object.Object) (*object.Object, error) {
			baseKind, _, _ := base("", namespace.Name)
			return absorbNamespace(namespace, old, baseKind.Storage), nil
		},
	}
	return kind.Complete()
}

// namespaceSchema makes the name label a default, so that it has the same owner as in Kubernetes.
type namespaceSchema struct {
	registry.Schema
	registry.GoSchema
}

func (namespaceSchema) Default(namespace *object.Object) error {
	if namespace.Name != "" {
		labelWithName(namespace)
	}
	return nil
}

func labelWithName(namespace *object.Object) {
	namespace.Labels = maps.Clone(namespace.Labels)
	metav1.SetMetaDataLabel(&namespace.ObjectMeta, corev1.LabelMetadataName, namespace.Name)
}

func validateNamespaceName(name string, prefix bool) []string {
	complaints := apivalidation.ValidateNamespaceName(name, prefix)
	if _, ok := tree.ScopeKind(name); !ok {
		complaints = append(complaints, "must be ORGANIZATION, ORGANIZATION--PROJECT or ORGANIZATION--PROJECT--ENVIRONMENT")
	}
	return complaints
}

// validateNewFinalizers lets a Namespace keep a name that it was given as a scope.
func validateNewFinalizers(write *registry.Write) field.ErrorList {
	return slices.DeleteFunc(gotype.ValidateFinalizers(write.Object.Finalizers), func(err *field.Error) bool {
		name, _ := err.BadValue.(string)
		return write.Old != nil && slices.Contains(write.Old.Finalizers, name)
	})
}

// prepareNamespace restores what every Namespace shows, so that admission sees it.
func prepareNamespace(write *registry.Write) error {
	if write.Subresource == "finalize" && write.Old.DeletionTimestamp != nil {
		write.Warnings = append(write.Warnings, "spec.finalizers cannot be changed: the namespace goes when its content has gone, and status.conditions say what is left")
	}
	decorate(write.Object, object.Lookup(write.Object.Fields, "status", "conditions"))
	return nil
}

func decorate(namespace *object.Object, conditions any) {
	labelWithName(namespace)
	status := map[string]any{"phase": string(corev1.NamespaceActive)}
	if namespace.DeletionTimestamp != nil {
		status["phase"] = string(corev1.NamespaceTerminating)
	}
	all, _ := conditions.([]any)
	own := slices.DeleteFunc(slices.Clone(all), func(condition any) bool {
		name, _ := object.Lookup(condition, "type").(string)
		return !strings.HasPrefix(name, "Namespace")
	})
	if len(own) > 0 {
		status["conditions"] = own
	}
	namespace.Fields = map[string]any{"spec": map[string]any{"finalizers": []any{string(corev1.FinalizerKubernetes)}}, "status": status}
}

func presentNamespace(scope *object.Object, version *registry.Version) *object.Object {
	namespace := &object.Object{TypeMeta: version.Type, ObjectMeta: scope.ObjectMeta}
	namespace.Namespace, namespace.Name = "", tree.Join(scope.Namespace, scope.Name)
	if scope.GenerateName != "" {
		namespace.GenerateName = tree.Join(scope.Namespace, scope.GenerateName)
	}
	namespace.Generation, namespace.DeletionGracePeriodSeconds = 0, nil
	namespace.Finalizers = slices.DeleteFunc(slices.Clone(scope.Finalizers), func(name string) bool { return name == registry.CascadeFinalizer })
	namespace.ManagedFields = registry.ManagedAs(scope.ManagedFields, version.Type.APIVersion)
	decorate(namespace, object.Lookup(scope.Fields, "status", "conditions"))
	return namespace
}

// absorbNamespace takes the metadata of a Namespace. Its spec and status are not the writer's to set.
func absorbNamespace(namespace, old *object.Object, version *registry.Version) *object.Object {
	scope := version.New()
	scope.ObjectMeta = namespace.ObjectMeta
	scope.Namespace, scope.Name = tree.Split(namespace.Name)
	_, scope.GenerateName = tree.Split(namespace.GenerateName)
	scope.Labels = maps.Clone(namespace.Labels)
	delete(scope.Labels, corev1.LabelMetadataName)
	scope.ManagedFields = registry.ManagedAs(namespace.ManagedFields, version.Type.APIVersion)
	scope.Generation = 1
	if old == nil {
		return scope
	}
	scope.Fields, scope.Generation, scope.DeletionGracePeriodSeconds = maps.Clone(old.Fields), old.Generation, old.DeletionGracePeriodSeconds
	if at := slices.Index(old.Finalizers, registry.CascadeFinalizer); at >= 0 {
		scope.Finalizers = slices.Insert(slices.Clone(scope.Finalizers), min(at, len(scope.Finalizers)), registry.CascadeFinalizer)
	}
	return scope
}
