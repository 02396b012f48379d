// Package login runs the OIDC code flow, and gives the person a session as a User.
//
// Nothing is kept between its steps, so any replica can serve any of them. A browser gets its
// session at the callback. A CLI gets a code there, which is the provider's own code sealed with
// the CLI's PKCE challenge: Rise redeems it only for that CLI, and the provider only once.
package login

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"net/url"
	"time"

	"github.com/go-jose/go-jose/v4/jwt"
	"golang.org/x/oauth2"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"rise.dev/rise/modules/apiserver/internal/audit"
	"rise.dev/rise/modules/apiserver/internal/pipeline"
	"rise.dev/rise/modules/apiserver/internal/policy/rule"
	"rise.dev/rise/modules/apiserver/internal/token"
)

// The flow's endpoints.
const (
	StartPath    = "/auth/login"
	CallbackPath = "/auth/callback"
	CodePath     = "/auth/code"
)

// How long a session, the person's visit to the provider, and a CLI's code last.
const (
	SessionLifetime = 24 * time.Hour
	AttemptLifetime = 10 * time.Minute
	codeLifetime    = time.Minute
)

// Where an attempt is sealed for. The first is followed by the state.
const (
	cookiePlace = "login state "
	codePlace   = "login code"
)

// refusal ends a login with 401. It is fit for the person and for the audit log.
type refusal string

func (r refusal) Error() string { return string(r) }

const (
	errNoAttempt   refusal = "this login has expired, or was begun in another browser"
	errDeclined    refusal = "the identity provider refused the login"
	errBadCode     refusal = "the code has expired, or is not for this code_verifier"
	errCodeRefused refusal = "the identity provider refused the code"
	errBadIDToken  refusal = "the identity provider's ID token is not valid"
	errInactive    refusal = "the account is not active"
)

// Flow logs people in. Its fields are set once, before use.
type Flow struct {
	Provider *Provider
	Pipeline *pipeline.Pipeline
	Tokens   *token.Issuer
	Origins  Origins
	Logger   *slog.Logger
}

// Departure sends a browser to the provider. It must bring Memo back to the callback with this State.
type Departure struct{ URL, State, Memo string }

// Start begins a login.
func (f *Flow) Start(ctx context.Context, query url.Values) (departure Departure, err error) {
	a, err := f.newAttempt(query)
	if err != nil {
		return departure, err
	}
	departure.State = rand.Text()
	if departure.URL, err = f.Provider.authorizationURL(ctx, departure.State, a); err != nil {
		return departure, f.forClient(ctx, err)
	}
	departure.Memo, err = f.seal(cookiePlace+departure.State, a)
	return departure, err
}

// Callback takes the provider's answer, and says where the browser goes next. There is a session unless that is to a CLI.
func (f *Flow) Callback(ctx context.Context, requestID string, query url.Values, memo string) (next, session string, err error) {
	a := f.open(cookiePlace+query.Get("state"), memo)
	if a == nil {
		return "", "", f.conclude(ctx, &audit.Record{RequestID: requestID}, errNoAttempt)
	}
	answer := url.Values{"state": {a.State}}
	switch a.Code = query.Get("code"); {
	case a.Code == "":
		err = f.conclude(ctx, &audit.Record{RequestID: requestID}, fmt.Errorf("%w (%.64q)", errDeclined, query.Get("error")))
		if a.Challenge == "" {
			return "", "", err
		}
		answer.Set("error", "access_denied")
	case a.Challenge == "":
		session, err = f.finish(ctx, requestID, a)
		return a.ReturnTo, session, err
	default:
		a.Expiry = time.Now().Add(codeLifetime)
		code, err := f.seal(codePlace, a)
		if err != nil {
			return "", "", err
		}
		answer.Set("code", code)
	}
	return a.ReturnTo + "?" + answer.Encode(), "", nil
}

// Redeem gives a CLI the session for its code.
func (f *Flow) Redeem(ctx context.Context, requestID, code, verifier string) (string, error) {
	a := f.open(codePlace, code)
	if a == nil || oauth2.S256ChallengeFromVerifier(verifier) != a.Challenge {
		return "", f.conclude(ctx, &audit.Record{RequestID: requestID}, errBadCode)
	}
	return f.finish(ctx, requestID, a)
}

func (f *Flow) finish(ctx context.Context, requestID string, a *attempt) (session string, err error) {
	record := &audit.Record{RequestID: requestID}
	defer func() { err = f.conclude(ctx, record, err) }()
	who, err := f.Provider.redeem(ctx, a)
	if err != nil {
		return "", err
	}
	account, err := f.accountOf(ctx, requestID, who)
	if err != nil {
		return "", err
	}
	if record.Subject, record.UID = rule.UserPrefix+account.User, account.UID; !account.Active {
		return "", errInactive
	}
	return f.Tokens.Mint(token.Session, token.Claims{Claims: jwt.Claims{Subject: record.Subject}, UID: account.UID}, SessionLifetime)
}

// conclude audits the end of a login, and words its error.
func (f *Flow) conclude(ctx context.Context, record *audit.Record, err error) error {
	reason, _ := errors.AsType[refusal](err)
	record.Event, record.Reason, err = audit.Login, string(reason), f.forClient(ctx, err)
	f.Pipeline.AuditOutcome(record, err)
	return err
}

// forClient keeps what the provider said for the server's log, where an operator finds a wrong client secret.
func (f *Flow) forClient(ctx context.Context, err error) error {
	reason, refused := errors.AsType[refusal](err)
	down := errors.Is(err, errProviderDown)
	if down || refused && err.Error() != reason.Error() {
		f.Logger.WarnContext(ctx, "a login failed", "error", err)
	}
	switch {
	case refused:
		return apierrors.NewUnauthorized(reason.Error())
	case down:
		return apierrors.NewServiceUnavailable(errProviderDown.Error())
	}
	return err
}
