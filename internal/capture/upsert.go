package capture

import (
	"slices"
	"strings"

	"github.com/lockstep-sql/lockstep/internal/catalog"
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
	if len(rows) > 1 && !in.Ignore && len(in.sources) == 0 {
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
		} else if len(runs) > 1 && len(r.rows) == 1 && len(collisions) == 1 && r.outcome.InsertID == 0 && in.t.Auto != nil {
			// Alone, a row that stays as it was reports no id. As the last of several, it does.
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

// replace captures a REPLACE. An upsert that changes nothing inserts the rows
// that meet no other, and locks and records the first victim of each that does.
func (in *insertion) replace(rows []row) error {
	if !in.Returning.Empty() {
		return Refuse("REPLACE … RETURNING; select the rows afterwards")
	}
	references, err := in.catalog.References(in.ctx, in.t.Name)
	if err != nil {
		return err
	}
	uniques, numbered := in.uniqueKeys(), -1
	if len(rows) > 1 && uniques == 1 && !in.triggers.Any && !cascadesDeletes(references) && (in.t.Auto == nil || slices.Contains(in.t.Key, in.t.Auto)) {
		numbered = in.numberedCell(rows)
	}
	in.freeze()
	runs := in.divide(rows, numbered < 0)
	for i := range runs {
		if len(runs) > 1 && !in.SetsInsertID {
			in.restoreInsertID()
		}
		if err := in.replaceRun(&runs[i], sending{numbered: numbered}, uniques); err != nil {
			return err
		}
	}
	return nil
}

func (in *insertion) replaceRun(r *run, how sending, uniques int) error {
	// Each round removes the victim under one unique key.
	for range uniques + 1 {
		if in.triggers.Any {
			// Rolling back to a savepoint keeps row locks only if InnoDB had joined the transaction before it.
			in.sql.Write("DO (SELECT 1 FROM ", in.t.SQL, " LIMIT 0 FOR UPDATE)").Do()
			in.sql.Write("SAVEPOINT " + probeSavepoint).Do()
		}
		inserted, collisions, err := in.collide(r, how, false)
		if err != nil {
			return err
		}
		r.outcome.Affected = int64(len(inserted))
		in.tally(r, inserted, in.needsReply(r))
		if in.triggers.Any && len(collisions) > 0 { // take back what the triggers did for the upsert
			in.sql.Write("ROLLBACK TO SAVEPOINT " + probeSavepoint).Do()
		}
		if err := in.emitInserted(in.queueLookup(inserted), inserted); err != nil || len(collisions) == 0 {
			return err
		}
		how.again = true
		if err := in.removeVictims(collisions, uniques == 1); err != nil || uniques == 1 {
			return err
		}
	}
	return in.miscounted()
}

// removeVictims deletes the rows that were met or, if they are the only ones
// that can be, lets the real REPLACE do so.
func (in *insertion) removeVictims(collisions []collision, last bool) error {
	l := newLedger()
	var rows []row
	for _, c := range collisions {
		l.add(in.t, c.before).doomed = true
		rows = append(rows, c.row)
	}
	victims := slices.Clone(l.entries)
	if err := in.readDependents(l, victims, true); err != nil {
		return err
	}
	r := &run{rows: rows}
	if last {
		in.writeHead("REPLACE")
		in.writeRows(rows, sending{again: true, numbered: -1})
	} else {
		in.sql.Write("DELETE FROM ", in.t.SQL, " WHERE ")
		in.matchKeys("", in.t, []catalog.Record{victims[0].before})
	}
	in.sql.Result(&r.outcome)
	// A key that its collation finds under another spelling is a delete and an insert.
	found := in.newSet(in.t)
	if last {
		keys := make([]catalog.Record, len(victims))
		for i, e := range victims {
			keys[i] = e.before
		}
		found = in.queueByKey(in.t, keys)
	}
	if err := in.readBack(l.entries[len(victims):], false); err != nil {
		return err
	} else if last && len(found.records) != len(victims) { // a key on a prefix can change past it
		if err := in.complete(found, rows, len(victims)); err != nil {
			return err
		}
	}
	in.tally(r, nil, true)
	old := in.newSet(in.t)
	for _, e := range victims {
		e.after, old.records = found.find(e.before), append(old.records, e.before)
	}
	in.emitAll(l.entries)
	for _, record := range found.records {
		if old.find(record) == nil {
			in.emit(in.t, nil, record)
		}
	}
	return nil
}
