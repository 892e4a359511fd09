package main

import (
	"context"
	"errors"
	"log/slog"
	"math/rand/v2"
	"net"
	"strconv"

	binlog "github.com/go-mysql-org/go-mysql/mysql"
	"github.com/go-mysql-org/go-mysql/replication"
	"github.com/go-sql-driver/mysql"
)

// follower is the plain driver, with a reader of the binlog that indexes each
// inserted row as soon as it arrives: no broker, no batching and no refresh.
func follower(t *table) variant {
	const name = "binlog follower"
	return withStore(name, openIndex, t, func(server *mysql.Config, s store) (*client, error) {
		c, err := onPlain(name, false, inTransaction).open(server)
		if err != nil {
			return nil, err
		}
		if c.stop, err = startFollower(server, c, t, s.(*index)); err != nil {
			return nil, errors.Join(err, c.close())
		}
		return c, nil
	})
}

func startFollower(server *mysql.Config, c *client, t *table, x *index) (stop func() error, err error) {
	if err := x.create(context.Background()); err != nil {
		return nil, err
	}
	var at binlog.Position
	var unused any
	if err := c.db.QueryRow("SHOW BINARY LOG STATUS").Scan(&at.Name, &at.Pos, &unused, &unused, &unused); err != nil {
		return nil, err
	}
	host, service, err := net.SplitHostPort(server.Addr)
	if err != nil {
		return nil, err
	}
	port, err := strconv.ParseUint(service, 10, 16)
	if err != nil {
		return nil, err
	}
	syncer := replication.NewBinlogSyncer(replication.BinlogSyncerConfig{
		ServerID: 1<<30 + rand.Uint32N(1<<30), Host: host, Port: uint16(port), User: server.User, Password: server.Passwd,
		ParseTime: true, Logger: slog.New(slog.DiscardHandler),
	})
	stream, err := syncer.StartSync(at)
	if err != nil {
		syncer.Close()
		return nil, err
	}
	ctx, cancel := context.WithCancel(context.Background())
	ended := make(chan error, 1)
	go func() { ended <- follow(ctx, stream, server.DBName, t, x) }()
	return func() error {
		defer syncer.Close()
		cancel()
		if err := <-ended; !errors.Is(err, context.Canceled) {
			return err
		}
		return nil
	}, nil
}

func follow(ctx context.Context, stream *replication.BinlogStreamer, schema string, t *table, x *index) error {
	for {
		event, err := stream.GetEvent(ctx)
		if err != nil {
			return err
		}
		change, ok := event.Event.(*replication.RowsEvent)
		if !ok || string(change.Table.Schema) != schema || string(change.Table.Table) != t.name {
			continue
		}
		body, err := encodeBulk(change.Rows)
		if err != nil {
			return err
		}
		// A request that was cut short could make the index anew after it is dropped.
		if err := x.sendBulk(context.WithoutCancel(ctx), body); err != nil {
			return err
		}
	}
}
