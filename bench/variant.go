package main

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"

	"github.com/go-sql-driver/mysql"

	"github.com/lockstep-sql/lockstep/driver"
	"github.com/lockstep-sql/lockstep/internal/testproxy"
	"github.com/lockstep-sql/lockstep/sync"
)

// The names of the variants that reports single out.
const (
	lockstepName     = "lockstep"
	plainName        = "plain"
	interpolatedName = "interpolateParams"
	textbookName     = "textbook"
)

// variant is one of the contenders in a case.
type variant struct {
	name string
	open func(*mysql.Config) (*client, error)
}

// client is an open variant.
type client struct {
	name string
	db   *sql.DB
	send func(*job) error
	// audit, if set, fails unless the sink got what the jobs wrote.
	audit func(context.Context) error
	// proxy is nil on loopback.
	proxy *testproxy.Proxy

	// store is nil if there is no real sink.
	store store
	// copier returns what copies the table, whose rows it is given, to the store.
	copier func(rows [][]any) (func(context.Context) error, error)
	// stop, if set, ends work in the background.
	stop func() error
}

func newClient(db *sql.DB, s style) (*client, error) {
	db.SetMaxIdleConns(manyClients) // the default of two would time reconnecting
	send, err := s(db)
	if err != nil {
		return nil, errors.Join(err, db.Close())
	}
	return &client{db: db, send: send}, nil
}

func (c *client) close() error {
	err := c.db.Close()
	if c.proxy != nil {
		err = errors.Join(err, c.proxy.Close())
	}
	if c.stop != nil {
		err = errors.Join(err, c.stop())
	}
	if c.store != nil {
		err = errors.Join(err, c.store.drop())
	}
	return err
}

// onPlain runs a style on go-sql-driver.
func onPlain(name string, interpolate bool, s style) variant {
	return variant{name, func(server *mysql.Config) (*client, error) {
		db, err := openPlain(server, interpolate)
		if err != nil {
			return nil, err
		}
		return newClient(db, s)
	}}
}

// connect returns a lockstep connector with the default settings.
func connect(server *mysql.Config, plugin sync.Plugin, tables ...*table) (*driver.Connector, error) {
	rules := map[string]driver.Rule{}
	for _, t := range tables {
		rules[t.name] = driver.Rule{}
	}
	return driver.NewConnector(server, plugin, driver.Config{Tables: rules})
}

// onLockstep runs a style on lockstep, with a sink that only counts.
func onLockstep(s style) variant {
	return variant{lockstepName, func(server *mysql.Config) (*client, error) {
		var written, received atomic.Int64
		connector, err := connect(server, sync.Func(func(_ context.Context, batch *sync.Batch) error {
			if batch.Cause == sync.Commit && batch.Version != 0 { // a version comes from the journal
				received.Add(int64(len(batch.Changes)))
			}
			return nil
		}), orders, uuids, wide)
		if err != nil {
			return nil, err
		}
		c, err := newClient(sql.OpenDB(connector), s)
		if err != nil {
			return nil, err
		}
		send := c.send
		c.send = func(j *job) error {
			written.Add(j.captured())
			return send(j)
		}
		c.audit = func(context.Context) error {
			if received.Load() != written.Load() {
				return fmt.Errorf("the sink got %d changes, want %d", received.Load(), written.Load())
			}
			return nil
		}
		return c, nil
	}}
}

// drivers returns the plain driver, in both its modes, and lockstep.
func drivers(s style, more ...variant) []variant {
	return slices.Concat([]variant{onPlain(plainName, false, s), onPlain(interpolatedName, true, s)}, more, []variant{onLockstep(s)})
}

// route is how clients reach MySQL.
type route uint8

const (
	direct route = iota
	// counted is a proxy with no delay, which allocates nothing.
	counted
	overLink
)

// withClients opens the variants, calls work, and audits and closes them.
func (l *lab) withClients(ctx context.Context, variants []variant, r route, work func([]*client) error) (err error) {
	var clients []*client
	for _, v := range variants {
		if l.only != "" && v.name != l.only {
			continue
		}
		c, failure := l.openClient(v, r)
		if failure != nil {
			return fmt.Errorf("%s: %w", v.name, failure)
		}
		defer func() { err = errors.Join(err, c.close()) }()
		clients = append(clients, c)
	}
	if len(clients) == 0 {
		return fmt.Errorf("no variant is named %q", l.only)
	}
	if err := work(clients); err != nil {
		return err
	}
	for _, c := range clients {
		if c.audit != nil {
			if err := c.audit(ctx); err != nil {
				return fmt.Errorf("%s: %w", c.name, err)
			}
		}
	}
	return nil
}

func (l *lab) openClient(v variant, r route) (c *client, err error) {
	server := l.server
	var proxy *testproxy.Proxy
	switch r {
	case counted:
		proxy, server, err = l.through(0)
	case overLink:
		proxy, server, err = l.through(testproxy.Link)
	case direct:
	}
	if err != nil {
		return nil, err
	}
	if c, err = v.open(server); err != nil {
		if proxy != nil {
			err = errors.Join(err, proxy.Close())
		}
		return nil, err
	}
	c.name, c.proxy = v.name, proxy
	return c, nil
}
