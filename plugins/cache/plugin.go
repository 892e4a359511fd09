package cache

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/lockstep-sql/lockstep/sync"
)

// holdMargin is how long a hold outlasts the time allowed for Sync. It covers
// COMMIT and, if the writer dies, the wait for repair.
const holdMargin = 30 * time.Second

// Plugin erases what captured changes make stale. It serves one database.
type Plugin struct {
	config  Config
	sectors map[string]*Sector
	// erasers has one member for each distinct store.
	erasers []*eraser
	opened  []Store
	local   *ledger
	cache   atomic.Pointer[Cache]

	// life ends with Close.
	life context.Context
	end  context.CancelFunc
}

var (
	_ sync.Plugin         = (*Plugin)(nil)
	_ sync.Starter        = (*Plugin)(nil)
	_ sync.AfterCommitter = (*Plugin)(nil)
	_ sync.Identifier     = (*Plugin)(nil)
	_ sync.Pinger         = (*Plugin)(nil)
	_ io.Closer           = (*Plugin)(nil)
)

// New returns the plugin, without reaching any store.
func New(config Config) (*Plugin, error) {
	if config.LoadTimeout < 0 {
		return nil, errors.New("load_timeout must not be negative")
	}
	if err := config.check(); err != nil {
		return nil, err
	}
	config.LoadTimeout = cmp.Or(config.LoadTimeout, 30*time.Second)
	p := &Plugin{config: config, sectors: map[string]*Sector{}, local: newLedger()}
	p.life, p.end = context.WithCancel(context.Background())
	sectors := map[string]SectorConfig{DefaultSector: {}}
	maps.Copy(sectors, config.Sectors)
	stores := map[string]Store{}
	for _, name := range slices.Sorted(maps.Keys(sectors)) {
		if err := p.addSector(name, sectors[name], stores); err != nil {
			return nil, errors.Join(fmt.Errorf("sector %s: %w", name, err), p.Close())
		}
	}
	return p, nil
}

func (p *Plugin) addSector(name string, config SectorConfig, stores map[string]Store) error {
	if err := config.check(); err != nil {
		return err
	}
	config = config.or(p.config.or(defaults))
	if config.Store == nil && config.URL != memoryURL {
		if stores[config.URL] == nil {
			store, err := openStore(config.URL)
			if err != nil {
				return err
			}
			stores[config.URL], p.opened = store, append(p.opened, store)
		}
		config.Store = stores[config.URL]
	}
	s := &Sector{plugin: p, name: name, expiry: config.Expiry, store: config.Store, marker: config.Store}
	if config.Store == nil {
		s.memory, s.marker = newMemory(p.local, config.MaxEntries), p.local
	}
	p.sectors[name] = s
	if !slices.ContainsFunc(p.erasers, func(e *eraser) bool { return e.serves(s.marker) }) {
		p.erasers = append(p.erasers, &eraser{marker: s.marker})
	}
	return nil
}

// Identity names the shared stores.
func (p *Plugin) Identity() string {
	var stores []string
	for _, e := range p.erasers {
		if store, ok := e.marker.(sync.Identifier); ok {
			stores = append(stores, store.Identity())
		}
	}
	slices.Sort(stores)
	return strings.Join(append([]string{"cache"}, slices.Compact(stores)...), " ")
}

// Start ties the plugin to its database.
func (p *Plugin) Start(_ context.Context, source sync.Source) error {
	if p.cache.CompareAndSwap(nil, newCache(p, source)) {
		go p.local.horizon.follow(p.life)
	}
	if p.cache.Load().source.DB != source.DB {
		return errors.New("this cache already follows another connector; make one for each")
	}
	return nil
}

// Sync erases what the batch affects. For a commit it also holds those tags,
// because until COMMIT a load would read the old rows and store them again.
func (p *Plugin) Sync(ctx context.Context, batch *sync.Batch) error {
	var hold time.Duration
	if batch.Cause == sync.Commit {
		hold = holdMargin
		if deadline, ok := ctx.Deadline(); ok {
			hold += max(time.Until(deadline), 0)
		}
	}
	return p.erase(ctx, batch, hold)
}

// AfterCommit erases once more, for the loads that began since Sync, and ends the hold.
func (p *Plugin) AfterCommit(ctx context.Context, batch *sync.Batch) error {
	if batch.Cause != sync.Commit {
		return nil // nothing became visible after Sync
	}
	return p.erase(ctx, batch, 0)
}

func (p *Plugin) erase(ctx context.Context, batch *sync.Batch, hold time.Duration) error {
	c := p.cache.Load()
	if c == nil {
		return errors.New("cache: the plugin has not been started")
	}
	if len(batch.Changes) == 0 {
		return nil
	}
	holder := holderOf(batch)
	var errs []error
	for _, e := range p.erasers {
		errs = append(errs, e.erase(ctx, c.weights, batch, holder, hold))
	}
	return errors.Join(errs...)
}

// holderOf names a transaction, alike for its commit and its undo. Transactions
// can share a version, but then they have locked different rows.
func holderOf(batch *sync.Batch) string {
	first := batch.Changes[0]
	if batch.Cause == sync.Undo {
		first = batch.Changes[len(batch.Changes)-1].Inverse()
	}
	return tagOf("holder", strconv.FormatUint(batch.Version/2, 10), first.Table.String(), first.Table.ID(first.Row()))
}

// Ping reports whether the shared stores answer.
func (p *Plugin) Ping(ctx context.Context) error {
	var errs []error
	for _, e := range p.erasers {
		if store, ok := e.marker.(sync.Pinger); ok {
			errs = append(errs, store.Ping(ctx))
		}
	}
	return errors.Join(errs...)
}

// Close cancels the loads in flight. Get then returns ErrClosed, since nothing
// would erase its values any more.
func (p *Plugin) Close() error {
	if p.life.Err() != nil {
		return nil
	}
	p.end()
	p.local.close()
	for _, s := range p.sectors {
		if s.memory != nil {
			s.memory.close()
		}
	}
	var errs []error
	for _, store := range p.opened {
		if closer, ok := store.(io.Closer); ok {
			errs = append(errs, closer.Close())
		}
	}
	return errors.Join(errs...)
}
