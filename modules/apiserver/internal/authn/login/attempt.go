package login

import (
	"cmp"
	"crypto/rand"
	"encoding/base64"
	"encoding/json"
	"net/netip"
	"net/url"
	"regexp"
	"strings"
	"time"

	"golang.org/x/oauth2"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

// maxParameter keeps an attempt within the size of a cookie.
const maxParameter = 1024

var challengePattern = regexp.MustCompile(`^[\w-]{43}$`)

// attempt is a login under way. It travels sealed: in a cookie as far as the callback, and from there as a CLI's code.
type attempt struct {
	Expiry time.Time
	// Nonce and Verifier are Rise's, towards the provider.
	Nonce, Verifier string
	ReturnTo        string
	// Challenge and State are a CLI's, towards Rise.
	Challenge, State string
	// Code is the provider's, once it has given one.
	Code string
}

func (f *Flow) newAttempt(query url.Values) (*attempt, error) {
	a := &attempt{Expiry: time.Now().Add(AttemptLifetime), Nonce: rand.Text(), Verifier: oauth2.GenerateVerifier()}
	if len(query.Encode()) > maxParameter {
		return nil, apierrors.NewBadRequest("the query is too long")
	}
	if !query.Has("redirect_uri") {
		if a.ReturnTo = cmp.Or(query.Get("return_to"), "/"); !f.mayReturnTo(a.ReturnTo) {
			return nil, apierrors.NewBadRequest("return_to must be a path, or a URL at Rise or at an allowed origin")
		}
		return a, nil
	}
	a.ReturnTo, a.Challenge, a.State = query.Get("redirect_uri"), query.Get("code_challenge"), query.Get("state")
	switch {
	case !isLoopback(a.ReturnTo):
		return nil, apierrors.NewBadRequest("redirect_uri must be http://127.0.0.1:PORT/PATH or http://[::1]:PORT/PATH")
	case query.Get("code_challenge_method") != "S256" || !challengePattern.MatchString(a.Challenge):
		return nil, apierrors.NewBadRequest("redirect_uri needs a code_challenge, with the code_challenge_method S256")
	}
	return a, nil
}

// mayReturnTo refuses backslashes, which browsers read as slashes. Parsing refuses the control characters that they drop.
func (f *Flow) mayReturnTo(target string) bool {
	parsed, err := url.Parse(target)
	switch {
	case err != nil || parsed.User != nil || strings.Contains(target, `\`):
		return false
	case parsed.Scheme != "":
		return f.Origins.Allow(parsed.Scheme + "://" + parsed.Host)
	default:
		return strings.HasPrefix(target, "/") && !strings.HasPrefix(target, "//")
	}
}

// isLoopback wants an address, since a name could resolve to anything.
func isLoopback(target string) bool {
	parsed, err := url.Parse(target)
	if err != nil || parsed.Scheme != "http" || parsed.User != nil || strings.ContainsAny(target, `?#\`) {
		return false
	}
	address, err := netip.ParseAddr(parsed.Hostname())
	return err == nil && address.IsLoopback()
}

func (f *Flow) seal(place string, a *attempt) (string, error) {
	plain, err := json.Marshal(a)
	if err != nil {
		return "", err
	}
	sealed, err := f.Pipeline.Sealer.Seal(place, plain)
	return base64.RawURLEncoding.EncodeToString(sealed), err
}

// open gives nil unless the text was sealed for this place and has not expired.
func (f *Flow) open(place, text string) *attempt {
	sealed, _ := base64.RawURLEncoding.DecodeString(text) // what is damaged does not open
	plain, err := f.Pipeline.Sealer.Open(place, sealed)
	a := new(attempt)
	if err != nil || json.Unmarshal(plain, a) != nil || time.Now().After(a.Expiry) {
		return nil
	}
	return a
}
