package parser_test

import (
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/lockstep-sql/lockstep/parser"
)

var (
	mySQL   = parser.Dialect{Version: 80402}
	mariaDB = parser.Dialect{Version: 101106, MariaDB: true}
)

func written(e *parser.Effects) string {
	var names []string
	for _, target := range e.Writes {
		names = append(names, target.Name.String())
	}
	for _, move := range e.Moves {
		names = append(names, move.From.String()+">"+move.To.String())
	}
	return strings.Join(names, " ")
}

type kindCase struct {
	kind   parser.Kind
	writes string
}

var kindCases = map[string]kindCase{
	"":                                  {parser.Read, ""},
	"SELECT 'DELETE FROM t' FOR UPDATE": {parser.Read, ""},
	"(SELECT 1) UNION (SELECT 2)":       {parser.Read, ""},
	"WITH a AS (SELECT 1), b (n) AS (SELECT 2) TABLE b":        {parser.Read, ""},
	"EXPLAIN DELETE FROM t":                                    {parser.Read, ""},
	"/*!99999 DELETE FROM t */ SELECT 1":                       {parser.Read, ""},
	"/*M! DELETE FROM t */":                                    {parser.Read, ""},
	"EXPLAIN ANALYZE DELETE t FROM t, u":                       {parser.Other, "t"},
	"/*!80000 DELETE */ FROM t":                                {parser.Modify, "t"},
	"# x\n--\ty\ninsert`a``b`.`c.d`values(1)":                  {parser.Modify, "a`b.c.d"},
	"REPLACE LOW_PRIORITY 1t SET a=1":                          {parser.Modify, "1t"},
	"UPDATE s.select SET `update` = 1":                         {parser.Modify, "s.select"},
	"WITH t AS (SELECT 1) UPDATE t, u SET a = 1":               {parser.Modify, "u"},
	"UPDATE a x JOIN b X ON LEFT(x.n, 1) = X.n SET X.n = 1":    {parser.Modify, "b"},
	"UPDATE a USE INDEX FOR ORDER BY (i) SET n = 1 ORDER BY n": {parser.Modify, "a"},
	"DELETE x FROM (a AS x, b) LEFT JOIN (SELECT 1) d ON 1":    {parser.Modify, "a"},
	"DELETE FROM s.a.*, b USING s.a JOIN b USING (id) JOIN c":  {parser.Modify, "s.a b"},
	"DELETE FROM a b c":                                        {parser.Modify, "DELETE FROM a b c"},
	"LOAD DATA INFILE 'f' REPLACE INTO TABLE s.t":              {parser.Other, "s.t"},
	"TRUNCATE t":                                                    {parser.Define, "t>"},
	"DROP TABLES IF EXISTS a, s.b":                                  {parser.Define, "a> s.b>"},
	"DROP TEMPORARY TABLE a":                                        {parser.Other, ""},
	"DROP SCHEMA s":                                                 {parser.Define, "s.>"},
	"RENAME TABLE a TO b, c TO a":                                   {parser.Define, "a>b c>a"},
	"ALTER TABLE a ADD x INT, RENAME AS b":                          {parser.Define, "a>b"},
	"ALTER TABLE a EXCHANGE PARTITION p WITH TABLE b":               {parser.Define, "a>b b>a"},
	"CREATE TABLE a (id INT) AS (SELECT 1)":                         {parser.Define, "a"},
	"CREATE TABLE a (id INT REFERENCES b (x) ON DELETE CASCADE)":    {parser.Define, ""},
	"CREATE TRIGGER g AFTER INSERT ON a FOR EACH ROW DELETE FROM b": {parser.Define, ""},
	"ANALYZE LOCAL TABLE a":                                         {parser.Define, ""},
	"SET PASSWORD = 'x'":                                            {parser.Define, ""},
	"BEGIN WORK":                                                    {parser.Begin, ""},
	"START TRANSACTION READ ONLY":                                   {parser.Begin, ""},
	"COMMIT WORK AND NO CHAIN NO RELEASE ;":                         {parser.Commit, ""},
	"COMMIT AND":                                                    {parser.Other, ""},
	"ROLLBACK WORK TO SAVEPOINT `a`":                                {parser.RollbackTo, ""},
	"FLUSH TABLES a FOR EXPORT":                                     {parser.LockTables, ""},
}

