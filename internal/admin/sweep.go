package admin

import (
	"context"
	"database/sql"
	"errors"
	stdsync "sync"
	"sync/atomic"

	"golang.org/x/sync/errgroup"
	"golang.org/x/time/rate"

	"github.com/lockstep-sql/lockstep/image"
	"github.com/lockstep-sql/lockstep/internal/catalog"
)

const (
	chunkBytes = 4 << 20
	// Chunks start small and grow, since the width of rows is learnt by reading them.
	firstChunkRows = 16
	chunkGrowth    = 8
)

// A sweep is one pass over one table: it cuts the table into chunks, throttles
// them and reports its progress.
type sweep struct {
	db      *sql.DB
	table   *catalog.Table
	options Options
	limiter *rate.Limiter
	// size is the number of rows in the next chunk.
	size atomic.Int64

	mu       stdsync.Mutex
	progress Progress
}

func (o *Operator) newSweep(ctx context.Context, table *catalog.Table, step string, options Options) (*sweep, error) {
	s := &sweep{db: o.DB, table: table, options: options, progress: Progress{Table: table.Image.String(), Step: step}}
	s.size.Store(int64(min(firstChunkRows, options.ChunkRows)))
	s.limiter = rate.NewLimiter(rate.Inf, options.ChunkRows)
	if options.RowsPerSecond > 0 {
		s.limiter.SetLimit(rate.Limit(options.RowsPerSecond))
	}
	if options.Progress == nil {
		return s, nil
	}
	err := o.DB.QueryRowContext(ctx,
		"SELECT COALESCE(MAX(TABLE_ROWS), 0) FROM information_schema.TABLES WHERE TABLE_SCHEMA = ? AND TABLE_NAME = ?",
		table.Name.Schema, table.Name.Table).Scan(&s.progress.Estimate)
	return s, err
}

// span is the keys with after < key <= upTo. Nil leaves an end open.
type span struct{ after, upTo image.Key }

// A chunkFunc handles the first rows of a span, up to a limit, and returns
// their number and the last key.
type chunkFunc func(ctx context.Context, keys span, limit int) (rows int, last image.Key, err error)

// run handles every row past a key, several spans at a time. It calls reached,
// if set, with rising keys up to which every row has been handled.
func (s *sweep) run(ctx context.Context, after image.Key, handle chunkFunc, reached func(image.Key) error) error {
	type pending struct {
		upTo image.Key
		done chan struct{}
	}
	// The buffer is how far the other workers may get ahead of one that waits for a lock.
	order := make(chan pending, 64*s.options.Workers)
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(s.options.Workers + 2)
	group.Go(func() error {
		defer close(order)
		for {
			size := int(s.size.Load())
			if err := s.limiter.WaitN(ctx, size); err != nil {
				return err
			}
			var upTo image.Key
			err := retry(ctx, func() (err error) {
				upTo, err = s.table.Boundary(ctx, s.db, after, size)
				return err
			})
			if err != nil {
				return err
			}
			keys, done := span{after, upTo}, make(chan struct{})
			select {
			case order <- pending{upTo, done}:
			case <-ctx.Done():
				return ctx.Err()
			}
			group.Go(func() error {
				err := s.finish(ctx, keys, size, handle)
				if err == nil {
					close(done)
				}
				return err
			})
			if after = upTo; upTo == nil {
				return nil
			}
		}
	})
	group.Go(func() error {
		for next := range order {
			select {
			case <-next.done:
			case <-ctx.Done():
				return ctx.Err()
			}
			if reached != nil && next.upTo != nil {
				if err := reached(next.upTo); err != nil {
					return err
				}
			}
		}
		return nil
	})
	return group.Wait()
}

// finish handles a span, which may have gained rows since it was cut.
func (s *sweep) finish(ctx context.Context, keys span, limit int, handle chunkFunc) error {
	for {
		rows, last, err := handle(ctx, keys, limit)
		if err != nil {
			return err
		}
		s.count(rows)
		if rows < limit || sameKey(s.table.Image, last, keys.upTo) {
			return nil
		}
		if sameKey(s.table.Image, last, keys.after) {
			return errors.New("reading in key order makes no headway")
		}
		keys.after = last
		if err := s.limiter.WaitN(ctx, limit); err != nil {
			return err
		}
	}
}

func sameKey(table *image.Table, a, b image.Key) bool {
	return a != nil && b != nil && table.SameKey(table.KeyRow(a), table.KeyRow(b))
}

// weigh sizes the next chunks by one that has been read.
func (s *sweep) weigh(rows int, row func(int) image.Row) {
	const valueOverhead = 32
	bytes := 1
	for i := range rows {
		for _, value := range row(i) {
			switch v := value.(type) {
			case string:
				bytes += len(v)
			case []byte:
				bytes += len(v)
			case image.JSON:
				bytes += len(v)
			}
			bytes += valueOverhead
		}
	}
	if rows > 0 {
		fitting := int64(rows) * chunkBytes / int64(bytes)
		grown := max(s.size.Load(), int64(rows)*chunkGrowth)
		s.size.Store(max(min(fitting, grown, int64(s.options.ChunkRows)), 1))
	}
}

func (s *sweep) count(rows int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.progress.Rows += int64(rows)
	if s.options.Progress != nil {
		s.options.Progress(s.progress)
	}
}

func (s *sweep) rows() int64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.progress.Rows
}
