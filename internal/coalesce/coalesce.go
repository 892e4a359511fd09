// Package coalesce lets concurrent callers share one request, as a group commit
// does. A lone caller never waits for company: requests gather only while
// earlier ones are in flight.
package coalesce

import (
	"context"
	"sync"
)

// Call is one caller's part of a shared request.
type Call[In, Out any] struct {
	In In
	// Out and Err are set by the flush function, for this caller alone.
	Out Out
	Err error

	ctx  context.Context
	done chan struct{}
}

// Group gathers calls. Set its fields before the first Do.
type Group[In, Out any] struct {
	// Flush serves the calls, and must not panic. Its context ends once every
	// one of their callers has given up.
	Flush func(context.Context, []*Call[In, Out])
	// Parallel is the most flushes in flight. Zero means one.
	Parallel int
	// Weight and MaxWeight, if set, bound a flush. A heavier call goes alone.
	Weight    func(In) int
	MaxWeight int

	mu      sync.Mutex
	running int
	waiting []*Call[In, Out]
}

// Do has in served by a flush that starts after Do is called. If ctx ends first
// Do returns its error, and the request may or may not take effect.
func (g *Group[In, Out]) Do(ctx context.Context, in In) (Out, error) {
	call := &Call[In, Out]{In: in, ctx: ctx}
	g.mu.Lock()
	if g.running < max(g.Parallel, 1) {
		g.running++
		g.mu.Unlock()
		defer g.handOver()
		g.Flush(ctx, []*Call[In, Out]{call})
		return call.Out, call.Err
	}
	call.done = make(chan struct{})
	g.waiting = append(g.waiting, call)
	g.mu.Unlock()
	select {
	case <-call.done:
		return call.Out, call.Err
	case <-ctx.Done():
		var none Out
		return none, ctx.Err()
	}
}

// handOver passes a lone caller's slot to those who queued behind it.
func (g *Group[In, Out]) handOver() {
	calls := g.take()
	if calls == nil {
		return
	}
	go func() {
		for ; calls != nil; calls = g.take() {
			g.flushShared(calls)
		}
	}()
}

// take returns the next calls to flush, or frees the slot and returns nil.
func (g *Group[In, Out]) take() []*Call[In, Out] {
	g.mu.Lock()
	defer g.mu.Unlock()
	var calls []*Call[In, Out]
	for weight := 0; len(g.waiting) > 0; g.waiting[0], g.waiting = nil, g.waiting[1:] {
		call := g.waiting[0]
		if call.ctx.Err() != nil {
			continue
		}
		if g.Weight != nil {
			if weight += g.Weight(call.In); weight > g.MaxWeight && calls != nil {
				break
			}
		}
		calls = append(calls, call)
	}
	if calls == nil {
		g.running--
	}
	return calls
}

func (g *Group[In, Out]) flushShared(calls []*Call[In, Out]) {
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	go func() {
		defer cancel()
		for _, call := range calls {
			select {
			case <-call.ctx.Done():
			case <-ctx.Done():
				return
			}
		}
	}()
	g.Flush(ctx, calls)
	for _, call := range calls {
		close(call.done)
	}
}
