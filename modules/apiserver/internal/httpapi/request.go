package httpapi

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/labstack/echo/v4"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"rise.dev/rise/modules/apiserver/internal/object"
	"rise.dev/rise/modules/apiserver/internal/pipeline"
)

// RequestTimeout bounds the work on a request.
const RequestTimeout = time.Minute

// operation is one of the pipeline's ways in.
type operation func(context.Context, *pipeline.Request) (*pipeline.Response, error)

// route serves the paths that parse reads, with an operation of the pipeline.
func (s *Server) route(parse func(*http.Request, *pipeline.Request) error, do operation) echo.HandlerFunc {
	return func(c echo.Context) error {
		if request := tokenRequest(c, parse); request != nil {
			return s.issueToken(c, request)
		}
		request, err := s.readRequest(c, parse)
		if err != nil {
			return err
		}
		return s.serve(c, request, do)
	}
}

// readRequest authenticates, and only then reads the body.
func (s *Server) readRequest(c echo.Context, parse func(*http.Request, *pipeline.Request) error) (request *pipeline.Request, err error) {
	r := c.Request()
	request = &pipeline.Request{ID: requestID(c), UserAgent: r.UserAgent()}
	if request.Credential, err = s.credential(c); err != nil {
		return nil, err
	}
	if request.Query, err = url.ParseQuery(r.URL.RawQuery); err != nil {
		return nil, apierrors.NewBadRequest(fmt.Sprintf("the query cannot be read: %v", err))
	}
	if verbOf(r.Method, true, false) == "" {
		return nil, pipeline.ErrMethodNotAllowed
	}
	if err := parse(r, request); err != nil {
		return nil, err
	}
	if r.Method != http.MethodGet && r.Method != http.MethodHead {
		request.MediaType = mediaTypeOf(r)
		request.Body, err = readBody(r, object.MaxBytes)
	}
	return request, err
}

func (s *Server) serve(c echo.Context, request *pipeline.Request, do operation) error {
	r := c.Request()
	format, err := negotiate(r.Header.Get("Accept"), request)
	if err != nil {
		return err
	}
	// The timeout covers getting to the answer. A list or a watch then lasts while its client reads.
	ctx, cancel := context.WithCancel(r.Context())
	defer cancel()
	timeout := time.AfterFunc(RequestTimeout, cancel)
	response, err := do(ctx, request)
	timeout.Stop()
	if len(request.Warnings) > 0 {
		addWarnings(c.Response().Header(), request.Warnings)
	}
	if err != nil {
		return err
	}
	format.version = response.Version
	out := newStream(c, response.Code, format.contentType(response.Watch != nil))
	defer out.release()
	switch {
	case response.Watch != nil:
		return s.writeWatch(ctx, out, format, response)
	case format.protobuf:
		return writeProtobuf(out, response)
	case response.List != nil:
		format.untyped = request.Tree == nil && response.Version.Schema != nil && response.Version.Schema.NewValue() != nil
		return writeList(out, format, response)
	default:
		return writeOne(out, format, response)
	}
}

func isCollection(verb string) bool {
	return verb == "list" || verb == "watch" || verb == "deletecollection"
}

func mediaTypeOf(r *http.Request) string {
	mediaType, _, _ := strings.Cut(r.Header.Get(echo.HeaderContentType), ";")
	return strings.ToLower(strings.TrimSpace(mediaType))
}

func readBody(r *http.Request, limit int64) ([]byte, error) {
	var body bytes.Buffer
	// The declared length is believed only so far: memory follows what really arrives.
	body.Grow(int(min(max(r.ContentLength, 0), 64<<10)) + bytes.MinRead)
	_, err := body.ReadFrom(http.MaxBytesReader(nil, r.Body, limit))
	if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
		return nil, apierrors.NewRequestEntityTooLargeError(fmt.Sprintf("limit is %d", limit))
	}
	if err != nil {
		return nil, apierrors.NewBadRequest(fmt.Sprintf("the body cannot be read: %v", err))
	}
	return body.Bytes(), nil
}
