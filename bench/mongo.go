package main

import (
	"context"
	"errors"
	"fmt"

	"go.mongodb.org/mongo-driver/v2/bson"
	mongodb "go.mongodb.org/mongo-driver/v2/mongo"
	mongooptions "go.mongodb.org/mongo-driver/v2/mongo/options"
	"go.mongodb.org/mongo-driver/v2/mongo/writeconcern"

	"github.com/lockstep-sql/lockstep/plugins/mongo"
	"github.com/lockstep-sql/lockstep/sync"
)

// collection is a store in MongoDB, written with the plugin's default write concern.
type collection struct {
	url string
	*mongodb.Collection
}

func openCollection(t *table) (store, error) {
	url, err := serverAddress("LOCKSTEP_TEST_MONGO")
	if err != nil {
		return nil, err
	}
	// A standalone server answers w=majority before its journal is written.
	durable := &writeconcern.WriteConcern{W: 1, Journal: new(true)}
	client, err := mongodb.Connect(mongooptions.Client().SetWriteConcern(durable).ApplyURI(url))
	if err != nil {
		return nil, err
	}
	return &collection{url, client.Database(freshName()).Collection(t.name)}, nil
}

func (c *collection) plugin() (sync.Plugin, error) {
	return mongo.New(mongo.Config{URL: c.url, Database: c.Database().Name()})
}

// encodeDocument uses the row's key as _id, as a hand-written program would.
func encodeDocument(row []any) (bson.Raw, error) {
	total, err := bson.ParseDecimal128(orderOf(row).Total)
	if err != nil {
		return nil, err
	}
	return bson.Marshal(bson.D{
		{Key: "_id", Value: row[0]}, {Key: "customer_id", Value: row[1]}, {Key: "status", Value: row[2]},
		{Key: "total", Value: total}, {Key: "note", Value: row[4]}, {Key: "placed", Value: row[5]}, {Key: "stamp", Value: row[6]},
	})
}

func (c *collection) put(ctx context.Context, row []any) error {
	document, err := encodeDocument(row)
	if err != nil {
		return err
	}
	_, err = c.ReplaceOne(ctx, bson.D{{Key: "_id", Value: row[0]}}, document, mongooptions.Replace().SetUpsert(true))
	return err
}

func (c *collection) bulk(rows [][]any) (func(context.Context) error, error) {
	return inChunks(rows, func(chunk [][]any) (documents []any, err error) {
		for _, row := range chunk {
			document, err := encodeDocument(row)
			if err != nil {
				return nil, err
			}
			documents = append(documents, document)
		}
		return documents, nil
	}, func(ctx context.Context, documents []any) error {
		_, err := c.InsertMany(ctx, documents, mongooptions.InsertMany().SetOrdered(false))
		return err
	})
}

func (c *collection) count(ctx context.Context, since int64) (int64, error) {
	return c.CountDocuments(ctx, bson.M{"stamp": bson.M{"$gte": since}})
}

func (c *collection) version(ctx context.Context) (string, error) {
	var build struct{ Version string }
	err := c.Database().RunCommand(ctx, bson.M{"buildInfo": 1}).Decode(&build)
	return fmt.Sprint("MongoDB ", build.Version), err
}

func (c *collection) drop() error {
	ctx := context.Background()
	return errors.Join(c.Database().Drop(ctx), c.Database().Client().Disconnect(ctx))
}
