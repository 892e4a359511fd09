package commit

import (
	"context"
	sqldriver "database/sql/driver"
	"errors"
	"fmt"
	"io"
	"runtime"
	"strings"
	stdsync "sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-sql-driver/mysql"

	"github.com/lockstep-sql/lockstep/image"
	"github.com/lockstep-sql/lockstep/internal/catalog"
	"github.com/lockstep-sql/lockstep/internal/testproxy"
	"github.com/lockstep-sql/lockstep/internal/testserver"
	"github.com/lockstep-sql/lockstep/sync"
)

type refreshing struct {
	*mirror
	refresh func(context.Context, *sync.Batch) error
}

func (r refreshing) AfterCommit(ctx context.Context, batch *sync.Batch) error {
	return r.refresh(ctx, batch)
}

// outbox writes inside the transaction, and then returns err.
type outbox struct{ err error }

func (outbox) Sync(context.Context, *sync.Batch) error { return errors.New("Sync was called") }

func (o outbox) SyncTx(ctx context.Context, tx sync.Tx, batch *sync.Batch) error {
	return errors.Join(tx.Exec(ctx, "INSERT INTO outbox VALUES (?)", batch.Version), o.err)
}

func TestCommitSequence(t *testing.T) {
	w := newWorld(t)
	w.Exec(t, "CREATE TABLE outbox (version BIGINT PRIMARY KEY)")
	w.pace.grace = time.Hour // however slow the machine, nothing is taken for abandoned
	var steps []string
	note := func(step string) func(context.Context, *sync.Batch) error {
		return func(_ context.Context, batch *sync.Batch) error {
			steps = append(steps, fmt.Sprintf("%s: locked=%v rows=%d intents=%d",
				step, w.isLocked(1), w.count("t"), w.count(fmt.Sprint("_lockstep_journal WHERE id=", batch.Version/2))))
			return nil
		}
	}
	w.sink.onCommit(note("sync"))
	p := w.start(Options{Plugin: sync.FanOut(refreshing{w.sink, note("after")}, outbox{})})
	must(t, p.commit(p.insert("t", "a", 1)))
	if got := strings.Join(steps, "; "); got != "sync: locked=true rows=0 intents=1; after: locked=false rows=1 intents=1" {
		t.Error(got)
	}
	w.settles("1=a")
	if s := p.Stats(); w.count("outbox WHERE version=0") != 1 || s.Commits != 1 || s.SinkCalls != 1 || s.SinkTime <= 0 || s.Repairs != 0 {
		t.Errorf("stats %+v", s)
	}
}

func TestRefusalIsUndoneUnderTheLocks(t *testing.T) {
	for name, fail := range map[string]func() error{
		"error": func() error { return errSink },
		"panic": func() error { panic(errSink) },
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			w.pace.grace = time.Hour
			healthy, refreshed := &mirror{}, ""
			w.sink.setHook(func(_ context.Context, batch *sync.Batch) error {
				if !w.isLocked(1) {
					t.Errorf("%s ran without the row lock", batch.Cause)
				}
				if err := w.sink.apply(batch); batch.Cause != sync.Commit {
					return err
				}
				return fail()
			})
			p := w.start(Options{Plugin: sync.FanOut(w.sink, refreshing{healthy, func(_ context.Context, b *sync.Batch) error {
				refreshed += fmt.Sprint(b.Cause, " locked=", w.isLocked(1))
				return nil
			}})})
			err := p.commit(p.insert("t", secret, 1, 2))
			_, panicked := errors.AsType[*sync.PanicError](err)
			if !errors.Is(err, ErrRefused) || errors.Is(err, ErrOutcomeUnknown) || !panicked && !errors.Is(err, errSink) {
				t.Fatalf("got %v", err)
			}
			w.settles("")
			if w.sink.causes() != "commit undo" || healthy.causes() != "commit undo" || healthy.String() != "" || refreshed != "undo locked=false" {
				t.Fatalf("calls %q and %q, refreshed %q", w.sink.causes(), healthy.causes(), refreshed)
			}
			if b := w.sink.seen(); b[0].Version%2 != 0 || b[1].Version != b[0].Version+1 {
				t.Errorf("versions %d and %d", b[0].Version, b[1].Version)
			}
			if s := p.Stats(); w.count("t") != 0 || s.Refusals != 1 || s.Undos != 1 || s.UndoFailures != 0 || s.Commits != 0 {
				t.Errorf("stats %+v", s)
			}
		})
	}
}

