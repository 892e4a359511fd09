package admin

import (
	"context"
	"errors"
	"sync/atomic"

	"github.com/lockstep-sql/lockstep/image"
	"github.com/lockstep-sql/lockstep/internal/commit"
	"github.com/lockstep-sql/lockstep/sync"
)

// copyTo returns the step that sends a chunk to the plugins.
func (o *Operator) copyTo(s *sweep, plugins ...sync.Plugin) chunkFunc {
	scale := sync.Func(func(_ context.Context, batch *sync.Batch) error {
		s.weigh(len(batch.Changes), func(i int) image.Row { return batch.Changes[i].Row() })
		return nil
	})
	to := sync.FanOut(scale, sync.FanOut(plugins...))
	return func(ctx context.Context, keys span, limit int) (rows int, last image.Key, err error) {
		err = retry(ctx, func() (err error) {
			// A request that is cut off leaves an intent for somebody to repair.
			ctx, cancel := lingering(ctx)
			defer cancel()
			rows, last, err = o.Coordinator.RepairRange(ctx, s.table, commit.Range{After: keys.after, UpTo: keys.upTo, Limit: limit, To: to})
			return err
		})
		return rows, last, err
	}
}

// lateRefresh wraps an index so that it is refreshed once for a table, and not
// for each chunk, which would leave it a segment for each.
type lateRefresh struct {
	index sync.AfterCommitter
	sync.Plugin
	last atomic.Pointer[sync.Batch]
}

func (l *lateRefresh) AfterCommit(_ context.Context, batch *sync.Batch) error {
	l.last.Store(batch)
	return nil
}

// refreshLate returns the plugins with each index wrapped, and the function
// that refreshes them. A Rebuilder is an index: Rebuild's own fill has no
// after-commit step either. Any other plugin may need every one.
func refreshLate(plugins []sync.Plugin) (wrapped []sync.Plugin, refresh func(context.Context) error) {
	var indexes []*lateRefresh
	for _, plugin := range plugins {
		if index, ok := plugin.(interface {
			sync.Rebuilder
			sync.AfterCommitter
		}); ok {
			indexes = append(indexes, &lateRefresh{index: index, Plugin: plugin})
			plugin = indexes[len(indexes)-1]
		}
		wrapped = append(wrapped, plugin)
	}
	return wrapped, func(ctx context.Context) (err error) {
		for _, l := range indexes {
			if batch := l.last.Load(); batch != nil {
				err = errors.Join(err, call(ctx, chunkTimeout, func(ctx context.Context) error { return l.index.AfterCommit(ctx, batch) }))
			}
		}
		return err
	}
}
