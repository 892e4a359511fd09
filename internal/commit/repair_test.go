package commit

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	stdsync "sync"
	"testing"
	"time"

	"github.com/lockstep-sql/lockstep/image"
	"github.com/lockstep-sql/lockstep/internal/catalog"
	"github.com/lockstep-sql/lockstep/sync"
)

func TestCrashIsRepairedByAnyNumberOfProcesses(t *testing.T) {
	w := newWorld(t)
	w.crash(hasty, "t", 1, 2)
	w.Exec(t, "INSERT INTO t VALUES (2,'real')")
	for range 4 {
		w.start(hasty)
	}
	w.settles("2=real")
	change := w.sink.seen()[0].Changes[0]
	if change.After != nil || change.Before[0] != int64(1) || change.Before[1] != nil {
		t.Errorf("an absent row came as %+v", change)
	}
}

func TestRepairSlowerThanTheGraceEnds(t *testing.T) {
	w := newWorld(t)
	w.crash(hasty, "t", 1)
	w.sink.setHook(func(_ context.Context, batch *sync.Batch) error {
		time.Sleep(w.pace.grace + 100*time.Millisecond)
		return w.sink.apply(batch)
	})
	for range 3 {
		w.start(Options{Timeout: 400 * time.Millisecond})
	}
	w.settles("")
}

func TestRepairDeletesTheOldSpellingAndFilteredRows(t *testing.T) {
	w := newWorld(t)
	w.rules = map[string]catalog.Rule{"people": {Where: "v <> 'hidden'"}}
	w.Exec(t, "CREATE TABLE people (id VARCHAR(9) COLLATE utf8mb4_general_ci PRIMARY KEY, v VARCHAR(20))")
	w.crash(hasty, "people", "Bob", "eve")
	w.Exec(t, "INSERT INTO people VALUES ('bob','real'), ('eve','hidden')")
	w.start(hasty)
	w.settles("bob=real")
}

func TestRepairKeepsARowThatMovedToAnotherShard(t *testing.T) {
	w := newWorld(t)
	w.rules = map[string]catalog.Rule{"t*": {Target: "all", BareKey: true}}
	w.Exec(t, "CREATE TABLE t2 LIKE t", "INSERT INTO t2 VALUES (1,'moved')")
	w.crash(hasty, "t", 1, 2)
	w.start(hasty)
	w.settles("1=moved")
}

func TestAnotherSinksIntentsAreLeftAlone(t *testing.T) {
	w := newWorld(t)
	w.crash(Options{Sink: "theirs"}, "t", 1)
	w.crash(Options{Sink: "ours"}, "t", 2)
	p := w.start(Options{Sink: "ours", Timeout: hasty.Timeout})
	must(t, p.Drain(t.Context(), true))
	intents, err := p.Intents(t.Context())
	must(t, err)
	intents = slices.DeleteFunc(intents, func(i Intent) bool { return i.Sink == "ours" }) // a repair's own, not yet tidied
	if w.sink.String() != "1=phantom" || len(intents) != 1 || intents[0].Keys != 1 || intents[0].Tables[0] != w.Name+".t" {
		t.Fatalf("sink %q, intents %+v", w.sink, intents)
	}
	must(t, p.Discard(t.Context(), intents[0].ID))
	w.settles("1=phantom")
}

func TestUnrepairableIntentIsParkedAndBlocksNoOther(t *testing.T) {
	for want, breakIt := range map[string]string{
		"no such table":    "DROP TABLE other",
		"has changed":      "ALTER TABLE other DROP PRIMARY KEY, ADD PRIMARY KEY (id, v)",
		"cannot be synced": "ALTER TABLE other DROP PRIMARY KEY",
		"malformed":        "UPDATE _lockstep_journal SET row_keys='?' WHERE row_keys LIKE '%other%'",
		"format 2":         "UPDATE _lockstep_journal SET format=2 WHERE row_keys LIKE '%other%'",
	} {
		t.Run(want, func(t *testing.T) {
			w := newWorld(t)
			w.Exec(t, "CREATE TABLE other LIKE t")
			w.pace.grace = time.Second
			w.crash(hasty, "other", 1)
			w.Exec(t, breakIt)
			w.crash(hasty, "t", 2)
			p := w.start(hasty)
			must(t, p.Drain(t.Context(), true))
			eventually(t, "only the parked intent is left", func() bool { s := p.Stats(); return s.ParkedIntents == 1 && s.OpenIntents == 0 })
			intents, err := p.Intents(t.Context())
			must(t, err)
			if w.sink.String() != "1=phantom" || len(intents) != 1 || intents[0].State != "parked" || !strings.Contains(intents[0].Reason, want) {
				t.Errorf("sink %q, intents %+v", w.sink, intents)
			}
		})
	}
}

