package basefile

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/lockstep-sql/lockstep/internal/testserver"
)

func TestValuesAreStoredExactlyOrRefused(t *testing.T) {
	f := newFixture(t).connect("sql_mode=''")
	for i, c := range []struct {
		columnType string
		stored     map[string]string
		refused    []string
	}{
		{"INT", map[string]string{" +007 ": "7", "-0": "0", "5.00": "5", "": "NULL", "-2147483648": "-2147483648"},
			[]string{"1.5", "12abc", "1,000", "1e3", "2147483648", "-", ".", "0x10", "true", "1 2"}},
		{"BIGINT UNSIGNED", map[string]string{"18446744073709551615": "18446744073709551615"}, []string{"-1", "18446744073709551616"}},
		{"BOOLEAN", map[string]string{"TRUE": "1", "false": "0", "2": "2"}, []string{"yes", "128"}},
		{"DECIMAL(5,2)", map[string]string{".5": "0.50", "-5e-2": "-0.05", "1.2345E+02": "123.45", "-999.9900": "-999.99", " ": "NULL"}, []string{"1.005", "1e-3", "1.2E+2", "1e", "1000", "1,50", "$1"}},
		{"FLOAT", map[string]string{"1.5E2": "150", "-0.25": "-0.25"}, []string{"1e39", "1e-50", "NaN", "Inf", "0x1p2", "1e", "1_0"}},
		{"DOUBLE(6,2)", map[string]string{"1.25": "1.25"}, []string{"1.255"}},
		{"BIT(8)", map[string]string{"65": "A"}, []string{"256", "A"}},
		{"YEAR", map[string]string{"2155": "2155"}, []string{"24", "1900", "2024.5"}},
		{"DATE", map[string]string{"2024/2/29": "2024-02-29", "20240131": "2024-01-31", "2024-01-31 00:00:00": "2024-01-31", "0000-00-00": "0000-00-00", "": "NULL"},
			[]string{"2023-02-29", "01/02/2024", "24-01-31", "2024-01-31 10:00:00", "45322", "2024-01-31x"}},
		{"DATETIME(3)", map[string]string{"2024-01-31T09:05:01.120000": "2024-01-31 09:05:01.120", "2024-01-31 9:05": "2024-01-31 09:05:00.000", "20240131090501": "2024-01-31 09:05:01.000"},
			[]string{"2024-01-31 09:05:01.1234", "2024-01-31T09:05:01Z", "2024-01-31 09:05:01+02:00", "2024-01-31 24:00:00", "2024-01-31 9:05 PM"}},
		{"TIMESTAMP", map[string]string{"NULL": "NULL"}, []string{"1960-01-01 00:00:00"}},
		{"TIME(1)", map[string]string{"-00:00:00.5": "-00:00:00.5", "838:59:59": "838:59:59.0", "9:30": "09:30:00.0"}, []string{"839:00:00", "930", "10:60:00", "1:2:3.45"}},
		{"VARCHAR(3)", map[string]string{"日本😀": "日本😀", "": "", " a ": " a "}, []string{"abcd", "abc ", "\xe9"}},
		{"TINYTEXT", map[string]string{"null": "null"}, []string{strings.Repeat("é", 127) + "  "}},
		{"VARBINARY(2)", map[string]string{"\xff\\0": "\xff\\0"}, []string{"abc"}},
		{"JSON", map[string]string{`{"a": "b'"}`: `{"a": "b'"}`, "": "NULL"}, []string{"{a}"}},
		{"ENUM('2','on','😀')", map[string]string{"2": "2", "ON": "on", "😀": "😀", "": "NULL"}, []string{"1", "off", "é"}},
		{"SET('r','w')", map[string]string{"w,r": "r,w", "": ""}, []string{"3", "r,x"}},
	} {
		header := fmt.Sprintf("id:INT\tc%d:%s\n1\t", i, c.columnType)
		for cell, want := range c.stored {
			if _, err := f.load("1#0", header+cell); err != nil {
				t.Errorf("%s %q: %v", c.columnType, cell, err)
			}
			f.want(fmt.Sprintf("SELECT c%d FROM t", i), want)
		}
		for _, cell := range c.refused {
			t.Run(c.columnType+" "+cell[:min(len(cell), 30)], func(t *testing.T) {
				_, err := f.load("1#0", header+cell)
				wantError(t, err, 2, 2, "the value")
			})
		}
	}
}

