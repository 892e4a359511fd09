package capture

import (
	"slices"
	"strings"

	"github.com/lockstep-sql/lockstep/image"
	"github.com/lockstep-sql/lockstep/internal/catalog"
	"github.com/lockstep-sql/lockstep/parser"
)

// queueLookup queues a read of inserted rows by the values they were given.
// What it finds is theirs: another row under such a key would have been a duplicate.
// They are locked already, and a shared lock needs no privilege but SELECT.
func (in *insertion) queueLookup(rows []row) *rowSet {
	found := in.newSet(in.t)
	if !in.findable {
		return found
	}
	for chunk := range slices.Chunk(rows, catalog.MaxLookup) {
		in.sql.Write(in.selects(), in.t.SelectList, " FROM ", in.t.ByKey, " WHERE ")
		// MySQL 8.4 crashes as it prepares (a,b) IN ((?,?),…) on a partitioned table.
		tuples := len(chunk)
		if !in.inline && len(in.Args) > 0 && len(in.t.Key) > 1 {
			tuples = 1
		}
		joiner := ""
		for group := range slices.Chunk(chunk, tuples) {
			in.sql.Write(joiner)
			catalog.WriteMatch(func(sql string) { in.sql.Write(sql) }, "", in.t.Key, len(group),
				func(i, member int) { in.padded(in.t.Key[member], func() { in.writeKeyTerm(group[i], member) }) })
			joiner = " OR "
		}
		in.sql.Write(noLimit + parser.ShareLock).Rows(found.visit)
	}
	return found
}

func (in *insertion) writeKeyTerm(r row, member int) {
	c, i := in.t.Key[member], in.keyCells[member]
	if c == in.t.Auto {
		in.writeID(r)
		return
	}
	n, null, whole := in.integer(in.cell(r.n, i, c))
	switch isInteger := c.Kind == image.KindInt || c.Kind == image.KindUint; {
	case isInteger && whole && !null && in.inline:
		in.sql.Text = image.AppendText(in.sql.Text, n)
	case isInteger && (!whole || null):
		// In a list of tuples MySQL rounds a fraction, and not always as it did to store it.
		in.sql.Write("IF(")
		in.writeCoerced(r, i, c)
		in.sql.Write(" MOD 1=0,")
		in.writeCoerced(r, i, c)
		in.sql.Write(",NULL)")
	default:
		in.writeCoerced(r, i, c)
	}
}

// writeCoerced writes a row's cell at position i as column c would store it.
func (in *insertion) writeCoerced(r row, i int, c *catalog.Column) {
	value := in.cell(r.n, i, c)
	in.sql.Write(c.CoercePrefix)
	switch {
	case in.holds(value, i):
		in.writeVariable(r.n, i)
	case value.Form != parser.Default:
		in.writeCell(value)
	case c.Default != nil && c.Kind != image.KindTimestamp && !strings.Contains(c.Default.SQL(nil), "`"):
		in.sql.Write(c.Default.SQL(nil))
	default:
		in.sql.Write("NULL") // the row will have to be identified
	}
	in.sql.Write(c.CoerceSuffix)
}

// complete sends what is queued, and makes sure that found holds all the given
// rows, which have n different keys.
func (in *insertion) complete(found *rowSet, rows []row, n int) error {
	if err := in.finish(); err != nil || len(found.records) == n {
		return err
	}
	keys, err := in.identify(rows)
	if err != nil {
		return err
	}
	again := in.queueByKey(in.t, keys)
	if err := in.finish(); err != nil {
		return err
	}
	if found.records = distinct(in.t, again.records); len(found.records) == n {
		return nil
	} else if !in.holdsAll { // a cell such as RAND() may have come out otherwise the second time
		in.holdsVolatile = true
		return errAgain
	}
	return in.miscounted()
}

func distinct(t *catalog.Table, records []catalog.Record) []catalog.Record {
	seen := make(map[string]bool, len(records))
	return slices.DeleteFunc(records, func(r catalog.Record) bool {
		id := idOf(t, r)
		repeated := seen[id]
		seen[id] = true
		return repeated
	})
}

const probeSavepoint = "lockstep_probe"

// identify asks the server for the stored keys of rows that no lookup can find:
// clamped, truncated, generated, or of a type that CAST does not have. The rows
// are inserted once more, and each collides with itself.
func (in *insertion) identify(rows []row) ([]catalog.Record, error) {
	carrier, err := in.carrier(in.t)
	if err != nil {
		return nil, err
	}
	columns := in.columns
	if in.t.Auto != nil {
		in.include(in.t.Auto)
	}
	in.sql.Write("SAVEPOINT " + probeSavepoint).Do()
	tape := in.newTape(len(rows) == 1)
	if in.UsesInsertID {
		in.sql.Write("SET " + variablePrefix + "now=LAST_INSERT_ID()").Do()
		in.restoreInsertID()
	}
	for chunk := range slices.Chunk(rows, catalog.MaxLookup) {
		in.sql.Write("INSERT IGNORE INTO ", in.t.SQL)
		in.writeRows(chunk, sending{again: true, withIDs: true, numbered: -1})
		in.sql.Write(" ON DUPLICATE KEY UPDATE ")
		tape.record("", carrier, func() { tape.key(in.t, "") })
		in.sql.Do()
	}
	in.columns = columns
	in.sql.Write("ROLLBACK TO SAVEPOINT " + probeSavepoint).Do()
	if in.UsesInsertID {
		in.sql.Write("DO LAST_INSERT_ID(" + variablePrefix + "now)").Do()
	}
	if err := tape.play(); err != nil {
		return nil, err
	}
	var keys []catalog.Record
	blank := make(catalog.Record, len(in.t.Fields))
	for tape.more() {
		key, err := tape.nextKey(in.t, blank)
		if err != nil {
			return nil, err
		}
		keys = append(keys, key)
	}
	return keys, nil
}
