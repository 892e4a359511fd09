package driver_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/lockstep-sql/lockstep/driver"
)

var items = []string{
	"CREATE TABLE item (id INT PRIMARY KEY, grp INT, name VARCHAR(20), price DECIMAL(8,2), KEY (grp))",
	"INSERT INTO item VALUES (1,1,'a',1.5),(2,1,'b',2),(3,2,'c',NULL),(4,2,'d',4),(5,3,NULL,5)",
	"CREATE TABLE u_other (id INT PRIMARY KEY, ref INT, note VARCHAR(20))",
	"INSERT INTO u_other VALUES (1,2,'x'),(2,2,'y'),(3,4,'z')",
}

func TestUpdate(t *testing.T) {
	runScenarios(t, []scenario{
		{name: "simple", schema: items, steps: []any{
			"UPDATE item SET name = 'z' WHERE id = 1",
			with("UPDATE item SET name = ?, price = ? WHERE id = ?", `it's \ "x" é?`, "3.25", 2),
			with("/* lead */ UPDATE `item` AS i SET i.price = i.price * ? WHERE i.grp IN (?, ?) -- tail", 1.1, 1, "2"),
			with("UPDATE item SET name = CONCAT(name, ?) WHERE name LIKE ?", "!", "%"),
			"UPDATE item SET grp = 9 WHERE grp = 2",
			"UPDATE item SET grp = grp + 1 WHERE id = 1 AND grp = 1",
			"UPDATE item SET grp = grp + 1 WHERE id = 1 AND grp = 1",
			"UPDATE item SET grp = 9 WHERE grp >= 3",
			"UPDATE item SET name = name",
			"UPDATE item SET price = 0 WHERE id = 99;",
			"UPDATE item SET price = 1 WHERE id BETWEEN 1 AND 3 AND (grp = 1 OR name = 'q') AND CASE WHEN grp AND id THEN 1 END",
			"UPDATE item SET grp = LAST_INSERT_ID(grp + 40) WHERE id = 3",
			"UPDATE /*+ NO_ICP(item) */ item FORCE INDEX (grp) SET price = 7 WHERE grp = 9 ORDER BY price",
			"/*!40000 UPDATE item SET price = 8 */ /*!99999 , nonsense */ WHERE id = 4",
			"UPDATE item SET missing = 1", "UPDATE item SET grp = 1 WHERE nonsense nonsense", "UPDATE item SET price = 1e20", "UPDATE absent SET a = 1",
			"UPDATE item SET grp = 1 WHERE name = 5",
		}},
		{name: "limits, variables and subqueries", schema: items, steps: []any{
			"UPDATE item SET price = 0 WHERE grp < 3 ORDER BY id DESC LIMIT 1",
			with("UPDATE item SET price = 9 ORDER BY name LIMIT ?", 3),
			"SET @n = 0", "UPDATE item SET grp = (@n := @n + 1) WHERE @n < 3 ORDER BY id DESC", "SELECT @n",
			"UPDATE item SET name = 's' WHERE id IN (SELECT ref FROM u_other)",
			"UPDATE item SET name = (SELECT MAX(note) FROM u_other WHERE ref = item.id) WHERE grp > 0",
			"UPDATE item SET name = 'no' WHERE id IN (SELECT id FROM item)",
			onMySQL("WITH c AS (SELECT 5 AS n) UPDATE item SET name = 'cte' WHERE id = (SELECT n FROM c)"),
			"UPDATE item SET name = 'snd' WHERE name SOUNDS LIKE 'cte'",
			"SET sql_select_limit = 1", "UPDATE item SET price = 3", "DELETE FROM item WHERE id > 3", "SET sql_select_limit = DEFAULT",
		}},
		{name: "random", random: true, schema: items, steps: []any{
			"UPDATE item SET price = price + 1 WHERE RAND() < 0.5",
			"UPDATE item SET name = LEFT(UUID(), 8) ORDER BY RAND() LIMIT 2",
			"UPDATE item SET grp = 77 WHERE MICROSECOND(NOW(6)) % 5 + 1 = id",
			"UPDATE item JOIN (SELECT id FROM item ORDER BY RAND() LIMIT 2) pick USING (id) SET price = 42",
			"UPDATE item SET id = id + 10 * FLOOR(1 + RAND() * 1000)",
			"DELETE FROM item ORDER BY RAND() LIMIT 1",
			"DELETE item FROM item JOIN (SELECT id FROM item ORDER BY RAND() LIMIT 1) pick USING (id)",
			"DELETE FROM item WHERE RAND() < 0.5",
		}},
		{name: "keys", schema: append([]string{
			"CREATE TABLE person (name VARCHAR(9), n INT, v INT, PRIMARY KEY (name, n))",
			"INSERT INTO person VALUES ('bob',1,0),('bob',2,0),('x:y',1,0)",
		}, items...), steps: []any{
			"UPDATE item SET id = id + 1 ORDER BY id DESC",
			"UPDATE item SET id = id + 1",
			"UPDATE item SET id = id - 1",
			"UPDATE item SET id = 1, name = 'same' WHERE id = 1",
			"UPDATE item SET id = 10 WHERE id = 1",
			"UPDATE IGNORE item SET id = id + 1",
			"UPDATE IGNORE item SET id = 2, name = 'first'",
			"UPDATE item SET grp = grp + 50, id = grp + id WHERE grp = 2",
			"SET @n = 100", "UPDATE item SET id = (@n := @n + 1) ORDER BY name, price",
			"UPDATE person SET name = 'Bob' WHERE name = 'bob' AND n = 1",
			"UPDATE person SET name = UPPER(name), n = n + 1 ORDER BY n DESC",
			"UPDATE person SET v = 1 WHERE n > 0",
			"UPDATE item JOIN u_other o ON o.id + 100 = item.id SET item.id = o.id + 500",
		}},
		{name: "keys beside a subquery", schema: items, steps: []any{
			"UPDATE item SET id = id + 10 WHERE NOT EXISTS (SELECT 1 FROM u_other WHERE ref = item.id)",
			"UPDATE item SET id = id + 20 WHERE id IN (SELECT ref FROM u_other)",
		}},
		{name: "NULL over a default", schema: []string{
			"CREATE TABLE calm (id INT PRIMARY KEY, n INT DEFAULT 2, v CHAR(1), touched TIMESTAMP NULL ON UPDATE CURRENT_TIMESTAMP)",
			"INSERT INTO calm VALUES (1, NULL, 'a', NULL)",
		}, steps: []any{
			"UPDATE calm SET v = 'a' LIMIT 1", "UPDATE calm JOIN (SELECT 1 AS id) one USING (id) SET v = 'a'",
			"INSERT INTO calm (id) VALUES (1) ON DUPLICATE KEY UPDATE v = 'a'",
		}},
		{name: "joins", schema: slices.Concat(items, []string{
			"CREATE TABLE box (id INT PRIMARY KEY, item_id INT, size INT)", "INSERT INTO box VALUES (1,1,0),(2,1,0),(3,4,0)",
			"CREATE VIEW u_view AS SELECT * FROM u_other",
		}), steps: []any{
			"UPDATE item JOIN u_other o ON o.ref = item.id SET name = 'joined'",
			"UPDATE item i, box b SET i.price = 11, b.size = b.size + 1 WHERE b.item_id = i.id",
			"UPDATE item i LEFT JOIN box b ON b.item_id = i.id SET size = 5, name = LEFT(name, 1)",
			"UPDATE item a JOIN item b ON a.id = b.id + 1 SET a.price = b.grp",
			"UPDATE item a JOIN item b ON a.id = 1 AND b.id = 2 SET a.name = 'one', b.name = 'two'",
			"UPDATE u_other o JOIN item ON item.id = o.ref SET note = name",
			"UPDATE item JOIN u_other o ON o.ref = item.id SET o.note = 'both', item.grp = 8",
			onMySQL("WITH d (id, n) AS (VALUES ROW(1, 4)) UPDATE item AS m, d SET m.grp = d.n WHERE m.id = d.id"),
			"UPDATE item JOIN JSON_TABLE('[2,3]', '$[*]' COLUMNS (n INT PATH '$')) j ON j.n = item.id SET item.grp = 30",
			"UPDATE item JOIN u_view v ON v.ref = item.id SET price = 6",
			"DELETE b FROM box b JOIN item ON item.id = b.item_id WHERE item.id = 4",
			"DELETE FROM item, box USING item LEFT JOIN box ON box.item_id = item.id WHERE item.id IN (1, 3)",
			"DELETE item.*, u_other FROM item JOIN u_other ON ref = item.id WHERE ref = 2",
			"DELETE a FROM item a JOIN item b ON a.id > b.id",
		}},
		{name: "delete", schema: items, steps: []any{
			with("DELETE FROM item WHERE id = ?", 1),
			"-- name: Drop :exec\nDELETE FROM item WHERE id IN (NULL)",
			onMySQL("DELETE FROM item AS i WHERE i.id = 9"),
			"DELETE FROM item WHERE name = 5 LIMIT 1",
			onMySQL("DELETE FROM item WHERE id IN (SELECT id FROM item)"),
			"DELETE LOW_PRIORITY QUICK IGNORE FROM item WHERE id IN (SELECT ref FROM u_other WHERE id = 1 UNION SELECT 77 UNION ALL SELECT id + 50 FROM u_other ORDER BY 1)",
			"DELETE FROM item ORDER BY id DESC LIMIT 1",
			onMariaDB("DELETE FROM item WHERE id = 3 RETURNING id, UPPER(name)"),
			"DELETE FROM item",
		}},
		{name: "server-set columns and partitions", schema: []string{
			"CREATE TABLE note (id INT PRIMARY KEY, body TEXT, size INT AS (LENGTH(body)) VIRTUAL, edits INT DEFAULT 0, " +
				"touched TIMESTAMP(6) NULL ON UPDATE CURRENT_TIMESTAMP(6), rev INT DEFAULT 7 INVISIBLE) PARTITION BY HASH (id) PARTITIONS 2",
			"CREATE TRIGGER count_edits BEFORE UPDATE ON note FOR EACH ROW SET NEW.edits = OLD.edits + 1",
		}, steps: []any{
			"SET timestamp = 1700000000.5",
			"INSERT INTO note (id, body) VALUES (1,'a'),(2,'b'),(3,'c')",
			"UPDATE note SET body = 'long' WHERE size = 1 AND id < 3",
			"UPDATE note PARTITION (p1) SET rev = 8 WHERE edits < 2",
			"UPDATE note SET body = 'x' WHERE touched IS NULL LIMIT 5",
			"INSERT INTO note (id, body) VALUES (1,'again') ON DUPLICATE KEY UPDATE body = 'upserted'",
			"DELETE FROM note PARTITION (p0)", onMySQL("DELETE FROM note AS n PARTITION (p1) WHERE n.id = 3"),
		}},
		{name: "mapping", rules: map[string]driver.Rule{"account": {
			Exclude: []string{"secret"}, Where: "closed IS NULL AND name <> 'é\\\\'",
			Computed: map[string]string{"loud": "UPPER(name)", "day": "DATE(opened + INTERVAL 1 DAY)", "half": "id / 2"},
		}}, schema: []string{
			"CREATE TABLE account (id INT PRIMARY KEY, name VARCHAR(9), secret VARCHAR(9), closed DATETIME, opened TIMESTAMP NULL)",
		}, steps: []any{
			"SET time_zone = '+09:00'",
			with("INSERT INTO account VALUES (1,'a','s',NULL,?),(2,'b','s','2020-01-01',NULL),(3,'c','s',NULL,NULL)", time.Date(2024, 1, 1, 3, 0, 0, 0, time.UTC)),
			"UPDATE account SET secret = 't' WHERE secret = 's'",
			"UPDATE account SET closed = IF(closed IS NULL AND id = 3, '2021-01-01', NULL)",
			"UPDATE account a JOIN (SELECT 1 AS id, 'x' AS name) d USING (id) SET a.name = d.name",
			"INSERT INTO account (id) VALUES (3) ON DUPLICATE KEY UPDATE closed = NULL",
			"DELETE FROM account WHERE id = 2",
		}},
	})
}

