package driver_test

import (
	"fmt"
	"math"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/go-sql-driver/mysql"

	"github.com/lockstep-sql/lockstep/driver"
	"github.com/lockstep-sql/lockstep/image"
	"github.com/lockstep-sql/lockstep/internal/testserver"
)

func TestEveryTypeArrivesExact(t *testing.T) {
	columns := []struct {
		sqlType, literal string
		want             any
	}{
		{"TINYINT(1)", "-3", int64(-3)},
		{"BIGINT", "-9223372036854775808", int64(math.MinInt64)},
		{"BIGINT UNSIGNED", "18446744073709551615", uint64(math.MaxUint64)},
		{"INT(5) UNSIGNED ZEROFILL", "42", uint64(42)},
		{"DECIMAL(65,30)", "-12345678901234567890123456789012345.000000000000000000000000000001", image.Decimal("-12345678901234567890123456789012345.000000000000000000000000000001")},
		{"DECIMAL(10,2)", "3", image.Decimal("3.00")},
		{"FLOAT", "1.2345678", float32(1.2345678)},
		{"FLOAT(7,2)", "1.1", float32(1.1)},
		{"DOUBLE", "-1.2345678901234567e-300", -1.2345678901234567e-300},
		{"DOUBLE", "0.00012345678901234567", 0.00012345678901234567},
		{"DOUBLE", "1.7976931348623157e308", math.MaxFloat64},
		{"BIT(1)", "b'1'", uint64(1)},
		{"BIT(64)", "0xFFFFFFFFFFFFFFFF", uint64(math.MaxUint64)},
		{"BINARY(3)", "'a'", []byte{'a', 0, 0}},
		{"VARBINARY(3)", "''", []byte{}},
		{"BLOB", "x'ff003a'", []byte{0xff, 0, ':'}},
		{"CHAR(4)", "'a '", "a"},
		{"VARCHAR(9)", "_utf8mb4 x'F09F988020'", "😀 "},
		{"VARCHAR(9) CHARACTER SET latin1", "_utf8mb4 x'C3A9'", "é"},
		{"TEXT CHARACTER SET utf16", "'1:-'", "1:-"},
		{"LONGTEXT", "''", ""},
		{"JSON", `'{"big": 9007199254740993}'`, image.JSON(`{"big": 9007199254740993}`)},
		{"JSON", "'null'", image.JSON("null")},
		{"ENUM('2','1')", "1", "2"},
		{"ENUM('a')", "'nope'", ""},
		{"SET('r','w','x')", "'x,r'", "r,x"},
		{"DATE", "'2020-00-15'", image.Date("2020-00-15")},
		{"DATETIME", "'0000-00-00'", image.DateTime("0000-00-00 00:00:00")},
		{"DATETIME(6)", "'2025-01-01 08:00:00.000001'", image.DateTime("2025-01-01 08:00:00.000001")},
		{"TIMESTAMP(6) NULL", "'2025-01-01 08:00:00.000001'", time.Date(2025, 1, 1, 0, 0, 0, 1000, time.UTC)},
		{"TIMESTAMP NULL", "0", time.Time{}},
		{"TIME(3)", "'-00:00:00.5'", image.Time("-00:00:00.500")},
		{"TIME", "'838:59:59'", image.Time("838:59:59")},
		{"YEAR", "2155", int64(2155)},
		{"POINT", "POINT(0, 2)", append(append([]byte{0, 0, 0, 0, 1, 1}, make([]byte, 18)...), 0x40)},
	}
	definition, values := []string{"id INT PRIMARY KEY", "n INT"}, []string{"1", "0"}
	want, nulls := image.Row{int64(1), int64(0)}, image.Row{int64(2), nil}
	for i, c := range columns {
		definition, values = append(definition, fmt.Sprintf("c%d %s", i, c.sqlType)), append(values, c.literal)
		want, nulls = append(want, c.want), append(nulls, nil)
	}
	odd := mode{name: "odd session", set: func(c *mysql.Config) {
		parsed, _ := mysql.ParseDSN(c.FormatDSN() + "?charset=latin1&parseTime=true&loc=Asia%2FTokyo&tinyInt1IsBool=true&columnsWithAlias=true")
		*c = *parsed
	}}
	for _, m := range append([]mode{odd}, modes...) {
		t.Run(m.name, func(t *testing.T) {
			t.Parallel()
			w := newWorld(t, m, driver.Config{}, "CREATE TABLE sample ("+strings.Join(definition, ", ")+")")
			conn := connOf(t, w.db)
			w.must(conn, "SET sql_mode = 'PAD_CHAR_TO_FULL_LENGTH', time_zone = '+08:00'")
			w.must(conn, "INSERT INTO sample VALUES ("+strings.Join(values, ", ")+")")
			w.must(conn, "INSERT INTO sample (id) VALUES (2)")
			check := func(path string, got, want image.Row) {
				t.Helper()
				for i := 2; i < len(want); i++ {
					if !reflect.DeepEqual(got[i], want[i]) {
						t.Errorf("%s: %s is %#v, want %#v", path, columns[i-2].sqlType, got[i], want[i])
					}
				}
			}
			changes := w.sink.take()
			check("insert", changes[0].After, want)
			check("insert", changes[1].After, nulls)
			check("repair's read", w.snapshot()["sample/1"], want)
			w.must(conn, "SET sql_mode = DEFAULT, time_zone = '-03:00'")
			for path, write := range map[string]step{
				"between reads":   with("UPDATE sample SET n = IFNULL(n, 0) + 1"),
				"binary protocol": with("UPDATE sample SET n = IFNULL(n, 0) + 1 WHERE LENGTH(?)", "x"),
				"tape":            with("UPDATE sample SET n = IFNULL(n, 0) + 1 ORDER BY id LIMIT 2"),
				"upsert":          with("INSERT INTO sample (id) VALUES (1), (2) ON DUPLICATE KEY UPDATE n = IFNULL(n, 0) + 1"),
			} {
				w.must(conn, write.sql, write.args...)
				for i, c := range w.sink.take() {
					check(path, c.Before, []image.Row{want, nulls}[i])
					check(path, c.After, []image.Row{want, nulls}[i])
				}
			}
		})
	}
}

