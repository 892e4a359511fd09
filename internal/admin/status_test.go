package admin_test

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/lockstep-sql/lockstep/driver"
	"github.com/lockstep-sql/lockstep/internal/testserver"
	"github.com/lockstep-sql/lockstep/plugins/bolt"
	"github.com/lockstep-sql/lockstep/sync"
)

func wantCheck(t *testing.T, status driver.Status, level, part string) {
	t.Helper()
	for _, check := range status.Checks {
		if string(check.Level) == level && strings.Contains(check.Detail, part) {
			return
		}
	}
	t.Errorf("no %s holds %q in %+v", level, part, status.Checks)
}

func TestStatus(t *testing.T) {
	t.Parallel()
	store := newBolt(t)
	a := start(t, newItems(t, 1), store, rules{"items": {Target: "goods"}, "itmes": {}, "keyless": {}})
	status := a.Status(t.Context())
	wantCheck(t, status, "ok", "items, key (id), target goods")
	wantCheck(t, status, "ok", store.Identity()+" answers")
	wantCheck(t, status, "ok", "0 open and 0 parked")
	wantCheck(t, status, "warning", "itmes matches no table")
	if !status.Healthy {
		t.Errorf("warnings made it unhealthy: %+v", status)
	}

	a.Exec(t, "CREATE TABLE keyless (v INT)", "CREATE TABLE feed (id INT PRIMARY KEY)",
		"CREATE TRIGGER feeds AFTER INSERT ON feed FOR EACH ROW UPDATE items SET n = n + 1")
	must(t, store.Close())
	status = a.Status(t.Context())
	wantCheck(t, status, "failure", "keyless")
	wantCheck(t, status, "failure", "cannot be reached")
	wantCheck(t, status, "warning", "feeds")
	if status.Healthy {
		t.Error("failures left it healthy")
	}
}

func TestMissingGrants(t *testing.T) {
	t.Parallel()
	database := newItems(t, 1)
	config := database.Config()
	config.User, config.Passwd = testserver.Name(), "hunter2"
	grant := func(privileges, table string) {
		database.Exec(t, "GRANT "+privileges+" ON "+database.Name+"."+table+" TO "+config.User)
	}
	database.Exec(t, "CREATE USER "+config.User+" IDENTIFIED BY 'hunter2'")
	t.Cleanup(func() { database.Exec(t, "DROP USER "+config.User) })
	grant("SELECT, TRIGGER", "*")
	connector, err := driver.NewConnector(config, newBolt(t), driver.Config{Tables: rules{"items": {}}})
	must(t, err)
	defer sql.OpenDB(connector).Close()

	status := connector.Status(t.Context())
	wantCheck(t, status, "failure", "GRANT SELECT, INSERT, UPDATE, DELETE")
	if !database.IsMariaDB(t) { // where SELECT is enough
		wantCheck(t, status, "failure", "to lock its rows")
	}

	start(t, database, nothing, nil).Status(t.Context()) // creates the journal
	grant("INSERT, UPDATE, DELETE", "_lockstep_journal")
	grant("UPDATE", "items")
	_, err = connector.Backfill(t.Context(), driver.BackfillOptions{})
	wantError(t, err, "CREATE TABLE IF NOT EXISTS")

	database.Exec(t, strings.Split(err.Error(), "\n\n")[1])
	grant("INSERT, DELETE", "_lockstep_backfill")
	_, err = connector.Backfill(t.Context(), driver.BackfillOptions{})
	must(t, err)
}

func TestStatusNamesACauseOnce(t *testing.T) {
	t.Parallel()
	database := newShards(t)
	config := database.Config()
	config.User = testserver.Name()
	database.Exec(t, "CREATE USER "+config.User, "GRANT SELECT, INSERT, UPDATE, DELETE, CREATE ON "+database.Name+".* TO "+config.User)
	t.Cleanup(func() { database.Exec(t, "DROP USER "+config.User) })
	connector, err := driver.NewConnector(config, newBolt(t), driver.Config{Tables: rules{"shard_*": {}}})
	must(t, err)
	defer sql.OpenDB(connector).Close()
	if status := connector.Status(t.Context()); status.Healthy || strings.Count(fmt.Sprint(status.Checks), "GRANT TRIGGER") != 1 {
		t.Errorf("Status = %+v", status)
	}
}

// abandon leaves the store with a row that MySQL rolled back, and its intent.
func abandon(t *testing.T, database *testserver.Database, store *bolt.Store) {
	t.Helper()
	var failed atomic.Bool
	hook := func(ctx context.Context, batch *sync.Batch) error {
		if !failed.Swap(true) {
			must(t, store.Sync(ctx, batch))
		}
		return errors.New("down")
	}
	connector, err := driver.NewConnector(database.Config(), unclosed{hooked{store, hook}}, driver.Config{Tables: rules{"items": {}}, Timeout: 500 * time.Millisecond})
	must(t, err)
	db := sql.OpenDB(connector)
	defer db.Close()
	if _, err := db.Exec("INSERT INTO items VALUES (7, 0, 'phantom')"); !errors.Is(err, driver.ErrRefused) {
		t.Fatalf("the insert returned %v", err)
	}
}

type unclosed struct{ hooked }

func (unclosed) Close() error { return nil }

func TestRepairDrainsTheJournal(t *testing.T) {
	t.Parallel()
	database, store := newItems(t, 0), newBolt(t)
	abandon(t, database, store)
	connector, err := driver.NewConnector(database.Config(), store, driver.Config{Tables: rules{"items": {}}, Timeout: time.Second})
	must(t, err)
	defer sql.OpenDB(connector).Close()
	result, err := connector.Repair(t.Context(), driver.RepairOptions{})
	if err != nil || result.Rows == 0 || len(result.Parked) > 0 {
		t.Errorf("Repair = %+v, %v", result, err)
	}
	if _, err := store.Get("items", 7); err == nil {
		t.Error("the phantom is still there")
	}
	if intents := connector.Status(t.Context()).Intents; len(intents) > 0 {
		t.Errorf("the journal has %+v", intents)
	}
}

func TestParkedIntentsAreReportedAndDiscarded(t *testing.T) {
	t.Parallel()
	database, store := newItems(t, 0), newBolt(t)
	abandon(t, database, store)
	database.Exec(t, "DROP TABLE items")
	a := start(t, database, store, nil)
	result, err := a.Repair(t.Context(), driver.RepairOptions{NoWait: true})
	if err != nil || len(result.Parked) != 1 {
		t.Fatalf("Repair = %+v, %v", result, err)
	}
	wantCheck(t, a.Status(t.Context()), "failure", "is parked")

	_, err = a.Repair(t.Context(), driver.RepairOptions{Discard: []uint64{1}})
	wantError(t, err, "no intent 1")
	result, err = a.Repair(t.Context(), driver.RepairOptions{Discard: []uint64{result.Parked[0].ID}})
	if err != nil || result.Discarded != 1 || len(result.Parked) > 0 {
		t.Errorf("Repair = %+v, %v", result, err)
	}
}
