package mongo

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"go.mongodb.org/mongo-driver/v2/bson"
)

// versionsPerDelete bounds the alternatives that the server tries on each document.
const versionsPerDelete = 64

// task is a change, and the call that fails if it does.
type task struct {
	*change
	call *call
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

// delete removes each task's document unless that has a later version. One
// statement for them all costs the server far less than one for each.
func (c *collection) delete(ctx context.Context, tasks []task) {
	byVersion := map[int64][]task{}
	for _, t := range tasks {
		byVersion[t.version] = append(byVersion[t.version], t)
	}
	for versions := range slices.Chunk(slices.Collect(maps.Keys(byVersion)), versionsPerDelete) {
		var covered []task
		var alternatives []bson.D
		for _, version := range versions {
			covered = append(covered, byVersion[version]...)
			notLater := bson.E{Key: versionPath, Value: bson.M{"$not": bson.M{"$gt": version}}}
			alternatives = append(alternatives, append(idFilter(idsOf(byVersion[version])), notLater))
		}
		filter := alternatives[0]
		if len(alternatives) > 1 {
			filter = append(idFilter(idsOf(covered)), bson.E{Key: "$or", Value: alternatives})
		}
		_, err := c.DeleteMany(ctx, filter)
		if err != nil && ctx.Err() == nil { // the driver repeats other writes after an election, but not this one
			_, err = c.DeleteMany(ctx, filter)
		}
		if err != nil {
			failAll(covered, err)
		}
	}
}

func idsOf(tasks []task) []string {
	ids := make([]string, len(tasks))
	for i, t := range tasks {
		ids[i] = t.id
	}
	return ids
}
