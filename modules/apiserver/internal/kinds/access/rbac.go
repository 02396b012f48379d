package access

import (
	"reflect"
	"strings"
	"sync"

	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/api/meta/table"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"rise.dev/rise/modules/apiserver/internal/gotype"
	"rise.dev/rise/modules/apiserver/internal/kinds/definitions"
	"rise.dev/rise/modules/apiserver/internal/object"
	"rise.dev/rise/modules/apiserver/internal/policy"
	"rise.dev/rise/modules/apiserver/internal/policy/validate"
	"rise.dev/rise/modules/apiserver/internal/registry"
	"rise.dev/rise/modules/apiserver/internal/tree"
)

// RBACKinds returns Kubernetes' roles and bindings.
func RBACKinds() []*registry.Kind {
	role := rbacKind("Role", tree.AnyScope, definitions.CreatedAtTable, nil, alone(validate.RBACRole))
	clusterRole := rbacKind("ClusterRole", tree.Root, definitions.CreatedAtTable, nil, alone(validate.ClusterRole))
	clusterRole.Project, clusterRole.Deleting = aggregate, aggregate

	// The validators set the defaults, and a first call is for those alone.
	binding := rbacKind("RoleBinding", tree.AnyScope, bindingTable,
		func(value *rbacv1.RoleBinding) { validate.RBACRoleBinding(value, nil) },
		func(_ *registry.Write, value, old *rbacv1.RoleBinding) field.ErrorList {
			return validate.RBACRoleBinding(value, old)
		})
	clusterBinding := rbacKind("ClusterRoleBinding", tree.Root, bindingTable,
		func(value *rbacv1.ClusterRoleBinding) { validate.ClusterRoleBinding(value, nil) },
		func(_ *registry.Write, value, old *rbacv1.ClusterRoleBinding) field.ErrorList {
			return validate.ClusterRoleBinding(value, old)
		})
	return []*registry.Kind{clusterBinding.Complete(), clusterRole.Complete(), binding.Complete(), role.Complete()}
}

func rbacKind[T any, P gotype.Pointer[T]](
	name string, parent tree.Kind, printer func() registry.Table, setDefaults func(P), check func(*registry.Write, *T, *T) field.ErrorList,
) *registry.Kind {
	kind := gotype.NewKind(rbacv1.SchemeGroupVersion.WithKind(name), strings.ToLower(name)+"s", setDefaults)
	kind.Parent, kind.UnconditionalUpdate, kind.CreateOnUpdate = parent, true, true
	kind.ValidateName, kind.Validate = validate.RBACName, gotype.Validator(check)
	kind.Versions[0].Table = sync.OnceValue(printer)
	return kind
}

func bindingTable() registry.Table {
	column := func(name, description string, priority int32) metav1.TableColumnDefinition {
		return metav1.TableColumnDefinition{Name: name, Type: "string", Description: description, Priority: priority}
	}
	return registry.Table{
		Columns: []metav1.TableColumnDefinition{
			definitions.CreatedAtTable().Columns[0], column("Role", "The role that is granted.", 0), column("Age", "How long ago it was created.", 0),
			column("Users", "The users that it names.", 1), column("Groups", "The groups that it names.", 1),
			column("ServiceAccounts", "The service accounts that it names.", 1),
		},
		Cells: func(obj *object.Object) ([]any, error) {
			binding, err := object.As[rbacv1.RoleBinding](obj) // a ClusterRoleBinding has the same fields
			named := map[string][]string{}
			for _, subject := range binding.Subjects {
				if subject.Kind == rbacv1.ServiceAccountKind {
					subject.Name = subject.Namespace + "/" + subject.Name
				}
				named[subject.Kind] = append(named[subject.Kind], subject.Name)
			}
			list := func(kind string) string { return strings.Join(named[kind], ", ") }
			return []any{
				obj.Name, binding.RoleRef.Kind + "/" + binding.RoleRef.Name, table.ConvertToHumanReadableDateType(obj.CreationTimestamp),
				list(rbacv1.UserKind), list(rbacv1.GroupKind), list(rbacv1.ServiceAccountKind),
			}, err
		},
	}
}

// aggregate recomputes, in the transaction of a ClusterRole's write, the rules of every role that aggregates.
func aggregate(write *registry.Write) error {
	kind := write.Version.Kind
	written, err := kind.PolicyObject(write.Object)
	if err != nil {
		return err
	}
	compute := func(catalog *registry.Catalog) []policy.Aggregated {
		return catalog.Policy.Aggregate(policy.Change{Object: *written})
	}
	results := compute(write.Catalog)
	write.Assumptions = append(write.Assumptions, func(catalog *registry.Catalog) bool { return reflect.DeepEqual(compute(catalog), results) })
	for _, result := range results {
		setRules := func(role *object.Object) error { return role.SetField("rules", result.Rules) }
		if result.Name != written.Name {
			write.Companions = append(write.Companions, registry.Companion{Kind: kind.GroupKind(), Name: result.Name, Edit: setRules})
		} else if err := setRules(write.Object); err != nil {
			return err
		}
	}
	return nil
}
