package httpapi

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/labstack/echo/v4"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime"

	"rise.dev/rise/modules/apiserver/internal/object"
	"rise.dev/rise/modules/apiserver/internal/pipeline"
)

// RequestTimeout bounds a request for one object. Lists and watches last while their client reads.
const RequestTimeout = time.Minute

// resources serves Kubernetes' paths.
func (s *Server) resources(c echo.Context) error {
	r := c.Request()
	if _, err := s.authenticate(r); err != nil {
		return err
	}
	request, watching, err := parsePath(r.URL.Path)
	if err != nil {
		return err
	}
	if err := completeRequest(request, r, watching); err != nil {
		return err
	}
	return s.serve(c, request)
}

func (s *Server) serve(c echo.Context, request *pipeline.Request) error {
	r := c.Request()
	format, err := negotiate(r.Header.Get("Accept"), request)
	if err != nil {
		return err
	}
	ctx := r.Context()
	if !isCollection(request.Verb) {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, RequestTimeout)
		defer cancel()
	}
	response, err := s.Pipeline.Serve(ctx, request)
	if len(request.Warnings) > 0 {
		addWarnings(c.Response().Header(), request.Warnings)
	}
	if err != nil {
		return err
	}
	out := newStream(c, response.Code, format.contentType())
	defer out.release()
	switch {
	case response.Watch != nil:
		return s.writeWatch(ctx, out, format, response)
	case response.List != nil:
		return writeList(out, format, response)
	default:
		return writeOne(out, format, response)
	}
}

func isCollection(verb string) bool { return verb == "list" || verb == "watch" || verb == "deletecollection" }

// parsePath reads /api/v1/REST or /apis/GROUP/VERSION/REST, where REST is
// [watch/][namespaces/NAMESPACE/]PLURAL[/NAME[/SUBRESOURCE]].
func parsePath(path string) (request *pipeline.Request, watching bool, err error) {
	request = new(pipeline.Request)
	parts := strings.Split(strings.TrimSuffix(strings.TrimPrefix(path, "/"), "/"), "/")
	if parts[0] == "apis" {
		request.Resource.Group, parts = parts[1], parts[1:]
	}
	if len(parts) < 3 || slices.Contains(parts, "") {
		return nil, false, pipeline.ErrNoRoute
	}
	request.Resource.Version, parts = parts[1], parts[2:]
	if watching = parts[0] == "watch" && len(parts) > 1; watching {
		parts = parts[1:]
	}
	if len(parts) > 2 && parts[0] == "namespaces" && (request.Resource.Group != "" || parts[2] != "status" && parts[2] != "finalize") {
		request.Namespace, parts = parts[1], parts[2:]
	}
	if len(parts) > 3 {
		return nil, false, pipeline.ErrNoRoute
	}
	parts = append(parts, "", "")
	request.Resource.Resource, request.Name, request.Subresource = parts[0], parts[1], parts[2]
	return request, watching, nil
}

// completeRequest adds what the path does not say.
func completeRequest(request *pipeline.Request, r *http.Request, watching bool) (err error) {
	if request.Query, err = url.ParseQuery(r.URL.RawQuery); err != nil {
		return apierrors.NewBadRequest(fmt.Sprintf("the query cannot be read: %v", err))
	}
	if values := request.Query["watch"]; !watching && request.Name == "" {
		_ = runtime.Convert_Slice_string_To_bool(&values, &watching, nil) // it takes any text
	}
	if request.Verb = verbOf(r.Method, request.Name != "", watching); request.Verb == "" {
		return errMethodNotAllowed
	}
	request.UserAgent = r.UserAgent()
	if r.Method == http.MethodGet || r.Method == http.MethodHead {
		return nil
	}
	mediaType, _, _ := strings.Cut(r.Header.Get(echo.HeaderContentType), ";")
	request.MediaType = strings.ToLower(strings.TrimSpace(mediaType))
	request.Body, err = readBody(r)
	return err
}

func verbOf(method string, named, watching bool) string {
	switch method {
	case http.MethodGet, http.MethodHead:
		switch {
		case watching:
			return "watch"
		case named:
			return "get"
		}
		return "list"
	case http.MethodPost:
		return "create"
	case http.MethodPut:
		return "update"
	case http.MethodPatch:
		return "patch"
	case http.MethodDelete:
		if named {
			return "delete"
		}
		return "deletecollection"
	}
	return ""
}

func readBody(r *http.Request) ([]byte, error) {
	var body bytes.Buffer
	// The declared length is believed only so far: memory follows what really arrives.
	body.Grow(int(min(max(r.ContentLength, 0), 64<<10)) + bytes.MinRead)
	_, err := body.ReadFrom(http.MaxBytesReader(nil, r.Body, object.MaxBytes))
	if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
		return nil, apierrors.NewRequestEntityTooLargeError(fmt.Sprintf("limit is %d", object.MaxBytes))
	}
	if err != nil {
		return nil, apierrors.NewBadRequest(fmt.Sprintf("the body cannot be read: %v", err))
	}
	return body.Bytes(), nil
}
