package driver

import (
	sqldriver "database/sql/driver"
	"io"
	"reflect"

	"github.com/go-sql-driver/mysql"

	"github.com/lockstep-sql/lockstep/internal/wire"
)

// rows watches a result for errors that end the transaction, which a locking
// read can meet halfway. Outside a transaction the inner rows go out untouched.
type rows struct {
	sqldriver.Rows
	conn *conn
}

var (
	_ sqldriver.RowsNextResultSet              = (*rows)(nil)
	_ sqldriver.RowsColumnTypeScanType         = (*rows)(nil)
	_ sqldriver.RowsColumnTypeDatabaseTypeName = (*rows)(nil)
	_ sqldriver.RowsColumnTypeNullable         = (*rows)(nil)
	_ sqldriver.RowsColumnTypePrecisionScale   = (*rows)(nil)
	_ sqldriver.RowsColumnTypeLength           = (*rows)(nil)
)

// scanningRows are rows whose driver scans straight into the caller's variables.
type scanningRows struct {
	rows
	scanner sqldriver.RowsColumnScanner
}

var _ sqldriver.RowsColumnScanner = (*scanningRows)(nil)

func (r *scanningRows) NextRow() error { return r.conn.observe(r.scanner.NextRow()) }

func (r *scanningRows) ScanColumn(ctx sqldriver.ScanContext, i int, dest any) error {
	return r.scanner.ScanColumn(ctx, i, dest)
}

// watch offers ScanColumn only if inner does, because database/sql then never calls Next.
func (c *conn) watch(inner sqldriver.Rows) sqldriver.Rows {
	if scanner, ok := inner.(sqldriver.RowsColumnScanner); ok {
		return &scanningRows{rows{inner, c}, scanner}
	}
	return &rows{inner, c}
}

func (r *rows) Next(dest []sqldriver.Value) error { return r.conn.observe(r.Rows.Next(dest)) }
func (r *rows) Close() error                      { return r.conn.observe(r.Rows.Close()) }

func (r *rows) HasNextResultSet() bool {
	sets, ok := r.Rows.(sqldriver.RowsNextResultSet)
	return ok && sets.HasNextResultSet()
}

func (r *rows) NextResultSet() error {
	if sets, ok := r.Rows.(sqldriver.RowsNextResultSet); ok {
		return r.conn.observe(sets.NextResultSet())
	}
	return io.EOF
}

func (r *rows) ColumnTypeScanType(i int) reflect.Type   { return wire.TypeOf(r.Rows, i).Scan }
func (r *rows) ColumnTypeDatabaseTypeName(i int) string { return wire.TypeOf(r.Rows, i).Name }

func (r *rows) ColumnTypeNullable(i int) (nullable, ok bool) {
	t := wire.TypeOf(r.Rows, i)
	return t.Nullable, t.HasNullable
}

func (r *rows) ColumnTypePrecisionScale(i int) (precision, scale int64, ok bool) {
	t := wire.TypeOf(r.Rows, i)
	return t.Precision, t.Scale, t.HasPrecision
}

func (r *rows) ColumnTypeLength(i int) (length int64, ok bool) {
	t := wire.TypeOf(r.Rows, i)
	return t.Length, t.HasLength
}

// result is the outcome of statements whose own replies are not at hand, in order.
type result []wire.Outcome

var _ mysql.Result = result(nil)

func (r result) RowsAffected() (int64, error) { return r[len(r)-1].Affected, nil }
func (r result) LastInsertId() (int64, error) { return int64(r[len(r)-1].InsertID), nil }

func (r result) AllRowsAffected() []int64 {
	return r.all(func(o wire.Outcome) int64 { return o.Affected })
}

func (r result) AllLastInsertIds() []int64 { //nolint:revive // mysql.Result's name
	return r.all(func(o wire.Outcome) int64 { return int64(o.InsertID) })
}

func (r result) all(part func(wire.Outcome) int64) []int64 {
	parts := make([]int64, len(r))
	for i, outcome := range r {
		parts[i] = part(outcome)
	}
	return parts
}
