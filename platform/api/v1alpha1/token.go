package v1alpha1

import "encoding/json"

// The names of token exchange (RFC 8693).
const (
	GrantTokenExchange = "urn:ietf:params:oauth:grant-type:token-exchange" //nolint:gosec // a name
	TokenTypeJWT       = "urn:ietf:params:oauth:token-type:jwt"            //nolint:gosec // a name
	TokenTypeID        = "urn:ietf:params:oauth:token-type:id_token"       //nolint:gosec // a name
	TokenTypeAccess    = "urn:ietf:params:oauth:token-type:access_token"   //nolint:gosec // a name
)

// TokenOrder is the body of a POST to the token subresource. An exchange sets the first three fields.
type TokenOrder struct {
	GrantType          string `json:"grant_type,omitempty"`
	SubjectToken       string `json:"subject_token,omitempty"`
	SubjectTokenType   string `json:"subject_token_type,omitempty"`
	RequestedTokenType string `json:"requested_token_type,omitempty"`
	// ExpiresIn is in seconds. The server may shorten it.
	ExpiresIn *int64 `json:"expires_in,omitempty"`
	// AuthorizationDetails is a list of AuthorizationDetail, which caps the token.
	AuthorizationDetails json.RawMessage `json:"authorization_details,omitempty"`
}

// TokenResponse is the answer of the token subresource, and of a login's last step.
type TokenResponse struct {
	AccessToken     string `json:"access_token"`
	IssuedTokenType string `json:"issued_token_type,omitempty"`
	TokenType       string `json:"token_type"`
	ExpiresIn       int64  `json:"expires_in"`
}

// IssuerDiscoveryPath serves an IssuerDiscovery to anyone.
const IssuerDiscoveryPath = "/.well-known/openid-configuration"

// IssuerDiscovery says how Rise's tokens are verified, and where a CLI logs in if people can.
type IssuerDiscovery struct {
	Issuer        string   `json:"issuer"`
	KeysURL       string   `json:"jwks_uri"`
	LoginURL      string   `json:"authorization_endpoint,omitempty"`
	CodeURL       string   `json:"token_endpoint,omitempty"`
	ResponseTypes []string `json:"response_types_supported"`
	SubjectTypes  []string `json:"subject_types_supported"`
	Algorithms    []string `json:"id_token_signing_alg_values_supported"`
}
