package wire

import (
	"bytes"
	"cmp"
	sqldriver "database/sql/driver"
	"io"
	"reflect"
)

// ColumnType is what a driver tells of one column of a result.
type ColumnType struct {
	Name             string
	Scan             reflect.Type
	Precision, Scale int64
	Length           int64

	HasPrecision, HasLength, Nullable, HasNullable bool
}

// TypeOf asks rows about a column, with database/sql's defaults for what they do not tell.
func TypeOf(rows sqldriver.Rows, i int) ColumnType {
	if b, ok := rows.(*Buffer); ok {
		return b.Types[i]
	}
	t := ColumnType{Scan: reflect.TypeFor[any]()}
	if r, ok := rows.(sqldriver.RowsColumnTypeScanType); ok {
		t.Scan = r.ColumnTypeScanType(i)
	}
	if r, ok := rows.(sqldriver.RowsColumnTypeDatabaseTypeName); ok {
		t.Name = r.ColumnTypeDatabaseTypeName(i)
	}
	if r, ok := rows.(sqldriver.RowsColumnTypeNullable); ok {
		t.Nullable, t.HasNullable = r.ColumnTypeNullable(i)
	}
	if r, ok := rows.(sqldriver.RowsColumnTypePrecisionScale); ok {
		t.Precision, t.Scale, t.HasPrecision = r.ColumnTypePrecisionScale(i)
	}
	if r, ok := rows.(sqldriver.RowsColumnTypeLength); ok {
		t.Length, t.HasLength = r.ColumnTypeLength(i)
	}
	return t
}

// Buffer is a result set held in memory. The zero value has no columns.
type Buffer struct {
	Types []ColumnType

	// Following is the next result set, and Err the error that comes after this one.
	Following *Buffer
	Err       error

	names []string
	rows  [][]sqldriver.Value
}

// Describe takes the columns from rows.
func (b *Buffer) Describe(rows sqldriver.Rows) {
	b.names, b.Types = rows.Columns(), nil
	for i := range b.names {
		b.Types = append(b.Types, TypeOf(rows, i))
	}
}

// Add is a Visit that keeps a copy of the row.
func (b *Buffer) Add(row []sqldriver.Value) error {
	kept := make([]sqldriver.Value, len(row))
	for i, value := range row {
		if kept[i] = value; reflect.TypeOf(value) == reflect.TypeFor[[]byte]() {
			kept[i] = bytes.Clone(value.([]byte))
		}
	}
	b.rows = append(b.rows, kept)
	return nil
}

// Columns implements sqldriver.Rows.
func (b *Buffer) Columns() []string { return b.names }

// Close implements sqldriver.Rows.
func (b *Buffer) Close() error {
	for b.Following != nil {
		*b = *b.Following
	}
	return b.Err
}

// HasNextResultSet implements sqldriver.RowsNextResultSet.
func (b *Buffer) HasNextResultSet() bool { return b.Following != nil || b.Err != nil }

// NextResultSet implements sqldriver.RowsNextResultSet.
func (b *Buffer) NextResultSet() error {
	if b.Following == nil {
		err := cmp.Or(b.Err, io.EOF)
		b.Err = nil
		return err
	}
	*b = *b.Following
	return nil
}

// Next implements sqldriver.Rows.
func (b *Buffer) Next(dest []sqldriver.Value) error {
	if len(b.rows) == 0 {
		return io.EOF
	}
	copy(dest, b.rows[0])
	b.rows = b.rows[1:]
	return nil
}
