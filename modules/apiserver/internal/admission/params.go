package admission

import (
	"errors"
	"net/url"

	v1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/json"

	"rise.dev/rise/modules/apiserver/internal/object"
	"rise.dev/rise/modules/apiserver/internal/pipeline"
	"rise.dev/rise/modules/apiserver/internal/registry"
)

// served returns a kind's version, or nil.
func (e *evaluation) served(gvk schema.GroupVersionKind) *registry.Version {
	kind := e.Catalog.Kinds.ByKind(gvk.GroupKind())
	e.assume(func(catalog *registry.Catalog) bool { return catalog.Kinds.ByKind(gvk.GroupKind()) == kind })
	if kind != nil {
		if version := kind.Version(gvk.Version); version != nil && version.Served {
			return version
		}
	}
	return nil
}

// params returns what a policy is to be evaluated with, once each. Without a kind or a reference, that is nil.
func (e *evaluation) params(version *registry.Version, ref *v1.ParamRef) ([]runtime.Object, error) {
	if version == nil || ref == nil {
		return []runtime.Object{nil}, nil
	}
	read := &pipeline.Request{Verb: "get", Resource: resourceOf(version), Namespace: ref.Namespace, Name: ref.Name}
	switch own, namespaced := e.subject.forms[0], version.Kind.Namespaced(); {
	case !namespaced && ref.Namespace != "":
		return nil, misconfigured{errors.New("paramRef.namespace must not be provided for a cluster-scoped `paramKind`")}
	case !namespaced || ref.Namespace != "":
	case own.GetResource() == namespaces && own.GetName() != "":
		read.Namespace = own.GetName()
	case own.GetResource() != namespaces && e.subject.scope != nil:
		read.Namespace = e.subject.scope.Path
	default:
		return nil, misconfigured{errors.New("cannot use namespaced paramRef in policy binding that matches cluster-scoped resources")}
	}
	if ref.Selector != nil {
		selector, err := metav1.LabelSelectorAsSelector(ref.Selector)
		if err != nil {
			return nil, misconfigured{err}
		}
		read.Verb, read.Query = "list", url.Values{"labelSelector": {selector.String()}}
	}

	var params []runtime.Object
	err := e.read(read, func(encoded []byte) error {
		content, _, err := object.ParseMap(encoded)
		params = append(params, &unstructured.Unstructured{Object: content})
		return err
	})
	if err == nil && len(params) == 0 && *ref.ParameterNotFoundAction == v1.DenyAction {
		return nil, misconfigured{errors.New("no params found for policy binding with `Deny` parameterNotFoundAction")}
	}
	return params, err
}

// readNamespace reads namespaceObject, which is null for a Namespace and for what is in no scope.
func (e *evaluation) readNamespace() error {
	if e.namespace != nil || e.subject.scope == nil || e.subject.forms[0].GetResource() == namespaces {
		return nil
	}
	return e.read(&pipeline.Request{Verb: "get", Resource: namespaces, Name: e.subject.scope.Path}, func(encoded []byte) error {
		e.namespace = new(corev1.Namespace)
		return json.Unmarshal(encoded, e.namespace)
	})
}

// read passes each object that a get or a list finds to use. The server reads for itself, whoever is writing.
func (e *evaluation) read(request *pipeline.Request, use func(encoded []byte) error) error {
	request.Credential = pipeline.System
	response, err := e.Pipeline.Serve(e.Context, request)
	switch {
	case apierrors.IsNotFound(err):
		return nil
	case err != nil:
		return err
	case response.Item != nil:
		return use(response.Item.AppendJSON(nil))
	}
	_, err = response.List(func(items []pipeline.Item) error {
		for _, item := range items {
			if err := use(item.AppendJSON(nil)); err != nil {
				return err
			}
		}
		return nil
	})
	return err
}
