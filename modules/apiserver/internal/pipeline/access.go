package pipeline

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"strings"

	authorizationv1 "k8s.io/api/authorization/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apiserver/pkg/authentication/user"
	"k8s.io/apiserver/pkg/authorization/authorizer"

	"rise.dev/rise/modules/apiserver/internal/object"
	"rise.dev/rise/modules/apiserver/internal/policy"
	"rise.dev/rise/modules/apiserver/internal/registry"
	"rise.dev/rise/modules/apiserver/internal/store"
	"rise.dev/rise/modules/apiserver/internal/token"
	"rise.dev/rise/modules/apiserver/internal/tree"
	"rise.dev/rise/platform/api/v1alpha1"
)

// Credential is what a request presents. The zero value is refused.
type Credential struct {
	// Claims are those of a verified token.
	Claims *token.Claims
	// AsUser and AsGroups ask to impersonate.
	AsUser   string
	AsGroups []string

	system bool
}

// System is the server's own credential. It is an operator's, and passes no admission.
var System = Credential{system: true}

// SystemSubject is the server in the audit log. No User can have this name.
const SystemSubject = "user:system:rise"

// ErrUnauthorized is the answer to every credential that is not good, whatever is wrong with it.
var ErrUnauthorized = apierrors.NewUnauthorized("Unauthorized")

func (c *Credential) caller(state *policy.State) (*policy.Caller, error) {
	if c.system {
		return state.Assume(SystemSubject, []string{v1alpha1.SubjectOperators}), nil
	}
	if c.Claims == nil {
		return nil, ErrUnauthorized
	}
	caller, err := c.Claims.Caller(state)
	switch {
	case err != nil:
		return nil, ErrUnauthorized
	case c.AsUser == "" && len(c.AsGroups) == 0:
		return caller, nil
	case c.AsUser == "":
		return nil, badRequest("impersonating a group needs a user too")
	}
	other, err := caller.Impersonate(c.AsUser, c.AsGroups)
	if err != nil {
		return nil, caller.Forbidden(policy.Request{Verb: "impersonate", Kind: policy.Kind{Plural: "users"}, Name: c.AsUser})
	}
	return other, nil
}

// Authenticate finds a credential's caller in a catalog that is current as of the call.
func (p *Pipeline) Authenticate(ctx context.Context, credential Credential) (*policy.Caller, *registry.Catalog, error) {
	catalog, err := p.Catalog(ctx)
	if err != nil {
		return nil, nil, err
	}
	caller, err := credential.caller(catalog.Policy)
	return caller, catalog, err
}

// asking is the request as the authorization engine takes it.
func (c *call) asking(verb string, labels map[string]string) policy.Request {
	return policy.Request{Verb: verb, Kind: c.kind.ForPolicy(), Subresource: c.Subresource, Namespace: c.Namespace, Name: c.Name, Labels: labels}
}

// require runs a check on the caller now, and again if the policy changes before the commit.
func (c *call) require(check func(*policy.Caller) error) error {
	c.checks = append(c.checks, check)
	err := check(c.caller)
	if err != nil {
		c.denied = true
	}
	return err
}

// allow requires a further request, whose refusal has nothing to hide.
func (c *call) allow(request policy.Request) error {
	return c.require(func(caller *policy.Caller) error {
		if caller.Decide(request).Allowed {
			return nil
		}
		return caller.Forbidden(request)
	})
}

// labelsOf returns the own labels of a record, which may be nil.
func (p *Pipeline) labelsOf(kind *registry.Kind, record *store.Record) (map[string]string, error) {
	if record == nil {
		return nil, nil //nolint:nilnil // an absent object has no labels
	}
	body, err := p.open(storing(kind, record.Key), record)
	if err != nil {
		return nil, err
	}
	identity, err := object.StoredIdentity(body)
	return identity.Labels, err
}

