package capture

import (
	"slices"
	"strings"

	"github.com/lockstep-sql/lockstep/internal/wire"
	"github.com/lockstep-sql/lockstep/parser"
)

// An upsert writes first and reads afterwards. Locking its keys beforehand
// would lock the gaps of the absent ones, and concurrent upserts would deadlock.

// collision is a row of the statement that met an existing one.
type collision struct {
	row row
	*entry
}

// metReservedID is the server's error for an upsert that assigns an id which it
// generated itself. A carrier can cause it, or a query's rows sent as one list.
const metReservedID = 1869

func (in *insertion) upsert(rows []row) error {
	moves, err := in.upsertMoves()
	if err != nil {
		return err
	}
	numbered := -1
	// A list that moves keys is rolled back and sent again, which can damage a prefix key on MySQL 8.4.2.
	if len(rows) > 1 && !in.Ignore && len(in.sources) == 0 && (!moves || !in.t.PrefixKey) {
		numbered = in.numberedCell(rows)
	}
	runs := in.divide(rows, numbered < 0)
	for i := range runs {
		r := &runs[i]
		if len(runs) > 1 && !in.SetsInsertID {
			in.restoreInsertID()
		}
		inserted, collisions, err := in.collide(r, sending{numbered: numbered}, moves)
		if in.skips(err) {
			continue
		} else if len(r.rows) > 1 && wire.ErrorNumber(err) == metReservedID {
			in.rowByRow = true
			return errAgain
		} else if err != nil {
			return err
		}
		in.tally(r, inserted, in.Returning.Empty() && (in.t.Auto != nil || in.SetsInsertID))
		if in.SetsInsertID && len(collisions) > 0 {
			in.chosenID = r.outcome.InsertID
		} else if len(runs) > 1 && len(r.rows) == 1 && len(collisions) == 1 && r.outcome.InsertID == 0 && in.t.Auto != nil && len(in.captured.Changes) > 0 {
			// Alone, a row that stays as it was reports no id. After one that changed, it does.
			in.lastID = wire.Integer(collisions[0].expected[in.t.Auto.Slot])
		}

		entries := firstCollisions(collisions)
		if in.emitFoundAhead(r, entries) {
			continue
		}
		found := in.queueLookup(inserted)
		if len(r.rows) > 1 && slices.ContainsFunc(collisions, func(c collision) bool { return !sameKey(in.t, c.before, c.expected) }) {
			in.rowByRow = true // a later row may have met this one under its new key, or taken its old one
			return errAgain
		}
		if err := in.readBack(entries, in.Ignore); err != nil {
			return err
		}
		if err := in.emitInserted(found, inserted); err != nil {
			return err
		}
		// A row that this run inserted and then updated is one insert.
		entries = slices.DeleteFunc(entries, func(e *entry) bool { return found.find(e.before) != nil })
		in.emitAll(entries)
		in.updated = append(in.updated, entries...)
	}
	return nil
}

// meetsOwnKeys reports whether every row of a run will stand under its own key
// afterwards, inserted or updated. Reading those keys then locks no gap, so the
// read need not wait for the tape.
func (in *insertion) meetsOwnKeys(r *run, moves bool) bool {
	return in.Verb == parser.Insert && !in.Ignore && !moves && in.uniqueKeys() == 1 &&
		!slices.ContainsFunc(r.rows, func(r row) bool { return r.id == generatedID || r.id == reportedID })
}

// emitFoundAhead reports false unless the read found each row under a key of its own.
func (in *insertion) emitFoundAhead(r *run, entries []*entry) bool {
	if r.ahead == nil || len(r.ahead.records) != len(r.rows) {
		return false
	}
	old := in.newSet(in.t)
	for _, e := range entries {
		if e.after = r.ahead.find(e.before); e.after == nil {
			return false
		}
		old.records = append(old.records, e.before)
	}
	for _, record := range r.ahead.records {
		in.emit(in.t, old.find(record), record)
	}
	in.updated = append(in.updated, entries...)
	return true
}

func (in *insertion) uniqueKeys() (n int) {
	for _, index := range in.t.Indexes {
		if index.Unique {
			n++
		}
	}
	return n
}

// upsertMoves reports whether new keys go on the tape.
func (in *insertion) upsertMoves() (bool, error) {
	if !in.assignsKey(in.t) {
		return false, nil
	}
	return in.canFollowKey(target{table: in.t, keys: make([]*parser.Assignment, len(in.t.Key))})
}

