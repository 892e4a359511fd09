package admin_test

import (
	"encoding/json"
	"flag"
	"path/filepath"
	"slices"
	"strconv"
	"testing"
	"time"

	"go.etcd.io/bbolt"
	"golang.org/x/sync/errgroup"

	"github.com/lockstep-sql/lockstep/driver"
	"github.com/lockstep-sql/lockstep/internal/admin"
	"github.com/lockstep-sql/lockstep/internal/testserver"
)

var benchRows = flag.Int("rows", 100_000, "rows in the benchmarks' table")

type order struct {
	ID      int64     `json:"id"`
	UserID  int64     `json:"user_id"`
	Price   string    `json:"price"`
	Status  string    `json:"status"`
	Note    string    `json:"note"`
	Created time.Time `json:"created"`
	Key     string    `json:"-"`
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

// loadBolt fills a new file from memory, with backfill's chunks and workers.
func loadBolt(b *testing.B, orders []order) {
	db, err := bbolt.Open(filepath.Join(b.TempDir(), "bulk.db"), 0o600, nil)
	must(b, err)
	defer db.Close()
	var group errgroup.Group
	group.SetLimit(admin.DefaultWorkers)
	for chunk := range slices.Chunk(orders, admin.DefaultChunkRows) {
		group.Go(func() error {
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
		})
	}
	must(b, group.Wait())
}

func timed(run func()) time.Duration {
	began := time.Now()
	run()
	return time.Since(began)
}

// BenchmarkSweep times a backfill into an empty sink, and then a verify. The
// bench module sets the servers beside their bulk APIs; bolt's baseline is here.
func BenchmarkSweep(b *testing.B) {
	database, orders := newOrders(b)
	perSecond := func(b *testing.B, spent time.Duration) float64 { return float64(b.N*len(orders)) / spent.Seconds() }
	b.Run("nothing", func(b *testing.B) {
		a := start(b, database, nothing, nil)
		for b.Loop() {
			a.backfill(b, driver.AdminOptions{})
		}
		b.ReportMetric(perSecond(b, b.Elapsed()), "backfill-rows/s")
	})
	for _, name := range []string{"bolt", "mongo", "elasticsearch"} {
		b.Run(name, func(b *testing.B) {
			var backfill, bulk, verify time.Duration
			for b.Loop() {
				if name == "bolt" {
					bulk += timed(func() { loadBolt(b, orders) })
				}
				a := start(b, database, sinks[name](b), nil)
				backfill += timed(func() { a.backfill(b, driver.AdminOptions{}) })
				verify += timed(func() {
					if total, err := a.Verify(b.Context(), driver.VerifyOptions{}); err != nil || total.Remaining() > 0 {
						b.Fatalf("Verify = %+v, %v", total, err)
					}
				})
			}
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(perSecond(b, backfill), "backfill-rows/s")
			b.ReportMetric(perSecond(b, verify), "verify-rows/s")
			if bulk > 0 {
				b.ReportMetric(float64(bulk)/float64(backfill), "x-bulk")
			}
		})
	}
}
