package httpapi

import (
	"context"
	"net/http"
	"strings"

	"github.com/labstack/echo/v4"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"rise.dev/rise/modules/apiserver/internal/authn/grant"
	"rise.dev/rise/modules/apiserver/internal/pipeline"
)

// tokenRequest returns the request if it is for the token subresource, the one route that may have no Rise credential.
func tokenRequest(c echo.Context, parse func(*http.Request, *pipeline.Request) error) *pipeline.Request {
	r := c.Request()
	if r.Method != http.MethodPost || !strings.HasSuffix(strings.TrimSuffix(r.URL.Path, "/"), "/"+grant.Subresource) {
		return nil
	}
	request := &pipeline.Request{ID: requestID(c), UserAgent: r.UserAgent(), Query: r.URL.Query(), MediaType: mediaTypeOf(r)}
	if parse(r, request) != nil || !grant.Addressed(request) {
		return nil
	}
	return request
}

func (s *Server) issueToken(c echo.Context, request *pipeline.Request) error {
	c.Response().Header().Set("Cache-Control", "no-store")
	body, err := readBody(c.Request(), grant.MaxBodyBytes)
	if err != nil {
		return err
	}
	order, err := grant.ReadOrder(request.MediaType, body)
	presented, _ := presentedToken(c.Request())
	grantOrder := s.Grants.Delegate
	switch {
	case err != nil:
		return err
	case !order.IsExchange():
		if request.Credential, err = s.credential(c); err != nil {
			return err
		}
	case presented != "":
		return apierrors.NewBadRequest("send either a Rise credential or a subject_token, not both")
	default:
		grantOrder = s.Grants.Exchange
	}
	return s.serve(c, request, func(ctx context.Context, request *pipeline.Request) (*pipeline.Response, error) {
		return grantOrder(ctx, request, order)
	})
}
