package driver_test

import (
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/lockstep-sql/lockstep/driver"
	"github.com/lockstep-sql/lockstep/internal/catalog"
	"github.com/lockstep-sql/lockstep/internal/testserver"
)

func TestRefusals(t *testing.T) {
	base := []string{createStep, "INSERT INTO step VALUES (1, 0)", "CREATE TABLE u_log (id INT PRIMARY KEY)", "CREATE TABLE bare (id INT PRIMARY KEY)"}
	schema := func(more ...string) []string { return slices.Concat(base, more) }
	runScenarios(t, []scenario{
		{name: "triggers", schema: schema(
			"CREATE TABLE u_source (id INT PRIMARY KEY)", "CREATE TABLE u_far (id INT PRIMARY KEY)",
			`CREATE TRIGGER fills AFTER INSERT ON u_source FOR EACH ROW BEGIN SET @s = 'it''s'; UPDATE step SET n = n + 1; END`,
			"CREATE TRIGGER relays AFTER DELETE ON u_far FOR EACH ROW INSERT INTO u_source VALUES (OLD.id)",
			"CREATE TRIGGER logs AFTER UPDATE ON step FOR EACH ROW INSERT INTO u_log SELECT n FROM step WHERE id = NEW.id",
			"CREATE TABLE made (id CHAR(36) PRIMARY KEY)", "CREATE TRIGGER makes BEFORE INSERT ON made FOR EACH ROW SET NEW.id = UUID()",
		), steps: []any{
			refused("INSERT INTO u_source VALUES (1)"), "DELETE FROM u_source", "INSERT INTO u_far VALUES (1)", refused("DELETE FROM u_far"),
			"UPDATE step SET n = 5", refused("INSERT INTO made VALUES ('')"),
		}},
		{name: "views and routines", schema: schema(
			"CREATE VIEW u_steps AS SELECT * FROM step", "CREATE VIEW u_deeper AS SELECT * FROM u_steps", "CREATE VIEW u_logs AS SELECT * FROM u_log",
			"CREATE PROCEDURE writes() lbl: BEGIN DECLARE EXIT HANDLER FOR SQLEXCEPTION DELETE FROM step; DO 1; END",
			"CREATE PROCEDURE indirect() CALL writes()",
			"CREATE PROCEDURE harmless(v INT) BEGIN INSERT INTO u_log SELECT id + v FROM step; SELECT REPLACE('a', 'b', 'c'), TRUNCATE(1.5, 0) FROM step FOR UPDATE; END",
			"CREATE PROCEDURE commits() BEGIN COMMIT; START TRANSACTION; END",
			"CREATE PROCEDURE builds() BEGIN PREPARE s FROM 'DO 1'; EXECUTE s; END",
			"CREATE FUNCTION bump() RETURNS INT DETERMINISTIC BEGIN UPDATE step SET n = n + 1; RETURN 1; END",
			"CREATE FUNCTION twice(v INT) RETURNS INT DETERMINISTIC RETURN v * 2",
			"CREATE FUNCTION st_latitude(v INT) RETURNS INT DETERMINISTIC RETURN bump()",
			"CREATE PROCEDURE scratches() BEGIN CREATE TEMPORARY TABLE scratch (v INT); INSERT INTO scratch VALUES (1); END",
			"CREATE FUNCTION counts() RETURNS INT DETERMINISTIC BEGIN INSERT INTO u_log SELECT COUNT(*) + 100 FROM u_log; RETURN 77; END",
			"CREATE VIEW u_bumps AS SELECT bump() AS b",
		), steps: []any{
			refused("UPDATE u_steps SET n = 1"), refused("INSERT INTO u_deeper VALUES (2, 2)"), "SELECT * FROM u_deeper", "INSERT INTO u_logs VALUES (1)",
			refused("CALL writes()"), refused("CALL indirect"), refused("CALL builds()"), "CALL harmless(10)",
			refused("SELECT bump()"), refused("DO 1 + `Bump` ()"), refused("SET @x = bump()"), refused("SELECT * FROM u_log, u_bumps"),
			refused("SELECT * FROM { OJ u_bumps LEFT JOIN u_log ON 1 }"), refused("SELECT st_latitude(1)"), refused("SHOW VARIABLES WHERE bump() = 0"), "CALL scratches()", "INSERT INTO bare SELECT SQL_NO_CACHE counts()",
			refused("INSERT INTO u_log VALUES (bump())"), "UPDATE step SET n = twice(4) WHERE twice(id) = 2",
			"BEGIN", "INSERT INTO step VALUES (2, 0)", "CALL harmless(20)", refused("CALL commits()"), "COMMIT",
			"CALL commits()", "INSERT INTO step VALUES (3, 0)", "ROLLBACK",
			refused("CREATE EVENT later ON SCHEDULE AT NOW() + INTERVAL 1 DAY DO DELETE FROM step"),
		}},
		{name: "PREPARE, LOAD DATA and XA", schema: base, steps: []any{
			"PREPARE w FROM 'UPDATE step SET n = 1'", refused("EXECUTE w"),
			"SET @sql = 'INSERT INTO u_log VALUES (?)', @v = 4", "PREPARE W FROM @sql", "EXECUTE w USING @v", "DEALLOCATE PREPARE w", "EXECUTE w",
			"PREPARE ddl FROM 'CREATE TABLE u_new (id INT)'", "BEGIN", "INSERT INTO step VALUES (2, 0)", "EXECUTE ddl", "ROLLBACK",
			refused("LOAD DATA LOCAL INFILE 'rows.txt' INTO TABLE step"),
			step{sql: "EXECUTE IMMEDIATE 'DELETE FROM step'", refused: true, only: "MariaDB"},
			step{sql: "BEGIN NOT ATOMIC DELETE FROM step; END", refused: true, only: "MariaDB"},
			step{sql: "SET STATEMENT max_statement_time = 9 FOR UPDATE step SET n = 1", refused: true, only: "MariaDB"},
			onMariaDB("SET STATEMENT max_statement_time = 9 FOR BEGIN"), onMariaDB("DELETE FROM step"), "ROLLBACK",
			step{sql: "ANALYZE DELETE FROM step", refused: true, only: "MariaDB"},
			onMariaDB("/*M! DELETE FROM step WHERE id = 2 */"), "DELETE FROM step nonsense nonsense",
		}},
		{name: "DDL", schema: schema("INSERT INTO u_log VALUES (1)", "CREATE TABLE parts (id INT PRIMARY KEY) PARTITION BY HASH (id) PARTITIONS 2", "INSERT INTO parts VALUES (1)"), steps: []any{
			"BEGIN", "INSERT INTO bare VALUES (1)", refused("TRUNCATE bare"), "ROLLBACK",
			refused("TRUNCATE TABLE step"), refused("DROP TABLE IF EXISTS u_absent, step"), refused("RENAME TABLE step TO u_gone"),
			refused("RENAME TABLE u_log TO u_via, u_via TO fresh"), refused("ALTER TABLE u_log RENAME TO fresh"),
			refused("ALTER TABLE parts TRUNCATE PARTITION p1"), refused("CREATE TABLE copy (PRIMARY KEY (id)) SELECT * FROM u_log"),
			"TRUNCATE bare", "RENAME TABLE bare TO bare2", "DROP TABLE bare2", "DROP TABLE IF EXISTS bare", "TRUNCATE u_log",
			"CREATE TABLE u_copy SELECT * FROM step", "CREATE TABLE similar LIKE step", "ALTER TABLE step RENAME COLUMN n TO m, ADD KEY (m)", "ALTER TABLE step RENAME COLUMN m TO n",
		}},
		{name: "temporary tables", schema: base, steps: []any{
			"BEGIN", "UPDATE step SET n = 1", "CREATE TEMPORARY TABLE step (id INT PRIMARY KEY, n INT)", "INSERT INTO step VALUES (5, 5)", "SELECT * FROM step", "COMMIT",
			"UPDATE step SET n = 6", "TRUNCATE step", "DROP TABLE step", "UPDATE step SET n = 2",
			"CREATE TEMPORARY TABLE scratch (v INT)", "INSERT INTO scratch VALUES (1)", "UPDATE step JOIN scratch ON v = id SET n = 3", "DELETE scratch FROM scratch JOIN step",
			"CREATE TEMPORARY TABLE bare (other INT)", "INSERT INTO bare (other) VALUES (1)",
		}},
	})
}

