package commit

import (
	"context"
	"database/sql"
	"errors"
	"fmt"

	"github.com/lockstep-sql/lockstep/image"
	"github.com/lockstep-sql/lockstep/internal/catalog"
	"github.com/lockstep-sql/lockstep/internal/journal"
	"github.com/lockstep-sql/lockstep/sync"
)

// RepairKeys sends the sink what MySQL holds under the keys: a row, or a delete
// for one that is absent or filtered out. Only the given members get it, if
// there are any. It waits for locked rows until ctx ends, and returns
// catalog.ErrStale if the table has been altered.
func (c *Coordinator) RepairKeys(ctx context.Context, table *catalog.Table, keys []image.Key, members ...sync.Plugin) error {
	to := c.mirror
	if len(members) > 0 {
		to = sync.FanOut(members...)
	}
	return c.operateOnPrimary(ctx, func(ctx context.Context) error {
		return c.lockAll(ctx, table, keys, c.repairTo(to, (*journal.Ticket).Doubt))
	})
}

// Range is a run of rows in key order.
type Range struct {
	// After is below the first key and UpTo is the last. Nil leaves an end open.
	After, UpTo image.Key
	// Limit is the most rows.
	Limit int
	// To receives the rows in place of the Mirror, unless it is nil.
	To sync.Plugin
}

// RepairRange is RepairKeys for the rows that exist in a range. It returns their
// number and the last one's key. Fewer than Limit means that no more follow.
func (c *Coordinator) RepairRange(ctx context.Context, table *catalog.Table, r Range) (rows int, last image.Key, err error) {
	if r.Limit < 1 {
		return 0, nil, errors.New("lockstep: a range needs a limit")
	}
	if r.To == nil {
		r.To = c.mirror
	}
	var found []catalog.Found
	err = c.operateOnPrimary(ctx, func(ctx context.Context) error {
		repair := c.repairTo(r.To, (*journal.Ticket).Doubt)
		err := c.lock(ctx, locked{table: table}, func(ctx context.Context, tx *sql.Tx) (_ []catalog.Found, err error) {
			found, err = table.Range(ctx, tx, r.After, r.UpTo, r.Limit, catalog.ShareNoWait)
			return found, err
		}, repair)
		// A row that appears after this read without locks is captured by its writer.
		for errors.Is(err, errBusy) {
			found, err = table.Range(ctx, c.db, r.After, r.UpTo, r.Limit, catalog.NoLock)
			if err = asBusy(err); err == nil {
				keys := make([]image.Key, len(found))
				for i, f := range found {
					keys[i] = table.Image.KeyOf(f.Row)
				}
				return c.lockAll(ctx, table, keys, repair)
			}
		}
		return err
	})
	if err != nil || len(found) == 0 {
		return 0, nil, err
	}
	return len(found), table.Image.KeyOf(found[len(found)-1].Row), nil
}

// Inspect calls visit with the rows under the keys while no writer can change
// them, once for each of the subsets that it was able to lock together.
func (c *Coordinator) Inspect(ctx context.Context, table *catalog.Table, keys []image.Key,
	visit func(ctx context.Context, keys []image.Key, found []catalog.Found) error,
) error {
	return c.operate(ctx, func(ctx context.Context) error {
		return c.lockAll(ctx, table, keys, func(ctx context.Context, l *locked) error {
			if err := visit(ctx, l.keys, l.found); err != nil {
				return err
			}
			return l.release()
		})
	})
}

func (c *Coordinator) operateOnPrimary(ctx context.Context, operation func(context.Context) error) error {
	if c.mirror == nil {
		return ErrNoMirror
	}
	return c.operate(ctx, func(ctx context.Context) error {
		if err := c.readyToRepair(ctx); err != nil {
			return err
		}
		return operation(ctx)
	})
}

func (c *Coordinator) readyToRepair(ctx context.Context) error {
	if err := c.CheckPrimary(ctx); err != nil {
		return err
	}
	return c.Ready(ctx)
}

// CheckPrimary returns ErrReadOnly on a replica. It asks the server, because an
// administrator's account could write an intent there.
func (c *Coordinator) CheckPrimary(ctx context.Context) error {
	var readOnly string
	if err := c.patiently(ctx, func(ctx context.Context) error {
		return c.db.QueryRowContext(ctx, "SELECT @@read_only").Scan(&readOnly)
	}); err != nil {
		return fmt.Errorf("lockstep: %w", err)
	}
	if readOnly != "0" && readOnly != "OFF" {
		return ErrReadOnly
	}
	return nil
}