func TestUnansweredRequestIsRepairedTwice(t *testing.T) {
	for name, c := range map[string]struct {
		fail func(ctx context.Context, cancel func()) error
		want error
	}{
		"time-out":  {func(ctx context.Context, _ func()) error { <-ctx.Done(); return errSink }, context.DeadlineExceeded},
		"cancelled": {func(_ context.Context, cancel func()) error { cancel(); return errSink }, context.Canceled},
		"reset":     {func(context.Context, func()) error { return io.ErrUnexpectedEOF }, io.ErrUnexpectedEOF},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			ctx, cancel := context.WithCancel(t.Context())
			defer cancel()
			var repairs atomic.Int32
			w.sink.setHook(func(ctx context.Context, batch *sync.Batch) error {
				if batch.Cause == sync.Commit {
					return c.fail(ctx, cancel)
				}
				if batch.Cause == sync.Undo && errors.Is(ctx.Err(), context.Canceled) {
					t.Error("undo ran on the cancelled context")
				}
				if err := w.sink.apply(batch); batch.Cause != sync.Repair || repairs.Add(1) > 1 {
					return err
				}
				return w.sink.apply(w.sink.seen()[0]) // it lands after the first repair
			})
			opts := Options{Timeout: 300 * time.Millisecond}
			p := w.start(opts)
			x := p.insert("t", secret, 1)
			if err := p.Commit(ctx, x, &x.batch); !errors.Is(err, ErrRefused) || !errors.Is(err, c.want) && !errors.Is(err, context.DeadlineExceeded) {
				t.Fatalf("got %v", err)
			}
			w.settles("")
			batches := w.sink.seen()
			if !strings.HasPrefix(w.sink.causes(), "commit undo repair repair") || batches[2].Version <= batches[1].Version {
				t.Errorf("calls %s", w.sink.causes())
			}
		})
	}
}

func TestLostConnection(t *testing.T) {
	for name, c := range map[string]struct {
		statement string
		action    testproxy.Action
		refusal   error
		want      error
		holds     string
	}{
		"before COMMIT": {"COMMIT", testproxy.CutBefore, nil, ErrOutcomeUnknown, ""},
		"after COMMIT":  {"COMMIT", testproxy.CutAfter, nil, ErrOutcomeUnknown, "1=a"},
		"at ROLLBACK":   {"ROLLBACK", testproxy.CutBefore, errSink, ErrRefused, ""},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			w.pace.grace = time.Hour // the writer itself must start the repair
			w.sink.onCommit(func(context.Context, *sync.Batch) error { return c.refusal })
			p := w.start(hasty)
			x := p.insert("t", "a", 1)
			p.proxy.CutOnce(c.statement, c.action)
			if err := p.commit(x); !errors.Is(err, c.want) || errors.Is(err, sqldriver.ErrBadConn) {
				t.Fatalf("got %v", err)
			}
			w.settles(c.holds)
			if s := p.Stats(); s.Repairs != 2 || s.UnknownOutcomes+s.Refusals != 1 {
				t.Errorf("stats %+v", s)
			}
		})
	}
}

// A process that was paused finds its locks lost and its intent long cleared.
func TestStaleWriteOfAPausedProcessIsRepaired(t *testing.T) {
	w := newWorld(t)
	paused, other := w.start(hasty), w.start(hasty)
	w.sink.setHook(func(_ context.Context, batch *sync.Batch) error {
		if batch.Cause == sync.Commit && batch.Changes[0].After[1] == "stale" {
			paused.proxy.CutAll()
			must(t, other.commit(other.insert("t", "fresh", 1)))
			w.settles("1=fresh")
		}
		return w.sink.apply(batch)
	})
	if err := paused.commit(paused.insert("t", "stale", 1)); !errors.Is(err, ErrOutcomeUnknown) {
		t.Fatalf("got %v", err)
	}
	w.waitForSink("1=fresh")
}

func TestOutageHeals(t *testing.T) {
	w := newWorld(t)
	w.sink.setHook(func(_ context.Context, batch *sync.Batch) error {
		if batch.Cause == sync.Commit {
			must(t, w.sink.apply(batch))
		}
		return errSink
	})
	p := w.start(hasty)
	for id := range 20 {
		if err := p.commit(p.insert("t", secret, id)); !errors.Is(err, ErrRefused) {
			t.Fatalf("got %v", err)
		}
	}
	eventually(t, "repair has failed often", func() bool {
		s := p.Stats()
		return s.RepairFailures > 30 && errors.Is(s.RepairError, errSink) && s.OpenIntents > 0 && s.OldestIntentAge > 0
	})
	if n := w.count("_lockstep_journal WHERE state='retry'"); n > 40 || p.Stats().UndoFailures != 20 {
		t.Errorf("%d intents for 20 keys, stats %+v", n, p.Stats())
	}
	if err := p.Drain(t.Context(), false); !errors.Is(err, errSink) {
		t.Errorf("Drain returned %v", err)
	}
	w.sink.setHook(nil)
	w.settles("")
	eventually(t, "the stats are clean", func() bool {
		s := p.Stats()
		return s.RepairError == nil && s.OpenIntents == 0 && s.OldestIntentAge == 0
	})
}

