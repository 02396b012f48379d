package grant

import (
	"context"
	"crypto"
	"errors"
	"net/http"
	"slices"
	"time"

	"github.com/go-jose/go-jose/v4/jwt"
	"k8s.io/apimachinery/pkg/util/json"

	"rise.dev/rise/modules/apiserver/internal/authn/jws"
	"rise.dev/rise/modules/apiserver/internal/kinds/trust"
	"rise.dev/rise/modules/apiserver/internal/pipeline"
	"rise.dev/rise/modules/apiserver/internal/token"
	"rise.dev/rise/platform/api/v1alpha1"
)

const (
	// clockSkew is how far ahead a signer's clock may be. Expiry gets no such grace.
	clockSkew = time.Minute
	// maxAssertionLifetime bounds the use that a stolen assertion has.
	maxAssertionLifetime = 5 * time.Minute
)

var subjectTokenTypes = []string{v1alpha1.TokenTypeJWT, v1alpha1.TokenTypeID, v1alpha1.TokenTypeAccess}

// refusal is why an exchange failed. Only the audit log is told.
type refusal string

func (r refusal) Error() string { return string(r) }

// Exchange answers a request whose credential is in its body. Every refusal is the same 401.
func (e *Endpoint) Exchange(ctx context.Context, request *pipeline.Request, order *Order) (response *pipeline.Response, err error) {
	target, err := e.trustingTarget(ctx, request, order)
	record := newRecord(request, target)
	if err == nil {
		record.Subject, record.UID = subjectOf(target), target.Object.UID
		response, err = e.issue(request, order, target, nil)
	}
	if reason, refused := errors.AsType[refusal](err); refused {
		record.Reason, err = string(reason), pipeline.ErrUnauthorized
	} else if err != nil && pipeline.StatusOf(err).Code < http.StatusInternalServerError {
		record.Reason, err = "NoSuchIdentity", pipeline.ErrUnauthorized
	}
	e.audit(record, response, err)
	return response, err
}

// trustingTarget finds the target, and fails unless one of its policies accepts the subject token.
func (e *Endpoint) trustingTarget(ctx context.Context, request *pipeline.Request, order *Order) (*pipeline.Target, error) {
	if order.grantType != v1alpha1.GrantTokenExchange || !slices.Contains(subjectTokenTypes, order.subjectTokenType) {
		return nil, refusal("UnsupportedGrantOrTokenType")
	}
	presented, err := readPresented(order.subjectToken)
	if err != nil {
		return nil, err
	}
	request.Credential = pipeline.System
	target, err := e.Pipeline.Resolve(ctx, request)
	if err != nil {
		return nil, err
	}
	policies := trust.Of(target.Catalog, target.Kind().Node, target.Object.Namespace, target.Object.Name)
	if presented.asserts(subjectOf(target), e.Tokens.URL()) &&
		slices.ContainsFunc(policies, func(p *trust.Policy) bool { return p.Key != nil && presented.signedBy(p.Key) }) {
		return target, nil
	}

	// The claims are not verified yet. They only choose whether an issuer is worth asking.
	policies = slices.DeleteFunc(policies, func(p *trust.Policy) bool { return !p.MatchesClaims(presented.claims) })
	switch {
	case len(policies) == 0 || presented.Issuer == e.Tokens.URL():
		return target, refusal("NoPolicyMatches")
	case !slices.ContainsFunc(e.Issuers.Find(ctx, policies[0].Issuer, presented.jwt.Headers[0].KeyID), presented.signedBy):
		return target, refusal("SignatureNotVerified")
	case !slices.ContainsFunc(policies, func(p *trust.Policy) bool { return p.MeetsCondition(ctx, presented.claims) }):
		return target, refusal("ConditionNotMet")
	}
	return target, nil
}

// presented is a JWT from outside that is within its lifetime. Its signature is yet to be checked.
type presented struct {
	jwt.Claims

	jwt    *jwt.JSONWebToken
	claims claimSet
}

// claimSet keeps integers exact, which a float would not do for a long ID.
type claimSet map[string]any

func (c *claimSet) UnmarshalJSON(data []byte) error {
	return json.Unmarshal(data, (*map[string]any)(c))
}

func readPresented(text string) (_ *presented, err error) {
	p, now := new(presented), time.Now()
	if len(text) > token.MaxLength {
		return nil, refusal("TokenTooLong")
	}
	if p.jwt, err = jwt.ParseSigned(text, jws.Algorithms); err != nil || p.jwt.UnsafeClaimsWithoutVerification(&p.Claims, &p.claims) != nil {
		return nil, refusal("MalformedToken")
	}
	if !now.Before(p.Expiry.Time()) || p.ValidateWithLeeway(jwt.Expected{Time: now}, clockSkew) != nil {
		return nil, refusal("ExpiredOrNotYetValid")
	}
	return p, nil
}

func (p *presented) signedBy(key crypto.PublicKey) bool { return p.jwt.Claims(key) == nil }

// asserts reports whether it is short-lived, and is meant for this identity at this Rise.
func (p *presented) asserts(subject, audience string) bool {
	return p.Subject == subject && p.Audience.Contains(audience) && time.Until(p.Expiry.Time()) <= maxAssertionLifetime+clockSkew
}
