package capture

import (
	"slices"

	"github.com/lockstep-sql/lockstep/internal/catalog"
)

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
