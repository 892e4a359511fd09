package commit

import (
	"bytes"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strings"
	stdsync "sync"
	"testing"
	"time"

	"github.com/go-sql-driver/mysql"
	"go.uber.org/goleak"

	"github.com/lockstep-sql/lockstep/image"
	"github.com/lockstep-sql/lockstep/internal/catalog"
	"github.com/lockstep-sql/lockstep/internal/testproxy"
	"github.com/lockstep-sql/lockstep/internal/testserver"
	"github.com/lockstep-sql/lockstep/sync"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

var (
	quick = pace{
		poll: 20 * time.Millisecond, grace: 200 * time.Millisecond, tidy: 10 * time.Millisecond,
		minSettle: 100 * time.Millisecond, maxBackoff: 40 * time.Millisecond, reconsider: 100 * time.Millisecond,
	}
	// errSink quotes a row, as a careless plugin's error would.
	errSink = errors.New("cannot index " + secret)
)

const secret = "hunter2"

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func eventually(t testing.TB, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !done(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("gave up waiting until " + what)
		}
	}
}

// mirror is a sink that takes every write, stale or not.
type mirror struct {
	mu      stdsync.Mutex
	rows    map[string]string
	batches []*sync.Batch
	// hook, if set, runs in place of apply.
	hook func(context.Context, *sync.Batch) error
}

func (m *mirror) Sync(ctx context.Context, batch *sync.Batch) error {
	m.mu.Lock()
	m.batches = append(m.batches, batch)
	hook := m.hook
	m.mu.Unlock()
	if hook != nil {
		return hook(ctx, batch)
	}
	return m.apply(batch)
}

func (m *mirror) apply(batch *sync.Batch) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.rows == nil {
		m.rows = map[string]string{}
	}
	for _, w := range batch.Writes() {
		if w.Delete {
			delete(m.rows, w.ID)
		} else {
			m.rows[w.ID] = image.Text(w.Row[1])
		}
	}
	return nil
}

func (m *mirror) setHook(hook func(context.Context, *sync.Batch) error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.hook = hook
}

// onCommit applies every batch, and then lets then decide on a Commit batch.
func (m *mirror) onCommit(then func(context.Context, *sync.Batch) error) {
	m.setHook(func(ctx context.Context, batch *sync.Batch) error {
		if err := m.apply(batch); batch.Cause != sync.Commit {
			return err
		}
		return then(ctx, batch)
	})
}

// String lists the rows as "id=value", sorted.
func (m *mirror) String() string {
	m.mu.Lock()
	defer m.mu.Unlock()
	var rows []string
	for _, id := range slices.Sorted(maps.Keys(m.rows)) {
		rows = append(rows, id+"="+m.rows[id])
	}
	return strings.Join(rows, " ")
}

func (m *mirror) seen() []*sync.Batch {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.Clone(m.batches)
}

func (m *mirror) causes() string {
	var causes []string
	for _, batch := range m.seen() {
		causes = append(causes, batch.Cause.String())
	}
	return strings.Join(causes, " ")
}

type logBuffer struct {
	mu   stdsync.Mutex
	text bytes.Buffer
}

func (b *logBuffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.Write(p)
}

func (b *logBuffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.String()
}

// world is a database with the table t, and a sink.
type world struct {
	*testserver.Database
	t     testing.TB
	sink  *mirror
	rules map[string]catalog.Rule
	pace  pace
	logs  logBuffer
	// direct keeps the processes' connections off their proxies.
	direct bool
}

func newWorld(t testing.TB) *world {
	t.Helper()
	if test, ok := t.(*testing.T); ok {
		test.Parallel()
	}
	return worldOn(t, testserver.MySQL(t))
}

func worldOn(t testing.TB, database *testserver.Database) *world {
	t.Helper()
	w := &world{Database: database, t: t, sink: &mirror{}, rules: map[string]catalog.Rule{"*": {}}, pace: quick}
	w.Exec(t, "CREATE TABLE t (id INT PRIMARY KEY, v VARCHAR(20))")
	t.Cleanup(func() {
		if logs := w.logs.String(); strings.Contains(logs, secret) {
			t.Errorf("a row's value was logged:\n%s", logs)
		} else if t.Failed() {
			t.Log(logs)
		}
	})
	return w
}

// process is one program that has the database open.
type process struct {
	*Coordinator
	w     *world
	proxy *testproxy.Proxy
}

func (w *world) start(opts Options) *process { return w.startWith(w.Config(), opts) }

