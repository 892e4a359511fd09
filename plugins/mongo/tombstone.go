package mongo

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"
	mongodb "go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"
	"go.mongodb.org/mongo-driver/v2/mongo/writeconcern"
)

const (
	tombstoneCollection = "_lockstep_tombstones"
	// tombstoneSeconds is how long a delete holds off a late put.
	tombstoneSeconds = 3600
	deletedField     = "deleted"
)

// tombstones remembers the versions of recent deletes, apart from the documents
// so that no query of the user's meets one.
type tombstones struct {
	*mongodb.Collection
	// indexedAt is when this process last made sure of the index that expires
	// them, in Unix seconds. Dropping the database takes it away.
	indexedAt atomic.Int64
}

func newTombstones(database *mongodb.Database) *tombstones {
	// The delete that follows waits for the journal, and so for this write too.
	concern := options.Collection().SetWriteConcern(writeconcern.W1())
	return &tombstones{Collection: database.Collection(tombstoneCollection, concern)}
}

// tombstoneID is unambiguous because no collection's name has a dollar sign.
func tombstoneID(collection, id string) string { return collection + "$" + id }

func (s *tombstones) record(ctx context.Context, collection string, deletes []task) error {
	models := make([]mongodb.WriteModel, len(deletes))
	for i, t := range deletes {
		models[i] = &mongodb.UpdateOneModel{
			Filter: bson.D{{Key: "_id", Value: tombstoneID(collection, t.id)}},
			Update: bson.D{
				{Key: "$max", Value: bson.D{{Key: versionField, Value: t.version}}},
				{Key: "$currentDate", Value: bson.D{{Key: deletedField, Value: true}}},
			},
			Upsert: new(true),
		}
	}
	err := s.ensureExpiry(ctx)
	if err == nil {
		_, err = s.BulkWrite(ctx, models, unordered)
	}
	if err != nil {
		return fmt.Errorf("writing to %s: %w", tombstoneCollection, redact(err))
	}
	return nil
}

func (s *tombstones) ensureExpiry(ctx context.Context) error {
	now := time.Now().Unix()
	if now-s.indexedAt.Load() < tombstoneSeconds {
		return nil
	}
	_, err := s.Indexes().CreateOne(ctx, mongodb.IndexModel{
		Keys:    bson.D{{Key: deletedField, Value: 1}},
		Options: options.Index().SetExpireAfterSeconds(tombstoneSeconds),
	})
	// A conflict means that an operator has chosen another lifetime.
	if refusal, _ := errors.AsType[mongodb.CommandError](err); err != nil && refusal.Code != codeIndexOptionsConflict {
		return err
	}
	s.indexedAt.Store(now)
	return nil
}

// outdone returns a delete for each put that is older than its document's tombstone.
func (s *tombstones) outdone(ctx context.Context, collection string, puts []task) ([]task, error) {
	ids := make([]string, len(puts))
	for i, t := range puts {
		ids[i] = tombstoneID(collection, t.id)
	}
	deletedAt := map[string]int64{}
	err := findByID(ctx, s.Collection, ids, func(stored bson.Raw) error {
		deletedAt[idOf(stored)], _ = stored.Lookup(versionField).Int64OK()
		return nil
	})
	var deletes []task
	for i, t := range puts {
		// The delete has the tombstone's version, as another late put may have
		// replaced this one without looking.
		if version := deletedAt[ids[i]]; version > t.version {
			deletes = append(deletes, task{change: &change{owner: t.owner, id: t.id, version: version}, call: t.call})
		}
	}
	return deletes, err
}
