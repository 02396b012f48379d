package admission

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apiserver/pkg/admission"
	"k8s.io/apiserver/pkg/authorization/authorizer"

	"rise.dev/rise/modules/apiserver/internal/object"
	"rise.dev/rise/modules/apiserver/internal/registry"
	"rise.dev/rise/modules/apiserver/internal/tree"
)

// Limits on what one write adds to the audit log.
const (
	maxAnnotations     = 64
	maxAnnotationBytes = 10 << 10
)

var namespaces = corev1.SchemeGroupVersion.WithResource("namespaces")

// request is a write on its way through one phase of admission.
type request struct {
	*Controller
	*registry.Write
	subresource string
	// subjects has one entry, but a write of a scope has two: it is that of a Namespace and that
	// of an Organization, a Project or an Environment, whichever of them the client named.
	subjects []*subject
}

// subject is a write as admission counts it.
type subject struct {
	// forms starts with the one that it was made in. The rest are its equivalents.
	forms []*form
	// scope is the nearest one above the object, or nil.
	scope *tree.Node
}

// form is a subject in one version of one resource.
type form struct {
	// Attributes describe it without its objects.
	admission.Attributes
	version *registry.Version

	// show fills in the rest, and a mutation clears it.
	object, old *object.Object
	shown       *admission.VersionedAttributes
}

func operationOf(write *registry.Write) admission.Operation {
	switch {
	case write.Object == nil:
		return admission.Delete
	case write.Old == nil:
		return admission.Create
	default:
		return admission.Update
	}
}

// subresourceOf counts a change of finalizers as an update of the object, which it is in Kubernetes.
// No rule written for Kubernetes would name that subresource.
func subresourceOf(write *registry.Write) string {
	if write.Subresource == "finalizers" {
		return ""
	}
	return write.Subresource
}

// sharingObjects lists the kinds through which a kind's objects can be written.
func sharingObjects(catalog *registry.Catalog, kind *registry.Kind) []*registry.Kind {
	kinds := []*registry.Kind{kind}
	for _, other := range catalog.Kinds.BuiltIn() {
		if other.Collection == kind.Collection && (other.View == nil) != (kind.View == nil) {
			kinds = append(kinds, other)
		}
	}
	return kinds
}

func newRequest(controller *Controller, write *registry.Write) *request {
	r := &request{Controller: controller, Write: write, subresource: subresourceOf(write)}
	kind := write.Catalog.Kinds.ByResource(write.Resource.GroupResource())
	own := &subject{scope: write.Ancestry.Scope(), forms: []*form{r.newForm(kind.Version(write.Resource.Version), write.Namespace, write.Name)}}
	r.subjects = []*subject{own}

	switch {
	case write.Resource == namespaces:
		labelNamespace(write.Object)
		base, parent, name := kind.Base("", r.provisionalName())
		if base == nil {
			break // validation refuses the name
		}
		if write.Name == "" {
			name = ""
		}
		r.subjects = append(r.subjects, &subject{scope: write.Catalog.Tree.Get(tree.AnyScope, parent), forms: []*form{r.newForm(base.Storage, parent, name)}})
	case kind.Node.IsScope():
		view, path := write.Catalog.Kinds.ByResource(namespaces.GroupResource()), ""
		if write.Name != "" {
			path = tree.Join(write.Namespace, write.Name)
		}
		r.subjects = append(r.subjects, &subject{forms: []*form{r.newForm(view.Storage, "", path)}})
	default:
		for _, equivalent := range sharingObjects(write.Catalog, kind) {
			for _, version := range equivalent.Versions {
				if resourceOf(version) != write.Resource && version.Verbs(r.subresource) != nil {
					own.forms = append(own.forms, r.newForm(version, write.Namespace, write.Name))
				}
			}
		}
	}
	return r
}

func resourceOf(version *registry.Version) schema.GroupVersionResource {
	return version.Kind.Resource().WithVersion(version.Name)
}

func (r *request) newForm(version *registry.Version, namespace, name string) *form {
	resource := resourceOf(version)
	if resource == namespaces {
		namespace = name // as Kubernetes has it
	}
	if r.subresource == "scale" || r.subresource == "token" {
		version = r.Version // every version has the same Scale or TokenRequest
	}
	var named runtime.Object // a refusal quotes its generateName
	if r.Object != nil {
		named = r.Object
	}
	return &form{version: version, Attributes: admission.NewAttributesRecord(named, nil, version.Type.GroupVersionKind(),
		namespace, name, resource, r.subresource, operationOf(r.Write), r.Options, r.DryRun, r.User)}
}

// labelNamespace adds the label that webhooks count on, which the kind itself adds only after they have mutated.
func labelNamespace(namespace *object.Object) {
	if namespace != nil && namespace.Name != "" && namespace.Labels[corev1.LabelMetadataName] != namespace.Name {
		namespace.Labels = maps.Clone(namespace.Labels)
		metav1.SetMetaDataLabel(&namespace.ObjectMeta, corev1.LabelMetadataName, namespace.Name)
	}
}

// standIn takes the place of the letters that are yet to be added to a generateName.
const standIn = "x"

