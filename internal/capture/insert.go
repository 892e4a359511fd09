package capture

import (
	"cmp"
	sqldriver "database/sql/driver"
	"slices"
	"strconv"

	"github.com/lockstep-sql/lockstep/internal/catalog"
	"github.com/lockstep-sql/lockstep/internal/wire"
	"github.com/lockstep-sql/lockstep/parser"
)

// insertion is an INSERT or REPLACE in progress. Its rows go to the server in
// runs, each of which is one statement. Nearly always there is one run.
type insertion struct {
	*statement
	t        *catalog.Table
	triggers catalog.Triggers
	// columns holds those that the statement lists, and then any that are added.
	columns []*catalog.Column
	listed  int
	// keyCells and autoCell are positions in columns, or -1.
	keyCells []int
	autoCell int
	// selected holds the rows of INSERT … SELECT as literals.
	selected [][]string
	// sources holds the columns of that query which ON DUPLICATE KEY UPDATE reads.
	sources []parser.Column

	// findable is set if a row can be looked up by the cells it was given.
	findable bool
	// holdsAll keeps every volatile cell in a variable, for a row that may be sent twice.
	holdsAll bool
	// window is how many rows go to the server before their variables are used again.
	window int

	// firstID is the first id that was generated, and lastID what the server
	// reports when there is none.
	firstID, lastID uint64
	// chosenID is what an upsert last passed to LAST_INSERT_ID.
	chosenID uint64
	// displaced marks a LAST_INSERT_ID() that a later run has overwritten.
	displaced bool
}

// row is one row of the statement.
type row struct {
	n  int
	id idSource
	// value is the row's id if it is given, or else the first id of its run,
	// which it follows by so many steps.
	value uint64
	steps int
}

// idSource is where a row's AUTO_INCREMENT value comes from.
type idSource uint8

const (
	noID idSource = iota
	generatedID
	givenID
	// reportedID is an expression, whose outcome the server reports for a row sent alone.
	reportedID
)

type run struct {
	rows    []row
	outcome wire.Outcome
	// generated marks a reportedID that turned out to be the server's choice.
	generated bool
	// ahead holds the rows of an upsert, if they were read in its own packet.
	ahead *rowSet
}

func (s *statement) insert() error {
	t, err := s.keyed(s.Tables[0].Name)
	if err != nil {
		return err
	}
	in := &insertion{statement: s, t: t}
	if err := in.prepare(); err != nil {
		return err
	}
	rows, err := in.rows()
	if err != nil {
		return err
	}
	switch in.chooseWindow(rows); {
	case len(rows) == 0:
	case s.Verb == parser.Replace:
		err = in.replace(rows)
	case len(s.Assignments) > 0:
		err = in.upsert(rows)
	default:
		err = in.add(rows)
	}
	if s.captured.InsertID = in.insertID(rows); in.displaced || in.firstID != 0 && in.UsesInsertID {
		s.sql.Write("DO LAST_INSERT_ID(", strconv.FormatUint(in.firstID, 10), ")").Do()
	}
	return err
}

// insertID returns the id that the server would have reported for the whole
// statement: the first that it generated, or else that of the last row.
func (in *insertion) insertID(rows []row) uint64 {
	upserts := len(in.Assignments) > 0
	if in.firstID != 0 || in.chosenID != 0 || in.SetsInsertID && !upserts {
		return cmp.Or(in.firstID, in.chosenID, in.lastID)
	}
	if in.captured.Affected == 0 {
		return 0
	}
	switch last := rows[len(rows)-1]; {
	case in.selected != nil && (upserts || in.triggers.Any): // the server clears the row before it looks
		return 0
	case upserts || last.id == reportedID:
		return in.lastID
	case last.id == givenID:
		return last.value
	}
	return 0
}

func (in *insertion) prepare() (err error) {
	if in.triggers, err = in.catalog.Triggers(in.ctx, in.t.Name, parser.AnyEvent); err != nil {
		return err
	}
	if err := in.listColumns(); err != nil {
		return err
	}
	in.chooseInlining(in.t, in.columns)
	if err := in.planKeys(); err != nil {
		return err
	}
	if !in.Query.Empty() {
		return in.materialize()
	}
	return nil
}

func (in *insertion) listColumns() error {
	in.columns = make([]*catalog.Column, 0, len(in.t.Columns))
	for _, name := range in.Columns {
		c := in.t.Column(name)
		if c == nil {
			return Refuse("table %s has no column %q", in.t.Name, name)
		}
		in.columns = append(in.columns, c)
	}
	if len(in.Columns) == 0 && (len(in.Rows) == 0 || len(in.Rows[0]) > 0) {
		for _, c := range in.t.Columns {
			if !c.Invisible {
				in.columns = append(in.columns, c)
			}
		}
	}
	if in.listed = len(in.columns); slices.ContainsFunc(in.Rows, func(cells []parser.Expr) bool { return len(cells) != in.listed }) {
		return Refuse("a row's values do not match the columns of %s", in.t.Name)
	}
	return nil
}

