package grant

import (
	"errors"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/utils/ptr"

	"rise.dev/rise/modules/apiserver/internal/gotype"
	"rise.dev/rise/modules/apiserver/internal/object"
	"rise.dev/rise/modules/apiserver/internal/pipeline"
)

// Kubernetes' bounds on expirationSeconds.
const (
	minRequestSeconds = 600
	maxRequestSeconds = 1 << 32
)

// readTokenRequest takes JSON or protobuf.
func readTokenRequest(body []byte) (*Order, error) {
	decoded, _, err := scheme.Codecs.UniversalDeserializer().Decode(body, &tokenRequestKind, nil)
	request, ok := decoded.(*authenticationv1.TokenRequest)
	if err != nil || !ok {
		return nil, errors.Join(errors.New("it is not a TokenRequest of "+tokenRequestKind.GroupVersion().String()), err)
	}
	return &Order{kubernetes: request, audiences: request.Spec.Audiences, seconds: ptr.Deref(request.Spec.ExpirationSeconds, 0)}, nil
}

var tokenRequestVersion = gotype.NewKind[authenticationv1.TokenRequest](tokenRequestKind, "tokenrequests", nil).Complete().Versions[0]

// admit shows admission a TokenRequest whatever the body was, so that no form of the request escapes a rule.
func (o *Order) admit(target *pipeline.Target) error {
	obj, err := object.FromStruct(&authenticationv1.TokenRequest{
		TypeMeta: tokenRequestVersion.Type, ObjectMeta: metav1.ObjectMeta{Name: target.Object.Name, Namespace: target.Object.Namespace},
		Spec: authenticationv1.TokenRequestSpec{Audiences: o.audiences, ExpirationSeconds: &o.seconds},
	})
	if err != nil {
		return err
	}
	if obj, err = target.Admit(tokenRequestVersion, obj); err != nil {
		return err
	}
	spec, err := object.Field[authenticationv1.TokenRequestSpec](obj, "spec")
	o.audiences, o.seconds = spec.Audiences, max(ptr.Deref(spec.ExpirationSeconds, 0), 0)
	return err
}

func (o *Order) checkTokenRequest(target *object.Object) error {
	request := o.kubernetes
	if request == nil {
		return nil
	}
	var errs field.ErrorList
	metadata, spec := field.NewPath("metadata"), field.NewPath("spec")
	if request.Name != "" && request.Name != target.Name {
		errs = append(errs, field.Invalid(metadata.Child("name"), request.Name, "must match the service account name if specified"))
	}
	if request.Namespace != "" && request.Namespace != target.Namespace {
		errs = append(errs, field.Invalid(metadata.Child("namespace"), request.Namespace, "must match the service account namespace if specified"))
	}
	if request.Spec.ExpirationSeconds != nil && o.seconds < minRequestSeconds {
		errs = append(errs, field.Invalid(spec.Child("expirationSeconds"), o.seconds, "may not specify a duration less than 10 minutes"))
	}
	if o.seconds > maxRequestSeconds {
		errs = append(errs, field.Invalid(spec.Child("expirationSeconds"), o.seconds, "may not specify a duration larger than 2^32 seconds"))
	}
	if request.Spec.BoundObjectRef != nil {
		errs = append(errs, field.Forbidden(spec.Child("boundObjectRef"), "Rise binds a token only to its identity: deleting the object would not end it"))
	}
	switch {
	case len(errs) > 0:
		return apierrors.NewInvalid(tokenRequestKind.GroupKind(), "", errs)
	case request.UID != "" && request.UID != target.UID:
		return apierrors.NewConflict(authenticationv1.Resource("tokenrequests"), target.Name, errors.New("the UID in the token request does not match that of the account"))
	}
	return nil
}

func (o *Order) answerTokenRequest(target *object.Object, ownAudience, text string, issuedAt time.Time, seconds int64) *authenticationv1.TokenRequest {
	answer := &authenticationv1.TokenRequest{
		ObjectMeta: metav1.ObjectMeta{Name: target.Name, Namespace: target.Namespace, UID: target.UID, CreationTimestamp: metav1.NewTime(issuedAt)},
		Spec:       authenticationv1.TokenRequestSpec{Audiences: o.audiences, ExpirationSeconds: &seconds},
		Status:     authenticationv1.TokenRequestStatus{Token: text, ExpirationTimestamp: metav1.NewTime(issuedAt.Add(time.Duration(seconds) * time.Second))},
	}
	answer.SetGroupVersionKind(tokenRequestKind)
	if len(answer.Spec.Audiences) == 0 {
		answer.Spec.Audiences = []string{ownAudience}
	}
	return answer
}
