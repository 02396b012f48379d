package openapi

import (
	"fmt"
	"reflect"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/kube-openapi/pkg/util"
	"k8s.io/kube-openapi/pkg/validation/spec"

	"rise.dev/rise/modules/apiserver/internal/registry"
)

const gvkExtension = "x-kubernetes-group-version-kind"

// The shared models that any kind's schemas and paths may refer to.
var (
	objectMetaModel    = metav1.ObjectMeta{}.OpenAPIModelName()
	listMetaModel      = metav1.ListMeta{}.OpenAPIModelName()
	statusModel        = metav1.Status{}.OpenAPIModelName()
	patchModel         = metav1.Patch{}.OpenAPIModelName()
	deleteOptionsModel = metav1.DeleteOptions{}.OpenAPIModelName()
)

// description is the schemas of one version of a kind.
type description struct {
	// model and listModel name the two JSON members in schemas.
	model, listModel string
	schemas          []byte
	// uses names shared models, and subresources those of them that a subresource takes.
	uses         []string
	subresources map[schema.GroupVersionKind]string
}

func (d *dialect) describe(version *registry.Version) (*description, error) {
	if value := version.Schema.NewValue(); value != nil {
		return d.describeGoType(version, reflect.TypeOf(value).Elem())
	}
	if version.Kind.Source == nil {
		return d.describeAsOpaque(version)
	}
	published, err := d.publishDefinition(version)
	if err != nil {
		return nil, err
	}
	return d.describeDefined(version, published)
}

func (d *dialect) describeGoType(version *registry.Version, goType reflect.Type) (*description, error) {
	mergeType, err := version.Schema.MergeType()
	if err != nil {
		return nil, err
	}
	made := d.models.describe(goType, mergeType.Schema)
	own, err := made.schema.MarshalJSON()
	if err != nil {
		return nil, err
	}
	return d.complete(&description{model: modelName(goType), listModel: modelName(goType) + "List", uses: made.uses}, version, own, node{})
}

// describeAsOpaque says only that a kind's objects are objects.
func (d *dialect) describeAsOpaque(version *registry.Version) (*description, error) {
	return d.describeDefined(version, []byte(`{"type":"object"}`))
}

func (d *dialect) describeDefined(version *registry.Version, own []byte) (*description, error) {
	extensions := node{}
	var selectable []node
	for _, field := range version.Selectable {
		selectable = append(selectable, node{"fieldPath": field.Name})
		extensions["x-kubernetes-selectable-fields"] = selectable
	}
	named := &description{model: definedModel(version, version.Type.Kind), listModel: definedModel(version, version.Kind.Names.ListKind)}
	return d.complete(named, version, own, extensions)
}

// complete adds a kind's own schema, that of its list, and the models that its paths refer to.
func (d *dialect) complete(described *description, version *registry.Version, own []byte, extensions node) (*description, error) {
	list, err := d.listSchema(version, described.model).MarshalJSON()
	if err != nil {
		return nil, err
	}
	gvk := version.Type.GroupVersionKind()
	extensions[gvkExtension] = []node{gvkNode(gvk)}
	if described.schemas, err = appendSchema(nil, described.model, own, extensions); err != nil {
		return nil, err
	}
	extensions[gvkExtension] = []node{gvkNode(version.GroupVersion().WithKind(version.Kind.Names.ListKind))}
	if described.schemas, err = appendSchema(append(described.schemas, ','), described.listModel, list, extensions); err != nil {
		return nil, err
	}
	described.uses = append([]string{objectMetaModel, listMetaModel, statusModel, patchModel, deleteOptionsModel}, described.uses...)
	described.subresources = map[schema.GroupVersionKind]string{gvk: described.model}
	for _, sub := range version.Subresources() {
		if value, err := scheme.Scheme.New(sub.Kind); err == nil && sub.Kind != gvk {
			name := d.models.add(reflect.TypeOf(value).Elem(), sub.Kind)
			described.subresources[sub.Kind], described.uses = name, append(described.uses, name)
		}
	}
	return described, nil
}

func (d *dialect) listSchema(version *registry.Version, model string) *spec.Schema {
	typeDocs := metav1.TypeMeta{}.SwaggerDoc()
	list := new(spec.Schema).Typed("object", "").WithRequired("items").
		WithDescription(fmt.Sprintf("%s is a list of %s", version.Kind.Names.ListKind, version.Type.Kind)).
		SetProperty("apiVersion", *spec.StringProperty().WithDescription(typeDocs["apiVersion"])).
		SetProperty("kind", *spec.StringProperty().WithDescription(typeDocs["kind"])).
		SetProperty("metadata", *d.models.reference(listMetaModel).WithDescription(metav1.List{}.SwaggerDoc()["metadata"])).
		SetProperty("items", *spec.ArrayProperty(d.models.reference(model)).WithDescription("List of " + version.Kind.Names.Plural + "."))
	return d.models.finish(list)
}

func gvkNode(gvk schema.GroupVersionKind) node {
	return node{"group": gvk.Group, "version": gvk.Version, "kind": gvk.Kind}
}

// definedModel is a name such as com.example.v1.Widget.
func definedModel(version *registry.Version, kind string) string {
	return util.ToRESTFriendlyName(version.Type.APIVersion + "." + kind)
}