// rows tells for each row where its id comes from.
func (in *insertion) rows() ([]row, error) {
	rows := make([]row, len(in.Rows)+len(in.selected))
	for n := range rows {
		if rows[n].n = n; in.t.Auto != nil {
			rows[n].id, rows[n].value = in.idOf(n)
		}
		if rows[n].id == reportedID && (in.SetsInsertID || !in.Returning.Empty()) {
			return nil, Refuse("an expression for the AUTO_INCREMENT column beside LAST_INSERT_ID(…) or RETURNING; pass the id as a number")
		}
	}
	return rows, nil
}

// maxSelectedRun bounds a statement that is made of selected rows.
const maxSelectedRun = 512 << 10

// divide cuts the rows into runs whose generated ids are consecutive.
func (in *insertion) divide(rows []row, singly bool) []run {
	if len(rows) == 1 {
		return []run{{rows: rows}}
	}
	mixes := !singly && !in.rowByRow && in.mixesSafely(rows)
	var runs []run
	start, size, given := 0, 0, in.givenBytes()
	for i := 1; i <= len(rows); i++ {
		if in.selected != nil {
			size += given
			for _, literal := range in.selected[rows[i-1].n] {
				size += len(literal) + 1
			}
		}
		if i == len(rows) || i%in.window == 0 || singly || in.rowByRow || size > min(maxSelectedRun, in.conn.Session.MaxPacket/4) ||
			rows[i].id == reportedID || rows[i-1].id == reportedID || rows[i].id != rows[i-1].id && !mixes {
			runs, start, size = append(runs, run{rows: rows[start:i]}), i, 0
		}
	}
	if len(runs) > 1 {
		in.freeze()
	}
	return runs
}

// mixesSafely reports whether given ids can share a run with generated ones.
// One that is above the counter makes the server reserve ids anew, after
// whatever other sessions have taken meanwhile.
func (in *insertion) mixesSafely(rows []row) bool {
	var highest uint64
	generates := false
	for _, r := range rows {
		if generates = generates || r.id == generatedID; generates && r.id == givenID {
			highest = max(highest, r.value)
		}
	}
	if highest == 0 || in.LockedTables {
		return highest == 0
	}
	stored, err := in.catalog.HighestID(in.ctx, in.t)
	return err == nil && highest <= stored
}

// needsReply reports whether only the server's own reply gives a run's insert id.
func (in *insertion) needsReply(r *run) bool {
	return in.SetsInsertID || r.rows[0].id == reportedID
}

// queueOrigin asks whether a row's id expression left the choice to the server,
// which then keeps the id in LAST_INSERT_ID().
func (in *insertion) queueOrigin(r *run) {
	if r.rows[0].id == reportedID && in.severalRows() {
		in.sql.Write("SELECT LAST_INSERT_ID() LIMIT 1").Rows(func(row []sqldriver.Value) error {
			r.generated = wire.Integer(row[0]) == r.outcome.InsertID
			return nil
		})
	}
}

// assignIDs notes the ids of the rows that a run inserted. It reports false if
// they may not be consecutive after all.
func assignIDs(r *run, inserted []row) bool {
	steps := 0
	for i := range inserted {
		if row := &inserted[i]; row.id == generatedID || row.id == reportedID {
			row.value, row.steps = r.outcome.InsertID, steps
			steps++
		}
	}
	generates := false
	for _, row := range r.rows {
		if generates = generates || row.id == generatedID; generates && steps > 0 && row.id == givenID && row.value >= r.outcome.InsertID {
			return false
		}
	}
	return true
}

// tally adds a run's outcome to the statement's. Replied is set if the outcome
// is the server's own reply.
func (in *insertion) tally(r *run, inserted []row, replied bool) {
	in.captured.Affected += r.outcome.Affected
	last := r.rows[len(r.rows)-1]
	switch {
	case r.generated && len(inserted) > 0, slices.ContainsFunc(inserted, func(r row) bool { return r.id == generatedID }):
		in.displaced = in.firstID != 0
		in.firstID = cmp.Or(in.firstID, r.outcome.InsertID)
	case replied && (r.outcome.InsertID != 0 || last.id == reportedID && r.outcome.Affected > 0):
		in.lastID = r.outcome.InsertID
		in.displaced = in.displaced || in.firstID != 0
	case last.id == givenID && in.captured.Affected > 0 && !in.SetsInsertID && (!replied || len(in.Assignments) == 0):
		in.lastID = last.value
	}
}

