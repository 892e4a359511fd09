package basefile

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/go-sql-driver/mysql"
	"golang.org/x/sync/errgroup"
)

const (
	thisTable   = " WHERE TABLE_SCHEMA = DATABASE() AND TABLE_NAME = 't'"
	listColumns = "SELECT COLUMN_NAME, DATA_TYPE FROM information_schema.COLUMNS" + thisTable + " ORDER BY ORDINAL_POSITION"
	listIndexed = "SELECT COLUMN_NAME FROM information_schema.STATISTICS" + thisTable + " ORDER BY 1"
)

func TestCreatesWhatIsMissing(t *testing.T) {
	f := newFixture(t)
	f.Exec(t, "DROP DATABASE "+f.Name)
	config := f.Config()
	config.DBName = ""
	f.db = openDB(t, "mysql", config.FormatDSN())
	f.mustLoad("1#0", "!code\t!seen:DATETIME\tamount:DECIMAL(15,2)\na\t2024-01-31 10:00:00\t1.50\nA\t\t\ná\tNULL\t2\na \t\t3\n", Summary{Inserted: 4})
	f.Plain = openDB(t, "mysql", f.DSN())
	f.want("SELECT code, seen, amount, _created_at = _updated_at, _deleted_at FROM t ORDER BY 1",
		"A|NULL|NULL|1|NULL, a|2024-01-31 10:00:00|1.50|1|NULL, a |NULL|3.00|1|NULL, á|NULL|2.00|1|NULL")

	const wider = "CODE\t!Amount:INT\t!note:TEXT\t!seen\na\t7.25\t😀\t\n"
	f.mustLoad("1#0", wider, Summary{Updated: 1})
	f.mustLoad("1#0", wider, Summary{Unchanged: 1})
	f.want(listColumns, "code|varchar, seen|datetime, amount|decimal, _created_at|datetime, _updated_at|datetime, _deleted_at|datetime, note|text")
	f.want(listIndexed, "amount, code, note, seen")
	f.want("SELECT amount, note FROM t WHERE _updated_at > _created_at", "7.25|😀")
}

func TestTouchesOnlyTheFilesColumns(t *testing.T) {
	f := newFixture(t, "CREATE TABLE t (a INT, b INT, n INT, other VARCHAR(9) DEFAULT 'default', PRIMARY KEY (b, a)) CHARACTER SET latin1",
		"INSERT INTO t VALUES (1, 1, 1, 'kept'), (2, 2, 2, 'kept')")
	f.mustLoad("2#0", "a\tb\tn\tnote\n1\t1\t5\t日本\n\t\t\t\n3\t3\t6\t\n", Summary{Inserted: 1, Updated: 1})
	f.mustLoad("2#0", "a\tb\n1\t1\n", Summary{Unchanged: 1})
	f.want("SELECT * FROM t", "1|1|5|kept|日本, 2|2|2|kept|NULL, 3|3|6|default|")
}

func TestOrderOfCommandsEraseAndRows(t *testing.T) {
	f := newFixture(t, "CREATE TABLE t (id INT PRIMARY KEY, n INT NOT NULL, s TEXT, other INT)", "CREATE TABLE log (step INT PRIMARY KEY, total INT)",
		"INSERT INTO t VALUES (1, 1, 'a', 1), (2, 2, 'b', 2)")
	f.mustLoad("1#1", "# after_command = INSERT INTO log SELECT 2, SUM(n) FROM t; DELETE FROM t WHERE id = 4\n"+
		"# before_command = INSERT INTO log SELECT 1, SUM(n) FROM t\nid\tn\ts\n2\t20\tB\n3\t30\tC\n4\t40\tD\n", Summary{Inserted: 2, Updated: 1})
	f.want("SELECT * FROM t", "1|0|NULL|1, 2|20|B|2, 3|30|C|NULL")
	f.want("SELECT * FROM log", "1|3, 2|90")
}

