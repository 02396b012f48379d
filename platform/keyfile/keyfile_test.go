package keyfile_test

import (
	"encoding/base64"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"rise.dev/rise/platform/keyfile"
)

func TestKeyIsMadeOnce(t *testing.T) {
	dir := t.TempDir()
	load := func(name string) []byte {
		key, err := keyfile.LoadOrCreate(filepath.Join(dir, "new", name))
		require.NoError(t, err)
		return key
	}
	first := load("key")
	assert.Len(t, first, keyfile.KeySize)
	assert.Equal(t, first, load("key"))
	assert.NotEqual(t, first, load("other"))
}

func TestExistingFile(t *testing.T) {
	const key = "0123456789abcdef0123456789abcdef"
	text := base64.StdEncoding.EncodeToString([]byte(key))
	for content, wantError := range map[string]string{
		text:                           "",
		"\ufeff " + text + " \r\n\r\n": "",
		"\xff\xfe" + strings.Join(strings.Split(text, ""), "\x00") + "\x00": "",
		"":                       "it holds 0",
		text[:20]:                "it holds 15",
		strings.Repeat("0f", 32): "it holds 48",
		"my password":            "illegal base64",
	} {
		path := filepath.Join(t.TempDir(), "key")
		require.NoError(t, os.WriteFile(path, []byte(content), 0o600))

		got, err := keyfile.LoadOrCreate(path)
		if wantError == "" {
			require.NoError(t, err)
			assert.Equal(t, key, string(got))
		} else {
			require.ErrorContains(t, err, wantError)
			require.ErrorContains(t, err, path)
		}
		after, err := os.ReadFile(path)
		require.NoError(t, err)
		assert.Equal(t, content, string(after))
	}
}
