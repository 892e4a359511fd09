package cache

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/lockstep-sql/lockstep/image"
)

// Dependency declares what a piece's Load reads from a synced table.
type Dependency struct {
	// Table is "table" or "schema.table". A * stands for any characters.
	Table string
	// Columns lists every column that Load selects, filters, joins or sorts by.
	// An update that changes none of them erases nothing. Empty means all.
	Columns []string
	// By maps columns to the arguments that Load compares them with, as in
	// "WHERE user_id = ?". A changed row then erases only the values for its old
	// and its new contents of these columns. Empty means the whole table.
	By map[string]string
	// WithinFilter promises that Load reads only rows that pass the table's
	// "where" rule. Changes to other rows are not captured.
	WithinFilter bool
}

// dependency is a watch, and the arguments that go with its By.
type dependency struct {
	*watch
	arguments []argument
}

// appendTags appends the tags that a value for these arguments depends on.
func (d dependency) appendTags(ctx context.Context, tags []string, weights *weights, args reflect.Value) (_ []string, err error) {
	if len(d.By) == 0 {
		return append(tags, d.tag), nil
	}
	operands := make([]string, len(d.By))
	for i, a := range d.arguments {
		if operands[i], err = a.operand(args, d.By[i].Class); err != nil {
			return nil, err
		}
	}
	if err := weights.replaceText(ctx, d.By, [][]string{operands}); err != nil {
		return nil, err
	}
	return append(tags, d.tag, d.rowTag(operands)), nil
}

// resolve checks a declaration against the database, because a mistake in one
// would go unnoticed: its values would just never be erased.
func (c *Cache) resolve(ctx context.Context, declared Dependency, arguments []argument) (dependency, error) {
	c.mu.Lock()
	tables := c.tables
	c.mu.Unlock()
	if d, err := c.resolveIn(ctx, tables, declared, arguments); err == nil {
		return d, nil
	}
	tables, err := c.source.Tables(ctx)
	if err != nil {
		return dependency{}, err
	}
	c.mu.Lock()
	c.tables = tables
	c.mu.Unlock()
	return c.resolveIn(ctx, tables, declared, arguments)
}

func (c *Cache) resolveIn(ctx context.Context, tables []*image.Table, declared Dependency, arguments []argument) (dependency, error) {
	schema, name, qualified := strings.Cut(declared.Table, ".")
	if !qualified {
		schema, name = c.source.Schema, declared.Table
	}
	d := dependency{watch: &watch{Schema: strings.ToLower(schema), Table: strings.ToLower(name)}}
	d.Columns = slices.Sorted(slices.Values(declared.Columns))
	columns := slices.Sorted(maps.Keys(declared.By))
	for _, column := range columns {
		i := slices.IndexFunc(arguments, func(a argument) bool { return strings.EqualFold(a.name, declared.By[column]) })
		if i < 0 {
			return d, fmt.Errorf("unknown argument %q; the arguments are %s",
				declared.By[column], list(arguments, func(a argument) string { return a.name }))
		}
		d.arguments = append(d.arguments, arguments[i])
	}
	var first *image.Table
	for _, table := range tables {
		if !d.covers(table) {
			continue
		}
		by, err := c.checkTable(ctx, table, declared, columns, d.arguments)
		if err != nil {
			return d, fmt.Errorf("table %s: %w", table, err)
		}
		if first == nil {
			first, d.By = table, by
		} else if !slices.Equal(by, d.By) {
			return d, fmt.Errorf("%s and %s differ in the type or collation of a column in By; declare them one by one", first, table)
		}
	}
	if first == nil {
		return d, fmt.Errorf("%q is not a synced table; those are %s", declared.Table, list(tables, (*image.Table).String))
	}
	d.seal()
	return d, nil
}

func (c *Cache) checkTable(ctx context.Context, table *image.Table, declared Dependency, by []string, arguments []argument) ([]selector, error) {
	if table.Filtered && !declared.WithinFilter {
		return nil, errors.New(`changes to rows outside its "where" rule are not captured; set WithinFilter if Load never reads those`)
	}
	for _, name := range slices.Concat(declared.Columns, by) {
		if table.Index(name) < 0 {
			return nil, fmt.Errorf("column %q is unknown or excluded; the captured columns are %s",
				name, list(table.Columns, func(c image.Column) string { return c.Name }))
		}
	}
	collations, err := storedColumns(ctx, c.source.DB, table)
	if err != nil {
		return nil, err
	}
	for _, name := range slices.Sorted(maps.Keys(collations)) {
		if len(declared.Columns) == 0 && table.Index(name) < 0 {
			return nil, fmt.Errorf("column %s is excluded, so its changes are not captured; list the Columns that Load reads", name)
		}
	}
	var selectors []selector
	for i, name := range by {
		column := table.Columns[table.Index(name)]
		s := selector{Column: column.Name, Class: classes[column.Kind]}
		if s.Class == textClass {
			s.Collation = collations[column.Name]
		}
		switch {
		case s.Class == "" || s.Class == textClass && s.Collation == "":
			return nil, fmt.Errorf("rows can be told apart by stored integer, text, binary and DATE columns; move %s (%s) from By to Columns",
				column.Name, column.SQLType)
		case !arguments[i].suits(s.Class):
			return nil, fmt.Errorf("MySQL would convert argument %s to compare it with %s (%s); give it the column's type",
				arguments[i].name, column.Name, column.SQLType)
		}
		selectors = append(selectors, s)
	}
	return selectors, nil
}

// storedColumns returns each column's collation, if any, excluded columns too.
func storedColumns(ctx context.Context, db *sql.DB, table *image.Table) (map[string]string, error) {
	rows, err := db.QueryContext(ctx, `SELECT COLUMN_NAME, COALESCE(COLLATION_NAME, '') FROM information_schema.COLUMNS
		WHERE TABLE_SCHEMA = ? AND TABLE_NAME = ?`, table.Schema, table.Name)
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	collations := map[string]string{}
	for rows.Next() {
		var name, collation string
		if err := rows.Scan(&name, &collation); err != nil {
			return nil, err
		}
		collations[name] = collation
	}
	return collations, rows.Err()
}

func list[T any](items []T, name func(T) string) string {
	names := make([]string, len(items))
	for i, item := range items {
		names[i] = name(item)
	}
	return "[" + strings.Join(names, ", ") + "]"
}
