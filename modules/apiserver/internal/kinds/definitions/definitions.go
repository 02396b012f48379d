// Package definitions is the CustomResourceDefinition kind, through which all other custom kinds arrive.
package definitions

import (
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"reflect"
	"slices"
	"sync"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"k8s.io/apiextensions-apiserver/pkg/apihelpers"
	"k8s.io/apiextensions-apiserver/pkg/apis/apiextensions"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"rise.dev/rise/modules/apiserver/internal/gotype"
	"rise.dev/rise/modules/apiserver/internal/object"
	"rise.dev/rise/modules/apiserver/internal/registry"
	"rise.dev/rise/modules/apiserver/internal/store"
	"rise.dev/rise/modules/apiserver/internal/structural"
	"rise.dev/rise/platform/api/v1alpha1"
)

// Converters makes the converter of a definition that names a webhook. It must not do I/O itself.
type Converters func(header *apiextensionsv1.CustomResourceDefinition) func(context.Context, []*object.Object, *registry.Version) ([]*object.Object, error)

// Kind returns the kind.
func Kind(converters Converters) *registry.Kind {
	kind := gotype.NewKind(apiextensionsv1.SchemeGroupVersion.WithKind("CustomResourceDefinition"),
		"customresourcedefinitions", apiextensionsv1.SetObjectDefaults_CustomResourceDefinition)
	kind.Names.ShortNames, kind.Names.Categories = []string{"crd", "crds"}, []string{"api-extensions"}
	kind.Versions[0].Status, kind.Versions[0].Table = true, sync.OnceValue(CreatedAtTable)
	kind.Generation = true
	kind.Hooks = registry.Hooks{
		// Kubernetes' validation checks the name, against the spec.
		ValidateName: func(string, bool) []string { return nil },
		Prepare:      prepare,
		Validate:     gotype.Validator(validate),
		Project:      projectStatus,
		Deleting:     projectStatus,
		Cleanup: &registry.Cleanup{
			Finalizer: apiextensions.CustomResourceCleanupFinalizer, Always: true,
			Guard: func(name string) store.Guard { return store.Guard{Prefix: store.Key(name + "/")} },
		},
		Index: func(body []byte, previous any) any {
			known, _ := previous.(*registry.Definition)
			return index(body, known, converters)
		},
	}
	return kind.Complete()
}

// CreatedAtTable prints the name and the time of creation, as Kubernetes does for kinds without columns of their own.
func CreatedAtTable() registry.Table {
	docs := metav1.ObjectMeta{}.SwaggerDoc()
	return registry.Table{
		Columns: []metav1.TableColumnDefinition{
			{Name: "Name", Type: "string", Format: "name", Description: docs["name"]},
			{Name: "Created At", Type: "date", Description: docs["creationTimestamp"]},
		},
		Cells: func(obj *object.Object) ([]any, error) {
			return []any{obj.Name, obj.CreationTimestamp.UTC().Format(time.RFC3339)}, nil
		},
	}
}

func index(body []byte, previous *registry.Definition, converters Converters) any {
	header, err := structural.ParseHeader(body)
	if err != nil {
		return nil // it was valid when stored; if it no longer reads, its kind is not served
	}
	definition := &registry.Definition{
		Group: header.Spec.Group, Requested: header.Spec.Names, Accepted: header.Status.AcceptedNames,
		Terminating: header.DeletionTimestamp != nil, Family: header.Annotations[v1alpha1.AnnotationFamily],
	}
	definition.Requested.Categories = definition.Accepted.Categories // they never conflict, and a family adds one
	if !apihelpers.IsCRDConditionTrue(header, apiextensionsv1.Established) {
		return definition
	}
	// A restored database may give the same generation to another spec, and clients cache by origin.
	var raw struct {
		Spec jsontext.Value `json:"spec"`
	}
	_ = json.Unmarshal(body, &raw, jsontext.AllowDuplicateNames(true)) // it has just been read
	origin := fmt.Sprintf("%s/%d/%x", header.UID, header.Generation, crc32.ChecksumIEEE(raw.Spec))
	if previous != nil && previous.Kind != nil && previous.Kind.Origin == origin && reflect.DeepEqual(previous.Accepted, definition.Accepted) {
		definition.Kind = previous.Kind
		return definition
	}
	kind := structural.NewKind(header, definition.Accepted, body)
	if kind.Origin = origin; kind.Family != "" {
		kind.Claims = familyClaim(kind.Family)
	}
	if conversion := header.Spec.Conversion; conversion != nil && conversion.Strategy == apiextensionsv1.WebhookConverter {
		kind.Converter = converters(header)
	}
	definition.Kind = kind.Complete()
	return definition
}

func prepare(write *registry.Write) error {
	nameFamily(write)
	// A webhook makes the server call out with every tenant's objects.
	webhook := func(obj *object.Object) any { return object.Lookup(obj.Fields, "spec", "conversion", "webhook") }
	if wanted := webhook(write.Object); wanted != nil && (write.Old == nil || !object.EqualExcept("caBundle", wanted, webhook(write.Old))) && !write.Caller.Operator() {
		return apierrors.NewForbidden(write.Resource.GroupResource(), write.Name, errors.New("only an operator may set a conversion webhook"))
	}
	return recordStorageVersion(write)
}

// recordStorageVersion adds the storage version to status.storedVersions.
func recordStorageVersion(write *registry.Write) error {
	status, err := object.Field[apiextensionsv1.CustomResourceDefinitionStatus](write.Object, "status")
	if err != nil || write.Subresource == "status" {
		return err
	}
	versions, _ := object.Lookup(write.Object.Fields, "spec", "versions").([]any)
	if at := slices.IndexFunc(versions, func(version any) bool { return object.Lookup(version, "storage") == true }); at >= 0 {
		if name, _ := object.Lookup(versions[at], "name").(string); !slices.Contains(status.StoredVersions, name) {
			status.StoredVersions = append(status.StoredVersions, name)
		}
	}
	return write.Object.SetField("status", status)
}
