package cache

import (
	"context"
	"sync/atomic"
	"time"
)

const tick = time.Second

// epoch lets entries use the monotonic clock alone.
var epoch = time.Now()

// horizon is a time since epoch that is a little ahead of now. A value that
// expires beyond it is fresh, which spares most hits a reading of the clock,
// the dearest part of one.
type horizon struct{ atomic.Int64 }

// follow keeps the horizon ahead until ctx ends.
func (h *horizon) follow(ctx context.Context) {
	ticker := time.NewTicker(tick)
	defer ticker.Stop()
	for {
		h.Store(int64(time.Since(epoch) + 2*tick))
		select {
		case <-ticker.C:
		case <-ctx.Done():
			return
		}
	}
}

// isBefore is false until the horizon has been set.
func (h *horizon) isBefore(t time.Duration) bool {
	ahead := time.Duration(h.Load())
	return ahead != 0 && ahead < t
}