// An argument must stay a value, whether it is written into the text or not.
func TestHostileArgumentsStayValues(t *testing.T) {
	hostile := []string{
		`'; DROP TABLE u_canary; -- `, `\'; DROP TABLE u_canary; -- `, `\`, `\\'`, `''`, `"; DROP TABLE u_canary; #`, "\x00\n\r\x1a", "?", "*/ ; DO 1 /*",
		"\xbf'; DROP TABLE u_canary; -- ", "\xbf\\'; DROP TABLE u_canary; -- ", "\x81\\", "\xa1\\'; DROP TABLE u_canary; -- ", "縗'; DROP TABLE u_canary; -- ",
		"¿\\'; DROP TABLE u_canary; -- ", "\xff\xfe'", "",
	}
	database := testserver.MySQL(t)
	database.Exec(t, "CREATE TABLE blob_ (id INT AUTO_INCREMENT PRIMARY KEY, b VARBINARY(99))", "CREATE TABLE u_canary (b VARBINARY(99))")
	for _, interpolate := range []bool{false, true} {
		server, sink := database.Config(), new(recorder)
		server.InterpolateParams = interpolate
		conn := connOf(t, openWith(t, server, sink, driver.Config{Tables: syncedByDefault()}))
		run := func(statement string, args ...any) {
			t.Helper()
			if _, err := conn.ExecContext(t.Context(), statement, args...); err != nil {
				t.Fatalf("%s with %q: %v", statement, args, err)
			}
		}
		// The inner driver takes the quoted ? for a placeholder under ANSI_QUOTES.
		run("SET sql_mode = 'ANSI_QUOTES'")
		if _, err := conn.ExecContext(t.Context(), `SELECT 1 AS "a\", '" ?'`, "; DROP TABLE u_canary; -- "); err == nil {
			t.Error("an argument with no placeholder was accepted")
		}
		for _, charset := range []string{"utf8mb4", "utf8mb3", "latin1", "gbk", "big5", "sjis", "cp932", "binary"} {
			for _, sqlMode := range []string{"", "NO_BACKSLASH_ESCAPES", "ANSI_QUOTES", "ANSI,NO_BACKSLASH_ESCAPES"} {
				run("SET NAMES " + charset + ", sql_mode = '" + sqlMode + "'")
				run("BEGIN")
				for _, text := range hostile {
					run("INSERT INTO blob_ (b) VALUES (?)", text)
					run("DELETE FROM blob_ WHERE b = ?", []byte(text))
					run("INSERT INTO u_canary VALUES (?)", text)
				}
				run("COMMIT")
				changes := sink.take()
				if len(changes) != 2*len(hostile) {
					t.Fatalf("%s %s: %d changes", charset, sqlMode, len(changes))
				}
				for i, c := range changes {
					if got := string(c.Row()[1].([]byte)); got != hostile[i/2] {
						t.Errorf("%s %s: sent %q, stored %q", charset, sqlMode, hostile[i/2], got)
					}
				}
			}
		}
	}
}