func TestSummary(t *testing.T) {
	// A few rows have their keys looked up; for many, the table is counted.
	for _, n := range []int{3, 2400} {
		for _, foundRows := range []bool{false, true} {
			t.Run(fmt.Sprint(n, foundRows), func(t *testing.T) {
				f := newFixture(t).connect(fmt.Sprint("clientFoundRows=", foundRows))
				f.mustLoad("1#0", lines("id:INT\tn:INT", 17_000, func(i int) string { return fmt.Sprint(i, "\t0") }), Summary{Inserted: 17_000})
				text := lines("id\tn", n, func(i int) string { return fmt.Sprint([]int{i, i, -i}[i%3], "\t", i%3) }) + "-1\t1\n-1\t2\n-1\t2\n"
				third := int64(n/3 + 1)
				f.mustLoad("1#0", text, Summary{third, third, third})
				f.want("SELECT COUNT(*), SUM(n) FROM t", fmt.Sprint(17_000+third, "|", n+2))
			})
		}
	}
}

func TestBadFileChangesNothing(t *testing.T) {
	f := newFixture(t, "CREATE TABLE parent (id INT PRIMARY KEY)", "INSERT INTO parent VALUES (1)",
		"CREATE TABLE t (id INT PRIMARY KEY, n INT, s VARCHAR(9) CHARACTER SET latin1 UNIQUE, p INT,"+
			" CONSTRAINT small CHECK (n < 100), FOREIGN KEY (p) REFERENCES parent (id))",
		"INSERT INTO t VALUES (-1, 1, 'secret', 1), (-2, 2, 'b', 1)", "CREATE TABLE log (n INT)").connect("sql_mode=''")
	const command = "# before_command = INSERT INTO log VALUES (1); SET sql_mode = ''\n"
	rows := lines("id\tn\ts\tp", 1500, func(i int) string { return fmt.Sprint(i, "\t1\tNULL\t1") })
	const badLine = 1503
	for _, c := range []struct {
		erase, last  string
		line, column int
		want         string
	}{
		{"1", "9000\tsecret\tx\t1", badLine, 2, "not a plain number"},
		{"1", "9000\t1", badLine, 3, "only 2 of"},
		{"1", "NULL\t1\tx\t1", badLine, 1, "cannot be NULL"},
		{"0", "9000\t1\tsecret日本\t1", badLine, 3, "character set"},
		{"0", "9000\t100\tx\t1", badLine, 0, "small"},
		{"0", "9000\t1\tx\t2", badLine, 4, "foreign key"},
		{"0", "9000\t7\tsecret\t1", badLine, 0, "unique index"},
		{"0", "-2\t7\tsecret\t1", badLine, 0, "unique index"},
	} {
		_, err := f.load("1#"+c.erase, command+rows+c.last+"\n9001\t1\tNULL\t1\n")
		wantError(t, err, c.line, c.column, c.want)
		if strings.Contains(err.Error(), "secret") {
			t.Errorf("the error shows a value: %v", err)
		}
	}
	_, err := f.load("1#1", command+"# after_command = DELETE FROM absent\nid\tn\n-1\t5\n")
	wantError(t, err, 2, 0, "after_command")
	if _, ok := errors.AsType[*mysql.MySQLError](err); !ok {
		t.Errorf("the server's error is lost: %v", err)
	}
	f.want("SELECT * FROM t ORDER BY id", "-2|2|b|1, -1|1|secret|1")
	f.want("SELECT * FROM log", "")
	f.mustLoad("1#0", "id\ts\n-2\tc\n5\tb\n-1\tsecret\n", Summary{1, 1, 1})
}

func TestBadFileCreatesNothing(t *testing.T) {
	f := newFixture(t)
	_, err := f.load("1#0", "id:INT\ts:VARCHAR(3)\n1\tfour\n")
	wantError(t, err, 2, 2, "has 4 characters")
	f.want("SHOW TABLES", "")
}

