package docstoretest

import (
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/lockstep-sql/lockstep/image"
)

// Orders returns a table whose rows come from Order.
func Orders() *image.Table {
	return Table(
		image.Column{Name: "price", Kind: image.KindDecimal, SQLType: "decimal(10,2)"},
		image.Column{Name: "user_id", Kind: image.KindInt, SQLType: "int"},
		image.Column{Name: "status", SQLType: "varchar(20)"},
		image.Column{Name: "note", SQLType: "varchar(200)"},
		image.Column{Name: "placed", Kind: image.KindDateTime, SQLType: "datetime"})
}

// Order returns a row of Orders.
func Order(id int) image.Row {
	return image.Row{
		int64(id), image.Decimal(strconv.Itoa(id%1000) + ".50"), int64(id % 5000), "SUCCESS",
		"leave the parcel with the neighbour at number " + strconv.Itoa(id%300), image.DateTime("2025-03-01 10:00:00"),
	}
}

// OrderRange returns count orders, from the id first.
func OrderRange(first, count int) []image.Row {
	rows := make([]image.Row, count)
	for i := range rows {
		rows[i] = Order(first + i)
	}
	return rows
}

// Work makes the n-th request ready, outside the timing, and returns what sends it.
type Work func(n int) (send func() error)

// Compare has the clients send a round of requests each way in turn, so that
// the machine's load weighs on both alike. It reports rows a second, and the
// plugin's rate over the baseline's.
func Compare(b *testing.B, clients, requests, rowsPerRequest int, plugin, baseline Work) {
	b.Helper()
	var spent [2]time.Duration
	rounds := 0
	round := func() {
		for side, work := range []Work{plugin, baseline} {
			sends := make([]func() error, requests)
			for i := range sends {
				sends[i] = work(rounds*requests + i)
			}
			var group errgroup.Group
			var taken atomic.Int64
			start := time.Now()
			for range clients {
				group.Go(func() (err error) {
					for i := taken.Add(1); i <= int64(requests) && err == nil; i = taken.Add(1) {
						err = sends[i-1]()
					}
					return err
				})
			}
			Must(b, group.Wait())
			spent[side] += time.Since(start)
		}
		rounds++
	}
	round() // opens the connections and creates the targets
	spent = [2]time.Duration{}
	for b.Loop() {
		round()
	}
	rows := float64((rounds - 1) * requests * rowsPerRequest)
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(rows/spent[0].Seconds(), "rows/s")
	b.ReportMetric(rows/spent[1].Seconds(), "baseline-rows/s")
	b.ReportMetric(spent[1].Seconds()/spent[0].Seconds(), "ratio")
}
