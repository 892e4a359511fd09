package driver_test

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	stdsync "sync"
	"testing"

	"github.com/go-sql-driver/mysql"

	"github.com/lockstep-sql/lockstep/driver"
	"github.com/lockstep-sql/lockstep/image"
	"github.com/lockstep-sql/lockstep/internal/catalog"
	"github.com/lockstep-sql/lockstep/internal/testserver"
	"github.com/lockstep-sql/lockstep/sync"
)

// recorder is a sink that keeps every batch, and fails on demand.
type recorder struct {
	mu      stdsync.Mutex
	changes []image.Change
	batches []*sync.Batch
	fail    error
}

func (r *recorder) Sync(_ context.Context, batch *sync.Batch) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.batches = append(r.batches, batch); batch.Cause != sync.Commit {
		return nil
	}
	if r.fail == nil {
		r.changes = append(r.changes, batch.Changes...)
	}
	return r.fail
}

// take returns the changes since the last call.
func (r *recorder) take() []image.Change {
	r.mu.Lock()
	defer r.mu.Unlock()
	changes := r.changes
	r.changes = nil
	return changes
}

func (r *recorder) batchesOf(cause sync.Cause) []*sync.Batch {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(r.batches), func(b *sync.Batch) bool { return b.Cause != cause })
}

func (r *recorder) failWith(err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.fail = err
}

// describe prints changes as "table [before]>[after]".
func describe(changes []image.Change) string {
	var lines []string
	for _, c := range changes {
		lines = append(lines, fmt.Sprintf("%s %v>%v", c.Table.Name, c.Before, c.After))
	}
	return strings.Join(lines, "; ")
}

// world is a database behind lockstep. Tables whose names start with "u_" are not synced.
type world struct {
	*testserver.Database
	t     *testing.T
	db    *sql.DB
	sink  *recorder
	rules map[string]driver.Rule
}

// mode is a way of connecting.
type mode struct {
	name    string
	set     func(*mysql.Config)
	wrapped bool
}

var (
	plainMode = mode{name: "default"}
	modes     = []mode{
		plainMode,
		{name: "interpolate+foundRows", set: func(c *mysql.Config) { c.InterpolateParams, c.ClientFoundRows, c.ParseTime = true, true, true }},
		{name: "wrapped", wrapped: true},
	}
)

func (m mode) config(database *testserver.Database) *mysql.Config {
	config := database.Config()
	if m.set != nil {
		m.set(config)
	}
	return config
}

func syncedByDefault() map[string]driver.Rule {
	rules := map[string]driver.Rule{}
	for _, first := range "abcdefghijklmnopqrstvwxyz" {
		rules[string(first)+"*"] = driver.Rule{}
	}
	return rules
}

func newWorld(t *testing.T, m mode, config driver.Config, schema ...string) *world {
	t.Helper()
	if config.Tables == nil {
		config.Tables = syncedByDefault()
	}
	w := &world{Database: testserver.MySQL(t), t: t, sink: new(recorder), rules: config.Tables}
	w.Exec(t, schema...)
	connector, err := driver.NewConnector(m.config(w.Database), w.sink, config)
	if m.wrapped && err == nil {
		_ = connector.Close()
		inner, _ := mysql.NewConnector(m.config(w.Database))
		connector, err = driver.WrapConnector(inner, w.sink, config)
	}
	if err != nil {
		t.Fatal(err)
	}
	w.db = sql.OpenDB(connector)
	t.Cleanup(func() { _ = w.db.Close() })
	return w
}

type execer interface {
	ExecContext(context.Context, string, ...any) (sql.Result, error)
}

func (w *world) must(on execer, statement string, args ...any) sql.Result {
	w.t.Helper()
	result, err := on.ExecContext(context.Background(), statement, args...)
	if err != nil {
		w.t.Fatalf("%.200s: %v", statement, err)
	}
	return result
}

func (w *world) begin(options ...*sql.TxOptions) *sql.Tx {
	w.t.Helper()
	tx, err := w.db.BeginTx(context.Background(), append(options, nil)[0])
	if err != nil {
		w.t.Fatal(err)
	}
	w.t.Cleanup(func() { _ = tx.Rollback() })
	return tx
}

func (w *world) commit(tx *sql.Tx) {
	w.t.Helper()
	if err := tx.Commit(); err != nil {
		w.t.Fatal(err)
	}
}

func connOf(t *testing.T, db *sql.DB) *sql.Conn {
	t.Helper()
	conn, err := db.Conn(context.Background())
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = conn.Close() })
	return conn
}

