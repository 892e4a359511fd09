package audit_test

import (
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	stdsync "sync"
	"testing"
	"time"

	"github.com/lockstep-sql/lockstep/driver"
	"github.com/lockstep-sql/lockstep/image"
	"github.com/lockstep-sql/lockstep/internal/testserver"
	"github.com/lockstep-sql/lockstep/plugins/audit"
	. "github.com/lockstep-sql/lockstep/plugins/internal/plugintest"
)

func TestMain(m *testing.M) { Main(m) }

func setUp(t testing.TB, params ...string) (*testserver.Database, *sql.DB) {
	d := testserver.MySQL(t)
	d.Exec(t, "CREATE TABLE item (id INT AUTO_INCREMENT PRIMARY KEY, n INT, note LONGTEXT)")
	return d, OpenDB(t, d.DSN(append(params, "plugin=audit", "tables=*")...))
}

func history(t testing.TB, db *sql.DB, table string, key ...any) (entries []audit.Entry) {
	for entry, err := range audit.History(t.Context(), db, audit.Row{Table: table, Key: key}) {
		entries = append(entries, Must(entry, err))
	}
	return entries
}

func summary(entries []audit.Entry) string {
	var text strings.Builder
	for _, e := range entries {
		fmt.Fprintf(&text, "\n%s %s>%s %s/%s", e.Operation, e.PreviousKey, e.Key, e.Actor, e.RequestID)
		for _, f := range e.Fields {
			fmt.Fprintf(&text, " %s:%s>%s", f.Column, []byte(f.Old), []byte(f.New))
		}
	}
	return text.String()
}

func TestTrailOfARow(t *testing.T) {
	d, db := setUp(t)
	d.Exec(t, "ALTER TABLE item AUTO_INCREMENT = 70")
	db.SetMaxOpenConns(1)
	request, cancel := context.WithCancel(audit.WithRequestID(audit.WithActor(t.Context(), "web"), "r1"))
	Must(db.ExecContext(request, "INSERT INTO item (n) VALUES (1)"))
	var last int
	Check(db.QueryRow("SELECT LAST_INSERT_ID()").Scan(&last))
	Equal(t, "LAST_INSERT_ID()", last, 70)

	tx := Must(db.BeginTx(audit.WithRequestID(audit.WithActor(t.Context(), "job"), "r2"), nil))
	Must(tx.Exec("UPDATE item SET n = 2"))
	Must(tx.ExecContext(request, "UPDATE item SET n = 2")) // changes nothing
	Must(Must(tx.Prepare("UPDATE item SET note = ?")).ExecContext(audit.WithActor(request, "step"), ""))
	cancel()
	for _, statement := range []string{"SAVEPOINT s", "DELETE FROM item", "ROLLBACK TO s", "UPDATE item SET id = 5"} {
		Must(tx.Exec(statement))
	}
	Check(tx.Commit())
	tx = Must(db.Begin())
	Must(tx.Exec("UPDATE item SET n = 99"))
	Check(tx.Rollback())
	Must(db.Exec("DELETE FROM item"))
	d.Exec(t, "DROP TABLE item")

	Equal(t, "the first key's history", summary(history(t, db, "item", 70)), `
insert >70 web/r1 id:>70 n:>1 note:>null
update >70 job/r2 n:1>2
update >70 step/r1 note:null>""
update 70>5 job/r2 id:70>5`)
	Equal(t, "the second key's history", summary(history(t, db, "item", "5")), `
update 70>5 job/r2 id:70>5
delete >5 / id:5> n:2> note:"">`)
	Equal(t, "rows", Count(d.Plain, "_lockstep_audit"), 5)
	Equal(t, "rows found by column", Count(d.Plain, "_lockstep_audit WHERE JSON_EXTRACT(changes, '$.n.new') = 2"), 1)
}