func TestKindsAndTargets(t *testing.T) {
	for text, want := range kindCases {
		plan := parser.Parse(text, mySQL)
		if got := (kindCase{plan.Kind, written(&plan.Effects)}); got != want {
			t.Errorf("%q: got %+v, want %+v", text, got, want)
		}
	}
}

func TestDialectDecidesWhereAStatementEnds(t *testing.T) {
	for _, c := range []struct {
		text    string
		dialect parser.Dialect
		stacked bool
	}{
		{`SELECT 'a\'; DELETE FROM t -- '`, mySQL, false},
		{`SELECT 'a\'; DELETE FROM t -- '`, mySQL.WithSession("NO_BACKSLASH_ESCAPES", "utf8mb4"), true},
		{`SELECT "a\"; DELETE FROM t -- "`, mySQL.WithSession("ANSI_QUOTES", "utf8mb4"), true},
		{"SELECT '\xbf\\'; DELETE FROM t -- '", mySQL.WithSession("", "gbk"), true},
		{"SELECT '\xbf\\'; DELETE FROM t -- '", mySQL.WithSession("", "latin1"), false},
		{"SELECT 1--1; DELETE FROM t", mySQL, true},
		{"SELECT 1 /*M!100000 ; DELETE FROM t */", mariaDB, true},
		{"SELECT 1 /*!80000 ; DELETE FROM t */", mariaDB, false},
		{"SELECT 1 /*!99999 /* */ ; DELETE FROM t */", mySQL, false},
	} {
		if plan := parser.Parse(c.text, c.dialect); plan.Rest > 0 != c.stacked || !plan.Doubtful && !c.stacked {
			t.Errorf("%q: Rest %d, Doubtful %v", c.text, plan.Rest, plan.Doubtful)
		}
	}
}

func TestConditions(t *testing.T) {
	for where, want := range map[string]string{
		"a = 1 AND (t.b = ? AND c > 2)":         "a = 1:a|t.b = ?:b|c > 2:",
		"a BETWEEN 1 AND 2 AND b = 'x'":         "a BETWEEN 1 AND 2:|b = 'x':b",
		"a = 1 AND b = 2 OR c":                  "a = 1 AND b = 2 OR c:",
		"a = 1 AND b || c":                      "a = 1 AND b || c:",
		"a = b AND c = 1 + 1 AND d = NOW()":     "a = b:|c = 1 + 1:|d = NOW():!",
		"a = @v AND b IN (SELECT 1) AND s.f(c)": "a = @v:!|b IN (SELECT 1):!|s.f(c):!",
	} {
		plan := parser.Parse("DELETE FROM t WHERE "+where, mySQL)
		var got []string
		for _, c := range plan.Write.Conditions {
			got = append(got, plan.Text[c.Start:c.End]+":"+c.Equates+map[bool]string{true: "!"}[c.Volatile])
		}
		if strings.Join(got, "|") != want {
			t.Errorf("%s: got %q", where, got)
		}
	}
}

func TestLocksReachEveryQuery(t *testing.T) {
	plan := parser.Parse("INSERT INTO t WITH c AS (SELECT a FROM u) SELECT (SELECT 1), (SELECT b FROM v FOR UPDATE) FROM c UNION ALL SELECT x, y FROM w LIMIT 1", mySQL)
	text := plan.Text
	for _, edit := range slices.Backward(plan.Write.QueryEdits) {
		text = text[:edit.Start] + strings.ReplaceAll(edit.Text, parser.ShareLock, "#") + text[edit.End:]
	}
	if want := "INSERT INTO t WITH c AS (SELECT a FROM u#) (SELECT (SELECT 1), (SELECT b FROM v FOR UPDATE) FROM c#) UNION ALL (SELECT x, y FROM w#) LIMIT 1"; text != want {
		t.Errorf("got %s", text)
	}
}

