package sweep

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"

	migrationv1 "k8s.io/api/storagemigration/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"rise.dev/rise/modules/apiserver/internal/kinds/migrations"
	"rise.dev/rise/modules/apiserver/internal/object"
	"rise.dev/rise/modules/apiserver/internal/pipeline"
	"rise.dev/rise/modules/apiserver/internal/registry"
	"rise.dev/rise/modules/apiserver/internal/store"
)

// maxMessage bounds how much of a webhook's complaint goes into a condition.
const maxMessage = 1024

var errRedefined = errors.New("the definition changed during the migration, which starts again")

// migrate carries out one StorageVersionMigration. A run that fails leaves it running, and the next starts afresh.
func (l *leader) migrate(ctx context.Context, t task) error {
	stored, err := l.Pipeline.Load(ctx, t.key)
	if err != nil || stored == nil {
		return err
	}
	migration, err := object.As[migrations.Migration](stored.Object)
	if err != nil || migrations.Over(migration) || migration.DeletionTimestamp != nil {
		return err
	}
	resource := migrations.Resource(migration)
	kind := l.catalog().Kinds.ByResource(resource)
	if kind == nil {
		return l.setPhase(ctx, stored, migrationv1.MigrationFailed, "ResourceNotFound", fmt.Sprintf("the server has no resource %q", resource))
	}
	if len(migration.Status.Conditions) == 0 {
		if err := l.setPhase(ctx, stored, migrationv1.MigrationRunning, "StorageVersionMigrationInProgress", "the objects are being rewritten"); err != nil {
			return err
		}
	}
	if err = l.rewrite(ctx, kind); err == nil && kind.Origin != "" {
		err = l.correctStoredVersions(ctx, kind)
	}
	if err != nil {
		return errors.Join(err, l.setPhase(ctx, stored, migrationv1.MigrationRunning, "Retrying", err.Error()))
	}
	return l.setPhase(ctx, stored, migrationv1.MigrationSucceeded, "StorageVersionMigrationSucceeded", "every object is in the storage version")
}

// rewrite stores each object of a kind anew. It stops at the first failure, since a webhook that is down fails them all.
func (l *leader) rewrite(ctx context.Context, kind *registry.Kind) error {
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	// It takes no share of the passes' width, which it would hold while a webhook hangs.
	err := inParallel(l.keys(ctx, kind.Prefix("")), func(key store.Key) error {
		if err := l.with(ctx, key, func(stored *pipeline.Stored) error { return l.Pipeline.Migrate(ctx, stored) }); err != nil {
			_, namespace, name := key.Split()
			fail(fmt.Errorf("%s: %w", strings.TrimPrefix(namespace+"/"+name, "/"), err))
		}
		return nil
	})
	return cmp.Or(context.Cause(ctx), err)
}

// correctStoredVersions lists only the storage version, if the definition is as it was before the
// rewrite. Comparing the versions would miss a change to another one and back.
func (l *leader) correctStoredVersions(ctx context.Context, kind *registry.Kind) error {
	return l.with(ctx, definitionKey(kind.Collection), func(definition *pipeline.Stored) error {
		if current := l.catalog().Kinds.ByResource(kind.Resource()); current == nil || current.Origin != kind.Origin {
			return errRedefined
		}
		return l.Pipeline.Edit(ctx, definition, store.Guard{}, func(obj *object.Object) error {
			status, err := object.Field[apiextensionsv1.CustomResourceDefinitionStatus](obj, "status")
			status.StoredVersions = []string{kind.Storage.Name}
			return cmp.Or(err, obj.SetField("status", status))
		})
	})
}

// setPhase makes one of a migration's conditions true. The end of a migration makes Running false.
func (l *leader) setPhase(ctx context.Context, started *pipeline.Stored, phase migrationv1.MigrationConditionType, reason, message string) error {
	message = strings.ToValidUTF8(message[:min(len(message), maxMessage)], "")
	return l.with(ctx, started.Record.Key, func(stored *pipeline.Stored) error {
		migration, err := object.As[migrations.Migration](stored.Object)
		if err != nil || stored.Record.UID != started.Record.UID || migrations.Over(migration) {
			return err
		}
		status := &migration.Status
		status.ResourceVersion = cmp.Or(status.ResourceVersion, strconv.FormatInt(int64(started.Record.Revision), 10))
		if phase != migrationv1.MigrationRunning {
			meta.SetStatusCondition(&status.Conditions, metav1.Condition{Type: string(migrationv1.MigrationRunning), Status: metav1.ConditionFalse, Reason: reason})
		}
		meta.SetStatusCondition(&status.Conditions, metav1.Condition{Type: string(phase), Status: metav1.ConditionTrue, Reason: reason, Message: message})
		return l.Pipeline.Edit(ctx, stored, store.Guard{}, func(obj *object.Object) error { return obj.SetField("status", status) })
	})
}
