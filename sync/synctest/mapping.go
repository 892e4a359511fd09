package synctest

import (
	"slices"

	"github.com/lockstep-sql/lockstep/image"
	"github.com/lockstep-sql/lockstep/sync"
)

// testRename also has a key that is neither the first column nor in column order.
func testRename(t suite) {
	table := newTable(0,
		image.Column{Name: "status", Field: "state", Kind: image.KindString, SQLType: "varchar(10)"},
		image.Column{Name: "line", Kind: image.KindInt, SQLType: "int"},
		image.Column{Name: "Order_ID", Field: "order", Kind: image.KindInt, SQLType: "bigint"},
		image.Column{Name: "größe", Kind: image.KindInt, SQLType: "bigint", Nullable: true, Generated: true})
	table.Key, table.Target = []int{2, 1}, table.Name+"_target"
	s := t.open(table)
	a, b := image.Row{"paid", int64(1), int64(2), int64(3)}, image.Row{"sent", int64(2), int64(1), nil}
	s.commit(each(insert, table, a, b)...)
	s.holdsOnly(table, a, b)
	s.commit(remove(table, a))
	s.lacks(table, a)
	s.holdsOnly(table, b)
}

// testSchemaChange adds a column that Open was not told of, and drops it again.
func testSchemaChange(t suite) {
	narrow := notes()
	wide := *narrow
	wide.Columns = append(slices.Clone(narrow.Columns), image.Column{Name: "added", Kind: image.KindInt, SQLType: "int", Nullable: true})
	s := t.open(narrow)
	s.commit(each(insert, narrow, note(1, "a"), note(2, "b"))...)
	s.commit(update(&wide, append(note(1, "a"), nil), append(note(1, "a"), int64(5))))
	s.holdsOnly(&wide, append(note(1, "a"), int64(5)), append(note(2, "b"), nil))

	if _, scans := s.plugin.(sync.Scanner); scans {
		if extra := s.fetch(narrow, []image.Row{note(1, nil)})[0].Extra; len(extra) != 1 {
			s.Errorf("Document.Extra is %q, and should name the one dropped field", extra)
		}
	}
	s.send(s.batch(sync.Repair, each(insert, narrow, note(1, "a"), note(2, "b"))...))
	s.holdsOnly(narrow, note(1, "a"), note(2, "b"))
}

func testSeveralTargets(t suite) { keepsApart(t, notes(), notes()) }

// testSharedTarget has one table's name and id prefix lead the other's.
func testSharedTarget(t suite) {
	a, b := shards()
	a.IDPrefix, b.IDPrefix = a.Name, b.Name
	keepsApart(t, a, b)
}

func shards() (a, b *image.Table) {
	a, b = notes(), notes()
	a.Target, b.Target = a.Name, a.Name
	a.Name, b.Name = a.Target+"_1", a.Target+"_10"
	return a, b
}

func keepsApart(t suite, a, b *image.Table) {
	s := t.open(a, b)
	s.commit(insert(a, note(1, "a")), insert(b, note(1, "b")), insert(a, note(2, "a")), insert(b, note(3, "b")))
	s.holdsOnly(a, note(1, "a"), note(2, "a"))
	s.holdsOnly(b, note(1, "b"), note(3, "b"))
	s.commit(remove(a, note(1, "a")))
	s.lacks(a, note(1, nil), note(3, nil))
	s.holdsOnly(b, note(1, "b"), note(3, "b"))
}

// testSharedBareKeys moves a row between two shards whose keys are unique across both.
func testSharedBareKeys(t suite) {
	a, b := shards()
	s := t.open(a, b)
	s.commit(insert(a, note(1, "a")), insert(a, note(2, "a")), insert(b, note(3, "b")))
	s.commit(insert(b, note(1, "moved")), remove(a, note(1, "a")))
	s.holdsOnly(a, note(2, "a"))
	s.holdsOnly(b, note(1, "moved"), note(3, "b"))
}
