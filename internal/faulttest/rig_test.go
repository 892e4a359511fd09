//go:build unix

package faulttest

import (
	"context"
	"fmt"
	"io"
	"log"
	"math/rand/v2"
	"net/http"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	stdsync "sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-sql-driver/mysql"

	"github.com/lockstep-sql/lockstep/driver"
	"github.com/lockstep-sql/lockstep/internal/catalog"
	"github.com/lockstep-sql/lockstep/internal/testserver"
	"github.com/lockstep-sql/lockstep/plugins/elasticsearch"
	"github.com/lockstep-sql/lockstep/plugins/mongo"
	"github.com/lockstep-sql/lockstep/sync"
)

const (
	writerCount = 3
	// patience is how long anything may take before it counts as stuck.
	patience = 3 * time.Minute
)

var tables = map[string]driver.Rule{"accounts": {}, "receipts": {}}

// rig is the servers, the writers, and what the writers have been told.
type rig struct {
	t        *testing.T
	database *testserver.Database
	// server is nil if the database is on a server that others use too.
	server  *testserver.PrivateServer
	mongod  *mongod
	plain   plainStore
	writers []*writer
	log     *os.File

	searchURL, indexPrefix string
	search                 http.Handler
	searchDown             atomic.Bool

	alone                    stdsync.Mutex
	resting                  atomic.Bool
	lastReceipt, firstHotRow atomic.Int64
	outcomes                 stdsync.Map // receipt → outcome
	otherErrors              stdsync.Map // receipt → the error, where the outcome is failed
}

func newRig(t *testing.T, database *testserver.Database, server *testserver.PrivateServer) *rig {
	r := &rig{
		t: t, database: database, server: server,
		plain:     plainStore{rows: map[string]string{}, late: map[string]plainWrite{}},
		searchURL: testserver.Env(t, "LOCKSTEP_TEST_ELASTICSEARCH"), indexPrefix: testserver.Name() + "_",
	}
	database.Exec(t,
		"CREATE TABLE accounts (id BIGINT PRIMARY KEY, balance BIGINT NOT NULL, memo VARCHAR(20))",
		"CREATE TABLE receipts (id BIGINT PRIMARY KEY, memo VARCHAR(20))")

	target, err := url.Parse(r.searchURL)
	r.must(err)
	transport := &http.Transport{MaxIdleConnsPerHost: 16}
	r.search = &httputil.ReverseProxy{
		Rewrite: func(p *httputil.ProxyRequest) { p.SetURL(target) }, Transport: transport, ErrorLog: log.New(io.Discard, "", 0),
	}
	t.Cleanup(func() {
		request, err := http.NewRequest(http.MethodDelete, r.searchURL+"/"+r.indexPrefix+"*", nil)
		r.must(err)
		response, err := transport.RoundTrip(request)
		r.must(err)
		r.check(response.Body.Close())
		transport.CloseIdleConnections()
	})

	r.mongod = &mongod{rig: r, program: testserver.Env(t, "LOCKSTEP_TEST_MONGOD"), dir: t.TempDir(), port: testserver.FreePort(t)}
	t.Cleanup(r.mongod.kill)
	r.mongod.start()

	r.log, err = os.OpenFile(filepath.Join(t.TempDir(), "writers.log"), os.O_CREATE|os.O_APPEND|os.O_WRONLY, 0o600)
	r.must(err)
	t.Cleanup(r.checkLog)
	return r
}

func (r *rig) must(err error) {
	if r.t.Helper(); err != nil {
		r.t.Fatal(err)
	}
}

func (r *rig) check(err error) {
	if r.t.Helper(); err != nil {
		r.t.Error(err)
	}
}

func (r *rig) await(what string, done func() bool) {
	r.t.Helper()
	for deadline := time.Now().Add(patience); !done(); time.Sleep(100 * time.Millisecond) {
		if time.Now().After(deadline) {
			r.t.Fatal("gave up waiting until " + what)
		}
	}
}

func (r *rig) checkLog() {
	r.check(r.log.Close())
	text, err := os.ReadFile(r.log.Name())
	r.must(err)
	for _, banned := range []string{secret, "DATA RACE", "parked"} {
		if at := strings.Index(string(text), banned); at >= 0 {
			r.t.Errorf("the writers logged %q:\n%.4000s", banned, text[max(at-200, 0):])
		}
	}
	if r.t.Failed() {
		r.t.Logf("the end of the writers' log:\n%s", text[max(len(text)-6000, 0):])
	}
}