func TestParkedIntentIsRepairedOnceItCanBe(t *testing.T) {
	for name, mend := range map[string]func(*world){
		"the table is back": func(w *world) { w.Exec(w.t, "RENAME TABLE away TO t") },
		"a process that syncs the table": func(w *world) {
			w.rules = map[string]catalog.Rule{"t": {}}
			w.pace.reconsider = time.Hour
			w.start(hasty)
		},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			w.crash(hasty, "t", 1)
			if name == "the table is back" {
				w.Exec(t, "RENAME TABLE t TO away")
			} else {
				w.rules = map[string]catalog.Rule{"unrelated": {}}
			}
			p := w.start(hasty)
			eventually(t, "it is parked and reported", func() bool {
				return p.Stats().ParkedIntents == 1 && strings.Contains(w.logs.String(), "parked")
			})
			mend(w)
			w.settles("")
		})
	}
}

func TestRowThatTheSinkRejectsBlocksNoOther(t *testing.T) {
	w := newWorld(t)
	w.crash(hasty, "t", 1, 2, 3, 4, 5, 6, 7, 8, 9)
	w.sink.setHook(func(_ context.Context, batch *sync.Batch) error {
		if slices.ContainsFunc(batch.Writes(), func(w sync.Write) bool { return w.ID == "4" }) {
			return errSink
		}
		return w.sink.apply(batch)
	})
	p := w.start(hasty)
	w.waitForSink("4=phantom")
	eventually(t, "one key is left", func() bool {
		intents, err := p.Intents(t.Context())
		must(t, err)
		return len(intents) == 1 && intents[0].Keys == 1 && intents[0].State == "retry" && intents[0].Attempts > 1 &&
			!strings.Contains(intents[0].Reason, secret)
	})
	w.sink.setHook(nil)
	w.settles("")
}

func TestLockedRowBlocksNoOtherAndIsNotTakenForDeleted(t *testing.T) {
	w := newWorld(t)
	w.crash(hasty, "t", 1, 2, 3)
	w.Exec(t, "INSERT INTO t VALUES (1,'real'), (2,'real'), (3,'real')")
	tx := w.hold("UPDATE t SET v='newer' WHERE id=2")
	w.start(hasty)
	w.waitForSink("1=real 2=phantom 3=real")
	eventually(t, "the wait has timed out", func() bool { return w.count("_lockstep_journal WHERE state='retry'") > 0 })
	must(t, tx.Commit())
	w.settles("1=real 2=newer 3=real")
}

func TestRepairLocksItsKeysAndNoOthers(t *testing.T) {
	w := newWorld(t)
	w.Exec(t, "INSERT INTO t VALUES (1,'a'), (2,'a'), (3,'a'), (9,'a')")
	w.sink.setHook(func(context.Context, *sync.Batch) error {
		if !w.isLocked(1) || !w.isLocked(3) || w.isLocked(9) {
			t.Errorf("locked: 1 %v, 3 %v, 9 %v", w.isLocked(1), w.isLocked(3), w.isLocked(9))
		}
		tx := w.hold("SET innodb_lock_wait_timeout=1")
		if _, err := tx.Exec("INSERT INTO t VALUES (5,'a')"); !errors.Is(asBusy(err), errBusy) {
			t.Errorf("inserting the absent key returned %v", err)
		}
		return tx.Rollback()
	})
	p := w.start(Options{})
	must(t, p.RepairKeys(t.Context(), p.table("t"), keysOf(1, 2, 3, 5)))
}

