package main

import (
	"cmp"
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
func (t timings) percentile(percent int) float64 { return nearestRank(t.each, percent).Seconds() }

func nearestRank[T cmp.Ordered](values []T, percent int) T {
	return slices.Sorted(slices.Values(values))[(percent*len(values)+99)/100-1]
}
