package basefile

import (
	"context"
	"fmt"
)

// tally counts one transaction's rows. The server reports only inserted +
// 2×updated, so the inserted rows are counted as well: by looking up each
// batch's keys, until the load is so large that counting the table is cheaper.
type tally struct {
	rows, affected, inserted int64
	// Once countingTable is set, inserted lacks the table's growth from tableRows.
	countingTable bool
	tableRows     int64
	nextProbe     int64
	lastKey       string // a WHERE clause
}

// scanRatio is about how many rows can be counted in the time that one key is looked up twice.
const scanRatio = 16

// counted runs a batch's statement and adds it to the tally.
func (l *loader) counted(ctx context.Context, batch []tuple, statement string) error {
	t, size := &l.tally, int64(len(batch))
	if err := l.considerCountingTable(ctx, t.rows+size); err != nil {
		return err
	}
	var keys string
	var before int64
	var err error
	if !t.countingTable {
		keys = l.quotedTable() + l.whereKeys(batch)
		if before, err = l.count(ctx, keys); err != nil {
			return err
		}
	}
	affected, err := l.exec(ctx, statement)
	if err != nil {
		return err
	}
	if !t.countingTable && before < size {
		// Not size - before: the batch may repeat a key.
		after, err := l.count(ctx, keys)
		if err != nil {
			return err
		}
		t.inserted += after - before
	}
	t.rows, t.affected, t.lastKey = t.rows+size, t.affected+affected, l.whereKeys(batch[size-1:])
	return nil
}

func (l *loader) considerCountingTable(ctx context.Context, rows int64) error {
	t := &l.tally
	if t.countingTable || rows < t.nextProbe {
		return nil
	}
	limit := rows * scanRatio
	found, err := l.count(ctx, fmt.Sprintf("(SELECT 1 FROM %s LIMIT %d) AS probe", l.quotedTable(), limit))
	if err == nil {
		t.countingTable, t.tableRows, t.nextProbe = found < limit, found, rows*4
	}
	return err
}

func (l *loader) summarize(ctx context.Context) (Summary, error) {
	t := l.tally
	if t.countingTable {
		now, err := l.count(ctx, l.quotedTable())
		if err != nil {
			return Summary{}, err
		}
		t.inserted += now - t.tableRows
	}
	matched, weight := t.rows-t.inserted, t.affected-t.inserted
	updated := weight / 2
	if weight >= matched && weight < 2*matched {
		if found, err := l.reportsFoundRows(ctx); err != nil {
			return Summary{}, err
		} else if found {
			updated = weight - matched
		}
	}
	updated = max(0, min(updated, matched))
	return Summary{Inserted: t.inserted, Updated: updated, Unchanged: matched - updated}, nil
}

// reportsFoundRows tells whether an unchanged row counts as affected, as it does
// under clientFoundRows. Only an update shows that; the savepoint undoes its triggers.
func (l *loader) reportsFoundRows(ctx context.Context) (bool, error) {
	if err := l.run(ctx, "SAVEPOINT basefile_probe"); err != nil {
		return false, err
	}
	affected, err := l.exec(ctx, "UPDATE "+l.quotedTable()+" SET "+eachColumn(l.keyColumns()[:1], "? = ?", "")+l.tally.lastKey)
	if err != nil {
		return false, withoutValues(err)
	}
	return affected > 0, l.run(ctx, "ROLLBACK TO SAVEPOINT basefile_probe")
}
