package mongo

import (
	"context"
	"slices"

	"go.mongodb.org/mongo-driver/v2/bson"
	mongodb "go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"

	"github.com/lockstep-sql/lockstep/image"
	"github.com/lockstep-sql/lockstep/plugins/internal/docstore"
	"github.com/lockstep-sql/lockstep/sync"
)

const (
	pageSize = 1000
	// idsPerFilter keeps a filter of the longest ids well within a command.
	idsPerFilter = 10_000
)

// Fetch returns the documents under the keys.
func (p *Plugin) Fetch(ctx context.Context, table *image.Table, keys []image.Key) ([]sync.Document, error) {
	c, err := p.collection(ctx, table.TargetName())
	if err != nil {
		return nil, err
	}
	l, ids := p.layout(table), docstore.IDs(table, keys)
	found := make(map[string]sync.Document, len(ids))
	err = findByID(ctx, c.Collection, ids, func(stored bson.Raw) error {
		document, err := l.decode(stored)
		found[document.ID] = document
		return err
	})
	if err != nil {
		return nil, c.wrap(err)
	}
	documents := make([]sync.Document, len(ids))
	for i, id := range ids {
		documents[i] = found[id]
		documents[i].ID = id
	}
	return documents, nil
}

// Scan visits the documents whose marker names the table, in the order of their ids.
func (p *Plugin) Scan(ctx context.Context, table *image.Table, visit func([]sync.Document) error) error {
	c, err := p.collection(ctx, table.TargetName())
	if err != nil {
		return err
	}
	l := p.layout(table)
	filter := bson.D{{Key: "_id", Value: bson.D{{Key: "$type", Value: "string"}}}, {Key: ownerPath, Value: l.Owner}}
	cursor, err := c.Find(ctx, filter, options.Find().SetSort(bson.D{{Key: "_id", Value: 1}}).SetBatchSize(pageSize))
	if err != nil {
		return c.wrap(err)
	}
	var page []sync.Document
	return c.wrap(drain(ctx, cursor, func(stored bson.Raw) error {
		document, err := l.decode(stored)
		if page = append(page, document); err == nil && cursor.RemainingBatchLength() == 0 {
			page, err = nil, visit(page)
		}
		return err
	}))
}

// Remove deletes those of the documents whose marker names the table.
func (p *Plugin) Remove(ctx context.Context, table *image.Table, ids []string) error {
	c, err := p.collection(ctx, table.TargetName())
	if err != nil {
		return err
	}
	for page := range slices.Chunk(ids, idsPerFilter) {
		if _, err := c.DeleteMany(ctx, append(idFilter(page), bson.E{Key: ownerPath, Value: table.String()})); err != nil {
			return c.wrap(err)
		}
	}
	return nil
}

func idFilter(ids []string) bson.D {
	if len(ids) == 1 { // the server skips its planner for this form
		return bson.D{{Key: "_id", Value: ids[0]}}
	}
	return bson.D{{Key: "_id", Value: bson.D{{Key: "$in", Value: ids}}}}
}

func findByID(ctx context.Context, from *mongodb.Collection, ids []string, visit func(bson.Raw) error) error {
	for page := range slices.Chunk(ids, idsPerFilter) {
		cursor, err := from.Find(ctx, idFilter(page))
		if err != nil {
			return err
		}
		if err := drain(ctx, cursor, visit); err != nil {
			return err
		}
	}
	return nil
}

func drain(ctx context.Context, cursor *mongodb.Cursor, visit func(bson.Raw) error) error {
	defer func() { _ = cursor.Close(ctx) }() // the server also expires it
	for cursor.Next(ctx) {
		if err := visit(cursor.Current); err != nil {
			return err
		}
	}
	return cursor.Err()
}
