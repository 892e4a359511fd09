package driver_test

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"strings"
	stdsync "sync"
	"testing"

	"github.com/go-sql-driver/mysql"

	"github.com/lockstep-sql/lockstep/driver"
	"github.com/lockstep-sql/lockstep/sync"
)

const createStep = "CREATE TABLE step (id INT PRIMARY KEY, n INT)"

func TestTransactionsInSQL(t *testing.T) {
	schema := []string{createStep, "CREATE TABLE u_log (id INT PRIMARY KEY)"}
	add := func(id int) string { return fmt.Sprintf("INSERT INTO step VALUES (%d, 0)", id) }
	runScenarios(t, []scenario{
		{name: "begin, commit and roll back", schema: schema, steps: []any{
			"BEGIN", add(1), "ROLLBACK", "BEGIN WORK", add(2), add(2), "COMMIT WORK AND CHAIN", add(3), "ROLLBACK AND NO CHAIN", add(4),
			"START TRANSACTION WITH CONSISTENT SNAPSHOT, READ WRITE", add(5), "BEGIN", add(6), "COMMIT nonsense", "ROLLBACK",
			"START TRANSACTION READ ONLY", add(7), "COMMIT",
			"SET completion_type = 'CHAIN'", add(8), "BEGIN", add(9), "COMMIT", add(10), "ROLLBACK AND NO CHAIN",
		}},
		{name: "autocommit off", schema: schema, steps: []any{
			"SET @was = @@autocommit, autocommit = 0", add(1), "ROLLBACK", add(2), "COMMIT", add(3), "SET @@session.autocommit = OFF", "ROLLBACK",
			add(4), "SET autocommit = @was", "ROLLBACK", "BEGIN", add(5), "SET autocommit = 1", "ROLLBACK",
			"SET autocommit = FALSE", "BEGIN", add(6), "SET SESSION autocommit = ON", "ROLLBACK", add(7),
			"SET autocommit = 0", add(8), refused("SET autocommit = 1, autocommit = 0"), refused("SET @@session . autocommit = 1"), "COMMIT",
			"SET @a = 1, autocommit = 1", add(9),
		}},
		{name: "savepoints", schema: schema, steps: []any{
			"SAVEPOINT outside", "BEGIN", "SAVEPOINT first", add(1), "SAVEPOINT `S`", add(2), "ROLLBACK TO SAVEPOINT s", add(3),
			"SAVEPOINT t", add(4), "SAVEPOINT s", add(5), "ROLLBACK WORK TO s", "RELEASE SAVEPOINT t", "ROLLBACK TO s", "ROLLBACK TO outside", "COMMIT",
			"BEGIN", "SAVEPOINT a", add(6), "ROLLBACK TO a", add(7), refused("SAVEPOINT á"), "SAVEPOINT été", "COMMIT",
		}},
		{name: "implicit commits", schema: schema, steps: []any{
			"BEGIN", add(1), "CREATE TABLE u_new (id INT)", add(2), "ROLLBACK",
			"BEGIN", add(3), "CREATE nonsense", "CREATE TEMPORARY TABLE u_tmp (id INT)", "DROP TEMPORARY TABLE u_tmp", "ROLLBACK",
			"BEGIN", add(4), "DROP TABLE u_absent", "ROLLBACK", "BEGIN", "DROP TABLE u_absent", add(5), "ROLLBACK",
			"BEGIN", add(6), "LOCK TABLES step WRITE", add(7), add(7), "INSERT INTO u_log VALUES (1)", "ROLLBACK", "UNLOCK TABLES",
			"SET autocommit = 0", "LOCK TABLES step WRITE", add(8), "UNLOCK TABLES", "ROLLBACK", add(9), "UNLOCK TABLES", "ROLLBACK",
			"LOCK TABLES step WRITE", "LOCK TABLES step WRITE, step WRITE", add(10), "UNLOCK TABLES", "ROLLBACK",
		}},
		{name: "DDL that fails as it is read", schema: schema, steps: []any{
			"BEGIN", add(1), "CREATE TABLE u_new (a VARCHAR(5) CHARACTER SET absent)", "ROLLBACK",
		}},
		{name: "a procedure's settings", schema: []string{createStep, "CREATE PROCEDURE chains() SET completion_type = 1"}, steps: []any{
			"CALL chains()", "BEGIN", "COMMIT", add(1), "ROLLBACK AND NO CHAIN",
		}},
		{name: "a dump", steps: []any{
			"CREATE TABLE book (id INT AUTO_INCREMENT PRIMARY KEY)", "SET sql_mode = 'ANSI_QUOTES'", "LOCK TABLES book WRITE",
			"/*!40000 ALTER TABLE book DISABLE KEYS */", "INSERT INTO book VALUES (NULL), (9)", "UNLOCK TABLES", "SELECT @@sql_mode",
		}},
		{name: "safe updates and other modes", schema: []string{
			createStep, "CREATE TABLE quick (id INT PRIMARY KEY, step INT, s CHAR(1), FOREIGN KEY (step) REFERENCES step (id) ON DELETE CASCADE)",
		}, steps: []any{
			add(1), "INSERT quick VALUES (1, 1, NULL)", "SET sql_safe_updates = 1", "DELETE FROM step", "DELETE FROM step WHERE n = 77 LIMIT 1",
			onMariaDB("SET sql_mode = 'SIMULTANEOUS_ASSIGNMENT,EMPTY_STRING_IS_NULL'"), "UPDATE step SET n = id LIMIT 1", "UPDATE quick SET id = 5 LIMIT 1",
		}},
		{name: "ROW_COUNT", schema: schema, dsn: func(c *mysql.Config) { c.MultiStatements = true }, steps: []any{
			"SELECT 1; INSERT INTO step VALUES (1, 0), (2, 0); SELECT ROW_COUNT(), ROW_COUNT() + 1 AS more; SELECT ROW_COUNT()",
			"UPDATE step SET n = 1; INSERT INTO u_log VALUES (ROW_COUNT()); INSERT INTO step VALUES (3, ROW_COUNT())",
		}},
		{name: "sql_mode and character sets", schema: append([]string{"CREATE TABLE word (w VARCHAR(9) PRIMARY KEY, c CHAR(4))"}, schema...), steps: []any{
			"SET sql_mode = 'ANSI,NO_BACKSLASH_ESCAPES,PAD_CHAR_TO_FULL_LENGTH'",
			`INSERT INTO "word" VALUES ('a\', 'x' || 'y')`, with(`UPDATE "word" SET "c" = ? WHERE "w" = 'a\'`, `\'`),
			"SET sql_mode = DEFAULT", "SET NAMES latin1", "INSERT INTO word VALUES ('\xe9', '\xe8')", "UPDATE word SET c = '\xe0' LIMIT 9",
			"SET NAMES gbk", "INSERT INTO word VALUES ('\x81\\', 'g')", "SET NAMES utf8mb4", "SET sql_quote_show_create = 0", "DELETE FROM word WHERE w = 'é'",
		}},
		{name: "stacked", schema: schema, dsn: func(c *mysql.Config) { c.MultiStatements = true }, steps: []any{
			add(1) + "; " + add(2) + ";", "BEGIN; " + add(3) + "; ROLLBACK; " + add(4),
			add(5) + "; " + add(5) + "; " + add(6), "SELECT 1; SELECT ';'",
			"SELECT 'a'; " + add(7) + "; SELECT id FROM step; " + add(7),
			"CREATE PROCEDURE p() BEGIN IF 1 THEN INSERT INTO u_log VALUES (1); END IF; SELECT 2; END; " + add(8) + "; CALL p()",
			`SET sql_mode = 'NO_BACKSLASH_ESCAPES'; SELECT '\'; ` + add(9) + "; SELECT ''",
		}},
		{name: "stacking is off", schema: schema, steps: []any{
			add(1) + "; " + add(2) + " -- nonsense", "SELECT 1; DROP TABLE u_log -- nonsense", `SELECT 'a\';b'`, add(3) + " ; ", "INSERT INTO u_log VALUES (1); -- done", add(4) + "; # done",
			"CREATE PROCEDURE p() BEGIN SELECT 1; END; DROP TABLE u_log -- nonsense", "CREATE PROCEDURE p() BEGIN SELECT 1; END",
		}},
	})
}

