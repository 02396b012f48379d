// Package jws says which signatures and keys Rise accepts from outside.
package jws

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/elliptic"
	"crypto/rsa"
	"errors"

	"github.com/go-jose/go-jose/v4"
)

// Algorithms are all asymmetric, so that a public key can never serve as a shared secret.
var Algorithms = []jose.SignatureAlgorithm{
	jose.RS256, jose.RS384, jose.RS512, jose.PS256, jose.PS384, jose.PS512, jose.ES256, jose.ES384, jose.ES512, jose.EdDSA,
}

// CheckKey refuses what is not a public key, is weak, or is so large that verifying with it is costly.
func CheckKey(key crypto.PublicKey) error {
	var usable bool
	switch key := key.(type) {
	case *rsa.PublicKey:
		usable = key.N.BitLen() >= 2048 && key.N.BitLen() <= 8192
	case *ecdsa.PublicKey:
		usable = key.Curve != elliptic.P224()
	case ed25519.PublicKey:
		usable = true
	}
	if !usable {
		return errors.New("must be an RSA key of 2048 to 8192 bits, an ECDSA key on P-256, P-384 or P-521, or an Ed25519 key")
	}
	return nil
}
