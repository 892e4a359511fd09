package basefile

import (
	"database/sql"
	"strings"
	"testing"

	"github.com/lockstep-sql/lockstep/internal/testserver"
)

// fixture loads files into table t of a fresh database.
type fixture struct {
	*testserver.Database
	t       testing.TB
	db      *sql.DB
	options Options
}

func newFixture(t testing.TB, setup ...string) *fixture {
	t.Helper()
	database := testserver.MySQL(t)
	database.Exec(t, setup...)
	return &fixture{Database: database, t: t, db: database.Plain}
}

// connect makes loads use a DSN with more parameters.
func (f *fixture) connect(params ...string) *fixture {
	f.t.Helper()
	f.db = openDB(f.t, "mysql", f.DSN(params...))
	return f
}

func openDB(t testing.TB, driver, dsn string) *sql.DB {
	t.Helper()
	db, err := sql.Open(driver, dsn)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = db.Close() })
	return db
}

// load takes the name's "{key count}#{erase}".
func (f *fixture) load(flags, text string) (Summary, error) {
	plan, err := Prepare(f.t.Context(), f.db, f.Name+"#t#20240131#"+flags+".txt", strings.NewReader(text), f.options)
	if err != nil {
		return Summary{}, err
	}
	return plan.Run(f.t.Context())
}

func (f *fixture) mustLoad(flags, text string, want Summary) {
	f.t.Helper()
	if got, err := f.load(flags, text); err != nil || got != want {
		f.t.Fatalf("got %v, %v; want %v", got, err, want)
	}
}

// query renders a result with the given separators, escaping as the mysql client does.
func (f *fixture) query(query, betweenCells, betweenRows string) string {
	f.t.Helper()
	rows, err := f.Plain.Query(query)
	if err != nil {
		f.t.Fatal(err)
	}
	defer rows.Close()
	columns, _ := rows.Columns()
	var lines []string
	for rows.Next() {
		cells, destinations := make([]string, len(columns)), make([]any, len(columns))
		for i := range destinations {
			destinations[i] = new(sql.NullString)
		}
		if err := rows.Scan(destinations...); err != nil {
			f.t.Fatal(err)
		}
		for i, destination := range destinations {
			if cells[i] = nullText; destination.(*sql.NullString).Valid {
				cells[i] = clientEscaper.Replace(destination.(*sql.NullString).String)
			}
		}
		lines = append(lines, strings.Join(cells, betweenCells))
	}
	if err := rows.Err(); err != nil {
		f.t.Fatal(err)
	}
	return strings.Join(lines, betweenRows)
}

func (f *fixture) want(query, want string) {
	f.t.Helper()
	if got := f.query(query, "|", ", "); got != want {
		f.t.Errorf("%s\ngot  %s\nwant %s", query, got, want)
	}
}

// lines joins a header and n rows.
func lines(header string, n int, row func(i int) string) string {
	var text strings.Builder
	text.WriteString(header + "\n")
	for i := range n {
		text.WriteString(row(i) + "\n")
	}
	return text.String()
}
