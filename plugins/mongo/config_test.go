package mongo

import (
	"context"
	"fmt"
	"net/url"
	"os/exec"
	"path/filepath"
	"strconv"
	"testing"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/lockstep-sql/lockstep/internal/testserver"
	dt "github.com/lockstep-sql/lockstep/plugins/internal/docstore/docstoretest"
	"github.com/lockstep-sql/lockstep/sync"
)

func TestBadSettings(t *testing.T) {
	for yaml, phrase := range map[string]string{
		``:                                     "url is required",
		`uri: mongodb://127.0.0.1/shop`:        "database, url",
		`url: 127.0.0.1:27017`:                 "mongodb://",
		`url: mongodb://app:hunter2@127.0.0.1`: "no database",
		`url: mongodb://127.0.0.1/a.b`:         "database's name",
		`url: mongodb://app:hunter2@127.0.0.1/shop?w=0`:               "w=0",
		`url: mongodb://app:hunter2%@127.0.0.1/shop`:                  "percent-encoded",
		`url: mongodb://app:hunter2/x@127.0.0.1/shop`:                 "percent-encoded",
		`url: mongodb://app:x@hunter2@127.0.0.1/shop`:                 "percent-encoded",
		`url: mongodb://app:hunter2/shop`:                             "invalid connection string",
		`url: mongodb://127.0.0.1/shop?journal=hunter2`:               "invalid option",
		`url: mongodb://127.0.0.1/shop?tls=true&tlsCAFile=absent.pem`: "CA file",
	} {
		settings, err := sync.ParseSettings([]byte(yaml))
		dt.Must(t, err)
		t.Run(phrase, func(t *testing.T) {
			_, err := sync.Open(t.Context(), "mongo", settings)
			dt.Fails(t, err, phrase)
		})
	}
}

func TestWriteConcernIsDurableUnlessTheURLSaysOtherwise(t *testing.T) {
	for option, want := range map[string]string{"": "majority true", "w=1": "1 true", "w=1&journal=false": "1 false"} {
		o, err := Config{URL: "mongodb://127.0.0.1/shop?" + option}.clientOptions()
		dt.Must(t, err)
		if got := fmt.Sprint(o.WriteConcern.W, " ", *o.WriteConcern.Journal); got != want {
			t.Errorf("%q gives %s, want %s", option, got, want)
		}
	}
}

func TestMajorityOfAStandaloneServerIsOne(t *testing.T) {
	for variable, want := range map[string]any{standalone: 1, replicaSet: "majority"} {
		p := open(t, variable)
		if got, err := p.concern.resolve(t.Context(), p.database); err != nil || got.W != want || !*got.Journal {
			t.Errorf("%s: %+v, %v", variable, got, err)
		}
	}
}

func TestPlace(t *testing.T) {
	for _, config := range []Config{
		{URL: "mongodb://app:hunter2@b:2,A:1/shop?replicaSet=rs"},
		{URL: "mongodb://a:1,b:2/admin", Database: "shop"},
	} {
		if hosts, database, err := config.place(); hosts != "a:1,b:2" || database != "shop" || err != nil {
			t.Errorf("%s: %q, %q, %v", config.URL, hosts, database, err)
		}
	}
}

// secureServer is a private mongod that asks for TLS and a login.
type secureServer struct {
	address, pem string
	flags        []string
	kill         func()
}

func (s *secureServer) url(credentials, pem string) string {
	return "mongodb://" + credentials + s.address + "/shop?tls=true&tlsCAFile=" + url.QueryEscape(pem)
}

func (s *secureServer) start(t *testing.T) {
	process := exec.Command(testserver.Env(t, "LOCKSTEP_TEST_MONGOD"), s.flags...)
	testserver.DieWithTest(process)
	dt.Must(t, process.Start())
	s.kill = func() { _, _ = process.Process.Kill(), process.Wait() }
	ctx, cancel := context.WithTimeout(t.Context(), 3*time.Minute)
	defer cancel()
	dt.Must(t, connect(t, Config{URL: s.url("", s.pem) + "&serverSelectionTimeoutMS=180000"}).database.Client().Ping(ctx, nil))
}