// Writers lock rows in one order, the opposite of the key's, so any deadlock
// would be of repair's making.
func TestRepairBesideWritersCausesNoDeadlockAndNoStaleWrite(t *testing.T) {
	w := newWorld(t)
	w.Exec(t, "INSERT INTO t VALUES (1,'0'), (2,'0'), (3,'0'), (4,'0'), (5,'0'), (6,'0')")
	p := w.start(Options{})
	table := p.table("t")
	must(t, p.RepairKeys(t.Context(), table, keysOf(1, 2, 3, 4, 5, 6)))

	ctx, stop := context.WithCancel(t.Context())
	var writers, repairers stdsync.WaitGroup
	for _, repair := range []func() error{
		func() error { return p.RepairKeys(t.Context(), table, keysOf(1, 2, 3, 4, 5, 6)) },
		func() error { _, _, err := p.RepairRange(t.Context(), table, Range{Limit: 10}); return err },
	} {
		repairers.Go(func() {
			for ctx.Err() == nil {
				if err := repair(); err != nil {
					t.Error(err)
					return
				}
			}
		})
	}
	for writer := range 3 {
		writers.Go(func() {
			for i := range 30 {
				x, value := &txn{Tx: w.hold("DO 0")}, fmt.Sprint(writer, "-", i)
				for _, id := range []int64{4 + rand.Int64N(3), 1 + rand.Int64N(3)} {
					if err := x.Exec(ctx, "UPDATE t SET v=? WHERE id=?", value, id); err != nil {
						t.Error(err)
					}
					x.batch.Changes = append(x.batch.Changes, image.Change{Table: table.Image, After: image.Row{id, value}})
				}
				if err := p.commit(x); err != nil {
					t.Error(err)
				}
			}
		})
	}
	writers.Wait()
	stop()
	repairers.Wait()

	var want string
	must(t, w.Plain.QueryRow("SELECT GROUP_CONCAT(id,'=',v ORDER BY id SEPARATOR ' ') FROM t").Scan(&want))
	if got := w.sink.String(); got != want {
		t.Errorf("the sink holds %q, want %q", got, want)
	}
}

func TestRepairRangePages(t *testing.T) {
	w := newWorld(t)
	w.Exec(t, "INSERT INTO t VALUES (1,'a'), (2,'b'), (3,'c'), (4,'d'), (5,'e')")
	p, other := w.start(Options{}), &mirror{}
	r := Range{After: keysOf(1)[0], UpTo: keysOf(4)[0], Limit: 2, To: other}
	var pages []int
	for {
		rows, last, err := p.RepairRange(t.Context(), p.table("t"), r)
		must(t, err)
		if pages, r.After = append(pages, rows), last; rows < r.Limit {
			break
		}
	}
	if !slices.Equal(pages, []int{2, 1}) || other.String() != "2=b 3=c 4=d" {
		t.Errorf("pages %v gave %q", pages, other)
	}
	w.settles("")

	stale := p.table("t")
	w.Exec(t, "ALTER TABLE t ADD extra INT")
	if _, _, err := p.RepairRange(t.Context(), stale, Range{Limit: 1}); !errors.Is(err, catalog.ErrStale) {
		t.Errorf("got %v", err)
	}
}

func TestInspectVisitsEachKeyOnceUnderItsLock(t *testing.T) {
	w := newWorld(t)
	w.Exec(t, "INSERT INTO t VALUES (1,'a'), (2,'a'), (3,'a')")
	p, tx := w.start(Options{}), w.hold("UPDATE t SET v='b' WHERE id=1")
	var visited []string
	must(t, p.Inspect(t.Context(), p.table("t"), keysOf(1, 2, 3, 4), func(_ context.Context, keys []image.Key, found []catalog.Found) error {
		for _, f := range found {
			visited = append(visited, fmt.Sprint(f.Row, w.isLocked(int(f.Row[0].(int64)))))
		}
		if keys[len(keys)-1][0] == int64(4) {
			return tx.Commit()
		}
		return nil
	}))
	if got := strings.Join(visited, ", "); got != "[2 a] true, [3 a] true, [1 b] true" {
		t.Error(got)
	}
}

func TestCloseInterruptsARepairAndLosesNothing(t *testing.T) {
	w := newWorld(t)
	w.crash(hasty, "t", 1)
	entered := make(chan struct{})
	w.sink.setHook(func(ctx context.Context, _ *sync.Batch) error { close(entered); <-ctx.Done(); return ctx.Err() })
	p := w.start(Options{Timeout: time.Hour})
	<-entered
	must(t, p.Close())
	w.sink.setHook(nil)
	w.start(hasty)
	w.waitForSink("")
}

// BenchmarkCrashToRepair times a crashed process's row until another has mended it.
func BenchmarkCrashToRepair(b *testing.B) {
	w := newWorld(b)
	w.pace = defaultPace
	w.start(Options{})
	for id := 0; b.Loop(); id++ {
		w.crash(Options{Timeout: DefaultTimeout}, "t", id)
		w.waitForSink("")
	}
}
