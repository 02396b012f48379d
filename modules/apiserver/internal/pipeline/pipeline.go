// Package pipeline carries out API requests, for every kind alike.
//
// A request is decided on one Catalog. Whatever it reads from the database comes with the
// epoch, and whatever it commits names the epoch, so a decision made on an outdated Catalog
// is noticed and made again (see Pipeline.Serve and call.observe).
//
// A write runs: resolve, authorize, decode, prune and default, track fields, mutating admission,
// validate, validating admission, grant gate, commit. write.go has the shared steps, commit.go
// the last two. The HTTP layer parses requests and renders responses; nothing here knows of it.
package pipeline

import (
	"context"
	"errors"
	"net/http"
	"net/url"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"rise.dev/rise/modules/apiserver/internal/audit"
	"rise.dev/rise/modules/apiserver/internal/policy"
	"rise.dev/rise/modules/apiserver/internal/registry"
	"rise.dev/rise/modules/apiserver/internal/seal"
	"rise.dev/rise/modules/apiserver/internal/store"
	"rise.dev/rise/modules/apiserver/internal/watch"
)

// Pipeline serves requests. Its fields are set once, before use.
type Pipeline struct {
	Store  *store.Store
	Hub    *watch.Hub
	Sealer *seal.Sealer
	Audit  *audit.Log
	// Admission returns the configured admission of a catalog, or nil if there is none. It returns
	// the same value while the configuration is the same.
	Admission func(*registry.Catalog) Admission
	// Quota returns the tightest limit on a kind's objects in a namespace, or nil.
	Quota func(catalog *registry.Catalog, kind *registry.Kind, namespace string) *registry.Quota
}

// Admission is the webhooks and policies. On a delete, Write.Object is nil.
type Admission interface {
	// Concerns reports whether any rule could match. It does not look into the write's objects.
	Concerns(*registry.Write) bool
	// Mutate may replace Write.Object with one that it has pruned and defaulted.
	Mutate(*registry.Write) error
	Validate(*registry.Write) error
}

// Request is one call of the API.
type Request struct {
	// ID is in the audit log, and is given to the client.
	ID         string
	Credential Credential
	// Verb is one of Kubernetes' eight.
	Verb                         string
	Resource                     schema.GroupVersionResource
	Namespace, Name, Subresource string
	// Tree, if set, stands for Verb, Namespace, Name and Subresource, which Serve then fills in.
	Tree  *TreePath
	Query url.Values
	// MediaType is the body's, without parameters.
	MediaType string
	Body      []byte
	UserAgent string
	// NeedsGoType says that the client takes only protobuf.
	NeedsGoType bool

	// Warnings are for the client, whatever the outcome. Serve sets them.
	Warnings []string
	// Companions go with a create of the server's own.
	Companions []registry.Companion

	// inCollection marks one of the deletes of a deletecollection, and resolveOnly a call of Resolve.
	inCollection, resolveOnly bool
	// denied says that the policy refused the request, whatever the answer lets the client know.
	denied bool
	// restarts counts the attempts that a slow proof of the grant gate has cost.
	restarts int
}

// Response has exactly one of Item, Value, List and Watch.
type Response struct {
	Code int
	// Version describes the items.
	Version *registry.Version
	Item    *Item
	// Value is anything that is no object, such as a Status.
	Value any
	List  List
	Watch *Watch

	listing *listing
	target  *Target
}

// errStale starts a request again, because something that it relied on has changed.
var errStale = errors.New("the catalog has changed")

// call is one attempt at a request.
type call struct {
	*Pipeline
	*Request
	ctx context.Context //nolint:containedctx // a call lives within one request

	catalog *registry.Catalog
	epoch   store.Revision
	// confirmed says that the catalog was current at some moment since the request arrived.
	confirmed bool

	kind    *registry.Kind
	version *registry.Version
	// byUID and below come from a tree path: the UID that it names, or the ancestor whose descendants it lists.
	byUID *store.ID
	below string

	caller *policy.Caller
	// checks are all that the caller has had to pass, on the policy checkedOn or a later one.
	checks    []func(*policy.Caller) error
	checkedOn *policy.State

	// For the audit log.
	dryRun      bool
	annotations map[string]string
	comparisons int
	committedOn store.Revision
	written     *writtenObject
}

type writtenObject struct {
	Name string
	uid  types.UID
}

func (p *Pipeline) newCall(ctx context.Context, request *Request) *call {
	c := &call{Pipeline: p, Request: request, ctx: ctx}
	c.adopt(p.Store.State())
	return c
}

func (c *call) adopt(state store.State) {
	c.catalog, c.epoch = catalogOf(state.Index), state.Epoch
}

func catalogOf(index store.Index) *registry.Catalog {
	catalog, _ := index.(*registry.Catalog)
	return catalog
}

// Catalog returns a catalog that is current as of the call.
func (p *Pipeline) Catalog(ctx context.Context) (*registry.Catalog, error) {
	state, err := p.currentState(ctx)
	return catalogOf(state.Index), err
}

func (p *Pipeline) currentState(ctx context.Context) (store.State, error) {
	head, err := p.Store.Head(ctx)
	if err != nil {
		return store.State{}, err
	}
	return p.Store.StateAt(ctx, head.Epoch)
}

