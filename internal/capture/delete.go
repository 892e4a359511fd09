package capture

import (
	sqldriver "database/sql/driver"
	"slices"

	"github.com/go-sql-driver/mysql"

	"github.com/lockstep-sql/lockstep/internal/catalog"
	"github.com/lockstep-sql/lockstep/internal/wire"
	"github.com/lockstep-sql/lockstep/parser"
)

func (s *statement) delete() error {
	if !s.repeatable() || s.Ignore {
		return s.deletePinned()
	}
	t, err := s.keyed(s.Tables[0].Name)
	if err != nil {
		return err
	}
	references, err := s.catalog.References(s.ctx, t.Name)
	if err != nil {
		return err
	}
	if cascadesDeletes(references) {
		return s.deletePinned()
	}
	s.chooseInlining(t, nil)
	before, err := s.queueBefore(t)
	if err != nil {
		return err
	}
	s.text(s.body())
	s.endWrite(&s.captured.Outcome, false)
	if err := s.finish(); err != nil {
		return err
	}
	// The locked rows still matched, so an equal count leaves room for no other.
	if s.captured.InsertID = 0; s.captured.Affected != int64(len(before.records)) {
		s.distrustsCounts = true
		return errAgain
	}
	s.captured.Changes = slices.Grow(s.captured.Changes, len(before.records))
	for _, record := range before.records {
		s.emit(t, record, nil)
	}
	return nil
}

// victims holds the rows that a DELETE chose in one of its targets.
type victims struct {
	table     *catalog.Table
	qualifier string
	records   []catalog.Record
}

// deletePinned evaluates the choice of rows once, as a locking query, and then
// deletes those rows and no others.
func (s *statement) deletePinned() error {
	targets, err := s.deleteTargets()
	if err != nil {
		return err
	}
	// Deleting by key would always pass this check of the server's.
	if s.conn.Session.SafeUpdates && s.Limit.Empty() && (s.Where.Empty() || !s.Joined && !s.narrow(targets[0].table)) && len(s.Tables) == 1 {
		return &mysql.MySQLError{
			Number: 1175, SQLState: [5]byte([]byte("HY000")),
			Message: "You are using safe update mode and you tried to update a table without a WHERE that uses a KEY column",
		}
	}
	ledger := newLedger()
	if err := s.chooseVictims(targets, ledger); err != nil {
		return err
	}
	if err := s.readDependents(ledger, ledger.entries, true); err != nil {
		return err
	}

	var outcomes []*wire.Outcome
	end := func() {
		outcomes = append(outcomes, new(wire.Outcome))
		s.endWrite(outcomes[len(outcomes)-1], false)
	}
	switch {
	case !s.Joined:
		s.deleteByKey(targets[0], end)
	case len(s.Plan.Effects.Writes) > 1 && !s.Unrepeatable:
		s.deleteWithinPins(targets)
		end()
	default:
		for _, target := range slices.Backward(targets) { // children usually follow their parents
			s.deleteByKey(target, end)
		}
	}
	if err := s.readBack(ledger.entries, false); err != nil {
		return err
	}
	for _, outcome := range outcomes {
		s.captured.Affected += outcome.Affected
	}
	s.emitAll(ledger.entries)
	return nil
}

func (s *statement) deleteTargets() ([]*victims, error) {
	var targets []*victims
	for _, ref := range s.Tables {
		// A choice of rows that cannot be made twice must be pinned in every target.
		if matters, err := s.matters(ref); err != nil {
			return nil, err
		} else if !matters && (!ref.Target || !s.Unrepeatable || len(s.Plan.Effects.Writes) == 1) {
			continue
		}
		t, err := s.keyed(ref.Name)
		if err != nil {
			return nil, err
		}
		targets = append(targets, &victims{table: t, qualifier: ref.Ref().SQL() + "."})
	}
	if len(targets) == 0 {
		return nil, s.nothingMatters()
	}
	if s.chooseInlining(nil, nil); !s.Joined {
		s.chooseInlining(targets[0].table, nil)
	}
	return targets, nil
}

// nothingMatters explains a write that was thought to reach a synced table and does not.
func (s *statement) nothingMatters() error {
	if len(s.temporaries) > 0 {
		return &unloadable{s.temporaries[0], catalog.ErrNoTable}
	}
	return Refuse("a foreign key was dropped while it ran; send it again")
}

