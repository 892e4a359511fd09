package capture

import (
	sqldriver "database/sql/driver"
	"slices"
	"strings"
	"time"

	"github.com/lockstep-sql/lockstep/image"
	"github.com/lockstep-sql/lockstep/internal/catalog"
	"github.com/lockstep-sql/lockstep/internal/wire"
)

const (
	// noLimit overrides sql_select_limit.
	noLimit = " LIMIT 9223372036854775807"
	// forUpdate ends every read of a row image. A read without a lock would see
	// the transaction's snapshot.
	forUpdate = noLimit + " FOR UPDATE"
)

// selects starts a query that is part of a write, and so has no time limit.
func (s *statement) selects() string {
	if s.conn.Session.LimitsReads {
		return "SELECT /*+ MAX_EXECUTION_TIME(2147483647) */ " // zero would mean the session's
	}
	return "SELECT "
}

// rowSet holds rows of one table, and finds them by the bytes of their keys.
type rowSet struct {
	s       *statement
	table   *catalog.Table
	records []catalog.Record
	// like holds the rows that are expected, in their likely order.
	like *[]catalog.Record
	// count receives the last column of each row, if it is set.
	count *int64

	next  int
	index map[string]int
}

func (s *statement) newSet(t *catalog.Table) *rowSet { return &rowSet{s: s, table: t} }

func idOf(t *catalog.Table, r catalog.Record) string { return t.Image.ID(image.Row(r)) }

func sameKey(t *catalog.Table, a, b catalog.Record) bool {
	return t.Image.SameKey(image.Row(a), image.Row(b))
}

func sameValues(a, b catalog.Record) bool { return slices.EqualFunc(a, b, image.Equal) }

// visit is a wire.Visit that adds the row.
func (r *rowSet) visit(row []sqldriver.Value) error {
	if r.count != nil {
		*r.count, row = int64(wire.Integer(row[len(row)-1])), row[:len(row)-1]
	}
	var like catalog.Record
	if n := len(r.records); r.like != nil && n < len(*r.like) {
		like = (*r.like)[n]
	}
	record, err := catalog.Decode(&r.s.decoder, r.table, row, like)
	if err != nil {
		return err
	}
	r.records = append(r.records, record)
	return r.s.charge()
}

// find returns the row with key's key, or nil. Rows that are asked for in the
// order they came in need no index.
func (r *rowSet) find(key catalog.Record) catalog.Record {
	if r.next < len(r.records) && sameKey(r.table, r.records[r.next], key) {
		r.next++
		return r.records[r.next-1]
	}
	if len(r.records) == 0 {
		return nil
	}
	if r.index == nil {
		r.index = make(map[string]int, len(r.records))
		for i, record := range r.records {
			r.index[idOf(r.table, record)] = i
		}
	}
	if i, found := r.index[idOf(r.table, key)]; found {
		return r.records[i]
	}
	return nil
}

// match writes a condition for the columns to equal those of one of the records,
// whose own columns may be others.
func (s *statement) match(qualifier string, columns, own []*catalog.Column, records []catalog.Record) {
	catalog.WriteMatch(func(sql string) { s.sql.Write(sql) }, qualifier, columns, len(records), func(i, member int) {
		c, value := columns[member], records[i][own[member].Slot]
		s.unnamable = s.unnamable || (c.Kind == image.KindDate || c.Kind == image.KindDateTime) && s.forbidsDate(image.Text(value))
		s.padded(c, func() { s.sql.Text = c.AppendLiteral(s.sql.Text, value) })
	})
}

// forbidsDate reports a date that a laxer session stored. MySQL may then find no
// row by it, with no error, which would pass for a row that is gone.
func (s *statement) forbidsDate(text string) bool {
	session, day := &s.conn.Session, text[:min(len(text), len(time.DateOnly))]
	if _, possible := image.Date(day).Time(); possible || len(day) < len(time.DateOnly) || day == "0000-00-00" || session.Dialect.MariaDB {
		return false
	} else if strings.Contains(day, "-00") {
		return !session.AllowsZeroInDate
	}
	return !session.AllowsInvalidDates
}

// padded writes a value to compare a column with. Under PAD_CHAR_TO_FULL_LENGTH
// a CHAR equals only a value of its full length.
func (s *statement) padded(c *catalog.Column, write func()) {
	if c.Type != "char" || !s.conn.Session.PadsChar {
		write()
		return
	}
	s.sql.Write("RPAD(", c.CoercePrefix)
	write()
	s.sql.Write(c.CoerceSuffix, ",").Number(c.Length).Write(",' ')")
}

