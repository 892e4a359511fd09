// Package mongo mirrors tables into MongoDB 5.0 or later, standalone or
// replicated. Importing it registers the plugin "mongo":
//
//	plugin: mongo
//	mongo:
//	  url: mongodb://127.0.0.1:27017/shop
//
// Each row is one document, with the row's id as its _id and one field of a
// native BSON type for each column. Unless the URL says otherwise, Sync returns
// once the change is in the journal of a majority of the members.
//
// A Plugin is safe for concurrent use, and concurrent transactions share its
// requests. Any number of processes may write to one collection.
package mongo

import (
	"context"
	"fmt"
	"strings"
	stdsync "sync"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"
	mongodb "go.mongodb.org/mongo-driver/v2/mongo"

	"github.com/lockstep-sql/lockstep/image"
	"github.com/lockstep-sql/lockstep/plugins/internal/docstore"
	"github.com/lockstep-sql/lockstep/sync"
)

// closeTimeout is how long Close waits for requests in flight.
const closeTimeout = 2 * time.Second

func init() {
	sync.Register("mongo", func(_ context.Context, settings sync.Settings) (sync.Plugin, error) {
		var config Config
		if err := settings.Decode(&config); err != nil {
			return nil, err
		}
		return New(config)
	})
}

// Plugin is the mirror.
type Plugin struct {
	database   *mongodb.Database
	identity   string
	concern    *concern
	tombstones *tombstones
	layout     func(*image.Table) layout
	close      func() error

	mu          stdsync.Mutex
	collections map[string]*collection
}

var _ interface {
	sync.Plugin
	sync.Identifier
	sync.Pinger
	sync.Scanner
	sync.Remover
} = (*Plugin)(nil)

// New checks config and returns a plugin, which connects in the background.
func New(config Config) (*Plugin, error) {
	clientOptions, err := config.clientOptions()
	if err != nil {
		return nil, err
	}
	hosts, name, err := config.place()
	if err != nil {
		return nil, err
	}
	client, err := mongodb.Connect(clientOptions)
	if err != nil {
		return nil, urlError(err)
	}
	database := client.Database(name)
	return &Plugin{
		database:    database,
		identity:    "mongo:" + hosts + "/" + name,
		concern:     &concern{wanted: clientOptions.WriteConcern},
		tombstones:  newTombstones(database),
		layout:      docstore.Cached(newLayout),
		collections: map[string]*collection{},
		close: stdsync.OnceValue(func() error {
			ctx, cancel := context.WithTimeout(context.Background(), closeTimeout)
			defer cancel()
			return client.Disconnect(ctx)
		}),
	}, nil
}

func (p *Plugin) collection(ctx context.Context, target string) (*collection, error) {
	concern, err := p.concern.resolve(ctx, p.database)
	if err != nil {
		return nil, fmt.Errorf("mongo: collection %s: %w", collectionName(target), redact(err))
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	c := p.collections[target]
	if c == nil {
		c = newCollection(p.database, collectionName(target), concern, p.tombstones)
		p.collections[target] = c
	}
	return c, nil
}

func collectionName(target string) string {
	return docstore.Escape(target, func(name string, i int) bool {
		reserved := name[0] == '.' || strings.HasPrefix(name, "system.") || name == tombstoneCollection
		return name[i] == '$' || name[i] == 0 || i == 0 && reserved
	})
}

// Sync replaces and deletes the batch's documents, and ignores those of which
// the collection has seen a later version.
func (p *Plugin) Sync(ctx context.Context, batch *sync.Batch) error {
	return docstore.EachTarget(batch.Writes(), func(target string, writes []sync.Write) error {
		c, err := p.collection(ctx, target)
		if err != nil {
			return err
		}
		changes, err := encode(writes, int64(batch.Version), p.layout)
		if err == nil {
			err = c.write(ctx, changes)
		}
		return c.wrap(err)
	})
}

// Identity names the hosts and the database.
func (p *Plugin) Identity() string { return p.identity }

// Ping checks that the primary answers and that the account can read the database.
func (p *Plugin) Ping(ctx context.Context) error {
	// The ping command itself needs no login.
	_, err := p.tombstones.CountDocuments(ctx, bson.D{{Key: "_id", Value: ""}})
	if err != nil {
		return fmt.Errorf("mongo: %w", redact(err))
	}
	return nil
}

// Close closes the connections.
func (p *Plugin) Close() error { return p.close() }
