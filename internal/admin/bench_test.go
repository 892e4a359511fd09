package admin_test

import (
	"bytes"
	"encoding/json"
	"flag"
	"fmt"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"go.etcd.io/bbolt"
	"go.mongodb.org/mongo-driver/v2/mongo/options"
	"go.mongodb.org/mongo-driver/v2/mongo/writeconcern"
	"golang.org/x/sync/errgroup"

	"github.com/lockstep-sql/lockstep/driver"
	"github.com/lockstep-sql/lockstep/internal/admin"
	"github.com/lockstep-sql/lockstep/internal/testserver"
)

var benchRows = flag.Int("rows", 100_000, "rows in the benchmarks' table")

type order struct {
	ID      int64     `json:"id" bson:"id"`
	UserID  int64     `json:"user_id" bson:"user_id"`
	Price   string    `json:"price" bson:"price"`
	Status  string    `json:"status" bson:"status"`
	Note    string    `json:"note" bson:"note"`
	Created time.Time `json:"created" bson:"created"`
	Key     string    `json:"-" bson:"_id"`
}

func newOrders(b *testing.B) (*testserver.Database, []order) {
	database := testserver.MySQL(b)
	database.Exec(b, `CREATE TABLE items (id BIGINT PRIMARY KEY, user_id BIGINT NOT NULL, price DECIMAL(10,2) NOT NULL,
		status VARCHAR(16) NOT NULL, note VARCHAR(200) NOT NULL, created DATETIME NOT NULL)`)
	fill(b, database, "items", *benchRows, `620244933034377216 + i*4096, CRC32(i) % 50000, CRC32(-i) % 100000 / 100, ELT(i % 3 + 1, 'new', 'paid', 'sent'),
		CONCAT('leave the parcel ', MD5(i), ' with the neighbour at number ', i % 300), '2026-01-01' + INTERVAL i SECOND`)
	rows, err := database.Plain.Query("SELECT id, user_id, price, status, note, UNIX_TIMESTAMP(created) FROM items")
	must(b, err)
	defer rows.Close()
	var orders []order
	for rows.Next() {
		var o order
		var created int64
		must(b, rows.Scan(&o.ID, &o.UserID, &o.Price, &o.Status, &o.Note, &created))
		o.Key, o.Created = strconv.FormatInt(o.ID, 10), time.Unix(created, 0).UTC()
		orders = append(orders, o)
	}
	must(b, rows.Err())
	return database, orders
}

// A bulkLoader prepares an empty target, and returns the sink's own way to
// write a chunk durably and whatever must follow the last.
type bulkLoader func(*testing.B, *testserver.Database) (write func([]order) error, finish func())

var bulkLoaders = map[string]bulkLoader{"bolt": bulkBolt, "elasticsearch": bulkElasticsearch, "mongo": bulkMongo}

func bulkBolt(b *testing.B, _ *testserver.Database) (func([]order) error, func()) {
	db, err := bbolt.Open(filepath.Join(b.TempDir(), "bulk.db"), 0o600, nil)
	must(b, err)
	return func(chunk []order) error {
		values := make([][]byte, len(chunk))
		for i, o := range chunk {
			values[i], _ = json.Marshal(o)
		}
		return db.Update(func(tx *bbolt.Tx) error {
			bucket, err := tx.CreateBucketIfNotExists([]byte("items"))
			for i := 0; i < len(chunk) && err == nil; i++ {
				err = bucket.Put([]byte(chunk[i].Key), values[i])
			}
			return err
		})
	}, func() { must(b, db.Close()) }
}

func bulkElasticsearch(b *testing.B, database *testserver.Database) (func([]order) error, func()) {
	// Copying no rows through the plugin gives the index the same mapping.
	x := newIndex(b)
	_, err := start(b, database, x.open(b), rules{"items": {Where: "id < 0"}}).Reindex(b.Context(), driver.AdminOptions{})
	must(b, err)
	return func(chunk []order) error {
		var body bytes.Buffer
		encoder := json.NewEncoder(&body)
		for _, o := range chunk {
			body.WriteString(`{"index":{"_id":"` + o.Key + "\"}}\n")
			if err := encoder.Encode(o); err != nil {
				return err
			}
		}
		if answer := x.do(b, "POST", "items/_bulk?filter_path=errors,items.*.error", body.String()); !strings.Contains(answer, `"errors":false`) {
			return fmt.Errorf("%.300s", answer)
		}
		return nil
	}, func() { x.do(b, "POST", "items/_refresh", "") }
}

func bulkMongo(b *testing.B, _ *testserver.Database) (func([]order) error, func()) {
	collection := newMongoDatabase(b).Collection("items", options.Collection().SetWriteConcern(writeconcern.Journaled()))
	return func(chunk []order) error {
		_, err := collection.InsertMany(b.Context(), chunk, options.InsertMany().SetOrdered(false))
		return err
	}, func() {}
}

func timed(run func()) time.Duration {
	began := time.Now()
	run()
	return time.Since(began)
}

// BenchmarkBackfill sets backfill into an empty sink beside that sink's bulk
// API fed from memory, with the same chunks and workers. It then times verify.
func BenchmarkBackfill(b *testing.B) {
	database, orders := newOrders(b)
	perSecond := func(b *testing.B, spent time.Duration) float64 { return float64(b.N*len(orders)) / spent.Seconds() }
	b.Run("nothing", func(b *testing.B) {
		a := start(b, database, nothing, nil)
		for b.Loop() {
			a.backfill(b, driver.AdminOptions{})
		}
		b.ReportMetric(perSecond(b, b.Elapsed()), "rows/s")
	})
	for _, name := range []string{"bolt", "mongo", "elasticsearch"} {
		b.Run(name, func(b *testing.B) {
			var backfill, bulk, verify time.Duration
			for b.Loop() {
				write, finish := bulkLoaders[name](b, database)
				bulk += timed(func() {
					var group errgroup.Group
					group.SetLimit(admin.DefaultWorkers)
					for chunk := range slices.Chunk(orders, admin.DefaultChunkRows) {
						group.Go(func() error { return write(chunk) })
					}
					must(b, group.Wait())
					finish()
				})
				a := start(b, database, sinks[name](b), nil)
				backfill += timed(func() { a.backfill(b, driver.AdminOptions{}) })
				verify += timed(func() {
					if total, err := a.Verify(b.Context(), driver.VerifyOptions{}); err != nil || total.Remaining() > 0 {
						b.Fatalf("Verify = %+v, %v", total, err)
					}
				})
			}
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(perSecond(b, backfill), "rows/s")
			b.ReportMetric(perSecond(b, bulk), "bulk-rows/s")
			b.ReportMetric(float64(bulk)/float64(backfill), "x-bulk")
			b.ReportMetric(perSecond(b, verify), "verify-rows/s")
		})
	}
}
