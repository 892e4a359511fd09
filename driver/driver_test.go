package driver_test

import (
	"context"
	"database/sql"
	sqldriver "database/sql/driver"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	stdsync "sync"
	"testing"
	"uuid"

	"github.com/go-sql-driver/mysql"

	"github.com/lockstep-sql/lockstep/driver"
	"github.com/lockstep-sql/lockstep/internal/testserver"
	"github.com/lockstep-sql/lockstep/sync"
)

func openWith(t *testing.T, server *mysql.Config, plugin sync.Plugin, config driver.Config) *sql.DB {
	t.Helper()
	connector, err := driver.NewConnector(server, plugin, config)
	if err != nil {
		t.Fatal(err)
	}
	db := sql.OpenDB(connector)
	t.Cleanup(func() { _ = db.Close() })
	return db
}

// recorders holds the sinks that a DSN can name, by recorder.name.
var recorders stdsync.Map

func init() {
	for _, name := range []string{"recorder", "second"} {
		sync.Register(name, func(_ context.Context, settings sync.Settings) (sync.Plugin, error) {
			var options struct {
				Name string `yaml:"name"`
			}
			sink := new(recorder)
			err := settings.Decode(&options)
			recorders.Store(options.Name, sink)
			return sink, err
		})
	}
}

func writeConfig(t *testing.T, yaml string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "lockstep.yaml")
	if err := os.WriteFile(path, []byte(yaml), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestBadSettings(t *testing.T) {
	config := func(yaml string) string { return "config=" + writeConfig(t, yaml) }
	for params, want := range map[string]string{
		"plugin=recorder":       "no tables are named",
		"tables=a":              "no plugin is named",
		"tables=a&plugin=mango": `unknown plugin "mango" (registered: [`,
		"tables=a&plugin=recorder&recorder.nam=x":   `unknown key "nam"; the valid keys are [name]`,
		"tables=a&tables=b":                         "gives tables twice",
		"tables=a&plugin=recorder&sink_timeout=5":   "a duration with a unit",
		"tables=a&plugin=recorder&sink_timeout=-5s": "cannot be negative",
		"tables=_lockstep_journal&plugin=recorder":  "own tables",
		"tables=t_%25&plugin=recorder":              "* as the only wildcard",
		"tables=a&plugin=recorder&parseTime=maybe":  "invalid bool",
		"config=/absent/lockstep.yaml":              "no such file",

		config("plugin: recorder\ntables:\n  a: {exlude: [x]}"):                `line 3: tables.a: unknown key "exlude"; the valid keys are [bare_key,`,
		config("plugin: recorder\ntables: [a]\ntabels: []"):                    `line 3: unknown key "tabels"`,
		config("plugin: mango\nmango: {url: x}\ntables: [a]"):                  `unknown plugin "mango"`,
		config("plugin: recorder\ntables: {a: {where: 'at < NOW()'}}"):         "depend on the row alone",
		config("plugin: recorder\ntables: {a: {where: '1); DROP TABLE a'}}"):   "not closed",
		config("plugin: recorder\ntables: {a: {include: [x], exclude: [y]}}"):  "not both",
		config("plugin: recorder\ntables: [a]\nsink: ${LOCKSTEP_TEST_ABSENT}"): "LOCKSTEP_TEST_ABSENT is not set",
		config("tables: {a: {exclude: [x]}}") + "&tables=a":                    "both the DSN and the config file",
	} {
		_, err := sql.Open("lockstep", "app:p/w?secret@tcp(127.0.0.1:1)/shop?"+params)
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "secret") {
			t.Errorf("%s: got %v, want %q", params, err, want)
		}
	}
	if _, err := sql.Open("lockstep", "app:secret/shop?tables=a"); err == nil || strings.Contains(err.Error(), "secret") {
		t.Errorf("a malformed DSN gave %v", err)
	}
}