func TestCascades(t *testing.T) {
	tree := []string{
		"CREATE TABLE u_shop (id INT PRIMARY KEY, code VARCHAR(9) UNIQUE, note INT)",
		"CREATE TABLE u_aisle (shop INT, n INT, PRIMARY KEY (shop, n), FOREIGN KEY (shop) REFERENCES u_shop (id) ON DELETE CASCADE ON UPDATE CASCADE)",
		"CREATE TABLE shelf (shop INT, aisle INT, n INT, PRIMARY KEY (shop, aisle, n), FOREIGN KEY (shop, aisle) REFERENCES u_aisle (shop, n) ON DELETE CASCADE ON UPDATE CASCADE)",
		"CREATE TABLE sign (id INT PRIMARY KEY, code VARCHAR(9), FOREIGN KEY (code) REFERENCES u_shop (code) ON DELETE SET NULL ON UPDATE CASCADE)",
		"INSERT INTO u_shop VALUES (1,'a',0),(2,'b',0),(3,'c',0),(4,'d',0),(5,NULL,0)",
		"INSERT INTO u_aisle VALUES (1,1),(1,2),(2,1),(3,1),(4,1)",
		"INSERT INTO shelf VALUES (1,1,1),(1,2,1),(2,1,1),(2,1,2),(3,1,1),(4,1,1)",
		"INSERT INTO sign VALUES (1,'A'),(2,'b'),(3,NULL),(4,'c'),(5,'d')",
	}
	runScenarios(t, []scenario{
		{name: "updates", schema: tree, steps: []any{
			"UPDATE u_shop SET note = 1",
			"UPDATE u_shop SET code = code, note = 2 WHERE id = 1",
			"UPDATE u_shop SET code = 'z' WHERE id = 1",
			"UPDATE u_shop SET id = id + 1 ORDER BY id DESC",
			"SET @n = 0", "UPDATE u_shop SET id = (@n := @n + 1), code = CONCAT('n', @n) ORDER BY id", "SELECT @n",
			"UPDATE IGNORE u_shop SET id = id + 1",
			"UPDATE u_aisle SET n = n + 5 WHERE shop = 1",
			"INSERT INTO u_shop VALUES (2,'q',0),(9,'r',0) ON DUPLICATE KEY UPDATE code = VALUES(code)",
			"UPDATE u_shop s JOIN sign ON sign.code = s.code SET s.id = s.id + 20 WHERE sign.id = 4",
			"SET foreign_key_checks = 0", "UPDATE u_shop SET id = 50 WHERE id = 2", "DELETE FROM u_shop WHERE id = 1",
		}},
		{name: "deletes", schema: tree, steps: []any{
			"DELETE FROM u_shop WHERE id = 1",
			"DELETE FROM u_aisle WHERE shop = 2",
			"REPLACE INTO u_shop VALUES (3,'x',9)",
			"DELETE s FROM u_shop s JOIN sign USING (code)",
			"DELETE FROM u_shop",
		}},
		// It has no twin, since MySQL 9.6 does not cascade from the last victim.
		{name: "several victims", random: true, schema: tree, steps: []any{"REPLACE INTO u_shop VALUES (3,'d',9)"}},
		{name: "skipped updates", schema: []string{
			"CREATE TABLE u_team (id INT PRIMARY KEY)", "INSERT INTO u_team VALUES (1),(2),(3)",
			"CREATE TABLE player (id INT PRIMARY KEY, team INT, FOREIGN KEY (team) REFERENCES u_team (id) ON UPDATE SET NULL)",
			"INSERT INTO player VALUES (1,1),(2,2),(3,3)",
		}, steps: []any{"UPDATE IGNORE u_team SET id = 3 WHERE id = 1", "INSERT IGNORE INTO u_team VALUES (2) ON DUPLICATE KEY UPDATE id = 3"}},
		{name: "self-reference", schema: []string{
			"CREATE TABLE node (id INT PRIMARY KEY, parent INT, FOREIGN KEY (parent) REFERENCES node (id) ON DELETE CASCADE)",
			"INSERT INTO node VALUES (1,NULL),(2,1),(3,2),(4,2),(5,NULL),(6,5),(7,NULL),(8,7)",
			"CREATE TABLE pin (id INT PRIMARY KEY, node INT, FOREIGN KEY (node) REFERENCES node (id))", "INSERT INTO pin VALUES (1,6)",
		}, steps: []any{
			"DELETE FROM node WHERE id = 5", "DELETE FROM node WHERE id <= 2", "REPLACE INTO node VALUES (7,NULL)", "DELETE IGNORE FROM node WHERE id >= 6",
		}},
	})
}

