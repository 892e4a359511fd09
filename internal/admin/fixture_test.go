package admin_test

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"io"
	"maps"
	"math/rand/v2"
	"net/http"
	"path/filepath"
	"slices"
	"strings"
	stdsync "sync"
	"sync/atomic"
	"testing"
	"time"

	mongodb "go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"

	"github.com/lockstep-sql/lockstep/driver"
	"github.com/lockstep-sql/lockstep/image"
	"github.com/lockstep-sql/lockstep/internal/catalog"
	"github.com/lockstep-sql/lockstep/internal/journal"
	"github.com/lockstep-sql/lockstep/internal/testserver"
	"github.com/lockstep-sql/lockstep/plugins/bolt"
	"github.com/lockstep-sql/lockstep/plugins/elasticsearch"
	"github.com/lockstep-sql/lockstep/plugins/mongo"
	"github.com/lockstep-sql/lockstep/sync"
)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantError(t *testing.T, err error, part string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), part) {
		t.Errorf("the error is %v, and should contain %q", err, part)
	}
}

type mirror interface {
	sync.Plugin
	sync.Scanner
}

var sinks = map[string]func(testing.TB) mirror{
	"bolt":          func(t testing.TB) mirror { return newBolt(t) },
	"elasticsearch": func(t testing.TB) mirror { return newIndex(t).open(t) },
	"mongo":         newMongo,
}

func newBolt(t testing.TB) *bolt.Store {
	store, err := bolt.Open(bolt.Config{Path: filepath.Join(t.TempDir(), "mirror.db")})
	must(t, err)
	t.Cleanup(func() { must(t, store.Close()) })
	return store
}

// index is a fresh prefix on the search server.
type index struct{ url, prefix string }

func newIndex(t testing.TB) index {
	x := index{testserver.Env(t, "LOCKSTEP_TEST_ELASTICSEARCH"), testserver.Name() + "_"}
	t.Cleanup(func() {
		for name := range strings.FieldsSeq(request(t, "GET", x.url+"/_cat/indices/"+x.prefix+"*?h=index", "")) {
			request(t, "DELETE", x.url+"/"+name, "")
		}
	})
	return x
}

func (x index) open(t testing.TB) *elasticsearch.Plugin {
	plugin, err := elasticsearch.New(elasticsearch.Config{URL: []string{x.url}, Prefix: x.prefix})
	must(t, err)
	return plugin
}

func (x index) do(t testing.TB, method, path, body string) string {
	return request(t, method, x.url+"/"+x.prefix+path, body)
}

func request(t testing.TB, method, url, body string) string {
	t.Helper()
	r, err := http.NewRequest(method, url, strings.NewReader(body))
	must(t, err)
	r.Header.Set("Content-Type", "application/json")
	response, err := http.DefaultClient.Do(r)
	must(t, err)
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	if err != nil || response.StatusCode >= 300 {
		t.Fatalf("%s %s: %v %s", method, url, err, answer)
	}
	return string(answer)
}

func newMongoDatabase(t testing.TB) *mongodb.Database {
	client, err := mongodb.Connect(options.Client().ApplyURI(testserver.Env(t, "LOCKSTEP_TEST_MONGO")))
	must(t, err)
	database := client.Database(testserver.Name())
	t.Cleanup(func() {
		must(t, errors.Join(database.Drop(context.Background()), client.Disconnect(context.Background())))
	})
	return database
}

func newMongo(t testing.TB) mirror {
	plugin, err := mongo.New(mongo.Config{URL: testserver.Env(t, "LOCKSTEP_TEST_MONGO"), Database: newMongoDatabase(t).Name()})
	must(t, err)
	return plugin
}

// hooked is a bolt store whose batches go through a function of the test's.
type hooked struct {
	*bolt.Store
	hook func(context.Context, *sync.Batch) error
}

func (h hooked) Sync(ctx context.Context, batch *sync.Batch) error { return h.hook(ctx, batch) }

