package journal

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"math"
	"reflect"
	"strings"
	stdsync "sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-sql-driver/mysql"
	"go.uber.org/goleak"

	"github.com/lockstep-sql/lockstep/image"
	"github.com/lockstep-sql/lockstep/internal/testproxy"
	"github.com/lockstep-sql/lockstep/internal/testserver"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

var users = &image.Table{
	Schema: "shop", Name: "users", Key: []int{0},
	Columns: []image.Column{{Name: "id", Kind: image.KindInt}, {Name: "password"}},
}

func inserts(from, to int) []image.Change {
	var changes []image.Change
	for id := from; id <= to; id++ {
		changes = append(changes, image.Change{Table: users, After: image.Row{int64(id), "hunter2"}})
	}
	return changes
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func connect(t testing.TB, config *mysql.Config, sink string) *Journal {
	t.Helper()
	config.Logger = &mysql.NopLogger{}
	connector, err := mysql.NewConnector(config)
	must(t, err)
	db := sql.OpenDB(connector)
	db.SetMaxIdleConns(8)
	t.Cleanup(func() { _ = db.Close() })
	return New(db, func(context.Context) (string, error) { return config.DBName, nil }, sink)
}

func open(t testing.TB, config *mysql.Config) *Journal {
	t.Helper()
	j := connect(t, config, "sink")
	must(t, j.Ensure(t.Context()))
	return j
}

func openBehindProxy(t testing.TB, database *testserver.Database) (*Journal, *testproxy.Proxy) {
	t.Helper()
	config := database.Config()
	proxy, err := testproxy.Listen(config.Addr, 0)
	must(t, err)
	t.Cleanup(func() { _ = proxy.Close() })
	config.Addr = proxy.Addr()
	return open(t, config), proxy
}

func write(t testing.TB, j *Journal, changes []image.Change) *Ticket {
	t.Helper()
	ticket, err := j.Write(t.Context(), changes, time.Hour, time.Minute)
	must(t, err)
	return ticket
}

// tidied returns the intents that are left after Tidy.
func tidied(t testing.TB, j *Journal) (intents []Intent) {
	t.Helper()
	_, err := j.Tidy(t.Context())
	must(t, err)
	entries, err := j.ListAll(t.Context())
	must(t, err)
	must(t, j.Load(t.Context(), entries, func(i Intent) { intents = append(intents, i) }))
	return intents
}

func countKeys(intents []Intent) int {
	var sections []Section
	for _, i := range intents {
		sections = append(sections, i.Sections...)
	}
	return CountKeys(Merge(sections))
}

func TestIntentHoldsKeysOnly(t *testing.T) {
	database := testserver.MySQL(t)
	j := open(t, database.Config())
	ticket := write(t, j, []image.Change{
		{Table: users, Before: image.Row{int64(1), "hunter2"}, After: image.Row{int64(2), "hunter3"}},
		{Table: users, Before: image.Row{int64(7), "hunter2"}},
	})
	if intents := tidied(t, j); len(intents) != 1 || ticket.Version() != 2*intents[0].ID {
		t.Fatalf("version %d, intents %+v", ticket.Version(), intents)
	}
	var stored string
	must(t, database.Plain.QueryRow("SELECT row_keys FROM "+TableName).Scan(&stored))
	const want = `{"schema":"shop","table":"users","target":"users","columns":["id"],"kinds":["int"],"keys":[[2],[1],[7]]}` + "\n"
	if stored != want {
		t.Errorf("stored %s", stored)
	}
	ticket.Clear()
	if intents := tidied(t, j); len(intents) != 0 || len(j.held) != 0 {
		t.Errorf("left %+v, holding %v", intents, j.held)
	}
}

func TestAwkwardKeysAndNamesComeBack(t *testing.T) {
	const hostile = "'); DROP TABLE x; -- \\\"\n\x00é😀"
	table := &image.Table{Schema: hostile, Name: hostile}
	key := image.Key{
		int64(math.MinInt64), uint64(math.MaxUint64), float32(1.2345678), 1e-300, image.Decimal("0.10"), hostile, "",
		[]byte{0xff, 0xbf, 0x27, 0}, image.Date("0000-00-00"), time.Unix(1, 1000).UTC(),
	}
	for i, kind := range []image.Kind{
		image.KindInt, image.KindUint, image.KindFloat, image.KindDouble, image.KindDecimal, image.KindString, image.KindEnum,
		image.KindBytes, image.KindDate, image.KindTimestamp,
	} {
		table.Columns, table.Key = append(table.Columns, image.Column{Name: fmt.Sprint(hostile, i), Kind: kind}), append(table.Key, i)
	}
	for _, params := range []string{
		"parseTime=true&loc=Asia%2FTokyo&time_zone=%27%2B08%3A00%27",
		"multiStatements=true&interpolateParams=true&clientFoundRows=true",
		"charset=gbk&sql_mode=%27ANSI,NO_BACKSLASH_ESCAPES,NO_AUTO_VALUE_ON_ZERO,TRADITIONAL%27",
		"auto_increment_increment=7&auto_increment_offset=3&sql_safe_updates=1&sql_auto_is_null=1",
	} {
		t.Run(params, func(t *testing.T) {
			config, err := mysql.ParseDSN(testserver.MySQL(t).DSN(params))
			must(t, err)
			j := connect(t, config, strings.Repeat(hostile, 20))
			must(t, j.Ensure(t.Context()))
			write(t, j, []image.Change{{Table: table, After: table.KeyRow(key)}}).Doubt()
			must(t, j.Ensure(t.Context()))
			intents := tidied(t, j)
			if len(intents) != 1 || intents[0].Sink != j.Sink() || intents[0].Delay > 0 || intents[0].Age > time.Hour {
				t.Fatalf("intents %+v", intents)
			}
			keys, err := intents[0].Sections[0].Parse(table)
			if err != nil || !reflect.DeepEqual(keys, []image.Key{key}) {
				t.Errorf("keys %v, %v", keys, err)
			}
		})
	}
}

func TestLongSinksStayDistinct(t *testing.T) {
	long := strings.Repeat("é", 300)
	if a, b := shorten(long+"a"), shorten(long+"b"); a == b || len(a) > maxSinkLength {
		t.Errorf("%q and %q", a, b)
	}
}

func TestLoneWriteTakesOneRoundTrip(t *testing.T) {
	j, proxy := openBehindProxy(t, testserver.MySQL(t))
	for _, name := range []string{"with a lift", "without"} {
		before := proxy.RoundTrips()
		write(t, j, inserts(1, 1))
		if trips := proxy.RoundTrips() - before; trips != 1 {
			t.Errorf("%s: %d round trips", name, trips)
		}
	}
}

// stall holds every insert at the proxy, and returns once all the slots are taken.
func stall(t *testing.T, j *Journal, proxy *testproxy.Proxy) (resume func(), seen *atomic.Int32) {
	t.Helper()
	gate, arrived, seen := make(chan struct{}), make(chan struct{}, 1000), new(atomic.Int32)
	proxy.OnCommand(func(c testproxy.Command) testproxy.Action {
		if strings.HasPrefix(c.Text, "INSERT") {
			seen.Add(1)
			arrived <- struct{}{}
			<-gate
		}
		return testproxy.Pass
	})
	var blockers stdsync.WaitGroup
	for range parallelInserts {
		blockers.Go(func() { write(t, j, inserts(0, 0)).Clear() })
		<-arrived
	}
	return func() { close(gate); blockers.Wait() }, seen
}

// watchedContext tells when its caller has begun to wait.
type watchedContext struct {
	context.Context
	waiting func()
}

func (c watchedContext) Done() <-chan struct{} { c.waiting(); return c.Context.Done() }

func TestConcurrentWritersShareARowButNotTheirFate(t *testing.T) {
	j, proxy := openBehindProxy(t, testserver.MySQL(t))
	resume, seen := stall(t, j, proxy)
	tickets := make([]*Ticket, 20)
	var queued, writers stdsync.WaitGroup
	for i := range tickets {
		queued.Add(1)
		writers.Go(func() {
			var err error
			if tickets[i], err = j.Write(watchedContext{t.Context(), stdsync.OnceFunc(queued.Done)}, inserts(i, i), time.Hour, time.Minute); err != nil {
				t.Error(err)
			}
		})
	}
	queued.Wait()
	quitter, quit := context.WithCancel(t.Context())
	if _, err := j.Write(watchedContext{quitter, quit}, inserts(99, 99), time.Hour, time.Minute); !errors.Is(err, context.Canceled) {
		t.Errorf("a cancelled write returned %v", err)
	}
	resume()
	writers.Wait()
	if n := seen.Load(); n > parallelInserts+insertTries {
		t.Errorf("%d inserts for %d writers", n, len(tickets))
	}

	for _, ticket := range tickets[1:] {
		ticket.Clear()
	}
	if intents := tidied(t, j); countKeys(intents) != len(tickets) {
		t.Fatalf("the shared row did not outlive all but one of its writers: %+v", intents)
	}
	tickets[0].Doubt()
	if intents := tidied(t, j); countKeys(intents) != 1 || string(intents[0].Sections[0].Keys[0]) != "[0]" || intents[0].Settle != time.Minute {
		t.Errorf("want only the doubted key, got %+v", intents)
	}
}

func TestHugeTransactionFitsThePacketLimit(t *testing.T) {
	for packet, keys := range map[int]int{64 << 20: 40_000, 16 << 10: 5000} {
		config := testserver.MySQL(t).Config()
		config.MaxAllowedPacket = packet
		j := open(t, config)
		ticket := write(t, j, inserts(1, keys))
		if intents := tidied(t, j); len(intents) < 2 || countKeys(intents) != keys {
			t.Errorf("packet %d: %d keys in %d rows", packet, countKeys(intents), len(intents))
		}
		ticket.Doubt()
		if intents := tidied(t, j); countKeys(intents) != keys || intents[0].Delay > 0 {
			t.Errorf("packet %d: %d keys after a doubt", packet, countKeys(intents))
		}
	}
}

func TestVersionsNeverGoBack(t *testing.T) {
	for name, rewind := range map[string][]string{
		"drop":     {"DROP TABLE " + TableName},
		"truncate": {"TRUNCATE " + TableName},
		"restore":  {"DROP TABLE " + TableName, "RENAME TABLE backup TO " + TableName},
	} {
		for _, next := range []string{"same process", "idle process", "new process"} {
			t.Run(name+"/"+next, func(t *testing.T) {
				database := testserver.MySQL(t)
				idle, busy := open(t, database.Config()), open(t, database.Config())
				// The backup is newer than anything the idle process has seen.
				early := write(t, idle, inserts(1, 1)).Version()
				database.Exec(t, fmt.Sprintf("%s AUTO_INCREMENT=%d", DDL("backup"), early/2+1))
				idle.counter.liftedAt = idle.counter.liftedAt.Add(-liftInterval)
				var last uint64
				for range 5 {
					last = write(t, busy, inserts(1, 1)).Version()
				}
				database.Exec(t, rewind...)

				j := map[string]*Journal{"same process": busy, "idle process": idle}[next]
				if j == nil {
					j = open(t, database.Config())
				}
				if version := write(t, j, inserts(1, 1)).Version(); version <= last+1 {
					t.Errorf("version %d follows %d", version, last)
				}
			})
		}
	}
}

func TestVersionsFollowACounterThatIsAheadOfTheClock(t *testing.T) {
	database := testserver.MySQL(t)
	j := open(t, database.Config())
	database.Exec(t, fmt.Sprintf("ALTER TABLE %s AUTO_INCREMENT=%d", TableName, 1<<60))
	first := write(t, j, inserts(1, 1)).Version()
	database.Exec(t, "TRUNCATE "+TableName)
	if second := write(t, j, inserts(1, 1)).Version(); first < 1<<61 || second <= first {
		t.Errorf("versions %d, %d", first, second)
	}
	database.Exec(t, fmt.Sprintf("ALTER TABLE %s AUTO_INCREMENT=%d", TableName, 1<<62))
	if _, err := j.Write(t.Context(), inserts(1, 1), 0, 0); !errors.Is(err, errOverflow) {
		t.Errorf("a version of 2^63 gave %v", err)
	}
}

func TestVersionsRiseAcrossProcesses(t *testing.T) {
	database := testserver.MySQL(t)
	var rowLock stdsync.Mutex
	var last uint64
	var writers stdsync.WaitGroup
	for range 3 {
		j := open(t, database.Config())
		writers.Go(func() {
			for range 30 {
				j.counter.liftedAt = time.Time{} // lifts meet as often as they can
				rowLock.Lock()
				ticket := write(t, j, inserts(1, 1))
				if ticket.Version() <= last {
					t.Errorf("version %d follows %d", ticket.Version(), last)
				}
				last = ticket.Version()
				rowLock.Unlock()
				write(t, j, inserts(2, 2))
			}
		})
	}
	writers.Wait()
}

func TestWriteSurvivesALostConnection(t *testing.T) {
	for _, action := range []testproxy.Action{testproxy.CutBefore, testproxy.CutAfter} {
		j, proxy := openBehindProxy(t, testserver.MySQL(t))
		proxy.CutOnce("INSERT", action)
		version := write(t, j, inserts(1, 1)).Version()
		if intents := tidied(t, j); 2*intents[len(intents)-1].ID != version {
			t.Errorf("version %d, intents %+v", version, intents)
		}
	}
}

func TestTidyKeepsWhatItCouldNotDo(t *testing.T) {
	for _, statement := range []string{"INSERT", "DELETE"} {
		j, proxy := openBehindProxy(t, testserver.MySQL(t))
		write(t, j, inserts(1, 1)).Clear()
		write(t, j, inserts(2, 2)).Doubt()
		proxy.CutOnce(statement, testproxy.CutBefore)
		if _, err := j.Tidy(t.Context()); err == nil {
			t.Fatalf("a cut %s gave no error", statement)
		}
		if intents := tidied(t, j); len(intents) != 1 || string(intents[0].Sections[0].Keys[0]) != "[2]" {
			t.Errorf("after a cut %s: %+v", statement, intents)
		}
	}
}

func TestDoubtsShareARowAndNameEachKeyOnce(t *testing.T) {
	j := open(t, testserver.MySQL(t).Config())
	for range 20 {
		write(t, j, inserts(1, 3)).Doubt()
	}
	if intents := tidied(t, j); len(intents) != 1 || countKeys(intents) != 3 || intents[0].Size > 120 {
		t.Errorf("intents %+v", intents)
	}
}

func TestReplaceHappensOnce(t *testing.T) {
	j := open(t, testserver.MySQL(t).Config())
	write(t, j, inserts(1, 3)).Doubt()
	old := tidied(t, j)[0]
	successors := []Successor{{State: Retry, Since: old.Since, Attempts: 2, Reason: "why", Sections: old.Sections}}
	for _, c := range []struct {
		always bool
		want   int
	}{{false, 1}, {false, 1}, {true, 2}} {
		must(t, j.Replace(t.Context(), []uint64{old.ID}, successors, c.always))
		intents := tidied(t, j)
		if got := intents[0]; len(intents) != c.want || got.State != Retry || !got.Since.Equal(old.Since) || got.Attempts != 2 || got.Reason != "why" {
			t.Fatalf("always=%v: %+v", c.always, intents)
		}
	}
}

func TestPrivilegeErrorGivesStatementsThatMendIt(t *testing.T) {
	for _, grants := range []string{"SELECT", "SELECT, INSERT, UPDATE, DELETE", "SELECT, INSERT, UPDATE, CREATE"} {
		database := testserver.MySQL(t)
		config := database.Config()
		config.User, config.Passwd = testserver.Name(), "hunter2"
		account := "'" + config.User + "'@'127.0.0.1'"
		database.Exec(t, "CREATE USER "+account+" IDENTIFIED BY 'hunter2'", "GRANT "+grants+" ON "+database.Name+".* TO "+account)
		t.Cleanup(func() { database.Exec(t, "DROP USER "+account) })

		j := connect(t, config, "sink")
		denied, ok := errors.AsType[*PrivilegeError](j.Ensure(t.Context()))
		if !ok {
			t.Fatalf("%s: got %v", grants, j.Ensure(t.Context()))
		}
		if text := denied.Error(); strings.Contains(text, "hunter2") || !strings.Contains(text, "TRIGGER") || !strings.Contains(text, "CREATE TABLE") {
			t.Errorf("%s: %s", grants, text)
		}
		database.Exec(t, denied.Statements...)
		must(t, j.Ensure(t.Context()))
		write(t, j, inserts(1, 1)).Clear()
		if intents := tidied(t, j); len(intents) != 0 {
			t.Errorf("%s: left %+v", grants, intents)
		}
	}
}

func TestParseRefusesKeysThatChangedTheirMeaning(t *testing.T) {
	section := SectionOf(users, []image.Key{{int64(1)}})
	for want, change := range map[string]func(*image.Table){
		"the key of shop.users has changed from [id] [int]": func(t *image.Table) { t.Key = []int{1} },
		"has changed": func(t *image.Table) { t.Columns = []image.Column{{Name: "id", Kind: image.KindBytes}} },
		"the target of shop.users is people here, not users": func(t *image.Table) { t.Target = "people" },
	} {
		changed := *users
		change(&changed)
		if _, err := section.Parse(&changed); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

func FuzzDecode(f *testing.F) {
	f.Add([]byte(`{"schema":"shop","table":"users","target":"users","columns":["id"],"kinds":["int"],"keys":[[2],[null],[]]}`))
	f.Fuzz(func(t *testing.T, text []byte) {
		sections, _ := decode(text)
		for _, s := range sections {
			keys, _ := s.Parse(users)
			for _, key := range keys {
				if _, ok := key[0].(int64); !ok || len(key) != 1 {
					t.Errorf("key %#v", key)
				}
			}
		}
	})
}