// target reads the request's object, which may be nil, and authorizes the request on it. Every
// verb on one existing object starts here.
func (c *call) target() (*store.Record, store.Revision, error) {
	record, revision, err := c.read(c.kind.Key(c.Namespace, c.Name))
	if err != nil {
		return nil, 0, err
	}
	c.checks, c.checkedOn = nil, c.catalog.Policy
	if c.byUID != nil && (record == nil || record.UID != *c.byUID) {
		return nil, 0, errStale
	}
	return record, revision, c.authorize(record)
}

// maskedTarget is target, but gives a hidden object as an absent one, so that a faulty request gets
// the same complaint for both. Only c.denied tells them apart.
func (c *call) maskedTarget() (*store.Record, store.Revision, error) {
	record, revision, err := c.target()
	if c.denied && apierrors.IsNotFound(err) {
		return nil, revision, nil
	}
	return record, revision, err
}

func (c *call) authorize(record *store.Record) (err error) {
	request := c.asking(c.Verb, nil)
	if c.inCollection {
		request.Verb = "deletecollection"
	}
	if !c.caller.Unrestricted() {
		if request.Labels, err = c.labelsOf(c.kind, record); err != nil {
			return err
		}
	}
	return c.require(func(caller *policy.Caller) error {
		if err := caller.Authorize(request, record != nil); err != nil {
			return err
		}
		return c.requireOperator(caller)
	})
}

// authorizeCreate may be called without labels first, to refuse before the body is looked at.
func (c *call) authorizeCreate(name string, labels map[string]string) error {
	if c.kind.OpenToAll {
		return nil
	}
	request := c.asking("create", labels)
	request.Name = name
	return c.require(func(caller *policy.Caller) error {
		if caller.Decide(request).Allowed {
			return c.requireOperator(caller)
		}
		request.Name = c.Name // Kubernetes' refusal names only what the URL does
		return caller.Forbidden(request)
	})
}

func (c *call) requireOperator(caller *policy.Caller) error {
	if c.kind.OperatorOnly && !caller.Operator() && c.Verb != "get" && c.Verb != "update" && c.Verb != "patch" {
		return c.onlyOperators()
	}
	return nil
}

func (c *call) onlyOperators() error {
	return apierrors.NewForbidden(c.kind.Resource(), c.Name, errors.New("only an operator may write this kind, but for changing a caBundle"))
}

// authorizeOperatorOnly leaves others the renewal of a webhook's CA, which is what CA injectors do.
func (c *call) authorizeOperatorOnly(write *registry.Write) error {
	if !c.kind.OperatorOnly {
		return nil
	}
	onlyTrust := write.Old != nil && object.EqualExcept("caBundle", write.Object.Fields, write.Old.Fields) &&
		slices.Equal(write.Object.Finalizers, write.Old.Finalizers) && slices.EqualFunc(write.Object.OwnerReferences, write.Old.OwnerReferences, sameOwner)
	return c.require(func(caller *policy.Caller) error {
		if onlyTrust || caller.Operator() {
			return nil
		}
		return c.onlyOperators()
	})
}

// Target is an object that a caller may do something to.
type Target struct {
	*Stored
	Caller  *policy.Caller
	Catalog *registry.Catalog
	Epoch   store.Revision
	// Annotations are what Admit adds to the handler's audit record.
	Annotations map[string]string

	call *call
}

// Admit runs admission on the object that the subresource creates, and returns it as admission left it.
func (t *Target) Admit(version *registry.Version, obj *object.Object) (*object.Object, error) {
	c := t.call
	write := c.newWrite(version, obj, nil, new(writeOptions).forCreate(), nil)
	write.Ancestry, _ = ancestryOf(c.catalog, c.kind, c.Namespace, c.Name)
	err := c.mutate(write)
	if err == nil {
		err = c.admit(write)
	}
	c.keepWarnings(write)
	t.Annotations = write.Annotations
	return write.Object, err
}