func (s *statement) chooseVictims(targets []*victims, ledger *ledger) error {
	if len(s.QueryEdits) > 0 || s.Joined {
		// The query alone would miss what the server forbids in a DELETE, such
		// as a subquery on its own table.
		if err := s.conn.Judge(s.ctx, s.Plan.Text); err != nil {
			return err
		}
	}
	s.edited(s.With, s.QueryEdits)
	if s.sql.Write(" ", s.selects()); !s.conn.Session.LimitsReads { // a query has one hint comment
		s.text(s.Hint)
	}
	for i, target := range targets {
		s.sql.Separate(i).Write(" ", target.table.QualifiedList(target.qualifier))
	}
	s.sql.Write(" FROM ")
	s.edited(parser.Span{Start: s.From.Start, End: s.body().End}, s.QueryEdits)
	if s.Limit.Empty() {
		s.sql.Write(noLimit)
	}
	s.writeLocks()

	seen := make([]map[*entry]bool, len(targets))
	s.sql.Rows(func(row []sqldriver.Value) error {
		for i, target := range targets {
			t, raw := target.table, row[:len(target.table.Fields)]
			if row = row[len(raw):]; raw[t.Key[0].Slot] == nil {
				continue // an outer join found no row here
			}
			size := s.decoder.Bytes
			record, err := catalog.Decode(&s.decoder, t, raw, nil)
			if err != nil {
				return err
			}
			e := ledger.add(t, record)
			if e.doomed = true; seen[i][e] {
				s.decoder.Bytes = size
				continue
			} else if seen[i] == nil {
				seen[i] = map[*entry]bool{}
			}
			seen[i][e], target.records = true, append(target.records, e.before)
		}
		return s.charge()
	})
	s.queueStrictness()
	return s.flush()
}

// writeLocks locks as the DELETE would: its targets for update, the rest shared.
func (s *statement) writeLocks() {
	if !s.Joined || s.conn.Session.Dialect.MariaDB {
		s.sql.Write(" FOR UPDATE")
		return
	}
	for _, ref := range s.Tables {
		if ref.Target {
			s.sql.Write(" FOR UPDATE OF ", ref.Ref().SQL())
		} else {
			s.sql.Write(" FOR SHARE OF ", ref.Ref().SQL())
		}
	}
}

func (s *statement) deleteByKey(target *victims, end func()) {
	write := func(keys []catalog.Record) {
		if s.Joined && s.Ignore {
			s.sql.Write("DELETE IGNORE FROM ", target.table.SQL)
		} else if s.Joined {
			s.sql.Write("DELETE FROM ", target.table.SQL)
		} else {
			s.between(s.All.Start, s.From.End)
		}
		s.sql.Write(" WHERE ")
		s.matchKeys("", target.table, keys)
		s.sql.Write(" ")
		s.text(s.Order)
		s.sql.Write(" LIMIT ").Number(len(keys) + 1) // for sql_safe_updates
		end()
	}
	if len(target.records) == 0 {
		write(nil) // for its privilege check and its RETURNING columns
	} else if len(target.records) > catalog.MaxLookup {
		s.freeze()
	}
	for chunk := range slices.Chunk(target.records, catalog.MaxLookup) {
		write(chunk)
	}
}

func (s *statement) matchKeys(qualifier string, t *catalog.Table, keys []catalog.Record) {
	if len(keys) == 0 {
		s.sql.Write(qualifier, t.Key[0].SQL, "<=>NULL") // sql_safe_updates rejects a constant
	} else {
		s.match(qualifier, t.Key, t.Key, keys)
	}
}

// deleteWithinPins leaves the order among several targets to the server.
func (s *statement) deleteWithinPins(targets []*victims) {
	s.between(s.All.Start, s.From.End)
	s.sql.Write(" WHERE TRUE")
	if !s.Where.Empty() {
		s.sql.Write(" AND (")
		s.text(s.Where.Span)
		s.sql.Write(")")
	}
	for _, target := range targets {
		s.sql.Write(" AND (", target.qualifier, target.table.Key[0].SQL, "<=>NULL OR ")
		s.matchKeys(target.qualifier, target.table, target.records)
		s.sql.Write(")")
	}
}

// strictWarnings are those that a strict sql_mode turns into errors in a write,
// with their SQLSTATEs.
var strictWarnings = map[uint64]string{
	1264: "22003", 1265: "01000", 1292: "22007", 1301: "HY000", 1365: "22012", 1366: "HY000", 1367: "22007",
	1411: "HY000", 1441: "22008", 1260: "HY000", 3020: "2201E",
}

// queueStrictness fails a query that stands in for part of a write wherever the
// write itself would have failed.
func (s *statement) queueStrictness() {
	if !s.conn.Session.Strict || s.Ignore || s.Verb == parser.Delete && s.conn.Session.Dialect.MariaDB {
		return
	}
	s.sql.Write("SHOW WARNINGS").Rows(func(row []sqldriver.Value) error {
		number := wire.Integer(row[1])
		if state, fails := strictWarnings[number]; fails && wire.Text(row[0]) == "Warning" {
			return &mysql.MySQLError{Number: uint16(number), SQLState: [5]byte([]byte(state)), Message: wire.Text(row[2])}
		}
		return nil
	})
}
