package parser

import (
	"slices"
	"strings"
	stdsync "sync"

	lru "github.com/hashicorp/golang-lru/v2"
	tidb "github.com/pingcap/tidb/pkg/parser"
	"github.com/pingcap/tidb/pkg/parser/ast"
	_ "github.com/pingcap/tidb/pkg/parser/test_driver" // the parser needs some type for literals
)

// joinTree is what the TiDB parser found in a FROM clause.
type joinTree struct {
	tables []Table
	joined bool
}

var (
	tidbParsers = stdsync.Pool{New: func() any { return tidb.New() }}
	// Statements that differ in their literals share an outline.
	joinTrees, _ = lru.New[string, *joinTree](1024)
)

// references reads the table references that p consists of.
func (p phrase) references(w *Write) bool {
	outline := p.outline()
	tree, known := joinTrees.Get(outline)
	if !known {
		if tree = parseOutline(outline); len(outline) <= maxCachedText {
			joinTrees.Add(outline, tree)
		}
	}
	if tree == nil {
		return false
	}
	w.From, w.Tables, w.Joined = p.span(), slices.Clone(tree.tables), tree.joined
	return true
}

var (
	joins       = words("JOIN INNER CROSS LEFT RIGHT NATURAL STRAIGHT_JOIN ON USING")
	joinGrammar = words("OUTER AS PARTITION USE FORCE IGNORE INDEX KEY FOR ORDER GROUP BY PRIMARY")
)

// outline rewrites the references without their expressions and derived
// queries, and with every name quoted. The TiDB parser then needs no sql_mode,
// and meets none of the functions, literals and reserved words on which it
// parts from MySQL.
func (p phrase) outline() string {
	var out strings.Builder
	out.WriteString("SELECT 1 FROM")
	for i := p.lo; i < p.hi; i++ {
		out.WriteByte(' ')
		switch {
		case p.is(i, "LATERAL") && p.opensQuery(i+1):
		case p.opensQuery(i), p.is(i, "JSON_TABLE") && p.symbol(i+1, '('):
			out.WriteString("(SELECT 1) AS d")
			i = p.past(p.next(p.past(i, "JSON_TABLE")), "AS")
			if p.symbol(i+1, '(') { // the derived table's columns
				i = p.next(i+1) - 1
			}
		case p.is(i, "ON"):
			out.WriteString("ON 1")
			i = p.conditionEnd(i+1) - 1
		case p.isIdentifier(i) && !p.in(i, joins) && !p.in(i, joinGrammar):
			out.WriteString(Quote(p.value(i)))
		default:
			out.WriteString(p.raw(i))
		}
	}
	return out.String()
}

func (p phrase) conditionEnd(i int) int {
	for i < p.hi && !p.symbol(i, ',') && !p.symbol(i, ')') &&
		(!p.in(i, joins) || p.is(i, "LEFT", "RIGHT") && p.symbol(i+1, '(')) {
		i = p.next(i)
	}
	return i
}

func parseOutline(outline string) (tree *joinTree) {
	defer func() {
		if recover() != nil { // it panics on some malformed literals
			tree = nil
		}
	}()
	parser := tidbParsers.Get().(*tidb.Parser)
	statement, err := parser.ParseOneStmt(outline, "binary", "binary")
	defer tidbParsers.Put(parser) // the tree points into it
	query, ok := statement.(*ast.SelectStmt)
	if err != nil || !ok || query.From == nil {
		return nil
	}
	tree = new(joinTree)
	tree.add(query.From.TableRefs)
	if len(tree.tables) == 0 && !tree.joined {
		return nil
	}
	return tree
}

func (t *joinTree) add(node ast.ResultSetNode) {
	switch node := node.(type) {
	case *ast.Join:
		t.add(node.Left)
		if node.Right != nil {
			t.joined = true
			t.add(node.Right)
		}
	case *ast.TableSource:
		if name, ok := node.Source.(*ast.TableName); ok {
			t.tables = append(t.tables, Table{Name: Name{name.Schema.O, name.Name.O}, Alias: node.AsName.O})
		} else {
			t.add(node.Source)
		}
	default:
		t.joined = true // a derived table
	}
}
