package sweep

import (
	"context"

	"rise.dev/rise/modules/apiserver/internal/pipeline"
	"rise.dev/rise/modules/apiserver/internal/store"
)

// expire deletes the objects whose lifetime has run out, unless they have been written since.
func (l *leader) expire(ctx context.Context, _ task) error {
	for {
		expired, err := l.store.Expired(ctx)
		if err != nil || len(expired) == 0 {
			return err
		}
		keys := func(yield func(store.Key, error) bool) {
			for key := range expired {
				if !yield(key, nil) {
					return
				}
			}
		}
		if err := l.pass(ctx, keys, func(stored *pipeline.Stored) error {
			if stored.Record.Revision != expired[stored.Record.Key] {
				return nil
			}
			return l.Pipeline.Delete(ctx, stored, "")
		}); err != nil {
			return err
		}
	}
}

func (l *leader) trim(ctx context.Context, _ task) error { return l.store.Trim(ctx, l.Retention) }
