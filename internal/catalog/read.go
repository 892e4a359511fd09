package catalog

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"slices"
	"strconv"

	"github.com/go-sql-driver/mysql"

	"github.com/lockstep-sql/lockstep/image"
	"github.com/lockstep-sql/lockstep/parser"
)

// Querier is a pool, a connection or a transaction of the side pool.
type Querier interface {
	QueryContext(context.Context, string, ...any) (*sql.Rows, error)
}

// Lock is how a read locks its rows.
type Lock uint8

// The locks.
const (
	NoLock Lock = iota
	Share
	ShareNoWait
	Update
	UpdateNoWait
)

func (l Lock) clause(mariaDB bool) string {
	if l == ShareNoWait && !mariaDB {
		return " FOR SHARE NOWAIT"
	}
	return [...]string{"", parser.ShareLock, parser.ShareLock + " NOWAIT", " FOR UPDATE", " FOR UPDATE NOWAIT"}[l]
}

// Found is a row that MySQL holds.
type Found struct {
	Row image.Row
	// Filtered marks a row that the rule's filter leaves out.
	Filtered bool
}

// Read returns the rows that MySQL finds under the keys, in any order.
func (t *Table) Read(ctx context.Context, q Querier, keys []image.Key, lock Lock) ([]Found, error) {
	var found []Found
	var err error
	for chunk := range slices.Chunk(keys, MaxLookup) {
		query := []byte("SELECT " + t.SelectList + " FROM " + t.ByKey + " WHERE ")
		WriteMatch(func(sql string) { query = append(query, sql...) }, "", t.Key, len(chunk),
			func(i, member int) { query = t.Key[member].AppendLiteral(query, chunk[i][member]) })
		if found, err = t.collect(ctx, q, string(query)+lock.clause(t.mariaDB), found); err != nil {
			break
		}
	}
	return found, t.check(ctx, q, err)
}

// Range returns up to limit rows with after < key <= upTo, in the order of the key's
// index. A nil bound is open.
func (t *Table) Range(ctx context.Context, q Querier, after, upTo image.Key, limit int, lock Lock) ([]Found, error) {
	query := "SELECT " + t.SelectList + t.ordered(after, upTo) + " LIMIT " + strconv.Itoa(limit) + lock.clause(t.mariaDB)
	found, err := t.collect(ctx, q, query, make([]Found, 0, min(limit, 4096)))
	return found, t.check(ctx, q, err)
}

// Boundary returns the n-th key past after, or nil if there are fewer.
func (t *Table) Boundary(ctx context.Context, q Querier, after image.Key, n int) (image.Key, error) {
	query := "SELECT 0"
	for _, c := range t.Key {
		query += "," + c.Exact(c.SQL)
	}
	var key image.Key
	err := eachRaw(ctx, q, query+t.ordered(after, nil)+" LIMIT 1 OFFSET "+strconv.Itoa(n-1), func(raw []any) error {
		for i, c := range t.Key {
			value, err := new(Decoder).Value(c, raw[i+1], nil)
			if err != nil {
				return err
			}
			key = append(key, value)
		}
		return nil
	})
	if err != nil {
		return nil, t.check(ctx, q, err)
	}
	return key, nil
}

// HighestID returns the highest committed value of the AUTO_INCREMENT column.
func (c *Catalog) HighestID(ctx context.Context, t *Table) (id uint64, err error) {
	err = c.db.QueryRowContext(ctx, "SELECT GREATEST(IFNULL(MAX("+t.Auto.SQL+"),0),0) FROM "+t.SQL).Scan(&id)
	return id, err
}

func (t *Table) ordered(after, upTo image.Key) string {
	query := " FROM " + t.ByKey + " WHERE TRUE"
	if after != nil {
		query += " AND " + t.bound(after, 0, true)
	}
	if upTo != nil {
		query += " AND " + t.bound(upTo, 0, false)
	}
	for i, c := range t.Key {
		if query += [...]string{" ORDER BY ", ","}[min(i, 1)] + c.SQL; slices.Contains(t.descending, c.Name) {
			query += " DESC"
		}
	}
	return query
}

// bound spells a comparison of tuples out, because the optimizer makes no range of one.
func (t *Table) bound(key image.Key, i int, after bool) string {
	c := t.Key[i]
	value := string(c.AppendLiteral(nil, key[i]))
	// An index orders these by their numbers, while a comparison with text goes by the label.
	if c.Kind == image.KindEnum || c.Kind == image.KindSet {
		value = strconv.FormatUint(c.ordinal(image.Text(key[i])), 10)
	}
	operator := "<"
	if after != slices.Contains(t.descending, c.Name) {
		operator = ">"
	}
	if i == len(t.Key)-1 {
		if !after {
			operator += "="
		}
		return c.SQL + operator + value
	}
	return fmt.Sprintf("(%s%s%s OR %[1]s=%[3]s AND %s)", c.SQL, operator, value, t.bound(key, i+1, after))
}

func (t *Table) collect(ctx context.Context, q Querier, query string, found []Found) ([]Found, error) {
	var decoder Decoder
	n := len(t.Image.Columns)
	err := eachRaw(ctx, q, query, func(raw []any) error {
		record, err := Decode(&decoder, t, raw, nil)
		if err == nil {
			found = append(found, Found{Row: image.Row(record[:n:n]), Filtered: t.Row(record) == nil})
		}
		return err
	})
	return found, err
}

// check returns ErrStale if the table has been altered, and otherwise err.
func (t *Table) check(ctx context.Context, q Querier, err error) error {
	const badField, noSuchIndex = 1054, 1176
	if server, ok := errors.AsType[*mysql.MySQLError](err); ok && server.Number != badField && server.Number != noSuchIndex && !IsMissing(err) {
		return err
	}
	text, showErr := showCreate(ctx, q, t.Name)
	switch {
	case errors.Is(showErr, ErrNoTable), showErr == nil && !t.DefinedAs([]byte(text)):
		return fmt.Errorf("%s: %w", t.Name, ErrStale)
	case err != nil:
		return err
	}
	return showErr
}

// eachRaw passes every row to visit, which must not keep it.
func eachRaw(ctx context.Context, q Querier, query string, visit func([]any) error) error {
	rows, err := q.QueryContext(ctx, query)
	if err != nil {
		return err
	}
	defer func() { _ = rows.Close() }()
	columns, err := rows.Columns()
	if err != nil {
		return err
	}
	values, targets := make([]any, len(columns)), make([]any, len(columns))
	for i := range targets {
		targets[i] = scanFunc(func(value any) error {
			values[i] = value
			return nil
		})
	}
	// Visiting inside Scan keeps the rows' lock, so that a cancelled context
	// cannot reuse the driver's buffer meanwhile.
	targets[len(targets)-1] = scanFunc(func(last any) error {
		values[len(values)-1] = last
		return visit(values)
	})
	for rows.Next() {
		if err := rows.Scan(targets...); err != nil {
			return err
		}
	}
	return rows.Err()
}

// scanFunc receives a value without the copy that Scan would make.
type scanFunc func(any) error

func (f scanFunc) Scan(value any) error { return f(value) }
