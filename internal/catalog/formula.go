package catalog

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/go-sql-driver/mysql"

	"github.com/lockstep-sql/lockstep/image"
	"github.com/lockstep-sql/lockstep/parser"
)

// formulaSQL shows a formula each TIMESTAMP in UTC, so that its value is the
// same in every session.
func (t *Table) formulaSQL(f *parser.Formula, qualifier string) string {
	return f.SQL(func(name string, epoch bool) string {
		switch c := t.Column(name); {
		case c == nil:
			return ""
		case c.Kind == image.KindTimestamp && !epoch:
			return "(TIMESTAMP'1970-01-01 00:00:00'+INTERVAL UNIX_TIMESTAMP(" + qualifier + c.SQL + ") SECOND)"
		default:
			return qualifier + c.SQL
		}
	})
}

// addFormulas has the server check the rule's expressions and say their types.
func (t *Table) addFormulas(ctx context.Context, q Querier) error {
	if t.Image.Filtered = t.rule.where != nil; t.Image.Filtered {
		if _, err := t.typeOf(ctx, q, "where", t.rule.where); err != nil {
			return err
		}
	}
	for _, name := range slices.Sorted(maps.Keys(t.rule.computed)) {
		d, err := t.typeOf(ctx, q, name, t.rule.computed[name])
		if err != nil {
			return err
		}
		c := newColumn(d)
		t.Fields = append(t.Fields, Field{Column: c, formula: t.rule.computed[name]})
		t.Image.Columns = append(t.Image.Columns, image.Column{Name: name, Kind: c.Kind, SQLType: c.SQLType, Nullable: true, Generated: true})
	}
	return nil
}

func (t *Table) typeOf(ctx context.Context, q Querier, name string, f *parser.Formula) (parser.ColumnDefinition, error) {
	const syntaxOrAccess, cardinality, general = "42", "21", "HY"
	rows, err := q.QueryContext(ctx, "SELECT "+t.formulaSQL(f, "")+" FROM "+t.SQL+" WHERE "+t.formulaSQL(f, "")+" IS NULL LIMIT 0")
	if server, ok := errors.AsType[*mysql.MySQLError](err); ok && server.Number != 1205 &&
		slices.Contains([]string{syntaxOrAccess, cardinality, general}, string(server.SQLState[:2])) {
		return parser.ColumnDefinition{}, unusable(t.Name, "the expression for %q fails: %w; the columns are [%s]", name, err, t.columnNames())
	} else if err != nil {
		return parser.ColumnDefinition{}, err
	}
	defer func() { _ = rows.Close() }()
	types, err := rows.ColumnTypes()
	if err != nil {
		return parser.ColumnDefinition{}, err
	}
	precision, scale, _ := types[0].DecimalSize()
	d := ResultType(types[0].DatabaseTypeName(), precision, scale)
	d.Name = name
	return d, rows.Err()
}

// ResultType describes a column of a result set by the driver's name for its type.
func ResultType(typeName string, precision, scale int64) parser.ColumnDefinition {
	base, unsigned := strings.CutPrefix(strings.ToLower(typeName), "unsigned ")
	d := parser.ColumnDefinition{Type: base, SQLType: base, Unsigned: unsigned, Nullable: true}
	switch kinds[base] {
	case image.KindInt:
		if d.SQLType = "bigint"; unsigned {
			d.SQLType += " unsigned"
		}
	case image.KindDecimal:
		d.Length, d.Scale = int(min(precision, 65)), int(scale)
		d.SQLType = fmt.Sprintf("decimal(%d,%d)", d.Length, scale)
	case image.KindDateTime, image.KindTime:
		d.SQLType = fmt.Sprintf("%s(%d)", base, min(scale, 6))
	case image.KindString:
		d.Type, d.SQLType = "longtext", "text"
	}
	return d
}