func TestFailedDDLWithArgumentsCommitsNothing(t *testing.T) {
	for _, m := range modes {
		w := newWorld(t, m, driver.Config{}, createStep, "CREATE TABLE u_log (id INT)")
		start, tx := w.snapshot(), w.begin()
		w.must(tx, "INSERT INTO step VALUES (1, 0)")
		if _, err := tx.Exec("TRUNCATE TABLE ?", "u_log"); err == nil || tx.Rollback() != nil {
			t.Errorf("%s: %v", m.name, err)
		}
		w.expect("")
		w.checkReplay(start)
	}
}

func TestUse(t *testing.T) {
	t.Parallel()
	w, other := newWorld(t, plainMode, driver.Config{}, createStep), newWorld(t, plainMode, driver.Config{}, createStep)
	conn := connOf(t, w.db)
	prepared, err := conn.PrepareContext(t.Context(), "INSERT INTO step VALUES (9, 9)")
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = prepared.Close() }()
	w.must(conn, "USE "+other.Name)
	w.must(conn, "INSERT INTO step VALUES (1, 0)")
	w.must(conn, "INSERT INTO `"+w.Name+"`.step VALUES (2, 0)")
	if _, err := prepared.Exec(); !errors.Is(err, driver.ErrUnsupported) {
		t.Fatalf("a statement from before USE: %v", err)
	}
	w.expect("step []>[2 0]")
}

