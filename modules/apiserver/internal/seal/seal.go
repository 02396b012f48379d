// Package seal encrypts what must not be readable from the database alone.
package seal

import (
	"crypto/aes"
	"crypto/cipher"
	"crypto/hkdf"
	"crypto/rand"
	"crypto/sha256"
	"errors"
)

// A sealed value is the format byte, a salt, and AES-256-GCM under a key derived from that salt.
// A key for each value keeps GCM far from its limit on messages, however many writes there are.
const (
	format     = 1
	saltLength = 24
)

// ErrWrongKey means that a value was sealed with another key or for another place, or was altered.
var ErrWrongKey = errors.New("the value cannot be decrypted with this key")

// Sealer seals with one key.
type Sealer struct{ secret []byte }

// New derives a Sealer from the key file's key.
func New(masterKey []byte) (*Sealer, error) {
	if len(masterKey) < 32 {
		return nil, errors.New("the master key must have at least 32 bytes")
	}
	secret, err := hkdf.Extract(sha256.New, masterKey, []byte("rise seal"))
	return &Sealer{secret}, err
}

func (s *Sealer) cipher(header []byte) (cipher.AEAD, error) {
	key, err := hkdf.Expand(sha256.New, s.secret, string(header), 32)
	if err != nil {
		return nil, err
	}
	block, err := aes.NewCipher(key)
	if err != nil {
		return nil, err
	}
	return cipher.NewGCMWithRandomNonce(block)
}

// Seal encrypts a value so that it opens only at the same place.
func (s *Sealer) Seal(place string, plain []byte) ([]byte, error) {
	header := make([]byte, 1+saltLength, 1+saltLength+len(plain)+28)
	header[0] = format
	_, _ = rand.Read(header[1:]) // never fails
	aead, err := s.cipher(header)
	if err != nil {
		return nil, err
	}
	return aead.Seal(header, nil, plain, []byte(place)), nil //nolint:gosec // this cipher draws its own nonce
}

// Open undoes Seal.
func (s *Sealer) Open(place string, sealed []byte) ([]byte, error) {
	if len(sealed) <= saltLength || sealed[0] != format {
		return nil, ErrWrongKey
	}
	aead, err := s.cipher(sealed[:1+saltLength])
	if err != nil {
		return nil, err
	}
	plain, err := aead.Open(nil, nil, sealed[1+saltLength:], []byte(place))
	if err != nil {
		return nil, ErrWrongKey
	}
	return plain, nil
}
