package frozen

// Batch lets a run of edits copy each part of a map once, not once per edit.
// Only the newest map of the run may be used, and the batch must be dropped before that map is shared.
type Batch struct{ _ byte } // not empty, so that batches have distinct addresses

func (m *Map[V]) join(batch *Batch) {
	if m.batch != batch {
		m.entries, m.batch = *m.entries.Copy(), batch
	}
}

// Set makes key hold value. Copies of m made before the batch began are unchanged.
func (m *Map[V]) Set(batch *Batch, key string, value V) {
	m.join(batch)
	m.entries.Set(key, value)
}

// Delete removes key. Copies of m made before the batch began are unchanged.
func (m *Map[V]) Delete(batch *Batch, key string) {
	m.join(batch)
	m.entries.Delete(key)
}
