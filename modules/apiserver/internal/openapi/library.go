package openapi

import (
	"maps"
	"reflect"
	"slices"
	"sync"

	generated "k8s.io/apiextensions-apiserver/pkg/generated/openapi"
	"k8s.io/apimachinery/pkg/runtime/schema"
	builderutil "k8s.io/kube-openapi/pkg/builder3/util"
	"k8s.io/kube-openapi/pkg/common"
	"k8s.io/kube-openapi/pkg/handler"
	"k8s.io/kube-openapi/pkg/util"
	"k8s.io/kube-openapi/pkg/validation/spec"
	smdschema "sigs.k8s.io/structured-merge-diff/v6/schema"
)

// model is the schema of a Go type, and the names of the models that it refers to.
type model struct {
	schema *spec.Schema
	uses   []string
	// extensions name the kind, if the type is one.
	extensions node
}

// library holds the models of Go types in one dialect. It is bounded by the types in the program.
type library struct {
	v2 bool
	// exported returns the models that Kubernetes' libraries carry, which need no reflection.
	exported func() map[string]common.OpenAPIDefinition

	lock   sync.Mutex
	models map[string]*model
}

func newLibrary(v2 bool) *library {
	l := &library{v2: v2, models: map[string]*model{}}
	l.exported = sync.OnceValue(func() map[string]common.OpenAPIDefinition {
		return generated.GetOpenAPIDefinitions(func(name string) spec.Ref { return l.reference(name).Ref })
	})
	return l
}

func modelName(goType reflect.Type) string {
	if named, ok := reflect.TypeAssert[util.OpenAPIModelNamer](reflect.Zero(goType)); ok {
		return named.OpenAPIModelName()
	}
	return util.ToRESTFriendlyName(goType.PkgPath() + "." + goType.Name())
}

func (l *library) pointer(name string) string {
	if l.v2 {
		return "#/definitions/" + name
	}
	return "#/components/schemas/" + name
}

func (l *library) reference(name string) *spec.Schema { return spec.RefSchema(l.pointer(name)) }

// finish fits a schema to the dialect: readers of v2 refuse defaults, and v3 allows nothing beside a reference.
func (l *library) finish(described *spec.Schema) *spec.Schema {
	if l.v2 {
		return new(handler.PruneDefaults(spec.Definitions{"": *described})[""])
	}
	return builderutil.WrapRefs(described)
}

// describe returns a struct's model, and adds those that it refers to. Merging, which may be nil, tells how lists and maps merge.
func (l *library) describe(goType reflect.Type, merging *smdschema.Schema) *model {
	l.lock.Lock()
	defer l.lock.Unlock()
	return l.ofStruct(goType, merging)
}

// add makes the Go type of a kind a shared model, and returns its name.
func (l *library) add(goType reflect.Type, gvk schema.GroupVersionKind) string {
	l.lock.Lock()
	defer l.lock.Unlock()
	l.ofStruct(goType, nil).extensions = node{gvkExtension: []node{gvkNode(gvk)}}
	return modelName(goType)
}

// find returns a model that is exported or has been described, or nil. The caller holds the lock.
func (l *library) find(name string) *model {
	if known, ok := l.models[name]; ok {
		return known
	}
	definition, ok := l.exported()[name]
	if !ok {
		return nil
	}
	described := definition.Schema
	if forV2, ok := described.Extensions[common.ExtensionV2Schema].(spec.Schema); ok {
		delete(described.Extensions, common.ExtensionV2Schema)
		if l.v2 {
			described = forV2
		}
	}
	l.models[name] = &model{schema: l.finish(&described), uses: definition.Dependencies}
	return l.models[name]
}

// closure adds to some models all that they refer to.
func (l *library) closure(names []string) []string {
	l.lock.Lock()
	defer l.lock.Unlock()
	seen := map[string]bool{}
	for pending := slices.Clone(names); len(pending) > 0; pending = pending[1:] {
		if name := pending[0]; !seen[name] {
			seen[name] = true
			pending = append(pending, l.find(name).uses...)
		}
	}
	return slices.Collect(maps.Keys(seen))
}

// encode returns one model of a closure as a member of an object.
func (l *library) encode(name string) ([]byte, error) {
	l.lock.Lock()
	defer l.lock.Unlock()
	found := l.find(name)
	encoded, err := found.schema.MarshalJSON()
	if err != nil {
		return nil, err
	}
	return appendSchema(nil, name, encoded, found.extensions)
}
