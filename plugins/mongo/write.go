package mongo

import (
	"context"
	"errors"
	"fmt"

	"go.mongodb.org/mongo-driver/v2/bson"
	mongodb "go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"
	"go.mongodb.org/mongo-driver/v2/x/bsonx/bsoncore"

	"github.com/lockstep-sql/lockstep/plugins/internal/docstore"
)

// insertFrom is the number of puts from which it pays to find out whether they
// are new: an insert costs the server a fraction of an upsert.
const insertFrom = 100

// task is a change, and the call that fails if it does.
type task struct {
	*change
	call  *call
	races int // lost so far
}

func (t task) fail(err error) {
	if t.call.Err == nil {
		t.call.Err = fmt.Errorf("table %s: %w", t.owner, redact(err))
	}
}

func failAll(tasks []task, err error) {
	for _, t := range tasks {
		t.fail(err)
	}
}

// flush applies the calls together, and gives each failure to its own call.
//
// A delete writes its tombstone and then removes the document. A put that
// creates a document then looks for a tombstone. However a delete and an older
// put interleave, one of them sees the other's write and removes the document.
func (c *collection) flush(ctx context.Context, calls []*call) {
	var puts, deletes []task
	for _, call := range calls {
		for i := range call.In {
			if t := (task{change: &call.In[i], call: call}); t.document == nil {
				deletes = append(deletes, t)
			} else {
				puts = append(puts, t)
			}
		}
	}
	// Deletes go first, to free their values in any unique index.
	if len(deletes) > 0 {
		if err := c.tombstones.record(ctx, c.Name(), deletes); err != nil {
			failAll(deletes, err)
		} else {
			c.delete(ctx, deletes)
		}
	}
	created := c.put(ctx, puts)
	if len(created) == 0 {
		return
	}
	late, err := c.tombstones.outdone(ctx, c.Name(), created)
	if err != nil {
		failAll(created, err)
	}
	c.delete(ctx, late)
}

func (c *collection) delete(ctx context.Context, tasks []task) {
	_, refusals := c.bulk(ctx, tasks, func(t task) mongodb.WriteModel {
		return &mongodb.DeleteOneModel{Filter: t.filter()}
	})
	for _, r := range refusals {
		r.fail(documentError(r.err))
	}
}

// put returns the tasks that made a new document.
func (c *collection) put(ctx context.Context, tasks []task) (created []task) {
	if len(tasks) >= insertFrom && c.lacks(ctx, tasks[0], tasks[len(tasks)/2], tasks[len(tasks)-1]) {
		created = tasks // at most: a needless look for tombstones does no harm
		_, refusals := c.bulk(ctx, tasks, func(t task) mongodb.WriteModel {
			return &mongodb.InsertOneModel{Document: t.document}
		})
		tasks = nil
		for _, r := range refusals {
			tasks = append(tasks, r.task)
		}
	}
	for len(tasks) > 0 {
		upserted, refusals := c.bulk(ctx, tasks, func(t task) mongodb.WriteModel {
			return &mongodb.ReplaceOneModel{Filter: t.filter(), Replacement: t.document, Upsert: new(true)}
		})
		created, tasks = append(created, upserted...), c.settle(ctx, refusals)
	}
	return created
}

// lacks reports whether none of the tasks' documents exists.
func (c *collection) lacks(ctx context.Context, tasks ...task) bool {
	held, err := c.versions(ctx, tasks)
	return err == nil && len(held) == 0
}

// settle returns the refused puts that are to be tried again. A stale put misses
// its filter and fails as a duplicate, but so does a current one that loses a
// race to create the document. The stored version tells them apart.
func (c *collection) settle(ctx context.Context, refusals []refusal) (again []task) {
	if len(refusals) == 0 {
		return nil
	}
	refused := make([]task, len(refusals))
	for i, r := range refusals {
		refused[i] = r.task
	}
	held, err := c.versions(ctx, refused)
	if err != nil {
		failAll(refused, err)
		return nil
	}
	for _, r := range refusals {
		switch {
		case held[r.id] > r.version:
		case uniqueIndex(r.err) == "_id_" && r.races < maxRaces:
			r.races++
			again = append(again, r.task)
		default:
			r.fail(documentError(r.err))
		}
	}
	return again
}

// maxRaces ends the retries of a put whose document has a marker that lockstep
// did not write.
const maxRaces = 5

// versions returns the stored version of each of the tasks' documents that exists.
func (c *collection) versions(ctx context.Context, tasks []task) (map[string]int64, error) {
	ids := make([]string, len(tasks))
	for i, t := range tasks {
		ids[i] = t.id
	}
	held := map[string]int64{}
	return held, findByID(ctx, c.Collection, ids, func(stored bson.Raw) error {
		held[idOf(stored)], _ = stored.Lookup(docstore.Marker, versionField).AsInt64OK()
		return nil
	}, options.Find().SetProjection(bson.D{{Key: versionPath, Value: 1}}))
}

// refusal is a task that the server would not apply.
type refusal struct {
	task
	err mongodb.WriteError
}

var unordered = options.BulkWrite().SetOrdered(false)

// bulk sends one model for each task. If the command fails as a whole, so do the tasks.
func (c *collection) bulk(ctx context.Context, tasks []task, model func(task) mongodb.WriteModel) (upserted []task, refusals []refusal) {
	if len(tasks) == 0 {
		return nil, nil
	}
	models := make([]mongodb.WriteModel, len(tasks))
	for i, t := range tasks {
		models[i] = model(t)
	}
	result, err := c.BulkWrite(ctx, models, unordered)
	partial, isPartial := errors.AsType[mongodb.BulkWriteException](err)
	if partial.WriteConcernError != nil {
		failAll(tasks, concernError(partial.WriteConcernError))
	} else if err != nil && !isPartial {
		failAll(tasks, err)
		return nil, nil
	}
	for _, e := range partial.WriteErrors {
		refusals = append(refusals, refusal{tasks[e.Index], e.WriteError})
	}
	for i := range result.UpsertedIDs {
		upserted = append(upserted, tasks[i])
	}
	return upserted, refusals
}

// filter matches the change's document unless that has a later version.
func (c *change) filter() []byte {
	start, dst := bsoncore.AppendDocumentStart(make([]byte, 0, changeOverhead+len(c.id)))
	dst = bsoncore.AppendStringElement(dst, "_id", c.id)
	version, dst := bsoncore.AppendDocumentElementStart(dst, versionPath)
	not, dst := bsoncore.AppendDocumentElementStart(dst, "$not")
	dst = bsoncore.AppendInt64Element(dst, "$gt", c.version)
	return endDocument(endDocument(endDocument(dst, not), version), start)
}
