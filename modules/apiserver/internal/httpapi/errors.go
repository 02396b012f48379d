package httpapi

import (
	"errors"
	"net/http"
	"strconv"
	"strings"
	"unicode"

	"github.com/labstack/echo/v4"
	utilnet "k8s.io/apimachinery/pkg/util/net"

	"rise.dev/rise/modules/apiserver/internal/pipeline"
)

// fail answers with a Status.
func (s *Server) fail(err error, c echo.Context) {
	if errors.Is(err, echo.ErrMethodNotAllowed) {
		err = pipeline.ErrMethodNotAllowed
	}
	status := pipeline.StatusOf(err)
	if status.Code >= http.StatusInternalServerError && c.Request().Context().Err() == nil {
		s.Logger.Warn("a request failed", "id", requestID(c),
			"method", c.Request().Method, "path", c.Request().URL.Path, "error", err)
	}
	if c.Response().Committed {
		// Part of a list has gone out. Breaking the stream keeps the client from taking it for the whole.
		panic(http.ErrAbortHandler)
	}
	if status.Details != nil && status.Details.RetryAfterSeconds > 0 {
		c.Response().Header().Set("Retry-After", strconv.Itoa(int(status.Details.RetryAfterSeconds)))
	}
	c.Response().Header().Del(echo.HeaderContentType)
	_ = c.JSON(int(status.Code), status) // it fails only if the client has gone
}

// Limits on warnings, which quote the client's own text and travel in headers.
const (
	maxWarningRunes = 256
	maxWarningBytes = 4096
)

func addWarnings(header http.Header, warnings []string) {
	total := 0
	for _, warning := range warnings {
		total += len(warning)
	}
	sent, seen := 0, map[string]bool{}
	for _, warning := range warnings {
		if runes := []rune(warning); total > maxWarningBytes && len(runes) > maxWarningRunes {
			warning = string(runes[:maxWarningRunes])
		}
		printable := strings.Map(func(r rune) rune {
			if unicode.IsControl(r) {
				return unicode.ReplacementChar
			}
			return r
		}, warning)
		if value, err := utilnet.NewWarningHeader(299, "", printable); err == nil && !seen[value] && sent < maxWarningBytes {
			header.Add("Warning", value)
			sent, seen[value] = sent+len(warning), true
		}
	}
}
