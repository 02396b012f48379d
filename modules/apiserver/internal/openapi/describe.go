package openapi

import (
	"fmt"
	"maps"
	"reflect"

	"k8s.io/apiextensions-apiserver/pkg/controller/openapi/builder"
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
	// model and listModel name the two entries of schemas.
	model, listModel string
	schemas          map[string]*spec.Schema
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
	model := definedModel(version, version.Type.Kind)
	if published == nil {
		return nil, fmt.Errorf("the definition yields no schema named %s", model)
	}
	return d.newDescription(version, model, definedModel(version, version.Kind.Names.ListKind), published, nil), nil
}

// publishDefinition returns the schema that Kubernetes derives from a definition.
func (d *dialect) publishDefinition(version *registry.Version) (*spec.Schema, error) {
	definition, err := version.Kind.Source()
	if err != nil {
		return nil, err
	}
	model, options := definedModel(version, version.Type.Kind), builder.Options{V2: d.v2, IncludeSelectableFields: true}
	if d.v2 {
		document, err := builder.BuildOpenAPIV2(definition, version.Name, options)
		if err != nil {
			return nil, err
		}
		return d.models.finish(new(document.Definitions[model])), nil
	}
	document, err := builder.BuildOpenAPIV3(definition, version.Name, options)
	if err != nil {
		return nil, err
	}
	return document.Components.Schemas[model], nil
}

func (d *dialect) describeGoType(version *registry.Version, goType reflect.Type) (*description, error) {
	mergeType, err := version.Schema.MergeType()
	if err != nil {
		return nil, err
	}
	made := d.models.describe(goType, mergeType.Schema)
	return d.newDescription(version, modelName(goType), modelName(goType)+"List", made.schema, made.uses), nil
}

// describeAsOpaque says only that a kind's objects are objects.
func (d *dialect) describeAsOpaque(version *registry.Version) (*description, error) {
	opaque := new(spec.Schema).Typed("object", "")
	return d.newDescription(version, definedModel(version, version.Type.Kind), definedModel(version, version.Kind.Names.ListKind), opaque, nil), nil
}

func (d *dialect) newDescription(version *registry.Version, model, listModel string, own *spec.Schema, uses []string) *description {
	gvk := version.Type.GroupVersionKind()
	described := &description{
		model: model, listModel: listModel,
		schemas: map[string]*spec.Schema{
			model:     ofKind(*own, gvk),
			listModel: ofKind(d.listSchema(version, model), version.GroupVersion().WithKind(version.Kind.Names.ListKind)),
		},
		uses:         append([]string{objectMetaModel, listMetaModel, statusModel, patchModel, deleteOptionsModel}, uses...),
		subresources: map[schema.GroupVersionKind]string{gvk: model},
	}
	for _, sub := range version.Subresources() {
		if value, err := scheme.Scheme.New(sub.Kind); err == nil && sub.Kind != gvk {
			name := d.models.add(reflect.TypeOf(value).Elem(), sub.Kind)
			described.subresources[sub.Kind], described.uses = name, append(described.uses, name)
		}
	}
	return described
}

func (d *dialect) listSchema(version *registry.Version, model string) spec.Schema {
	typeDocs := metav1.TypeMeta{}.SwaggerDoc()
	list := new(spec.Schema).Typed("object", "").WithRequired("items").
		WithDescription(fmt.Sprintf("%s is a list of %s", version.Kind.Names.ListKind, version.Type.Kind)).
		SetProperty("apiVersion", *spec.StringProperty().WithDescription(typeDocs["apiVersion"])).
		SetProperty("kind", *spec.StringProperty().WithDescription(typeDocs["kind"])).
		SetProperty("metadata", *d.models.reference(listMetaModel).WithDescription(metav1.List{}.SwaggerDoc()["metadata"])).
		SetProperty("items", *spec.ArrayProperty(d.models.reference(model)).WithDescription("List of " + version.Kind.Names.Plural + "."))
	return *d.models.finish(list)
}

// ofKind returns a copy of a schema that clients can find by its kind.
func ofKind(described spec.Schema, gvk schema.GroupVersionKind) *spec.Schema {
	extensions := spec.Extensions{}
	maps.Copy(extensions, described.Extensions)
	extensions[gvkExtension] = []node{gvkNode(gvk)}
	described.Extensions = extensions
	return &described
}

func gvkNode(gvk schema.GroupVersionKind) node {
	return node{"group": gvk.Group, "version": gvk.Version, "kind": gvk.Kind}
}

// definedModel is a name such as com.example.v1.Widget.
func definedModel(version *registry.Version, kind string) string {
	return util.ToRESTFriendlyName(version.Type.APIVersion + "." + kind)
}
