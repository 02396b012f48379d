package httpapi

import (
	"net/http"
	"strings"

	"github.com/labstack/echo/v4"

	"rise.dev/rise/modules/apiserver/internal/audit"
	"rise.dev/rise/modules/apiserver/internal/authn/grant"
	"rise.dev/rise/modules/apiserver/internal/authn/login"
	"rise.dev/rise/modules/apiserver/internal/pipeline"
)

// Authentication is how callers come by credentials.
type Authentication struct {
	Grants *grant.Endpoint
	// Login is nil if there is no identity provider.
	Login   *login.Flow
	Origins login.Origins
}

// presentedToken returns the token in the Authorization header or, only if there is no such header, in the session cookie.
func presentedToken(r *http.Request) (text string, fromCookie bool) {
	if values := r.Header[echo.HeaderAuthorization]; len(values) > 0 {
		if scheme, text, _ := strings.Cut(values[0], " "); strings.EqualFold(scheme, "Bearer") {
			return strings.TrimSpace(text), false
		}
		return "", false
	}
	text = cookieValue(r, sessionCookie)
	return text, text != ""
}

// credential verifies a request's token. Whether its identity still exists is the pipeline's to say.
func (s *Server) credential(c echo.Context) (pipeline.Credential, error) {
	r := c.Request()
	text, fromCookie := presentedToken(r)
	claims, err := s.Tokens.Verify(text)
	if err != nil {
		err = pipeline.ErrUnauthorized
	} else if fromCookie {
		err = s.checkSameSite(r)
	}
	if err != nil {
		record := &audit.Record{Event: audit.Denial, RequestID: requestID(c)}
		if claims != nil {
			record.Subject, record.UID, record.Reason = claims.Subject, claims.UID, "CrossSiteRequest"
		}
		s.Pipeline.AuditOutcome(record, err)
		return pipeline.Credential{}, err
	}
	return pipeline.Credential{Claims: claims, AsUser: r.Header.Get("Impersonate-User"), AsGroups: r.Header["Impersonate-Group"]}, nil
}
