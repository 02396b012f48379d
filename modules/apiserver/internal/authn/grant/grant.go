// Package grant is the token subresource of ServiceAccounts and Controllers.
//
// A caller either delegates, with a Rise credential that may create the subresource, or exchanges
// a JWT that one of the target's trust policies accepts. Both get a token with the target's rights.
package grant

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/go-jose/go-jose/v4/jwt"
	authenticationv1 "k8s.io/api/authentication/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"rise.dev/rise/modules/apiserver/internal/audit"
	"rise.dev/rise/modules/apiserver/internal/authn/issuers"
	"rise.dev/rise/modules/apiserver/internal/pipeline"
	"rise.dev/rise/modules/apiserver/internal/policy/rule"
	"rise.dev/rise/modules/apiserver/internal/registry"
	"rise.dev/rise/modules/apiserver/internal/token"
	"rise.dev/rise/platform/api/v1alpha1"
)

// Subresource is the name of the endpoint.
const Subresource = "token"

const (
	defaultLifetime = 10 * time.Minute
	maxDelegators   = 4
)

// identities are the kinds that have the endpoint, each with the number of names that address an object.
var identities = map[schema.GroupResource]int{
	{Resource: "serviceaccounts"}:                        2,
	{Group: v1alpha1.GroupName, Resource: "controllers"}: 1,
}

var tokenRequestKind = authenticationv1.SchemeGroupVersion.WithKind("TokenRequest")

// Declare adds the endpoint to those of the kinds that have it.
func Declare(kinds []*registry.Kind) []*registry.Kind {
	for _, kind := range kinds {
		if identities[kind.Resource()] > 0 {
			kind.Subresources = append(kind.Subresources, registry.Subresource{Name: Subresource, Verbs: []string{"create"}, Kind: tokenRequestKind})
		}
	}
	return kinds
}

// Addressed reports whether a request's path is that of the endpoint.
func Addressed(request *pipeline.Request) bool {
	names := identities[request.Resource.GroupResource()]
	if names == 0 || request.Tree == nil {
		return names > 0 && request.Subresource == Subresource
	}
	if request.Tree.ByUID() {
		names = 1
	}
	return slices.Equal(request.Tree.Segments[min(names, len(request.Tree.Segments)):], []string{Subresource})
}

// Endpoint issues tokens. Its fields are set once, before use.
type Endpoint struct {
	Pipeline    *pipeline.Pipeline
	Tokens      *token.Issuer
	Issuers     *issuers.Keys
	MaxLifetime time.Duration
}

// Delegate answers a request that has a Rise credential.
func (e *Endpoint) Delegate(ctx context.Context, request *pipeline.Request, order *Order) (*pipeline.Response, error) {
	target, err := e.Pipeline.Resolve(ctx, request)
	if err != nil {
		return nil, err
	}
	record := newRecord(request, target)
	record.Subject, record.UID, record.Actor = target.Caller.Subject(), target.Caller.UID(), request.Credential.Claims.Actor
	actor := request.Credential.Claims.AsActor()
	if by := target.Caller.Impersonator(); by != nil {
		// The chain keeps the operator, who is the one that really acted.
		record.Impersonator, actor = by.Subject(), &token.Actor{Subject: record.Subject, UID: record.UID, Actor: actor}
	}
	response, err := e.delegate(request, order, target, actor)
	record.Annotations = target.Annotations
	e.audit(record, response, err)
	return response, err
}

func (e *Endpoint) delegate(request *pipeline.Request, order *Order, target *pipeline.Target, actor *token.Actor) (*pipeline.Response, error) {
	if actor.Length() > maxDelegators {
		return nil, forbidden(target, fmt.Errorf("a token can pass through at most %d delegators", maxDelegators))
	}
	if err := order.checkTokenRequest(target.Object); err != nil {
		return nil, err
	}
	order.seconds = cmp.Or(order.seconds, e.defaultSeconds())
	if err := order.admit(target); err != nil {
		return nil, err
	}
	return e.issue(request, order, target, actor)
}

func (e *Endpoint) issue(request *pipeline.Request, order *Order, target *pipeline.Target, actor *token.Actor) (*pipeline.Response, error) {
	subject := subjectOf(target)
	uid, live := target.Catalog.Policy.UID(subject)
	if !live || uid != target.Object.UID {
		return nil, forbidden(target, errors.New("it is inactive or is being deleted"))
	}
	seconds := min(cmp.Or(order.seconds, e.defaultSeconds()), int64(e.MaxLifetime.Seconds()))
	if seconds < order.seconds {
		request.Warnings = append(request.Warnings, fmt.Sprintf("requested expiration of %d seconds shortened to %d seconds", order.seconds, seconds))
	}
	claims := token.Claims{Claims: jwt.Claims{Subject: subject, Audience: order.audiences}, UID: uid, Actor: actor, Cap: order.cap}
	issuedAt := time.Now()
	text, err := e.Tokens.Mint(token.Access, claims, time.Duration(seconds)*time.Second)
	switch {
	case err != nil:
		return nil, err
	case len(text) > token.MaxLength:
		return nil, apierrors.NewBadRequest(fmt.Sprintf("the token would be longer than %d bytes; ask for fewer audiences or a shorter cap", token.MaxLength))
	case order.kubernetes != nil:
		return &pipeline.Response{Code: http.StatusCreated, Value: order.answerTokenRequest(target.Object, e.Tokens.URL(), text, issuedAt, seconds)}, nil
	}
	answer := v1alpha1.TokenResponse{AccessToken: text, TokenType: "Bearer", ExpiresIn: seconds}
	if order.IsExchange() {
		answer.IssuedTokenType = v1alpha1.TokenTypeAccess
	}
	return &pipeline.Response{Code: http.StatusOK, Value: answer}, nil
}

func (e *Endpoint) defaultSeconds() int64 {
	return int64(min(defaultLifetime, e.MaxLifetime).Seconds())
}

func subjectOf(target *pipeline.Target) string {
	return rule.Subject(target.Kind().Node, target.Object.Namespace, target.Object.Name)
}

func forbidden(target *pipeline.Target, reason error) error {
	return apierrors.NewForbidden(target.Kind().Resource(), target.Object.Name, reason)
}

// newRecord starts a request's audit record. The target is nil if none was found.
func newRecord(request *pipeline.Request, target *pipeline.Target) *audit.Record {
	record := &audit.Record{Event: audit.Token, RequestID: request.ID, Verb: "create", Object: audit.Object{
		Group: request.Resource.Group, Resource: request.Resource.Resource, Subresource: Subresource, Namespace: request.Namespace, Name: request.Name,
	}}
	if target != nil {
		record.Object.UID, record.Epoch = target.Object.UID, int64(target.Epoch)
	}
	return record
}

func (e *Endpoint) audit(record *audit.Record, response *pipeline.Response, err error) {
	if err == nil {
		record.Code = response.Code
	}
	e.Pipeline.AuditOutcome(record, err)
}