func TestPluginFailureRollsBack(t *testing.T) {
	for _, m := range modes {
		t.Run(m.name, func(t *testing.T) {
			t.Parallel()
			w := newWorld(t, m, driver.Config{}, createStep, "INSERT INTO step VALUES (1, 0)")
			w.db.SetMaxOpenConns(1)
			start, down := w.snapshot(), errors.New("sink is down")
			w.sink.failWith(down)
			const update = "UPDATE step SET n = n + 1"
			for name, commit := range map[string]func() error{
				"autocommit": func() error { _, err := w.db.Exec(update); return err },
				"Tx":         func() error { tx := w.begin(); w.must(tx, update); return tx.Commit() },
				"COMMIT":     func() error { w.must(w.db, "BEGIN"); w.must(w.db, update); _, err := w.db.Exec("COMMIT"); return err },
				"DDL": func() error {
					w.must(w.db, "BEGIN")
					w.must(w.db, update)
					_, err := w.db.Exec("CREATE TABLE u_new (id INT)")
					return err
				},
			} {
				if err := commit(); !errors.Is(err, driver.ErrRefused) || !errors.Is(err, down) {
					t.Fatalf("%s: %v", name, err)
				}
				undos := w.sink.batchesOf(sync.Undo)
				if len(undos) != len(w.sink.batchesOf(sync.Commit)) || describe(undos[len(undos)-1].Changes) != "step [1 1]>[1 0]" {
					t.Fatalf("%s: the change was not undone", name)
				}
			}
			w.checkReplay(start)
			w.sink.failWith(nil)
			w.must(w.db, update)
			w.expect("step [1 0]>[1 1]")
		})
	}
}

func TestTxHoldsItsChangesUntilCommit(t *testing.T) {
	for _, m := range modes {
		t.Run(m.name, func(t *testing.T) {
			t.Parallel()
			w := newWorld(t, m, driver.Config{}, createStep)
			w.commit(w.begin())
			tx := w.begin()
			if _, err := tx.Exec("INSERT INTO step VALUES (1, 0), (1, 0)"); err == nil {
				t.Fatal("a duplicate went in")
			}
			w.must(tx, "INSERT INTO step VALUES (?, ?)", 1, 0)
			prepared, err := tx.Prepare("UPDATE step SET n = ? WHERE id = ?")
			if err != nil {
				t.Fatal(err)
			}
			defer func() { _ = prepared.Close() }()
			if printed, err := printRows(prepared.Query(5, 1)); err != nil || printed != "[]" {
				t.Fatalf("a write through Query gave %q, %v", printed, err)
			}
			if _, err := tx.Exec("INSERT INTO step VALUES (2, 0), (1, 0)"); err == nil {
				t.Fatal("a duplicate went in")
			}
			w.expect("")
			w.commit(tx)
			w.expect("step []>[1 0]; step [1 0]>[1 5]")

			tx = w.begin()
			w.must(tx, "DELETE FROM step")
			if err := tx.Rollback(); err != nil {
				t.Fatal(err)
			}
			w.must(w.db, "UPDATE step SET n = 6")
			w.expect("step [1 5]>[1 6]")
		})
	}
}

