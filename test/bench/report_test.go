package main

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestPercentileIsTheNearestRank(t *testing.T) {
	var descending timings
	for i := 200; i > 0; i-- {
		descending.each = append(descending.each, time.Duration(i)*time.Second)
	}
	assert.InDelta(t, 100, descending.percentile(50), 0)
	assert.InDelta(t, 198, descending.percentile(99), 0)

	three := timings{each: []time.Duration{9 * time.Second, time.Second, 2 * time.Second}, elapsed: 12 * time.Second}
	assert.InDelta(t, 2, three.percentile(50), 0)
	assert.InDelta(t, 9, three.percentile(99), 0)
	assert.InDelta(t, 0.25, three.perSecond(), 0)
}

func TestTablesSetPeersBesideRise(t *testing.T) {
	got := tables([]column{
		{"Rise", []figure{
			{"Speed", "Create", perSecond, 4999},
			{"Tenants", "Get", share, 0.974},
			{"Speed", "List", seconds, 0.25},
		}},
		{"etcd", []figure{
			{"Speed", "Create", perSecond, 1000},
			{"Speed", "List", seconds, 2},
			{"Speed", "Memory", byteCount, 1.5e9},
		}},
		{"kine", []figure{{"Speed", "List", seconds, 0.125}}},
	})
	assert.Equal(t, `
| Speed  |    Rise |     etcd | Ratio |   kine | Ratio |
|--------|--------:|---------:|------:|-------:|------:|
| Create | 4,999/s |  1,000/s | 4.99x |        |       |
| List   |  250 ms |   2.00 s | 8.00x | 125 ms | 0.50x |
| Memory |         | 1,500 MB |       |        |       |

| Tenants |  Rise |
|---------|------:|
| Get     | 97.4% |
`, got)
}
