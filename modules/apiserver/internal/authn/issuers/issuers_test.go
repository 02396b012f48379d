package issuers

import (
	"crypto/ed25519"
	"crypto/x509"
	"encoding/json"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/go-jose/go-jose/v4"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

var loopback = []netip.Prefix{netip.MustParsePrefix("127.0.0.1/32")}

func TestOnlyPublicAndListedAddressesAreReachable(t *testing.T) {
	listed := []netip.Prefix{netip.MustParsePrefix("10.1.0.0/16")}
	for address, want := range map[string]bool{
		"203.0.113.7": true, "2001:db8::1": true, "10.1.2.3": true, "::ffff:10.1.2.3": true,
		"10.2.0.1": false, "127.0.0.1": false, "::1": false, "::ffff:127.0.0.1": false, "0.0.0.0": false, "169.254.1.1": false,
		"100.64.0.1": false, "192.168.0.1": false, "fd00::1": false, "fe80::1%eth0": false, "64:ff9b::a00:1": false, "224.0.0.1": false,
	} {
		assert.Equal(t, want, reachable(netip.MustParseAddr(address), listed), address)
	}
}

// startIssuer serves the key "a" beside one of an unknown type. Edit may change the discovery document.
func startIssuer(t *testing.T, private []netip.Prefix, edit func(discovery map[string]string)) (keys *Keys, url string, requests *atomic.Int32) {
	t.Helper()
	public, _, err := ed25519.GenerateKey(nil)
	require.NoError(t, err)
	requests = new(atomic.Int32)
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		requests.Add(1)
		var document any = map[string]any{"keys": []any{map[string]string{"kty": "new"}, jose.JSONWebKey{KeyID: "a", Key: public}}}
		switch r.URL.Path {
		case "/moved":
			http.Redirect(w, r, "/keys", http.StatusFound)
			return
		case "/.well-known/openid-configuration":
			discovery := map[string]string{"issuer": "https://" + r.Host, "jwks_uri": "https://" + r.Host + "/keys"}
			edit(discovery)
			document = discovery
		}
		assert.NoError(t, json.NewEncoder(w).Encode(document))
	}))
	t.Cleanup(server.Close)
	roots := x509.NewCertPool()
	roots.AddCert(server.Certificate())
	return New(roots, private, slog.New(slog.DiscardHandler)), server.URL, requests
}

func TestKeysAreCachedAndUnknownOnesCostFewFetches(t *testing.T) {
	keys, url, requests := startIssuer(t, loopback, func(map[string]string) {})
	assert.Len(t, keys.Find(t.Context(), url, "a"), 1)
	assert.Len(t, keys.Find(t.Context(), url, ""), 1)
	assert.EqualValues(t, 2, requests.Load())
	for range 50 {
		assert.Empty(t, keys.Find(t.Context(), url, "b"))
	}
	assert.Greater(t, requests.Load(), int32(2), "an unknown key may be a new one")
	assert.Less(t, requests.Load(), int32(12))
	assert.Len(t, keys.Find(t.Context(), url, "a"), 1)
}

func TestAPrivateIssuerIsNotDialledUnlessListed(t *testing.T) {
	keys, url, requests := startIssuer(t, nil, func(map[string]string) {})
	assert.Empty(t, keys.Find(t.Context(), url, "a"))
	assert.Zero(t, requests.Load())
}

func TestDocumentsThatAreRefused(t *testing.T) {
	for want, edit := range map[string]func(map[string]string){
		"answers 302":      func(d map[string]string) { d["jwks_uri"] = d["issuer"] + "/moved" },
		"not an https URL": func(d map[string]string) { d["jwks_uri"] = strings.Replace(d["jwks_uri"], "https", "http", 1) },
		"calls itself":     func(d map[string]string) { d["issuer"] += "/other" },
		"is longer than":   func(d map[string]string) { d["padding"] = strings.Repeat("x", maxDocumentBytes) },
	} {
		keys, url, _ := startIssuer(t, loopback, edit)
		_, err := keys.fetch(t.Context(), url)
		assert.ErrorContains(t, err, want)
	}
}