type rules = map[string]driver.Rule

// app is a database, and a process that writes to it through lockstep.
type app struct {
	*testserver.Database
	*driver.Connector
	db    *sql.DB
	rules rules
}

const itemsDDL = "CREATE TABLE items (id BIGINT PRIMARY KEY, n INT NOT NULL, note VARCHAR(40))"

// newItems returns a database whose table items has rows that no sink has seen.
func newItems(t testing.TB, rows int) *testserver.Database {
	database := testserver.MySQL(t)
	database.Exec(t, itemsDDL)
	fill(t, database, "items", rows, "i, 0, CONCAT('item ', i)")
	return database
}

// fill inserts a row of the expressions for each i from 1 to rows.
func fill(t testing.TB, database *testserver.Database, table string, rows int, expressions string) {
	const step = 10_000
	for done := 0; done < rows; done += step {
		database.Exec(t, fmt.Sprintf(`INSERT INTO %s WITH RECURSIVE d(v) AS (SELECT 0 UNION ALL SELECT v+1 FROM d WHERE v < 99)
			SELECT %s FROM (SELECT %d + a.v*100 + b.v + 1 AS i FROM d a, d b) s WHERE i <= %d`, table, expressions, done, rows))
	}
}

func start(t testing.TB, database *testserver.Database, plugin sync.Plugin, tables rules) *app {
	t.Helper()
	if tables == nil {
		tables = rules{"items": {}}
	}
	connector, err := driver.NewConnector(database.Config(), plugin, driver.Config{Tables: tables})
	must(t, err)
	db := sql.OpenDB(connector)
	t.Cleanup(func() { must(t, db.Close()) })
	return &app{database, connector, db, tables}
}

func (a *app) image(t testing.TB, table string) *image.Table {
	t.Helper()
	tables, err := catalog.New(a.DB(), a.rules, catalog.Options{})
	must(t, err)
	loaded, err := tables.Load(t.Context(), catalog.Name{Schema: a.Name, Table: table})
	must(t, err)
	return loaded.Image
}

// wantMirrored compares items with the sink without the help of Verify.
func (a *app) wantMirrored(t *testing.T, sink sync.Scanner) {
	t.Helper()
	want, got := map[string]bool{}, map[string]bool{}
	rows, err := a.Plain.Query("SELECT CONCAT('[', CONCAT_WS(' ', id, n, note), ']') FROM items")
	must(t, err)
	defer rows.Close()
	for rows.Next() {
		var row string
		must(t, rows.Scan(&row))
		want[row] = true
	}
	must(t, rows.Err())
	must(t, sink.Scan(t.Context(), a.image(t, "items"), func(page []sync.Document) error {
		for _, document := range page {
			if row := fmt.Sprint(document.Row); want[row] {
				delete(want, row)
			} else {
				got[row] = true
			}
		}
		return nil
	}))
	if len(want)+len(got) > 0 {
		t.Errorf("only in MySQL: %.300s\nonly in the sink: %.300s", fmt.Sprint(slices.Sorted(maps.Keys(want))), fmt.Sprint(slices.Sorted(maps.Keys(got))))
	}
}

// duringWrites runs an operation while other connections insert, update, move
// and delete items. Each chunk waits for a write, so the two overlap on any machine.
func (a *app) duringWrites(t *testing.T, rows int, operation func(driver.AdminOptions)) {
	t.Helper()
	const writers, errDuplicate = 4, 1062
	var (
		wg      stdsync.WaitGroup
		stopped atomic.Bool
		wrote   = make(chan struct{}, 1)
	)
	for writer := range writers {
		wg.Go(func() {
			random := rand.New(rand.NewPCG(1, uint64(writer)))
			id := func() int { return random.IntN(rows*5/4/writers)*writers + writer }
			for !stopped.Load() {
				_, err := a.db.Exec([]string{
					fmt.Sprintf("INSERT INTO items VALUES (%d, 1, 'new')", id()),
					fmt.Sprintf("UPDATE items SET n = n + 1 WHERE id IN (%d, %d, %d)", id(), id(), id()),
					fmt.Sprintf("UPDATE items SET id = %d WHERE id = %d", id(), id()),
					fmt.Sprintf("DELETE FROM items WHERE id = %d", id()),
				}[random.IntN(4)])
				// Writers can deadlock with each other on the gaps of absent keys.
				if number := journal.ErrorNumber(err); err != nil && number != errDuplicate && number != 1213 {
					t.Error(err)
				}
				select {
				case wrote <- struct{}{}:
				default:
				}
			}
		})
	}
	defer wg.Wait()
	defer stopped.Store(true)
	operation(driver.AdminOptions{ChunkRows: rows / 20, Progress: func(driver.Progress) { <-wrote }})
}

