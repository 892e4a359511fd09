package admin

import (
	"context"
	"errors"
	"time"

	"github.com/cenkalti/backoff/v7"

	"github.com/lockstep-sql/lockstep/internal/catalog"
	"github.com/lockstep-sql/lockstep/internal/commit"
	"github.com/lockstep-sql/lockstep/sync"
)

const (
	// tries lets hours of work outlive a dropped connection or a busy sink.
	tries = 4
	// lingerTime is how long a step may go on after its run is interrupted.
	lingerTime = 3 * time.Second

	pingTimeout = commit.DefaultTimeout
	// chunkTimeout bounds reading a chunk back from the sink, and a refresh.
	chunkTimeout = time.Minute
)

// retry repeats a step that is safe to repeat, unless nothing could come of it.
func retry(ctx context.Context, step func() error) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	_, err := backoff.Retry(ctx, func() (struct{}, error) {
		err := step()
		if errors.Is(err, catalog.ErrStale) || errors.Is(err, commit.ErrClosed) || errors.Is(err, commit.ErrReadOnly) {
			err = backoff.Permanent(err)
		}
		return struct{}{}, err
	}, backoff.WithMaxTries(tries))
	return backoff.LastError(err)
}

// lingering returns a context that ends lingerTime after its parent.
func lingering(parent context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(context.WithoutCancel(parent))
	stop := context.AfterFunc(parent, func() { time.AfterFunc(lingerTime, cancel) })
	return ctx, func() {
		stop()
		cancel()
	}
}

// call runs plugin code, which must neither hang nor, on a worker, end the
// process with a panic.
func call(ctx context.Context, timeout time.Duration, code func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	return sync.Guard(func() error { return code(ctx) })
}
