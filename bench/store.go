package main

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"slices"
	stdsync "sync"

	"github.com/go-sql-driver/mysql"
	"golang.org/x/sync/errgroup"

	"github.com/lockstep-sql/lockstep/driver"
	"github.com/lockstep-sql/lockstep/internal/admin"
	"github.com/lockstep-sql/lockstep/sync"
)

// store is an empty index or collection for one table of orders. It is written
// either through its plugin or by hand.
type store interface {
	plugin() (sync.Plugin, error)
	// put writes one row, with the plugin's guarantees at return.
	put(ctx context.Context, row []any) error
	// bulk encodes the rows now, and returns what sends them.
	bulk(rows [][]any) (load func(context.Context) error, err error)
	// count returns how many documents a query finds with a stamp of at least since.
	count(ctx context.Context, since int64) (int64, error)
	version(context.Context) (string, error)
	// drop removes what was written, and disconnects.
	drop() error
}

type openStore func(*table) (store, error)

func expectDocuments(ctx context.Context, s store, since, want int64) error {
	found, err := s.count(ctx, since)
	if err == nil && found != want {
		return fmt.Errorf("the sink holds %d of the %d documents", found, want)
	}
	return err
}

// inChunks encodes rows in backfill's chunks, and returns what sends them with as many workers.
func inChunks[C any](rows [][]any, encode func([][]any) (C, error), send func(context.Context, C) error) (func(context.Context) error, error) {
	var chunks []C
	for chunk := range slices.Chunk(rows, admin.DefaultChunkRows) {
		encoded, err := encode(chunk)
		if err != nil {
			return nil, err
		}
		chunks = append(chunks, encoded)
	}
	return func(ctx context.Context) error {
		group, ctx := errgroup.WithContext(ctx)
		group.SetLimit(admin.DefaultWorkers)
		for _, chunk := range chunks {
			group.Go(func() error { return send(ctx, chunk) })
		}
		return group.Wait()
	}, nil
}

// mirror returns a connector that keeps the store in step with the table.
func mirror(server *mysql.Config, s store, t *table) (*driver.Connector, error) {
	plugin, err := s.plugin()
	if err != nil {
		return nil, err
	}
	return connect(server, plugin, t)
}

// withStore returns a variant that has a store of its own while it is open.
func withStore(name string, open openStore, t *table, start func(*mysql.Config, store) (*client, error)) variant {
	return variant{name, func(server *mysql.Config) (*client, error) {
		s, err := open(t)
		if err != nil {
			return nil, err
		}
		c, err := start(server, s)
		if err != nil {
			return nil, errors.Join(err, s.drop())
		}
		c.store = s
		return c, nil
	}}
}

// intoStore is lockstep with a real sink.
func intoStore(open openStore, t *table) variant {
	return withStore(lockstepName, open, t, func(server *mysql.Config, s store) (*client, error) {
		connector, err := mirror(server, s, t)
		if err != nil {
			return nil, err
		}
		c, err := newClient(sql.OpenDB(connector), inTransaction)
		if err != nil {
			return nil, err
		}
		c.copier = func([][]any) (func(context.Context) error, error) {
			return func(ctx context.Context) error {
				_, err := connector.Backfill(ctx, driver.BackfillOptions{})
				return err
			}, nil
		}
		return c, nil
	})
}

// byHand commits and then writes to the store. It has the whole row in memory,
// so it reads nothing back, and it does nothing about crashes or order.
func byHand(name string, interpolate bool, open openStore, t *table) variant {
	return withStore(name, open, t, func(server *mysql.Config, s store) (*client, error) {
		c, err := onPlain(name, interpolate, inTransaction).open(server)
		if err != nil {
			return nil, err
		}
		commit := c.send
		c.send = func(j *job) error {
			if err := commit(j); err != nil {
				return err
			}
			return s.put(context.Background(), j.statements[0].row)
		}
		c.copier = s.bulk
		return c, nil
	})
}

// dualWrites returns the hand-written dual write, in both of the driver's modes, and lockstep.
func dualWrites(open openStore) []variant {
	return []variant{
		byHand("dual write", false, open, mirrored),
		byHand("dual write with "+interpolatedName, true, open, mirrored),
		intoStore(open, mirrored),
	}
}

// mirroring is throughput into stores that already hold the table. Afterwards,
// a query must find every row that was written.
var mirroring = &method{rateSection, func(ctx context.Context, t *trial) (measures []measure, err error) {
	err = t.withClients(ctx, t.variants, t.route(), func(clients []*client) error {
		rows := t.content()
		for _, c := range clients {
			if _, err := t.fill(ctx, c, rows); err != nil {
				return err
			}
			c.auditStore(t.jobs.next().stamp)
		}
		measures, err = t.floodInTurns(ctx, clients)
		return err
	})
	return measures, err
}}

func (c *client) auditStore(since int64) {
	var mu stdsync.Mutex
	written, send := map[any]bool{}, c.send
	c.send = func(j *job) error {
		mu.Lock()
		written[j.statements[0].row[0]] = true
		mu.Unlock()
		return send(j)
	}
	c.audit = func(ctx context.Context) error { return expectDocuments(ctx, c.store, since, int64(len(written))) }
}
