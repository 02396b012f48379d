package main

import (
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
)

// Bounds on how much garbage may gather between two collections.
const (
	minGarbage = 64 << 20
	maxGarbage = 1 << 30
	// garbagePerScanned holds the collector's share of the time steady, however large the catalog is.
	garbagePerScanned = 16
)

// paceCollector spaces garbage collections by what each one costs, which is the heap that holds
// pointers. By default a small server would collect dozens of times a second under load, and one
// with many tenants would spend a fifth of its time on it. GOGC or GOMEMLIMIT turns this off.
func paceCollector() {
	if os.Getenv("GOGC") == "" && os.Getenv("GOMEMLIMIT") == "" {
		paceNextCollection(struct{}{})
	}
}

func paceNextCollection(struct{}) {
	samples := []metrics.Sample{{Name: "/gc/heap/live:bytes"}, {Name: "/gc/scan/heap:bytes"}}
	metrics.Read(samples)
	live := max(samples[0].Value.Uint64(), 4<<20)
	// The figure includes what has been allocated since the collection, so it is read just after one.
	scanned := min(samples[1].Value.Uint64(), live)
	garbage := min(max(garbagePerScanned*scanned, minGarbage), maxGarbage)
	debug.SetGCPercent(int(max(100*garbage/live, 100)))
	runtime.AddCleanup(new([64]byte), paceNextCollection, struct{}{})
}