func TestTLSLoginAndCrash(t *testing.T) {
	t.Parallel()
	dir, port := t.TempDir(), strconv.Itoa(testserver.FreePort(t))
	s := &secureServer{address: "127.0.0.1:" + port, pem: dt.Certificate(t)}
	s.flags = []string{
		"--bind_ip=127.0.0.1", "--port=" + port, "--nounixsocket", "--dbpath=" + dir, "--logpath=" + filepath.Join(dir, "log"),
		"--wiredTigerCacheSizeGB=0.25", "--auth", "--setParameter=enableTestCommands=1",
		"--tlsMode=requireTLS", "--tlsCertificateKeyFile=" + s.pem, "--tlsCAFile=" + s.pem, "--tlsAllowConnectionsWithoutCertificates",
	}
	s.kill = func() {}
	t.Cleanup(func() { s.kill() }) // last, so that the clients can sign off
	s.start(t)
	addUser := func(as, database, name, role string) {
		client := connect(t, Config{URL: s.url(as, s.pem) + "&authSource=admin"}).database.Client()
		dt.Must(t, client.Database(database).RunCommand(t.Context(), bson.D{
			{Key: "createUser", Value: name}, {Key: "pwd", Value: dt.Secret + "@/"}, {Key: "roles", Value: []string{role}},
		}).Err())
	}
	const password = ":" + dt.Secret + "%40%2F@"
	addUser("", "admin", "root", "root")
	addUser("root"+password, "shop", "app", "readWrite")
	addUser("root"+password, "shop", "reader", "read")

	table := dt.Notes()
	for address, phrase := range map[string]string{
		s.url("", s.pem):                   "readWrite role",
		s.url("reader"+password, s.pem):    "readWrite role",
		s.url("app:"+dt.Secret+"@", s.pem): "AuthenticationFailed",
		s.url("app"+password, dt.Certificate(t)) + "&serverSelectionTimeoutMS=2000": "server selection",
	} {
		dt.Fails(t, connect(t, Config{URL: address}).Sync(t.Context(), dt.Put(table, dt.Note(1, dt.Secret))), phrase)
	}
	dt.Fails(t, connect(t, Config{URL: s.url("", s.pem)}).Ping(t.Context()), "readWrite role")

	p := connect(t, Config{URL: s.url("app"+password, s.pem)})
	dt.Must(t, p.Ping(t.Context()))
	dt.Commit(t, p, dt.Put(table, dt.Note(1, "a"), dt.Note(2, "b")))
	late := dt.Put(table, dt.Note(2, "late"))
	dt.Commit(t, p, dt.Delete(table, dt.Note(2, "")))
	dt.Commit(t, p, dt.Put(table, dt.Note(3, "just before the crash")))
	waitsForTheJournal(t, p, connect(t, Config{URL: s.url("root"+password, s.pem) + "&authSource=admin"}))
	s.kill()
	s.start(t)
	dt.Holds(t, p, table, dt.Note(1, "a"), dt.Note(3, "just before the crash"))
	dt.Commit(t, p, late)
	dt.Holds(t, p, table, dt.Note(1, "a"), dt.Note(3, "just before the crash"))
}

// waitsForTheJournal stops the server's journal for good, and checks that no
// kind of write is acknowledged.
func waitsForTheJournal(t *testing.T, p, root *Plugin) {
	table := dt.Notes()
	dt.Commit(t, p, dt.Put(table, dt.Note(1, "a"), dt.Note(2, "b")))
	admin := root.database.Client().Database("admin")
	const failPoint = "pauseJournalFlusherBeforeFlush"
	dt.Must(t, admin.RunCommand(t.Context(), bson.D{{Key: "configureFailPoint", Value: failPoint}, {Key: "mode", Value: "alwaysOn"}}).Err())
	dt.Must(t, admin.RunCommand(t.Context(), bson.D{
		{Key: "waitForFailPoint", Value: failPoint}, {Key: "timesEntered", Value: 1}, {Key: "maxTimeMS", Value: 60_000},
	}).Err())
	for name, batch := range map[string]*sync.Batch{
		"update": dt.Put(table, dt.Note(1, "c")), "delete": dt.Delete(table, dt.Note(2, "")), "inserts": dt.Put(table, notes(10, 10+insertFrom, "d")...),
	} {
		ctx, cancel := context.WithTimeout(t.Context(), 400*time.Millisecond)
		if p.Sync(ctx, batch) == nil {
			t.Errorf("the %s returned before the journal was written", name)
		}
		cancel()
	}
}
