package capture

import (
	"cmp"
	"errors"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/lockstep-sql/lockstep/image"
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

// target is one appearance of a table that an UPDATE writes.
type target struct {
	table     *catalog.Table
	qualifier string
	// keys holds the assignment to each key column, or nil.
	keys []*parser.Assignment
	// moves marks a target whose new keys go on the tape.
	moves bool
}

// updateOnTape runs any UPDATE once, as written, and has it record its own rows.
func (s *statement) updateOnTape() error {
	targets, err := s.updateTargets()
	if err != nil {
		return err
	}
	short := false
	if s.chooseInlining(nil, nil); !s.Joined {
		s.chooseInlining(targets[0].table, nil)
		short = s.fixesKey(targets[0].table, anyCondition) || strings.EqualFold(s.Plan.Text[s.Limit.Start:s.Limit.End], "LIMIT 1")
	}
	tape := s.newTape(short)
	assignments := s.assignmentSpan()
	s.between(s.All.Start, assignments.Start)
	var carrier *catalog.Column
	for i, target := range targets {
		if carrier, err = s.carrier(target.table); err != nil {
			return err
		}
		tape.record(target.qualifier, carrier, func() {
			tape.field(strconv.Itoa(i))
			if tape.row(target.table, target.qualifier); target.moves && s.predictsKeys() {
				s.predictKey(tape, target)
			}
		})
		s.sql.Write(",")
	}
	s.text(assignments)
	// One table's assignments run in order, so a last one sees the new key.
	if !s.predictsKeys() && targets[0].moves {
		s.sql.Write(",")
		tape.record(targets[0].qualifier, carrier, func() { tape.key(targets[0].table, targets[0].qualifier) })
	}
	s.between(assignments.End, s.body().End)
	s.endWrite(&s.captured.Outcome, s.SetsInsertID)
	if err := tape.play(); err != nil {
		return err
	}
	if !s.SetsInsertID {
		s.captured.InsertID = 0
	}

	var entries []*entry
	seen := map[rowID]*entry{}
	for tape.more() {
		i, err := tape.nextNumber()
		if err != nil {
			return err
		}
		e, err := tape.nextEntry(targets[i].table, targets[i].moves)
		if err != nil {
			return err
		}
		// A join can meet a row many times, and updates it for the first.
		if s.Joined {
			id := idIn(e.table, e.before)
			if seen[id] != nil {
				continue
			}
			seen[id] = e
		}
		entries = append(entries, e)
	}
	if err := s.readBack(entries, s.Ignore); err != nil {
		if errors.Is(err, ErrUnsupported) && !s.predictsKeys() && targets[0].moves && s.Where.Volatile {
			s.becomesJoin = true
			return errAgain
		}
		return err
	}
	s.emitAll(entries)
	s.updated = entries
	return nil
}

// predictsKeys reports whether the server runs the UPDATE as a join, as it may
// one with a subquery.
func (s *statement) predictsKeys() bool {
	return s.Joined || s.becomesJoin || s.Verb == parser.Update && s.conn.Session.AssignsAtOnce
}

// updateTargets returns the tables that the UPDATE writes and that matter.
func (s *statement) updateTargets() ([]target, error) {
	var targets []target
	for _, ref := range s.Tables {
		if matters, err := s.matters(ref); err != nil {
			return nil, err
		} else if !matters {
			continue
		}
		t, err := s.keyed(ref.Name)
		if err != nil {
			return nil, err
		}
		tg := target{table: t, qualifier: ref.Ref().SQL() + ".", keys: make([]*parser.Assignment, len(t.Key))}
		written := !s.Joined
		for i, a := range s.Assignments {
			if c := t.Column(a.Column.Name); c != nil && (a.Column.Of.Table == "" || s.Means(a.Column.Of, ref)) {
				if written = true; slices.Contains(t.Key, c) {
					tg.keys[slices.Index(t.Key, c)], tg.moves = &s.Assignments[i], true
				}
			}
		}
		if tg.moves {
			if tg.moves, err = s.canFollowKey(tg); err != nil {
				return nil, err
			}
		}
		if written {
			targets = append(targets, tg)
		}
	}
	return targets, nil
}

// matters reports whether a table is written, and is synced or cascades into one that is.
func (s *statement) matters(ref parser.Table) (bool, error) {
	if !ref.Target || !s.Joined {
		return ref.Target, nil
	}
	name := ref.Name.In(s.conn.Session.Schema)
	if synced, err := s.catalog.IsSynced(s.ctx, name); err != nil {
		return false, err
	} else if synced {
		if _, err := s.catalog.Cached(s.ctx, name); errors.Is(err, catalog.ErrNoTable) {
			s.temporaries = append(s.temporaries, name)
			return false, nil
		}
		return true, nil
	}
	references, err := s.catalog.References(s.ctx, name)
	return len(references) > 0, err
}

// canFollowKey reports whether the tape can tell a row's new key. If not, every
// row is expected under its old one, and a write that moves any is refused.
func (s *statement) canFollowKey(tg target) (bool, error) {
	triggers, err := s.catalog.Triggers(s.ctx, tg.table.Name, parser.Updates)
	for i, c := range tg.table.Key {
		if c.Generated || c.OnUpdate || contains(triggers.Assigned, c.Name) {
			return false, err
		}
		if a := tg.keys[i]; a != nil && s.predictsKeys() {
			readsEarlier := slices.ContainsFunc(s.Assignments, func(other parser.Assignment) bool {
				return other.Column.Start < a.Column.Start && slices.ContainsFunc(a.Columns, func(read parser.Column) bool {
					return strings.EqualFold(read.Name, other.Column.Name) &&
						(read.Of.Table == "" || other.Column.Of.Table == "" || strings.EqualFold(read.Of.Table, other.Column.Of.Table))
				})
			})
			if !c.Coercible() || readsEarlier || a.Value.Volatile || a.Value.Form == parser.Default {
				return false, err
			}
		}
	}
	return true, err
}

// predictKey records the key that a join will give a row. A join's assignments
// may all see the old row, so the server evaluates the key's once more.
func (s *statement) predictKey(tape *tape, tg target) {
	const hole = "\x00"
	for i, c := range tg.table.Key {
		if tg.keys[i] == nil {
			tape.column(c, c.Exact(tg.qualifier+c.SQL))
			continue
		}
		stored := c.CoercePrefix + hole + c.CoerceSuffix
		if c.Kind == image.KindInt || c.Kind == image.KindUint {
			stored = "CAST(" + hole + " AS DECIMAL(21,0))"
		}
		tape.value(func() {
			for n, part := range strings.Split(c.Exact(stored), hole) {
				if n > 0 {
					s.text(tg.keys[i].Value.Span)
				}
				s.sql.Write(part)
			}
		})
	}
}