func TestUnsuitableTables(t *testing.T) {
	for _, c := range []struct {
		create, flags, header string
		line, column          int
		want                  string
	}{
		{"CREATE TABLE t (a INT, b INT PRIMARY KEY)", "1#0", "a\tb", 1, 1, "primary key of"},
		{"CREATE TABLE t (a INT PRIMARY KEY, b INT)", "2#0", "a\tb", 1, 2, "key is (a, b)"},
		{"CREATE TABLE t (a INT, b INT, PRIMARY KEY (a, b))", "1#0", "a\tb", 1, 1, "is (a, b)"},
		{"CREATE TABLE t (a INT)", "1#0", "a", 1, 1, "no primary key"},
		{"CREATE TABLE t (a INT PRIMARY KEY) ENGINE = MyISAM", "1#0", "a", 0, 0, "MyISAM"},
		{"CREATE VIEW t AS SELECT 1 AS a", "1#0", "a", 0, 0, "a view"},
		{"CREATE TABLE t (a INT PRIMARY KEY, b DATE NOT NULL)", "1#1", "a\tb", 1, 2, "NOT NULL"},
		{"DO 0", "3#0", "a\tb", 1, 3, "3 key columns"},
		{"DO 0", "1#0", "a:TEXT", 1, 1, "cannot be TEXT"},
		{"DO 0", "1#0", "a\tamount INT", 1, 2, "contain a space"},
		{"DO 0", "1#0", "a\t!b:JSON", 1, 2, "indexed"},
		{"DO 0", "1#0", "a\tb:VARCHAR(60000)", 1, 2, "creating what"},
	} {
		t.Run(c.want, func(t *testing.T) {
			_, err := newFixture(t, c.create).load(c.flags, c.header)
			wantError(t, err, c.line, c.column, c.want)
		})
	}
}

func TestFileLacksARequiredColumn(t *testing.T) {
	f := newFixture(t, "CREATE TABLE t (id INT PRIMARY KEY, n INT, email VARCHAR(9) NOT NULL UNIQUE, born DATE NOT NULL, doc JSON NOT NULL)",
		"INSERT INTO t VALUES (1, 0, 'a', '1990-01-01', '1'), (2, 0, '', '1991-01-01', '2')")
	f.mustLoad("1#0", "id\tn\n1\t5\n2\t6\n2\t6\n", Summary{Updated: 2, Unchanged: 1})
	_, err := f.load("1#0", "id\tn\n1\t7\n3\t7\n2\t7\n")
	wantError(t, err, 3, 0, "no default: `email`, `born`, `doc`")
	f.want("SELECT * FROM t ORDER BY id", "1|5|a|1990-01-01|1, 2|6||1991-01-01|2")
}

func TestCommandThatCommitsIsReported(t *testing.T) {
	f := newFixture(t, "CREATE PROCEDURE finish() COMMIT")
	_, err := f.load("1#0", "# before_command = CALL finish()\nid\nx\n")
	wantError(t, err, 1, 0, "ended the load's transaction")
	f.want("SELECT id FROM t", "")
}

func TestTextStaysTextInAnySession(t *testing.T) {
	const text = `'); DROP TABLE t; -- \\' ? "縗\\`
	for _, param := range []string{"sql_mode='NO_BACKSLASH_ESCAPES,ANSI_QUOTES'", "charset=gbk", "interpolateParams=true", "autocommit=0"} {
		f := newFixture(t).connect(param, "multiStatements=true")
		f.db.SetMaxOpenConns(1)
		state := func() (state string) {
			if err := f.db.QueryRow("SELECT CONCAT(@@sql_mode, @@character_set_client)").Scan(&state); err != nil {
				t.Fatal(err)
			}
			return state
		}
		before := state()
		f.mustLoad("1#0", "order\tselect:ENUM('a'');--','\\\\')\n"+text+"\ta');--\n", Summary{Inserted: 1})
		f.want("SELECT `order`, `select` FROM t", text+"|a');--")
		if after := state(); after != before {
			t.Errorf("the pool's session changed from %s to %s", before, after)
		}
	}
}

