package structural

import (
	"context"
	"sync"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apiextensions-apiserver/pkg/registry/customresource/tableconvertor"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apiserver/pkg/registry/rest"
	"k8s.io/client-go/util/jsonpath"

	"rise.dev/rise/modules/apiserver/internal/object"
	"rise.dev/rise/modules/apiserver/internal/registry"
)

// AgeColumn is what a version prints if it declares no column.
var AgeColumn = apiextensionsv1.CustomResourceColumnDefinition{
	Name: "Age", Type: "date", JSONPath: ".metadata.creationTimestamp", Description: metav1.ObjectMeta{}.SwaggerDoc()["creationTimestamp"],
}

// NewTable prints the name and then these columns.
func NewTable(columns []apiextensionsv1.CustomResourceColumnDefinition) registry.Table {
	if len(columns) == 0 {
		columns = append(columns, AgeColumn)
	}
	// A parsed JSONPath keeps state while it runs, so each use takes one of its own.
	convertors := sync.Pool{New: func() any {
		convertor, _ := tableconvertor.New(columns) // on a bad path it still prints the columns before that one
		return convertor
	}}
	convert := func(obj *object.Object) (*metav1.Table, error) {
		convertor, _ := convertors.Get().(rest.TableConvertor)
		defer convertors.Put(convertor)
		return convertor.ConvertToTable(context.Background(), &unstructured.Unstructured{Object: obj.Map()}, nil)
	}
	empty, _ := convert(&object.Object{})
	return registry.Table{Columns: empty.ColumnDefinitions, Reads: pathsRead(columns), Cells: func(obj *object.Object) ([]any, error) {
		table, err := convert(obj)
		if err != nil {
			return nil, err
		}
		return table.Rows[0].Cells, nil
	}}
}

// pathsRead follows each column's JSONPath for as long as it only names fields. Nil means that a column may read anything.
func pathsRead(columns []apiextensionsv1.CustomResourceColumnDefinition) object.Paths {
	paths := object.Paths{"metadata": {"name": nil, "creationTimestamp": nil}}
	for _, column := range columns {
		parsed, err := jsonpath.Parse(column.Name, "{"+column.JSONPath+"}")
		if err != nil || len(parsed.Root.Nodes) != 1 {
			return nil
		}
		var path []string
		if steps, ok := parsed.Root.Nodes[0].(*jsonpath.ListNode); ok {
			for _, step := range steps.Nodes {
				field, ok := step.(*jsonpath.FieldNode)
				if !ok {
					break
				}
				path = append(path, field.Value)
			}
		}
		if len(path) == 0 {
			return nil
		}
		if path[0] == "metadata" {
			path = path[:min(len(path), 2)] // its fields are typed, and are read whole
		}
		paths.Add(path...)
	}
	return paths
}
