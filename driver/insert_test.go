package driver_test

import (
	"math"
	"strings"
	"testing"
	"time"
)

func TestInsert(t *testing.T) {
	lines := []string{"CREATE TABLE line (id INT AUTO_INCREMENT PRIMARY KEY, v INT DEFAULT 3, tag VARCHAR(9) UNIQUE)"}
	runScenarios(t, []scenario{
		{name: "ids", schema: lines, steps: []any{
			"INSERT INTO line (v) VALUES (1)",
			with("INSERT INTO line (v, tag) VALUES (?, ?), (?, ?)", 2, "a", nil, []byte("b")),
			"INSERT line VALUES (10, 1, NULL), (9, 1, NULL)",
			"INSERT INTO line VALUES ()", "INSERT INTO line () VALUES (), ()",
			"INSERT INTO line SET v = LAST_INSERT_ID(), tag = 'set'",
			with("INSERT INTO line (id) VALUES (?), (0), (DEFAULT), ('0')", nil),
			"INSERT INTO line (id, v) VALUES (NULL,1), (50,2), (NULL,LAST_INSERT_ID())",
			"INSERT INTO line (id) VALUES (100)",
			"INSERT INTO line (id) VALUES (NULL), (60), (NULL)",
			"INSERT INTO line (id) VALUES (200 + 1), (-5), (NULLIF(1, 1))",
			"INSERT INTO line (id, v) VALUES (300, LAST_INSERT_ID(77))",
			"SET auto_increment_increment = 5", "INSERT INTO line (v) VALUES (4), (5), (6)",
			"SET sql_mode = 'NO_AUTO_VALUE_ON_ZERO'", "INSERT INTO line (id) VALUES (0)",
			"INSERT INTO line (id) VALUES (400), (1)", "INSERT INTO line VALUES (1)", "INSERT INTO line (missing) VALUES (1)",
			onMariaDB("INSERT INTO line (v) VALUES (7), (8) RETURNING id, v"),
		}},
		{name: "reported ids", schema: append([]string{
			"CREATE TABLE fired (id INT AUTO_INCREMENT PRIMARY KEY, v INT)", "CREATE TRIGGER f BEFORE INSERT ON fired FOR EACH ROW SET NEW.v = 1",
			"CREATE TABLE checked (id INT AUTO_INCREMENT PRIMARY KEY, v INT CHECK (v > 0))",
		}, lines...), steps: []any{
			"INSERT INTO line (id) VALUES (NULLIF(0, 0)), (NULLIF(0, 0))", "INSERT INTO line (id) VALUES (NULLIF(0, 0)), (20), (NULL)",
			"REPLACE INTO line (id) VALUES (1), (30)", "INSERT INTO fired (id) SELECT id FROM line ORDER BY id",
			"INSERT INTO line (id) SELECT 1 ON DUPLICATE KEY UPDATE v = 9", "INSERT IGNORE INTO checked VALUES (5, 1), (NULL, 0)",
			"INSERT IGNORE INTO line (id, v) VALUES (NULL, LAST_INSERT_ID()), (7, 0)",
			"INSERT INTO line (id) VALUES (550), (1 + 1) ON DUPLICATE KEY UPDATE v = v",
			"INSERT INTO line (id) VALUES (550), (1 + 1) ON DUPLICATE KEY UPDATE v = v",
			onMySQL("INSERT INTO line () VALUES (), () AS new ON DUPLICATE KEY UPDATE v = new.v"),
			"SET sql_mode = 'NO_AUTO_VALUE_ON_ZERO'", "INSERT INTO line (id) VALUES (560), (0)",
			"INSERT INTO line (id) VALUES (1), (600) ON DUPLICATE KEY UPDATE id = LAST_INSERT_ID(id)",
		}},
		{name: "keys as parameters", schema: []string{
			"CREATE TABLE lap (t TIME(3) PRIMARY KEY, v INT)", "INSERT INTO lap VALUES ('00:00:00', 0)",
			"CREATE TABLE wide (k VARCHAR(8) CHARACTER SET utf16 PRIMARY KEY, v INT)",
		}, steps: []any{
			with("INSERT INTO lap VALUES (?, 1)", "00:00:01"), with("REPLACE INTO lap VALUES (?, 2)", "00:00:02"),
			with("INSERT INTO wide VALUES (?, ?), (?, ?), (?, ?) ON DUPLICATE KEY UPDATE v = 0", "", "1.0", "bobby", 2, "7", 3),
		}},
		{name: "ignored error in a trigger", random: true, schema: []string{
			"CREATE TABLE low (k VARCHAR(8) PRIMARY KEY)", "CREATE TRIGGER l BEFORE INSERT ON low FOR EACH ROW SET NEW.k = LOWER(NEW.k)",
		}, steps: []any{"INSERT IGNORE INTO low VALUES (''), ('A'), (NULL)"}},
		{name: "arguments that change type", schema: []string{
			"CREATE TABLE loose (id INT AUTO_INCREMENT PRIMARY KEY, y YEAR, word VARCHAR(9), n INT, big BIGINT, t TIME)",
		}, steps: []any{
			with("INSERT INTO loose (y, word, n, t) VALUES (?, ?, ?, ?)", 1901, 7, 1.5, "1:00"),
			with("INSERT INTO loose (y, word, n, t) VALUES (?, ?, ?, ?)", "0", "007", "2.5", "1:00"),
			with("UPDATE loose SET n = 1 WHERE word = ? AND t = ?", 7, "1:00"),
			with("UPDATE loose SET n = 1 WHERE word = ? AND t = ?", "8", "1:00"),
			with("DELETE FROM loose WHERE word = ? AND t = ?", 8, "1:00"),
			with("DELETE FROM loose WHERE word = ? AND t = ?", "007", "1:00"),
			"INSERT INTO loose (word, t) VALUES ('07', '1:00')",
			"SET @w = 8", with("DELETE FROM loose WHERE word = @w AND t = ?", "1:00"),
			"SET @w = '07'", with("DELETE FROM loose WHERE word = @w AND t = ?", "1:00"),
			"INSERT INTO loose (big, t) VALUES (9007199254740992, '1:00'), (9007199254740993, '1:00')",
			with("DELETE FROM loose WHERE big = ? AND t = ?", "1.5e0", "1:00"),
			with("DELETE FROM loose WHERE big = ? AND t = ?", "9007199254740993", "1:00"),
		}},
		{name: "half for an id", schema: []string{"CREATE TABLE half (id INT AUTO_INCREMENT PRIMARY KEY, n INT)", "INSERT INTO half VALUES (3, 0)"}, steps: []any{
			with("INSERT INTO half VALUES (?, 1), (?, 2) ON DUPLICATE KEY UPDATE n = VALUES(n)", 2.5, 6.5),
			with("REPLACE INTO half VALUES (?, 3), (?, 4)", 2.5, 8.5),
		}},
		{name: "random cells beside clamped keys", random: true, schema: []string{
			"CREATE TABLE dice (a TINYINT, b INT, n INT CHECK (n < 1), PRIMARY KEY (a, b))",
		}, steps: []any{
			"INSERT IGNORE INTO dice VALUES (300, 0, 0)" + strings.Repeat(", (300, RAND() * 1e9, FLOOR(RAND() * 2))", 40),
		}},
		{name: "prefix key after an instant ALTER", schema: []string{
			"CREATE TABLE stem (word VARCHAR(9), v INT, PRIMARY KEY (word(2)))", "INSERT INTO stem VALUES ('Bob', 1), ('ann', 1), ('eve', 1)",
			"ALTER TABLE stem ADD spare INT AFTER word", "ALTER TABLE stem DROP spare",
		}, steps: []any{
			"INSERT INTO stem VALUES ('bobby', 2), ('zed', 2) ON DUPLICATE KEY UPDATE word = REVERSE(word)",
			"REPLACE INTO stem VALUES ('anna', 3), ('annie', 4)", "UPDATE stem SET word = CONCAT('q', word) WHERE word = 'eve'",
			"UPDATE stem SET word = CONCAT(word, 'y') ORDER BY word LIMIT 2",
		}},
		{name: "fractions for integer keys", schema: []string{
			"CREATE TABLE pair (a INT, b INT UNSIGNED, v INT, PRIMARY KEY (a, b))", "CREATE TABLE solo (b INT PRIMARY KEY, v INT)",
			"INSERT INTO pair VALUES (1,3,0),(2,3,0),(3,3,0),(4,3,0),(5,3,0),(6,3,0),(7,3,0),(7,9,0),(8,3,0)", "INSERT INTO solo VALUES (3,0),(5,0),(7,0),(-3,0)",
		}, steps: []any{
			"INSERT INTO pair VALUES (1, 2.5e0, 1), (1, 7, 1)", "INSERT IGNORE INTO pair VALUES (2, 2.5e0, 1), (2, 7, 1)",
			"INSERT INTO pair VALUES (3, 5e0 / 2, 1), (3, 7, 1) ON DUPLICATE KEY UPDATE v = 2", "REPLACE INTO pair VALUES (4, SQRT(6.25), 1), (4, 7, 1)",
			with("INSERT INTO pair VALUES (5, ?, 1), (5, ? * 1e0, 1)", 8, 2.5), "INSERT INTO pair VALUES (6, 2.5e0, 1)",
			"UPDATE pair SET b = 2.5e0 WHERE a = 7 AND b = 9", "INSERT INTO pair SELECT 8, 2.5e0 * b / 3, 1 FROM pair WHERE a = 8 UNION SELECT 8, 7, 1",
			"INSERT INTO solo VALUES (2.5e0, 1), (-2.5e0, 1), (20, 1)", "INSERT INTO solo VALUES (4.5e0, 1)", "UPDATE solo SET b = 6.5e0 WHERE b = 20",
			"INSERT INTO pair VALUES (9, 3, 0)", with("INSERT INTO pair VALUES (9, ?, 1), (9, 7, 1)", 4.5),
			"UPDATE pair JOIN solo ON solo.b = 3 SET pair.b = pair.b / 2 + 10 WHERE a = 1 AND pair.b = 7",
			refused("UPDATE pair JOIN solo ON solo.b = 3 SET pair.b = 2.5e0 WHERE a = 9 AND pair.b = 7"),
		}},
		{name: "NULL for an ENUM key", schema: []string{
			"CREATE TABLE label (k ENUM('a','b','c') PRIMARY KEY, v INT)", "INSERT INTO label VALUES ('a', 0)",
		}, steps: []any{
			"SET sql_mode = ''", "INSERT IGNORE INTO label VALUES (NULL, 1), ('b', 1)", "DELETE FROM label", "INSERT IGNORE INTO label VALUES (NULL, 2), ('c', 2)",
		}},
		{name: "partitions and prefixes", schema: []string{
			"CREATE TABLE part (a BIGINT, b BIGINT, PRIMARY KEY (a, b)) PARTITION BY KEY (a) PARTITIONS 2",
			"CREATE TABLE stem (word VARCHAR(9), PRIMARY KEY (word(2)))", "INSERT INTO stem VALUES ('bob')",
		}, steps: []any{
			with("INSERT INTO part VALUES (5, -9), (?, ?)", 7, "1.0"), "REPLACE INTO stem VALUES ('bobby'), ('ann')",
		}},
		{name: "coerced keys", schema: []string{
			"CREATE TABLE tick (taken DATETIME PRIMARY KEY, v INT)",
			"CREATE TABLE number (id TINYINT PRIMARY KEY, v INT)",
			"CREATE TABLE code (b BINARY(4), c CHAR(3) CHARACTER SET latin1 DEFAULT 'd', d DECIMAL(4,1) DEFAULT 1, PRIMARY KEY (b, c, d))",
			"CREATE TABLE odd (e ENUM('2','1'), f FLOAT, y YEAR, bits BIT(9), ts TIMESTAMP(3), PRIMARY KEY (e, f, y, bits, ts))",
			"CREATE TABLE big (id BIGINT UNSIGNED PRIMARY KEY, n INT)",
			"CREATE TABLE no_primary (a INT NOT NULL, b INT, UNIQUE KEY (b), UNIQUE KEY (a))",
		}, steps: []any{
			"INSERT INTO tick VALUES ('2025-03-01 10:00:00.700', 1), (20250302, 2)",
			with("INSERT INTO tick VALUES (?, 3)", time.Date(2025, 1, 2, 3, 4, 5, 600000000, time.UTC)),
			"INSERT INTO number VALUES ('007', 1), (1, 1), (1.5, 2), (0x10, 3)", "INSERT INTO number (v, id) VALUES (40, v + 1)",
			with("INSERT INTO number VALUES (?, ?)", 50, 2.5),
			"INSERT INTO code (b) VALUES ('a'), (x'ff00')", "INSERT INTO code VALUES ('b', 'é ', 2.26)",
			with("INSERT INTO code (b, c) VALUES (?, ?)", []byte{0xff, '\\', '\''}, 12),
			"INSERT INTO odd VALUES (1, 1.1, 69, b'101', '2024-01-01 00:00:00.1234'), ('1', 3, '0', 0, '2024-01-01')",
			"UPDATE odd SET y = 2001 WHERE bits = 5", "DELETE FROM odd LIMIT 1",
			with("INSERT INTO big VALUES (?, ?)", uint64(math.MaxUint64), (*int)(nil)), "UPDATE big SET n = 1 LIMIT 1",
			"INSERT INTO no_primary VALUES (1, NULL), (2, NULL)", "UPDATE no_primary SET b = a LIMIT 2",
			"SET sql_mode = ''", "INSERT INTO number VALUES (300, 1), (-300, 1)", "INSERT INTO number (v) VALUES (5)",
			"INSERT INTO code VALUES ('too long', 'long', 99999)", "INSERT INTO tick VALUES ('bad', 9)", "UPDATE tick SET v = 10 LIMIT 9",
		}},
		{name: "keys from the server", random: true, schema: []string{
			"CREATE TABLE msg (id CHAR(36) PRIMARY KEY DEFAULT (UUID()), v INT)",
			"CREATE TABLE log (id INT AUTO_INCREMENT, at DATETIME(6) DEFAULT CURRENT_TIMESTAMP(6), v INT, PRIMARY KEY (id, at))",
			"CREATE TABLE shout (id VARCHAR(9) PRIMARY KEY, v INT)",
			"CREATE TRIGGER louder BEFORE INSERT ON shout FOR EACH ROW SET NEW.id = CONCAT(UPPER(NEW.id), '!')",
		}, steps: []any{
			"INSERT INTO msg VALUES (UUID(), 1), (UUID(), 2)", "INSERT INTO msg (v) VALUES (3), (4)", "INSERT INTO msg VALUES (DEFAULT, 5)",
			"INSERT INTO msg (v) SELECT v FROM msg", "INSERT INTO msg (v) VALUES (1), (2) ON DUPLICATE KEY UPDATE v = 0", "REPLACE INTO msg (v) VALUES (1), (2)",
			"INSERT INTO msg VALUES (UUID(), 0)" + strings.Repeat(", (UUID(), 0)", 600), "INSERT IGNORE INTO msg (v) SELECT v FROM msg",
			"INSERT INTO log (v) VALUES (1), (2)", "INSERT INTO log VALUES ()",
			"INSERT INTO shout VALUES ('a', RAND() * 9), ('b', 2)",
		}},
		{name: "zero dates as keys", schema: []string{"CREATE TABLE zero (k DATETIME, d DATE, v INT, PRIMARY KEY (k, d))"}, steps: []any{
			"INSERT IGNORE INTO zero VALUES ()", "UPDATE zero SET v = 1 LIMIT 1",
		}},
		{name: "padded CHAR keys", schema: []string{
			"CREATE TABLE pad (k CHAR(6) PRIMARY KEY, v INT)", "INSERT INTO pad VALUES ('a', 1)",
			"CREATE TABLE child (k CHAR(6) PRIMARY KEY, FOREIGN KEY (k) REFERENCES pad (k) ON DELETE CASCADE)", "INSERT INTO child VALUES ('a')",
		}, steps: []any{
			"SET sql_mode = 'PAD_CHAR_TO_FULL_LENGTH'", "UPDATE pad SET v = 2 LIMIT 1", "INSERT INTO pad VALUES ('b', 1), ('é ', 1)", "DELETE FROM pad WHERE v = 2",
		}},
		{name: "NULL into NOT NULL", schema: []string{
			"CREATE TABLE lax (id INT AUTO_INCREMENT PRIMARY KEY, n INT NOT NULL DEFAULT 5, s CHAR(1) NOT NULL, d DATE NOT NULL)",
		}, steps: []any{
			"SET sql_mode = ''", "INSERT INTO lax VALUES (1, NULL, NULL, NULL)",
			"INSERT INTO lax VALUES (NULL, NULL, NULL, NULL), (50, NULL, 'a', NULL)", "INSERT INTO lax SELECT 60, NULL, NULL, NULL",
		}},
		{name: "generated key", only: "MySQL", schema: []string{
			"CREATE TABLE doc (body JSON, id INT AS (body->>'$.id') STORED PRIMARY KEY)",
			"CREATE TABLE box (id INT AUTO_INCREMENT INVISIBLE PRIMARY KEY, w INT, area INT AS (w*w) VIRTUAL, rev INT DEFAULT 7 INVISIBLE)",
		}, steps: []any{
			`INSERT INTO doc (body) VALUES ('{"id":1}'), ('{"id":2}')`, `UPDATE doc SET body = JSON_SET(body, '$.k', 'é')`,
			refused(`UPDATE doc SET body = '{"id":9}' WHERE id = 1`),
			"INSERT INTO box VALUES (3, DEFAULT)", "UPDATE box SET w = 4",
		}},
		{name: "ignore", schema: []string{
			"CREATE TABLE tag (id INT PRIMARY KEY, label VARCHAR(3) UNIQUE, CHECK (id < 50))", "INSERT INTO tag VALUES (1,'old')",
		}, steps: []any{
			"INSERT IGNORE INTO tag VALUES (1,'new'),(2,'two'),(2,'dup'),(3,'old'),(4,'too long'),(60,'big')",
			"INSERT IGNORE INTO tag VALUES (1,'again')",
			"INSERT IGNORE INTO tag (id) VALUES (30)" + strings.Repeat(", (1), (31)", 50), "INSERT IGNORE INTO tag (id) VALUES (30)" + strings.Repeat(", (1)", 99),
			"INSERT IGNORE INTO tag SELECT id + 2, NULL FROM tag",
			"INSERT IGNORE INTO tag VALUES (1,'a'),(70,'b'),(9,'c') ON DUPLICATE KEY UPDATE id = 2",
		}},
		{name: "upsert", schema: []string{
			"CREATE TABLE acct (id INT PRIMARY KEY, mail VARCHAR(20), n INT, low VARCHAR(20) AS (LOWER(mail)) VIRTUAL, UNIQUE (mail(3)))",
			"INSERT INTO acct (id, mail, n) VALUES (1,'aaa1',0),(2,NULL,0)",
		}, steps: []any{
			"INSERT INTO acct (id, n) VALUES (1,9) ON DUPLICATE KEY UPDATE id = id",
			with("INSERT INTO acct (id, n) VALUES (?,?) ON DUPLICATE KEY UPDATE n = n + ?", 1, 9, 2),
			"INSERT INTO acct (id, n) VALUES (3,1) ON DUPLICATE KEY UPDATE n = VALUES(n)",
			"INSERT INTO acct (id, mail, n) VALUES (4,'aaa2',5),(5,NULL,5),(5,'bbb',6),(2,NULL,7),(2,NULL,8) ON DUPLICATE KEY UPDATE n = n + VALUES(n), mail = VALUES(mail)",
			onMySQL("INSERT INTO acct (id, n) VALUES (1,1),(6,1) AS new ON DUPLICATE KEY UPDATE n = acct.n + new.n"),
			onMySQL("INSERT INTO acct SET id = 1, n = 4 AS new (i, m) ON DUPLICATE KEY UPDATE n = m"),
			"INSERT INTO acct (id, mail) VALUES (7,'aaa'),(1,'ccc'),(7,'ddd') ON DUPLICATE KEY UPDATE id = VALUES(id), n = 0",
			"INSERT INTO acct (id) VALUES (2),(3) ON DUPLICATE KEY UPDATE id = 5",
			"INSERT INTO acct (id, n) SELECT id + 1, 100 FROM (SELECT id FROM acct) s ORDER BY id ON DUPLICATE KEY UPDATE n = VALUES(n)",
			"INSERT INTO acct (id) SELECT k FROM (SELECT 2 AS k, 55 AS m UNION SELECT 30, 66) s ON DUPLICATE KEY UPDATE n = s.m + m",
		}},
		{name: "upsert on the key alone", schema: []string{"CREATE TABLE kv (k VARCHAR(3) PRIMARY KEY, v INT)", "INSERT INTO kv VALUES ('bob', 1)"}, steps: []any{
			"INSERT INTO kv VALUES ('z', 1), ('BOB', 2), ('a', 3) ON DUPLICATE KEY UPDATE v = VALUES(v)",
			"INSERT INTO kv VALUES ('n', 1), ('N', 2), ('a', 3), ('a', 4) ON DUPLICATE KEY UPDATE v = VALUES(v)",
			"SET sql_mode = ''", "INSERT INTO kv VALUES ('bobby', 5), ('cut off', 6) ON DUPLICATE KEY UPDATE v = VALUES(v)",
		}},
		{name: "upsert of large columns", schema: []string{
			"CREATE TABLE page (id INT AUTO_INCREMENT PRIMARY KEY, body LONGTEXT)", "CREATE TABLE doc (id INT PRIMARY KEY, body JSON)",
			"INSERT INTO page VALUES (1, 'two')", `INSERT INTO doc VALUES (1, '"two"')`,
		}, steps: []any{
			"INSERT INTO page VALUES (1, 'second') ON DUPLICATE KEY UPDATE body = VALUES(body)",
			"INSERT INTO page VALUES (1, 'second') ON DUPLICATE KEY UPDATE body = VALUES(body)",
			"INSERT INTO page VALUES (NULL, 'new'), (1, 'third'), (NULL, 'newer') ON DUPLICATE KEY UPDATE body = VALUES(body)",
			`INSERT INTO doc VALUES (1, '"second"') ON DUPLICATE KEY UPDATE body = VALUES(body)`,
			"UPDATE page SET body = CONCAT('the ', body) LIMIT 2", "REPLACE INTO page VALUES (1, 'replaced')",
		}},
		{name: "upsert meets its own row", schema: []string{"CREATE TABLE word (id INT AUTO_INCREMENT PRIMARY KEY, body TEXT, UNIQUE (body(9)))"}, steps: []any{
			"INSERT INTO word (body) VALUES ('a'), ('A') ON DUPLICATE KEY UPDATE body = VALUES(body)",
		}, random: true},
		{name: "upsert on a prefix key", only: "MySQL", schema: []string{
			"CREATE TABLE word (k VARCHAR(8), n INT DEFAULT 2, s VARCHAR(8), at TIMESTAMP(3) NULL, d DOUBLE, PRIMARY KEY (k(2)))",
			"INSERT INTO word VALUES ('', 8, 'É', '2024-01-01', NULL), ('Bob', 1, 'a', NULL, 0)",
		}, steps: []any{
			"INSERT word (k, at, d) VALUES ('bobby', '2024-01-02', 0), ('', '2024-01-01', 1) AS new ON DUPLICATE KEY UPDATE word.k = REVERSE(word.k), word.d = new.d",
			"UPDATE word SET k = REVERSE(k) WHERE k = 'bob' LIMIT 1",
		}},
		{name: "upsert with ids", schema: lines, steps: []any{
			"INSERT INTO line (tag) VALUES ('a'),('b') ON DUPLICATE KEY UPDATE v = v + 1",
			"INSERT INTO line (id, v) VALUES (1,6) ON DUPLICATE KEY UPDATE v = VALUES(v), id = LAST_INSERT_ID(line.id)",
			"INSERT INTO line (id, v) VALUES (2,3) ON DUPLICATE KEY UPDATE v = VALUES(v), id = LAST_INSERT_ID(line.id)",
			"INSERT INTO line (id, v) VALUES (2,4),(1,6) ON DUPLICATE KEY UPDATE v = VALUES(v)",
			"INSERT INTO line (id, v) VALUES (2,4) ON DUPLICATE KEY UPDATE v = VALUES(v)",
			"INSERT INTO line (id, tag) VALUES (DEFAULT,'c'),(1,'z'),(DEFAULT,'d') ON DUPLICATE KEY UPDATE tag = VALUES(tag)",
			"INSERT INTO line (tag) VALUES ('e'),('b'),('f') ON DUPLICATE KEY UPDATE v = v + 1",
			"INSERT INTO line (tag) VALUES ('b') ON DUPLICATE KEY UPDATE v = v + 1",
			onMariaDB("INSERT INTO line (tag) VALUES ('b'),('g') ON DUPLICATE KEY UPDATE v = v + 1 RETURNING id"),
		}},
		{name: "replace", schema: []string{
			"CREATE TABLE seat (id INT PRIMARY KEY, code CHAR(2) UNIQUE)", "INSERT INTO seat VALUES (1,'A1'),(2,'B2'),(3,'C3')",
			"CREATE TABLE kv (k VARCHAR(9) PRIMARY KEY, v INT)", "INSERT INTO kv VALUES ('bob',1),('same',1)",
			"CREATE TABLE watched (id INT AUTO_INCREMENT PRIMARY KEY, v INT)", "CREATE TABLE u_log (n INT AUTO_INCREMENT PRIMARY KEY, what CHAR(1))",
			"CREATE TRIGGER d AFTER DELETE ON watched FOR EACH ROW INSERT INTO u_log VALUES (OLD.v + 100, 'd')",
			"CREATE TRIGGER u BEFORE UPDATE ON watched FOR EACH ROW INSERT INTO u_log VALUES (NEW.v + 200, 'u')",
			"CREATE TRIGGER i BEFORE INSERT ON watched FOR EACH ROW INSERT INTO u_log VALUES (NEW.v, 'i')",
		}, steps: []any{
			"REPLACE INTO seat VALUES (1,'B2')", "REPLACE INTO seat VALUES (4,'C3'),(5,'E5'),(5,'F6'),(1,'B2')", "REPLACE seat SET id = 9",
			"REPLACE INTO kv VALUES ('BOB',2),('new',1),('same',1),('new',2)", "REPLACE INTO kv SELECT k, v + 1 FROM kv",
			"SET @n = 0", "REPLACE INTO kv VALUES ('bob', @n := @n + 1)", "SELECT @n",
			"REPLACE INTO watched (v) VALUES (1)", "REPLACE INTO watched VALUES (1,2),(5,3)",
		}},
		{name: "insert select", schema: append([]string{
			"CREATE TABLE wide (id INT PRIMARY KEY, f FLOAT, d DOUBLE, e ENUM('x','y'), b BIT(9), bin VARBINARY(9), j JSON, t TIMESTAMP(3) NULL, " +
				"dt DATETIME, l VARCHAR(9) CHARACTER SET latin1, n DECIMAL(30,12), y YEAR, tm TIME(2), g POINT)",
			`INSERT INTO wide VALUES (1, 1.2345678, 1e-300, 'y', 257, x'ff00', '{"a": [1, "é"]}', '2024-01-01 01:02:03.456', '2024-02-03', 'é\\', 1.5, 2024, '-10:00:00.5', POINT(1, 2))`,
			lines[0],
		}, items...), steps: []any{
			"INSERT INTO wide SELECT id + 1, f, d, e, b, bin, j, t, dt, l, n, y, tm, g FROM wide",
			"INSERT INTO wide (id, d, n, l, bin, f) SELECT id + 10, f, id / 3, f, l, e FROM wide",
			"INSERT INTO wide (id, tm) SELECT id + 40, DATE(dt) FROM wide",
			"SET timestamp = 1700000000", "INSERT INTO wide (id, dt) SELECT id + 400, tm FROM wide WHERE id = 1",
			"INSERT INTO item SELECT id + 100, grp, name, price FROM item",
			"INSERT INTO item (id, name) (SELECT id + 200, note FROM u_other) UNION (SELECT 300, 'u')",
			"INSERT INTO item (id) WITH RECURSIVE n AS (SELECT 1000 AS i UNION ALL SELECT i + 1 FROM n WHERE i < 1950) SELECT i FROM n",
			"INSERT INTO item (id) SELECT id FROM u_other WHERE FALSE",
			"INSERT INTO item (id, grp) SELECT id + 400, 1 / 0 FROM u_other", onMySQL("INSERT INTO item (id) SELECT 1, 2"),
			with("INSERT INTO item (id, name) SELECT id + ?, ? FROM u_other", 500, "p"),
			with("INSERT INTO wide (id, bin, y, l) SELECT id + 20, ?, 0x32, ? AS word FROM wide HAVING word <> ''", []byte{0xff, 0}, "w"),
			"DELETE FROM item WHERE id >= 1000 ORDER BY id LIMIT 940",
			"INSERT INTO line (v) SELECT id FROM u_other ORDER BY id DESC",
		}},
	})
}