// verify returns the differences as sorted text, such as "different 3 [note]".
func (a *app) verify(t *testing.T, options driver.VerifyOptions) []string {
	t.Helper()
	var found []string
	var left int64
	options.Report = func(d driver.Difference) error {
		text := string(d.Problem) + " " + d.ID
		if d.Fields != nil {
			text += " " + fmt.Sprint(d.Fields)
		}
		if d.Fixed {
			text += " fixed"
		} else {
			left++
		}
		found = append(found, text)
		return nil
	}
	total, err := a.Verify(t.Context(), options)
	must(t, err)
	if total.Remaining() != left {
		t.Errorf("the total %+v disagrees with %q", total, found)
	}
	slices.Sort(found)
	return found
}

func (a *app) wantDifferences(t *testing.T, want ...string) {
	t.Helper()
	if got := a.verify(t, driver.VerifyOptions{}); !slices.Equal(got, want) {
		t.Errorf("verify found %.40q, want %q", got, want)
	}
}

// wantFixed checks that verify finds the differences, and that fixing ends them.
func (a *app) wantFixed(t *testing.T, want ...string) {
	t.Helper()
	a.wantDifferences(t, want...)
	for i := range want {
		want[i] += " fixed"
	}
	if got := a.verify(t, driver.VerifyOptions{Fix: true}); !slices.Equal(got, want) {
		t.Errorf("verify --fix found %q, want %q", got, want)
	}
	a.wantDifferences(t)
}

func (a *app) backfill(t testing.TB, options driver.AdminOptions) []driver.Copied {
	t.Helper()
	copied, err := a.Backfill(t.Context(), driver.BackfillOptions{Options: options})
	must(t, err)
	return copied
}

// pausing is a mirror whose commits stop for a moment between Sync and COMMIT.
// The moment only makes a fault likely to show: a right operation waits it out.
type pausing struct {
	mirror
	synced chan struct{}
}

func (p pausing) Identity() string { return p.mirror.(sync.Identifier).Identity() }

func (p pausing) Sync(ctx context.Context, batch *sync.Batch) error {
	err := p.mirror.Sync(ctx, batch)
	if batch.Cause == sync.Commit {
		close(p.synced)
		time.Sleep(time.Second)
	}
	return err
}

// duringCommit runs an operation once the sink has a transaction that MySQL has yet to commit.
func duringCommit(t *testing.T, database *testserver.Database, sink mirror, statements []string, operation func()) {
	t.Helper()
	plugin := pausing{sink, make(chan struct{})}
	start(t, database, plugin, nil).duringCommit(t, plugin.synced, statements, operation)
}

func (a *app) duringCommit(t *testing.T, synced <-chan struct{}, statements []string, operation func()) {
	t.Helper()
	tx, err := a.db.Begin()
	must(t, err)
	defer tx.Rollback()
	for _, statement := range statements {
		_, err := tx.Exec(statement)
		must(t, err)
	}
	committed := make(chan error, 1)
	go func() { committed <- tx.Commit() }()
	select {
	case <-synced:
	case err := <-committed:
		t.Fatalf("the commit ended before its Sync: %v", err)
	}
	operation()
	must(t, <-committed)
}
