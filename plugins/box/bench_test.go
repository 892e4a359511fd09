package box_test

import (
	"context"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/tarantool/go-tarantool/v3"

	"github.com/lockstep-sql/lockstep/image"
	"github.com/lockstep-sql/lockstep/internal/testserver"
)

// compare alternates two calls, so that both meet the same load, and reports
// their median times and the ratio. On a busy machine, the ratio of the 10th
// percentiles is the steadier one.
func compare(b *testing.B, name string, ours, byHand func() error) {
	b.Run(name, func(b *testing.B) {
		var times [2][]time.Duration
		calls := [2]func() error{ours, byHand}
		for turn := 0; b.Loop(); turn++ {
			for _, side := range [2]int{turn % 2, 1 - turn%2} {
				start := time.Now()
				check(b, calls[side]())
				times[side] = append(times[side], time.Since(start))
			}
		}
		percentile := func(side, p int) float64 {
			slices.Sort(times[side])
			return float64(times[side][len(times[side])*p/100]) / float64(time.Microsecond)
		}
		b.ReportMetric(0, "ns/op")
		b.ReportMetric(percentile(0, 50), "box-µs")
		b.ReportMetric(percentile(1, 50), "by-hand-µs")
		b.ReportMetric(percentile(0, 50)/percentile(1, 50), "ratio")
		b.ReportMetric(percentile(0, 10)/percentile(1, 10), "ratio-p10")
	})
}

func dial(b *testing.B) *tarantool.Connection {
	conn := must(tarantool.Connect(b.Context(), tarantool.NetDialer{Address: shard0.address},
		tarantool.Opts{Timeout: time.Minute, SkipSchema: true}))
	b.Cleanup(func() { _ = conn.Close() })
	return conn
}

func spaceID(name string) int {
	var id []int
	if err := shard0.admin.Do(tarantool.NewEvalRequest("return box.space[...].id").Args([]any{name})).GetTyped(&id); err != nil {
		panic(err)
	}
	return id[0]
}

// BenchmarkRecords sets the typed records beside direct calls that use numeric
// ids, typed decoding, pipelining and released futures.
func BenchmarkRecords(b *testing.B) {
	ctx := context.Background()
	space, name := accounts(b, oneShard(b), shard0)
	keys := make([]any, 100)
	for i := range keys {
		keys[i] = 1000 + i
		must(space.Insert(ctx, account{ID: uint64(1000 + i), Email: fmt.Sprintf("user%d@example.com", i), Balance: 12345}))
	}
	conn, id := dial(b), spaceID(name)
	read := func(future tarantool.Future) error {
		defer future.Release()
		var found []account
		return future.GetTyped(&found)
	}
	byID := tarantool.NewSelectRequest(id).Index(0).Limit(1)
	update := tarantool.NewUpdateRequest(id).Index(0).Key(tarantool.IntKey{I: 1000})
	record := must(space.Get(ctx, 1000))

	compare(b, "Get", func() error { return errorOf(space.Get(ctx, 1000)) },
		func() error { return read(conn.Do(byID.Key(tarantool.IntKey{I: 1000}))) })
	compare(b, "Select100Keys", func() error { return errorOf(space.Select(ctx, keys...)) }, func() error {
		futures := make([]tarantool.Future, len(keys))
		for i, key := range keys {
			futures[i] = conn.Do(byID.Key(tarantool.IntKey{I: key.(int)}))
		}
		for _, future := range futures {
			check(b, read(future))
		}
		return nil
	})
	compare(b, "Select100Rows", func() error { return errorOf(space.By("city_age").Limit(100).Select(ctx, "Oslo")) },
		func() error { return read(conn.Do(byID.Index(2).Limit(100).Key(tarantool.StringKey{S: "Oslo"}))) })
	compare(b, "Update", func() error { return record.Inc("flags").Set("nick", "n").Update(ctx) },
		func() error {
			return read(conn.Do(update.Operations(tarantool.NewOperations().Add(5, 1).Assign(6, "n"))))
		})
	compare(b, "UpdateInt64", func() error { return record.Inc("balance").Update(ctx) },
		func() error { return read(conn.Do(update.Operations(tarantool.NewOperations().Add(4, 1)))) })
	shard0.eval(b, `function checked(id, key) return box.atomic(function()
		local tuple = box.space[id]:update(key, {{'+', 4, 0}}) assert(tuple[4] <= 255) return tuple end) end`)
	compare(b, "UpdateUint8BesideCheck", func() error { return record.Add("age", 0).Update(ctx) },
		func() error { return read(conn.Do(tarantool.NewCallRequest("checked").Args([]any{id, 1000}))) })
	compare(b, "UpdateUint8", func() error { return record.Add("age", 0).Update(ctx) },
		func() error { return read(conn.Do(update.Operations(tarantool.NewOperations().Add(3, 0)))) })
	shard0.eval(b, `function twice(id, key) return box.atomic(function()
		box.space[id]:update(key, {{'+', 6, 1}}) return box.space[id]:update(key, {{'^', 6, 4}}) end) end`)
	compare(b, "UpdateFieldTwice", func() error { return record.Inc("flags").Xor("flags", 4).Update(ctx) },
		func() error { return read(conn.Do(tarantool.NewCallRequest("twice").Args([]any{id, 1000}))) })
}

// BenchmarkSync sets the plugin beside a function that replaces tuples in one
// transaction, and keeps no versions.
func BenchmarkSync(b *testing.B) {
	plugin, conn := newPlugin(b, oneShard(b)), dial(b)
	shard0.eval(b, `function replace_all(name, rows) local space = box.space[name]
		box.atomic(function() for _, row in ipairs(rows) do space:replace(row) end end) end`)
	for _, size := range []int{1, 100, 10_000} {
		table, rows := newTable(testserver.Name(), "email:text", "city:text", "balance:int"), make([]image.Row, size)
		for i := range rows {
			rows[i] = row(i, fmt.Sprintf("user%d@example.com", i), "Oslo", 12345)
		}
		changes := puts(table, rows...)
		check(b, plugin.Sync(b.Context(), changes))
		compare(b, fmt.Sprint(size, "Rows"), func() error { return plugin.Sync(context.Background(), changes) },
			func() error {
				return errorOf(conn.Do(tarantool.NewCallRequest("replace_all").Args([]any{table.Name, rows})).Get())
			})
	}
}
