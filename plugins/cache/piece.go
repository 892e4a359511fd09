package cache

import (
	"context"
	"log/slog"
	"reflect"
	stdsync "sync"
	"sync/atomic"
	"time"

	"github.com/maypok86/otter/v2/stats"
	"golang.org/x/sync/singleflight"
)

// Piece is a cached function from A to V. It is safe for concurrent use.
type Piece[A comparable, V any] struct {
	spec         Spec[A, V]
	cache        *Cache
	sector       *Sector
	arguments    []argument
	dependencies []dependency
	shelf        shelf[A, V]

	flights singleflight.Group
	// flown numbers the flights in the order in which they begin.
	flown atomic.Uint64
	// reloading holds the arguments whose background load is running.
	reloading stdsync.Map

	counter                  *stats.Counter
	expiredHits, storeErrors atomic.Uint64
	// warned is when a store's failure was last logged, in Unix seconds.
	warned atomic.Int64
}

// Key returns the key of the value for args, such as "USER://USERID=7;KIND=a;".
// Values are escaped as in a URL's query.
func (p *Piece[A, V]) Key(args A) string {
	return keyOf(p.spec.Prefix, p.arguments, reflect.ValueOf(args))
}

// Get returns the value for args, loading it if need be. Concurrent misses share
// one load, and its error is returned as it is and not cached. If the store
// fails, Get loads without it. Callers share a value and must not modify it.
func (p *Piece[A, V]) Get(ctx context.Context, args A) (V, error) {
	value, found, err := p.shelf.Get(ctx, args)
	if found == hit && !p.cache.plugin.config.AccessLog {
		p.counter.RecordHits(1)
		return value, nil
	}
	began := time.Now()
	switch found {
	case miss:
		p.counter.RecordMisses(1)
		value, err = p.fetch(ctx, args, err)
	case expiredHit:
		p.expiredHits.Add(1)
		p.reload(args)
		fallthrough
	case hit:
		p.counter.RecordHits(1)
	}
	if p.cache.plugin.config.AccessLog {
		p.cache.source.Logger.LogAttrs(ctx, slog.LevelInfo, "lockstep: cache access",
			slog.String("sector", p.sector.name), slog.String("key", p.Key(args)), slog.String("outcome", found.String()),
			slog.Duration("waited", time.Since(began)), slog.Bool("failed", err != nil))
	}
	return value, err
}

// Erase erases the value for args, and what a load in flight would store. Call
// it after the change that calls for it has taken effect.
func (p *Piece[A, V]) Erase(ctx context.Context, args A) error {
	return p.sector.eraseTag(ctx, p.sector.tag("key", p.Key(args)))
}

// EraseAll is Erase for all arguments.
func (p *Piece[A, V]) EraseAll(ctx context.Context) error {
	return p.sector.eraseTag(ctx, p.sector.tag("piece", p.spec.Prefix))
}

// tags returns everything whose change erases the value for args.
func (p *Piece[A, V]) tags(ctx context.Context, key string, args A) (tags []string, err error) {
	tags = []string{p.sector.tag("sector", p.sector.name), p.sector.tag("piece", p.spec.Prefix), p.sector.tag("key", key)}
	for _, d := range p.dependencies {
		if tags, err = d.appendTags(ctx, tags, p.cache.weights, reflect.ValueOf(args)); err != nil {
			return nil, err
		}
	}
	return tags, nil
}
