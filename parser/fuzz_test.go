package parser_test

import (
	"regexp"
	"slices"
	"strings"
	"testing"

	tidb "github.com/pingcap/tidb/pkg/parser"
	"github.com/pingcap/tidb/pkg/parser/ast"

	"github.com/lockstep-sql/lockstep/parser"
)

var fuzzSeeds = []string{
	"INSERT IGNORE INTO s.t PARTITION (p) (a, b) VALUES (?, DEFAULT), (0x1, 'x') AS n (c, d) ON DUPLICATE KEY UPDATE a = c + VALUES(b)",
	"INSERT INTO t SELECT ? AS a, b FROM u UNION (SELECT 1, 2) ON DUPLICATE KEY UPDATE a = u.b + INTERVAL 1 DAY",
	"UPDATE /*+ SET_VAR(a=1) */ t SET a = @v := 1.e3 WHERE b IN (?, ?) AND c BETWEEN 1 AND 2 ORDER BY ? LIMIT 1; SELECT 1",
	"DELETE FROM t WHERE a IN (WITH c AS (SELECT 1) SELECT * FROM c) RETURNING a",
	"SET GLOBAL a = 1, @@session.autocommit = ON", "CREATE PROCEDURE p() BEGIN DELETE FROM t; END",
	"CREATE TABLE `t` (`a` enum('x') DEFAULT 'x', PRIMARY KEY (`a`)) ENGINE=InnoDB",
}

// tidbOnly matches what the TiDB parser reads otherwise than MySQL does.
var tidbOnly = regexp.MustCompile(`/\*[!T+M]|[^\t\n\r -~]|--|\{`)

// FuzzParse checks that no text panics, that every span lies within the text,
// and that whatever the whole TiDB grammar takes for a write is planned as one.
func FuzzParse(f *testing.F) {
	for text := range kindCases {
		f.Add(text, uint8(0))
	}
	for i, text := range fuzzSeeds {
		f.Add(text, uint8(0))
		f.Add(text, uint8(i))
	}
	dialects := []parser.Dialect{
		mySQL, mariaDB, mySQL.WithSession("ANSI_QUOTES,NO_BACKSLASH_ESCAPES", "gbk"), mariaDB.WithSession("MSSQL", "sjis"),
	}
	f.Fuzz(func(t *testing.T, text string, n uint8) {
		dialect := dialects[int(n)%len(dialects)]
		plan := parser.Parse(text, dialect)
		plan.Construct()
		parser.Program(text, dialect)
		parser.ParseGrant(text, "TRIGGER")
		_, _ = parser.ParseDefinition(text)
		if formula, err := parser.ParseFormula(text); err == nil {
			formula.SQL(nil)
		}
		checkSpans(t, plan)
		if dialect != mySQL || tidbOnly.MatchString(text) {
			return
		}
		switch table, isWrite := tidbTarget(text); {
		case !isWrite:
		case plan.Kind != parser.Modify:
			t.Fatalf("%q is a write, planned as kind %d", text, plan.Kind)
		case table != "" && !slices.ContainsFunc(plan.Effects.Writes, func(w parser.Target) bool { return w.Name.Table == table }):
			t.Fatalf("%q writes %q, planned as %q", text, table, written(&plan.Effects))
		}
	})
}

func checkSpans(t *testing.T, plan *parser.Plan) {
	spans := []parser.Span{plan.Source.Span, plan.Autocommit.Span}
	if w := plan.Write; w != nil {
		spans = append(spans, w.All, w.With, w.Hint, w.From, w.Where.Span, w.Order, w.Limit, w.Returning, w.Into, w.RowAlias, w.Query)
		for _, cell := range slices.Concat(w.Rows...) {
			spans = append(spans, cell.Span)
		}
		for _, edit := range w.QueryEdits {
			spans = append(spans, edit.Span)
		}
	}
	for _, span := range spans {
		if span.Start < 0 || span.Start > span.End || span.End > len(plan.Text) {
			t.Fatalf("span %v is outside %q", span, plan.Text)
		}
	}
	for _, param := range plan.Params {
		if plan.Text[param.Offset] != '?' {
			t.Fatalf("no placeholder at %d in %q", param.Offset, plan.Text)
		}
	}
}

// tidbTarget names the table of a one-table write, and only reports any other write.
func tidbTarget(text string) (table string, isWrite bool) {
	defer func() { _ = recover() }() // it panics on some literals
	if strings.HasPrefix(strings.TrimSpace(regexp.MustCompile(`(?s)/\*.*?\*/|#[^\n]*`).ReplaceAllString(text, "")), ";") {
		return "", false // it skips empty statements, which MySQL rejects
	}
	statements, _, err := tidb.New().Parse(text, "", "")
	if err != nil || len(statements) == 0 {
		return "", false
	}
	var refs *ast.TableRefsClause
	switch s := statements[0].(type) {
	case *ast.InsertStmt:
		refs = s.Table
	case *ast.UpdateStmt:
		if refs = s.TableRefs; s.With != nil {
			return "", true
		}
	case *ast.DeleteStmt:
		if refs = s.TableRefs; s.With != nil || s.IsMultiTable {
			return "", true
		}
	default:
		return "", false
	}
	if source, ok := refs.TableRefs.Left.(*ast.TableSource); ok && refs.TableRefs.Right == nil {
		if name, ok := source.Source.(*ast.TableName); ok {
			return name.Name.O, true
		}
	}
	return "", true
}
