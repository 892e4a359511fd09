package main

import (
	"context"
	"fmt"
	"runtime"
	"runtime/metrics"
	"time"
)

// scaling times a few very large transactions, and watches the heap meanwhile.
func scaling(rounds int) *method {
	return &method{scaleSection, func(ctx context.Context, t *trial) (measures []measure, err error) {
		err = t.withClients(ctx, t.variants, direct, func(clients []*client) error {
			times, peaks := make([][]time.Duration, len(clients)), make([][]uint64, len(clients))
			var rows int64
			for round := range rounds {
				for offset := range clients {
					i := (round + offset) % len(clients)
					c, j := clients[i], t.jobs.next()
					if err := t.settle(ctx, &j.statements[0]); err != nil {
						return err
					}
					stop := watchHeap()
					start := time.Now()
					err := t.recordAllocations(func() error { return c.send(j) })
					times[i], peaks[i], rows = append(times[i], time.Since(start)), append(peaks[i], stop()), j.captured()
					if err == nil {
						err = t.verify(ctx, j)
					}
					if err != nil {
						return fmt.Errorf("%s: %w", c.name, err)
					}
				}
			}
			for i, c := range clients {
				measures = append(measures, measure{variant: c.name, samples: rounds, time: median(times[i]), peakHeap: median(peaks[i]), rows: rows})
			}
			return nil
		})
		return measures, err
	}}
}

// settle reads the statement's rows into the buffer pool, and gives InnoDB a while
// to purge old versions, so that no variant pays for its place in the order.
func (t *trial) settle(ctx context.Context, s *statement) error {
	if _, err := t.db.ExecContext(ctx, "SELECT MAX(stamp) FROM "+s.table.name+" WHERE "+s.where.text, s.where.args...); err != nil {
		return err
	}
	for start := time.Now(); time.Since(start) < 2*t.duration; time.Sleep(50 * time.Millisecond) {
		var backlog int
		err := t.db.QueryRowContext(ctx, "SELECT `COUNT` FROM information_schema.INNODB_METRICS WHERE NAME = 'trx_rseg_history_len'").Scan(&backlog)
		if err != nil || backlog == 0 {
			return err
		}
	}
	return nil
}

// watchHeap samples the heap, garbage included. stop returns its greatest growth.
func watchHeap() (stop func() uint64) {
	sample := []metrics.Sample{{Name: "/memory/classes/heap/objects:bytes"}}
	read := func() uint64 {
		metrics.Read(sample)
		return sample[0].Value.Uint64()
	}
	runtime.GC()
	floor := read()
	stopped, growth := make(chan struct{}), make(chan uint64)
	go func() {
		ticker := time.NewTicker(5 * time.Millisecond)
		defer ticker.Stop()
		for peak := floor; ; {
			select {
			case <-ticker.C:
				peak = max(peak, read())
			case <-stopped:
				growth <- max(peak, read()) - floor
				return
			}
		}
	}()
	return func() uint64 {
		close(stopped)
		return <-growth
	}
}
