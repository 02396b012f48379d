// Package keyfile keeps the master key, which protects secrets at rest, in a file: 32 random
// bytes in base64.
package keyfile

import (
	"bytes"
	"crypto/rand"
	"encoding/base64"
	"fmt"
	"os"
	"path/filepath"

	"rise.dev/rise/platform/files"
)

// KeySize is the length of a key in bytes.
const KeySize = 32

// NewKey returns a random key.
func NewKey() []byte {
	key := make([]byte, KeySize)
	rand.Read(key)
	return key
}

// LoadOrCreate returns the key in the file at path, which it makes with mode 600 if it is missing.
// Processes that start together get the same key. A file that exists is never changed.
func LoadOrCreate(path string) ([]byte, error) {
	content, err := files.ReadOrCreate(path, func() ([]byte, error) {
		return []byte(base64.StdEncoding.EncodeToString(NewKey()) + "\n"), os.MkdirAll(filepath.Dir(path), 0o700)
	})
	if err != nil {
		return nil, fmt.Errorf("key file %s: %w", path, err)
	}
	key, err := parse(content)
	if err != nil {
		return nil, fmt.Errorf("key file %s must hold %d bytes in base64, as `openssl rand -base64 %[2]d` prints: %w", path, KeySize, err)
	}
	return key, nil
}

func parse(content []byte) ([]byte, error) {
	text, err := files.DecodeText(content)
	if err != nil {
		return nil, err
	}
	key, err := base64.StdEncoding.AppendDecode(nil, bytes.TrimSpace(text))
	if err == nil && len(key) != KeySize {
		err = fmt.Errorf("it holds %d", len(key))
	}
	return key, err
}
