package apiserver

import (
	"cmp"
	"time"

	"rise.dev/rise/modules/apiserver/internal/authn/grant"
	"rise.dev/rise/modules/apiserver/internal/httpapi"
)

// AuthConfig says how callers come by tokens.
type AuthConfig struct {
	// MaxTokenTTL (one hour) bounds the tokens of ServiceAccounts and Controllers.
	MaxTokenTTL time.Duration
}

func (s *Server) authentication() httpapi.Authentication {
	return httpapi.Authentication{
		Grants: &grant.Endpoint{Pipeline: s.pipeline, Tokens: s.tokens, MaxLifetime: cmp.Or(s.config.Auth.MaxTokenTTL, time.Hour)},
	}
}