func TestFailedAfterCommitIsRepairedAndNoError(t *testing.T) {
	w := newWorld(t)
	p := w.start(Options{Timeout: hasty.Timeout, Plugin: refreshing{w.sink, func(_ context.Context, batch *sync.Batch) error {
		if batch.Cause == sync.Commit {
			panic(secret)
		}
		return nil
	}}})
	must(t, p.commit(p.insert("t", "a", 1)))
	w.settles("1=a")
	if s := p.Stats(); s.AfterCommitFailures != 1 || s.Repairs < 2 || s.Commits != 1 {
		t.Errorf("stats %+v", s)
	}
}

func TestPluginThatEndsItsGoroutineLeavesNothingOpen(t *testing.T) {
	w := newWorld(t)
	w.sink.onCommit(func(context.Context, *sync.Batch) error { runtime.Goexit(); return nil })
	p := w.start(hasty)
	x, done := p.insert("t", "a", 1), make(chan struct{})
	go func() { defer close(done); _ = p.commit(x) }()
	<-done
	w.settles("")
}

func TestNoIntentNoSync(t *testing.T) {
	w := newWorld(t)
	p := w.start(hasty)
	x := p.insert("t", "a", 1)
	w.Exec(t, "CREATE TRIGGER broken BEFORE INSERT ON _lockstep_journal FOR EACH ROW SIGNAL SQLSTATE '45000'")
	err := p.commit(x)
	if _, ok := errors.AsType[*mysql.MySQLError](err); !ok || errors.Is(err, ErrRefused) || errors.Is(err, ErrOutcomeUnknown) {
		t.Errorf("got %v", err)
	}
	if w.sink.causes() != "" || w.isLocked(1) || w.count("t") != 0 {
		t.Errorf("calls %q", w.sink.causes())
	}
}

func TestTxPlugins(t *testing.T) {
	w := newWorld(t)
	w.Exec(t, "CREATE TABLE outbox (version BIGINT PRIMARY KEY)")
	journals := "information_schema.TABLES WHERE TABLE_SCHEMA=DATABASE() AND TABLE_NAME='_lockstep_journal'"

	alone := w.start(Options{Plugin: outbox{}})
	must(t, alone.commit(alone.insert("t", "a", 1)))
	if w.count("outbox") != 1 || w.count(journals) != 0 || alone.Sink() != "" || !errors.Is(alone.RepairKeys(t.Context(), alone.table("t"), keysOf(1)), ErrNoMirror) {
		t.Error("a TxPlugin alone needs no journal")
	}

	w.Exec(t, "DELETE FROM outbox")
	failing := w.start(Options{Plugin: sync.FanOut(w.sink, outbox{errSink})})
	if err := failing.commit(failing.insert("t", "a", 2)); !errors.Is(err, ErrRefused) || w.sink.causes() != "" {
		t.Errorf("got %v after calls %q", err, w.sink.causes())
	}
	if w.count("outbox") != 0 || w.count("t") != 1 {
		t.Error("the transaction was not rolled back")
	}
}

func TestErrorsNeverAskForARetry(t *testing.T) {
	w := newWorld(t)
	server := &mysql.MySQLError{Number: 1290}
	w.sink.onCommit(func(context.Context, *sync.Batch) error { return errors.Join(sqldriver.ErrBadConn, server) })
	p := w.start(hasty)
	refused := p.commit(p.insert("t", "a", 1))

	w.sink.setHook(nil)
	x := p.insert("t", "a", 2)
	unknown := p.Commit(t.Context(), badCommit{x, errors.Join(sqldriver.ErrBadConn, server)}, &x.batch)

	for want, err := range map[error]error{ErrRefused: refused, ErrOutcomeUnknown: unknown} {
		if found, _ := errors.AsType[*mysql.MySQLError](err); !errors.Is(err, want) || errors.Is(err, sqldriver.ErrBadConn) || found != server {
			t.Errorf("want %v, got %v", want, err)
		}
	}
}

type badCommit struct {
	*txn
	err error
}

func (b badCommit) Commit() error { return errors.Join(b.Rollback(), b.err) }

type starting struct {
	*mirror
	start func(context.Context, sync.Source) error
}

func (s starting) Start(ctx context.Context, source sync.Source) error { return s.start(ctx, source) }