// queueByKey queues a read of the rows that have the keys of the given records.
func (s *statement) queueByKey(t *catalog.Table, keys []catalog.Record) *rowSet {
	found := s.newSet(t)
	found.like = &keys
	for chunk := range slices.Chunk(keys, catalog.MaxLookup) {
		s.sql.Write(s.selects(), t.SelectList, " FROM ", t.ByKey, " WHERE ")
		s.match("", t.Key, t.Key, chunk)
		s.sql.Write(forUpdate).Rows(found.visit)
	}
	return found
}

// entry is one row's part in a write.
type entry struct {
	table         *catalog.Table
	before, after catalog.Record
	// expected has the key that the row should have afterwards.
	expected catalog.Record
	// doomed marks a row that the write may delete.
	doomed bool
	// sources holds the rows whose updates cascade into this one.
	sources []source
}

// byTable yields the entries of each table, in the order of first appearance.
func byTable(entries []*entry) func(func(*catalog.Table, []*entry) bool) {
	return func(yield func(*catalog.Table, []*entry) bool) {
		var tables []*catalog.Table
		groups := map[*catalog.Table][]*entry{}
		for _, e := range entries {
			if groups[e.table] == nil {
				tables = append(tables, e.table)
			}
			groups[e.table] = append(groups[e.table], e)
		}
		for _, t := range tables {
			if !yield(t, groups[t]) {
				return
			}
		}
	}
}

// readBack sends what is queued, then reads the entries' after images by key.
// A row that is not where it is expected has moved in some way that was not
// foreseen, so the write is refused. MaySkip allows for changes of key that failed.
func (s *statement) readBack(entries []*entry, maySkip bool) error {
	found := map[*catalog.Table]*rowSet{}
	for t, group := range byTable(entries) {
		keys := make([]catalog.Record, 0, len(group))
		for _, e := range group {
			keys = append(keys, e.expected)
			if maySkip && !sameKey(t, e.before, e.expected) {
				keys = append(keys, e.before)
			}
		}
		found[t] = s.queueByKey(t, keys)
	}
	if err := s.finish(); err != nil {
		return err
	}
	if maySkip {
		settleMoves(entries, found)
	}
	for _, e := range entries {
		if e.after = found[e.table].find(e.expected); e.after == nil && !e.doomed {
			return Refuse("it changes the key of %s in a way that cannot be followed, such as through a trigger or a generated column; "+
				"delete the row and insert it again", e.table.Name)
		}
	}
	return nil
}

// settleMoves finds the changes of key that IGNORE skipped. A row has moved if
// its old key is vacant, or was taken by a later row that moved.
func settleMoves(entries []*entry, found map[*catalog.Table]*rowSet) {
	taken := map[rowID]bool{}
	for _, e := range slices.Backward(entries) {
		switch {
		case sameKey(e.table, e.before, e.expected):
		case taken[idIn(e.table, e.before)] || found[e.table].find(e.before) == nil:
			taken[idIn(e.table, e.expected)] = true
		default:
			e.expected = e.before
		}
	}
}

type rowID struct {
	table *catalog.Table
	id    string
}

func idIn(t *catalog.Table, r catalog.Record) rowID { return rowID{t, idOf(t, r)} }

// emit adds one row's change, unless no plugin could see a difference.
func (s *statement) emit(t *catalog.Table, before, after catalog.Record) {
	change := image.Change{Table: t.Image, Before: t.Row(before), After: t.Row(after)}
	if t.Synced && !slices.EqualFunc(change.Before, change.After, image.Equal) {
		s.captured.Changes = append(s.captured.Changes, change)
	}
}

// emitAll adds changes that happened together, in an order that can be applied
// one by one: a row leaves a key before another takes it.
func (s *statement) emitAll(entries []*entry) {
	s.captured.Changes = slices.Grow(s.captured.Changes, len(entries))
	var movers []*entry
	for _, e := range entries {
		if e.after == nil || sameKey(e.table, e.before, e.after) {
			s.emit(e.table, e.before, e.after)
		} else {
			movers = append(movers, e)
		}
	}
	if len(movers) == 0 {
		return
	}
	occupants := make(map[rowID]*entry, len(movers))
	for _, e := range movers {
		occupants[idIn(e.table, e.before)] = e
	}
	for _, first := range movers {
		var chain []*entry
		at := idIn(first.table, first.before)
		for e := occupants[at]; e != nil; e = occupants[at] {
			delete(occupants, at)
			chain, at = append(chain, e), idIn(e.table, e.after)
		}
		// Cascades can make rows swap keys. One of them then steps out meanwhile.
		swaps := len(chain) > 0 && at == idIn(first.table, first.before)
		if swaps {
			s.emit(first.table, first.before, nil)
			chain[0] = &entry{table: first.table, after: first.after}
		}
		for _, e := range slices.Backward(chain) {
			s.emit(e.table, e.before, e.after)
		}
	}
}
