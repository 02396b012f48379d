// Package migrations is the StorageVersionMigration kind. The sweeper carries migrations out.
package migrations

import (
	migrationv1 "k8s.io/api/storagemigration/v1"
	migrationv1beta1 "k8s.io/api/storagemigration/v1beta1"
	"k8s.io/apimachinery/pkg/api/meta"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	metavalidation "k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"rise.dev/rise/modules/apiserver/internal/gotype"
	"rise.dev/rise/modules/apiserver/internal/registry"
)

const (
	name, plural = "StorageVersionMigration", "storageversionmigrations"
	// Collection stores the migrations.
	Collection = plural + "." + migrationv1.GroupName
)

// Migration is the object, which has the same fields in both versions.
type Migration = migrationv1.StorageVersionMigration

// Kind returns the kind.
func Kind() *registry.Kind {
	kind := gotype.NewKind[Migration](migrationv1.SchemeGroupVersion.WithKind(name), plural, nil)
	beta := gotype.NewKind[migrationv1beta1.StorageVersionMigration](migrationv1beta1.SchemeGroupVersion.WithKind(name), plural, nil).Versions[0]
	beta.Stored = false
	kind.Versions = append(kind.Versions, beta)
	table := gotype.Table(
		gotype.NameColumn[Migration](),
		gotype.Column[Migration]{Name: "Resource", Description: "The resource that is migrated.", Cell: func(m *Migration) any {
			return Resource(m).String()
		}},
		gotype.Column[Migration]{Name: "Status", Description: "Whether the migration is running or over.", Cell: func(m *Migration) any {
			return string(phase(m))
		}},
		gotype.AgeColumn[Migration](),
	)
	for _, version := range kind.Versions {
		version.Status, version.Table = true, table
	}
	kind.Validate = gotype.Validator(validate)
	return kind.Complete()
}

// Resource is what a migration rewrites.
func Resource(m *Migration) schema.GroupResource { return schema.GroupResource(m.Spec.Resource) }

// Over reports whether a migration has succeeded or failed. It then never runs again.
func Over(m *Migration) bool {
	return phase(m) == migrationv1.MigrationSucceeded || phase(m) == migrationv1.MigrationFailed
}

func phase(m *Migration) migrationv1.MigrationConditionType {
	for _, reached := range []migrationv1.MigrationConditionType{migrationv1.MigrationFailed, migrationv1.MigrationSucceeded, migrationv1.MigrationRunning} {
		if meta.IsStatusConditionTrue(m.Status.Conditions, string(reached)) {
			return reached
		}
	}
	return "Pending"
}

func validate(write *registry.Write, m, old *Migration) (errs field.ErrorList) {
	path, resource := field.NewPath("spec", "resource"), m.Spec.Resource
	switch {
	case write.Subresource == "status":
		path = field.NewPath("status", "conditions")
		errs = metavalidation.ValidateConditions(m.Status.Conditions, path)
		if Over(old) && phase(m) != phase(old) {
			errs = append(errs, field.Forbidden(path, "the outcome of a migration cannot be changed; create another one"))
		}
		return errs
	case old != nil:
		return apivalidation.ValidateImmutableField(m.Spec, old.Spec, field.NewPath("spec"))
	case resource.Resource == "":
		return field.ErrorList{field.Required(path.Child("resource"), "the plural name of the resource to migrate")}
	}
	for _, complaint := range validation.IsDNS1035Label(resource.Resource) {
		errs = append(errs, field.Invalid(path.Child("resource"), resource.Resource, complaint))
	}
	if resource.Group != "" {
		for _, complaint := range validation.IsDNS1123Subdomain(resource.Group) {
			errs = append(errs, field.Invalid(path.Child("group"), resource.Group, complaint))
		}
	}
	return errs
}