// The victim of a deadlock loses its whole transaction, whichever statement meets it.
func TestDeadlockFailsTheTransaction(t *testing.T) {
	for name, meet := range map[string]func(*sql.Tx) error{
		"captured write": func(tx *sql.Tx) error { _, err := tx.Exec("UPDATE step SET n = 2 WHERE id = 2"); return err },
		"locking read":   func(tx *sql.Tx) error { _, err := printRows(tx.Query("SELECT * FROM step FOR UPDATE")); return err },
		"procedure":      func(tx *sql.Tx) error { _, err := tx.Exec("CALL swallow()"); return err },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := newWorld(t, plainMode, driver.Config{}, createStep, "INSERT INTO step VALUES (1,0),(2,0),(3,0),(4,0),(5,0)",
				"CREATE PROCEDURE swallow() BEGIN DECLARE CONTINUE HANDLER FOR 1213 DO 0; SELECT n INTO @n FROM step WHERE id = 2 FOR UPDATE; END")
			start, victim := w.snapshot(), w.begin()
			w.must(victim, "UPDATE step SET n = 1 WHERE id = 1")
			// InnoDB keeps the transaction that has changed more.
			heavy, err := w.Plain.Begin()
			if err != nil {
				t.Fatal(err)
			}
			defer func() { _ = heavy.Rollback() }()
			for id := 2; id <= 5; id++ {
				w.must(heavy, "UPDATE step SET n = 9 WHERE id = ?", id)
			}
			var wg stdsync.WaitGroup
			wg.Go(func() {
				_, _ = heavy.Exec("UPDATE step SET n = 9 WHERE id = 1")
				_ = heavy.Rollback()
			})
			_ = meet(victim)
			wg.Wait()
			if _, err := victim.Exec("UPDATE step SET n = 3 WHERE id = 3"); err == nil {
				t.Error("a write went through after the deadlock")
			}
			if err := victim.Commit(); err == nil {
				t.Error("Commit succeeded")
			}
			w.checkReplay(start)
			w.must(w.db, "UPDATE step SET n = 4 WHERE id = 1")
			w.expect("step [1 0]>[1 4]")
		})
	}
}

// The server's check of a doubtful text takes metadata locks, so it can be a deadlock's victim too.
func TestMetadataDeadlockFailsTheTransaction(t *testing.T) {
	t.Parallel()
	w := newWorld(t, plainMode, driver.Config{}, createStep, "INSERT INTO step VALUES (1,0)", "CREATE TABLE a_first (id INT PRIMARY KEY)")
	start, tx := w.snapshot(), w.begin()
	w.must(tx, "UPDATE step SET n = 1")
	var wg stdsync.WaitGroup
	wg.Go(func() { _, _ = w.Plain.Exec("RENAME TABLE a_first TO u_a, step TO u_b, u_a TO a_first, u_b TO step") })
	for waiting := 0; waiting == 0; {
		err := w.Plain.QueryRow("SELECT COUNT(*) FROM information_schema.PROCESSLIST WHERE DB = DATABASE() AND STATE LIKE '%metadata lock'").Scan(&waiting)
		if err != nil {
			t.Fatal(err)
		}
	}
	_, _ = printRows(tx.Query("SELECT 'x;--' FROM a_first"))
	_ = tx.Commit()
	wg.Wait()
	w.checkReplay(start)
}

func TestLimitOnReadsSparesWrites(t *testing.T) {
	t.Parallel()
	w := newWorld(t, plainMode, driver.Config{}, createStep, "INSERT INTO step VALUES (1,0)")
	if w.IsMariaDB(t) {
		t.Skip("MariaDB's limit is for every statement")
	}
	holder, conn := connOf(t, w.Plain), connOf(t, w.db)
	w.must(conn, "SET max_execution_time = 300")
	w.must(holder, "BEGIN")
	w.must(holder, "UPDATE step SET n = 9")
	var wg stdsync.WaitGroup
	wg.Go(func() {
		_, _ = holder.ExecContext(t.Context(), "DO SLEEP(1)")
		_, _ = holder.ExecContext(t.Context(), "ROLLBACK")
	})
	defer wg.Wait()
	w.must(conn, "UPDATE step SET n = 1 WHERE id = 1")
	w.expect("step [1 0]>[1 1]")
}