// run deals the faults out to the writers, which suffer them at the same time.
// It returns once the journal is empty and the writers have ended.
func (r *rig) run(faults []fault, seed uint64) {
	for i := range uint64(writerCount) {
		r.writers = append(r.writers, r.newWriter(seed<<32+i<<24))
	}
	r.await("a commit has succeeded", func() bool { return len(r.receipts(acknowledged)) > 0 })
	var lanes stdsync.WaitGroup
	for lane, w := range r.writers {
		random := rand.New(rand.NewPCG(seed, uint64(lane)))
		lanes.Go(func() {
			for i := lane; i < len(faults) && !r.t.Failed(); i += writerCount {
				w.inject(faults[i], random)
			}
		})
	}
	lanes.Wait()
	if r.t.Failed() {
		r.t.FailNow()
	}

	// Stopping a writer ends its commits and records its doubts, so that an
	// empty journal then means that nothing is left to do.
	r.resting.Store(true)
	for _, w := range r.writers {
		w.stop()
		w.start()
	}
	r.await("the journal is empty", func() bool { return r.intents() == 0 })
	for _, w := range r.writers {
		w.stop()
	}
}

func (r *rig) intents() (n int) {
	r.must(r.database.Plain.QueryRow("SELECT COUNT(*) FROM _lockstep_journal").Scan(&n))
	return n
}

func (r *rig) receipts(of outcome) (receipts []int64) {
	r.outcomes.Range(func(receipt, o any) bool {
		if o == of {
			receipts = append(receipts, receipt.(int64))
		}
		return true
	})
	return receipts
}

// truth returns MySQL's rows, by table and id, read without lockstep.
func (r *rig) truth() map[string]string {
	rows, err := r.database.Plain.Query(`SELECT CONCAT('accounts/', id), CONCAT('[', id, ' ', balance, ' ', memo, ']') FROM accounts
		UNION ALL SELECT CONCAT('receipts/', id), CONCAT('[', id, ' ', memo, ']') FROM receipts`)
	r.must(err)
	defer rows.Close()
	truth := map[string]string{}
	for rows.Next() {
		var document, row string
		r.must(rows.Scan(&document, &row))
		truth[document] = row
	}
	r.must(rows.Err())
	return truth
}

// differences lists, for each sink, where it disagrees with MySQL.
func (r *rig) differences() map[string][]string {
	search, err := elasticsearch.New(elasticsearch.Config{URL: []string{r.searchURL}, Prefix: r.indexPrefix})
	r.must(err)
	defer search.Close()
	documents, err := mongo.New(mongo.Config{URL: r.mongod.url()})
	r.must(err)
	defer documents.Close()

	truth, differences := r.truth(), map[string][]string{}
	for sink, held := range map[string]map[string]string{
		"Elasticsearch": r.scan(search), "MongoDB": r.scan(documents), "plain": r.plain.contents(),
	} {
		var wrong []string
		for document, row := range truth {
			if held[document] != row {
				wrong = append(wrong, fmt.Sprintf("%s is %q, not %q", document, held[document], row))
			}
			delete(held, document)
		}
		for document := range held {
			wrong = append(wrong, document+" is not in MySQL")
		}
		slices.Sort(wrong)
		differences[sink] = wrong
	}
	return differences
}

func (r *rig) scan(scanner sync.Scanner) map[string]string {
	ctx := context.Background()
	connector, err := mysql.NewConnector(r.database.Config())
	r.must(err)
	side := catalog.SidePool(connector)
	defer side.Close()
	definitions, err := catalog.New(side, tables, catalog.Options{})
	r.must(err)
	defer definitions.Close()

	held := map[string]string{}
	for name := range tables {
		table, err := definitions.Load(ctx, catalog.Name{Schema: r.database.Name, Table: name})
		r.must(err)
		r.must(scanner.Scan(ctx, table.Image, func(page []sync.Document) error {
			for _, d := range page {
				held[name+"/"+d.ID] = fmt.Sprint(d.Row)
			}
			return nil
		}))
	}
	return held
}
