package tree

import "rise.dev/rise/modules/apiserver/internal/frozen"

// WithIn is With as part of a batch of edits.
func (t Tree) WithIn(batch *frozen.Batch, node *Node) Tree {
	t.nodes.Set(batch, key(node.Kind, node.Path), node)
	return t
}

// WithoutIn is Without as part of a batch of edits.
func (t Tree) WithoutIn(batch *frozen.Batch, kind Kind, path string) Tree {
	t.nodes.Delete(batch, key(kind, path))
	return t
}