func TestStepsCanBeRunAgain(t *testing.T) {
	f := newFixture(t, "CREATE TABLE t (day DATE, code VARCHAR(9), n INT CHECK (n < 100), PRIMARY KEY (code, day))").connect("parseTime=true")
	row := func(value func(int) int) func(int) string {
		return func(i int) string { return fmt.Sprintf("2024-01-%02d\tc%d\t%d", i%5+1, i/5, value(i)) }
	}
	f.mustLoad("2#0", lines("day\tcode\tn", 23, row(func(int) int { return 50 })), Summary{Inserted: 23})
	f.options.CommitEvery = 4

	_, err := f.load("2#1", lines("day\tcode\tn", 10, row(func(i int) int { return i << 31 })))
	wantError(t, err, 3, 3, "out of range")
	f.want("SELECT SUM(n) FROM t", "1150")

	summary, err := f.load("2#1", lines("day\tcode\tn", 10, row(func(i int) int { return 1 + i/9*100 })))
	wantError(t, err, 11, 0, "earlier steps stay committed")
	if summary != (Summary{Updated: 8}) {
		t.Errorf("summary = %v", summary)
	}
	f.want("SELECT SUM(n) FROM t", "8")

	f.mustLoad("2#1", lines("day\tcode\tn", 12, row(func(int) int { return 1 })), Summary{Updated: 12})
	f.want("SELECT SUM(n), COUNT(*) FROM t", "12|23")
}

func TestCancelRollsBack(t *testing.T) {
	f := newFixture(t)
	ctx, cancel := context.WithCancel(t.Context())
	var calls []int64
	options := Options{Progress: func(done, total int64) { calls = append(calls, done, total); cancel() }}
	plan, err := Prepare(ctx, f.db, f.Name+"#t#20240131#1#0", strings.NewReader(lines("id", 2500, func(i int) string { return fmt.Sprint(i) })), options)
	if err != nil {
		t.Fatal(err)
	}
	if _, err := plan.Run(ctx); !errors.Is(err, context.Canceled) || fmt.Sprint(calls) != "[1000 2500]" {
		t.Errorf("got %v after progress %v", err, calls)
	}
	f.want("SELECT COUNT(*) FROM t", "0")
}

func TestConcurrentLoadsCreateOneTable(t *testing.T) {
	f := newFixture(t)
	var group errgroup.Group
	for i := range 4 {
		group.Go(func() error {
			_, err := f.load("1#0", fmt.Sprintf("id:INT\tc%d:INT\n%d\t1\n", i%2, i))
			return err
		})
	}
	if err := group.Wait(); err != nil {
		t.Fatal(err)
	}
	f.want("SELECT id, c0, c1 FROM t", "0|1|NULL, 1|NULL|1, 2|1|NULL, 3|NULL|1")
}

func TestPlanShowsEverythingAndChangesNothing(t *testing.T) {
	f := newFixture(t, "CREATE TABLE t (id INT PRIMARY KEY)")
	plan, err := Prepare(t.Context(), f.db, f.Name+"#t#20240131#1#1", strings.NewReader("# before_command = DO 1\n# after_command = DO 2\nid\t!n:INT\n1\t2\n"), Options{})
	if err != nil {
		t.Fatal(err)
	}
	const want = `-- create what is missing
ALTER TABLE db.t
  ADD n INT NULL,
  ADD INDEX (n);
-- one transaction
BEGIN;
-- before_command, line 1
DO 1;
-- erase
UPDATE db.t SET n = 0;
-- upsert 1 rows
INSERT INTO db.t (id, n) VALUES (...) ON DUPLICATE KEY UPDATE n = VALUES(n);
-- after_command, line 2
DO 2;
COMMIT;
`
	if got := strings.NewReplacer("`", "", f.Name, "db").Replace(plan.String()); got != want {
		t.Errorf("got\n%s", got)
	}
	f.want(listColumns, "id|int")
}