func TestXAAndDropDatabaseAreRefused(t *testing.T) {
	t.Parallel()
	w := newWorld(t, plainMode, driver.Config{}, createStep, "CREATE TABLE u_log (id INT)")
	conn, xid := connOf(t, w.db), "'"+w.Name+"'"
	w.must(conn, "XA START "+xid)
	w.must(conn, "INSERT INTO u_log VALUES (1)")
	if _, err := conn.ExecContext(t.Context(), "INSERT INTO step VALUES (1, 0)"); !errors.Is(err, driver.ErrUnsupported) {
		t.Error(err)
	}
	w.must(conn, "XA END "+xid)
	w.must(conn, "XA PREPARE "+xid)
	if w.IsMariaDB(t) {
		w.must(conn, "XA COMMIT "+xid)
	} else {
		w.Exec(t, "XA COMMIT "+xid)
	}
	w.must(conn, "INSERT INTO step VALUES (2, 0)")
	w.expect("step []>[2 0]")
	if _, err := w.db.Exec("DROP DATABASE " + w.Name); !errors.Is(err, driver.ErrUnsupported) {
		t.Error(err)
	}
}

func TestUnusableTables(t *testing.T) {
	t.Parallel()
	w := newWorld(t, plainMode, driver.Config{Tables: map[string]driver.Rule{
		"keyless": {}, "isam": {}, "typo": {Exclude: []string{"pasword"}}, "hides_key": {Exclude: []string{"id"}},
		"bad_filter": {Where: "missing > 0"}, "clash": {Rename: map[string]string{"password": "id"}},
	}}, "CREATE TABLE keyless (id INT, UNIQUE (id))", "CREATE TABLE isam (id INT PRIMARY KEY) ENGINE=MyISAM",
		"CREATE TABLE typo (id INT PRIMARY KEY, password INT)", "CREATE TABLE hides_key LIKE typo", "CREATE TABLE bad_filter LIKE typo", "CREATE TABLE clash LIKE typo")
	for table, want := range map[string]string{
		"keyless": "no primary key", "isam": "ENGINE=InnoDB", "typo": `"pasword"; the columns are [id, password]`,
		"hides_key": "part of the key", "bad_filter": "missing", "clash": "two fields",
	} {
		_, err := w.db.Exec("INSERT INTO " + table + " (id) VALUES (1)")
		if !errors.Is(err, driver.ErrUnsupported) || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", table, err, want)
		}
		if rows, _ := printRows(w.db.Query("SELECT id FROM " + table)); rows != "[id]" {
			t.Errorf("%s holds %s", table, rows)
		}
	}
}

