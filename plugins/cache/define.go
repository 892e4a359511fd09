package cache

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"hash/maphash"
	"net/url"
	"reflect"
	"time"

	"github.com/maypok86/otter/v2/stats"
)

// reloadWindow is how long past its expiry a value may be served during a reload.
const reloadWindow = time.Hour

// Spec describes a piece. A is a struct whose fields are its arguments:
// integers, bools, strings and arrays of bytes. An argument is named by its
// `cache` tag or else its field, in upper case.
type Spec[A comparable, V any] struct {
	// Prefix leads the piece's keys, and is unique in the cache.
	Prefix string
	// Sector is DefaultSector if empty.
	Sector string
	// Load computes a value from its arguments and DependsOn alone. It must read
	// the primary, and not within a transaction that began before the call. Its
	// context has none of a caller's values, because callers share a load.
	Load func(context.Context, A) (V, error)
	// DependsOn lists what Load reads.
	DependsOn []Dependency
	// Reload serves an expired value, for up to an hour, while one background
	// load replaces it. An erased value is never served.
	Reload bool
	// Preload has Define load the value of a piece without arguments.
	Preload bool
	// AfterLoad is called in order after each successful Load, before the
	// value is stored or returned.
	AfterLoad []func(context.Context, A, V)
	// Codec encodes values for a Store. It is JSON by default.
	Codec Codec[V]
}

// Define adds a piece to the cache, after checking its dependencies against the
// database's tables.
func Define[A comparable, V any](ctx context.Context, c *Cache, spec Spec[A, V]) (*Piece[A, V], error) {
	p, err := newPiece(ctx, c, spec)
	if err == nil && spec.Preload {
		var none A
		_, err = p.Get(ctx, none)
	}
	if err == nil {
		err = c.add(spec.Prefix, p)
	}
	if err != nil {
		return nil, fmt.Errorf("cache: piece %s: %w", spec.Prefix, err)
	}
	return p, nil
}

func (c *Cache) add(prefix string, piece interface{ Stats() Stats }) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.pieces[prefix] != nil {
		return errors.New("another piece has this prefix")
	}
	c.pieces[prefix] = piece
	return nil
}

func newPiece[A comparable, V any](ctx context.Context, c *Cache, spec Spec[A, V]) (_ *Piece[A, V], err error) {
	p := &Piece[A, V]{spec: spec, cache: c, counter: stats.NewCounter()}
	if p.arguments, err = argumentsOf(reflect.TypeFor[A]()); err != nil {
		return nil, err
	}
	switch {
	case !validName.MatchString(spec.Prefix):
		return nil, errors.New("a prefix must be letters, digits, _, . and -")
	case spec.Load == nil:
		return nil, errors.New("it has no Load")
	case spec.Preload && len(p.arguments) > 0:
		return nil, errors.New("only a piece without arguments can be preloaded")
	}
	if p.sector, err = c.Sector(cmp.Or(spec.Sector, DefaultSector)); err != nil {
		return nil, err
	}
	var watches []string
	for _, declared := range spec.DependsOn {
		d, err := c.resolve(ctx, declared, p.arguments)
		if err != nil {
			return nil, err
		}
		p.dependencies, watches = append(p.dependencies, d), append(watches, d.text)
	}
	if err := p.makeShelf(watches); err != nil {
		return nil, err
	}
	// Every load tells writers of the watches too, so a store that is down is no error here.
	_, err = p.shelf.Stamp(ctx, []string{p.sector.tag("piece", spec.Prefix)})
	p.failed(ctx, err)
	return p, nil
}

func (p *Piece[A, V]) makeShelf(watches []string) error {
	expiry, lifetime := p.sector.expiry, p.sector.expiry
	if p.spec.Reload {
		lifetime += reloadWindow
	}
	if p.sector.memory != nil {
		p.shelf = &memoryShelf[A, V]{
			memory: *p.sector.memory, seed: maphash.MakeSeed(), watches: watches, expiry: expiry, lifetime: lifetime,
		}
		return nil
	}
	codec, shape := p.spec.Codec, shapeOf(reflect.TypeFor[V]())
	if codec == nil {
		if shape.loss != "" {
			return fmt.Errorf("JSON would not keep %s; change the type, or give a Codec", shape.loss)
		}
		codec = jsonCodec[V]{}
	}
	definition := fmt.Sprintf("%q %T %s", watches, codec, &shape.text)
	for _, d := range p.dependencies {
		definition += list(d.arguments, func(a argument) string { return a.name })
	}
	schema := url.PathEscape(p.cache.source.Schema)
	p.shelf = &storeShelf[A, V]{
		store: p.sector.store, codec: codec, watches: watches,
		key:       func(args A) string { return schema + "/" + p.Key(args) },
		signature: []byte(tagOf("piece", p.sector.name, definition) + " "),
		expiry:    expiry, lifetime: lifetime, loadTimeout: p.cache.plugin.config.LoadTimeout,
	}
	return nil
}
