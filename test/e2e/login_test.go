package e2e_test

import (
	"crypto/x509"
	"maps"
	"net/http"
	"net/http/cookiejar"
	"net/http/httptest"
	"net/url"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/coreos/go-oidc/v3/oidc"
	"github.com/go-jose/go-jose/v4"
	"github.com/go-jose/go-jose/v4/jwt"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/zitadel/oidc/v3/example/server/exampleop"
	"github.com/zitadel/oidc/v3/example/server/storage"
	"golang.org/x/oauth2"

	"rise.dev/rise/modules/apiserver"
	"rise.dev/rise/platform/api/v1alpha1"
	"rise.dev/rise/risetest"
)

const consoleOrigin = "https://console.example.com"

// identityProvider is zitadel's example OIDC provider.
type identityProvider struct {
	*httptest.Server
	storage *storage.Storage
	clients map[string]*storage.Client
}

func startIdentityProvider(t *testing.T) *identityProvider {
	t.Helper()
	p := &identityProvider{Server: httptest.NewUnstartedServer(nil), clients: map[string]*storage.Client{}}
	issuer := "https://" + p.Listener.Addr().String()
	p.storage = storage.NewStorageWithClients(storage.NewUserStore(issuer), p.clients)
	p.Config.Handler = exampleop.SetupServer(issuer, p.storage, nil, false)
	p.StartTLS()
	t.Cleanup(p.Close)
	return p
}

// sign makes a CI job's JWT, with these claims changed.
func (p *identityProvider) sign(t *testing.T, changes document) string {
	t.Helper()
	key, err := p.storage.SigningKey(t.Context())
	require.NoError(t, err)
	signer, err := jose.NewSigner(jose.SigningKey{Algorithm: key.SignatureAlgorithm(), Key: jose.JSONWebKey{Key: key.Key()}}, nil)
	require.NoError(t, err)
	claims := map[string]any{"iss": p.URL, "aud": []string{"rise"}, "sub": "repo:acme/web", "ref": "main", "exp": time.Now().Add(time.Hour).Unix()}
	maps.Copy(claims, changes)
	token, err := jwt.Signed(signer).Claims(claims).Serialize()
	require.NoError(t, err)
	return token
}

// loginSite is a Rise at which the provider's one person logs in as an operator.
type loginSite struct {
	tenancy
	provider *identityProvider
	log      *lines
}

func startLoginSite(t *testing.T) loginSite {
	t.Helper()
	p, log := startIdentityProvider(t), new(lines)
	return loginSite{startTenancy(t, risetest.WithConfig(func(c *apiserver.Config) {
		p.clients["rise"] = storage.WebClient("rise", "secret", c.PublicURL+"/auth/callback")
		c.Audit, c.OperatorIdentities = log, []v1alpha1.Login{{Issuer: p.URL, Subject: "id2"}}
		c.Auth = apiserver.AuthConfig{
			OIDC: apiserver.OIDCConfig{Issuer: p.URL, ClientID: "rise", ClientSecret: "secret"}, IssuerRoots: x509.NewCertPool(), AllowedOrigins: []string{consoleOrigin},
		}
		c.Auth.IssuerRoots.AddCert(p.Certificate())
	})), p, log}
}

// browser keeps cookies, and follows no redirect by itself.
func (s loginSite) browser() raw {
	transport := s.provider.Client().Transport.(*http.Transport).Clone()
	transport.TLSClientConfig.RootCAs = transport.TLSClientConfig.RootCAs.Clone()
	transport.TLSClientConfig.RootCAs.AppendCertsFromPEM(s.server.Config.CAData)
	jar, _ := cookiejar.New(nil)
	client := &http.Client{Transport: transport, Jar: jar, CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}
	return raw{t: s.t, url: s.url, client: client, header: http.Header{}}
}

// signIn takes a browser through the provider, and returns the path of the callback that it is sent to.
func (s loginSite) signIn(browser raw, loginPath string) string {
	s.t.Helper()
	atProvider := browser
	atProvider.url = s.provider.URL
	next := func(got answer) string { return strings.TrimPrefix(got.header.Get("Location"), s.provider.URL) }
	_, id, _ := strings.Cut(next(atProvider.expect(302, "GET", next(browser.expect(302, "GET", loginPath, "")), "")), "=")
	signedIn := atProvider.postForm(302, "/login/username", url.Values{"username": {"test-user2"}, "password": {"verysecure"}, "id": {id}})
	return strings.TrimPrefix(next(atProvider.expect(302, "GET", next(signedIn), "")), s.url)
}

