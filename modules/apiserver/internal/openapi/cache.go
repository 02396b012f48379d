package openapi

import (
	"math"
	"sync/atomic"

	"golang.org/x/sync/singleflight"
	"k8s.io/utils/lru"
)

// cache keeps the most recently used parts, up to a number of bytes.
type cache struct {
	limit    int64
	size     atomic.Int64
	parts    *lru.Cache
	building singleflight.Group
}

func newCache(limit int64) *cache {
	c := &cache{limit: limit}
	c.parts = lru.NewWithEvictionFunc(math.MaxInt, func(_ lru.Key, evicted any) {
		c.size.Add(-evicted.(*part).size()) //nolint:forcetypeassert // get stores nothing else
	})
	return c
}

// get returns the part under a key. Callers that miss at the same time share one build.
func (c *cache) get(key string, build func() (*part, error)) (*part, error) {
	found, err, _ := c.building.Do(key, func() (any, error) {
		if kept, ok := c.parts.Get(key); ok {
			return kept, nil
		}
		built, err := build()
		if err != nil {
			return nil, err
		}
		c.parts.Add(key, built)
		c.size.Add(built.size())
		for c.size.Load() > c.limit && c.parts.Len() > 0 {
			c.parts.RemoveOldest()
		}
		return built, nil
	})
	result, _ := found.(*part)
	return result, err
}
