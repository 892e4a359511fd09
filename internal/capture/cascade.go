package capture

import (
	sqldriver "database/sql/driver"
	"slices"
	"strings"

	"github.com/lockstep-sql/lockstep/image"
	"github.com/lockstep-sql/lockstep/internal/catalog"
)

// ledger holds one entry for each row that a write may reach, by any path.
type ledger struct {
	entries []*entry
	byID    map[rowID]*entry
	// followed keeps a cycle of references from being walked twice.
	followed map[path]bool
}

type path struct {
	from      *entry
	reference string
	deleted   bool
}

// source is a row whose update passes into the columns of another.
type source struct {
	parent                 *entry
	parentColumns, columns []*catalog.Column
}

func newLedger() *ledger { return &ledger{byID: map[rowID]*entry{}, followed: map[path]bool{}} }

func (l *ledger) add(t *catalog.Table, record catalog.Record) *entry {
	id := idIn(t, record)
	if l.byID[id] == nil {
		l.byID[id] = &entry{table: t, before: record, expected: record}
		l.entries = append(l.entries, l.byID[id])
	}
	return l.byID[id]
}

func cascadesDeletes(references []*catalog.Reference) bool {
	return slices.ContainsFunc(references, func(r *catalog.Reference) bool { return r.OnDelete != catalog.Restrict })
}

// wave is rows of one table that are about to be deleted, or to have columns changed.
type wave struct {
	table   *catalog.Table
	rows    []*entry
	deleted bool
	// columns is nil where each row's after image tells what changes.
	columns []string
}

// readDependents locks and reads the rows that foreign keys will change when
// the parents are deleted or updated, at any depth, and adds them to the ledger.
func (s *statement) readDependents(l *ledger, parents []*entry, deleted bool) error {
	var waves []wave
	for t, rows := range byTable(parents) {
		waves = append(waves, wave{table: t, rows: rows, deleted: deleted})
	}
	for ; len(waves) > 0; waves = waves[1:] {
		references, err := s.catalog.References(s.ctx, waves[0].table.Name)
		if err != nil {
			return err
		}
		for _, reference := range references {
			next, err := s.follow(l, waves[0], reference)
			if err != nil {
				return err
			} else if len(next.rows) > 0 {
				waves = append(waves, next)
			}
		}
	}
	return nil
}

// follow reads the children that one reference reaches from a wave.
func (s *statement) follow(l *ledger, from wave, reference *catalog.Reference) (wave, error) {
	action := reference.OnUpdate
	if from.deleted {
		action = reference.OnDelete
	}
	if action == catalog.Restrict || from.columns != nil && !catalog.Overlap(from.columns, reference.ParentColumns) {
		return wave{}, nil
	}
	parentColumns, err := columnsOf(from.table, reference.ParentColumns)
	if err != nil {
		return wave{}, err
	}
	name := pathName(reference)
	var parents []*entry
	for _, e := range from.rows {
		way := path{e, name, from.deleted}
		if !l.followed[way] && refersTo(e, parentColumns) && (from.deleted || from.columns != nil || s.cascadesFrom(e, parentColumns)) {
			l.followed[way], parents = true, append(parents, e)
		}
	}
	if len(parents) == 0 {
		return wave{}, nil
	}
	child, err := s.keyed(reference.Child)
	if err != nil {
		return wave{}, err
	}
	columns, err := columnsOf(child, reference.Columns)
	if err != nil {
		return wave{}, err
	}

	next := wave{table: child, deleted: from.deleted && action == catalog.Cascade}
	if !next.deleted {
		next.columns = reference.Columns
	}
	// Only the server can say which parent a child belongs to, so a cascading
	// update asks for one parent at a time.
	links, size := !from.deleted && action == catalog.Cascade, catalog.MaxLookup
	if links {
		size = 1
	}
	for chunk := range slices.Chunk(parents, size) {
		records := make([]catalog.Record, len(chunk))
		for i, e := range chunk {
			records[i] = e.before
		}
		// A new child locks its parent in the referenced index alone. Holding that
		// entry keeps children out under READ COMMITTED too.
		if !slices.Equal(parentColumns, from.table.Key) {
			s.sql.Write(s.selects(), "COUNT(*) FROM ", from.table.UsingColumns(reference.ParentColumns), " WHERE ")
			s.match("", parentColumns, parentColumns, records)
			s.sql.Write(forUpdate).Rows(func([]sqldriver.Value) error { return nil })
		}
		s.sql.Write(s.selects(), child.SelectList, " FROM ", child.UsingColumns(reference.Columns), " WHERE ")
		s.match("", columns, parentColumns, records)
		s.sql.Write(forUpdate).Rows(func(row []sqldriver.Value) error {
			record, err := catalog.Decode(&s.decoder, child, row, nil)
			if err != nil {
				return err
			}
			e := l.add(child, record)
			if e.doomed = e.doomed || next.deleted; links {
				e.sources = append(e.sources, source{chunk[0], parentColumns, columns})
			}
			next.rows = append(next.rows, e)
			return s.charge()
		})
	}
	err = s.flush()
	return next, err
}

