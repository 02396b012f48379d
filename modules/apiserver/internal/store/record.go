package store

import (
	"crypto/sha256"
	"strings"
	"unicode/utf8"
)

// Revision numbers the changes in commit order. Clients see it as resourceVersion.
type Revision int64

// ID is a UID, or the hash that stands for a term or a claim.
type ID = [16]byte

// Hash derives an ID from a list of strings.
func Hash(parts ...string) ID {
	text := make([]byte, 0, 128)
	for _, part := range parts {
		text = append(text, byte(len(part)>>16), byte(len(part)>>8), byte(len(part)))
		text = append(text, part...)
	}
	sum := sha256.Sum256(text)
	return ID(sum[:len(ID{})])
}

// Key is "kind/namespace/name". Lists are in its byte order, as they are in etcd.
type Key string

// MaxKeyLength keeps a key well inside what a B-tree entry can hold.
const MaxKeyLength = 1500

// NewKey joins a key. Objects at the root have an empty namespace.
func NewKey(kind, namespace, name string) Key { return Key(kind + "/" + namespace + "/" + name) }

// Split undoes NewKey.
func (k Key) Split() (kind, namespace, name string) {
	kind, rest, _ := strings.Cut(string(k), "/")
	namespace, name, _ = strings.Cut(rest, "/")
	return kind, namespace, name
}

// Kind is the key's first part.
func (k Key) Kind() string {
	kind, _, _ := strings.Cut(string(k), "/")
	return kind
}

// Storable reports whether PostgreSQL can hold the key. One that it cannot names no object.
func (k Key) Storable() bool {
	return len(k) <= MaxKeyLength && utf8.ValidString(string(k)) && !strings.ContainsRune(string(k), 0)
}

// Record is one state of one object. It is shared and must not be changed.
type Record struct {
	Key      Key
	Revision Revision
	// Version is the body's API version, and Shape a fingerprint of the schema that pruned and defaulted it.
	Version string
	Shape   int64
	Body    []byte
	// UID and Parent are not filled in by Scan.
	UID, Parent ID
}

// Change is one entry of the log. It is shared and must not be changed.
type Change struct {
	Revision Revision
	Key      Key
	// Before is nil for a creation, and After for a removal.
	Before, After *Record
	// Audience is not nil exactly when the change advanced the epoch. It names the watches that the change ends.
	Audience []string
	// Index is the index just after the change. It is nil in changes that are read back with Changes.
	Index Index
}

// Size is about how much memory the change holds.
func (c *Change) Size() int {
	size := 400
	if c.Audience != nil {
		size += 16 << 10 // the parts of Index that later ones no longer share
	}
	for _, record := range [...]*Record{c.Before, c.After} {
		if record != nil {
			size += cap(record.Body)
		}
	}
	for _, topic := range c.Audience {
		size += len(topic)
	}
	return size
}

// Head is the database's position.
type Head struct {
	Revision, Epoch Revision
}

// Index is an immutable projection of the indexed kinds.
type Index interface {
	// With returns the index after the changes. At start-up each object arrives as a creation.
	With(changes ...*Change) Index
}

// State is an Index with the epoch at which it is exact.
type State struct {
	Index Index
	Epoch Revision
}

// Sink receives the log. Its methods are never called at the same time, and must not block.
type Sink interface {
	// Publish hands over the next changes, without gaps.
	Publish(changes []*Change)
	// Reset says that changes were missed, and that the next one follows this revision.
	Reset(at Revision)
}
