package registry

import (
	"context"
	"time"

	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/apiserver/pkg/authentication/user"

	"rise.dev/rise/modules/apiserver/internal/object"
	"rise.dev/rise/modules/apiserver/internal/store"
	"rise.dev/rise/modules/apiserver/internal/tree"
)

// Hooks are what a kind adds to the pipeline. Each is optional, and does no I/O.
type Hooks struct {
	// ValidateName checks a new name. The default wants a DNS subdomain.
	ValidateName apivalidation.ValidateNameFunc
	// Prepare sets what the server owns, after mutating admission and before validation.
	Prepare func(*Write) error
	// Validate checks what the schema cannot.
	Validate func(*Write) field.ErrorList
	// Project derives more of a valid object from the catalog, in the transaction that stores it.
	Project func(*Write) error
	// Deleting may refuse a delete. Object is Old with deletionTimestamp set; it is stored, with
	// the hook's changes, if a finalizer holds it.
	Deleting func(*Write) error

	// Cleanup is set if other objects must go before one of this kind can.
	Cleanup *Cleanup
	// Claims returns what no two objects may share.
	Claims func(*object.Object) []Claim
	// Lifetime, if not zero, deletes an object that long after its last write.
	Lifetime time.Duration

	// Index projects a stored body into the catalog, where Indexed finds it. Previous is its last
	// result for that key, or nil. Every write of such a kind advances the epoch.
	Index func(body []byte, previous any) any
	// StatusNotIndexed spares the epoch for writes of the status subresource, which Index must then ignore.
	StatusNotIndexed bool
}

// Cleanup holds a deleted object with a finalizer until the sweeper has removed what it contains.
type Cleanup struct {
	Finalizer string
	// Always adds the finalizer even if there is nothing to remove.
	Always bool
	// Guard says what must be gone. The store checks it when the object is removed.
	Guard func(name string) store.Guard
}

// CascadeFinalizer holds a parent until its children are gone.
const CascadeFinalizer = "system.rise.dev/cascade-deletion"

// Cascade is the Cleanup of a kind whose objects are parents.
func Cascade(always bool) *Cleanup {
	return &Cleanup{Finalizer: CascadeFinalizer, Always: always, Guard: func(string) store.Guard { return store.Guard{Children: true} }}
}

// Claim is a value that only one object may hold.
type Claim struct {
	ID store.ID
	// Conflict tells a second claimant what is taken.
	Conflict string
}

// Write is one create, update or delete, as hooks see it.
type Write struct {
	Context context.Context //nolint:containedctx // a Write lives for one attempt of one request
	Catalog *Catalog
	Version *Version
	// Object is the new state, which hooks may change. Old is nil on a create, and must not be
	// changed. Their top-level fields may share values, so replace those rather than edit them.
	Object, Old *object.Object
	// Resource and Subresource are those of the request. Version describes the objects, which for scale are Scales.
	Resource    schema.GroupVersionResource
	Subresource string
	// Namespace and Name are the object's, as the request's kind has them. Name is empty until it is generated.
	Namespace, Name string
	Ancestry        tree.Ancestry
	// Options are the request's *metav1.CreateOptions, UpdateOptions or DeleteOptions.
	Options runtime.Object
	DryRun  bool
	// User is nil when the server itself writes.
	User user.Info

	// Warnings go to the client.
	Warnings []string
	// Assumptions are what hooks read from Catalog. If one is false of the catalog at the commit, the write starts again.
	Assumptions []func(*Catalog) bool
}

// Quota limits how many objects of a kind a scope may hold.
type Quota struct {
	Limit int64
	// Exceeded words the refusal, given how many there are.
	Exceeded func(used int64) error
}