func (w *world) startWith(config *mysql.Config, opts Options) *process {
	t := w.t
	t.Helper()
	proxy, err := testproxy.Listen(config.Addr, 0)
	must(t, err)
	if config.Logger = (&mysql.NopLogger{}); !w.direct {
		config.Addr = proxy.Addr()
	}
	connector, err := mysql.NewConnector(config)
	must(t, err)
	opts.DB = catalog.SidePool(connector)
	opts.Catalog, err = catalog.New(opts.DB, w.rules, catalog.Options{})
	must(t, err)
	opts.Logger = slog.New(slog.NewTextHandler(&w.logs, &slog.HandlerOptions{Level: slog.LevelDebug}))
	if opts.Plugin == nil {
		opts.Plugin = w.sink
	}
	c, err := newCoordinator(opts, w.pace)
	must(t, err)
	t.Cleanup(func() {
		err := c.Close()
		opts.Catalog.Close()
		must(t, errors.Join(err, opts.DB.Close(), proxy.Close()))
	})
	return &process{c, w, proxy}
}

func (p *process) table(name string) *catalog.Table {
	p.w.t.Helper()
	table, err := p.catalog.Load(p.w.t.Context(), catalog.Name{Schema: p.w.Name, Table: name})
	must(p.w.t, err)
	return table
}

// txn stands in for the driver's transaction.
type txn struct {
	*sql.Tx
	batch sync.Batch
}

func (x *txn) Exec(ctx context.Context, query string, args ...any) error {
	_, err := x.ExecContext(ctx, query, args...)
	return err
}

// insert adds rows of one value in a transaction that it leaves open.
func (p *process) insert(table, value string, ids ...any) *txn {
	t := p.w.t
	t.Helper()
	must(t, p.Ready(t.Context()))
	described := p.table(table).Image
	tx, err := p.db.Begin()
	must(t, err)
	t.Cleanup(func() { _ = tx.Rollback() })
	x := &txn{Tx: tx}
	for _, id := range ids {
		if n, ok := id.(int); ok {
			id = int64(n)
		}
		must(t, x.Exec(t.Context(), "INSERT INTO "+table+" VALUES (?,?)", id, value))
		x.batch.Changes = append(x.batch.Changes, image.Change{Table: described, After: image.Row{id, value}})
	}
	return x
}

func (p *process) commit(x *txn) error { return p.Commit(p.w.t.Context(), x, &x.batch) }

// crash leaves what a process leaves if it is killed after its Sync.
func (w *world) crash(opts Options, table string, ids ...any) {
	w.t.Helper()
	idle := w.pace
	w.pace.poll = time.Hour
	opts.Timeout = max(opts.Timeout, time.Millisecond)
	p := w.start(opts)
	w.pace = idle
	x := p.insert(table, "phantom", ids...)
	_, err := p.writeIntent(w.t.Context(), &x.batch, w.pace.grace)
	must(w.t, errors.Join(err, w.sink.apply(&x.batch), x.Rollback(), p.Close()))
}

// hasty has a short time-out, and so a prompt second repair. A mirror with no
// hook pays no heed to it.
var hasty = Options{Timeout: 30 * time.Millisecond}

func (w *world) count(from string) (n int) {
	w.t.Helper()
	must(w.t, w.Plain.QueryRow("SELECT COUNT(*) FROM "+from).Scan(&n))
	return n
}

func (w *world) waitForSink(want string) {
	w.t.Helper()
	eventually(w.t, fmt.Sprintf("the sink holds %q", want), func() bool { return w.sink.String() == want })
}

// settles waits until the journal is empty, and checks the sink.
func (w *world) settles(want string) {
	w.t.Helper()
	eventually(w.t, "the journal is empty", func() bool { return w.count("_lockstep_journal") == 0 })
	if got := w.sink.String(); got != want {
		w.t.Errorf("the sink holds %q, want %q (calls: %s)", got, want, w.sink.causes())
	}
}

func keysOf(ids ...int) []image.Key {
	keys := make([]image.Key, len(ids))
	for i, id := range ids {
		keys[i] = image.Key{int64(id)}
	}
	return keys
}

// hold locks rows in a transaction of the application's, and returns it.
func (w *world) hold(statement string) *sql.Tx {
	w.t.Helper()
	tx, err := w.Plain.Begin()
	must(w.t, err)
	w.t.Cleanup(func() { _ = tx.Rollback() })
	_, err = tx.Exec(statement)
	must(w.t, err)
	return tx
}

// isLocked reports whether a writer would have to wait for the row.
func (w *world) isLocked(id int) bool {
	_, err := w.Plain.Exec(fmt.Sprintf("SELECT * FROM t WHERE id=%d FOR UPDATE NOWAIT", id))
	return errors.Is(asBusy(err), errBusy)
}
