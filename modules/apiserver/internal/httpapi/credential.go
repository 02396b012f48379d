package httpapi

import (
	"net/http"
	"strings"

	"github.com/labstack/echo/v4"

	"rise.dev/rise/modules/apiserver/internal/audit"
	"rise.dev/rise/modules/apiserver/internal/authn/grant"
	"rise.dev/rise/modules/apiserver/internal/pipeline"
)

// Authentication is how callers come by credentials.
type Authentication struct {
	Grants *grant.Endpoint
}

// credential verifies a request's token. Whether its identity still exists is the pipeline's to say.
func (s *Server) credential(c echo.Context) (pipeline.Credential, error) {
	header := c.Request().Header
	scheme, text, _ := strings.Cut(header.Get(echo.HeaderAuthorization), " ")
	claims, err := s.Tokens.Verify(strings.TrimSpace(text))
	if err != nil || !strings.EqualFold(scheme, "Bearer") {
		s.Pipeline.Audit.Add(&audit.Record{Event: audit.Denial, RequestID: requestID(c), Outcome: audit.Denied, Code: http.StatusUnauthorized, Reason: "Unauthorized"})
		return pipeline.Credential{}, pipeline.ErrUnauthorized
	}
	return pipeline.Credential{Claims: claims, AsUser: header.Get("Impersonate-User"), AsGroups: header["Impersonate-Group"]}, nil
}
