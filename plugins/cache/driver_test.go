package cache_test

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	stdsync "sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/lockstep-sql/lockstep/driver"
	"github.com/lockstep-sql/lockstep/internal/testserver"
	"github.com/lockstep-sql/lockstep/plugins/audit"
	"github.com/lockstep-sql/lockstep/plugins/cache"
	. "github.com/lockstep-sql/lockstep/plugins/internal/plugintest"
	"github.com/lockstep-sql/lockstep/plugins/outbox"
	"github.com/lockstep-sql/lockstep/sync"
)

// app is one process's database and cache, through the real driver.
type app struct {
	*sql.DB
	t     testing.TB
	cache *cache.Cache
}

func newApp(t testing.TB, connector *driver.Connector) app {
	db := sql.OpenDB(connector)
	db.SetMaxIdleConns(32)
	t.Cleanup(func() { _ = db.Close() })
	return app{db, t, Must(cache.Of(t.Context(), connector))}
}

func appWith(t testing.TB, d *testserver.Database, plugins ...sync.Plugin) app {
	rules := map[string]driver.Rule{"counter": {}}
	return newApp(t, Must(driver.NewConnector(d.Config(), sync.FanOut(plugins...), driver.Config{Tables: rules, Sink: "test"})))
}

func counterDatabase(t testing.TB) *testserver.Database {
	d := testserver.MySQL(t)
	d.Exec(t, "CREATE TABLE counter (id INT PRIMARY KEY, name VARCHAR(20) UNIQUE, n INT, secret INT) COLLATE utf8mb4_unicode_ci",
		"INSERT INTO counter VALUES (0, 'zero', 0, 0), (1, 'one', 0, 0), (2, 'two', 0, 0), (3, 'straße', 0, 0)")
	return d
}

// sums defines the sum of the counters that a condition selects. Its loads
// dawdle, to widen every race.
func sums[A comparable](a app, prefix, where string, by map[string]string, args func(A) []any) *cache.Piece[A, int64] {
	return Must(cache.Define(a.t.Context(), a.cache, cache.Spec[A, int64]{
		Prefix:    prefix,
		DependsOn: []cache.Dependency{{Table: "counter", Columns: []string{"n"}, By: by}},
		Load: func(ctx context.Context, arg A) (n int64, err error) {
			err = a.QueryRowContext(ctx, "SELECT COALESCE(SUM(n), -1) FROM counter WHERE "+where, args(arg)...).Scan(&n)
			time.Sleep(rand.N(time.Millisecond))
			return n, err
		},
	}))
}

type byName struct{ Name string }

func (a app) byID() *cache.Piece[byID, int64] {
	return sums(a, "ID", "id = ?", map[string]string{"id": "ID"}, func(a byID) []any { return []any{a.ID} })
}

func (a app) byName() *cache.Piece[byName, int64] {
	return sums(a, "NAME", "name = ?", map[string]string{"name": "Name"}, func(a byName) []any { return []any{a.Name} })
}

func (a app) total() *cache.Piece[cache.None, int64] {
	return sums(a, "TOTAL", "TRUE", nil, func(cache.None) []any { return nil })
}

