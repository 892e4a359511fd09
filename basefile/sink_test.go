package basefile

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	stdsync "sync"
	"testing"

	"github.com/lockstep-sql/lockstep/driver"
	"github.com/lockstep-sql/lockstep/plugins/bolt"
	"github.com/lockstep-sql/lockstep/sync"
)

// mirror is a sink that keeps each row as text.
type mirror struct {
	mutex stdsync.Mutex
	rows  map[string]string
	down  bool
}

func (m *mirror) Sync(_ context.Context, batch *sync.Batch) error {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	if m.down && batch.Cause == sync.Commit {
		return errors.New("the sink is down")
	}
	for _, write := range batch.Writes() {
		if delete(m.rows, write.ID); !write.Delete {
			m.rows[write.ID] = fmt.Sprint(write.Row[0], "|", write.Row[1])
		}
	}
	return nil
}

// through makes loads use the lockstep driver.
func (f *fixture) through(plugin sync.Plugin, maxTransactionBytes int64) {
	f.t.Helper()
	connector, err := driver.NewConnector(f.Config(), plugin, driver.Config{Tables: map[string]driver.Rule{"t": {}}, MaxTransactionBytes: maxTransactionBytes})
	if err != nil {
		f.t.Fatal(err)
	}
	db := sql.OpenDB(connector)
	f.t.Cleanup(func() { _ = db.Close() })
	f.db = db
}

// wantMirrored compares the sink with columns id and n.
func (f *fixture) wantMirrored(m *mirror) {
	f.t.Helper()
	m.mutex.Lock()
	defer m.mutex.Unlock()
	f.want("SELECT CONCAT(id, '|', n) AS text FROM t ORDER BY CAST(text AS BINARY)", strings.Join(slices.Sorted(maps.Values(m.rows)), ", "))
}

func TestRowsReachTheSink(t *testing.T) {
	f, m := newFixture(t), &mirror{rows: map[string]string{}}
	f.through(m, 0)
	f.mustLoad("1#0", lines("id\tn:INT", 1500, func(i int) string { return fmt.Sprint("k", i, "\t1") }), Summary{Inserted: 1500})
	f.wantMirrored(m)
	f.mustLoad("1#0", "id\tn\tnote\nk1\t2\tx\nk2\t1\tNULL\nnew\t3\t\n", Summary{1, 1, 1})
	f.wantMirrored(m)
	f.mustLoad("1#1", "# before_command = DELETE FROM t WHERE id LIKE 'k1%'\n# after_command = UPDATE t SET n = n + 1\nid\tn\nk2\t7\n", Summary{Updated: 1})
	f.wantMirrored(m)

	m.down = true
	_, err := f.load("1#0", "id\tn\nk2\t9\n")
	wantError(t, err, 0, 0, "the sink is down")
	f.want("SELECT n FROM t WHERE id = 'k2'", "8")
	f.wantMirrored(m)
}

func TestStepsPassTheTransactionLimit(t *testing.T) {
	f, m := newFixture(t), &mirror{rows: map[string]string{}}
	f.through(m, 256<<10)
	text := lines("id:INT\tn:INT", 5000, func(i int) string { return fmt.Sprint(i, "\t1") })
	if _, err := f.load("1#1", text); !errors.Is(err, driver.ErrTooLarge) {
		t.Fatalf("error = %v", err)
	}
	f.want("SELECT COUNT(*) FROM t", "0")
	f.options.CommitEvery = 250
	f.mustLoad("1#1", text, Summary{Inserted: 5000})
	f.mustLoad("1#1", text, Summary{Updated: 5000})
	f.wantMirrored(m)
}

func BenchmarkLoadWithSink(b *testing.B) {
	f, n := newFixture(b, benchTable), *benchRows
	path, changed := writeBenchFile(b, f.Name, n, 0), writeBenchFile(b, f.Name, n, 1)
	f.options.CommitEvery = 10_000
	seconds := map[string]float64{}
	for b.Loop() {
		f.Exec(b, "TRUNCATE t")
		f.db = f.Plain
		seconds["plain-insert"] += f.timeLoad(path, Summary{Inserted: int64(n)})
		f.Exec(b, "TRUNCATE t")
		store, err := bolt.Open(bolt.Config{Path: filepath.Join(b.TempDir(), "sink.db")})
		if err != nil {
			b.Fatal(err)
		}
		f.through(store, 0)
		seconds["insert"] += f.timeLoad(path, Summary{Inserted: int64(n)})
		seconds["update"] += f.timeLoad(changed, Summary{Updated: int64(n)})
	}
	report(b, seconds)
}
