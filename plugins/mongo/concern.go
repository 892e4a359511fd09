package mongo

import (
	"context"
	"sync/atomic"

	"go.mongodb.org/mongo-driver/v2/bson"
	mongodb "go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/writeconcern"
)

// concern fits the wanted write concern to the kind of server.
//
// Under w=majority, MongoDB 8.0 leaves the wait for the journal to replication.
// A standalone server has none, so it answers before the write is durable, even
// with j=true. There the majority is asked for as w=1, which does wait.
type concern struct {
	wanted   *writeconcern.WriteConcern
	resolved atomic.Pointer[writeconcern.WriteConcern]
}

func (c *concern) resolve(ctx context.Context, database *mongodb.Database) (*writeconcern.WriteConcern, error) {
	if resolved := c.resolved.Load(); resolved != nil {
		return resolved, nil
	}
	var hello struct {
		ReplicaSet string `bson:"setName"`
		Router     string `bson:"msg"`
		// Uninitiated marks a member of a replica set that has no configuration yet.
		Uninitiated bool `bson:"isreplicaset"`
	}
	if err := database.RunCommand(ctx, bson.M{"hello": 1}).Decode(&hello); err != nil {
		return nil, err
	}
	resolved := *c.wanted
	if standalone := hello.ReplicaSet == "" && hello.Router == "" && !hello.Uninitiated; standalone && resolved.W == writeconcern.WCMajority {
		resolved.W = 1
	}
	c.resolved.Store(&resolved)
	return &resolved, nil
}
