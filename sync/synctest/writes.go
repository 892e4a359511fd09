package synctest

import (
	"context"
	"fmt"
	"strconv"
	stdsync "sync"

	"github.com/lockstep-sql/lockstep/image"
	"github.com/lockstep-sql/lockstep/sync"
)

func testPut(t suite) {
	table := notes()
	s := t.open(table)
	s.commit(each(insert, table, note(1, "a"), note(2, "b"))...)
	s.holdsOnly(table, note(1, "a"), note(2, "b"))

	s.commit(update(table, note(1, "a"), note(1, "c")), update(table, note(1, "c"), note(1, "d")))
	s.holdsOnly(table, note(1, "d"), note(2, "b"))

	s.commit(update(table, note(2, "b"), note(2, nil)))
	s.holdsOnly(table, note(1, "d"), note(2, nil))

	// The row is older than the sink, which has not been backfilled.
	s.commit(update(table, note(3, "unseen"), note(3, "e")))
	s.holdsOnly(table, note(1, "d"), note(2, nil), note(3, "e"))
}

func testDelete(t suite) {
	table := notes()
	s := t.open(table)
	s.commit(remove(table, note(9, "before any put")))
	s.commit(insert(table, note(8, "brief")), remove(table, note(8, "brief")))
	s.commit(each(insert, table, note(1, "a"), note(2, "b"))...)
	s.commit(each(remove, table, note(1, "a"), note(3, "unseen"))...)
	s.lacks(table, note(1, nil), note(3, nil), note(8, nil), note(9, nil))
	s.holdsOnly(table, note(2, "b"))

	s.commit(insert(table, note(1, "again")), remove(table, note(2, "b")), insert(table, note(2, "replaced")))
	s.holdsOnly(table, note(1, "again"), note(2, "replaced"))
}

func testKeyChange(t suite) {
	table := notes()
	s := t.open(table)
	s.commit(each(insert, table, note(1, "a"), note(2, "b"))...)

	// Key 2 is both left and taken.
	s.commit(update(table, note(2, "b"), note(3, "b")), update(table, note(1, "a"), note(2, "a")))
	s.lacks(table, note(1, nil))
	s.holdsOnly(table, note(2, "a"), note(3, "b"))

	s.commit(
		update(table, note(2, "a"), note(4, "a")),
		update(table, note(3, "b"), note(2, "b")),
		update(table, note(4, "a"), note(3, "a")))
	s.lacks(table, note(4, nil))
	s.holdsOnly(table, note(2, "b"), note(3, "a"))
}

// mixedBatch fills a table and returns an unsent batch with a change of every
// sort, and the table's rows before and after it.
func mixedBatch(s *sink, table *image.Table) (batch *sync.Batch, before, after []image.Row) {
	s.Helper()
	before = []image.Row{note(1, "a"), note(2, "b"), note(3, "c")}
	s.commit(each(insert, table, before...)...)
	batch = s.batch(sync.Commit,
		update(table, note(1, "a"), note(1, "changed")),
		remove(table, note(2, "b")),
		update(table, note(3, "c"), note(4, "c")),
		insert(table, note(5, "new")))
	return batch, before, []image.Row{note(1, "changed"), note(4, "c"), note(5, "new")}
}

func testRepeat(t suite) {
	table := notes()
	s := t.open(table)
	batch, _, after := mixedBatch(s, table)
	for range 3 {
		s.send(batch)
		s.lacks(table, note(2, nil), note(3, nil))
		s.holdsOnly(table, after...)
	}
}

func testUndo(t suite) {
	for applied, name := range []string{0: "none", 1: "half", 2: "all"} {
		t.run(name, func(t suite) {
			table := notes()
			s := t.open(table)
			batch, before, _ := mixedBatch(s, table)
			if part := batch.Changes[:len(batch.Changes)*applied/2]; len(part) > 0 {
				s.send(&sync.Batch{Changes: part, Version: batch.Version})
			}
			for range 2 {
				s.send(batch.Inverse())
				s.lacks(table, note(4, nil), note(5, nil))
				s.holdsOnly(table, before...)
			}
		})
	}
}

