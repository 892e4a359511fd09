package admin_test

import (
	"context"
	"slices"
	"strings"
	stdsync "sync"
	"testing"

	"github.com/lockstep-sql/lockstep/driver"
	"github.com/lockstep-sql/lockstep/image"
	"github.com/lockstep-sql/lockstep/internal/testserver"
	"github.com/lockstep-sql/lockstep/sync"
)

var nothing = sync.Func(func(context.Context, *sync.Batch) error { return nil })

func newShards(t *testing.T) *testserver.Database {
	database := testserver.MySQL(t)
	database.Exec(t, "CREATE TABLE shard_1 (id INT PRIMARY KEY, v INT)", "CREATE TABLE shard_2 LIKE shard_1",
		"INSERT INTO shard_1 VALUES (1, 1), (2, 1)", "INSERT INTO shard_2 VALUES (3, 2)")
	return database
}

func TestVerifyFindsAndFixes(t *testing.T) {
	for name, open := range sinks {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			database := testserver.MySQL(t)
			database.Exec(t, "CREATE TABLE items (id VARCHAR(9) PRIMARY KEY, price DECIMAL(40,20), tags JSON, status CHAR(4), secret INT)")
			a := start(t, database, open(t), rules{"items": {Exclude: []string{"secret"}, Rename: map[string]string{"status": "state"}, Where: "status <> 'gone'"}})
			a.wantDifferences(t)

			a.Exec(t, `INSERT INTO items SELECT id, 1e19, '{"b": 9007199254740993, "a": [1.5]}', 'new', 0
				FROM (SELECT 'a' id UNION SELECT 'b' UNION SELECT 'c' UNION SELECT 'd' UNION SELECT 'e') ids`)
			a.backfill(t, driver.AdminOptions{})
			a.wantDifferences(t)

			a.Exec(t,
				"UPDATE items SET price = price + 0.00000000000000000001, status = 'old' WHERE id = 'a'",
				"UPDATE items SET secret = 1 WHERE id = 'b'",
				"UPDATE items SET id = 'C' WHERE id = 'c'",
				"UPDATE items SET status = 'gone' WHERE id = 'd'",
				"DELETE FROM items WHERE id = 'e'",
				"INSERT INTO items (id, status) VALUES ('f', 'new'), ('g', 'gone')")
			a.wantFixed(t, "different a [price state]", "extra c", "extra d", "extra e", "missing C", "missing f")

			a.Exec(t, "ALTER TABLE items DROP tags", "DELETE FROM items WHERE id IN ('b', 'C', 'f')")
			a.wantFixed(t, "different a [tags]", "extra C", "extra b", "extra f")
		})
	}
}

func TestVerifyOnSharedTargets(t *testing.T) {
	for name, open := range sinks {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			sink := open(t)
			bare := start(t, newShards(t), sink, rules{"shard_*": {Target: "all", BareKey: true}})
			bare.backfill(t, driver.AdminOptions{})
			bare.Exec(t, "INSERT INTO shard_2 VALUES (2, 1)", "DELETE FROM shard_1 WHERE id = 2", "DELETE FROM shard_2 WHERE id = 3")
			bare.wantFixed(t, "extra 3")

			prefixed := start(t, bare.Database, sink, rules{"shard_*": {Target: "all"}})
			prefixed.backfill(t, driver.AdminOptions{})
			prefixed.wantFixed(t, "extra 1", "extra 2")
		})
	}
}

func TestVerifyAfterEditsToTheIndex(t *testing.T) {
	t.Parallel()
	x := newIndex(t)
	a := start(t, newItems(t, 5), x.open(t), nil)
	a.backfill(t, driver.AdminOptions{})
	x.do(t, "POST", "items/_update/1", `{"doc": {"id": 4}}`)
	x.do(t, "POST", "items/_update/2", `{"doc": {"colour": "red"}}`)
	x.do(t, "DELETE", "items/_doc/3", "")
	x.do(t, "PUT", "items/_doc/77", `{"id": 77, "note": "another program's"}`)
	a.wantFixed(t, "different 1 [id]", "different 2 [colour]", "missing 3")
	if document := x.do(t, "GET", "items/_doc/77", ""); !strings.Contains(document, "another program's") {
		t.Errorf("the other program's document is now %s", document)
	}
}

func TestVerifyRemovesAnExtraOnlyFromTheSinkThatHasIt(t *testing.T) {
	t.Parallel()
	x, store, database := newIndex(t), newBolt(t), newItems(t, 1)
	start(t, database, unclosed{hooked{store, store.Sync}}, nil).backfill(t, driver.AdminOptions{})
	database.Exec(t, "DELETE FROM items")
	x.do(t, "PUT", "items/_doc/1", `{"note": "another program's"}`)
	start(t, database, sync.FanOut(store, x.open(t)), nil).wantFixed(t, "extra 1")
	if document := x.do(t, "GET", "items/_doc/1", ""); !strings.Contains(document, "another program's") {
		t.Errorf("the other program's document is now %s", document)
	}
}

func TestVerifyTellsOfAFixThatTheSinkIgnored(t *testing.T) {
	t.Parallel()
	store := newBolt(t)
	a := start(t, newItems(t, 1), store, nil)
	wrong := image.Change{Table: a.image(t, "items"), After: image.Row{int64(1), int64(9), "item 1"}}
	must(t, store.Sync(t.Context(), &sync.Batch{Version: 1<<63 - 1, Changes: []image.Change{wrong}}))
	if got := a.verify(t, driver.VerifyOptions{Fix: true}); !slices.Equal(got, []string{"different 1 [n]"}) {
		t.Errorf("verify --fix found %q", got)
	}
}