func TestConfigFileMapsAndFansOut(t *testing.T) {
	t.Parallel()
	database, other := testserver.MySQL(t), testserver.MySQL(t)
	database.Exec(t, "CREATE TABLE t_order_1 (id INT PRIMARY KEY, status CHAR(2), secret INT)", "CREATE TABLE t_order_2 LIKE t_order_1",
		"CREATE TABLE t_order_old LIKE t_order_1", "CREATE TABLE bare_1 LIKE t_order_1", "CREATE TABLE unnamed LIKE t_order_1")
	other.Exec(t, "CREATE TABLE t_order_1 LIKE "+database.Name+".t_order_1")
	path := writeConfig(t, fmt.Sprintf(`
plugin: [recorder, second]
recorder: {name: overridden}
second: {name: %[1]s_b}
tables:
  t_order_*: {target: orders, rename: {status: state}, exclude: [secret]}
  t_order_old:
  bare_*: {target: bare, bare_key: true, include: [secret]}
  %[2]s.t_order_1: {target: orders, include: [id]}
`, database.Name, other.Name))
	db, err := sql.Open("lockstep", database.DSN("config="+path, "recorder.name="+database.Name+"_a", "parseTime=true"))
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = db.Close() }()
	for _, table := range []string{"t_order_1", "t_order_2", "t_order_old", "bare_1", "unnamed", other.Name + ".t_order_1"} {
		if _, err := db.Exec("INSERT INTO " + table + " VALUES (1, 'ok', 7)"); err != nil {
			t.Fatal(err)
		}
	}
	want := []string{
		"orders/t_order_1:1 id=1 state=ok", "orders/t_order_2:1 id=1 state=ok", "t_order_old/1 id=1 status=ok secret=7",
		"bare/1 id=1 secret=7", "orders/" + other.Name + ".t_order_1:1 id=1",
	}
	for _, name := range []string{"_a", "_b"} {
		sink, _ := recorders.Load(database.Name + name)
		var got []string
		for _, c := range sink.(*recorder).take() {
			document := c.Table.TargetName() + "/" + c.Table.ID(c.After)
			for i, column := range c.Table.Columns {
				document += fmt.Sprintf(" %s=%v", column.FieldName(), c.After[i])
			}
			got = append(got, document)
		}
		if !reflect.DeepEqual(got, want) {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestOpenWithoutAConnector(t *testing.T) {
	t.Parallel()
	database := testserver.MySQL(t)
	database.Exec(t, createStep)
	conn, err := driver.Driver{}.Open(database.DSN("tables=step", "plugin=recorder", "recorder.name="+database.Name))
	if err != nil {
		t.Fatal(err)
	}
	tx, err := conn.Begin() //nolint:staticcheck // the old methods are under test
	if err != nil {
		t.Fatal(err)
	}
	stmt, err := conn.Prepare("INSERT INTO step VALUES (?, 0)")
	if err != nil {
		t.Fatal(err)
	}
	_, err = stmt.Exec([]sqldriver.Value{int64(4)}) //nolint:staticcheck // as above
	if err := errors.Join(err, stmt.Close(), tx.Commit(), conn.Close()); err != nil {
		t.Fatal(err)
	}
	if sink, _ := recorders.Load(database.Name); describe(sink.(*recorder).take()) != "step []>[4 0]" {
		t.Error("the insert was not captured")
	}
}

func TestColumnTypesMatchThePlainDriver(t *testing.T) {
	t.Parallel()
	w := newWorld(t, plainMode, driver.Config{}, items...)
	types := func(on interface {
		Query(string, ...any) (*sql.Rows, error)
	}) []*sql.ColumnType {
		rows, err := on.Query("SELECT * FROM item WHERE id > ?", 0)
		if err != nil {
			t.Fatal(err)
		}
		defer func() { _ = rows.Close() }()
		types, err := rows.ColumnTypes()
		if err := errors.Join(err, rows.Err()); err != nil {
			t.Fatal(err)
		}
		return types
	}
	if want := types(w.Plain); !reflect.DeepEqual(types(w.db), want) || !reflect.DeepEqual(types(w.begin()), want) {
		t.Error("the column types differ")
	}
}

func TestRowsInATransactionScanDirectly(t *testing.T) {
	t.Parallel()
	w := newWorld(t, plainMode, driver.Config{}, createStep)
	conn, err := w.db.Conn(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	if _, err := conn.ExecContext(t.Context(), "BEGIN"); err != nil {
		t.Fatal(err)
	}
	err = conn.Raw(func(raw any) error {
		rows, err := raw.(sqldriver.QueryerContext).QueryContext(t.Context(), "SELECT 1", nil)
		if err != nil {
			return err
		}
		if _, ok := rows.(sqldriver.RowsColumnScanner); !ok {
			t.Errorf("%T hides the inner driver's ScanColumn", rows)
		}
		return rows.Close()
	})
	if err != nil {
		t.Fatal(err)
	}
	var (
		id     uuid.UUID
		number uint64
		absent sql.Null[string]
	)
	want := uuid.New()
	err = conn.QueryRowContext(t.Context(), "SELECT ?, 18446744073709551615, NULL", want.String()).Scan(&id, &number, &absent)
	if err != nil || id != want || number != 1<<64-1 || absent.Valid {
		t.Errorf("got %v, %v, %v, %v", id, number, absent, err)
	}
	if _, err := conn.ExecContext(t.Context(), "ROLLBACK"); err != nil {
		t.Fatal(err)
	}
}

func TestArgumentErrorsMatchThePlainDriver(t *testing.T) {
	t.Parallel()
	w := newWorld(t, plainMode, driver.Config{}, createStep)
	for _, args := range [][]any{{1}, {1, 2, 3}, {1, struct{}{}}} {
		_, got := w.db.Exec("INSERT INTO step VALUES (?, ?)", args...)
		if _, want := w.Plain.Exec("INSERT INTO step VALUES (?, ?)", args...); got == nil || got.Error() != want.Error() {
			t.Errorf("%v: got %v, want %v", args, got, want)
		}
	}
	for _, args := range [][]any{nil, {sql.Named("a", 1), 2}} {
		if _, err := w.db.Exec("INSERT INTO step VALUES (?, ?)", args...); err == nil {
			t.Errorf("%v: no error", args)
		}
	}
	w.expect("")
}

func TestDeadPooledConnectionIsReplaced(t *testing.T) {
	t.Parallel()
	w := newWorld(t, plainMode, driver.Config{}, createStep)
	w.db.SetMaxOpenConns(1)
	var id int
	if err := w.db.QueryRow("SELECT CONNECTION_ID()").Scan(&id); err != nil {
		t.Fatal(err)
	}
	w.Exec(t, fmt.Sprint("KILL ", id))
	for alive := 1; alive > 0; {
		if err := w.Plain.QueryRow("SELECT COUNT(*) FROM information_schema.PROCESSLIST WHERE ID = ?", id).Scan(&alive); err != nil {
			t.Fatal(err)
		}
	}
	w.must(w.db, "INSERT INTO step VALUES (1, 0)")
	w.expect("step []>[1 0]")
}

func TestRawIsCapturedAndUnwrapIsNot(t *testing.T) {
	t.Parallel()
	w := newWorld(t, plainMode, driver.Config{}, createStep)
	err := connOf(t, w.db).Raw(func(raw any) error {
		result, err := raw.(sqldriver.ExecerContext).ExecContext(t.Context(), "INSERT INTO step VALUES (1, 0)", nil)
		if err != nil {
			return err
		} else if all := result.(mysql.Result).AllRowsAffected(); !reflect.DeepEqual(all, []int64{1}) {
			t.Errorf("AllRowsAffected is %v", all)
		}
		_, err = raw.(driver.Conn).Unwrap().(sqldriver.ExecerContext).ExecContext(t.Context(), "INSERT INTO step VALUES (2, 0)", nil)
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	w.expect("step []>[1 0]")
}

func TestPluginsBadConnectionIsNotRetried(t *testing.T) {
	t.Parallel()
	w := newWorld(t, plainMode, driver.Config{}, createStep)
	w.sink.failWith(fmt.Errorf("the plugin's own database: %w", sqldriver.ErrBadConn))
	_, err := w.db.Exec("INSERT INTO step VALUES (?, 0)", 1)
	if commits := len(w.sink.batchesOf(sync.Commit)); !errors.Is(err, driver.ErrRefused) || errors.Is(err, sqldriver.ErrBadConn) || commits != 1 {
		t.Fatalf("%v, after %d attempts", err, commits)
	}
}

func TestLargeWritesAndTheirLimit(t *testing.T) {
	t.Parallel()
	const rows = 4000
	fill := fmt.Sprintf("INSERT INTO big SELECT id, 0, REPEAT('x', 200), REPEAT('y', 5000) FROM (SELECT a.n * 100 + b.n AS id FROM u_n a, u_n b) s WHERE id < %d", rows)
	schema := []string{
		"CREATE TABLE big (id INT PRIMARY KEY, n INT, body TEXT, unmapped BLOB)",
		"CREATE TABLE u_n WITH RECURSIVE s AS (SELECT 0 AS n UNION ALL SELECT n + 1 FROM s WHERE n < 99) SELECT n FROM s", fill,
	}
	writes := []string{
		"UPDATE big SET n = n + 1", "UPDATE big SET n = n + 1 WHERE id >= 0 AND n < 9", "UPDATE big SET id = id + 1 ORDER BY id DESC",
		"INSERT INTO big (id, body) SELECT id, body FROM big ON DUPLICATE KEY UPDATE n = 7", "DELETE FROM big ORDER BY id LIMIT 99999",
	}
	rules := map[string]driver.Rule{"big": {Exclude: []string{"unmapped"}}}

	// A small packet limit makes the tape spill through every level.
	smallPackets := mode{set: func(c *mysql.Config) { c.MaxAllowedPacket = 1 << 20 }}
	w := newWorld(t, smallPackets, driver.Config{Tables: rules, MaxTransactionBytes: 8 << 20}, schema...)
	start := w.snapshot()
	for _, write := range writes {
		w.must(w.db, write)
	}
	if n := len(w.sink.changes); n != rows*len(writes) {
		t.Errorf("%d changes", n)
	}
	w.checkReplay(start)

	w = newWorld(t, smallPackets, driver.Config{Tables: rules, MaxTransactionBytes: 100 << 10}, schema...)
	start = w.snapshot()
	tx := w.begin()
	w.must(tx, "UPDATE big SET n = 1 WHERE id = 1")
	for _, write := range writes {
		if _, err := tx.Exec(write); !errors.Is(err, driver.ErrTooLarge) {
			t.Fatalf("%s: %v", write, err)
		}
	}
	w.commit(tx)
	w.checkReplay(start)
}

func TestSemicolonInACommentLeavesArgumentsAlone(t *testing.T) {
	stacking := mode{wrapped: true, set: func(c *mysql.Config) { c.MultiStatements = true }}
	w := newWorld(t, stacking, driver.Config{}, "CREATE TABLE u_note (id INT PRIMARY KEY, word VARCHAR(9))")
	result, err := w.db.ExecContext(t.Context(), "/* it's a ; comment */ INSERT INTO u_note VALUES (?, 'é') -- tail", 1)
	if err != nil {
		t.Fatal(err)
	}
	if n, _ := result.RowsAffected(); n != 1 {
		t.Errorf("%d rows were inserted, want 1", n)
	}
}
