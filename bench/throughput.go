package main

import (
	"context"
	"fmt"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
)

const manyClients = 32

// throughput has many clients send jobs at once, for each variant in turn.
var throughput = &method{rateSection, func(ctx context.Context, t *trial) (measures []measure, err error) {
	err = t.withClients(ctx, t.variants, t.route(), func(clients []*client) error {
		measures, err = t.floodInTurns(ctx, clients)
		return err
	})
	return measures, err
}}

func (t *trial) floodInTurns(ctx context.Context, clients []*client) (measures []measure, err error) {
	if err := t.warmUp(ctx, clients...); err != nil {
		return nil, err
	}
	length := t.budget() / time.Duration((t.turns+1)*len(clients))
	rates, trips := make([][]float64, len(clients)), make([][]float64, len(clients))
	for turn := range t.turns + 1 {
		for offset := range clients {
			i := (turn + offset) % len(clients)
			rate, tripsPerJob, err := t.flood(ctx, clients[i], length)
			if err != nil {
				return nil, fmt.Errorf("%s: %w", clients[i].name, err)
			}
			if turn > 0 { // the first fills the pool
				rates[i], trips[i] = append(rates[i], rate), append(trips[i], tripsPerJob)
			}
		}
	}
	for i, c := range clients {
		measures = append(measures, measure{variant: c.name, rate: median(rates[i]), roundTrips: median(trips[i]), samples: t.turns})
	}
	return measures, nil
}

// flood keeps every client busy for a while, and waits for the jobs under way.
func (t *trial) flood(ctx context.Context, c *client, length time.Duration) (rate, tripsPerJob float64, err error) {
	var done atomic.Int64
	group, ctx := errgroup.WithContext(ctx)
	trips, start := c.roundTrips(), time.Now()
	for range manyClients {
		group.Go(func() error {
			for {
				if err := c.send(t.jobs.next()); err != nil {
					return err
				}
				done.Add(1)
				if ctx.Err() != nil || time.Since(start) >= length {
					return ctx.Err()
				}
			}
		})
	}
	err = group.Wait()
	jobs := float64(done.Load())
	return jobs / time.Since(start).Seconds(), float64(c.roundTrips()-trips) / jobs, err
}

// roundTrips is zero on loopback, where nothing counts them.
func (c *client) roundTrips() int {
	if c.proxy == nil {
		return 0
	}
	return c.proxy.RoundTrips()
}