func TestZeroDateFollowsTheServer(t *testing.T) {
	_, err := newFixture(t).connect("sql_mode='NO_ZERO_DATE'").load("1#0", "id:INT\td:DATE\n1\t0000-00-00\n")
	wantError(t, err, 2, 2, "sql_mode")
}

func TestClientOutputLoadsBackUnchanged(t *testing.T) {
	client := filepath.Join(filepath.Dir(testserver.Env(t, "LOCKSTEP_TEST_MYSQLD")), "mysql")
	if _, err := os.Stat(client); err != nil {
		t.Skip("no mysql client beside the server")
	}
	f := newFixture(t, `CREATE TABLE source (id INT AUTO_INCREMENT PRIMARY KEY, b BLOB, flag BIT(1), mask BIT(8), wide BIT(64), j JSON, p POINT,
			d DOUBLE, z INT(5) ZEROFILL, twice DOUBLE AS (d * 2), e ENUM('', ' a'), at TIMESTAMP(6) NULL, `+"`free text`"+` TEXT)`,
		`INSERT INTO source VALUES
			(1, 0x00ff095c0a0d27, 1, 53, ~0, '{"a": "x\\ty"}', POINT(1, 2), 0.1e0 + 0.2e0, 42, DEFAULT, ' a', '2024-01-31 10:00:00.000001', 'a\tb\nc\\n\0 "q" ''r'' 😀\r'),
			(2, '', 0, 32, 9, 'null', NULL, -1e300, 0, DEFAULT, '', NULL, ''),
			(3, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, DEFAULT, NULL, NULL, '\\N')`,
		"UPDATE source SET id = 0 WHERE id = 3", "CREATE TABLE t LIKE source")
	config := f.Config()
	host, port, _ := strings.Cut(config.Addr, ":")
	output, err := exec.Command(client, "--no-defaults", "--default-character-set=utf8mb4", "--host="+host, "--port="+port, "--user="+config.User,
		"--password="+config.Passwd, "--execute=SELECT * FROM source", f.Name).Output()
	if err != nil {
		t.Fatal(err)
	}
	f.mustLoad("1#0", string(output), Summary{Inserted: 3})
	f.want("SELECT * FROM t", f.query("SELECT * FROM source", "|", ", "))
}

// FuzzLiteral checks that a cell of any type becomes one literal and nothing more.
func FuzzLiteral(f *testing.F) {
	for _, seed := range []string{"-1.50", "2024-01-31 10:00:00.5", "1e5", `a'\`, "10:30"} {
		f.Add([]byte(seed), false)
	}
	var columns []tableColumn
	for text := range strings.FieldsSeq("BOOL BIGINT DECIMAL(9,3) FLOAT BIT(9) YEAR DATE DATETIME(6) TIME(6) TEXT BLOB JSON SET('a','b')") {
		parsed, err := parseType(text)
		if err != nil {
			f.Fatal(err)
		}
		columns = append(columns, tableColumn{columnType: parsed, nullable: true})
	}
	oneLiteral := regexp.MustCompile(`(?s)^(NULL|-?\d+(\.\d+)?(e[-+]\d+)?|X'[0-9a-f]*'|` + labelPattern + `)$`)
	f.Fuzz(func(t *testing.T, cell []byte, fromClient bool) {
		for _, c := range columns {
			if literal, err := c.appendLiteral(nil, cell, fromClient); err == nil && !oneLiteral.Match(literal) {
				t.Fatalf("%s: %q became %s", c.sql, cell, literal)
			}
		}
	})
}