// firstCollisions returns one entry for each row that was met.
func firstCollisions(collisions []collision) []*entry {
	entries := make([]*entry, 0, len(collisions))
	seen := make(map[string]bool, len(collisions))
	for _, c := range collisions {
		if id := idOf(c.table, c.before); !seen[id] {
			seen[id], entries = true, append(entries, c.entry)
		}
	}
	return entries
}

// collide sends a run with ON DUPLICATE KEY UPDATE, and tells the rows that were
// inserted from those that met another. For a REPLACE the clause changes nothing.
func (in *insertion) collide(r *run, how sending, moves bool) (inserted []row, collisions []collision, err error) {
	carrier, err := in.carrier(in.t)
	if err != nil {
		return nil, nil, err
	}
	if len(r.rows) == 1 {
		how.numbered = -1
	}
	qualifier := parser.Quote(in.Tables[0].Name.Table) + "."
	tape := in.newTape(len(r.rows) == 1)
	in.writeHead("INSERT")
	in.writeRows(r.rows, how)
	in.writeRowAlias()
	in.sql.Write(" ON DUPLICATE KEY UPDATE ")
	tape.record(qualifier, carrier, func() {
		if how.numbered >= 0 {
			tape.field(rowNumber)
		}
		tape.row(in.t, qualifier)
	})
	if len(in.Assignments) > 0 {
		in.sql.Write(",")
		in.edited(in.assignmentSpan(), in.sourceEdits(r.rows[0]))
	}
	if moves {
		in.sql.Write(",")
		tape.record(qualifier, carrier, func() { tape.key(in.t, qualifier) })
	}
	in.endWrite(&r.outcome, in.t.Auto != nil && in.Verb == parser.Insert || in.needsReply(r))
	if in.queueOrigin(r); in.meetsOwnKeys(r, moves) {
		r.ahead = in.queueLookup(r.rows)
	}
	if err := tape.play(); err != nil {
		return nil, nil, err
	}

	met := make([]bool, len(r.rows))
	for tape.more() {
		n := 1
		if how.numbered >= 0 {
			if n, err = tape.nextNumber(); err != nil {
				return nil, nil, err
			}
		}
		e, err := tape.nextEntry(in.t, moves)
		if err != nil {
			return nil, nil, err
		} else if n < 1 || n > len(met) || met[n-1] {
			return nil, nil, in.miscounted()
		}
		met[n-1], collisions = true, append(collisions, collision{r.rows[n-1], e})
	}
	for i, row := range r.rows {
		if !met[i] && (!in.Ignore || r.outcome.Affected > 0) {
			inserted = append(inserted, row)
		}
	}
	if !assignIDs(r, inserted) || len(r.rows) > 1 && in.metNewerID(r, inserted, collisions) {
		in.rowByRow = true
		return nil, nil, errAgain
	}
	return inserted, collisions, nil
}

// metNewerID reports whether a run met a row whose id is not below those it
// generated, which can make the server skip ahead.
func (in *insertion) metNewerID(r *run, inserted []row, collisions []collision) bool {
	if !slices.ContainsFunc(inserted, func(r row) bool { return r.id == generatedID }) {
		return false
	}
	return slices.ContainsFunc(collisions, func(c collision) bool {
		switch id := c.before[in.t.Auto.Slot].(type) {
		case int64:
			return id > 0 && uint64(id) >= r.outcome.InsertID
		case uint64:
			return id >= r.outcome.InsertID
		}
		return true
	})
}

// writeRowAlias writes "AS new", with a name for each column that was added.
func (in *insertion) writeRowAlias() {
	if in.RowAlias.Empty() {
		return
	}
	alias := in.Plan.Text[in.RowAlias.Start:in.RowAlias.End]
	named, hasNames := strings.CutSuffix(alias, ")")
	if in.sql.Write(" ", named); hasNames {
		for i := in.listed; i < len(in.columns); i++ {
			in.sql.Write(",_lockstep_").Number(i)
		}
		in.sql.Write(")")
	}
}

func (s *statement) assignmentSpan() parser.Span {
	return parser.Span{Start: s.Assignments[0].Column.Start, End: s.Assignments[len(s.Assignments)-1].Value.End}
}
