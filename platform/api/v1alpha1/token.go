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
