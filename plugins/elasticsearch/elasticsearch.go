// Package elasticsearch mirrors tables into Elasticsearch 8 or OpenSearch 2.
// Importing it registers the plugin "elasticsearch":
//
//	plugin: elasticsearch
//	elasticsearch:
//	  url: https://search-1:9200
//
// Each row is one document, with the row's id and one field for each column. A
// missing index is created behind an alias and mapped from the MySQL types. A
// search made after Commit has returned finds the change.
//
// A Plugin is safe for concurrent use, and concurrent transactions share its
// requests. Any number of processes may write to one index.
package elasticsearch

import (
	"context"
	"fmt"
	"maps"
	"net/http"
	"slices"
	stdsync "sync"
	"time"

	"github.com/elastic/go-elasticsearch/v8/esapi"

	"github.com/lockstep-sql/lockstep/image"
	"github.com/lockstep-sql/lockstep/plugins/internal/docstore"
	"github.com/lockstep-sql/lockstep/sync"
)

func init() {
	sync.Register("elasticsearch", func(_ context.Context, settings sync.Settings) (sync.Plugin, error) {
		var config Config
		if err := settings.Decode(&config); err != nil {
			return nil, err
		}
		return New(config)
	})
}

// Plugin is the mirror.
type Plugin struct {
	client      *client
	prefix      string
	skipRefresh bool
	definitions map[string]Definition
	layout      func(*image.Table) *layout
	// searchGrace is the least time that a replaced index stays for searches under way.
	searchGrace time.Duration

	mu      stdsync.Mutex
	targets map[string]*target
}

var _ interface {
	sync.Plugin
	sync.Starter
	sync.AfterCommitter
	sync.Identifier
	sync.Pinger
	sync.Scanner
	sync.Remover
	sync.Rebuilder
} = (*Plugin)(nil)

// New checks config and returns a plugin. It does not contact the cluster.
func New(config Config) (*Plugin, error) {
	if err := config.check(); err != nil {
		return nil, err
	}
	client, err := newClient(config)
	if err != nil {
		return nil, err
	}
	return &Plugin{
		client:      client,
		prefix:      config.Prefix,
		skipRefresh: config.SkipRefresh,
		definitions: maps.Clone(config.Indexes),
		layout:      docstore.Cached(newLayout),
		searchGrace: time.Second,
		targets:     map[string]*target{},
	}, nil
}

// Start warns of each entry of Config.Indexes that is no table's target. It is
// no error, because the table may be created later.
func (p *Plugin) Start(ctx context.Context, source sync.Source) error {
	if len(p.definitions) == 0 {
		return nil
	}
	tables, err := source.Tables(ctx)
	if err != nil {
		return err
	}
	targets := make([]string, len(tables))
	for i, table := range tables {
		targets[i] = table.TargetName()
	}
	slices.Sort(targets)
	targets = slices.Compact(targets)
	for name := range p.definitions {
		if !slices.Contains(targets, name) {
			source.Logger.WarnContext(ctx, "lockstep: elasticsearch.indexes names no target of a synced table", "name", name, "targets", targets)
		}
	}
	return nil
}

func (p *Plugin) target(name string) *target {
	p.mu.Lock()
	defer p.mu.Unlock()
	t := p.targets[name]
	if t == nil {
		t = newTarget(p.client, name, aliasName(p.prefix+name), p.definitions[name])
		p.targets[name] = t
	}
	return t
}

// Sync indexes and deletes the batch's documents, and ignores those of which
// the index has seen a later version.
func (p *Plugin) Sync(ctx context.Context, batch *sync.Batch) error {
	return docstore.EachTarget(batch.Writes(), func(name string, writes []sync.Write) error {
		return p.apply(ctx, p.target(name), writes, batch.Version)
	})
}

func (p *Plugin) apply(ctx context.Context, t *target, writes []sync.Write, version uint64) error {
	actions, layouts, err := encode(writes, version, p.layout)
	if err == nil {
		err = t.write(ctx, layouts, actions)
	}
	return t.wrap(err)
}

// AfterCommit makes the batch visible to searches, unless Config.SkipRefresh is set.
func (p *Plugin) AfterCommit(ctx context.Context, batch *sync.Batch) error {
	if p.skipRefresh {
		return nil
	}
	targets := map[string]*target{}
	for _, change := range batch.Changes {
		if name := change.Table.TargetName(); targets[name] == nil {
			targets[name] = p.target(name)
		}
	}
	return docstore.Each(targets, func(_ string, t *target) error { return t.wrap(t.refresh(ctx)) })
}

// Identity names the nodes and the index prefix.
func (p *Plugin) Identity() string {
	identity := "elasticsearch:" + p.client.nodes
	if p.prefix != "" {
		identity += "/" + p.prefix
	}
	return identity
}

// Ping checks that a node answers and accepts the credentials.
func (p *Plugin) Ping(ctx context.Context) error {
	var reply struct{ Version object }
	err := p.client.do(ctx, esapi.InfoRequest{}, &reply)
	if err == nil && reply.Version == nil {
		err = p.client.stranger()
	}
	if err != nil && statusOf(err) != http.StatusForbidden { // writing needs no right to monitor the cluster
		return fmt.Errorf("elasticsearch: %w", err)
	}
	return nil
}

// Close closes the connections.
func (p *Plugin) Close() error { return p.client.close() }
