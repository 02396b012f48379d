// Package credential lets the holder of a private key obtain the tokens of a ServiceAccount or a
// Controller, whose trust policy has the public half.
package credential

import (
	"context"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/x509"
	"encoding/base64"
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/go-jose/go-jose/v4"
	"github.com/go-jose/go-jose/v4/jwt"
	"golang.org/x/oauth2"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/rest"

	"rise.dev/rise/platform/api/v1alpha1"
)

const assertionLifetime = 2 * time.Minute

// Identity is a ServiceAccount or, without a namespace, a Controller.
type Identity struct{ Namespace, Name string }

// ParseIdentity undoes Subject.
func ParseIdentity(subject string) (Identity, error) {
	_, path, _ := strings.Cut(subject, ":")
	identity := Identity{Name: path}
	if namespace, name, ok := strings.Cut(path, "/"); ok {
		identity = Identity{namespace, name}
	}
	if identity.Name == "" || identity.Subject() != subject {
		return Identity{}, fmt.Errorf("%q is neither serviceaccount:NAMESPACE/NAME nor controller:NAME", subject)
	}
	return identity, nil
}

// Subject is the identity's name in policy and in tokens.
func (i Identity) Subject() string {
	if i.Namespace == "" {
		return "controller:" + i.Name
	}
	return "serviceaccount:" + i.Namespace + "/" + i.Name
}

// Key is a private key, as one word of text.
type Key string

// NewKey returns an Ed25519 key, and its public half in PEM for a trust policy.
func NewKey() (key Key, publicKey string, err error) {
	public, private, err := ed25519.GenerateKey(nil)
	if err != nil {
		return "", "", err
	}
	der, err := x509.MarshalPKIXPublicKey(public)
	return Key(base64.StdEncoding.EncodeToString(private.Seed())), string(pem.EncodeToMemory(&pem.Block{Type: "PUBLIC KEY", Bytes: der})), err
}

// Assert signs a short-lived claim to be the identity. The audience is Rise's public URL.
func (k Key) Assert(identity Identity, audience string) (string, error) {
	seed, err := base64.StdEncoding.DecodeString(string(k))
	if err != nil || len(seed) != ed25519.SeedSize {
		return "", errors.New("the private key is missing or damaged")
	}
	signer, err := jose.NewSigner(jose.SigningKey{Algorithm: jose.EdDSA, Key: ed25519.NewKeyFromSeed(seed)}, nil)
	if err != nil {
		return "", err
	}
	return jwt.Signed(signer).Claims(jwt.Claims{
		Subject: identity.Subject(), Audience: jwt.Audience{audience}, ID: rand.Text(), Expiry: jwt.NewNumericDate(time.Now().Add(assertionLifetime)),
	}).Serialize()
}

// Token exchanges an assertion for a token of the identity.
func (k Key) Token(ctx context.Context, server *rest.Config, identity Identity, audience string) (*oauth2.Token, error) {
	assertion, err := k.Assert(identity, audience)
	if err != nil {
		return nil, err
	}
	client, err := anonymous(server)
	if err != nil {
		return nil, err
	}
	body, err := json.Marshal(v1alpha1.TokenOrder{GrantType: v1alpha1.GrantTokenExchange, SubjectToken: assertion, SubjectTokenType: v1alpha1.TokenTypeJWT})
	if err != nil {
		return nil, err
	}
	request := client.Post().AbsPath("/apis", v1alpha1.APIVersion).Resource("controllers")
	if identity.Namespace != "" {
		request = client.Post().AbsPath("/api/v1").Namespace(identity.Namespace).Resource("serviceaccounts")
	}
	asked := time.Now()
	answer, err := decode[v1alpha1.TokenResponse](request.Name(identity.Name).SubResource("token").SetHeader("Content-Type", "application/json").Body(body).Do(ctx))
	if err != nil {
		return nil, fmt.Errorf("get a token of %s: %w", identity.Subject(), err)
	}
	return &oauth2.Token{AccessToken: answer.AccessToken, Expiry: asked.Add(time.Duration(answer.ExpiresIn) * time.Second)}, nil
}

// Discover asks a server for its public URL and its login endpoints.
func Discover(ctx context.Context, server *rest.Config) (v1alpha1.IssuerDiscovery, error) {
	client, err := anonymous(server)
	if err != nil {
		return v1alpha1.IssuerDiscovery{}, err
	}
	return decode[v1alpha1.IssuerDiscovery](client.Get().AbsPath(v1alpha1.IssuerDiscoveryPath).Do(ctx))
}

func anonymous(server *rest.Config) (rest.Interface, error) {
	client, err := discovery.NewDiscoveryClientForConfig(rest.AnonymousClientConfig(server))
	if err != nil {
		return nil, err
	}
	return client.RESTClient(), nil
}

func decode[T any](result rest.Result) (value T, err error) {
	if err = result.Error(); err == nil {
		body, _ := result.Raw()
		err = json.Unmarshal(body, &value)
	}
	return value, err
}
