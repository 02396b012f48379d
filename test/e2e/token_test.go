package e2e_test

import (
	"crypto/x509"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"net/netip"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/client-go/rest"

	"rise.dev/rise/modules/apiserver"
	"rise.dev/rise/platform/api/v1alpha1"
	"rise.dev/rise/platform/credential"
	"rise.dev/rise/risetest"
)

const (
	acmeAccounts = "/api/v1/namespaces/acme/serviceaccounts"
	ciToken      = acmeAccounts + "/ci/token"
	ciPolicies   = nativePath + "/namespaces/acme--ci/serviceaccounttrustpolicies"
)

func (w tenancy) stranger() raw { return rawClient(w.t, rest.AnonymousClientConfig(w.server.Config)) }

func (w tenancy) bearer(token string) raw { return w.stranger().with("Authorization", "Bearer "+token) }

func (r raw) postForm(code int, path string, form url.Values) answer {
	r.t.Helper()
	return r.with("Content-Type", "application/x-www-form-urlencoded").expect(code, "POST", path, form.Encode())
}

func (r raw) mint(path, body string) string {
	r.t.Helper()
	return r.expect(200, "POST", path, body).text("access_token")
}

func exchangeOf(token string) url.Values {
	return url.Values{"grant_type": {v1alpha1.GrantTokenExchange}, "subject_token": {token}, "subject_token_type": {v1alpha1.TokenTypeJWT}}
}

func claimsOf(t *testing.T, token string) (claims document) {
	t.Helper()
	payload, err := base64.RawURLEncoding.DecodeString(strings.Split(token, ".")[1])
	require.NoError(t, err)
	require.NoError(t, json.Unmarshal(payload, &claims))
	return claims
}

func TestDelegatedTokens(t *testing.T) {
	w := startTenancy(t)
	ci := w.robot("acme", "ci")
	ci.expect(403, "POST", ciToken, "")
	w.grant("acme", "serviceaccount:acme/ci", "", allow("create", "core/ServiceAccount", "subresources: [token]"), allow("*", widgetKind))

	t.Run("kubectl create token records the caller", func(t *testing.T) {
		token, err := w.server.Kubectl(t, "", "create", "token", "ci", "-n", "acme")
		require.NoError(t, err)
		claims := claimsOf(t, token)
		assert.Equal(t, []any{"serviceaccount:acme/ci", "user:admin"}, []any{claims["sub"], claims.at("act.sub")})
		assert.InDelta(t, 600, claims["exp"].(float64)-claims["iat"].(float64), 0)
	})
	t.Run("a fifth delegator is refused", func(*testing.T) {
		holder := ci
		for range 3 {
			holder = w.bearer(holder.mint(treePath+"/core/v1/serviceaccounts/acme/ci/token", ""))
		}
		assert.Contains(t, holder.expect(403, "POST", ciToken, "").body, "4 delegators")
	})
	t.Run("an impersonator stays in the chain", func(t *testing.T) {
		claims := claimsOf(t, w.orgAdmin("ann", "acme").mint(ciToken, ""))
		assert.Equal(t, []any{"user:ann", "user:admin"}, []any{claims.at("act.sub"), claims.at("act.act.sub")})
	})
	t.Run("a read-only cap stops a writer", func(*testing.T) {
		path := w.widget("acme", "w")
		capped := w.bearer(w.mint(ciToken, `authorization_details: [{type: rise.dev/rbac, scope: "*", permissions: [{verbs: [get], kinds: "*"}]}]`))
		capped.get(path)
		capped.expect(403, "PATCH", path, touch)
		capped.expect(403, "POST", ciToken, "")
		ci.patch(path, touch)
	})
	t.Run("a lifetime is clamped", func(t *testing.T) {
		got := w.postForm(200, ciToken, url.Values{"expires_in": {"999999999999"}})
		assert.InDelta(t, 3600, got.at("expires_in"), 0)
		assert.Equal(t, "no-store", got.header.Get("Cache-Control"))
	})
	t.Run("what cannot be honoured is refused", func(*testing.T) {
		for _, body := range []string{"authorization_details: []", "authorization_details: null", "authorization_detail: []", "expires_in: 0"} {
			w.expect(400, "POST", ciToken, body)
		}
		w.expect(422, "POST", ciToken, "spec: {boundObjectRef: {kind: Secret, name: s}}")
		w.expect(413, "POST", ciToken, strings.Repeat(" ", 1<<17))
	})
	t.Run("a token for another audience is no good here", func(*testing.T) {
		w.bearer(w.create(ciToken, "spec: {audiences: [vault]}").text("status.token")).expect(401, "GET", "/api", "")
	})
	t.Run("admission sees every form of the request", func(*testing.T) {
		const base = "/apis/admissionregistration.k8s.io/v1/validatingadmissionpolic"
		w.create(base+"ies", `{metadata: {name: short}, spec: {validations: [{expression: "object.spec.expirationSeconds <= 600"}],
			matchConstraints: {resourceRules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [serviceaccounts/token]}]}}}`)
		w.create(base+"ybindings", "{metadata: {name: short}, spec: {policyName: short, validationActions: [Deny]}}")
		w.expect(422, "POST", ciToken, "expires_in: 601")
		w.mint(ciToken, "")
	})
	t.Run("a recreated account does not revive a token", func(*testing.T) {
		w.delete(acmeAccounts + "/ci")
		w.create(acmeAccounts, "metadata: {name: ci}")
		ci.expect(401, "GET", "/api", "")
	})
}

