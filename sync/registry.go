package sync

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	stdsync "sync"
)

var registry = struct {
	stdsync.RWMutex
	open map[string]func(context.Context, Settings) (Plugin, error)
}{open: map[string]func(context.Context, Settings) (Plugin, error){}}

// Register makes a plugin available by name, usually from its package's init.
// Open checks the settings. It should not need the sink to be up, so that a
// program can start and read during an outage. A name used twice panics.
func Register(name string, open func(context.Context, Settings) (Plugin, error)) {
	registry.Lock()
	defer registry.Unlock()
	if open == nil {
		panic("lockstep: plugin " + name + " is registered with a nil function")
	}
	if _, taken := registry.open[name]; taken {
		panic("lockstep: plugin " + name + " is registered twice")
	}
	registry.open[name] = open
}

// Registered returns the names of the registered plugins, sorted.
func Registered() []string {
	registry.RLock()
	defer registry.RUnlock()
	return slices.Sorted(maps.Keys(registry.open))
}

// Open makes the named plugin from its section of the configuration.
func Open(ctx context.Context, name string, settings Settings) (Plugin, error) {
	registry.RLock()
	open := registry.open[name]
	registry.RUnlock()
	if open == nil {
		return nil, fmt.Errorf("unknown plugin %q (registered: [%s]); import its package to register it",
			name, strings.Join(Registered(), ", "))
	}
	plugin, err := open(ctx, settings)
	if err != nil {
		return nil, fmt.Errorf("plugin %s: %w", name, err)
	}
	return plugin, nil
}
