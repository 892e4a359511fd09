package admin_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	stdsync "sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/lockstep-sql/lockstep/driver"
	"github.com/lockstep-sql/lockstep/internal/testserver"
	"github.com/lockstep-sql/lockstep/sync"
)

// interrupt stops a backfill of items once it has copied this many rows.
func (a *app) interrupt(t *testing.T, rows int64) {
	t.Helper()
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	_, err := a.Backfill(ctx, driver.BackfillOptions{Workers: 1, ChunkRows: 20, Progress: func(p driver.Progress) {
		if p.Table == a.Name+".items" && p.Rows >= rows {
			cancel()
		}
	}})
	if !errors.Is(err, context.Canceled) {
		t.Fatalf("an interrupted backfill returned %v", err)
	}
}

func TestBackfillResumes(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		meanwhile func(*testing.T, *app) *app
		restart   bool
		resumes   bool
	}{
		"by default": {resumes: true},
		"restart":    {restart: true},
		"new column": {meanwhile: func(t *testing.T, a *app) *app {
			a.Exec(t, "ALTER TABLE items ADD size INT DEFAULT 5")
			return a
		}},
		"new filter": {meanwhile: func(t *testing.T, a *app) *app {
			return start(t, a.Database, a.Plugin(), rules{"items": {Where: "id <> 30"}})
		}},
		"other sink": {meanwhile: func(t *testing.T, a *app) *app { return start(t, a.Database, newBolt(t), nil) }},
		"emptied sink": {meanwhile: func(t *testing.T, a *app) *app {
			var ids []string
			for id := range 400 {
				ids = append(ids, fmt.Sprint(id))
			}
			must(t, a.Plugin().(sync.Remover).Remove(t.Context(), a.image(t, "items"), ids))
			return a
		}},
	} {
		t.Run(name, func(t *testing.T) {
			a := start(t, newItems(t, 400), newBolt(t), nil)
			a.interrupt(t, 200)
			wantCheck(t, a.Status(t.Context()), "warning", "items is unfinished")
			if c.meanwhile != nil {
				a = c.meanwhile(t, a)
			}
			copied, err := a.Backfill(t.Context(), driver.BackfillOptions{Restart: c.restart})
			must(t, err)
			if copied[0].Resumed != c.resumes || (copied[0].Rows < 400) != c.resumes {
				t.Errorf("the second run did %+v", copied)
			}
			a.wantDifferences(t)
			if again := a.backfill(t, driver.AdminOptions{}); again[0].Resumed || again[0].Rows != 400 {
				t.Errorf("the run after a finished one did %+v", again)
			}
		})
	}
}

func TestBackfillSkipsTheTablesThatAnInterruptedRunFinished(t *testing.T) {
	t.Parallel()
	database := newItems(t, 100)
	database.Exec(t, "CREATE TABLE early LIKE items", "INSERT INTO early SELECT * FROM items")
	a := start(t, database, newBolt(t), rules{"*": {}})
	a.interrupt(t, 1)
	if copied := a.backfill(t, driver.AdminOptions{}); !copied[0].Resumed || copied[0].Rows != 0 {
		t.Errorf("the second run did %+v", copied)
	}
	a.wantDifferences(t)

	a.interrupt(t, 1)
	if copied := a.backfill(t, driver.AdminOptions{Tables: []string{"early"}}); copied[0].Rows != 100 {
		t.Errorf("a run of the finished table alone did %+v", copied)
	}

	// Finishing the interrupted table alone ends that run, for its other tables too.
	a.backfill(t, driver.AdminOptions{})
	a.interrupt(t, 40)
	a.backfill(t, driver.AdminOptions{Tables: []string{"items"}})
	a.Exec(t, "UPDATE early SET n = 7")
	a.backfill(t, driver.AdminOptions{})
	a.wantDifferences(t)
}

func TestBackfillStartsOverWhenTheTableIsAltered(t *testing.T) {
	t.Parallel()
	a := start(t, newItems(t, 200), newBolt(t), nil)
	alter := stdsync.OnceFunc(func() {
		if _, err := a.Plain.Exec("ALTER TABLE items ADD size INT DEFAULT 5"); err != nil {
			t.Error(err)
		}
	})
	a.backfill(t, driver.AdminOptions{Workers: 1, ChunkRows: 20, Progress: func(driver.Progress) { alter() }})
	a.wantDifferences(t)
}

func TestBackfillRetriesAChunk(t *testing.T) {
	t.Parallel()
	store := newBolt(t)
	var calls atomic.Int64
	a := start(t, newItems(t, 100), hooked{store, func(ctx context.Context, batch *sync.Batch) error {
		if calls.Add(1) == 2 {
			return errors.New("busy")
		}
		return store.Sync(ctx, batch)
	}}, nil)
	a.backfill(t, driver.AdminOptions{})
	a.wantMirrored(t, store)
}

func TestBackfillIsThrottled(t *testing.T) {
	t.Parallel()
	a := start(t, newItems(t, 300), newBolt(t), nil)
	began := time.Now()
	a.backfill(t, driver.AdminOptions{RowsPerSecond: 500})
	if took := time.Since(began); took < 500*time.Millisecond {
		t.Errorf("300 rows at 500 a second took %v", took)
	}
}

