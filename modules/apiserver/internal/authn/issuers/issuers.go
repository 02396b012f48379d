// Package issuers fetches and caches the keys of the issuers that trust policies name.
//
// Tenants choose those URLs and anyone can present a token, so every fetch is confined: HTTPS, no
// redirects, public addresses, small documents, and few requests for each issuer.
package issuers

import (
	"context"
	"crypto"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/netip"
	"strings"
	"sync"
	"time"

	"github.com/go-jose/go-jose/v4"
	"golang.org/x/time/rate"
	"k8s.io/utils/lru"

	"rise.dev/rise/modules/apiserver/internal/authn/jws"
)

const (
	cachedIssuers    = 1024
	maxDocumentBytes = 256 << 10
	maxKeys          = 100
	fetchTimeout     = 10 * time.Second
	// Keys are fetched again after refreshAge. While that fails they serve until maxAge.
	refreshAge = 10 * time.Minute
	maxAge     = time.Hour
	// An issuer is asked fetchBurst times in a row, and then once every fetchInterval.
	fetchBurst    = 3
	fetchInterval = 10 * time.Second
)

// Keys is safe for concurrent use.
type Keys struct {
	client *http.Client
	logger *slog.Logger

	mutex   sync.Mutex
	issuers *lru.Cache
}

type issuer struct {
	fetches *rate.Limiter

	// Keys.mutex guards the rest.
	keys      []jose.JSONWebKey
	fetchedAt time.Time
	// fetching is closed when the fetch under way ends. It is nil if there is none.
	fetching chan struct{}
}

// New trusts these roots, or the system's if nil, and also reaches these private networks.
func New(roots *x509.CertPool, private []netip.Prefix, logger *slog.Logger) *Keys {
	return &Keys{client: newClient(roots, private), logger: logger, issuers: lru.New(cachedIssuers)}
}

// Find returns an issuer's keys with this ID, or all of them for an empty ID.
func (k *Keys) Find(ctx context.Context, url, keyID string) []crypto.PublicKey {
	k.mutex.Lock()
	defer k.mutex.Unlock()
	cached, _ := k.issuers.Get(url)
	entry, known := cached.(*issuer)
	if !known {
		entry = &issuer{fetches: rate.NewLimiter(rate.Every(fetchInterval), fetchBurst)}
		k.issuers.Add(url, entry)
	}
	if found := entry.find(keyID, refreshAge); len(found) > 0 {
		return found
	}
	if entry.fetching == nil && entry.fetches.Allow() {
		entry.fetching = make(chan struct{})
		go k.refresh(context.WithoutCancel(ctx), url, entry) // others wait for it too
	}
	if done := entry.fetching; done != nil {
		k.mutex.Unlock()
		select {
		case <-done:
		case <-ctx.Done():
		}
		k.mutex.Lock()
	}
	return entry.find(keyID, maxAge)
}

func (i *issuer) find(keyID string, age time.Duration) (found []crypto.PublicKey) {
	for _, key := range i.keys {
		if (keyID == "" || key.KeyID == keyID) && time.Since(i.fetchedAt) < age {
			found = append(found, key.Key)
		}
	}
	return found
}

func (k *Keys) refresh(ctx context.Context, url string, entry *issuer) {
	ctx, cancel := context.WithTimeout(ctx, fetchTimeout)
	defer cancel()
	keys, err := k.fetch(ctx, url)
	if err != nil {
		k.logger.WarnContext(ctx, "the keys of a trust policy's issuer cannot be fetched", "issuer", url, "error", err)
	}
	k.mutex.Lock()
	defer k.mutex.Unlock()
	if err == nil {
		entry.keys, entry.fetchedAt = keys, time.Now()
	}
	close(entry.fetching)
	entry.fetching = nil
}

func (k *Keys) fetch(ctx context.Context, url string) ([]jose.JSONWebKey, error) {
	var discovery struct {
		Issuer  string `json:"issuer"`
		KeysURL string `json:"jwks_uri"`
	}
	if err := k.get(ctx, strings.TrimSuffix(url, "/")+"/.well-known/openid-configuration", &discovery); err != nil {
		return nil, err
	}
	if discovery.Issuer != url {
		return nil, fmt.Errorf("it calls itself %.200q", discovery.Issuer)
	}
	var set struct {
		Keys []json.RawMessage `json:"keys"`
	}
	if err := k.get(ctx, discovery.KeysURL, &set); err != nil {
		return nil, err
	}
	if len(set.Keys) > maxKeys {
		return nil, fmt.Errorf("it has more than %d keys", maxKeys)
	}
	var keys []jose.JSONWebKey
	for _, text := range set.Keys {
		// A key of a type that Rise does not know must not void the others.
		var key jose.JSONWebKey
		if key.UnmarshalJSON(text) == nil && key.Use != "enc" && jws.CheckKey(key.Key) == nil {
			keys = append(keys, jose.JSONWebKey{KeyID: key.KeyID, Key: key.Key})
		}
	}
	return keys, nil
}

func (k *Keys) get(ctx context.Context, url string, document any) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil || request.URL.Scheme != "https" {
		return fmt.Errorf("%.200q is not an https URL", url)
	}
	response, err := k.client.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("%.200q answers %d", url, response.StatusCode)
	}
	body, err := io.ReadAll(http.MaxBytesReader(nil, response.Body, maxDocumentBytes))
	if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
		return fmt.Errorf("%.200q is longer than %d bytes", url, maxDocumentBytes)
	} else if err != nil {
		return err
	}
	return json.Unmarshal(body, document)
}
