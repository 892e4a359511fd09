package image

import (
	"cmp"
	"strings"
)

// Row holds one value for each of Table.Columns.
type Row []any

// Table describes a synced table as plugins see it: excluded columns are
// absent, and computed fields follow the stored columns.
type Table struct {
	Schema, Name string
	Columns      []Column
	// Key holds indexes into Columns, in the key's own order.
	Key []int
	// Target is the index, collection, bucket or space. Read it with TargetName.
	Target string
	// IDPrefix leads every document id of the table. It is set where tables
	// share a target, so that equal keys do not collide.
	IDPrefix string
	// Filtered marks a table with a row filter. No plugin hears of the rows outside it.
	Filtered bool
}

// Column describes one value of a Row.
type Column struct {
	Name string
	Kind Kind
	// SQLType is the declared type, such as "decimal(10,2)" or "int unsigned".
	SQLType  string
	Nullable bool
	// Generated marks a generated column or a computed field.
	Generated bool
	// Field is the column's name in a mirror. Read it with FieldName.
	Field string
}

// FieldName is the column's name in a mirror: its own, unless it is renamed.
func (c Column) FieldName() string { return cmp.Or(c.Field, c.Name) }

// TargetName is where a mirror keeps the rows: the table's name, unless the
// mapping gives another.
func (t *Table) TargetName() string { return cmp.Or(t.Target, t.Name) }

// String returns "schema.name".
func (t *Table) String() string { return t.Schema + "." + t.Name }

// Index returns the position of the named column, or -1. As in MySQL, letter
// case does not matter.
func (t *Table) Index(column string) int {
	for i := range t.Columns {
		if strings.EqualFold(t.Columns[i].Name, column) {
			return i
		}
	}
	return -1
}

// Value returns the named column of row. It reports false if the table has no
// such column or row is nil.
func (t *Table) Value(row Row, column string) (any, bool) {
	i := t.Index(column)
	if i < 0 || row == nil {
		return nil, false
	}
	return row[i], true
}
