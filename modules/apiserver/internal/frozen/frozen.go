// Package frozen has an ordered map that never changes once shared, so that
// readers need no lock and an edit costs O(log n) rather than a full copy.
package frozen

import (
	"iter"
	"strings"

	"github.com/tidwall/btree"
)

// Map is an immutable map with string keys. The zero value is empty.
type Map[V any] struct {
	entries btree.Map[string, V]
	batch   *Batch // the batch that made this map, if any
}

// Get returns the value under key.
func (m Map[V]) Get(key string) (V, bool) { return m.entries.Get(key) }

// Len counts the entries.
func (m Map[V]) Len() int { return m.entries.Len() }

// With returns a map in which key holds value.
func (m Map[V]) With(key string, value V) Map[V] {
	edited := m.entries.Copy() // marks only this call's copy of the header, so it is safe beside readers
	edited.Set(key, value)
	return Map[V]{entries: *edited}
}

// Without returns a map that lacks key.
func (m Map[V]) Without(key string) Map[V] {
	edited := m.entries.Copy()
	edited.Delete(key)
	return Map[V]{entries: *edited}
}

// Prefixed yields the entries whose key starts with prefix, in key order.
func (m Map[V]) Prefixed(prefix string) iter.Seq2[string, V] {
	return func(yield func(string, V) bool) {
		m.entries.Ascend(prefix, func(key string, value V) bool {
			return strings.HasPrefix(key, prefix) && yield(key, value)
		})
	}
}
