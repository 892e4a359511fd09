package bolt

import (
	"encoding/json"
	"math/rand/v2"
	"path/filepath"
	"strconv"
	stdsync "sync"
	"testing"
	"time"

	"go.etcd.io/bbolt"

	"github.com/lockstep-sql/lockstep/image"
)

// plain is the baseline: what a program would write by hand, with JSON values
// and no versions.
type plain struct{ *bbolt.DB }

type plainOrder struct {
	ID     int64  `json:"id"`
	UserID int64  `json:"user_id"`
	State  string `json:"state"`
}

func openPlain(b *testing.B) plain {
	db, err := bbolt.Open(filepath.Join(b.TempDir(), "plain.db"), 0o600, nil)
	must(b, err)
	b.Cleanup(func() { must(b, db.Close()) })
	return plain{db}
}

func (p plain) put(rows []image.Row) error {
	return p.Update(func(tx *bbolt.Tx) error {
		bucket, err := tx.CreateBucketIfNotExists([]byte("orders"))
		for i := 0; i < len(rows) && err == nil; i++ {
			order := plainOrder{rows[i][0].(int64), rows[i][1].(int64), rows[i][2].(string)}
			value, _ := json.Marshal(order)
			err = bucket.Put(strconv.AppendInt(nil, order.ID, 10), value)
		}
		return err
	})
}

func (p plain) get(id int) error {
	return p.View(func(tx *bbolt.Tx) error {
		return json.Unmarshal(tx.Bucket([]byte("orders")).Get([]byte(strconv.Itoa(id))), new(plainOrder))
	})
}

func ordersFrom(first, n int) []image.Row {
	rows := make([]image.Row, n)
	for i := range rows {
		rows[i] = order(first+i, (first+i)/10, "waiting for the payment")
	}
	return rows
}

// compare interleaves the two, and reports the time of ours and its ratio to the baseline's.
func compare(b *testing.B, ours, baseline func(round int)) {
	var spent [2]time.Duration
	for round := 0; b.Loop(); round++ {
		for i, run := range []func(int){ours, baseline} {
			start := time.Now()
			run(round)
			spent[i] += time.Since(start)
		}
	}
	b.ReportMetric(float64(spent[0])/float64(b.N), "ns/op")
	b.ReportMetric(float64(spent[0])/float64(spent[1]), "x-baseline")
}

func BenchmarkSync(b *testing.B) {
	for _, c := range []struct {
		name          string
		writers, rows int
		config        Config
	}{
		{"1-row", 1, 1, Config{}},
		{"1-row-32-writers", 32, 1, Config{}},
		{"1000-rows", 1, 1000, Config{}},
		{"1000-rows-indexed", 1, 1000, Config{Indexes: byUser}},
	} {
		b.Run(c.name, func(b *testing.B) {
			s, baseline := open(b, c.config), openPlain(b)
			writers := func(put func([]image.Row) error) func(int) {
				return func(round int) {
					var wg stdsync.WaitGroup
					for w := range c.writers {
						wg.Go(func() {
							if err := put(ordersFrom((round*c.writers+w)*c.rows, c.rows)); err != nil {
								b.Error(err)
							}
						})
					}
					wg.Wait()
				}
			}
			compare(b, writers(func(rows []image.Row) error { return s.Sync(b.Context(), puts(2, orders, rows...)) }), writers(baseline.put))
		})
	}
}

func BenchmarkRead(b *testing.B) {
	const rows = 200_000
	s, baseline := open(b, Config{Indexes: byUser}), openPlain(b)
	for first := 0; first < rows; first += 5000 {
		must(b, s.Sync(b.Context(), puts(2, orders, ordersFrom(first, 5000)...)))
		must(b, baseline.put(ordersFrom(first, 5000)))
	}
	b.Run("get", func(b *testing.B) {
		compare(b, func(int) {
			if _, err := s.Get("orders", rand.N(rows)); err != nil {
				b.Fatal(err)
			}
		}, func(int) {
			if err := baseline.get(rand.N(rows)); err != nil {
				b.Fatal(err)
			}
		})
	})
	b.Run("lookup-10-rows", func(b *testing.B) {
		compare(b, func(int) {
			for _, err := range s.Lookup("orders", "by_user", rand.N(rows/10)) {
				if err != nil {
					b.Fatal(err)
				}
			}
		}, func(int) {
			first := rand.N(rows - 10)
			for i := range 10 {
				if err := baseline.get(first + i); err != nil {
					b.Fatal(err)
				}
			}
		})
	})
}
