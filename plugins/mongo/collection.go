package mongo

import (
	"context"
	"fmt"

	"go.mongodb.org/mongo-driver/v2/bson"
	mongodb "go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"
	"go.mongodb.org/mongo-driver/v2/mongo/writeconcern"

	"github.com/lockstep-sql/lockstep/internal/coalesce"
	"github.com/lockstep-sql/lockstep/plugins/internal/docstore"
)

const (
	// maxRequestBytes bounds a request, apart from a single larger document.
	maxRequestBytes = 4 << 20
	// sharedBelow is the size from which a batch has requests of its own, so
	// that a backfill does not keep small transactions waiting.
	sharedBelow = 64 << 10
	// parallelRequests is how many shared requests a collection has in flight.
	parallelRequests = 2
	// changeOverhead is about the size of a change's statement, without its id and document.
	changeOverhead = 150
)

// collection is the place of the tables that share a target. Each has its own
// queue, so that a collection in trouble holds up no other.
type collection struct {
	*mongodb.Collection
	concern    bson.Raw // the write concern, for commands that the driver does not build
	tombstones *tombstones
	requests   coalesce.Group[[]change, struct{}]
}

type call = coalesce.Call[[]change, struct{}]

// change puts or deletes one document.
type change struct {
	owner    string // the table, for errors
	id       string
	version  int64
	document []byte // nil for a delete
}

func (c change) size() int { return changeOverhead + len(c.id) + len(c.document) }

func sizeOf(changes []change) (size int) {
	for _, c := range changes {
		size += c.size()
	}
	return size
}

func newCollection(database *mongodb.Database, name string, concern *writeconcern.WriteConcern, tombstones *tombstones) *collection {
	c := &collection{Collection: database.Collection(name, options.Collection().SetWriteConcern(concern)), tombstones: tombstones}
	c.concern, _ = bson.Marshal(bson.M{"w": concern.W, "j": *concern.Journal}) // a number or a string, and a boolean
	c.requests = coalesce.Group[[]change, struct{}]{Flush: c.flush, Parallel: parallelRequests, Weight: sizeOf, MaxWeight: maxRequestBytes}
	return c
}

func (c *collection) wrap(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("mongo: collection %s: %w", c.Name(), redact(err))
}

func (c *collection) write(ctx context.Context, changes []change) error {
	if sizeOf(changes) < sharedBelow {
		_, err := c.requests.Do(ctx, changes)
		return err
	}
	for _, run := range docstore.Split(changes, maxRequestBytes, change.size) {
		alone := &call{In: run}
		if c.flush(ctx, []*call{alone}); alone.Err != nil {
			return alone.Err
		}
	}
	return nil
}