func testRepair(t suite) {
	table := notes()
	s := t.open(table)
	s.commit(each(insert, table, note(1, "wrong"), note(2, "right"), note(3, "phantom"))...)
	truth := []image.Row{note(1, nil), note(2, "right"), note(4, "missing")}
	gone := []image.Row{note(3, nil), note(5, nil)}
	changes := append(each(insert, table, truth...), each(remove, table, gone...)...)
	for range 2 {
		s.send(s.batch(sync.Repair, changes...))
		s.lacks(table, gone...)
		s.holdsOnly(table, truth...)
	}
}

// testLargeBatch goes past the page sizes that sinks commonly have.
func testLargeBatch(t suite) {
	table := notes()
	s := t.open(table)
	rows := make([]image.Row, 12_000)
	for i := range rows {
		rows[i] = note(i, "row "+strconv.Itoa(i))
	}
	s.commit(each(insert, table, rows...)...)
	s.holdsOnly(table, rows...)
	s.commit(each(remove, table, rows[10:]...)...)
	s.lacks(table, rows[len(rows)-10:]...)
	s.holdsOnly(table, rows[:10]...)
}

// testConcurrency starts on a target that may not exist yet. Each writer has a
// row of its own, and they share one more under a lock, as they would in MySQL.
func testConcurrency(t suite) {
	const writers, rounds = 8, 10
	table := notes()
	s := t.open(table)
	var (
		rowLock stdsync.Mutex
		shared  image.Row
		own     [writers]image.Row
		wg      stdsync.WaitGroup
	)
	write := func(row *image.Row, next image.Row, undo bool) {
		batch := s.batch(sync.Commit, update(table, *row, next))
		err := s.deliver(batch)
		if err == nil && undo {
			err = s.deliver(batch.Inverse())
		} else {
			*row = next
		}
		if err != nil {
			s.Error(err)
		}
	}
	for writer := range writers {
		wg.Go(func() {
			for round := range rounds {
				text := fmt.Sprintf("writer %d, round %d", writer, round)
				write(&own[writer], note(writer, text), round%3 == 0)
				if round%5 == 0 {
					rowLock.Lock()
					write(&shared, note(writers, text), false)
					rowLock.Unlock()
				}
			}
		})
	}
	wg.Wait()
	s.holdsOnly(table, append(own[:], shared)...)
}

// testEndedContext allows a refusal or a write, but not success without one.
func testEndedContext(t suite) {
	table := notes()
	s := t.open(table)
	ended, cancel := context.WithCancel(s.Context())
	cancel()
	batch := s.batch(sync.Commit, insert(table, note(1, "a")))
	if s.plugin.Sync(ended, batch) == nil {
		s.holds(table, note(1, "a"))
	}
	s.commit(insert(table, note(2, "b")))
	s.holds(table, note(2, "b"))
}

func testStaleWrites(t suite) {
	if t.harness.Fencing < FenceDocuments {
		t.Skip("Harness.Fencing is FenceNothing")
	}
	table := notes()
	s := t.open(table)
	late := s.batch(sync.Commit, insert(table, note(1, "stale")), remove(table, note(2, "b")), insert(table, note(3, "only here")))
	s.commit(each(insert, table, note(1, "a"), note(2, "b"))...)
	s.send(late)
	s.holdsOnly(table, note(1, "a"), note(2, "b"), note(3, "only here"))

	timedOut := s.batch(sync.Commit, update(table, note(1, "a"), note(1, "rolled back")))
	s.send(timedOut.Inverse())
	s.send(timedOut)
	s.holds(table, note(1, "a"))
}

func testStaleAfterDelete(t suite) {
	if t.harness.Fencing < FenceDeletes {
		t.Skip("Harness.Fencing is not FenceDeletes")
	}
	table := notes()
	s := t.open(table)
	s.commit(insert(table, note(1, "a")))
	late := s.batch(sync.Repair, each(insert, table, note(1, "a"), note(2, "never arrived"))...)
	s.commit(each(remove, table, note(1, "a"), note(2, "never arrived"))...)
	s.send(late)
	s.lacks(table, note(1, nil), note(2, nil))
	s.holdsOnly(table)

	s.commit(insert(table, note(1, "again")))
	s.holdsOnly(table, note(1, "again"))
}
