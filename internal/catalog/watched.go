package catalog

import (
	"context"
	"sync/atomic"
	"time"
)

// MaxAge is how long a write may rely on what was last read of the triggers,
// views, routines and foreign keys.
const MaxAge = time.Second

// refreshTimeout bounds a refresh that no statement waits for.
const refreshTimeout = 30 * time.Second

// watched is a part of the schema that is read again as it ages. While it is
// in use a refresh starts ahead of time, so that no statement waits for one.
type watched[T any] struct {
	catalog *Catalog
	load    func(ctx context.Context, s *server, previous *T) (*T, error)
	latest  atomic.Pointer[reading[T]]
	loading chan struct{}
}

type reading[T any] struct {
	value   *T
	started time.Time
	epoch   uint64
}

func (w *watched[T]) init(c *Catalog, load func(context.Context, *server, *T) (*T, error)) {
	w.catalog, w.load, w.loading = c, load, make(chan struct{}, 1)
}

// get returns a value that is younger than MaxAge or, if lenient, the latest one.
func (w *watched[T]) get(ctx context.Context, s *server, lenient bool) (*T, error) {
	if r := w.latest.Load(); r != nil && r.epoch == w.catalog.epoch.Load() {
		if age := time.Since(r.started); age < MaxAge || lenient {
			if age > MaxAge*3/4 {
				w.refreshAhead(s)
			}
			return r.value, nil
		}
	}
	asked, epoch := time.Now(), w.catalog.epoch.Load()
	select {
	case w.loading <- struct{}{}:
		defer func() { <-w.loading }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	if r := w.latest.Load(); r != nil && r.epoch >= epoch && asked.Sub(r.started) < MaxAge {
		return r.value, nil
	}
	return w.refresh(ctx, s)
}

func (w *watched[T]) refresh(ctx context.Context, s *server) (_ *T, err error) {
	var previous *T
	if r := w.latest.Load(); r != nil {
		previous = r.value
	}
	r := &reading[T]{started: time.Now(), epoch: w.catalog.epoch.Load()}
	if r.value, err = w.load(ctx, s, previous); err != nil {
		return nil, err
	}
	w.latest.Store(r)
	return r.value, nil
}

func (w *watched[T]) refreshAhead(s *server) {
	select {
	case w.loading <- struct{}{}:
	default:
		return
	}
	c := w.catalog
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.background.Err() != nil {
		<-w.loading
		return
	}
	c.refreshes.Go(func() {
		defer func() { <-w.loading }()
		ctx, cancel := context.WithTimeout(c.background, refreshTimeout)
		defer cancel()
		_, _ = w.refresh(ctx, s) // the write that finds the value too old reports the error
	})
}
