package cache

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	stdsync "sync"
	"time"
)

// Store keeps values for any number of processes. Each method must be atomic.
//
// A tag has a token, made when it is first needed and never used again. A store
// may forget a value or a token at any time, but must never bring one back. If it
// forgets a watch it must forget every token. A store may also be a
// sync.Identifier and a sync.Pinger.
type Store interface {
	// Stamp adds to the store's set of watches, and returns the tags' tokens as
	// one string, and whether any of the tags is held. The tokens should last
	// for at least ttl.
	Stamp(ctx context.Context, watches, tags []string, ttl time.Duration) (stamp string, held bool, err error)
	// Set stores a value for ttl and reports true, if stamp is still the tags'.
	Set(ctx context.Context, key string, value []byte, tags []string, stamp string, ttl time.Duration) (bool, error)
	// Get returns the value under key if the stamp that it was set with is still
	// its tags', or else nil.
	Get(ctx context.Context, key string) ([]byte, error)
	Marker
}

// Marker is the part of a Store that writers use.
type Marker interface {
	// Mark discards the tags' tokens, has holder hold the tags for the given
	// time, and returns every watch. A time of zero ends that holder's hold and
	// no other's. Watches tell a writer which tags a change affects, even for
	// pieces that only other programs define.
	Mark(ctx context.Context, tags []string, holder string, hold time.Duration) (watches []string, err error)
}

var schemes = struct {
	stdsync.RWMutex
	open map[string]func(url string) (Store, error)
}{open: map[string]func(string) (Store, error){}}

// RegisterStore lets a configuration name a store by a URL with this scheme.
// The plugin closes such a store if it is an io.Closer. A scheme used twice panics.
func RegisterStore(scheme string, open func(url string) (Store, error)) {
	schemes.Lock()
	defer schemes.Unlock()
	if schemes.open[scheme] != nil {
		panic("lockstep: cache store " + scheme + " is registered twice")
	}
	schemes.open[scheme] = open
}

func openStore(url string) (Store, error) {
	schemes.RLock()
	defer schemes.RUnlock()
	scheme, _, _ := strings.Cut(url, "://")
	if open := schemes.open[scheme]; open != nil {
		return open(url)
	}
	return nil, fmt.Errorf("store must be %q or a URL with a registered scheme [%s]; for Redis, import %s",
		memoryURL, strings.Join(slices.Sorted(maps.Keys(schemes.open)), ", "), "github.com/lockstep-sql/lockstep/plugins/cache/redis")
}