func (w *world) expect(want string) {
	w.t.Helper()
	if got := describe(w.sink.take()); got != want {
		w.t.Fatalf("the sink got\n  %s\nwant\n  %s", got, want)
	}
}

// snapshot is the committed rows of the synced tables, by table and id.
type snapshot map[string]image.Row

func idOf(t *image.Table, row image.Row) string { return t.Name + "/" + t.ID(row) }

func (w *world) snapshot() snapshot {
	w.t.Helper()
	connector, _ := driver.ConnectorOf(w.db)
	tables, err := catalog.New(connector.DB(), w.rules, catalog.Options{})
	if err != nil {
		w.t.Fatal(err)
	}
	defer tables.Close()
	ctx := context.Background()
	names, err := tables.Synced(ctx)
	if err != nil {
		w.t.Fatal(err)
	}
	rows := snapshot{}
	for _, name := range names {
		table, err := tables.Load(ctx, name)
		if errors.Is(err, catalog.ErrUnusable) {
			continue
		} else if err != nil {
			w.t.Fatal(err)
		}
		found, err := table.Range(ctx, connector.DB(), nil, nil, 1<<30, catalog.NoLock)
		if err != nil {
			w.t.Fatal(err)
		}
		for _, f := range found {
			if !f.Filtered {
				rows[idOf(table.Image, f.Row)] = f.Row
			}
		}
	}
	return rows
}

func sameRow(a, b image.Row) bool { return slices.EqualFunc(a, b, image.Equal) }

// checkReplay applies the sink's changes one by one to an earlier snapshot.
// Each must start from the row that is there, and the result must be MySQL's.
func (w *world) checkReplay(rows snapshot) {
	w.t.Helper()
	changes := w.sink.take()
	for _, c := range changes {
		if sameRow(c.Before, c.After) {
			w.t.Fatalf("a change changes nothing: %s", describe([]image.Change{c}))
		}
		if c.Before != nil {
			if id := idOf(c.Table, c.Before); sameRow(rows[id], c.Before) {
				delete(rows, id)
			} else {
				w.t.Fatalf("before image %v, but the row was %v, in %.2000s", c.Before, rows[id], describe(changes))
			}
		}
		if c.After != nil {
			if id := idOf(c.Table, c.After); rows[id] == nil {
				rows[id] = c.After
			} else {
				w.t.Fatalf("after image %v lands on %v, in %.2000s", c.After, rows[id], describe(changes))
			}
		}
	}
	if now := w.snapshot(); !maps.EqualFunc(rows, now, sameRow) {
		w.t.Fatalf("the changes lead to\n  %.2000s\nbut MySQL holds\n  %.2000s\nchanges: %.2000s", fmt.Sprint(rows), fmt.Sprint(now), describe(changes))
	}
}

// step is a statement with arguments. A bare string is one without.
type step struct {
	sql  string
	args []any
	// refused marks one that lockstep must refuse, and the twin never sees.
	refused bool
	// only names the one server that has the syntax.
	only string
}

func with(sql string, args ...any) step { return step{sql: sql, args: args} }
func refused(sql string) step           { return step{sql: sql, refused: true} }
func onMySQL(sql string) step           { return step{sql: sql, only: "MySQL"} }
func onMariaDB(sql string) step         { return step{sql: sql, only: "MariaDB"} }

// scenario is run through lockstep, and through the plain driver on a twin database.
type scenario struct {
	name   string
	schema []string
	steps  []any
	rules  map[string]driver.Rule
	// random marks one whose outcome differs from run to run, so it has no twin.
	random bool
	only   string
	// dsn changes the settings of both connections.
	dsn func(*mysql.Config)
}

// outcome runs a statement and prints all that the application can see of it.
func outcome(conn *sql.Conn, s step, database string) string {
	ctx := context.Background()
	var printed string
	var err error
	if word := strings.ToUpper(strings.Fields(s.sql)[0]); word == "SELECT" || strings.Contains(s.sql, "RETURNING ") {
		printed, err = printRows(conn.QueryContext(ctx, s.sql, s.args...))
	} else {
		var result sql.Result
		if result, err = conn.ExecContext(ctx, s.sql, s.args...); err == nil {
			affected, _ := result.RowsAffected()
			id, _ := result.LastInsertId()
			printed = fmt.Sprintf("affected %d, id %d", affected, id)
		}
	}
	if server, ok := errors.AsType[*mysql.MySQLError](err); ok {
		return fmt.Sprintf("%serror %d", printed, server.Number)
	} else if err != nil {
		return "error " + err.Error()
	}
	last, _ := printRows(conn.QueryContext(ctx, "SELECT LAST_INSERT_ID()"))
	return strings.ReplaceAll(printed, database, "") + ", LAST_INSERT_ID " + last
}

