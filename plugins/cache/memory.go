package cache

import (
	"context"
	"hash/maphash"
	"sync/atomic"
	"time"

	"github.com/maypok86/otter/v2"
)

// memory holds one sector's values as they are, of whatever types. Its keys are
// hashes of the arguments, so that a hit builds no text and allocates nothing.
type memory struct {
	ledger  *ledger
	entries *otter.Cache[uint64, any]
}

func newMemory(l *ledger, maxEntries int) *memory {
	return &memory{ledger: l, entries: otter.Must(&otter.Options[uint64, any]{MaximumSize: maxEntries})}
}

func (m *memory) close() {
	m.entries.InvalidateAll()
	m.entries.StopAllGoroutines()
}

// memoryShelf is one piece's part of a memory.
type memoryShelf[A comparable, V any] struct {
	memory
	seed             maphash.Seed
	watches          []string
	expiry, lifetime time.Duration
}

type entry[A comparable, V any] struct {
	shelf *memoryShelf[A, V]
	// checked is the ledger's count of erasures when the tokens were last seen intact.
	checked atomic.Uint64
	loaded  time.Duration // since epoch
	args    A
	value   V
	tokens  []*token
}

func (s *memoryShelf[A, V]) Get(_ context.Context, args A) (value V, _ outcome, _ error) {
	found, _ := s.entries.GetIfPresent(maphash.Comparable(s.seed, args))
	e, ok := found.(*entry[A, V])
	if !ok || e.shelf != s || e.args != args {
		return value, miss, nil
	}
	if erasures := s.ledger.erasures.Load(); e.checked.Load() != erasures {
		if anyDiscarded(e.tokens) {
			return value, miss, nil
		}
		e.checked.Store(erasures)
	}
	if s.ledger.horizon.isBefore(e.loaded + s.expiry) {
		return e.value, hit, nil
	}
	return e.value, outcomeAt(time.Since(epoch)-e.loaded, s.expiry, s.lifetime), nil
}

func (s *memoryShelf[A, V]) Stamp(_ context.Context, tags []string) (stamp, error) {
	return s.ledger.stamp(s.watches, tags), nil
}

func (s *memoryShelf[A, V]) Put(_ context.Context, args A, value V, st stamp) (bool, error) {
	e := &entry[A, V]{shelf: s, loaded: time.Since(epoch), args: args, value: value, tokens: st.tokens}
	e.checked.Store(s.ledger.erasures.Load())
	if anyDiscarded(e.tokens) {
		return false, nil
	}
	s.entries.Set(maphash.Comparable(s.seed, args), e)
	return true, nil
}
