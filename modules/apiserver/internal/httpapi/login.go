package httpapi

import (
	"net/http"

	"github.com/labstack/echo/v4"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"rise.dev/rise/modules/apiserver/internal/authn/grant"
	"rise.dev/rise/modules/apiserver/internal/authn/login"
	"rise.dev/rise/modules/apiserver/internal/pipeline"
	"rise.dev/rise/platform/api/v1alpha1"
)

const (
	keysPath = "/openid/v1/jwks"
	// attemptCookie is followed by the state, so that logins in several tabs do not collide.
	attemptCookie = "__Host-rise-login-"
)

var errNoProvider = pipeline.Failure(http.StatusNotFound, metav1.StatusReasonNotFound, "this Rise has no identity provider; see --oidc-issuer")

// routeAuthentication adds the routes that need no credential.
func (s *Server) routeAuthentication(e *echo.Echo) {
	e.Use(s.cors)
	e.GET(v1alpha1.IssuerDiscoveryPath, s.describeIssuer)
	e.GET(keysPath, func(c echo.Context) error { return c.JSON(http.StatusOK, s.Tokens.PublicKeys()) })
	e.GET(login.StartPath, s.startLogin, s.loginStep)
	e.GET(login.CallbackPath, s.finishLogin, s.loginStep)
	e.POST(login.CodePath, s.redeemCode, s.loginStep)
	e.POST("/auth/logout", s.logout)
}

func (s *Server) describeIssuer(c echo.Context) error {
	url := s.Tokens.URL()
	document := v1alpha1.IssuerDiscovery{
		Issuer: url, KeysURL: url + keysPath, ResponseTypes: []string{"id_token"}, SubjectTypes: []string{"public"}, Algorithms: []string{"RS256"},
	}
	if s.Login != nil {
		document.LoginURL, document.CodeURL = url+login.StartPath, url+login.CodePath
	}
	return c.JSON(http.StatusOK, document)
}

func (s *Server) loginStep(next echo.HandlerFunc) echo.HandlerFunc {
	return func(c echo.Context) error {
		if s.Login == nil {
			return errNoProvider
		}
		c.Response().Header().Set(echo.HeaderCacheControl, "no-store")
		c.Response().Header().Set(echo.HeaderReferrerPolicy, "no-referrer")
		return next(c)
	}
}

func (s *Server) startLogin(c echo.Context) error {
	departure, err := s.Login.Start(c.Request().Context(), c.QueryParams())
	if err != nil {
		return err
	}
	setCookie(c, attemptCookie+departure.State, departure.Memo, login.AttemptLifetime)
	return c.Redirect(http.StatusFound, departure.URL)
}

func (s *Server) finishLogin(c echo.Context) error {
	name := attemptCookie + c.QueryParam("state")
	memo := cookieValue(c.Request(), name)
	if memo != "" {
		clearCookie(c, name)
	}
	next, session, err := s.Login.Callback(c.Request().Context(), requestID(c), c.QueryParams(), memo)
	if err != nil {
		return err
	}
	if session != "" {
		setCookie(c, sessionCookie, session, login.SessionLifetime)
	}
	return c.Redirect(http.StatusFound, next)
}

func (s *Server) redeemCode(c echo.Context) error {
	var fields struct {
		Code     string `form:"code"          json:"code"`
		Verifier string `form:"code_verifier" json:"code_verifier"`
	}
	c.Request().Body = http.MaxBytesReader(nil, c.Request().Body, grant.MaxBodyBytes)
	if c.Bind(&fields) != nil {
		return apierrors.NewBadRequest("the body must be a short form or JSON object with code and code_verifier")
	}
	session, err := s.Login.Redeem(c.Request().Context(), requestID(c), fields.Code, fields.Verifier)
	if err != nil {
		return err
	}
	return c.JSON(http.StatusOK, v1alpha1.TokenResponse{AccessToken: session, TokenType: "Bearer", ExpiresIn: int64(login.SessionLifetime.Seconds())})
}

// logout does not ask for the cookie: another site's POST comes without it, and would still clear it.
func (s *Server) logout(c echo.Context) error {
	if err := s.checkSameSite(c.Request()); err != nil {
		return err
	}
	clearCookie(c, sessionCookie)
	return c.NoContent(http.StatusNoContent)
}
