package sweep

import (
	"fmt"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"rise.dev/rise/modules/apiserver/internal/registry"
	"rise.dev/rise/modules/apiserver/internal/store"
	"rise.dev/rise/platform/localpg/pgtest"
)

// filled returns a sweeping replica whose Organization acme has count Widgets, beside an empty one.
func filled(b *testing.B, count int, metadata string) replica {
	b.Helper()
	r := newReplica(b, pgtest.NewDatabase(b))
	r.background(r.Run)
	r.define("", "")
	r.do("create", namespaces, "", "", "{metadata: {name: acme}}")
	r.do("create", namespaces, "", "", "{metadata: {name: other}}")
	const writers = 64
	var writing sync.WaitGroup
	for first := range writers {
		writing.Go(func() {
			for i := first; i < count; i += writers {
				r.widget("acme", fmt.Sprint("w", i), metadata)
			}
		})
	}
	writing.Wait()
	return r
}

func (r replica) exists(key store.Key) bool {
	record, _, err := r.Pipeline.Store.Get(r.t.Context(), key)
	require.NoError(r.t, err)
	return record != nil
}

// collection times how long a dependent in the other Organization outlives its owner.
func (r replica) collection() time.Duration {
	r.widget("other", "dependent", r.widget("other", "owner", ""))
	time.Sleep(20 * time.Millisecond)
	r.do("delete", widgets, "other", "owner", "")
	start := time.Now()
	for r.exists("widgets.example.com/other/dependent") {
		time.Sleep(time.Millisecond)
	}
	return time.Since(start)
}

func reportCollections(b *testing.B, times []time.Duration) {
	b.Helper()
	slices.Sort(times)
	b.ReportMetric(times[len(times)/2].Seconds()*1000, "ms/collection-p50")
	b.ReportMetric(times[len(times)*99/100].Seconds()*1000, "ms/collection-p99")
}

// BenchmarkCascade deletes an Organization of b.N objects, while another has its garbage collected.
func BenchmarkCascade(b *testing.B) {
	r := filled(b, b.N, "")
	b.ResetTimer()
	r.do("delete", namespaces, "", "acme", "")
	var times []time.Duration
	for len(times) == 0 || r.exists(registry.ScopeCollection+"//acme") {
		times = append(times, r.collection())
	}
	reportCollections(b, times)
}

// BenchmarkCollectionBesideStuckObjects collects garbage while finalizers hold 10,000 objects of a deleted Organization.
func BenchmarkCollectionBesideStuckObjects(b *testing.B) {
	r := filled(b, 10_000, "finalizers: [example.com/hold]")
	r.do("delete", namespaces, "", "acme", "")
	for reported := false; !reported; time.Sleep(100 * time.Millisecond) {
		acme, err := r.Pipeline.Load(b.Context(), registry.ScopeCollection+"//acme")
		require.NoError(b, err)
		reported = acme.Object.Fields["status"] != nil
	}
	var times []time.Duration
	for b.Loop() {
		times = append(times, r.collection())
	}
	reportCollections(b, times)
}