// A lax sql_mode stores dates that a stricter one cannot name.
func TestIrregularDatesInKeysAreCapturedOrRefused(t *testing.T) {
	t.Parallel()
	w := newWorld(t, plainMode, driver.Config{},
		"CREATE TABLE day (id INT, d DATE, v INT, PRIMARY KEY (d, id))", "CREATE TABLE moment (id INT, d DATETIME PRIMARY KEY, v INT)",
		"CREATE TABLE host (id INT PRIMARY KEY, d DATE UNIQUE, v INT)",
		"CREATE TABLE guest (id INT PRIMARY KEY, d DATE, FOREIGN KEY (d) REFERENCES host (d) ON DELETE CASCADE ON UPDATE CASCADE)")
	conn := connOf(t, w.db)
	for _, date := range []string{"0000-00-00", "2020-00-15", "2024-02-30"} {
		for _, sqlMode := range []string{"ALLOW_INVALID_DATES", "", "NO_ZERO_DATE,NO_ZERO_IN_DATE", "TRADITIONAL"} {
			for _, write := range []string{
				"DELETE IGNORE FROM %s", "DELETE FROM %s LIMIT 9", "DELETE FROM %s WHERE id = 1",
				"UPDATE %s SET v = 1", "UPDATE IGNORE %s SET v = 1 LIMIT 9", "UPDATE IGNORE %s SET d = '2001-01-01' WHERE id = 1",
			} {
				for _, table := range []string{"day", "moment", "host"} {
					w.must(conn, "SET sql_mode = 'ALLOW_INVALID_DATES'")
					w.must(conn, "BEGIN")
					w.must(conn, "DELETE FROM "+table)
					w.must(conn, "INSERT INTO "+table+" VALUES (1, '"+date+"', 0), (2, '2024-01-01', 0)")
					w.must(conn, "INSERT IGNORE INTO guest SELECT id, d FROM host")
					w.must(conn, "COMMIT")
					w.must(conn, "SET sql_mode = '"+sqlMode+"'")
					w.sink.take()
					before, statement := w.snapshot(), fmt.Sprintf(write, table)
					if _, err := conn.ExecContext(t.Context(), statement); err != nil && sqlMode == "ALLOW_INVALID_DATES" {
						t.Errorf("%s with %s: %v", statement, date, err)
					}
					w.checkReplay(before)
				}
			}
		}
	}
}
