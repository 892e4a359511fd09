package image

// Change is what happened to one row. Before is nil for an insert, and After
// is nil for a delete.
type Change struct {
	Table         *Table
	Before, After Row
}

// Op is the operation of a Change.
type Op uint8

// The operations.
const (
	Insert Op = iota + 1
	Update
	Delete
)

func (o Op) String() string {
	switch o {
	case Insert:
		return "insert"
	case Update:
		return "update"
	case Delete:
		return "delete"
	}
	return "unknown"
}

// Op tells an insert, an update and a delete apart.
func (c Change) Op() Op {
	switch {
	case c.Before == nil:
		return Insert
	case c.After == nil:
		return Delete
	}
	return Update
}

// Row returns the latest image: After, or Before for a delete.
func (c Change) Row() Row {
	if c.After == nil {
		return c.Before
	}
	return c.After
}

// Inverse returns the change that takes c back.
func (c Change) Inverse() Change { return Change{Table: c.Table, Before: c.After, After: c.Before} }

// FieldChange is one column's part in a Change.
type FieldChange struct {
	Column        *Column
	Before, After any
}

// Diff returns the columns that differ, in the table's order. An insert or a
// delete lists every column, with nil on the missing side.
func (c Change) Diff() []FieldChange {
	var diff []FieldChange
	for i := range c.Table.Columns {
		field := FieldChange{Column: &c.Table.Columns[i]}
		if c.Before != nil {
			field.Before = c.Before[i]
		}
		if c.After != nil {
			field.After = c.After[i]
		}
		if c.Op() != Update || !Equal(field.Before, field.After) {
			diff = append(diff, field)
		}
	}
	return diff
}