func TestLockWaitTimeoutFailsOnlyTheStatement(t *testing.T) {
	t.Parallel()
	w := newWorld(t, plainMode, driver.Config{}, createStep, "INSERT INTO step VALUES (1,0),(2,0)")
	holder := connOf(t, w.Plain)
	w.must(holder, "BEGIN")
	w.must(holder, "UPDATE step SET n = 9 WHERE id = 2")
	tx := w.begin()
	w.must(tx, "SET innodb_lock_wait_timeout = 1")
	w.must(tx, "UPDATE step SET n = 1 WHERE id = 1")
	_, err := tx.Exec("UPDATE step SET n = 1 WHERE id = 2")
	if server, ok := errors.AsType[*mysql.MySQLError](err); !ok || server.Number != 1205 {
		t.Fatal(err)
	}
	w.must(holder, "ROLLBACK")
	w.commit(tx)
	w.expect("step [1 0]>[1 1]")
}

// A write sees the latest rows, and must not start the snapshot sooner than the application does.
func TestIsolation(t *testing.T) {
	t.Parallel()
	w := newWorld(t, plainMode, driver.Config{}, createStep, "INSERT INTO step VALUES (1,0),(2,0),(3,0),(4,0)",
		"CREATE TABLE u_pick (id INT PRIMARY KEY)", "INSERT INTO u_pick VALUES (3)")
	tx := w.begin()
	w.must(tx, "UPDATE step SET n = 1 WHERE id = 1")
	w.must(tx, "DELETE FROM step WHERE id = (SELECT 50)")
	w.Exec(t, "UPDATE step SET n = 7 WHERE id = 2")
	var n int
	if err := tx.QueryRow("SELECT n FROM step WHERE id = 2").Scan(&n); err != nil || n != 7 {
		t.Fatalf("the first read saw %d, %v", n, err)
	}
	w.Exec(t, "UPDATE step SET n = 8 WHERE id = 2", "UPDATE u_pick SET id = 4")
	w.must(tx, "UPDATE step SET n = 8 WHERE id = 2")
	w.must(tx, "DELETE FROM step WHERE id IN (SELECT id FROM u_pick)")
	w.must(tx, "INSERT INTO step SELECT id + 5, 0 FROM u_pick")
	w.commit(tx)
	w.expect("step [1 0]>[1 1]; step [4 0]>[]; step []>[9 0]")
}

func TestReadCommittedPassesLockedRowsThatDoNotMatch(t *testing.T) {
	t.Parallel()
	w := newWorld(t, plainMode, driver.Config{}, createStep, "INSERT INTO step VALUES (1,0),(2,5)")
	holder := connOf(t, w.Plain)
	w.must(holder, "BEGIN")
	w.must(holder, "SELECT * FROM step WHERE id = 1 FOR UPDATE")
	tx := w.begin(&sql.TxOptions{Isolation: sql.LevelReadCommitted})
	w.must(tx, "SET innodb_lock_wait_timeout = 1")
	w.must(tx, "UPDATE step SET n = 6 WHERE n = 5")
	w.must(holder, "ROLLBACK")
	w.commit(tx)
	w.expect("step [2 5]>[2 6]")
}