func TestWideRowsGoInSmallChunks(t *testing.T) {
	t.Parallel()
	database, store := testserver.MySQL(t), newBolt(t)
	database.Exec(t, "CREATE TABLE items (id INT PRIMARY KEY, body MEDIUMBLOB)")
	fill(t, database, "items", 150, "i, REPEAT('x', 131072)")
	a := start(t, database, hooked{store, func(_ context.Context, batch *sync.Batch) error {
		if len(batch.Changes) > 32 {
			t.Errorf("a chunk has %d rows of 128 KiB", len(batch.Changes))
		}
		return nil
	}}, nil)
	if copied := a.backfill(t, driver.AdminOptions{}); copied[0].Rows != 150 {
		t.Errorf("Backfill did %+v", copied)
	}
}

// Each key's order in MySQL differs from that of its text.
func TestEverySortOfKey(t *testing.T) {
	t.Parallel()
	database := testserver.MySQL(t)
	keys := map[string][2]string{
		"negative":  {"k INT, PRIMARY KEY (k)", "i - 30"},
		"unsigned":  {"k BIGINT UNSIGNED, PRIMARY KEY (k)", "18446744073709551615 - i"},
		"text":      {"k VARCHAR(20), PRIMARY KEY (k)", "CONCAT(ELT(i % 4 + 1, 'a:', 'B%', 'é''', '\\\\'), i)"},
		"latin":     {"k VARCHAR(20) CHARACTER SET latin1, PRIMARY KEY (k)", "CONCAT(ELT(i % 3 + 1, 'a', 'Z', 'ä'), i)"},
		"overlong":  {"k VARCHAR(700), PRIMARY KEY (k)", "CONCAT(REPEAT('k', 600), i)"},
		"uuid":      {"k BINARY(16), PRIMARY KEY (k)", "UNHEX(MD5(i))"},
		"money":     {"k DECIMAL(30,2), PRIMARY KEY (k)", "1000000000000000000000000 + i / 4"},
		"moment":    {"k DATETIME(6), PRIMARY KEY (k)", "'2025-01-01' + INTERVAL i MICROSECOND"},
		"instant":   {"k TIMESTAMP(3), PRIMARY KEY (k)", "'2025-01-01' + INTERVAL i HOUR"},
		"label":     {"e ENUM('z','a','m'), k INT, PRIMARY KEY (e, k)", "ELT(i % 3 + 1, 'z', 'a', 'm'), i"},
		"composite": {"k INT, s VARCHAR(9), PRIMARY KEY (s, k DESC)", "i, CONCAT('x:', i % 5)"},
	}
	for table, key := range keys {
		database.Exec(t, fmt.Sprintf("CREATE TABLE k_%s (v INT, %s)", table, key[0]))
		fill(t, database, "k_"+table, 60, "i, "+key[1])
	}
	a := start(t, database, newBolt(t), rules{"k_*": {}})
	for _, copied := range a.backfill(t, driver.AdminOptions{ChunkRows: 7}) {
		if copied.Rows != 60 {
			t.Errorf("Backfill did %+v", copied)
		}
	}
	for table := range keys {
		database.Exec(t, "DELETE FROM k_"+table+" WHERE v = 9", "UPDATE k_"+table+" SET v = 0 WHERE v > 58")
	}
	total, err := a.Verify(t.Context(), driver.VerifyOptions{Fix: true, ChunkRows: 7})
	if n := int64(len(keys)); err != nil || total.Rows != 59*n || total.Missing != 0 || total.Extra != n || total.Different != 2*n || total.Fixed != 3*n {
		t.Errorf("Verify = %+v, %v", total, err)
	}
	a.wantDifferences(t)
}

func TestChoosingTables(t *testing.T) {
	t.Parallel()
	database := newShards(t)
	database.Exec(t, itemsDDL, "CREATE TABLE keyless (v INT)", "CREATE TABLE unsynced (id INT PRIMARY KEY)")
	a := start(t, database, newBolt(t), rules{"shard_*": {}, "items": {}, "keyless": {}})
	var tables []string
	for _, copied := range a.backfill(t, driver.AdminOptions{Tables: []string{"shard_*", a.Name + ".items", "shard_1"}}) {
		tables = append(tables, copied.Target)
	}
	if !slices.Equal(tables, []string{"items", "shard_1", "shard_2"}) {
		t.Errorf("Backfill took %v", tables)
	}

	for part, options := range map[string]driver.AdminOptions{
		`no synced table matches "unsynced"`: {Tables: []string{"unsynced"}},
		`no synced table matches "shard_?"`:  {Tables: []string{"shard_?"}},
		"keyless":                            {},
		"1 to 64":                            {Workers: -1},
		"1 to 50000":                         {ChunkRows: 1 << 30},
		"negative":                           {RowsPerSecond: -1},
	} {
		_, err := a.Backfill(t.Context(), driver.BackfillOptions{Options: options})
		wantError(t, err, part)
	}
	_, err := a.Reindex(t.Context(), driver.AdminOptions{})
	wantError(t, err, "no index to rebuild")
}