func (r *request) provisionalName() string {
	if r.Name == "" && r.Object != nil {
		return r.Object.GenerateName + standIn
	}
	return r.Name
}

// convert returns an object in another form, and leaves it as it is. A view is absorbed into beneath.
func (r *request) convert(obj *object.Object, from, to *registry.Version, beneath *object.Object) (_ *object.Object, err error) {
	if obj == nil || from == to {
		return obj, nil
	}
	obj = obj.DeepCopy()
	if from.Kind == to.Kind {
		return obj, to.Kind.Convert(r.Context, []*object.Object{obj}, to)
	}
	// A Namespace's name says where the scope is, so one that is yet to be generated has to be carried over.
	unnamed := obj.Name == ""
	if unnamed {
		obj.Name = obj.GenerateName + standIn
	}
	if to.Kind.View != nil {
		obj, err = to.Kind.View.Present(obj)
	} else {
		obj, err = from.Kind.View.Absorb(obj, beneath)
	}
	if err == nil && unnamed {
		maps.DeleteFunc(obj.Labels, func(key, value string) bool { return key == corev1.LabelMetadataName && value == obj.Name })
		obj.Name, obj.GenerateName = "", strings.TrimSuffix(obj.Name, standIn)
	}
	return obj, err
}

// load gives a form its objects.
func (r *request) load(f *form) (err error) {
	if f.object != nil || f.old != nil {
		return nil
	}
	obj, err := r.convert(r.Object, r.Version, f.version, cmp.Or(r.Base, r.OldBase))
	if err != nil {
		return err
	}
	old, err := r.convert(r.Old, r.Version, f.version, r.OldBase)
	if err == nil {
		f.object, f.old = obj, old
	}
	return err
}

// show returns a form as reviews and expressions take it.
func (r *request) show(s *subject, f *form) (*admission.VersionedAttributes, error) {
	if f.shown != nil {
		return f.shown, nil
	}
	if err := r.load(f); err != nil {
		return nil, err
	}
	shown := &admission.VersionedAttributes{Attributes: s.forms[0].Attributes, VersionedKind: f.GetKind()}
	for into, obj := range map[*admission.LazyObject]*object.Object{&shown.VersionedObject: f.object, &shown.VersionedOldObject: f.old} {
		if obj != nil {
			content, err := obj.CompleteMap()
			if err != nil {
				return nil, err
			}
			into.Set(&unstructured.Unstructured{Object: content})
		}
	}
	f.shown = shown
	return shown, nil
}

// adopt makes a mutated object, in any form, the one that is written.
func (r *request) adopt(obj *object.Object, f *form) error {
	if _, err := f.version.Coerce(obj); err != nil {
		return err
	}
	written, err := r.convert(obj, f.version, r.Version, r.Object)
	if err == nil && written != obj {
		_, err = r.Version.Coerce(written)
	}
	if err != nil {
		return err
	}
	if r.Resource == namespaces && f.version != r.Version && r.subresource == "" {
		r.keepSpec(obj)
	}
	if r.Object = written; r.Resource == namespaces {
		labelNamespace(written)
	}
	for _, s := range r.subjects {
		for _, each := range s.forms {
			each.object, each.old, each.shown = nil, nil, nil
		}
	}
	return nil
}

// keepSpec keeps what a webhook did to the spec of the scope behind a Namespace, which has no place for it.
func (r *request) keepSpec(scope *object.Object) {
	r.Base = cmp.Or(r.OldBase, &object.Object{ObjectMeta: metav1.ObjectMeta{Generation: 1}, Fields: map[string]any{}}).ShallowCopy()
	if delete(r.Base.Fields, "spec"); scope.Fields["spec"] != nil {
		r.Base.Fields["spec"] = scope.Fields["spec"]
	}
}

// assume has the write start again if something that admission read is no longer so at the commit.
func (r *request) assume(holds func(*registry.Catalog) bool) {
	decidedOn := r.Catalog
	r.Assumptions = append(r.Assumptions, func(catalog *registry.Catalog) bool { return catalog == decidedOn || holds(catalog) })
}

// Authorize answers the authorizer variable of expressions.
func (r *request) Authorize(ctx context.Context, question authorizer.Attributes) (authorizer.Decision, string, error) {
	decision, reason, err := r.Pipeline.Authorizer(r.Catalog, r.Caller).Authorize(ctx, question)
	r.assume(func(catalog *registry.Catalog) bool {
		now, _, _ := r.Pipeline.Authorizer(catalog, r.Caller).Authorize(r.Context, question)
		return now == decision
	})
	return decision, reason, err
}

// annotate adds to the write's audit record. Several values under one key are joined.
func (r *request) annotate(key, value string) {
	if r.Annotations == nil {
		r.Annotations = map[string]string{}
	}
	earlier, known := r.Annotations[key]
	if !known && len(r.Annotations) >= maxAnnotations || slices.Contains(strings.Split(earlier, ", "), value) {
		return
	}
	if known {
		value = earlier + ", " + value
	}
	r.Annotations[key] = value[:min(len(value), maxAnnotationBytes)]
}
