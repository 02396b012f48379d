package main

import (
	"slices"
	"time"
)

// timings holds how long each of some operations took, and how long they took together.
type timings struct {
	each    []time.Duration
	elapsed time.Duration
}

func (t timings) perSecond() float64 { return float64(len(t.each)) / t.elapsed.Seconds() }

// percentile returns the shortest time, in seconds, that percent of the operations kept within (the nearest rank).
func (t timings) percentile(percent int) float64 {
	sorted := slices.Sorted(slices.Values(t.each))
	rank := (percent*len(sorted) + 99) / 100
	return sorted[rank-1].Seconds()
}
