package gotype

import (
	"cmp"
	"sync"

	"k8s.io/apimachinery/pkg/api/meta/table"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"rise.dev/rise/modules/apiserver/internal/object"
	"rise.dev/rise/modules/apiserver/internal/registry"
)

// Column is one column of the Table of the API type T.
type Column[T any] struct {
	Name, Description string
	// Type is "string" if empty.
	Type, Format string
	// Wide shows it only with kubectl's -o wide.
	Wide bool
	Cell func(*T) any
}

// NameColumn shows the object's name.
func NameColumn[T any]() Column[T] {
	return Column[T]{Name: "Name", Format: "name", Description: metav1.ObjectMeta{}.SwaggerDoc()["name"], Cell: func(value *T) any {
		return metadataOf(value).Name
	}}
}

// AgeColumn shows how long ago the object was made.
func AgeColumn[T any]() Column[T] {
	return Column[T]{Name: "Age", Description: metav1.ObjectMeta{}.SwaggerDoc()["creationTimestamp"], Cell: func(value *T) any {
		return table.ConvertToHumanReadableDateType(metadataOf(value).CreationTimestamp)
	}}
}

// Table makes a version's Table from columns that read Go values.
func Table[T any](columns ...Column[T]) func() registry.Table {
	return sync.OnceValue(func() registry.Table {
		definitions := make([]metav1.TableColumnDefinition, len(columns))
		for i, column := range columns {
			definitions[i] = metav1.TableColumnDefinition{
				Name: column.Name, Type: cmp.Or(column.Type, "string"), Format: column.Format, Description: column.Description,
			}
			if column.Wide {
				definitions[i].Priority = 1
			}
		}
		return registry.Table{Columns: definitions, Cells: func(obj *object.Object) ([]any, error) {
			value, err := As[T](obj)
			if err != nil {
				return nil, err
			}
			cells := make([]any, len(columns))
			for i, column := range columns {
				cells[i] = column.Cell(value)
			}
			return cells, nil
		}}
	})
}
