package capture

import (
	"errors"
	"slices"
	"strconv"
	"strings"

	"github.com/lockstep-sql/lockstep/image"
	"github.com/lockstep-sql/lockstep/internal/catalog"
	"github.com/lockstep-sql/lockstep/parser"
)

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
			if !s.coerces(c) || readsEarlier || a.Value.Volatile || a.Value.Form == parser.Default {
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
			// A double's half is stored as the even number, and a text's is not. Neither is guessed.
			rounded := "CAST(" + hole + " AS DECIMAL(21,0))"
			stored = "IF(ROUND(" + hole + ")=" + rounded + "," + rounded + ",NULL)"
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