func TestSchemaChangeByAnotherProgram(t *testing.T) {
	for _, m := range modes {
		t.Run(m.name, func(t *testing.T) {
			t.Parallel()
			w := newWorld(t, m, driver.Config{}, "CREATE TABLE item (id INT PRIMARY KEY, a INT, b INT)")
			w.must(w.db, "INSERT INTO item VALUES (1,1,1)")
			w.expect("item []>[1 1 1]")
			for _, change := range []struct{ ddl, write, want string }{
				{"ALTER TABLE item DROP b, ADD c INT DEFAULT 5 AFTER id", "UPDATE item SET a = 2 WHERE id = 1", "item [1 5 1]>[1 5 2]"},
				{"ALTER TABLE item ADD d CHAR(1) DEFAULT 'd'", "UPDATE item SET a = (@n := a + 1) LIMIT 1", "item [1 5 2 d]>[1 5 3 d]"},
				{"ALTER TABLE item MODIFY c VARCHAR(9), ADD e INT", "INSERT INTO item VALUES (2,'x',0,'y',9)", "item []>[2 x 0 y 9]"},
				{"ALTER TABLE item ADD UNIQUE (c)", "REPLACE INTO item (id, c) VALUES (3,'x')", "item [2 x 0 y 9]>[]; item []>[3 x <nil> d <nil>]"},
				{"ALTER TABLE item RENAME COLUMN id TO k, DROP a, DROP d, DROP e", "DELETE FROM item WHERE c = 'x'", "item [3 x]>[]"},
				{"CREATE TABLE fresh (id INT PRIMARY KEY, k INT, FOREIGN KEY (k) REFERENCES item (k) ON DELETE CASCADE)", "INSERT INTO fresh VALUES (7,1)", "fresh []>[7 1]"},
				{"DO 0", "DELETE FROM item", "item [1 5]>[]; fresh [7 1]>[]"},
			} {
				w.Exec(t, change.ddl)
				tx := w.begin()
				w.must(tx, "DO 0")
				w.must(tx, change.write)
				w.commit(tx)
				w.expect(change.want)
			}
		})
	}
}

