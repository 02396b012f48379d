// Package token signs and verifies Rise's JWTs.
package token

import (
	"crypto"
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/go-jose/go-jose/v4"
	"github.com/go-jose/go-jose/v4/jwt"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/lru"

	"rise.dev/rise/modules/apiserver/internal/policy"
)

// Type is a token's typ header.
type Type string

// The types that ordinary endpoints accept.
const (
	Session Type = "rise-session+jwt"
	Access  Type = "rise-access+jwt"
)

const (
	// MaxLength bounds a token, and so the caps and delegation chains in it.
	MaxLength = 16 << 10
	// verifiedTokens is how many tokens are remembered, to spare each request an RSA verification.
	verifiedTokens = 4096
)

// Actor is who had a token minted, and who had theirs.
type Actor struct {
	Subject string    `json:"sub"`
	UID     types.UID `json:"rise_uid"`
	Actor   *Actor    `json:"act,omitempty"`
}

// Claims say who holds a token. They grant nothing. Those that Verify returns are shared.
type Claims struct {
	jwt.Claims

	UID   types.UID `json:"rise_uid"`
	Actor *Actor    `json:"act,omitempty"`
	// Cap limits what the holder may do with this token.
	Cap json.RawMessage `json:"authorization_details,omitempty"`

	parsedCap *policy.Cap
}

// Issuer holds the signing key that replicas share.
type Issuer struct {
	url      string
	key      jose.JSONWebKey
	verified *lru.Cache
}

// GenerateKey makes a signing key for NewIssuer.
func GenerateKey() ([]byte, error) {
	key, err := rsa.GenerateKey(rand.Reader, 2048)
	if err != nil {
		return nil, err
	}
	return x509.MarshalPKCS8PrivateKey(key)
}

// NewIssuer signs with a key from GenerateKey, in the name of Rise's public URL.
func NewIssuer(url string, encodedKey []byte) (*Issuer, error) {
	private, err := x509.ParsePKCS8PrivateKey(encodedKey)
	if err != nil {
		return nil, fmt.Errorf("reading the signing key: %w", err)
	}
	key := jose.JSONWebKey{Key: private, Algorithm: string(jose.RS256), Use: "sig"}
	thumbprint, err := key.Thumbprint(crypto.SHA256)
	key.KeyID = base64.RawURLEncoding.EncodeToString(thumbprint)
	return &Issuer{url: url, key: key, verified: lru.New(verifiedTokens)}, err
}

// URL is the issuer and the audience of the tokens.
func (i *Issuer) URL() string { return i.url }

// PublicKeys are what verifies the tokens.
func (i *Issuer) PublicKeys() jose.JSONWebKeySet {
	return jose.JSONWebKeySet{Keys: []jose.JSONWebKey{i.key.Public()}}
}

// Mint signs a token. It fills in the issuer, the times, the ID and, if there is none, the audience.
func (i *Issuer) Mint(typ Type, claims Claims, lifetime time.Duration) (string, error) {
	signer, err := jose.NewSigner(jose.SigningKey{Algorithm: jose.RS256, Key: i.key}, new(jose.SignerOptions).WithType(jose.ContentType(typ)))
	if err != nil {
		return "", err
	}
	now := time.Now()
	claims.Issuer, claims.ID = i.url, rand.Text()
	claims.IssuedAt, claims.Expiry = jwt.NewNumericDate(now), jwt.NewNumericDate(now.Add(lifetime))
	if len(claims.Audience) == 0 {
		claims.Audience = jwt.Audience{i.url}
	}
	return jwt.Signed(signer).Claims(claims).Serialize()
}

// ErrInvalid is Verify's only error, so that a refusal tells a forger nothing.
var ErrInvalid = errors.New("the token is not valid")

// Verify accepts an unexpired session or access token that is meant for Rise.
func (i *Issuer) Verify(text string) (*Claims, error) {
	// The key belongs to one installation, so any URL that one of its replicas goes by will do as the issuer.
	if claims := i.unexpired(text); claims != nil && claims.Audience.Contains(claims.Issuer) {
		return claims, nil
	}
	return nil, ErrInvalid
}

// VerifyFor is Verify on behalf of other audiences. It returns those that the token is meant
// for, and nil claims if there are none. No audiences means Rise.
func (i *Issuer) VerifyFor(text string, audiences []string) (*Claims, []string) {
	claims := i.unexpired(text)
	if claims == nil {
		return nil, nil
	}
	if len(audiences) == 0 {
		audiences = []string{claims.Issuer}
	}
	if shared := slices.DeleteFunc(slices.Clone(audiences), func(wanted string) bool { return !claims.Audience.Contains(wanted) }); len(shared) > 0 {
		return claims, shared
	}
	return nil, nil
}

func (i *Issuer) unexpired(text string) *Claims {
	if len(text) > MaxLength {
		return nil
	}
	cached, _ := i.verified.Get(text)
	claims, known := cached.(*Claims)
	if !known {
		if claims = i.parse(text); claims == nil {
			return nil
		}
		i.verified.Add(text, claims)
	}
	if !time.Now().Before(claims.Expiry.Time()) {
		return nil
	}
	return claims
}

func (i *Issuer) parse(text string) *Claims {
	parsed, err := jwt.ParseSigned(text, []jose.SignatureAlgorithm{jose.RS256})
	if err != nil {
		return nil
	}
	typ, _ := parsed.Headers[0].ExtraHeaders[jose.HeaderType].(string)
	claims := new(Claims)
	if Type(typ) != Session && Type(typ) != Access || parsed.Claims(i.key.Public(), claims) != nil {
		return nil
	}
	if claims.parsedCap, err = policy.ParseCap(claims.Cap); err != nil {
		return nil
	}
	return claims
}
