package grant

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strconv"
	"strings"

	authenticationv1 "k8s.io/api/authentication/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	kjson "sigs.k8s.io/json"

	"rise.dev/rise/modules/apiserver/internal/object"
	"rise.dev/rise/modules/apiserver/internal/pipeline"
	"rise.dev/rise/modules/apiserver/internal/policy"
	"rise.dev/rise/platform/api/v1alpha1"
)

// MaxBodyBytes bounds a body, which is read before anyone is authenticated.
const MaxBodyBytes = 64 << 10

const formType = "application/x-www-form-urlencoded"

// Order is what a request's body asks for.
type Order struct {
	// seconds is zero for the default.
	seconds int64
	cap     json.RawMessage
	// audiences is empty for Rise itself.
	audiences []string

	grantType, subjectToken, subjectTokenType string
	// kubernetes is set if the body is a TokenRequest.
	kubernetes *authenticationv1.TokenRequest
}

// IsExchange reports whether the body carries a credential of its own.
func (o *Order) IsExchange() bool { return o.grantType+o.subjectToken+o.subjectTokenType != "" }

// ReadOrder parses a form, JSON or YAML with OAuth's fields, or a TokenRequest. No body asks for the defaults.
func ReadOrder(mediaType string, body []byte) (*Order, error) {
	var order *Order
	var err error
	switch body = object.TrimBOM(body); {
	case len(bytes.TrimSpace(body)) == 0:
		return new(Order), nil
	case mediaType == runtime.ContentTypeProtobuf:
		order, err = readTokenRequest(body)
	case mediaType == formType:
		order, err = readForm(string(body))
	case mediaType == runtime.ContentTypeYAML:
		if body, _, err = object.YAMLToJSON(body); err == nil {
			order, err = readJSON(body)
		}
	case mediaType == runtime.ContentTypeJSON || mediaType == "":
		order, err = readJSON(body)
	default:
		return nil, pipeline.Failure(http.StatusUnsupportedMediaType, metav1.StatusReasonUnsupportedMediaType,
			"a token request is a form, JSON, YAML or a TokenRequest in protobuf")
	}
	if err != nil {
		return nil, apierrors.NewBadRequest(fmt.Sprintf("the token request cannot be read: %v", err))
	}
	return order, nil
}

func readJSON(body []byte) (*Order, error) {
	var members map[string]json.RawMessage
	if err := json.Unmarshal(body, &members); err != nil {
		return nil, err
	}
	if members["kind"] != nil || members["spec"] != nil {
		if members["authorization_details"] != nil {
			return nil, errors.New("a TokenRequest cannot carry authorization_details")
		}
		return readTokenRequest(body)
	}
	var fields v1alpha1.TokenOrder
	// An ignored field, such as a misspelt cap, would give more than was asked for.
	strict, err := kjson.UnmarshalStrict(body, &fields)
	if err := errors.Join(append(strict, err)...); err != nil {
		return nil, err
	}
	return newOrder(&fields)
}

func readForm(body string) (*Order, error) {
	form, err := url.ParseQuery(body)
	if err != nil {
		return nil, errors.New("the form is not URL-encoded")
	}
	var fields v1alpha1.TokenOrder
	for name, values := range form {
		if len(values) > 1 {
			return nil, fmt.Errorf("the field %.32q is repeated", name)
		}
		switch value := values[0]; name {
		case "grant_type":
			fields.GrantType = value
		case "subject_token":
			fields.SubjectToken = value
		case "subject_token_type":
			fields.SubjectTokenType = value
		case "requested_token_type":
			fields.RequestedTokenType = value
		case "authorization_details":
			fields.AuthorizationDetails = json.RawMessage(value)
		case "expires_in":
			seconds, _ := strconv.ParseInt(value, 10, 64) // what is no number gives zero, which is refused
			fields.ExpiresIn = &seconds
		case "client_id": // OAuth libraries send it, and it means nothing here
		default:
			return nil, fmt.Errorf("unknown field %.32q", name)
		}
	}
	return newOrder(&fields)
}

func newOrder(fields *v1alpha1.TokenOrder) (*Order, error) {
	order := &Order{grantType: fields.GrantType, subjectToken: strings.TrimSpace(fields.SubjectToken), subjectTokenType: fields.SubjectTokenType}
	if fields.ExpiresIn != nil {
		if order.seconds = *fields.ExpiresIn; order.seconds <= 0 {
			return nil, errors.New("expires_in must be a positive number of seconds")
		}
	}
	if wanted := fields.RequestedTokenType; wanted != "" && wanted != v1alpha1.TokenTypeAccess && wanted != v1alpha1.TokenTypeJWT {
		return nil, errors.New("requested_token_type can only be " + v1alpha1.TokenTypeAccess)
	}
	if fields.AuthorizationDetails == nil {
		return order, nil
	}
	parsed, err := policy.ParseCap(fields.AuthorizationDetails)
	if err != nil {
		return nil, err
	}
	if parsed == nil {
		return nil, errors.New("authorization_details is empty")
	}
	order.cap, err = json.Marshal(parsed.Details())
	return order, err
}