// The key's type has changed, so the old ids are not values that MySQL could look for.
func TestVerifyRemovesIDsThatNoKeyLeadsTo(t *testing.T) {
	t.Parallel()
	for _, keyType := range []string{"INT", "DATE", "DATETIME", "DECIMAL(5,2)", "VARCHAR(9) CHARACTER SET latin1", "ENUM('x')"} {
		database := testserver.MySQL(t)
		database.Exec(t, "CREATE TABLE items (id VARCHAR(20) PRIMARY KEY)", "INSERT INTO items VALUES ('汉'), ('1-2-3-4'), ('2020-99-99'), ('7')")
		a := start(t, database, newBolt(t), nil)
		a.backfill(t, driver.AdminOptions{})
		a.Exec(t, "DROP TABLE items", "CREATE TABLE items (id "+keyType+" PRIMARY KEY)")
		t.Run(keyType, func(t *testing.T) { a.wantFixed(t, "extra 1-2-3-4", "extra 2020-99-99", "extra 7", "extra 汉") })
	}
}

func TestOperationsFailAtOnceOnAnUnreachableSink(t *testing.T) {
	t.Parallel()
	store := newBolt(t)
	a := start(t, newItems(t, 0), store, nil)
	must(t, store.Close())
	_, err := a.Verify(t.Context(), driver.VerifyOptions{})
	wantError(t, err, "cannot be reached")
	_, err = a.Backfill(t.Context(), driver.BackfillOptions{})
	wantError(t, err, "cannot be reached")
}

func TestVerifyOnAFanOut(t *testing.T) {
	t.Parallel()
	database, full, empty := newItems(t, 1), newBolt(t), newBolt(t)
	start(t, database, full, nil).backfill(t, driver.AdminOptions{})
	var found []driver.Difference
	total, err := start(t, database, sync.FanOut(full, empty, nothing), nil).Verify(t.Context(), driver.VerifyOptions{
		Report: func(d driver.Difference) error { found = append(found, d); return nil },
	})
	if err != nil || len(found) != 1 || found[0].Sink != empty.Identity() || !slices.Equal(total.Unchecked, []string{"sync.Func"}) {
		t.Errorf("Verify = %+v, %v, and found %+v", total, err, found)
	}
	_, err = start(t, database, nothing, nil).Verify(t.Context(), driver.VerifyOptions{})
	wantError(t, err, "cannot be read back")
}

func TestVerifyOnShardsWithDifferentKeys(t *testing.T) {
	t.Parallel()
	database := newShards(t)
	database.Exec(t, "CREATE TABLE shard_3 (tenant INT, id INT, PRIMARY KEY (tenant, id))", "INSERT INTO shard_3 VALUES (1, 1)",
		"CREATE TABLE shard_4 (id VARCHAR(9) PRIMARY KEY, v INT)", "INSERT INTO shard_4 VALUES ('x', 1)")
	a := start(t, database, newBolt(t), rules{"shard_*": {Target: "all", BareKey: true}})
	a.backfill(t, driver.AdminOptions{})
	a.Exec(t, "DELETE FROM shard_1", "DELETE FROM shard_3", "DELETE FROM shard_4", "INSERT INTO shard_4 VALUES ('2', 1)")
	_, err := a.Verify(t.Context(), driver.VerifyOptions{Fix: true})
	must(t, err)
	a.wantDifferences(t)
	var ids []string
	for _, table := range []string{"shard_1", "shard_2", "shard_3", "shard_4"} {
		must(t, a.Plugin().(sync.Scanner).Scan(t.Context(), a.image(t, table), func(page []sync.Document) error {
			for _, document := range page {
				ids = append(ids, document.ID)
			}
			return nil
		}))
	}
	if slices.Sort(ids); !slices.Equal(ids, []string{"2", "3"}) {
		t.Errorf("the sink holds %q", ids)
	}
}

// By the definition that verify began with, no key leads to the new ids.
func TestVerifyKeepsIDsOfAKeyThatChangedMeanwhile(t *testing.T) {
	t.Parallel()
	store := newBolt(t)
	a := start(t, newItems(t, 0), store, nil)
	alter := stdsync.OnceFunc(func() {
		_, alterErr := a.Plain.Exec("ALTER TABLE items DROP PRIMARY KEY, ADD PRIMARY KEY (id, n)")
		if _, err := a.db.Exec("INSERT INTO items VALUES (1, 2, 'new')"); alterErr != nil || err != nil {
			t.Error(alterErr, err)
		}
	})
	_, err := a.Verify(t.Context(), driver.VerifyOptions{Fix: true, Progress: func(driver.Progress) { alter() }})
	wantError(t, err, "run it again")
	a.wantMirrored(t, store)
}

// A replica lags behind the sink, so every recent write would look like a difference.
func TestVerifyRefusesAReplica(t *testing.T) {
	t.Parallel()
	server := testserver.PrivateMySQL(t, "--read-only") // which does not bind root
	server.Exec(t, itemsDDL)
	_, err := start(t, server.Database, newBolt(t), nil).Verify(t.Context(), driver.VerifyOptions{})
	wantError(t, err, "connect to the primary")
}