func columnsOf(t *catalog.Table, names []string) ([]*catalog.Column, error) {
	columns := make([]*catalog.Column, len(names))
	for i, name := range names {
		if columns[i] = t.Column(name); columns[i] == nil || columns[i].Slot < 0 {
			return nil, Refuse("the foreign keys of %s changed while it ran; send it again", t.Name)
		}
	}
	return columns, nil
}

// refersTo reports whether a child could refer to the row by these columns.
func refersTo(e *entry, columns []*catalog.Column) bool {
	return !slices.ContainsFunc(columns, func(c *catalog.Column) bool { return e.before[c.Slot] == nil })
}

// cascadesWhenSkipped reports whether a row that IGNORE skips can still change
// its children. MySQL 9.6 cascades first, and does not take that back.
func (s *statement) cascadesWhenSkipped() bool {
	dialect := s.conn.Session.Dialect
	return s.Ignore && !dialect.MariaDB && dialect.Version >= 9_06_00
}

// cascadesFrom reports whether a row's update may have passed on through these columns.
func (s *statement) cascadesFrom(e *entry, columns []*catalog.Column) bool {
	return slices.ContainsFunc(columns, func(c *catalog.Column) bool {
		return !image.Equal(e.before[c.Slot], e.after[c.Slot]) || s.cascadesWhenSkipped() && s.assigns(c.Name)
	})
}

// An update's cascades are known only once it has run, and by then the children
// have changed. So an update that turns out to change referenced columns is made
// again, with the children of those rows read first.

// readDependentsOfUpdates returns nil unless an earlier attempt found cascades.
func (s *statement) readDependentsOfUpdates() (*ledger, error) {
	if len(s.parents) == 0 {
		return nil, nil
	}
	l := newLedger()
	for stale, group := range byTable(s.parents) {
		t, err := s.keyed(stale.Name)
		if err != nil {
			return nil, err
		} else if t != stale {
			s.parents = nil
			return nil, errAgain
		}
		keys := make([]catalog.Record, len(group))
		for i, e := range group {
			keys[i] = e.before
		}
		locked := s.queueByKey(t, keys)
		if err := s.flush(); err != nil {
			return nil, err
		}
		for _, e := range group {
			if record := locked.find(e.before); record != nil {
				l.add(t, record).after = e.after
			}
		}
	}
	s.parents = slices.Clone(l.entries)
	return l, s.readDependents(l, s.parents, false)
}

const maxCascadeTries = 3

// followUpdates captures what foreign keys did after the attempt's updates.
func (s *statement) followUpdates(l *ledger) error {
	cascading, covered, err := s.cascadingUpdates(l)
	switch {
	case err != nil:
		return err
	// Another writer can change the rows between two attempts, but seldom twice.
	case !covered && s.cascadeTries == maxCascadeTries:
		return Refuse("it changes referenced keys of rows that differ from run to run, and foreign keys cascade from them; choose the rows by key")
	case !covered:
		s.parents, s.cascadeTries = cascading, s.cascadeTries+1
		return errAgain
	case l == nil:
		return nil
	}
	for _, e := range s.parents {
		e.after = e.before
	}
	for _, e := range cascading {
		l.byID[idIn(e.table, e.before)].after = e.after
	}
	dependents := l.entries[len(s.parents):]
	for _, e := range s.updated {
		if known := l.byID[idIn(e.table, e.before)]; known != nil && known.after == nil {
			return Refuse("it updates rows of %s that its own cascades change too; update one table at a time", e.table.Name)
		}
	}
	if s.conn.Session.ForeignKeyChecks {
		for _, e := range dependents {
			e.predict()
		}
	}
	// The parents' after images already tell which updates IGNORE skipped.
	if err := s.readBack(dependents, false); err != nil {
		return err
	}
	s.emitAll(dependents)
	return nil
}

// cascadingUpdates returns the updates that changed referenced columns, and
// whether the ledger holds the children of them all.
func (s *statement) cascadingUpdates(l *ledger) (cascading []*entry, covered bool, err error) {
	covered = true
	for t, rows := range byTable(s.updated) {
		references, err := s.catalog.References(s.ctx, t.Name)
		if err != nil {
			return nil, false, err
		}
		for _, reference := range references {
			if reference.OnUpdate == catalog.Restrict {
				continue
			}
			columns, err := columnsOf(t, reference.ParentColumns)
			if err != nil {
				return nil, false, err
			}
			for _, e := range rows {
				if refersTo(e, columns) && s.cascadesFrom(e, columns) {
					cascading = append(cascading, e)
					covered = covered && l != nil && l.followed[path{l.byID[idIn(t, e.before)], pathName(reference), false}]
				}
			}
		}
	}
	return cascading, covered, nil
}

func pathName(r *catalog.Reference) string { return r.Child.SQL() + strings.Join(r.Columns, "\x00") }

// predict returns the row as the cascades leave its referring columns.
func (e *entry) predict() catalog.Record {
	if e.after != nil {
		return e.after
	}
	sources := e.sources
	if e.sources = nil; len(sources) > 0 {
		e.expected = slices.Clone(e.before)
	}
	for _, from := range sources {
		parent := from.parent.predict()
		for i, c := range from.columns {
			if slot := from.parentColumns[i].Slot; !image.Equal(parent[slot], from.parent.before[slot]) {
				e.expected[c.Slot] = parent[slot]
			}
		}
	}
	return e.expected
}