func TestNewTriggerIsNoticedWithinMaxAge(t *testing.T) {
	t.Parallel()
	w := newWorld(t, plainMode, driver.Config{}, createStep, "CREATE TABLE u_log (id INT)")
	w.must(w.db, "INSERT INTO u_log VALUES (1)")
	w.Exec(t, "CREATE TRIGGER fills AFTER INSERT ON u_log FOR EACH ROW DELETE FROM step")
	time.Sleep(catalog.MaxAge)
	if _, err := w.db.Exec("INSERT INTO u_log VALUES (2)"); !errors.Is(err, driver.ErrUnsupported) || !strings.Contains(err.Error(), "trigger") {
		t.Fatal(err)
	}
	w.must(w.db, "DROP TRIGGER fills")
	w.must(w.db, "INSERT INTO u_log VALUES (3)")
}

// MySQL runs the triggers that it hides from an account.
func TestAccountMustSeeTriggers(t *testing.T) {
	t.Parallel()
	database := testserver.MySQL(t)
	account := "`" + database.Name + "`@`%`"
	database.Exec(t, createStep, "CREATE TABLE u_log (id INT)", "CREATE PROCEDURE unseen() DELETE FROM step",
		"CREATE TRIGGER calls AFTER INSERT ON u_log FOR EACH ROW CALL unseen()", "CREATE USER "+account+" IDENTIFIED BY 'secret'", "GRANT SELECT, INSERT, UPDATE, DELETE, CREATE, ALTER ON "+database.Name+".* TO "+account)
	t.Cleanup(func() { database.Exec(t, "DROP USER "+account) })
	write := func(config driver.Config, statement string) error {
		server := database.Config()
		server.User, server.Passwd, config.Tables = database.Name, "secret", syncedByDefault()
		_, err := openWith(t, server, new(recorder), config).Exec(statement)
		return err
	}
	grant := "GRANT TRIGGER ON `" + database.Name + "`.* TO " + account
	const update, indirect = "UPDATE step SET n = 1", "INSERT INTO u_log VALUES (1)"
	for _, statement := range []string{update, indirect} {
		if err := write(driver.Config{}, statement); err == nil || !strings.Contains(err.Error(), grant) && !errors.Is(err, driver.ErrUnsupported) {
			t.Fatal(err)
		}
	}
	if err := write(driver.Config{AssumeNoTriggers: true}, update); err != nil {
		t.Fatal(err)
	}
	database.Exec(t, grant)
	if err := write(driver.Config{}, update); err != nil {
		t.Fatal(err)
	}
	if err := write(driver.Config{}, indirect); !errors.Is(err, driver.ErrUnsupported) || !strings.Contains(err.Error(), "GRANT EXECUTE") {
		t.Fatal(err)
	}
}