func TestEachPluginStartsOnce(t *testing.T) {
	w := newWorld(t)
	w.Exec(t, "CREATE TABLE keyless (n INT)")
	var starts [2]int
	p := w.start(Options{Plugin: sync.FanOut(
		starting{w.sink, func(ctx context.Context, source sync.Source) error {
			starts[0]++
			tables, err := source.Tables(ctx)
			if len(tables) != 1 || tables[0].Name != "t" || source.Schema != w.Name {
				t.Errorf("tables %v in %s", tables, source.Schema)
			}
			return err
		}},
		starting{&mirror{}, func(context.Context, sync.Source) error {
			if starts[1]++; starts[1] == 1 {
				return sqldriver.ErrBadConn
			}
			return nil
		}},
	)})
	if err := p.Ready(t.Context()); err == nil || errors.Is(err, sqldriver.ErrBadConn) {
		t.Errorf("got %v", err)
	}
	must(t, errors.Join(p.Ready(t.Context()), p.Ready(t.Context()), p.Start(t.Context())))
	if starts != [2]int{1, 2} {
		t.Errorf("starts %v", starts)
	}
}

func TestCloseWaitsForCommitsAndTidies(t *testing.T) {
	w := newWorld(t)
	w.pace.tidy, w.pace.grace = time.Hour, time.Hour
	p := w.start(Options{})
	first, second, closed := p.insert("t", "a", 1), p.insert("t", "a", 2), make(chan error, 1)
	w.sink.onCommit(func(context.Context, *sync.Batch) error {
		go func() { closed <- p.Close() }()
		<-p.lifetime.Done()
		if err := p.commit(second); !errors.Is(err, ErrClosed) || len(closed) > 0 {
			t.Errorf("a commit during Close returned %v", err)
		}
		return nil
	})
	must(t, errors.Join(p.commit(first), <-closed))
	if w.count("_lockstep_journal") != 0 || w.count("t") != 1 || w.isLocked(2) {
		t.Error("Close left something behind")
	}
}

func TestReaderNeedsNoJournalAndWriterIsToldWhatToGrant(t *testing.T) {
	w := newWorld(t)
	other := testserver.MySQL(t)
	other.Exec(t, "CREATE TABLE t (id INT PRIMARY KEY)")
	w.rules[other.Name+".t"] = catalog.Rule{}
	config := w.Config()
	config.User = testserver.Name()
	account := "`" + config.User + "`@`127.0.0.1`"
	w.Exec(t, "CREATE USER "+account, "GRANT SELECT ON "+w.Name+".t TO "+account, "GRANT SELECT ON "+other.Name+".t TO "+account)
	t.Cleanup(func() { w.Exec(t, "DROP USER "+account) })

	p := w.startWith(config, Options{})
	if _, err := p.poll(t.Context()); err != nil {
		t.Errorf("a reader's poll returned %v", err)
	}
	denied, ok := errors.AsType[*PrivilegeError](p.Ready(t.Context()))
	if !ok || !strings.Contains(denied.Error(), "GRANT SELECT, TRIGGER ON `"+other.Name+"`.* TO "+account) {
		t.Fatalf("got %v", p.Ready(t.Context()))
	}
	w.Exec(t, denied.Statements...)
	must(t, p.Ready(t.Context()))
}

type named struct {
	*mirror
	identity string
}

func (n named) Identity() string { return n.identity }

func TestIdentity(t *testing.T) {
	a, b, plain := named{identity: "a"}, named{identity: "b"}, &mirror{}
	for want, got := range map[string]string{
		"a":              Identity(a, "es"),
		"a + b":          Identity(sync.FanOut(b, outbox{}, a)),
		"*commit.mirror": Identity(plain),
		"a + mine":       Identity(sync.FanOut(outbox{}, plain, a), "outbox", "mine", "es"),
		"":               Identity(outbox{}),
	} {
		if got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

// freeTxn leaves only the coordinator's own work to be measured.
type freeTxn struct{ sync.Tx }

func (freeTxn) Commit() error   { return nil }
func (freeTxn) Rollback() error { return nil }

func BenchmarkCommit(b *testing.B) {
	w := newWorld(b)
	w.pace, w.direct = defaultPace, true
	p := w.start(Options{Plugin: sync.Func(func(context.Context, *sync.Batch) error { return nil })})
	table := p.table("t").Image
	for _, c := range []struct{ rows, clients int }{{1, 1}, {1, 32}, {10_000, 1}} {
		changes := make([]image.Change, c.rows)
		for i := range changes {
			changes[i] = image.Change{Table: table, Before: image.Row{int64(i), "a"}, After: image.Row{int64(i), "b"}}
		}
		b.Run(fmt.Sprintf("rows=%d/clients=%d", c.rows, c.clients), func(b *testing.B) {
			b.ReportAllocs()
			var left atomic.Int64
			var clients stdsync.WaitGroup
			left.Store(int64(b.N))
			for range c.clients {
				clients.Go(func() {
					var txn Txn = freeTxn{}
					batch := &sync.Batch{Changes: changes}
					for left.Add(-1) >= 0 {
						if err := p.Commit(context.Background(), txn, batch); err != nil {
							b.Error(err)
						}
					}
				})
			}
			clients.Wait()
		})
	}
}
