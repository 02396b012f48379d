package httpapi

import (
	"net/http"
	"time"

	"github.com/labstack/echo/v4"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"rise.dev/rise/modules/apiserver/internal/pipeline"
)

const (
	sessionCookie = "__Host-rise-session"
	csrfHeader    = "X-Rise-CSRF"
)

var (
	errNoCSRFHeader = pipeline.Failure(http.StatusForbidden, metav1.StatusReasonForbidden, "a write with the session cookie needs the header "+csrfHeader)
	errWrongOrigin  = pipeline.Failure(http.StatusForbidden, metav1.StatusReasonForbidden,
		"a write or an upgrade with the session cookie needs an Origin that is the public URL or an allowed origin")
)

func cookieValue(r *http.Request, name string) string {
	cookie, err := r.Cookie(name)
	if err != nil {
		return ""
	}
	return cookie.Value
}

func setCookie(c echo.Context, name, value string, lifetime time.Duration) {
	c.SetCookie(&http.Cookie{Name: name, Value: value, Path: "/", MaxAge: int(lifetime.Seconds()), Secure: true, HttpOnly: true, SameSite: http.SameSiteLaxMode})
}

func clearCookie(c echo.Context, name string) { setCookie(c, name, "", -time.Second) }

// checkSameSite refuses what another site could make a browser send with its cookie.
func (s *Server) checkSameSite(r *http.Request) error {
	writes := r.Method != http.MethodGet && r.Method != http.MethodHead
	switch {
	case writes && len(r.Header.Values(csrfHeader)) == 0:
		return errNoCSRFHeader
	case (writes || r.Header.Get(echo.HeaderUpgrade) != "") && !s.Origins.Allow(r.Header.Get(echo.HeaderOrigin)):
		return errWrongOrigin
	}
	return nil
}

// cors lets the allowed origins read answers, and answers every preflight.
func (s *Server) cors(next echo.HandlerFunc) echo.HandlerFunc {
	return func(c echo.Context) error {
		r := c.Request()
		origins := r.Header[echo.HeaderOrigin]
		if len(origins) == 0 {
			return next(c)
		}
		header, allowed := c.Response().Header(), s.Origins.Allow(origins[0])
		header.Add(echo.HeaderVary, echo.HeaderOrigin)
		if allowed {
			header.Set(echo.HeaderAccessControlAllowOrigin, origins[0])
			header.Set(echo.HeaderAccessControlAllowCredentials, "true")
			header.Set(echo.HeaderAccessControlExposeHeaders, requestIDHeader+", "+echo.HeaderXRequestID+", Retry-After, Warning")
		}
		if r.Method != http.MethodOptions {
			return next(c)
		}
		if allowed {
			header.Set(echo.HeaderAccessControlAllowMethods, "GET, HEAD, POST, PUT, PATCH, DELETE")
			header.Set(echo.HeaderAccessControlAllowHeaders, "Accept, Authorization, Content-Type, Impersonate-User, Impersonate-Group, "+csrfHeader)
			header.Set(echo.HeaderAccessControlMaxAge, "600")
		}
		return c.NoContent(http.StatusNoContent)
	}
}
