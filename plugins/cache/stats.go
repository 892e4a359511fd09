package cache

import "time"

// Stats counts what a piece has done in this process.
type Stats struct {
	// Hits includes ExpiredHits, the values that were served during a reload.
	Hits, ExpiredHits, Misses uint64
	// Loads includes LoadErrors.
	Loads, LoadErrors uint64
	LoadTime          time.Duration
	// StoreErrors counts the times that Get had to do without the store.
	StoreErrors uint64
}

// Stats may be called at any time.
func (p *Piece[A, V]) Stats() Stats {
	counts := p.counter.Snapshot()
	return Stats{
		Hits: counts.Hits, ExpiredHits: p.expiredHits.Load(), Misses: counts.Misses,
		Loads: counts.Loads(), LoadErrors: counts.LoadFailures, LoadTime: counts.TotalLoadTime,
		StoreErrors: p.storeErrors.Load(),
	}
}