// Writers raise counters while readers check each value against the commits that
// had returned before their Get. A refused transaction adds a million.
func TestNoReaderSeesAValueFromBeforeACommit(t *testing.T) {
	const commits, poison = 60, 1_000_000
	refusal := errors.New("refused")
	refuser := sync.Func(func(_ context.Context, b *sync.Batch) error {
		if b.Cause == sync.Commit && b.Changes[0].After[2].(int64) >= poison {
			return refusal
		}
		return nil
	})
	eachStore(t, func(t *testing.T, store string) {
		d := counterDatabase(t)
		process := func() app {
			return appWith(t, d, Must(cache.New(inStore(store))), Must(outbox.New(outbox.Config{})), audit.New(), refuser)
		}
		reader := process()
		writers := []app{reader, reader}
		if store != "memory" {
			writers[1] = process()
		}
		ids, names, total := reader.byID(), reader.byName(), reader.total()
		var committed [4]atomic.Int64
		var committedTotal atomic.Int64
		fresh := func(id int) {
			floor, floorTotal := committed[id].Load(), committedTotal.Load()
			for what, got := range map[string][2]int64{
				"by id":   {Must(ids.Get(t.Context(), byID{id})), floor},
				"by name": {Must(names.Get(t.Context(), byName{[]string{"ZERO", "óne", "two ", "Strasse"}[id]})), floor},
				"total":   {Must(total.Get(t.Context(), cache.None{})), floorTotal},
			} {
				if got[0] < got[1] || got[0] >= poison {
					t.Errorf("%s: read %d after %d had committed", what, got[0], got[1])
				}
			}
		}
		var writing, reading stdsync.WaitGroup
		var done atomic.Bool
		for range 8 {
			reading.Go(func() {
				for !done.Load() && !t.Failed() {
					fresh(rand.IntN(len(committed)))
					time.Sleep(100 * time.Microsecond)
				}
			})
		}
		for w := range 4 {
			writing.Go(func() {
				db := writers[w%2]
				for i := range commits {
					id := rand.IntN(len(committed))
					if i%5 == 0 {
						_, err := db.Exec("UPDATE counter SET n = n + ? WHERE id = ?", poison, id)
						Equal(t, "a refusal", errors.Is(err, refusal), true)
					}
					Must(db.Exec("UPDATE counter SET n = n + 1 WHERE id = ?", id))
					committed[id].Add(1)
					committedTotal.Add(1)
					fresh(id)
				}
			})
		}
		writing.Wait()
		done.Store(true)
		reading.Wait()

		Equal(t, "the total", Must(total.Get(t.Context(), cache.None{})), 4*commits)
		loads := total.Stats().Loads
		Must(total.Get(t.Context(), cache.None{}))
		Equal(t, "loads once all holds have ended", total.Stats().Loads, loads)
		Equal(t, "messages", Count(d.Plain, "_lockstep_outbox"), 4*commits)
		Equal(t, "audit entries", Count(d.Plain, "_lockstep_audit"), 4*commits)
	})
}

// doomed is a cache whose process is killed between COMMIT and AfterCommit.
type doomed struct{ *cache.Plugin }

func (doomed) AfterCommit(context.Context, *sync.Batch) error {
	return Must(os.FindProcess(os.Getpid())).Kill()
}

// TestDoomedWriter is the child of the next test. It waits for a line between
// Sync and COMMIT.
func TestDoomedWriter(t *testing.T) {
	dsn, store, isChild := strings.Cut(os.Getenv("DOOMED_WRITER"), " ")
	if !isChild {
		t.Skip("another test runs this one")
	}
	plugin := doomed{Must(cache.New(inStore(store)))}
	sync.Register("doomed", func(context.Context, sync.Settings) (sync.Plugin, error) { return pausing{plugin}, nil })
	Must(OpenDB(t, dsn).Exec("UPDATE counter SET n = 1, name = 'uno' WHERE id = 1"))
}

type pausing struct{ doomed }

func (p pausing) Sync(ctx context.Context, batch *sync.Batch) error {
	Check(p.doomed.Sync(ctx, batch))
	fmt.Println("synced")
	_, err := fmt.Scanln()
	return err
}

func TestWriterKilledAfterCommitLeavesNothingStale(t *testing.T) {
	d, store := counterDatabase(t), redisURL(t)
	reader := appWith(t, d, Must(cache.New(inStore(store))))
	names := reader.byName()
	read := func() string {
		return fmt.Sprint(Must(names.Get(t.Context(), byName{"ONE"})), Must(names.Get(t.Context(), byName{"UNO"})))
	}
	Equal(t, "the values at first", read(), "0 -1")

	child := Child(t, "TestDoomedWriter", "DOOMED_WRITER="+d.DSN("plugin=doomed", "tables=counter", "sink=test", "sink_timeout=1m")+" "+store)
	input, output := Must(child.StdinPipe()), Must(child.StdoutPipe())
	Check(child.Start())
	Must(fmt.Fscanln(output, new(string)))
	Equal(t, "the values before COMMIT", read(), "0 -1")
	Must(fmt.Fprintln(input))
	Equal(t, "the writer's end", fmt.Sprint(child.Wait()), "signal: killed")
	Equal(t, "the values after the crash", read(), "-1 1")
}

