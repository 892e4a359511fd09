package main

import (
	"context"
	"fmt"
	"math/rand/v2"
	"runtime"
	"time"
)

const (
	minRounds = 5
	// verifyEvery is the number of rounds from one look at the table to the next.
	verifyEvery = 64
	// countedJobs is the most jobs whose round trips and allocations are counted.
	countedJobs = 100
)

// latency times one client's jobs, one for each variant in turn.
var latency = &method{latencySection, func(ctx context.Context, t *trial) (measures []measure, err error) {
	if err := t.withClients(ctx, t.variants, t.route(), func(clients []*client) error {
		measures, err = t.timeJobs(ctx, clients)
		return err
	}); err != nil {
		return nil, err
	}
	// Counting is a pass of its own: it stops the world, and the link allocates.
	for i := range measures {
		if err := t.count(ctx, &measures[i]); err != nil {
			return nil, err
		}
	}
	return measures, nil
}}

// timeJob returns the time of one job, and then looks for its effect if asked to.
func (t *trial) timeJob(ctx context.Context, c *client, verify bool) (time.Duration, error) {
	j := t.jobs.next()
	start := time.Now()
	err := c.send(j)
	took := time.Since(start)
	if err == nil && verify {
		err = t.verify(ctx, j)
	}
	if err != nil {
		return 0, fmt.Errorf("%s: %w", c.name, err)
	}
	return took, ctx.Err()
}

// warmUp connects, fills caches and proves that each client's jobs take effect.
func (t *trial) warmUp(ctx context.Context, clients ...*client) error {
	for _, c := range clients {
		for i, start := 0, time.Now(); i == 0 || i < 5 && time.Since(start) < t.duration/20; i++ {
			if _, err := t.timeJob(ctx, c, true); err != nil {
				return err
			}
		}
	}
	return nil
}

func (t *trial) timeJobs(ctx context.Context, clients []*client) ([]measure, error) {
	if err := t.warmUp(ctx, clients...); err != nil {
		return nil, err
	}
	times := make([][]time.Duration, len(clients))
	for round, start := 0, time.Now(); round < minRounds || time.Since(start) < t.budget(); round++ {
		// Shuffled, so that no variant always inherits the same one's leftovers.
		for _, i := range rand.Perm(len(clients)) {
			took, err := t.timeJob(ctx, clients[i], round%verifyEvery == verifyEvery-1)
			if err != nil {
				return nil, err
			}
			times[i] = append(times[i], took)
		}
	}
	measures := make([]measure, len(clients))
	for i, c := range clients {
		measures[i] = measure{variant: c.name, time: median(times[i]), samples: len(times[i])}
	}
	return measures, nil
}

// count adds the median round trips and allocations of a job. Both cover the
// whole process, and so the journal's connection and database/sql.
func (t *trial) count(ctx context.Context, m *measure) error {
	var alone []variant
	for _, v := range t.variants {
		if v.name == m.variant {
			alone = append(alone, v)
		}
	}
	return t.withClients(ctx, alone, counted, func(clients []*client) error {
		c := clients[0]
		if err := t.warmUp(ctx, c); err != nil {
			return err
		}
		if t.trace {
			if err := c.trace(t.jobs.next()); err != nil {
				return err
			}
		}
		var trips []int
		var allocations []uint64
		var before, after runtime.MemStats
		for start := time.Now(); len(trips) < minRounds || len(trips) < countedJobs && time.Since(start) < t.duration/20; {
			j, tripsBefore := t.jobs.next(), c.proxy.RoundTrips()
			runtime.ReadMemStats(&before)
			if err := t.recordAllocations(func() error { return c.send(j) }); err != nil {
				return fmt.Errorf("%s: %w", c.name, err)
			}
			runtime.ReadMemStats(&after)
			trips = append(trips, c.proxy.RoundTrips()-tripsBefore)
			allocations = append(allocations, after.Mallocs-before.Mallocs)
		}
		m.roundTrips, m.allocations = float64(median(trips)), median(allocations)
		return nil
	})
}
