package main

import (
	"context"
	"fmt"
	"net/http"
	"time"
)

const (
	// rowsPerSearch makes 1,000 searches at the default size.
	rowsPerSearch = 1000
	// One miss in watchEvery is searched for until it is found.
	watchEvery = 10
	// patience is how long a row may take before the case fails.
	patience = time.Minute
)

// searcher searches for what one client commits.
type searcher struct {
	*client
	times, lags []time.Duration
	misses      int
	watched     []committed
}

type committed struct {
	stamp int64
	at    time.Time
}

// searching commits a row and searches for it at once, for each variant in turn.
var searching = &method{searchSection, func(ctx context.Context, t *trial) (measures []measure, err error) {
	err = t.withClients(ctx, t.variants, direct, func(clients []*client) error {
		if err := t.warmUp(ctx, clients...); err != nil {
			return err
		}
		searchers := make([]searcher, len(clients))
		for i, c := range clients {
			searchers[i].client = c
		}
		searches := t.rows / rowsPerSearch
		for round := 0; round < searches || anyWatched(searchers); round++ {
			for i := range searchers {
				s := &searchers[i]
				if round >= searches {
					time.Sleep(10 * time.Millisecond)
				} else if err := s.commitAndSearch(ctx, t.jobs.next()); err != nil {
					return fmt.Errorf("%s: %w", s.name, err)
				}
				if err := s.searchAgain(ctx); err != nil {
					return fmt.Errorf("%s: %w", s.name, err)
				}
			}
		}
		for _, s := range searchers {
			m := measure{variant: s.name, samples: searches, time: median(s.times), misses: s.misses}
			if s.misses > 0 {
				m.lag = median(s.lags)
			}
			measures = append(measures, m)
		}
		return nil
	})
	return measures, err
}}

func anyWatched(searchers []searcher) bool {
	for _, s := range searchers {
		if len(s.watched) > 0 {
			return true
		}
	}
	return false
}

func (s *searcher) commitAndSearch(ctx context.Context, j *job) error {
	start := time.Now()
	if err := s.send(j); err != nil {
		return err
	}
	row := committed{j.stamp, time.Now()}
	s.times = append(s.times, row.at.Sub(start))
	if found, err := s.finds(ctx, row); found || err != nil {
		return err
	}
	if s.misses%watchEvery == 0 {
		s.watched = append(s.watched, row)
	}
	s.misses++
	return nil
}

// searchAgain notes the lag of the watched rows that have arrived.
func (s *searcher) searchAgain(ctx context.Context) error {
	for ; len(s.watched) > 0; s.watched = s.watched[1:] {
		lag := time.Since(s.watched[0].at)
		if lag > patience {
			return fmt.Errorf("a committed row was not found in %s", patience)
		}
		if found, err := s.finds(ctx, s.watched[0]); !found || err != nil {
			return err
		}
		s.lags = append(s.lags, lag)
	}
	return nil
}

func (s *searcher) finds(ctx context.Context, row committed) (bool, error) {
	x := s.store.(*index)
	var reply struct {
		Hits struct{ Hits []any }
	}
	err := x.do(ctx, http.MethodPost, x.name+"/_search", fmt.Appendf(nil, `{"query":{"term":{"stamp":%d}}}`, row.stamp), &reply)
	return len(reply.Hits.Hits) == 1, err
}