func TestLargeTransactionAndChangeOfKey(t *testing.T) {
	eachStore(t, func(t *testing.T, store string) {
		d := counterDatabase(t)
		a := appWith(t, d, Must(cache.New(inStore(store))))
		ids, names := a.byID(), a.byName()
		read := func(id int) string {
			return fmt.Sprint(Must(ids.Get(t.Context(), byID{id})), Must(names.Get(t.Context(), byName{fmt.Sprint("N", id)})))
		}
		for _, rows := range []int{300, 3000} { // erased one by one, and all at once
			last := 2*rows - 1
			Equal(t, "an absent row", read(last), "-1 -1")
			var values []string
			for id := rows; id <= last; id++ {
				values = append(values, fmt.Sprintf("(%d, 'n%[1]d', 5, 0)", id))
			}
			Must(a.Exec("INSERT INTO counter VALUES " + strings.Join(values, ",")))
			Equal(t, "the new row", read(last), "5 5")
		}
		Equal(t, "the free key", read(9), "-1 -1")
		Must(a.Exec("UPDATE counter SET id = 9 WHERE id = 5999"))
		Equal(t, "the moved row", read(5999)+", "+read(9), "-1 5, 5 -1")
	})
}

func TestConfiguredInYAML(t *testing.T) {
	d := counterDatabase(t)
	t.Setenv("REDIS_URL", redisURL(t))
	file := filepath.Join(t.TempDir(), "lockstep.yaml")
	Check(os.WriteFile(file, []byte(`
plugin: [cache, outbox, audit]
cache:
  max_entries: 100
  sectors:
    shared: {store: "${REDIS_URL}", expiry: 1m}
tables:
  counter: {exclude: [secret], where: "n < 100"}
`), 0o600))
	a := newApp(t, Must(driver.OpenConnector(d.DSN("config="+file))))
	define := func(sector string, dependency cache.Dependency) (*cache.Piece[cache.None, int], error) {
		return cache.Define(t.Context(), a.cache, cache.Spec[cache.None, int]{
			Prefix: sector, Sector: sector, DependsOn: []cache.Dependency{dependency}, Preload: true,
			Load: func(context.Context, cache.None) (int, error) { return Count(a.DB, "counter WHERE n < 100"), nil },
		})
	}
	for want, dependency := range map[string]cache.Dependency{
		"set WithinFilter":          {Table: "counter", Columns: []string{"n"}},
		"column secret is excluded": {Table: "counter", WithinFilter: true},
	} {
		if _, err := define("shared", dependency); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
	dependency := cache.Dependency{Table: "counter", Columns: []string{"n"}, WithinFilter: true}
	local, shared := Must(define(cache.DefaultSector, dependency)), Must(define("shared", dependency))
	Must(a.Exec("UPDATE counter SET n = 100 WHERE id = 1"))
	Equal(t, "the count in memory", Must(local.Get(t.Context(), cache.None{})), 3)
	Equal(t, "the count in Redis", Must(shared.Get(t.Context(), cache.None{})), 3)
	Equal(t, "messages and entries", Count(d.Plain, "_lockstep_outbox, _lockstep_audit"), 1)

	other := Must(driver.OpenConnector(d.DSN("plugin=audit", "tables=counter")))
	defer other.Close()
	if _, err := cache.Of(t.Context(), other); err == nil {
		t.Error("a connector without the plugin has a cache")
	}
}

// BenchmarkCommit takes turns at a one-row UPDATE with a mirror that does
// nothing and with each store, under three pieces.
func BenchmarkCommit(b *testing.B) {
	d := counterDatabase(b)
	nothing := sync.Func(func(context.Context, *sync.Batch) error { return nil })
	update := func(db *sql.DB) func() {
		return func() { Must(db.Exec("UPDATE counter SET n = n + 1 WHERE id = ?", 1)) }
	}
	uncached := sql.OpenDB(Must(driver.NewConnector(d.Config(), nothing, driver.Config{Tables: map[string]driver.Rule{"counter": {}}})))
	defer uncached.Close()
	ways := map[string]func(){"nothing": update(uncached)}
	for name, store := range map[string]string{"memory": "memory", "redis": redisURL(b)} {
		a := appWith(b, d, Must(cache.New(inStore(store))))
		_, _, _, ways[name] = a.byID(), a.byName(), a.total(), update(a.DB)
	}
	TakeTurns(b, 1, ways)
}
