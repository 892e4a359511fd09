package capture

import (
	"cmp"
	"math"
	"slices"
	"strings"

	"github.com/lockstep-sql/lockstep/internal/catalog"
	"github.com/lockstep-sql/lockstep/parser"
)

func (s *statement) assigns(column string) bool {
	return slices.ContainsFunc(s.Assignments, func(a parser.Assignment) bool { return strings.EqualFold(a.Column.Name, column) })
}

func (s *statement) assignsKey(t *catalog.Table) bool {
	return slices.ContainsFunc(t.Key, func(c *catalog.Column) bool { return s.assigns(c.Name) })
}

func contains(names []string, name string) bool {
	return slices.ContainsFunc(names, func(other string) bool { return strings.EqualFold(other, name) })
}

// indexed reports whether the column is part of an index or, if leading is set, its first part.
func indexed(t *catalog.Table, column string, leading bool) bool {
	return slices.ContainsFunc(t.Indexes, func(index parser.Index) bool {
		if leading {
			return len(index.Columns) > 0 && strings.EqualFold(index.Columns[0], column)
		}
		return contains(index.Columns, column)
	})
}

// repeatable reports whether a query can choose the very rows that the write will.
func (s *statement) repeatable() bool {
	return !s.Joined && !s.Where.Volatile && s.Limit.Empty() && s.With.Empty() && len(s.QueryEdits) == 0 && !s.SetsVariables && !s.distrustsCounts
}

// narrow reports whether an index can serve the WHERE clause. A write that
// scans its table waits for its before images, so that one too large is refused
// before it runs.
func (s *statement) narrow(t *catalog.Table) bool {
	return slices.ContainsFunc(s.Conditions, func(c parser.Condition) bool {
		return slices.ContainsFunc(c.Columns, func(column parser.Column) bool { return indexed(t, column.Name, true) })
	})
}

// fixesKey reports whether the conditions that pass keep name one key.
func (s *statement) fixesKey(t *catalog.Table, keep func(parser.Condition) bool) bool {
	for _, column := range t.Key {
		if !slices.ContainsFunc(s.Conditions, func(c parser.Condition) bool { return strings.EqualFold(c.Equates, column.Name) && keep(c) }) {
			return false
		}
	}
	return true
}

func anyCondition(parser.Condition) bool { return true }

// queueMatching queues a read of the rows that pass the kept conditions. If
// counts is set, it also fetches the count of the write just before it.
func (s *statement) queueMatching(t *catalog.Table, keep func(parser.Condition) bool, counts bool) *rowSet {
	found := s.newSet(t)
	if s.sql.Write(s.selects(), t.SelectList); counts {
		found.count = &s.captured.Affected
		s.sql.Write(",ROW_COUNT() `$`")
	}
	s.sql.Write(" FROM ")
	s.text(s.From)
	joiner := " WHERE ("
	for _, condition := range s.Conditions {
		if keep(condition) {
			s.sql.Write(joiner)
			s.text(condition.Span)
			s.sql.Write(")")
			joiner = " AND ("
		}
	}
	if !s.Order.Empty() { // so that rows are locked in the write's order
		s.sql.Write(" ")
		s.text(s.Order)
	}
	// So many rows are certain to pass the limit on size.
	s.sql.Write(" LIMIT ").Number(int(min(s.limit/int64(len(t.Fields)), math.MaxInt32*16)/16 + 1)).Write(" FOR UPDATE").Rows(found.visit)
	return found
}

// queueBefore locks and reads the rows that a repeatable write will choose.
func (s *statement) queueBefore(t *catalog.Table) (*rowSet, error) {
	before := s.queueMatching(t, anyCondition, false)
	if s.narrow(t) {
		return before, nil
	}
	return before, s.finish()
}

func (s *statement) update() error {
	if s.Joined {
		return s.updateOnTape()
	}
	t, err := s.keyed(s.Tables[0].Name)
	if err != nil {
		return err
	}
	if !s.repeatable() || s.cascadesWhenSkipped() || len(s.Variables) > 0 || len(s.Plan.Effects.Functions) > 0 {
		return s.updateOnTape()
	}
	triggers, err := s.catalog.Triggers(s.ctx, t.Name, parser.Updates)
	if err != nil {
		return err
	}
	stable := func(condition parser.Condition) bool {
		return !slices.ContainsFunc(condition.Columns, func(column parser.Column) bool {
			c := t.Column(column.Name)
			return c != nil && (c.Generated || c.OnUpdate || s.assigns(c.Name) || contains(triggers.Assigned, c.Name))
		})
	}
	allStable := !slices.ContainsFunc(s.Conditions, func(c parser.Condition) bool { return !stable(c) })
	// A change to a column that is never read cannot be counted.
	blind := slices.ContainsFunc(s.Assignments, func(a parser.Assignment) bool { c := t.Column(a.Column.Name); return c == nil || c.Slot < 0 })
	// Under READ COMMITTED an UPDATE passes over locked rows that do not match,
	// where a locking read would wait for them.
	if !s.fixesKey(t, anyCondition) && (s.assignsKey(t) || s.readsCommitted()) || !allStable && blind {
		return s.updateOnTape()
	}
	return s.updateBetweenReads(t, stable, allStable)
}

// readsCommitted reports whether the transaction is known to be below REPEATABLE READ.
func (s *statement) readsCommitted() bool {
	return strings.HasPrefix(cmp.Or(s.Isolation, s.conn.Session.Isolation), "READ-")
}

// updateBetweenReads runs the write between two locking reads. If the conditions
// that the write leaves true are enough to find the rows again, all three share
// a packet.
func (s *statement) updateBetweenReads(t *catalog.Table, stable func(parser.Condition) bool, allStable bool) error {
	s.chooseInlining(t, nil)
	before, err := s.queueBefore(t)
	if err != nil {
		return err
	}
	findsAgain := allStable || s.fixesKey(t, stable)
	// If the second read finds no row to carry the count, none was changed.
	carriesCount := findsAgain && s.inline && !s.SetsInsertID && s.Returning.Empty()
	if s.text(s.body()); carriesCount {
		s.sql.Do()
	} else {
		s.endWrite(&s.captured.Outcome, s.SetsInsertID)
	}

	var after *rowSet
	if findsAgain {
		after = s.queueMatching(t, stable, carriesCount)
		after.like = &before.records
	} else {
		if err := s.finish(); err != nil {
			return err
		}
		after = s.queueByKey(t, before.records)
	}
	if err := s.finish(); err != nil {
		return err
	}
	if !s.SetsInsertID {
		s.captured.InsertID = 0
	}

	references, err := s.catalog.References(s.ctx, t.Name)
	if err != nil {
		return err
	}
	s.captured.Changes = slices.Grow(s.captured.Changes, len(before.records))
	var changed int64
	for _, old := range before.records {
		now := after.find(old)
		if now == nil {
			s.distrustsCounts = true
			return errAgain
		}
		if !sameValues(old, now) {
			changed++
			if s.emit(t, old, now); len(references) > 0 {
				s.updated = append(s.updated, &entry{table: t, before: old, after: now})
			}
		}
	}
	// The locked rows are all that changed if no other matches afterwards, or if
	// they account for the server's count. Under READ COMMITTED neither may hold.
	affected, locked := s.captured.Affected, int64(len(before.records))
	proven := allStable && len(after.records) == len(before.records) || affected == changed || s.conn.Client.FoundRows && affected == locked
	if !proven || affected < changed || affected > locked {
		s.distrustsCounts = true
		return errAgain
	}
	return nil
}