func TestProgram(t *testing.T) {
	e := parser.Program("CREATE DEFINER=`a`@`%` TRIGGER `g` BEFORE UPDATE ON `t` FOR EACH ROW BEGIN "+
		"DECLARE CONTINUE HANDLER FOR NOT FOUND INSERT INTO log VALUES ('; DELETE FROM quoted'); "+
		"IF NEW.a = 1 THEN SET NEW.b = REPLACE(OLD.b, 'x', s.f(1)), new.`C` := 2; ELSE UPDATE u JOIN v ON u.a = v.a SET v.n = 1; END IF; "+
		"SELECT n INTO @n FROM w, s.x FOR UPDATE; CALL p; END", mySQL)
	got := fmt.Sprint(written(e), e.Assigned, e.Functions, e.Procedures, e.Sources, e.Volatile, e.Completes, e.Dynamic)
	if want := "log v[b c] [s.f] [p] [u v w s.x] true false false"; got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
}

func TestParseDefinition(t *testing.T) {
	d, err := parser.ParseDefinition("CREATE TABLE `t` (\n  `id` int unsigned NOT NULL AUTO_INCREMENT /*!80023 INVISIBLE */,\n" +
		"  `e` enum('a,b','it''s') CHARACTER SET latin1 DEFAULT 'a,b' COMMENT 'NOT NULL',\n  PRIMARY KEY (`id` DESC),\n" +
		"  UNIQUE KEY `u` (`e`(2),(lower(`e`)))\n) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_bin")
	if err != nil {
		t.Fatal(err)
	}
	if id := d.Columns[0]; id.SQLType != "int unsigned" || id.Nullable || !id.AutoIncrement || !id.Invisible || d.Engine != "InnoDB" {
		t.Errorf("%+v", id)
	}
	if e := d.Columns[1]; !e.Nullable || e.Charset != "latin1" || e.Collation != "" || e.Default.SQL(nil) != "('a,b')" || !slices.Equal(e.Labels, []string{"a,b", "it's"}) {
		t.Errorf("%+v", e)
	}
	want := []parser.Index{
		{Name: "PRIMARY", Columns: []string{"id"}, Descending: []string{"id"}, Unique: true},
		{Name: "u", Columns: []string{"e", ""}, Partial: true, Unique: true},
	}
	if !reflect.DeepEqual(d.Indexes, want) {
		t.Errorf("%+v", d.Indexes)
	}
}

func TestDeepNestingIsUnreadable(t *testing.T) {
	const depth = 200_000
	plan := parser.Parse("DELETE FROM t WHERE "+strings.Repeat("(", depth)+"1"+strings.Repeat(")", depth), mySQL)
	if plan.Write != nil || !strings.Contains(" "+written(&plan.Effects)+" ", " t ") {
		t.Errorf("got %+v", plan.Effects)
	}
}

func BenchmarkParse(b *testing.B) {
	for name, text := range map[string]string{
		"select": "SELECT id, customer_id, status, total FROM orders WHERE id = 31100",
		"update": "UPDATE orders SET status = 'paid', stamp = 1799102545470154 WHERE id = 31100",
		"insert": "INSERT INTO orders VALUES (0, 'a', 1.5)" + strings.Repeat(", (12345, 'some text', 1.5)", 10_000),
	} {
		b.Run(name, func(b *testing.B) {
			b.SetBytes(int64(len(text)))
			b.ReportAllocs()
			for b.Loop() {
				parser.Parse(text, mySQL)
			}
		})
	}
}
