package main

import (
	"context"
	"fmt"
	"time"
)

// backfills returns the sink's own bulk API and lockstep.
func backfills(open openStore) []variant {
	return []variant{byHand("bulk API", false, open, mirrored), intoStore(open, mirrored)}
}

// copying fills an empty store with each variant in turn.
var copying = &method{rateSection, func(ctx context.Context, t *trial) ([]measure, error) {
	rows, rounds := t.content(), min(t.turns, 3) // a copy is slow
	var names []string
	rates := map[string][]float64{}
	for round := range rounds + 1 {
		if err := t.withClients(ctx, t.variants, direct, func(clients []*client) error {
			for offset := range clients {
				c := clients[(round+offset)%len(clients)]
				took, err := t.fill(ctx, c, rows)
				if err != nil {
					return err
				} else if round == 0 { // it warms the servers up
					names = append(names, c.name)
				} else {
					rates[c.name] = append(rates[c.name], float64(len(rows))/took.Seconds())
				}
			}
			return nil
		}); err != nil {
			return nil, err
		}
	}
	var measures []measure
	for _, name := range names {
		measures = append(measures, measure{variant: name, rate: median(rates[name]), samples: rounds})
	}
	return measures, nil
}}

// content returns the rows that the case's table was loaded with.
func (t *trial) content() (rows [][]any) {
	for _, n := range sequence(1, t.size(t.tables[0])) {
		rows = append(rows, t.tables[0].row(n, 0))
	}
	return rows
}

// fill copies the table to the client's store, and returns the time until a query can find it all.
func (t *trial) fill(ctx context.Context, c *client, rows [][]any) (took time.Duration, err error) {
	load, err := c.copier(rows)
	if err == nil {
		start := time.Now()
		err = load(ctx)
		took = time.Since(start)
	}
	if err == nil {
		err = expectDocuments(ctx, c.store, 0, int64(len(rows)))
	}
	if err != nil {
		return 0, fmt.Errorf("%s: %w", c.name, err)
	}
	return took, nil
}
