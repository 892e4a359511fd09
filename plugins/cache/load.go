package cache

import (
	"context"
	"errors"
	"strconv"
	"time"

	"github.com/lockstep-sql/lockstep/sync"
)

// maxLoads is how often one Get loads while writes keep overtaking it. A commit
// erases twice, so three loads are sure to get past one.
const maxLoads = 3

// warnInterval is the least time between a piece's warnings, in seconds.
const warnInterval = 60

// flight is the result of a load, for all who shared it.
type flight[V any] struct {
	number uint64
	value  V
	err    error
	// overtaken means that the value was erased while it was being loaded.
	overtaken bool
}

// fetch serves a miss. A reader joins a load in flight only if it sees the same
// stamp, which proves that no commit has come between the two.
func (p *Piece[A, V]) fetch(ctx context.Context, args A, lookupErr error) (none V, _ error) {
	key := p.Key(args)
	arrived := p.flown.Load()
	for loads := 0; ; {
		if p.cache.plugin.life.Err() != nil {
			return none, ErrClosed
		}
		st := p.stamp(ctx, key, args, lookupErr)
		if err := ctx.Err(); err != nil {
			return none, err
		}
		var f flight[V]
		select {
		case result := <-p.flights.DoChan(key+st.id+strconv.FormatBool(st.held), func() (any, error) { return p.fly(args, st), nil }):
			f = result.Val.(flight[V])
		case <-ctx.Done():
			return none, ctx.Err()
		}
		if st.held && f.number <= arrived {
			continue // under a hold the stamp proves nothing, so only a later load will do
		}
		if loads++; !f.overtaken || loads == maxLoads {
			return f.value, f.err
		}
	}
}

// stamp treats tags that it cannot read as held: the value is loaded and not kept.
func (p *Piece[A, V]) stamp(ctx context.Context, key string, args A, lookupErr error) stamp {
	var undecodable *codecError
	if p.failed(ctx, lookupErr) && !errors.As(lookupErr, &undecodable) {
		return stamp{held: true}
	}
	tags, err := p.tags(ctx, key, args)
	if errors.Is(err, errUnmatchable) || p.failed(ctx, err) {
		return stamp{held: true}
	}
	st, err := p.shelf.Stamp(ctx, tags)
	if p.failed(ctx, err) {
		return stamp{held: true}
	}
	return st
}

// fly runs apart from its callers, so that one who gives up fails no other.
func (p *Piece[A, V]) fly(args A, st stamp) flight[V] {
	f := flight[V]{number: p.flown.Add(1)}
	ctx, cancel := context.WithTimeout(p.cache.plugin.life, p.cache.plugin.config.LoadTimeout)
	defer cancel()
	if !st.held {
		// A flight may have landed since the caller missed.
		if value, found, _ := p.shelf.Get(ctx, args); found == hit {
			f.value = value
			return f
		}
	}
	f.value, f.err = p.load(ctx, args)
	if st.tags == nil || ctx.Err() != nil {
		return f
	}
	if f.err == nil && !st.held {
		if stored, err := p.shelf.Put(ctx, args, f.value, st); !p.failed(ctx, err) {
			f.overtaken = !stored
			return f
		}
	}
	now, err := p.shelf.Stamp(ctx, st.tags)
	f.overtaken = !p.failed(ctx, err) && now.id != st.id
	return f
}

func (p *Piece[A, V]) load(ctx context.Context, args A) (value V, err error) {
	began := time.Now()
	err = sync.Guard(func() (err error) {
		if value, err = p.spec.Load(ctx, args); err != nil {
			return err
		}
		for _, hook := range p.spec.AfterLoad {
			hook(ctx, args, value)
		}
		return nil
	})
	if err != nil {
		p.counter.RecordLoadFailure(time.Since(began))
	} else {
		p.counter.RecordLoadSuccess(time.Since(began))
	}
	return value, err
}

// reload replaces an expired value in the background, unless that is under way.
func (p *Piece[A, V]) reload(args A) {
	if _, running := p.reloading.LoadOrStore(args, nil); running {
		return
	}
	go func() {
		defer p.reloading.Delete(args)
		_, _ = p.fetch(p.cache.plugin.life, args, nil) // Stats counts a failure, and the next Get tries again
	}()
}

// failed reports whether a store's call failed, and records it unless the caller gave up.
func (p *Piece[A, V]) failed(ctx context.Context, err error) bool {
	if err == nil || ctx.Err() != nil {
		return err != nil
	}
	p.storeErrors.Add(1)
	if now, last := time.Now().Unix(), p.warned.Load(); now-last >= warnInterval && p.warned.CompareAndSwap(last, now) {
		p.cache.source.Logger.WarnContext(ctx, "lockstep: the cache is loading without its store", "piece", p.spec.Prefix, "error", err)
	}
	return true
}
