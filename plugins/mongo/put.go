package mongo

import (
	"context"
	"errors"
	"strconv"

	"go.mongodb.org/mongo-driver/v2/bson"
	mongodb "go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"
	"go.mongodb.org/mongo-driver/v2/x/bsonx/bsoncore"
)

// insertFrom is the number of puts from which it pays to find out whether they
// are new: an insert costs the server a fraction of an upsert.
const insertFrom = 100

var unordered = options.BulkWrite().SetOrdered(false)

// put returns the tasks that may have made a new document.
func (c *collection) put(ctx context.Context, tasks []task) (created []task) {
	if len(tasks) < insertFrom || !c.lacks(ctx, tasks[0], tasks[len(tasks)/2], tasks[len(tasks)-1]) {
		return c.upsert(ctx, tasks)
	}
	if c.insert(ctx, tasks) != nil {
		c.upsert(ctx, tasks) // which finishes the job, or finds whose failure it is
	}
	return tasks
}

// lacks reports whether none of the tasks' documents exists.
func (c *collection) lacks(ctx context.Context, tasks ...task) bool {
	err := c.FindOne(ctx, idFilter(idsOf(tasks)), options.FindOne().SetProjection(bson.M{"_id": 1})).Err()
	return errors.Is(err, mongodb.ErrNoDocuments)
}

// insert builds its own command, because the driver's InsertMany spends more on
// decoding each document again than the rest of Sync takes.
func (c *collection) insert(ctx context.Context, tasks []task) error {
	size := 0
	for _, t := range tasks {
		size += t.size()
	}
	start, command := bsoncore.AppendDocumentStart(make([]byte, 0, size))
	command = bsoncore.AppendStringElement(command, "insert", c.Name())
	command = bsoncore.AppendDocumentElement(command, "writeConcern", c.concern)
	array, command := bsoncore.AppendArrayElementStart(command, "documents")
	for i, t := range tasks {
		command = bsoncore.AppendDocumentElement(command, strconv.Itoa(i), t.document)
	}
	return c.Database().RunCommand(ctx, endDocument(endDocument(command, array), start)).Err()
}

// upsert returns the tasks that made a new document.
func (c *collection) upsert(ctx context.Context, tasks []task) (created []task) {
	if len(tasks) == 0 {
		return nil
	}
	models := make([]mongodb.WriteModel, len(tasks))
	for i, t := range tasks {
		models[i] = &mongodb.UpdateOneModel{Filter: idFilter([]string{t.id}), Update: t.replaceUnlessLater(), Upsert: new(true)}
	}
	result, err := c.BulkWrite(ctx, models, unordered)
	partial, isPartial := errors.AsType[mongodb.BulkWriteException](err)
	if err != nil && !isPartial {
		failAll(tasks, err)
		return nil
	}
	for _, refusal := range partial.WriteErrors {
		tasks[refusal.Index].fail(documentError(refusal.WriteError))
	}
	if partial.WriteConcernError != nil {
		failAll(tasks, concernError(partial.WriteConcernError))
	}
	for i := range result.UpsertedIDs {
		created = append(created, tasks[i])
	}
	return created
}

// replaceUnlessLater returns the pipeline
//
//	[{$replaceWith: {$cond: [{$gt: ["$_lockstep.version", version]}, "$$ROOT", {$literal: document}]}}]
//
// With the version in the filter instead, the server would plan each update,
// and a stale one would fail as a duplicate key.
func (c *change) replaceUnlessLater() []bson.Raw {
	stage, dst := bsoncore.AppendDocumentStart(make([]byte, 0, c.size()))
	replacement, dst := bsoncore.AppendDocumentElementStart(dst, "$replaceWith")
	branches, dst := bsoncore.AppendArrayElementStart(dst, "$cond")

	condition, dst := bsoncore.AppendDocumentElementStart(dst, "0")
	operands, dst := bsoncore.AppendArrayElementStart(dst, "$gt")
	dst = bsoncore.AppendStringElement(dst, "0", "$"+versionPath)
	dst = bsoncore.AppendInt64Element(dst, "1", c.version)
	dst = endDocument(endDocument(dst, operands), condition)

	dst = bsoncore.AppendStringElement(dst, "1", "$$ROOT")

	literal, dst := bsoncore.AppendDocumentElementStart(dst, "2")
	dst = endDocument(bsoncore.AppendDocumentElement(dst, "$literal", c.document), literal)

	return []bson.Raw{endDocument(endDocument(endDocument(dst, branches), replacement), stage)}
}
