package box

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	stdsync "sync"
	"time"

	"github.com/lockstep-sql/lockstep/sync"
)

func init() {
	sync.Register("box", func(_ context.Context, settings sync.Settings) (sync.Plugin, error) {
		var config Config
		if err := settings.Decode(&config); err != nil {
			return nil, err
		}
		return New(config)
	})
}

// Plugin mirrors tables into Tarantool: a space for each table, and a tuple for
// each row.
type Plugin struct {
	cluster           *Cluster
	models            map[string]*layout
	shardBy           map[string][]string
	tombstoneLifetime time.Duration
	announced         stdsync.Map // the names of the spaces that announce has seen
}

var _ interface {
	sync.Plugin
	sync.Identifier
	sync.Pinger
	sync.Scanner
	sync.Remover
	io.Closer
} = (*Plugin)(nil)

// Mirror is a [Model] of any struct.
type Mirror interface{ mirrorLayout() *layout }

// New returns the sync plugin, without connecting. The space of each given
// model gets that model's indexes and sharding.
func New(config Config, mirrors ...Mirror) (*Plugin, error) {
	cluster, err := NewCluster(config)
	if err != nil {
		return nil, err
	}
	p := &Plugin{
		cluster: cluster, models: map[string]*layout{}, shardBy: map[string][]string{},
		tombstoneLifetime: cmp.Or(config.TombstoneLifetime, defaultTombstoneLifetime),
	}
	if p.tombstoneLifetime < 0 {
		return nil, errors.New("box: tombstone_lifetime is negative")
	}
	for space, fields := range config.ShardBy {
		if len(fields) == 0 {
			return nil, fmt.Errorf("box: shard_by names no field for space %s", space)
		}
		p.shardBy[space] = slices.Clone(fields)
	}
	for _, mirror := range mirrors {
		model := mirror.mirrorLayout()
		switch {
		case !model.mirror:
			return nil, fmt.Errorf("box: the description of %s does not set Mirror", model)
		case p.models[model.name] != nil || p.shardBy[model.name] != nil:
			return nil, fmt.Errorf("box: %s is described twice, by models or shard_by", model)
		}
		p.models[model.name] = model
	}
	return p, nil
}

// Cluster returns the plugin's connections, for reading typed records. They
// close with the plugin.
func (p *Plugin) Cluster() *Cluster { return p.cluster }

// Identity names the masters of each shard.
func (p *Plugin) Identity() string {
	shards := make([]string, len(p.cluster.shards))
	for i, s := range p.cluster.shards {
		var addresses []string
		for _, master := range s.masters {
			addresses = append(addresses, strings.TrimPrefix(master.Address, "tcp://"))
		}
		slices.Sort(addresses)
		shards[i] = strings.Join(addresses, ",")
	}
	return "box:" + strings.Join(shards, ";")
}

// Ping checks that a master of every shard takes writes and lets the user run
// the plugin's function.
func (p *Plugin) Ping(ctx context.Context) error {
	return named(p.cluster.onMasters(ctx, p.cluster.shards, func(conn *connection) error {
		return conn.call(ctx, &ignored{}, "check")
	}))
}

// Close closes the connections.
func (p *Plugin) Close() error { return p.cluster.Close() }

// named tells the plugin's errors from those of other sinks.
func named(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("box: %w", err)
}