// runsPerScript bounds the statements that wait for one lookup.
const runsPerScript = 1000

// add captures an INSERT with no ON DUPLICATE KEY UPDATE.
func (in *insertion) add(rows []row) error {
	// IGNORE counts the rows that it skips and does not say which they are.
	// A long list is first tried whole, if a ROLLBACK can take that back with no lock left over.
	hopeful := len(rows) > maxInPacketLookup && in.Begin != "" && !in.triggers.Any
	runs := in.divide(rows, in.Ignore && !hopeful)
	if only := &runs[0]; len(runs) == 1 && !in.Ignore && !in.needsReply(only) && in.findable && len(rows) <= maxInPacketLookup && !isMixed(rows) {
		return in.addAndFind(only)
	}
	for whole := len(runs) == 1; len(runs) > 0; {
		n := 1
		for n < min(len(runs), runsPerScript) && runs[n].rows[0].n%in.window != 0 {
			n++
		}
		batch := runs[:n]
		runs = runs[n:]
		if err := in.send(batch, whole); err != nil {
			return err
		}
		var inserted []row
		for i := range batch {
			r := &batch[i]
			if r.outcome.Affected < 0 {
				return in.miscounted()
			}
			added := r.rows[:min(int64(len(r.rows)), r.outcome.Affected)]
			if len(added) < len(r.rows) && !in.Ignore {
				return in.miscounted()
			} else if len(added) > 0 && len(added) < len(r.rows) || !assignIDs(r, added) {
				in.rowByRow = true
				return errAgain
			}
			in.tally(r, added, in.needsReply(r))
			inserted = append(inserted, added...)
		}
		if err := in.emitInserted(in.queueLookup(inserted), inserted); err != nil {
			return err
		}
	}
	return nil
}

func (in *insertion) send(runs []run, whole bool) error {
	for len(runs) > 0 {
		for i := range runs {
			if !whole && !in.SetsInsertID {
				in.restoreInsertID()
			}
			in.writeInsert(runs[i].rows, whole)
			// ROW_COUNT() is -1 once IGNORE has passed over an error in a trigger.
			in.endWrite(&runs[i].outcome, in.needsReply(&runs[i]) || in.Ignore && in.triggers.Any)
			in.queueOrigin(&runs[i])
		}
		if err := in.flush(); !in.skips(err) {
			return err
		}
		runs = runs[slices.IndexFunc(runs, func(r run) bool { return !r.outcome.Done })+1:]
	}
	return nil
}

// severalRows reports whether the server would have treated the statement as
// one of many rows, for which it is more lenient than for a row sent alone.
func (in *insertion) severalRows() bool { return len(in.Rows) != 1 }

// skips reports whether an error would only have skipped its row: MariaDB's
// IGNORE passes over a failed CHECK unless the row is alone.
func (in *insertion) skips(err error) bool {
	const checkFailed = 4025
	return in.Ignore && in.severalRows() && wire.ErrorNumber(err) == checkFailed && in.conn.Session.Dialect.MariaDB
}

// maxInPacketLookup bounds the rows that are found by LAST_INSERT_ID() itself.
const maxInPacketLookup = 64

func isMixed(rows []row) bool {
	return slices.ContainsFunc(rows, func(r row) bool { return r.id != rows[0].id })
}

// addAndFind sends a whole INSERT and the read of its rows in one packet.
func (in *insertion) addAndFind(r *run) error {
	in.writeInsert(r.rows, true)
	in.endWrite(&r.outcome, false)
	assignIDs(r, r.rows) // with no id yet, they count from LAST_INSERT_ID()
	found := in.queueLookup(r.rows)
	if err := in.finish(); err != nil {
		return err
	} else if r.outcome.Affected != int64(len(r.rows)) {
		return in.miscounted()
	}
	assignIDs(r, r.rows)
	in.tally(r, r.rows, false)
	return in.emitInserted(found, r.rows)
}

func (in *insertion) emitInserted(found *rowSet, rows []row) error {
	if err := in.complete(found, rows, len(rows)); err != nil {
		return err
	}
	in.captured.Changes = slices.Grow(in.captured.Changes, len(rows))
	for _, record := range found.records {
		in.emit(in.t, nil, record)
	}
	return nil
}

func (in *insertion) miscounted() error {
	return Refuse("the server's count of rows in %s differs from the rows found; give each row its key as a plain value", in.t.Name)
}