// Serve carries out a request and audits it. It is the only way in for a client. StatusOf words its errors.
func (p *Pipeline) Serve(ctx context.Context, request *Request) (*Response, error) {
	for confirmed := false; ; {
		c := p.newCall(ctx, request)
		c.confirmed, request.Warnings, request.denied = confirmed, nil, false
		response, err := c.run()
		again := errors.Is(err, errStale)
		if _, refused := errors.AsType[*apierrors.StatusError](err); !c.confirmed && (err == nil || refused) {
			// The answer came from memory alone, and another replica may know better.
			state, stateErr := p.currentState(ctx)
			if c.confirmed, again = true, state.Epoch > c.epoch; stateErr != nil {
				err = stateErr
			}
		}
		if confirmed = c.confirmed; again {
			if err = ctx.Err(); err == nil {
				continue
			}
		}
		c.record(response, err)
		if err != nil {
			return nil, err
		}
		return response, nil
	}
}

func (c *call) run() (_ *Response, err error) {
	if c.caller, err = c.Credential.caller(c.catalog.Policy); err != nil {
		return nil, err
	}
	c.checkedOn = c.catalog.Policy
	if err := c.resolve(); err != nil {
		return nil, err
	}
	if c.resolveOnly {
		return c.resolveTarget()
	}
	switch c.Verb {
	case "get":
		return c.get()
	case "list":
		return c.list()
	case "watch":
		return c.watch()
	case "create":
		return c.create()
	case "update":
		return c.replace()
	case "patch":
		return c.patch()
	case "delete":
		return c.delete()
	default:
		return c.deleteCollection()
	}
}

// resolve finds the kind and checks that it has this endpoint.
func (c *call) resolve() error {
	if c.kind = c.catalog.Kinds.ByResource(c.Resource.GroupResource()); c.kind == nil {
		return ErrNoRoute
	}
	if c.Tree != nil {
		if err := c.readTreePath(); err != nil {
			return err
		}
	}
	c.version = c.kind.Version(c.Resource.Version)
	acrossNamespaces := c.Verb == "list" || c.Verb == "watch" || c.byUID != nil
	switch {
	case c.version == nil || !c.version.Served,
		!c.kind.Namespaced() && c.Namespace != "",
		c.kind.Namespaced() && c.Namespace == "" && !acrossNamespaces:
		return ErrNoRoute
	}
	if c.version.Warning != "" {
		c.Warnings = append(c.Warnings, c.version.Warning)
	}
	verbs := c.version.Verbs(c.Subresource)
	switch {
	case verbs == nil && c.version.Schema.NewValue() != nil:
		return ErrNoRoute
	case verbs == nil:
		return c.notFound()
	case c.NeedsGoType && c.version.Schema.NewValue() == nil:
		return ErrNotAcceptable
	case !slices.Contains(verbs, c.Verb),
		c.Name == "" && (c.Verb == "update" || c.Verb == "patch"),
		c.Name != "" && c.Verb == "create" && !c.resolveOnly:
		if c.version.Schema.NewValue() != nil {
			return ErrMethodNotAllowed
		}
		return apierrors.NewMethodNotSupported(c.kind.Resource(), c.Verb)
	case c.byUID != nil:
		return c.findByUID()
	}
	return nil
}

// observe moves the call on to the epoch that a read reported.
func (c *call) observe(head store.Head) error {
	if head.Epoch > c.epoch {
		state, err := c.Store.StateAt(c.ctx, head.Epoch)
		if err != nil {
			return err
		}
		c.adopt(state)
		c.confirmed = true
		if c.caller, err = c.Credential.caller(c.catalog.Policy); err != nil {
			return err
		}
	}
	c.confirmed = true
	if c.catalog.Kinds.ByResource(c.kind.Resource()) != c.kind {
		return errStale
	}
	return nil
}

// read returns the object with this key, or nil, and the database's revision.
func (c *call) read(key store.Key) (*store.Record, store.Revision, error) {
	record, head, err := c.Store.Get(c.ctx, key)
	if err != nil {
		return nil, 0, err
	}
	return record, head.Revision, c.observe(head)
}

func (c *call) get() (*Response, error) {
	record, revision, err := c.maskedTarget()
	if err != nil {
		return nil, err
	}
	if _, err := reachedRevision(c.Query.Get("resourceVersion"), revision); err != nil {
		return nil, err
	}
	switch {
	case record == nil:
		return nil, c.notFound()
	case c.Subresource == "deletion-blockers":
		return c.blockers(record)
	}
	return c.respond(http.StatusOK, record)
}

// respond answers with a record, as the endpoint shows it.
func (c *call) respond(code int, record *store.Record) (*Response, error) {
	item, err := c.presentOne(c.ctx, c.version, record)
	switch {
	case err != nil:
	case c.Subresource == "scale":
		item, err = scaleItem(item)
	case c.Subresource == "finalizers":
		item, err = finalizersItem(item)
	default:
		err = c.decorate(c.catalog, record.Key, &item)
	}
	if err != nil {
		return nil, err
	}
	return &Response{Code: code, Version: item.Version, Item: &item}, nil
}