func TestTrailIsTheSameInEverySession(t *testing.T) {
	const actor = `é😀'\"?`
	for name, params := range Sessions {
		t.Run(name, func(t *testing.T) {
			d, db := setUp(t, params...)
			d.Exec(t, "CREATE TABLE v (a VARCHAR(9), b VARBINARY(4), size DECIMAL(30,2), at TIMESTAMP NULL, PRIMARY KEY (a, b))",
				`INSERT INTO v VALUES ('é:''\\', X'00FF', 12345678901234567890.10, FROM_UNIXTIME(86400))`)
			ctx := audit.WithActor(t.Context(), actor)
			Must(db.ExecContext(ctx, "UPDATE v SET at = NULL"))
			Must(db.ExecContext(ctx, "DELETE FROM v"))
			entries := history(t, db, "v", `é:'\`, []byte{0, 255})
			Equal(t, "the history", summary(entries), `
update >é%3A'\:00ff `+actor+`/ at:"1970-01-02T00:00:00Z">null
delete >é%3A'\:00ff `+actor+`/ a:"é:'\\"> b:"AP8="> size:"12345678901234567890.10"> at:null>`)
			if age := time.Since(entries[0].Time).Abs(); age > 10*time.Minute {
				t.Errorf("the time is off by %v", age)
			}
		})
	}
}

func TestKeysAreMatchedExactly(t *testing.T) {
	d, db := setUp(t)
	d.Exec(t, "CREATE TABLE tag (id VARCHAR(9) PRIMARY KEY)")
	keys := []string{"bob", "Bob", "bob ", ""}
	for _, key := range keys {
		Must(db.Exec("INSERT INTO tag VALUES (?)", key))
		Must(db.Exec("DELETE FROM tag"))
	}
	for _, key := range keys {
		Equal(t, "entries of "+key, len(history(t, db, "tag", key)), 2)
	}
}

func TestExcludedColumnsStayOutAndShardsStayApart(t *testing.T) {
	d, _ := setUp(t)
	d.Exec(t, "CREATE TABLE item2 LIKE item")
	rules := map[string]driver.Rule{"item*": {Target: "items", Exclude: []string{"note"}, Rename: map[string]string{"n": "number"}}}
	db := sql.OpenDB(Must(driver.NewConnector(d.Config(), audit.New(), driver.Config{Tables: rules})))
	defer db.Close()
	Must(db.Exec("INSERT INTO item VALUES (1, 1, 'secret')"))
	Must(db.Exec("INSERT INTO item2 VALUES (1, 2, 'secret')"))
	Must(db.Exec("UPDATE item SET note = 'another'"))
	Equal(t, "the history", summary(history(t, db, "item", 1)), "\ninsert >1 / id:>1 n:>1")
}

func TestChangesLargerThanAPacket(t *testing.T) {
	for _, c := range []struct {
		params []string
		size   int
	}{{Sessions["small packet"], 30_000}, {nil, 1_000_000}} {
		d, db := setUp(t, c.params...)
		tx := Must(db.Begin())
		for id := range 200 {
			Must(tx.Exec("INSERT INTO item VALUES (?, 0, REPEAT('é', ?))", id+1, 10*id))
		}
		Must(tx.Exec("UPDATE item SET note = REPEAT(?, ?) WHERE id = 1", "é😀", c.size))
		Must(tx.Exec("UPDATE item SET note = CONCAT(note, '!') WHERE id = 1"))
		Check(tx.Commit())
		Equal(t, "entries", Count(d.Plain, "_lockstep_audit WHERE parts_left = 0"), 202)
		entries := history(t, db, "item", 1)
		Equal(t, "entries of the large row", len(entries), 3)
		var note string
		Check(json.Unmarshal(entries[2].Fields[0].New, &note))
		Equal(t, "the large value", note, strings.Repeat("é😀", c.size)+"!")
	}
}

func TestHistoryIsInCommitOrder(t *testing.T) {
	_, db := setUp(t)
	Must(db.Exec("INSERT INTO item (id, n) VALUES (1, 0)"))
	var writers stdsync.WaitGroup
	for range 8 {
		writers.Go(func() {
			for range 10 {
				Must(db.Exec("UPDATE item SET n = n + 1"))
			}
		})
	}
	writers.Wait()
	entries := history(t, db, "item", 1)[1:]
	Equal(t, "updates", len(entries), 80)
	for i, e := range entries {
		Equal(t, "the next value", string(e.Fields[0].New), fmt.Sprint(i+1))
	}
}

func TestNoChangeCommitsWithoutItsEntry(t *testing.T) {
	d, db := setUp(t)
	refused := func(actor, want string) {
		t.Helper()
		_, err := db.ExecContext(audit.WithActor(t.Context(), actor), "INSERT INTO item (n) VALUES (1)")
		if !errors.Is(err, driver.ErrRefused) || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
	refused(strings.Repeat("x", audit.MaxLabelBytes+1), "the actor must be")
	refused("\xff", "the actor must be")
	d.Exec(t, "DROP TABLE _lockstep_audit")
	refused("web", "write to _lockstep_audit")
	Equal(t, "rows", Count(d.Plain, "item"), 0)
}

func TestAccountNeedsOnlyInsertOnceTheTableExists(t *testing.T) {
	d, _ := setUp(t)
	config := d.Config()
	config.User, config.Passwd = d.Name, "not a secret"
	d.Exec(t, "CREATE USER "+d.Name+" IDENTIFIED BY 'not a secret'",
		"GRANT INSERT, TRIGGER ON "+d.Name+".* TO "+d.Name, "GRANT SELECT, UPDATE ON item TO "+d.Name)
	t.Cleanup(func() { d.Exec(t, "DROP USER "+d.Name) })
	db := sql.OpenDB(Must(driver.NewConnector(config, audit.New(), driver.Config{Tables: map[string]driver.Rule{"item": {}}})))
	defer db.Close()
	_, err := db.Exec("INSERT INTO item (id) VALUES (1)")
	if err == nil || !strings.Contains(err.Error(), "\nCREATE TABLE") {
		t.Fatalf("got %v, want the DDL", err)
	}
	d.Exec(t, err.Error()[strings.Index(err.Error(), "\nCREATE TABLE"):])
	Must(db.Exec("INSERT INTO item (id) VALUES (1)"))
	Equal(t, "entries", len(history(t, d.Plain, "item", 1)), 1)
}

func TestUnreadableEntriesAreErrors(t *testing.T) {
	d, db := setUp(t)
	Must(db.Exec("INSERT INTO item (id) VALUES (1)"))
	for _, c := range [][2]string{{`changes = '{"id":'`, "not well-formed"}, {"format = 2", "has format 2"}} {
		d.Exec(t, "UPDATE _lockstep_audit SET "+c[0])
		var errs []error
		for _, err := range audit.History(t.Context(), db, audit.Row{Table: "item", Key: image.Key{1}}) {
			errs = append(errs, err)
		}
		if len(errs) != 1 || !strings.Contains(fmt.Sprint(errs[0]), c[1]) {
			t.Errorf("got %v, want %s", errs, c[1])
		}
	}
}
