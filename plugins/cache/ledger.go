package cache

import (
	"context"
	"runtime"
	"slices"
	"strconv"
	stdsync "sync"
	"sync/atomic"
	"time"
	"weak"
)

// ledger keeps the tokens, holds and watches of the sectors in memory.
type ledger struct {
	// erasures rises after tokens are discarded. While it stands still, a value
	// that was found good is still good.
	erasures atomic.Uint64
	horizon  horizon

	mu stdsync.Mutex
	// tokens is weak, so a token goes with the last value or load that has it.
	tokens  map[string]weak.Pointer[token]
	serial  uint64
	holds   map[string]hold
	watches []string
	closed  bool
}

type token struct {
	discarded atomic.Bool
	serial    uint64
}

type hold struct {
	tags  []string // sorted
	until time.Time
}

func newLedger() *ledger {
	return &ledger{tokens: map[string]weak.Pointer[token]{}, holds: map[string]hold{}}
}

// Mark is Marker's.
func (l *ledger) Mark(_ context.Context, tags []string, holder string, duration time.Duration) ([]string, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, tag := range tags {
		l.discard(tag)
	}
	if duration == 0 {
		delete(l.holds, holder)
	} else if len(tags) > 0 {
		l.dropLapsedHolds()
		held := slices.Concat(l.holds[holder].tags, tags)
		slices.Sort(held)
		l.holds[holder] = hold{tags: held, until: time.Now().Add(duration)}
	}
	return slices.Clip(l.watches), nil
}

func (l *ledger) stamp(watches, tags []string) stamp {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, w := range watches {
		if !slices.Contains(l.watches, w) {
			l.watches = append(l.watches, w)
		}
	}
	l.dropLapsedHolds()
	s := stamp{tags: tags, held: l.closed, tokens: make([]*token, len(tags))}
	var id []byte
	for i, tag := range tags {
		s.tokens[i] = l.tokenOf(tag)
		id = append(strconv.AppendUint(id, s.tokens[i].serial, 36), ' ')
		for _, h := range l.holds {
			_, held := slices.BinarySearch(h.tags, tag)
			s.held = s.held || held
		}
	}
	s.id = string(id)
	return s
}

// close erases everything and holds it for ever.
func (l *ledger) close() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.closed = true
	for tag := range l.tokens {
		l.discard(tag)
	}
}

func (l *ledger) discard(tag string) {
	if t := l.tokens[tag].Value(); t != nil {
		t.discarded.Store(true)
		delete(l.tokens, tag)
		l.erasures.Add(1)
	}
}

func (l *ledger) dropLapsedHolds() {
	for holder, h := range l.holds {
		if time.Until(h.until) < 0 {
			delete(l.holds, holder)
		}
	}
}

func (l *ledger) tokenOf(tag string) *token {
	t := l.tokens[tag].Value()
	if t == nil {
		l.serial++
		t = &token{serial: l.serial}
		l.tokens[tag] = weak.Make(t)
		runtime.AddCleanup(t, l.forget, tag)
	}
	return t
}

func (l *ledger) forget(tag string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.tokens[tag].Value() == nil {
		delete(l.tokens, tag)
	}
}

func anyDiscarded(tokens []*token) bool {
	return slices.ContainsFunc(tokens, func(t *token) bool { return t.discarded.Load() })
}
