package store

import (
	"context"

	"rise.dev/rise/modules/apiserver/internal/store/internal/queries"
)

// CountChildren says exactly how many children of an object have a prefix now, as a Quota counts them.
func (s *Store) CountChildren(ctx context.Context, parent ID, prefix Key) (int64, error) {
	count, err := s.bulk.UsageCount(ctx, queries.UsageCountParams{Parent: parent, Prefix: string(prefix)})
	return count, readError(err)
}
