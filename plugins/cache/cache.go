package cache

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strings"
	stdsync "sync"
	"time"

	"github.com/lockstep-sql/lockstep/image"
	"github.com/lockstep-sql/lockstep/sync"
)

// ErrClosed is returned by Get once the database has been closed.
var ErrClosed = errors.New("cache: the database is closed")

// Connector is the part of *driver.Connector that Of needs.
type Connector interface {
	Plugin() sync.Plugin
	Source(context.Context) (sync.Source, error)
}

// Cache is a Plugin that is known to receive a database's changes.
type Cache struct {
	plugin  *Plugin
	source  sync.Source
	weights *weights

	mu stdsync.Mutex
	// tables is the synced tables as of the last look.
	tables []*image.Table
	pieces map[string]interface{ Stats() Stats }
}

func newCache(p *Plugin, source sync.Source) *Cache {
	source.Logger = cmp.Or(source.Logger, slog.Default())
	return &Cache{plugin: p, source: source, weights: newWeights(source.DB), pieces: map[string]interface{ Stats() Stats }{}}
}

// Of returns the cache among a connector's plugins, whether it came from New or
// from the configuration.
func Of(ctx context.Context, connector Connector) (*Cache, error) {
	var found []*Plugin
	for _, member := range sync.Members(connector.Plugin()) {
		if p, ok := member.(*Plugin); ok {
			found = append(found, p)
		}
	}
	if len(found) != 1 {
		return nil, fmt.Errorf("cache: the connector must have one cache plugin, and it has %d", len(found))
	}
	source, err := connector.Source(ctx)
	if err == nil {
		err = found[0].Start(ctx, source)
	}
	if err != nil {
		return nil, fmt.Errorf("cache: %w", err)
	}
	return found[0].cache.Load(), nil
}

// Stats returns each piece's statistics, by prefix.
func (c *Cache) Stats() map[string]Stats {
	c.mu.Lock()
	defer c.mu.Unlock()
	all := make(map[string]Stats, len(c.pieces))
	for prefix, piece := range c.pieces {
		all[prefix] = piece.Stats()
	}
	return all
}

// Sector returns a configured sector.
func (c *Cache) Sector(name string) (*Sector, error) {
	if s := c.plugin.sectors[name]; s != nil {
		return s, nil
	}
	return nil, fmt.Errorf("unknown sector %q; the sectors are [%s]",
		name, strings.Join(slices.Sorted(maps.Keys(c.plugin.sectors)), ", "))
}

// Sector is a group of pieces with one store and one expiry.
type Sector struct {
	plugin *Plugin
	name   string
	expiry time.Duration
	marker Marker
	// Either memory or store is set.
	memory *memory
	store  Store
}

// Erase erases every value of the sector's pieces.
func (s *Sector) Erase(ctx context.Context) error { return s.eraseTag(ctx, s.tag("sector", s.name)) }

func (s *Sector) eraseTag(ctx context.Context, tag string) error {
	if _, err := s.marker.Mark(ctx, []string{tag}, "", 0); err != nil {
		return fmt.Errorf("cache: erase: %w", err)
	}
	return nil
}

// tag includes the schema, since several databases may share a store.
func (s *Sector) tag(kind, name string) string {
	return tagOf(kind, s.plugin.cache.Load().source.Schema, name)
}
