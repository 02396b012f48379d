package registry

import (
	"context"
	"time"

	authorizationv1 "k8s.io/api/authorization/v1"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/apiserver/pkg/authentication/user"

	"rise.dev/rise/modules/apiserver/internal/object"
	"rise.dev/rise/modules/apiserver/internal/policy"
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

	// Answer makes a create a question: it fills in Object, which is returned and not stored.
	Answer func(*Write) error

	// GoesWith returns the UID of an object whose deletion also deletes this one, though it is no owner. It never changes.
	GoesWith func(*object.Object) types.UID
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
	// OldBase is the stored object behind Old, of which a view shows only part. Admission sets Base
	// if it changes the rest; the view is then absorbed into that.
	Base, OldBase *object.Object
	// Resource and Subresource are those of the request. Version describes the objects, which for scale are Scales.
	Resource    schema.GroupVersionResource
	Subresource string
	// Namespace and Name are the object's, as the request's kind has them. Name is empty until it is generated.
	Namespace, Name string
	Ancestry        tree.Ancestry
	// Options are the request's *metav1.CreateOptions, UpdateOptions or DeleteOptions.
	Options runtime.Object
	DryRun  bool
	// Caller is who writes. System says that it is the server itself, which counts as an operator.
	Caller *policy.Caller
	System bool
	// User is the caller in Kubernetes' terms. It is set for admission only.
	User user.Info
	// Review decides a request of anyone's on the object that it names. It is set for Answer only.
	Review func(*policy.Caller, *authorizationv1.ResourceAttributes) (policy.Decision, error)

	// Warnings go to the client.
	Warnings []string
	// Annotations go to the audit log.
	Annotations map[string]string
	// Invalid holds what Prepare found wrong, to be reported along with the rest of validation.
	Invalid field.ErrorList
	// Needs are further requests that the caller must be allowed.
	Needs []policy.Request
	// Companions commit in the same transaction, and pass the grant gate with it.
	Companions []Companion
	// Assumptions are what hooks read from Catalog. If one is false of the catalog at the commit, the write starts again.
	Assumptions []func(*Catalog) bool
}

// AddWarning lets Kubernetes' libraries warn the client.
func (w *Write) AddWarning(_, text string) { w.Warnings = append(w.Warnings, text) }

// Require runs a check on the catalog, which must pass at the commit too.
func (w *Write) Require(check func(*Catalog) error) error {
	w.Assumptions = append(w.Assumptions, func(catalog *Catalog) bool { return check(catalog) == nil })
	return check(w.Catalog)
}

// Companion is a write that the server makes along with a client's.
type Companion struct {
	Kind schema.GroupKind
	// Create is a new child of the written object, which is new too. Otherwise Edit changes the root object called Name.
	Create *object.Object
	Name   string
	Edit   func(*object.Object) error
}

// Quota limits how many objects of a kind a scope may hold.
type Quota struct {
	Limit int64
	// Exceeded words the refusal, given how many there are.
	Exceeded func(used int64) error
}