func TestExchangeThroughAnIssuer(t *testing.T) {
	provider, log := startIdentityProvider(t), new(lines)
	w := startTenancy(t, risetest.WithConfig(func(c *apiserver.Config) {
		c.Audit, c.Auth.IssuerRoots, c.Auth.PrivateNetworks = log, x509.NewCertPool(), []netip.Prefix{netip.MustParsePrefix("127.0.0.1/32")}
		c.Auth.IssuerRoots.AddCert(provider.Certificate())
	}))
	w.create(acmeAccounts, "metadata: {name: ci}")
	trusting := func(more string) string {
		return native("ServiceAccountTrustPolicy", "repo", fmt.Sprintf(`issuer: %q, claims: {aud: rise, sub: "repo:acme/*"}, %s`, provider.URL, more))
	}
	for _, bad := range []string{
		`predicate: "true"`, `condition: "claims."`, `condition: "1"`, "publicKey: x",
		`condition: "claims.a.all(a, claims.b.all(b, claims.c.all(c, a == c)))"`,
	} {
		w.expect(422, "POST", ciPolicies, trusting(bad))
	}
	w.create(ciPolicies, trusting(`condition: "claims.ref == 'main'"`))

	good := provider.sign(t, nil)
	token := w.stranger().postForm(200, ciToken, exchangeOf(good)).text("access_token")
	assert.Equal(t, "serviceaccount:acme/ci", claimsOf(t, token)["sub"])
	w.bearer(token).get("/api")
	w.bearer(good).expect(401, "GET", allWidgets, "")
	w.stranger().expect(401, "GET", allWidgets, "")
	w.postForm(400, ciToken, exchangeOf(good))

	missing := w.stranger().postForm(401, acmeAccounts+"/missing/token", exchangeOf(good))
	for _, bad := range []string{
		provider.sign(t, document{"sub": "repo:other/web"}), provider.sign(t, document{"aud": "other"}), provider.sign(t, document{"ref": "dev"}),
		provider.sign(t, document{"exp": time.Now().Unix() - 1}), provider.sign(t, document{"exp": nil}),
		startIdentityProvider(t).sign(t, document{"iss": provider.URL}), token, "text",
	} {
		assert.Equal(t, missing.body, w.stranger().postForm(401, ciToken, exchangeOf(bad)).body)
	}
	assert.Equal(t, "denied", log.find("reason", "ConditionNotMet").text("outcome"))
	assert.Equal(t, "SignatureNotVerified", log.find("reason", "SignatureNotVerified").text("reason"))

	w.delete(ciPolicies + "/repo")
	w.stranger().postForm(401, ciToken, exchangeOf(good))
}

func TestExchangeThroughAKey(t *testing.T) {
	w := startTenancy(t)
	key, public, err := credential.NewKey()
	require.NoError(t, err)
	otherKey, _, err := credential.NewKey()
	require.NoError(t, err)
	w.controller("dns")
	w.create(nativeAt("dns", "controllertrustpolicies"), native("ControllerTrustPolicy", "key", fmt.Sprintf("publicKey: %q", "\ufeff"+strings.ReplaceAll(public, "\n", "\r\n"))))
	exchange := func(code int, key credential.Key, name, audience string) {
		t.Helper()
		assertion, err := key.Assert(credential.Identity{Name: name}, audience)
		require.NoError(t, err)
		w.stranger().postForm(code, treePath+"/rise.dev/v1alpha1/controllers/dns/token", exchangeOf(assertion))
	}
	exchange(200, key, "dns", w.url)
	exchange(401, otherKey, "dns", w.url)
	exchange(401, key, "other", w.url)
	exchange(401, key, "dns", "https://other.example.com")
	w.patch(nativeAt("", "controllers")+"/dns", `{"spec":{"active":false}}`)
	exchange(401, key, "dns", w.url)
}
