package discovery

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"

	"github.com/munnerz/goautoneg"
	apidiscoveryv2 "k8s.io/api/apidiscovery/v2"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer"
)

// ErrNotFound answers a path at which there is no document.
var ErrNotFound = refusal(http.StatusNotFound, metav1.StatusReasonNotFound, "the server could not find the requested resource")

func refusal(code int32, reason metav1.StatusReason, message string) error {
	return &apierrors.StatusError{ErrStatus: metav1.Status{
		Status: metav1.StatusFailure, Code: code, Reason: reason, Message: message, Details: &metav1.StatusDetails{},
	}}
}

// CheckMethod refuses a request that does more than read.
func CheckMethod(r *http.Request) error {
	if r.Method == http.MethodGet || r.Method == http.MethodHead {
		return nil
	}
	return refusal(http.StatusMethodNotAllowed, metav1.StatusReasonMethodNotAllowed, "the server does not allow this method on the requested resource")
}

// Negotiate returns the offered media type that the client likes best, and the parameters it gave
// for it. A choice whose parameters are not usable is passed over.
func Negotiate(r *http.Request, offers []string, usable func(parameters map[string]string) bool) (string, map[string]string, error) {
	for _, clause := range goautoneg.ParseAccept(cmp.Or(r.Header.Get("Accept"), "*/*")) {
		for _, offer := range offers {
			major, minor, _ := strings.Cut(offer, "/")
			if (clause.Type == major || clause.Type == "*") && (clause.SubType == minor || clause.SubType == "*") && usable(clause.Params) {
				return offer, clause.Params, nil
			}
		}
	}
	return "", nil, refusal(http.StatusNotAcceptable, metav1.StatusReasonNotAcceptable,
		"only the following media types are accepted: "+strings.Join(offers, ", "))
}

var (
	mediaTypes = []string{runtime.ContentTypeJSON, runtime.ContentTypeYAML, runtime.ContentTypeProtobuf}
	// The scheme is empty because these only encode, and every document names its own type.
	serializers = serializer.NewCodecFactory(runtime.NewScheme()).SupportedMediaTypes()
)

type format struct {
	mediaType  string
	aggregated bool
}

func negotiate(r *http.Request, offerAggregated bool) (format, error) {
	mediaType, parameters, err := Negotiate(r, mediaTypes, func(parameters map[string]string) bool {
		return parameters["as"] == "" ||
			offerAggregated && parameters["as"] == aggregatedKind && parameters["g"] == apidiscoveryv2.GroupName && parameters["v"] == "v2"
	})
	return format{mediaType: mediaType, aggregated: parameters["as"] != ""}, err
}

func (f format) contentType() string {
	if f.aggregated {
		return f.mediaType + ";g=" + apidiscoveryv2.GroupName + ";v=v2;as=" + aggregatedKind
	}
	return f.mediaType
}

func (f format) encode(document runtime.Object) (*encoded, error) {
	info, _ := runtime.SerializerInfoForMediaType(serializers, f.mediaType)
	body, err := runtime.Encode(info.Serializer, document)
	if err != nil {
		return nil, err
	}
	return newEncoded(f.contentType(), body), nil
}

type encoded struct {
	contentType, etag string
	body              []byte
}

func newEncoded(contentType string, body []byte) *encoded {
	return &encoded{contentType: contentType, etag: fmt.Sprintf(`"%X"`, sha256.Sum256(body)), body: body}
}

func (e *encoded) serve(w http.ResponseWriter, r *http.Request) {
	Send(w, r, e.contentType, e.etag, bytes.NewReader(e.body))
}

// Send answers with a document, or with 304 if the client has the one with this quoted ETag.
func Send(w http.ResponseWriter, r *http.Request, contentType, etag string, body io.ReadSeeker) {
	w.Header().Set("Content-Type", contentType)
	w.Header().Set("Etag", etag)
	w.Header().Add("Vary", "Accept")
	http.ServeContent(w, r, "", time.Time{}, body)
}

func serveObject(w http.ResponseWriter, r *http.Request, document runtime.Object) error {
	format, err := negotiate(r, false)
	if err != nil {
		return err
	}
	body, err := format.encode(document)
	if err != nil {
		return err
	}
	body.serve(w, r)
	return nil
}

// ServeJSON answers with a small document that has no other encoding.
func ServeJSON(w http.ResponseWriter, r *http.Request, document any) error {
	body, err := json.Marshal(document)
	if err != nil {
		return err
	}
	newEncoded(runtime.ContentTypeJSON, append(body, '\n')).serve(w, r)
	return nil
}
