package testproxy

import (
	"database/sql"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/go-sql-driver/mysql"
	"go.uber.org/goleak"

	"github.com/lockstep-sql/lockstep/internal/testserver"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func through(t testing.TB, database *testserver.Database, delay time.Duration) (*Proxy, *sql.DB) {
	t.Helper()
	config := database.Config()
	proxy, err := Listen(config.Addr, delay)
	if err != nil {
		t.Fatal(err)
	}
	config.Addr, config.Logger = proxy.Addr(), &mysql.NopLogger{}
	connector, err := mysql.NewConnector(config)
	if err != nil {
		t.Fatal(err)
	}
	db := sql.OpenDB(connector)
	t.Cleanup(func() { _, _ = db.Close(), proxy.Close() })
	if err := db.Ping(); err != nil {
		t.Fatal(err)
	}
	return proxy, db
}

func TestRoundTripsAndDelay(t *testing.T) {
	const delay = 20 * time.Millisecond
	proxy, db := through(t, testserver.MySQL(t), delay)
	for _, c := range []struct {
		query         string
		args          []any
		trips, length int
	}{
		{"SELECT 'x'", nil, 1, 1},
		{"SELECT ?", []any{"xy"}, 2, 2}, // closing the statement has no reply
		{"SELECT REPEAT('x', 1000000)", nil, 1, 1000000},
	} {
		before, began := proxy.RoundTrips(), time.Now()
		var got string
		if err := db.QueryRow(c.query, c.args...).Scan(&got); err != nil || len(got) != c.length {
			t.Fatalf("%s: %d bytes, %v", c.query, len(got), err)
		}
		if took := time.Since(began); took < time.Duration(c.trips)*delay {
			t.Errorf("%s took only %v", c.query, took)
		}
		if trips := proxy.RoundTrips() - before; trips != c.trips {
			t.Errorf("%s took %d round trips, want %d", c.query, trips, c.trips)
		}
	}
}

func TestCutAroundCommit(t *testing.T) {
	for action, want := range map[Action]int{CutBefore: 0, CutAfter: 1} {
		for _, delay := range []time.Duration{0, Link} {
			database := testserver.MySQL(t)
			database.Exec(t, "CREATE TABLE t (id INT PRIMARY KEY)")
			proxy, db := through(t, database, delay)
			tx, err := db.Begin()
			if err != nil {
				t.Fatal(err)
			}
			seen := proxy.CutOnce("COMMIT", action)
			if _, err := tx.Exec("INSERT INTO t VALUES (?)", 1); err != nil {
				t.Fatal(err)
			}
			if tx.Commit() == nil {
				t.Fatal("the commit was answered")
			}
			<-seen
			var rows int
			if err := db.QueryRow("SELECT COUNT(*) FROM t FOR UPDATE").Scan(&rows); err != nil || rows != want {
				t.Errorf("action %d left %d rows, want %d: %v", action, rows, want, err)
			}
		}
	}
}

func TestFramerFindsCommandsHoweverReadsFall(t *testing.T) {
	stream := []byte("\x02\x00\x00\x01hi" + "\x03\x00\x00\x00Abc" + "\x00\x00\x00\x01" + "\x2c\x01\x00\x00B" + strings.Repeat("\x00", 299) + "\x01\x00\x00\x00C")
	for size := 1; size <= len(stream); size++ {
		var f framer
		var kinds []byte
		for data := range slices.Chunk(stream, size) {
			f.scan(data, func(_ int, payload []byte) bool { kinds = append(kinds, payload[0]); return true })
		}
		if string(kinds) != "ABC" {
			t.Fatalf("reads of %d bytes found %q", size, kinds)
		}
	}
}

// BenchmarkDelay reports what Link really adds to a round trip.
func BenchmarkDelay(b *testing.B) {
	database := testserver.MySQL(b)
	_, near := through(b, database, 0)
	_, far := through(b, database, Link)
	var times [2][]time.Duration
	for b.Loop() {
		for i, db := range []*sql.DB{near, far} {
			began := time.Now()
			if err := db.Ping(); err != nil {
				b.Fatal(err)
			}
			times[i] = append(times[i], time.Since(began))
		}
	}
	median := func(d []time.Duration) time.Duration { slices.Sort(d); return d[len(d)/2] }
	b.ReportMetric(float64((median(times[1]) - median(times[0])).Microseconds()), "added-µs")
}