// Resolve takes a request as far as its authorization, for a subresource whose handler is not the
// pipeline's. The handler audits what it does; Resolve audits a refusal.
func (p *Pipeline) Resolve(ctx context.Context, request *Request) (*Target, error) {
	request.resolveOnly = true
	response, err := p.Serve(ctx, request)
	if err != nil {
		return nil, err
	}
	return response.target, nil
}

func (c *call) resolveTarget() (*Response, error) {
	record, _, err := c.target()
	if err != nil {
		return nil, err
	}
	if record == nil {
		return nil, c.notFound()
	}
	stored, err := c.parse(c.kind, record)
	return &Response{Code: http.StatusOK, target: &Target{Stored: stored, Caller: c.caller, Catalog: c.catalog, Epoch: c.epoch, call: c}}, err
}

// review answers an access review. A named object is judged with its labels, as a request on it
// would be, unless that would tell the reviewer of an object that it may not get.
func (c *call) review(subject *policy.Caller, attributes *authorizationv1.ResourceAttributes) (policy.Decision, error) {
	request := policy.Request{
		Verb: attributes.Verb, Kind: subject.State().KindFor(attributes.Group, attributes.Resource, attributes.Namespace),
		Subresource: attributes.Subresource, Namespace: attributes.Namespace, Name: attributes.Name,
	}
	kind := c.catalog.Kinds.ByResource(schema.GroupResource{Group: attributes.Group, Resource: attributes.Resource})
	if c.Namespace != "" && kind != nil && !kind.Namespaced() && kind.Collection == registry.ScopeCollection &&
		!strings.HasPrefix(request.Name+tree.Separator, c.Namespace+tree.Separator) {
		request.Name = "" // a local review learns nothing of the policy in other scopes
	}
	if kind == nil || request.Name == "" || request.Verb == "create" && request.Subresource == "" {
		return subject.Review(request), nil
	}
	if !kind.Namespaced() {
		request.Namespace = ""
	}
	record, _, err := c.Store.Get(c.ctx, kind.Key(request.Namespace, request.Name))
	if err != nil {
		return policy.Decision{}, err
	}
	if request.Labels, err = c.labelsOf(kind, record); err != nil {
		return policy.Decision{}, err
	}
	decision, read := subject.Review(request), request
	read.Verb, read.Subresource = "get", ""
	if subject == c.caller && !decision.Allowed && !subject.Decide(read).Allowed {
		// A hidden object must look like an absent one, which is judged without labels.
		request.Labels = nil
		if absent := subject.Review(request); !absent.Allowed {
			return absent, nil
		}
		return policy.Decision{}, nil
	}
	return decision, nil
}

// Authorizer answers for CEL's authorizer variable, without looking at any object's labels.
// What is asked about the writer is answered within its token's cap.
func (*Pipeline) Authorizer(catalog *registry.Catalog, writer *policy.Caller) authorizer.Authorizer {
	return authorizer.AuthorizerFunc(func(_ context.Context, asked authorizer.Attributes) (authorizer.Decision, string, error) {
		subject := catalog.Policy.Assume(asked.GetUser().GetName(), asked.GetUser().GetGroups())
		if asked.GetUser().GetName() == writer.Username() {
			var err error
			if subject, err = writer.On(catalog.Policy); err != nil {
				return authorizer.DecisionNoOpinion, "", err
			}
		}
		decision := subject.DecideURL(asked.GetVerb(), asked.GetPath())
		if asked.IsResourceRequest() {
			decision = subject.Review(policy.Request{
				Verb: asked.GetVerb(), Kind: catalog.Policy.KindFor(asked.GetAPIGroup(), asked.GetResource(), asked.GetNamespace()),
				Subresource: asked.GetSubresource(), Namespace: asked.GetNamespace(), Name: asked.GetName(),
			})
		}
		if decision.Allowed {
			return authorizer.DecisionAllow, "", nil
		}
		return authorizer.DecisionNoOpinion, "", nil
	})
}

func userOf(caller *policy.Caller) user.Info {
	info := caller.UserInfo()
	return &user.DefaultInfo{Name: info.Username, UID: info.UID, Groups: info.Groups}
}
