// Package httpapi is the HTTP side of the API: routes, authentication headers, content
// negotiation and streaming. What a request means is the pipeline's business.
package httpapi

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"runtime/debug"
	"time"

	"github.com/google/uuid"
	"github.com/labstack/echo/v4"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"rise.dev/rise/modules/apiserver/internal/discovery"
	"rise.dev/rise/modules/apiserver/internal/openapi"
	"rise.dev/rise/modules/apiserver/internal/pipeline"
	"rise.dev/rise/modules/apiserver/internal/registry"
	"rise.dev/rise/modules/apiserver/internal/token"
)

// requestIDHeader is the name under which Kubernetes' clients look for a request's ID.
const requestIDHeader = "Audit-Id"

// Server routes requests. Its fields are set once, before Handler is called.
type Server struct {
	Authentication

	Pipeline *pipeline.Pipeline
	Tokens   *token.Issuer
	Logger   *slog.Logger
	// Draining ends when the server begins to stop. Watches end with it.
	Draining context.Context //nolint:containedctx // it is a signal to all requests, not part of one
}

// Handler returns the routes.
func (s *Server) Handler() http.Handler {
	e := echo.New()
	e.HTTPErrorHandler = s.fail
	e.Use(s.begin)

	s.routeAuthentication(e)
	e.GET("/livez", func(c echo.Context) error { return c.String(http.StatusOK, "ok") })
	e.GET("/healthz", s.ready)
	e.GET("/readyz", s.ready)

	documents := s.describe(discovery.New().Serve)
	for _, path := range []string{"/version", "/api", "/api/v1", "/apis", "/apis/:group", "/apis/:group/:version"} {
		e.Any(path, documents)
		e.Any(path+"/", documents)
	}
	e.Any("/", documents)
	e.Any("/openapi/*", s.describe(openapi.New().Serve))
	e.Any("/api/v1/*", s.route(parseKubernetesPath, s.Pipeline.Serve))
	e.Any("/apis/:group/:version/*", s.route(parseKubernetesPath, s.Pipeline.Serve))
	e.Any(treeRoot+"/*", s.route(parseTreePath, s.Pipeline.Serve))
	e.Any(treeRoot+"/families/*", s.route(parseFamilyPath, s.Pipeline.ServeFamily))
	e.Any(treeRoot+"/pending-deletion", s.route(onlyReads, s.Pipeline.PendingDeletion))
	e.RouteNotFound("/*", s.describe(func(http.ResponseWriter, *http.Request, *registry.Kinds) error { return pipeline.ErrNoRoute }))
	return e
}

// begin sets what every answer carries, and keeps a panic to its own request.
func (s *Server) begin(next echo.HandlerFunc) echo.HandlerFunc {
	noCache, noSniff := []string{"no-cache, private"}, []string{"nosniff"}
	return func(c echo.Context) (err error) {
		if c.Request().Method != http.MethodGet {
			growStack(0)
		}
		header := c.Response().Header()
		id := []string{uuid.NewString()}
		header[requestIDHeader], header[echo.HeaderXRequestID], header["Cache-Control"], header["X-Content-Type-Options"] = id, id, noCache, noSniff
		defer func() {
			if cause := recover(); cause != nil {
				s.Logger.Error("a request panicked", "path", c.Request().URL.Path, "cause", fmt.Sprint(cause), "stack", string(debug.Stack()))
				err = apierrors.NewInternalError(errors.New("the request could not be handled; the server's log has more"))
			}
		}()
		return next(c)
	}
}

// growStack gives a request's goroutine the stack that it will need while there is little to copy.
// Left alone, it doubles several times from deep inside validation.
//
//go:noinline
func growStack(index int) byte {
	var frame [24 << 10]byte
	return frame[index]
}

func (s *Server) ready(c echo.Context) error {
	ctx, cancel := context.WithTimeout(c.Request().Context(), 5*time.Second)
	defer cancel()
	if s.Draining.Err() != nil {
		return c.String(http.StatusServiceUnavailable, "stopping")
	}
	if _, err := s.Pipeline.Catalog(ctx); err != nil {
		return c.String(http.StatusServiceUnavailable, "the database is unavailable")
	}
	return c.String(http.StatusOK, "ok")
}

// describe serves a document about the kinds to any caller that is authenticated.
func (s *Server) describe(serve func(http.ResponseWriter, *http.Request, *registry.Kinds) error) echo.HandlerFunc {
	return func(c echo.Context) error {
		credential, err := s.credential(c)
		if err != nil {
			return err
		}
		_, catalog, err := s.Pipeline.Authenticate(c.Request().Context(), credential)
		if err != nil {
			return err
		}
		return serve(c.Response(), c.Request(), catalog.Kinds)
	}
}

func requestID(c echo.Context) string { return c.Response().Header().Get(requestIDHeader) }
