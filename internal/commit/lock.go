package commit

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/lockstep-sql/lockstep/image"
	"github.com/lockstep-sql/lockstep/internal/catalog"
	"github.com/lockstep-sql/lockstep/internal/journal"
)

// Shared locks are enough to keep writers out. They are taken without waiting,
// or else one at a time with none held, so they close no cycle that could make
// an application's transaction the victim of a deadlock.

// keysPerLock is the most keys that are locked together.
const keysPerLock = 500

// errBusy reports that another transaction holds a lock that was needed.
var errBusy = errors.New("another transaction holds a lock on the rows")

// The server's error numbers.
const (
	errLockWaitTimeout = 1205 // also MariaDB's answer to NOWAIT
	errDeadlock        = 1213
	errLockNoWait      = 3572
)

// asBusy turns a locking read's lost contest into errBusy.
func asBusy(err error) error {
	switch journal.ErrorNumber(err) {
	case errLockWaitTimeout, errDeadlock, errLockNoWait:
		return errBusy
	}
	return err
}

// locked is a set of keys that no other transaction can write until tx ends. An
// absent key is held by a lock on its gap.
type locked struct {
	tx    *sql.Tx
	table *catalog.Table
	keys  []image.Key
	found []catalog.Found
}

// release frees the locks. It fails if they may have been lost earlier.
func (l *locked) release() error {
	if err := l.tx.Commit(); err != nil {
		return fmt.Errorf("releasing the row locks: %w", err)
	}
	return nil
}

// lockedFunc works on locked keys, and releases them if it succeeds.
type lockedFunc func(context.Context, *locked) error

// lock runs use on what read has locked.
func (c *Coordinator) lock(ctx context.Context, l locked, read func(context.Context, *sql.Tx) ([]catalog.Found, error), use lockedFunc) (err error) {
	// Each step has its own time-out. This one frees the caller from a dead connection.
	ctx, cancel := context.WithTimeout(ctx, 10*c.patience())
	defer cancel()
	if l.tx, err = c.db.BeginTx(ctx, nil); err != nil {
		return err
	}
	defer l.tx.Rollback()
	if l.found, err = read(ctx, l.tx); err != nil {
		return asBusy(err)
	}
	return use(ctx, &l)
}

func (c *Coordinator) lockKeys(ctx context.Context, table *catalog.Table, keys []image.Key, mode catalog.Lock, use lockedFunc) error {
	return c.lock(ctx, locked{table: table, keys: keys}, func(ctx context.Context, tx *sql.Tx) ([]catalog.Found, error) {
		return table.Read(ctx, tx, keys, mode)
	}, use)
}

// tableLockWait tells a wait for the whole table, as behind an ALTER, from a
// locked row: NOWAIT answers the second at once.
const tableLockWait = 900 * time.Millisecond

// lockFree runs use on the keys that nobody holds, which it finds by halving,
// and returns the others.
func (c *Coordinator) lockFree(ctx context.Context, table *catalog.Table, keys []image.Key, use lockedFunc) (busy []image.Key, err error) {
	began := time.Now()
	if err := c.lockKeys(ctx, table, keys, catalog.ShareNoWait, use); !errors.Is(err, errBusy) {
		return nil, err
	}
	if len(keys) == 1 || time.Since(began) > tableLockWait {
		return slices.Clone(keys), nil
	}
	for half := range slices.Chunk(keys, (len(keys)+1)/2) {
		held, err := c.lockFree(ctx, table, half, use)
		if err != nil {
			return nil, err
		}
		busy = append(busy, held...)
	}
	return busy, nil
}

// lockChunk runs use on subsets of the keys. It gives up at the first wait that
// times out, and returns the keys that are left, that one last.
func (c *Coordinator) lockChunk(ctx context.Context, table *catalog.Table, keys []image.Key, use lockedFunc) (busy []image.Key, err error) {
	if busy, err = c.lockFree(ctx, table, keys, use); err != nil {
		return nil, err
	}
	for len(busy) > 0 {
		err := c.lockKeys(ctx, table, busy[:1], catalog.Share, use)
		if errors.Is(err, errBusy) {
			return append(busy[1:], busy[0]), nil
		}
		if err != nil {
			return nil, err
		}
		// One transaction often held them all.
		if busy = busy[1:]; len(busy) > 1 {
			if err := c.lockKeys(ctx, table, busy, catalog.ShareNoWait, use); !errors.Is(err, errBusy) {
				return nil, err
			}
		}
	}
	return nil, nil
}

// lockAll runs use on subsets of the keys until it has had them all.
func (c *Coordinator) lockAll(ctx context.Context, table *catalog.Table, keys []image.Key, use lockedFunc) (err error) {
	for chunk := range slices.Chunk(keys, keysPerLock) {
		for {
			if chunk, err = c.lockChunk(ctx, table, chunk, use); err != nil {
				return err
			}
			if len(chunk) == 0 {
				break
			}
			if err := sleep(ctx, c.pace.tidy); err != nil {
				return err
			}
		}
	}
	return nil
}

func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