func printRows(rows *sql.Rows, err error) (string, error) {
	if err != nil {
		return "", err
	}
	defer func() { _ = rows.Close() }()
	var out strings.Builder
	for more := true; more; more = rows.NextResultSet() {
		columns, _ := rows.Columns()
		fmt.Fprint(&out, columns)
		for rows.Next() {
			values := make([]any, len(columns))
			for i := range values {
				values[i] = new(sql.NullString)
			}
			if err := rows.Scan(values...); err != nil {
				return "", err
			}
			for _, v := range values {
				if v := v.(*sql.NullString); v.Valid {
					fmt.Fprintf(&out, "%q", v.String)
				} else {
					out.WriteString("-")
				}
			}
			out.WriteString("\n")
		}
	}
	return out.String(), rows.Err()
}

// dump prints every table but lockstep's own.
func dump(t *testing.T, database *testserver.Database) map[string][]string {
	t.Helper()
	rows, err := database.Plain.Query("SELECT TABLE_NAME FROM information_schema.TABLES WHERE TABLE_SCHEMA = DATABASE() AND TABLE_TYPE = 'BASE TABLE' AND LEFT(TABLE_NAME, 1) <> '_'")
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = rows.Close() }()
	tables := map[string][]string{}
	for rows.Next() {
		var name string
		if err := rows.Scan(&name); err != nil {
			t.Fatal(err)
		}
		printed, err := printRows(database.Plain.Query("SELECT * FROM `" + name + "`"))
		if err != nil {
			t.Fatal(err)
		}
		tables[name] = slices.Sorted(strings.SplitSeq(printed, "\n"))
	}
	if err := rows.Err(); err != nil {
		t.Fatal(err)
	}
	return tables
}

func (sc scenario) run(t *testing.T, m mode) {
	if set := m.set; sc.dsn != nil {
		m.set = func(c *mysql.Config) {
			if sc.dsn(c); set != nil {
				set(c)
			}
		}
	}
	twin := testserver.MySQL(t)
	server := map[bool]string{false: "MySQL", true: "MariaDB"}[twin.IsMariaDB(t)]
	if sc.only != "" && sc.only != server {
		t.Skip("the scenario needs " + sc.only)
	}
	twin.Exec(t, sc.schema...)
	w := newWorld(t, m, driver.Config{Tables: sc.rules}, sc.schema...)
	inner, _ := mysql.NewConnector(m.config(twin))
	plain := sql.OpenDB(inner)
	t.Cleanup(func() { _ = plain.Close() })

	start := w.snapshot()
	ours, theirs := connOf(t, w.db), connOf(t, plain)
	for _, s := range sc.steps {
		st, ok := s.(step)
		if !ok {
			st = step{sql: s.(string)}
		}
		if st.only != "" && st.only != server {
			continue
		}
		if st.refused {
			if _, err := ours.ExecContext(context.Background(), st.sql); !errors.Is(err, driver.ErrUnsupported) {
				t.Fatalf("%s: got %v, want ErrUnsupported", st.sql, err)
			}
			continue
		}
		got := outcome(ours, st, w.Name)
		if sc.random && strings.HasPrefix(got, "error") {
			t.Fatalf("%.300s: %s", st.sql, got)
		} else if want := outcome(theirs, st, twin.Name); !sc.random && got != want {
			t.Fatalf("%.300s\nlockstep: %.500s\nplain:    %.500s", st.sql, got, want)
		} else if got == "error 1064" && !strings.Contains(st.sql, "nonsense") {
			t.Fatalf("%.300s: the test's own SQL is wrong", st.sql)
		}
	}
	w.checkReplay(start)
	if sc.random {
		return
	}
	got, want := dump(t, w.Database), dump(t, twin)
	for name := range maps.Keys(got) {
		if !slices.Equal(got[name], want[name]) {
			t.Errorf("in %s lockstep left\n  %.1000s\nand the plain driver\n  %.1000s", name, fmt.Sprint(got[name]), fmt.Sprint(want[name]))
		}
	}
	if len(got) != len(want) {
		t.Errorf("lockstep left %d tables, and the plain driver %d", len(got), len(want))
	}
}

func runScenarios(t *testing.T, scenarios []scenario) {
	for _, sc := range scenarios {
		for _, m := range modes {
			t.Run(sc.name+"/"+m.name, func(t *testing.T) {
				t.Parallel()
				sc.run(t, m)
			})
		}
	}
}
