package main

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/go-sql-driver/mysql"

	"github.com/lockstep-sql/lockstep/driver"
	_ "github.com/lockstep-sql/lockstep/plugins/bolt"
	_ "github.com/lockstep-sql/lockstep/plugins/box"
	_ "github.com/lockstep-sql/lockstep/plugins/elasticsearch"
	_ "github.com/lockstep-sql/lockstep/plugins/mongo"
	"github.com/lockstep-sql/lockstep/sync"
)

const (
	defaultDatabase = "lockstep_demo"
	orderTable      = "t_order_1"
	tableComment    = "made by the lockstep demo"
)

func run(ctx context.Context, s settings, out io.Writer) (err error) {
	server := "MySQL"
	if s.mysql == "" {
		var stop func() error
		if s.mysql, stop, err = startEngine(); err != nil {
			return err
		}
		defer func() { _ = stop() }()
		server = "an embedded MySQL-compatible engine"
	}
	if s.sink == "bolt" && s.address == "" {
		dir, err := os.MkdirTemp("", "lockstep-demo")
		if err != nil {
			return err
		}
		defer os.RemoveAll(dir)
		s.address = filepath.Join(dir, "orders.db")
	}
	sink, err := openSink(ctx, s)
	if err != nil {
		return err
	}
	config, err := createTable(ctx, s.mysql)
	if err != nil {
		return errors.Join(err, sink.(io.Closer).Close())
	}

	// These lines are all that an application needs. The watcher is the demo's own plugin.
	watcher := &watcher{}
	connector, err := driver.NewConnector(config, sync.FanOut(sink, watcher), driver.Config{
		Tables: map[string]driver.Rule{orderTable: {Target: s.target}},
	})
	if err != nil {
		return err
	}
	db := sql.OpenDB(connector)
	defer func() { err = errors.Join(err, db.Close()) }()

	story := &story{settings: s, db: db, mirror: sink.(sync.Scanner), watcher: watcher, out: out}
	story.say("lockstep is mirroring %s from %s to %s.", orderTable, server, s.sink)
	return story.tell(ctx)
}

func openSink(ctx context.Context, s settings) (sync.Plugin, error) {
	key, known := map[string]string{"bolt": "path", "elasticsearch": "url", "mongo": "url", "box": "address"}[s.sink]
	if !known {
		return nil, fmt.Errorf("-sink is %q; want bolt, elasticsearch, mongo or box", s.sink)
	}
	if s.address == "" {
		return nil, fmt.Errorf("-sink %s needs its %s in -address", s.sink, key)
	}
	section, err := sync.ParseSettings(fmt.Appendf(nil, "%s: %q", key, s.address))
	if err != nil {
		return nil, err
	}
	return sync.Open(ctx, s.sink, section)
}

// createTable refuses a table that an earlier run did not make, since the story empties it.
func createTable(ctx context.Context, dsn string) (*mysql.Config, error) {
	config, err := mysql.ParseDSN(dsn)
	if err != nil {
		return nil, fmt.Errorf("-mysql: %w", err)
	}
	db, err := sql.Open("mysql", dsn)
	if err != nil {
		return nil, err
	}
	defer db.Close()
	if config.DBName == "" {
		if _, err := db.ExecContext(ctx, "CREATE DATABASE IF NOT EXISTS "+defaultDatabase); err != nil {
			return nil, err
		}
	}
	config.DBName = cmp.Or(config.DBName, defaultDatabase)
	table := "`" + strings.ReplaceAll(config.DBName, "`", "``") + "`." + orderTable
	if _, err := db.ExecContext(ctx, "CREATE TABLE IF NOT EXISTS "+table+` (
		order_id BIGINT PRIMARY KEY,
		price    DECIMAL(10,2) NOT NULL,
		user_id  BIGINT NOT NULL,
		status   VARCHAR(50) NOT NULL
	) COMMENT '`+tableComment+"'"); err != nil {
		return nil, err
	}
	var name, definition string
	if err := db.QueryRowContext(ctx, "SHOW CREATE TABLE "+table).Scan(&name, &definition); err != nil {
		return nil, err
	}
	if !strings.Contains(definition, tableComment) {
		return nil, fmt.Errorf("%s exists and is not the demo's; name another database in -mysql", table)
	}
	return config, nil
}