// Under READ COMMITTED a row can appear between the locking read and the write.
func TestConcurrentWritersReplayExactly(t *testing.T) {
	for _, level := range []sql.IsolationLevel{sql.LevelReadUncommitted, sql.LevelReadCommitted, sql.LevelRepeatableRead, sql.LevelSerializable} {
		t.Run(level.String(), func(t *testing.T) {
			t.Parallel()
			w := newWorld(t, plainMode, driver.Config{}, "CREATE TABLE job (id INT PRIMARY KEY, prio INT, n INT, KEY (prio))")
			start := w.snapshot()
			statements := []string{
				"INSERT IGNORE INTO job VALUES (?, 1, 0)", "UPDATE job SET n = n + 1 WHERE id = ?", "DELETE FROM job WHERE prio = 2 AND id <= ?",
				"UPDATE job SET prio = 2 WHERE prio = 1 AND id >= ?", "INSERT INTO job VALUES (?, 1, 0) ON DUPLICATE KEY UPDATE n = n + 1",
				"REPLACE INTO job VALUES (?, 2, 0)", "DELETE FROM job WHERE id = ?",
			}
			var wg stdsync.WaitGroup
			for client := range 4 {
				wg.Go(func() {
					for i := range 40 {
						tx, err := w.db.BeginTx(context.Background(), &sql.TxOptions{Isolation: level})
						if err == nil {
							if _, err = tx.Exec(statements[(i+client*2)%len(statements)], (i+client)%3); err == nil {
								err = tx.Commit()
							}
							_ = tx.Rollback()
						}
						if server, ok := errors.AsType[*mysql.MySQLError](err); err != nil && (!ok || server.Number != 1213) {
							t.Error(err)
						}
					}
				})
			}
			wg.Wait()
			w.checkReplay(start)
		})
	}
}

func TestBatchesLockOnlyTheirOwnRows(t *testing.T) {
	t.Parallel()
	w := newWorld(t, plainMode, driver.Config{}, "CREATE TABLE line (id INT AUTO_INCREMENT PRIMARY KEY, v INT)", "INSERT INTO line VALUES (1,0),(2,0),(3,0)")
	tx, other := w.begin(), connOf(t, w.Plain)
	w.must(tx, "INSERT INTO line (v) VALUES (0),(0),(0)")
	w.must(tx, "INSERT INTO line (v) VALUES (0)"+strings.Repeat(",(0)", 200))
	w.must(tx, "INSERT INTO line (v) VALUES (0),(0),(0) ON DUPLICATE KEY UPDATE v = 1")
	w.must(tx, "INSERT INTO line VALUES (5000,0),(NULL,0),(4000 + 1,0)")
	w.must(other, "SET innodb_lock_wait_timeout = 1")
	w.must(other, "INSERT INTO line (v) VALUES (1)")
	w.must(other, "UPDATE line SET v = 1 WHERE id = 2")
}

func TestUpsertsOfDistinctKeysNeverDeadlock(t *testing.T) {
	t.Parallel()
	w := newWorld(t, plainMode, driver.Config{}, "CREATE TABLE kv (id INT PRIMARY KEY, mail INT UNIQUE, n INT)")
	start := w.snapshot()
	var wg stdsync.WaitGroup
	for client := range 16 {
		wg.Go(func() {
			for i := range 10 {
				id := (i*16 + client) * 4
				tx, err := w.db.Begin()
				for k, statement := range []string{
					"INSERT INTO kv VALUES (?, NULL, 0) ON DUPLICATE KEY UPDATE n = n + 1", "REPLACE INTO kv VALUES (?, NULL, 0)",
					"INSERT IGNORE INTO kv VALUES (?, NULL, 0)", "INSERT INTO kv SET id = ?",
				} {
					if err == nil {
						_, err = tx.Exec(statement, id+k)
					}
				}
				if err == nil {
					err = tx.Commit()
				}
				if err != nil {
					t.Error(err)
					_ = tx.Rollback()
				}
			}
		})
	}
	wg.Wait()
	w.checkReplay(start)
}

func TestLostConnectionNeverReachesTheSink(t *testing.T) {
	t.Parallel()
	w := newWorld(t, plainMode, driver.Config{}, createStep)
	tx := w.begin()
	w.must(tx, "INSERT INTO step VALUES (1, 0)")
	var id int
	if err := tx.QueryRow("SELECT CONNECTION_ID()").Scan(&id); err != nil {
		t.Fatal(err)
	}
	w.Exec(t, fmt.Sprint("KILL ", id))
	if _, err := tx.Exec("INSERT INTO step VALUES (2, 0)"); err == nil {
		t.Fatal("a write on a dead connection succeeded")
	}
	if err := tx.Commit(); err == nil || len(w.sink.batches) > 0 {
		t.Fatalf("Commit gave %v, and the sink got %d batches", err, len(w.sink.batches))
	}
}