func TestRacingLoginsOnTwoReplicasMakeOneUser(t *testing.T) {
	s := startLoginSite(t)
	replicas := []string{s.url, s.server.Replica(t).URL}
	var browsers [6]raw
	var callbacks [6]string
	for i := range browsers {
		browsers[i] = s.browser()
		callbacks[i], browsers[i].url = s.signIn(browsers[i], "/auth/login"), replicas[i%2]
	}
	var racing sync.WaitGroup
	for i, browser := range browsers {
		racing.Go(func() { assert.Equal(t, 302, browser.do("GET", callbacks[i], "").code) })
	}
	racing.Wait()
	users := browsers[1].get(nativeAt("", "users"))
	require.Len(t, users.names(), 2, "admin and one more")
	name := users.names()[1]
	assert.Regexp(t, `^u-[0-9a-z]{26}$`, name)
	assert.Equal(t, "test-user2@zitadel.ch", users.text("items.1.spec.primaryEmail"))
	assert.Equal(t, "user:"+name, s.log.find("event", "login").text("subject"))

	t.Run("an inactive identity cannot log in, and makes no User", func(t *testing.T) {
		s.patch(nativeAt(name, "useridentities")+"/login", `{"spec":{"active":false}}`)
		browser := s.browser()
		browser.expect(401, "GET", s.signIn(browser, "/auth/login"), "")
		assert.Len(t, s.get(nativeAt("", "users")).names(), 2)
	})
	t.Run("deactivating a User ends its sessions", func(*testing.T) {
		browsers[1].get("/api")
		s.patch(nativeAt("", "users")+"/"+name, `{"spec":{"active":false}}`)
		browsers[1].expect(401, "GET", "/api", "")
	})
}

func TestABrowsersSession(t *testing.T) {
	s := startLoginSite(t)
	browser := s.browser()
	callback := s.signIn(browser, "/auth/login?return_to=/console")
	s.browser().expect(401, "GET", callback, "")
	arrived := browser.expect(302, "GET", callback, "")
	assert.Equal(t, "/console", arrived.header.Get("Location"))
	assert.Regexp(t, `__Host-rise-session=[^;]+; Path=/; Max-Age=86400; HttpOnly; Secure; SameSite=Lax`, arrived.header.Values("Set-Cookie")[1])
	page := browser.with("Origin", consoleOrigin).with("X-Rise-CSRF", "1")

	t.Run("a cookie write needs the header and a listed origin", func(*testing.T) {
		browser.with("Origin", s.url).expect(403, "POST", widgetsPath, aWidget("a", ""))
		browser.with("X-Rise-CSRF", "1").expect(403, "POST", widgetsPath, aWidget("a", ""))
		page.with("Origin", consoleOrigin+".example.net").expect(403, "POST", widgetsPath, aWidget("a", ""))
		page.create(widgetsPath, aWidget("a", ""))
		page.with("Authorization", "Bearer wrong").expect(401, "GET", widgetsPath, "")
	})
	t.Run("only a listed origin gets CORS headers", func(t *testing.T) {
		assert.Equal(t, consoleOrigin, page.expect(204, "OPTIONS", widgetsPath, "").header.Get("Access-Control-Allow-Origin"))
		for name := range browser.with("Origin", "https://example.net").do("OPTIONS", widgetsPath, "").header {
			assert.NotContains(t, name, "Access-Control")
		}
	})
	t.Run("there is no open redirect", func(*testing.T) {
		for _, target := range []string{"//example.net", `/\example.net`, "/\t/example.net", "https://example.net", consoleOrigin + "@example.net", "javascript:1"} {
			browser.expect(400, "GET", "/auth/login?return_to="+url.QueryEscape(target), "")
		}
	})
	browser.expect(403, "POST", "/auth/logout", "")
	page.expect(204, "POST", "/auth/logout", "")
	browser.expect(401, "GET", widgetsPath, "")
}

func TestACLIsCodeIsBoundToItsVerifierAndWorksOnce(t *testing.T) {
	s := startLoginSite(t)
	browser, verifier := s.browser(), oauth2.GenerateVerifier()
	start := "/auth/login?code_challenge_method=S256&code_challenge=" + oauth2.S256ChallengeFromVerifier(verifier) + "&redirect_uri="
	browser.expect(400, "GET", start+"http://example.net/", "")
	browser.expect(400, "GET", "/auth/login?redirect_uri=http://127.0.0.1:1/", "")
	back, err := url.Parse(browser.expect(302, "GET", s.signIn(browser, start+"http://127.0.0.1:1/"), "").header.Get("Location"))
	require.NoError(t, err)
	browser.expect(401, "GET", "/api", "")
	redeem := func(code int, verifier string) string {
		t.Helper()
		return s.stranger().postForm(code, "/auth/code", url.Values{"code": {back.Query().Get("code")}, "code_verifier": {verifier}}).text("access_token")
	}
	redeem(401, oauth2.GenerateVerifier())
	session := redeem(200, verifier)
	redeem(401, verifier)

	published, err := oidc.NewProvider(oidc.ClientContext(t.Context(), browser.client), s.url)
	require.NoError(t, err)
	_, err = published.Verifier(&oidc.Config{ClientID: s.url}).Verify(t.Context(), session)
	require.NoError(t, err, "an OIDC library verifies Rise's tokens with the published keys")
}
