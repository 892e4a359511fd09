package synctest

import (
	"errors"

	"github.com/lockstep-sql/lockstep/image"
	"github.com/lockstep-sql/lockstep/sync"
)

// as returns the plugin as an optional interface, or skips the test.
func as[T any](s *sink) T {
	optional, ok := s.plugin.(T)
	if !ok {
		s.Skipf("%T does not implement this optional interface", s.plugin)
	}
	return optional
}

func testScan(t suite) {
	table := notes()
	s := t.open(table)
	scanner := as[sync.Scanner](s)
	s.lacks(table, note(1, nil))
	s.holdsOnly(table)

	s.must("Sync", s.plugin.Sync(s.Context(), s.batch(sync.Commit, each(insert, table, note(1, "a"), note(2, "b"))...)))
	documents := s.fetch(table, []image.Row{note(2, nil), note(7, nil), note(1, nil)})
	s.same(table, note(2, "b"), documents[0])
	s.same(table, note(1, "a"), documents[2])
	if documents[1].Row != nil {
		s.Errorf("Fetch of an absent key returned %s", show(documents[1].Row))
	}

	// Verify mends documents from inside visit.
	stop := errors.New("stop")
	err := scanner.Scan(s.Context(), table, func([]sync.Document) error {
		s.commit(update(table, note(1, "a"), note(1, "mended")))
		s.holds(table, note(1, "mended"))
		return stop
	})
	if !errors.Is(err, stop) {
		s.Errorf("Scan returned %v, and should return the error of visit", err)
	}
}

func testRemove(t suite) {
	table := notes()
	s := t.open(table)
	remover := as[sync.Remover](s)
	s.commit(each(insert, table, note(1, "a"), note(2, "b"))...)
	s.must("Remove", remover.Remove(s.Context(), table, []string{table.ID(note(1, nil)), table.ID(note(9, nil))}))
	s.lacks(table, note(1, nil))
	s.commit(insert(table, note(3, "c")))
	s.holdsOnly(table, note(2, "b"), note(3, "c"))
}

func testIdentity(t suite) {
	table := notes()
	s := t.open(table)
	identifier := as[sync.Identifier](s)
	identity := identifier.Identity()
	s.commit(insert(table, note(1, "a")))
	if now := identifier.Identity(); identity == "" || now != identity {
		s.Errorf("Identity was %q and is now %q; it should be constant and not empty", identity, now)
	}
}