// repairTo returns the one operation behind repair, backfill and verify --fix.
// If it cannot tell that the sink is none the worse, it passes its ticket to doubt.
func (c *Coordinator) repairTo(plugin sync.Plugin, doubt func(*journal.Ticket)) lockedFunc {
	return func(ctx context.Context, l *locked) (err error) {
		changes, err := c.repairChanges(ctx, l)
		if err != nil {
			return err
		}
		if len(changes) == 0 {
			return l.release()
		}
		ctx, span := c.telemetry.start(ctx, "lockstep.repair", len(changes))
		defer func() {
			if span.end(err); err != nil {
				c.counters.repairFailures.Add(1)
			}
		}()

		// The rows sent are true, so only a request that lands late can do harm,
		// and nobody need look at this intent before the call has timed out.
		batch, timeout := &sync.Batch{Cause: sync.Repair, Changes: changes}, c.timeoutFor(len(changes))
		ticket, err := c.writeIntent(ctx, batch, 2*timeout+c.pace.grace)
		if err != nil {
			return err
		}
		err = c.sync(ctx, plugin, batch, timeout)
		releaseErr := l.release()
		certain := releaseErr == nil && isPlainRefusal(err)
		if err == nil {
			if err = releaseErr; err == nil {
				err = c.after(ctx, afterCommitOf(plugin), batch)
			}
		}
		if err != nil && !certain {
			doubt(ticket)
			return err
		}
		ticket.Clear()
		if err == nil {
			c.counters.repairs.Add(1)
			c.counters.repairedRows.Add(uint64(len(changes)))
		}
		return err
	}
}

// repairChanges returns deletes, then puts. A key that found its row under
// another spelling, as 'Bob' finds 'bob', is among the deletes.
func (c *Coordinator) repairChanges(ctx context.Context, l *locked) ([]image.Change, error) {
	table := l.table.Image
	var deletes []image.Change
	puts := make([]image.Change, 0, len(l.found))
	for _, f := range l.found {
		if f.Filtered {
			deletes = append(deletes, image.Change{Table: table, Before: table.KeyRow(table.KeyOf(f.Row))})
		} else {
			puts = append(puts, image.Change{Table: table, After: f.Row})
		}
	}
	if len(l.keys) > 0 {
		seen := make(map[string]bool, len(l.keys))
		for _, f := range l.found {
			seen[table.ID(f.Row)] = true
		}
		for _, key := range l.keys {
			row := table.KeyRow(key)
			if id := table.ID(row); !seen[id] {
				seen[id] = true
				deletes = append(deletes, image.Change{Table: table, Before: row})
			}
		}
	}
	if len(deletes) == 0 {
		return puts, nil
	}
	moved, err := c.findMoved(ctx, l, deletes)
	return append(append(deletes, puts...), moved...), err
}

// findMoved looks for the deleted keys in the tables that share a target under
// bare keys. The document belongs to whichever of them holds the row now.
func (c *Coordinator) findMoved(ctx context.Context, l *locked, deletes []image.Change) (puts []image.Change, err error) {
	siblings, err := c.catalog.Siblings(ctx, l.table)
	if err != nil || len(siblings) == 0 {
		return nil, err
	}
	keys := make([]image.Key, len(deletes))
	for i, d := range deletes {
		keys[i] = d.Table.KeyOf(d.Before)
	}
	for _, sibling := range siblings {
		found, err := sibling.Read(ctx, l.tx, KeysIn(sibling.Image, keys), catalog.ShareNoWait)
		if err != nil {
			return nil, asBusy(err)
		}
		for _, f := range found {
			if !f.Filtered {
				puts = append(puts, image.Change{Table: sibling.Image, After: f.Row})
			}
		}
	}
	return puts, nil
}

// KeysIn returns another table's keys in the types of this one, without those
// that it cannot hold. Tables that share a target need not have the same key.
func KeysIn(table *image.Table, keys []image.Key) (converted []image.Key) {
	for _, key := range keys {
		own, fits := make(image.Key, len(key)), len(key) == len(table.Key)
		for i := 0; i < len(key) && fits; i++ {
			value, err := table.Columns[table.Key[i]].Parse(image.Text(key[i]))
			own[i], fits = value, err == nil
		}
		if fits {
			converted = append(converted, own)
		}
	}
	return converted
}
