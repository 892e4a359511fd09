package clients

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"slices"
	"strings"
	stdsync "sync"
	"testing"

	"github.com/lockstep-sql/lockstep/driver"
	"github.com/lockstep-sql/lockstep/image"
	"github.com/lockstep-sql/lockstep/internal/testserver"
	"github.com/lockstep-sql/lockstep/sync"
)

// recorder is a sink that prints each commit as one line.
type recorder struct {
	mu      stdsync.Mutex
	commits []string
	down    bool
}

func init() {
	sync.Register("recorder", func(context.Context, sync.Settings) (sync.Plugin, error) { return new(recorder), nil })
}

func (r *recorder) Sync(_ context.Context, batch *sync.Batch) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if batch.Cause != sync.Commit {
		return nil
	} else if r.down {
		return errors.New("the sink is down")
	}
	changes := make([]string, len(batch.Changes))
	for i, c := range batch.Changes {
		changes[i] = describe(c)
	}
	r.commits = append(r.commits, strings.Join(changes, ", "))
	return nil
}

// describe prints "+table[row]", "-table[row]" or "table[key] column:before>after".
func describe(c image.Change) string {
	timeless := func(value any) any {
		if _, ok := value.(image.DateTime); ok {
			return "TIME"
		}
		return value
	}
	if c.Op() == image.Update {
		line := fmt.Sprint(c.Table.Name, c.Table.KeyOf(c.Before))
		for _, field := range c.Diff() {
			line += fmt.Sprintf(" %s:%v>%v", field.Column.Name, timeless(field.Before), timeless(field.After))
		}
		return line
	}
	var values []any
	for _, value := range c.Row() {
		values = append(values, timeless(value))
	}
	return fmt.Sprint(map[image.Op]string{image.Insert: "+", image.Delete: "-"}[c.Op()], c.Table.Name, values)
}

// rig is an empty database in which every table is synced.
type rig struct {
	*testserver.Database
	t    *testing.T
	dsn  string
	sink *recorder
}

func eachProtocol(t *testing.T, test func(*testing.T, *rig)) {
	for _, param := range []string{"interpolateParams=false", "interpolateParams=true"} {
		t.Run(param, func(t *testing.T) {
			t.Parallel()
			database := testserver.MySQL(t)
			test(t, &rig{Database: database, t: t, dsn: database.DSN("parseTime=true", "plugin=recorder", "tables=*", param)})
		})
	}
}

// watch finds the sink behind a pool, and closes the pool when the test ends.
func (r *rig) watch(db *sql.DB) {
	r.t.Cleanup(func() { _ = db.Close() })
	connector, ok := driver.ConnectorOf(db)
	if !ok {
		r.t.Fatal("the client does not use lockstep")
	}
	r.sink = connector.Plugin().(*recorder)
}

func (r *rig) open() *sql.DB {
	db, err := sql.Open("lockstep", r.dsn)
	r.check(err)
	r.watch(db)
	return db
}

func (r *rig) check(err error) {
	r.t.Helper()
	if err != nil {
		r.t.Fatal(err)
	}
}

// expect checks that a call succeeded, and the commits that the sink got since the last check.
func (r *rig) expect(err error, commits ...string) {
	r.t.Helper()
	r.check(err)
	r.sink.mu.Lock()
	defer r.sink.mu.Unlock()
	got, want := strings.Join(r.sink.commits, "\n  "), strings.Join(commits, "\n  ")
	if r.sink.commits = nil; got != want {
		r.t.Errorf("the sink got\n  %s\nwant\n  %s", got, want)
	}
}

func (r *rig) equal(got, want any) {
	r.t.Helper()
	if fmt.Sprint(got) != fmt.Sprint(want) {
		r.t.Errorf("got %v, want %v", got, want)
	}
}

// expectRollback checks that a write fails, and leaves the table as it was, while the sink is down.
func (r *rig) expectRollback(table string, write func() error) {
	r.t.Helper()
	checksum := func() (sum string) {
		r.check(r.Plain.QueryRow("CHECKSUM TABLE "+table).Scan(new(string), &sum))
		return sum
	}
	setDown := func(down bool) {
		r.sink.mu.Lock()
		defer r.sink.mu.Unlock()
		r.sink.down = down
	}
	before := checksum()
	setDown(true)
	defer setDown(false)
	if err := write(); !errors.Is(err, driver.ErrRefused) {
		r.t.Errorf("got %v, want ErrRefused", err)
	}
	r.equal(checksum(), before)
}

func errOf[T any](_ T, err error) error { return err }

// expectInAnyOrder checks one commit, for the rows of one statement have no promised order.
func (r *rig) expectInAnyOrder(err error, changes ...string) {
	r.t.Helper()
	r.sink.mu.Lock()
	for i, commit := range r.sink.commits {
		r.sink.commits[i] = strings.Join(slices.Sorted(strings.SplitSeq(commit, ", ")), ", ")
	}
	r.sink.mu.Unlock()
	r.expect(err, strings.Join(slices.Sorted(slices.Values(changes)), ", "))
}
