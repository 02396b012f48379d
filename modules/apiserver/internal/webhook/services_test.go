package webhook_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"rise.dev/rise/modules/apiserver/internal/webhook"
)

func TestAnEntryWithAPortComesFirst(t *testing.T) {
	services, err := webhook.ParseServices([]string{"a/b=any.example.com:1", " a/b:443 = [::1]:2\r\n", "a/b=any.example.com:1"})
	require.NoError(t, err)
	for port, want := range map[int32]string{443: "[::1]:2", 8443: "any.example.com:1"} {
		got, err := services.ResolveEndpoint("a", "b", port)
		require.NoError(t, err)
		assert.Equal(t, want, got.Host)
	}
	_, err = services.ResolveEndpoint("b", "a", 443)
	require.ErrorContains(t, err, "--webhook-service b/a:443=HOST:PORT")
}

func TestBadEntriesAreRefused(t *testing.T) {
	for _, entry := range []string{
		"", "a/b", "b=h:1", "a/b/c=h:1", "a/b:=h:1", "a/b:0=h:1", "a/b:https=h:1",
		"a/b=h", "a/b=:1", "a/b=h:65536", "a/b=https://h:1", "a/b=u@h:1", "a/b=h/p:1",
	} {
		_, err := webhook.ParseServices([]string{entry})
		require.ErrorContains(t, err, "is not of the form", entry)
	}
	_, err := webhook.ParseServices([]string{"a/b=h:1", "a/b=h:2"})
	require.ErrorContains(t, err, "second address")
}
