package pipeline

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"rise.dev/rise/modules/apiserver/internal/store"
)

// ErrNoRoute answers a path that nothing serves.
var ErrNoRoute = Failure(http.StatusNotFound, metav1.StatusReasonNotFound, "the server could not find the requested resource")

// ErrMethodNotAllowed answers a method that a path does not have.
var ErrMethodNotAllowed = Failure(http.StatusMethodNotAllowed, metav1.StatusReasonMethodNotAllowed,
	"the server does not allow this method on the requested resource")

// ErrNotAcceptable answers a client that takes none of the formats that the answer has.
var ErrNotAcceptable = Failure(http.StatusNotAcceptable, metav1.StatusReasonNotAcceptable,
	"only the following media types are accepted: application/json, application/yaml")

// Failure makes an error that is only a code, a reason and a message.
func Failure(code int32, reason metav1.StatusReason, message string) *apierrors.StatusError {
	return &apierrors.StatusError{ErrStatus: metav1.Status{Status: metav1.StatusFailure, Code: code, Reason: reason, Message: message}}
}

// StatusOf words an error for the client. The database's own words are for the log only.
func StatusOf(err error) metav1.Status {
	failure, ok := errors.AsType[*apierrors.StatusError](err)
	switch {
	case ok:
	case errors.Is(err, store.ErrUnknownOutcome):
		// No Retry-After, on which client-go would send the write again.
		failure = Failure(http.StatusGatewayTimeout, metav1.StatusReasonTimeout, store.ErrUnknownOutcome.Error())
	case errors.Is(err, context.DeadlineExceeded), errors.Is(err, context.Canceled):
		failure = Failure(http.StatusGatewayTimeout, metav1.StatusReasonTimeout, "Timeout: request did not complete within the allotted timeout")
	case errors.Is(err, store.ErrUnavailable):
		failure = apierrors.NewServiceUnavailable(store.ErrUnavailable.Error())
		failure.ErrStatus.Details = &metav1.StatusDetails{RetryAfterSeconds: 1}
	case errors.Is(err, store.ErrExpired):
		failure = apierrors.NewResourceExpired("too old resource version: " + store.ErrExpired.Error())
	default:
		failure = Failure(http.StatusInternalServerError, metav1.StatusReasonUnknown, err.Error())
	}
	status := failure.ErrStatus
	status.TypeMeta, status.Status = metav1.TypeMeta{Kind: "Status", APIVersion: "v1"}, metav1.StatusFailure
	return status
}

func (c *call) notFound() error { return apierrors.NewNotFound(c.kind.Resource(), c.Name) }

func (c *call) modified() error {
	return apierrors.NewConflict(c.kind.Resource(), c.Name,
		errors.New("the object has been modified; please apply your changes to the latest version and try again"))
}

func badRequest(format string, arguments ...any) error {
	return apierrors.NewBadRequest(fmt.Sprintf(format, arguments...))
}

func invalidOptions(kind string, errs field.ErrorList) error {
	if len(errs) == 0 {
		return nil
	}
	return apierrors.NewInvalid(schema.GroupKind{Group: metav1.GroupName, Kind: kind}, "", errs)
}

func unsupportedMediaType[T ~string](accepted ...T) error {
	names := make([]string, len(accepted))
	for i, name := range accepted {
		names[i] = string(name)
	}
	return Failure(http.StatusUnsupportedMediaType, metav1.StatusReasonUnsupportedMediaType,
		"the body of the request was in an unknown format - accepted media types include: "+strings.Join(names, ", "))
}

// parseRevision reads a resourceVersion. An empty one is zero.
func parseRevision(text string) (store.Revision, error) {
	if text == "" {
		return 0, nil
	}
	revision, err := strconv.ParseUint(text, 10, 63)
	if err != nil {
		return 0, badRequest("invalid resource version: %v", field.Invalid(field.NewPath("resourceVersion"), text, err.Error()))
	}
	return store.Revision(revision), nil
}

func formatRevision(revision store.Revision) string {
	if revision == 0 {
		return ""
	}
	return strconv.FormatInt(int64(revision), 10)
}

// reachedRevision reads a resourceVersion, and refuses one that the database has not given out.
func reachedRevision(text string, current store.Revision) (store.Revision, error) {
	wanted, err := parseRevision(text)
	if err != nil || wanted <= current {
		return wanted, err
	}
	tooLarge := apierrors.NewTimeoutError(fmt.Sprintf("Too large resource version: %d, current: %d", wanted, current), 1)
	tooLarge.ErrStatus.Details.Causes = []metav1.StatusCause{{Type: metav1.CauseTypeResourceVersionTooLarge, Message: "Too large resource version"}}
	return 0, tooLarge
}
