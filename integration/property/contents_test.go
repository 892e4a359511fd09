package property

import (
	"database/sql"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
)

// row holds a literal for each of its table's columns, or "" for one that is absent.
type row []string

func (r row) String() string {
	if r == nil {
		return "nothing"
	}
	values := slices.DeleteFunc(slices.Clone(r), func(v string) bool { return v == "" })
	for i, v := range values {
		if len(v) > 80 {
			values[i] = fmt.Sprintf("%.20s…(%d bytes)", v, len(v))
		}
	}
	return "(" + strings.Join(values, ", ") + ")"
}

// rowID names a row by the bytes of its key.
type rowID struct {
	table *table
	key   string
}

// idOf relies on a table's key being its first columns.
func (t *table) idOf(r row) rowID { return rowID{t, strings.Join(r[:len(t.key)], ", ")} }

// without blanks some columns of a row.
func (t *table) without(r row, drop func(*column) bool) row {
	r = slices.Clone(r)
	for i := range r {
		if drop(t.columns[i]) {
			r[i] = ""
		}
	}
	return r
}

// contents is the rows of a database.
type contents map[rowID]row

// change is what happened to one row, by any witness.
type change struct {
	table         *table
	before, after row
}

func (c change) String() string { return fmt.Sprintf("%s %v > %v", c.table.name, c.before, c.after) }

// apply makes a change, which must start from the row that is there.
func (rows contents) apply(c change) error {
	if slices.Equal(c.before, c.after) {
		return fmt.Errorf("a change changes nothing: %v", c)
	}
	if c.before != nil {
		id := c.table.idOf(c.before)
		if !slices.Equal(rows[id], c.before) {
			return fmt.Errorf("wrong before image in %v: the row was %v", c, rows[id])
		}
		delete(rows, id)
	}
	if c.after != nil {
		id := c.table.idOf(c.after)
		if rows[id] != nil {
			return fmt.Errorf("the after image of %v lands on %v", c, rows[id])
		}
		rows[id] = c.after
	}
	return nil
}

func (rows contents) synced() contents {
	rows = maps.Clone(rows)
	maps.DeleteFunc(rows, func(id rowID, _ row) bool { return !id.table.synced })
	return rows
}

// differences lists the rows in which two databases differ.
func (rows contents) differences(other contents) []string {
	var lines []string
	for id, r := range rows {
		if !slices.Equal(r, other[id]) {
			lines = append(lines, fmt.Sprintf("%s %v against %v", id.table.name, r, other[id]))
		}
	}
	for id, r := range other {
		if rows[id] == nil {
			lines = append(lines, fmt.Sprintf("%s nothing against %v", id.table.name, r))
		}
	}
	slices.Sort(lines)
	return lines
}

// leadTo checks that the changes, made one by one, turn these rows into the wanted ones.
func (rows contents) leadTo(want contents, changes []change) error {
	rows = rows.synced()
	for _, c := range changes {
		if err := rows.apply(c); err != nil {
			return err
		}
	}
	if lines := rows.differences(want.synced()); len(lines) > 0 {
		return fmt.Errorf("the sink against MySQL:\n  %s", strings.Join(lines, "\n  "))
	}
	return nil
}

func (rows contents) String() string {
	var lines []string
	for id, r := range rows {
		if id.table.n != nil {
			lines = append(lines, fmt.Sprintf("INSERT INTO %s VALUES %v;", id.table.name, r))
		}
	}
	slices.Sort(lines)
	return strings.Join(lines, "\n")
}

// observer reads tables with the plain driver. It reads uncommitted rows, and so
// sees inside a transaction without disturbing it.
type observer struct {
	*sql.DB
	schema *schema
	// altered holds the tables that have the spare column now.
	altered map[*table]bool
}

func newObserver(t *testing.T, dsn string, s *schema) *observer {
	db, err := sql.Open("mysql", dsn)
	check(t, err)
	t.Cleanup(func() { _ = db.Close() })
	db.SetMaxOpenConns(1)
	o := &observer{db, s, map[*table]bool{}}
	o.exec(t, "SET SESSION TRANSACTION ISOLATION LEVEL READ UNCOMMITTED;"+
		"SET time_zone = '+00:00', sql_mode = 'NO_AUTO_VALUE_ON_ZERO,ALLOW_INVALID_DATES', foreign_key_checks = 0, @copying = 1 /*!80000 , information_schema_stats_expiry = 0 */")
	return o
}

func (o *observer) exec(t *testing.T, statements string) {
	t.Helper()
	if _, err := o.Exec(statements); err != nil {
		t.Fatalf("%s: %v", statements, err)
	}
}

func (o *observer) columns(t *table) []*column {
	if o.altered[t] {
		return t.columns
	}
	return t.columns[:len(t.columns)-1]
}

func (o *observer) read(t *testing.T, database string) contents {
	t.Helper()
	return o.reread(t, database, contents{}, o.schema.all())
}

// reread returns the known rows with those of some tables read afresh.
func (o *observer) reread(t *testing.T, database string, known contents, tables []*table) contents {
	t.Helper()
	if len(tables) == 0 {
		return known
	}
	var query strings.Builder
	for _, table := range tables {
		var list []string
		for _, c := range o.columns(table) {
			switch c.family {
			case bits:
				list = append(list, "CAST("+c.name+" AS UNSIGNED)")
			case single:
				list = append(list, "CAST("+c.name+" AS DOUBLE)")
			default:
				list = append(list, c.name)
			}
		}
		fmt.Fprintf(&query, "SELECT %s FROM %s.%s USE INDEX ();", strings.Join(list, ", "), database, table.name)
	}
	rows, err := o.Query(query.String())
	check(t, err)
	defer rows.Close()
	found := maps.Clone(known)
	maps.DeleteFunc(found, func(id rowID, _ row) bool { return slices.Contains(tables, id.table) })
	for _, table := range tables {
		values := make([]any, len(o.columns(table)))
		for i := range values {
			values[i] = new(sql.NullString)
		}
		for rows.Next() {
			check(t, rows.Scan(values...))
			r := make(row, len(table.columns))
			for i, value := range values {
				if r[i] = "NULL"; value.(*sql.NullString).Valid {
					r[i] = table.columns[i].canonical(value.(*sql.NullString).String)
				}
			}
			found[table.idOf(r)] = r
		}
		rows.NextResultSet()
	}
	check(t, rows.Err())
	return found
}

// copyRows makes one database's rows those of another.
func (o *observer) copyRows(t *testing.T, from, to string) {
	statements := "BEGIN;"
	for _, table := range o.schema.all() {
		list := names("", slices.DeleteFunc(slices.Clone(o.columns(table)), func(c *column) bool { return c.generated }))
		statements += fmt.Sprintf("DELETE FROM %s.%s; INSERT IGNORE INTO %[1]s.%[2]s (%[3]s) SELECT %[3]s FROM %[4]s.%[2]s;", to, table.name, list, from)
	}
	o.exec(t, statements+"COMMIT")
}

// copyCounter makes one database generate the same id next as another.
func (o *observer) copyCounter(t *testing.T, table *table, from, to string) {
	const counter = "(SELECT AUTO_INCREMENT FROM information_schema.TABLES WHERE TABLE_SCHEMA = '%s' AND TABLE_NAME = '%s')"
	var want, got uint64
	check(t, o.QueryRow(fmt.Sprintf("SELECT "+counter+", "+counter, from, table.name, to, table.name)).Scan(&want, &got))
	if want != got {
		o.exec(t, fmt.Sprintf("ALTER TABLE %s.%s AUTO_INCREMENT = %d", to, table.name, want))
	}
}
