package main

import (
	"cmp"
	"context"
	"crypto/rand"
	"database/sql"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/go-sql-driver/mysql"

	"github.com/lockstep-sql/lockstep/internal/testproxy"
)

// lab is the database that a run works in.
type lab struct {
	options
	server *mysql.Config
	// db loads and checks rows, and is never timed.
	db *sql.DB
	// turns is how often a rate is taken, after once to warm up.
	turns int
}

// serverAddress returns the value of a server's variable.
func serverAddress(variable string) (string, error) {
	value := os.Getenv(variable)
	if value == "" || value == "none" {
		return "", fmt.Errorf("%s names no server; docs/testing.md says how to start one", variable)
	}
	return value, nil
}

const namePrefix = "bench_"

// freshName returns a name for a database, index or collection of one run.
func freshName() string { return namePrefix + strings.ToLower(rand.Text()[:12]) }

func openLab(ctx context.Context, o options) (*lab, error) {
	dsn, err := serverAddress("LOCKSTEP_TEST_MYSQL")
	if err != nil {
		return nil, err
	}
	server, err := mysql.ParseDSN(dsn)
	if err != nil {
		return nil, err
	}
	root, err := openPlain(server, false)
	if err != nil {
		return nil, err
	}
	defer root.Close()
	server.DBName = cmp.Or(o.database, freshName())
	if _, err := root.ExecContext(ctx, "CREATE DATABASE IF NOT EXISTS "+quote(server.DBName)+" CHARACTER SET utf8mb4"); err != nil {
		return nil, err
	}
	db, err := openPlain(server, true)
	return &lab{options: o, server: server, db: db, turns: 5}, err
}

func quote(name string) string { return "`" + strings.ReplaceAll(name, "`", "``") + "`" }

func openPlain(server *mysql.Config, interpolate bool) (*sql.DB, error) {
	server = server.Clone()
	server.InterpolateParams = interpolate
	connector, err := mysql.NewConnector(server)
	if err != nil {
		return nil, err
	}
	return sql.OpenDB(connector), nil
}

func (l *lab) close() (err error) {
	if l.database == "" {
		_, err = l.db.Exec("DROP DATABASE " + quote(l.server.DBName))
	}
	return errors.Join(err, l.db.Close())
}

// through returns a proxy to MySQL, and the settings that connect by way of it.
func (l *lab) through(delay time.Duration) (*testproxy.Proxy, *mysql.Config, error) {
	proxy, err := testproxy.Listen(l.server.Addr, delay)
	if err != nil {
		return nil, nil, err
	}
	server := l.server.Clone()
	server.Addr = proxy.Addr()
	return proxy, server, nil
}

// measureLink returns how much longer the median ping takes on the link than on loopback.
func (l *lab) measureLink(ctx context.Context) (time.Duration, error) {
	proxy, server, err := l.through(testproxy.Link)
	if err != nil {
		return 0, err
	}
	defer proxy.Close()
	far, err := openPlain(server, false)
	if err != nil {
		return 0, err
	}
	defer far.Close()
	var times [2][]time.Duration
	for range 300 {
		for i, db := range []*sql.DB{l.db, far} {
			start := time.Now()
			if err := db.PingContext(ctx); err != nil {
				return 0, err
			}
			times[i] = append(times[i], time.Since(start))
		}
	}
	return median(times[1]) - median(times[0]), nil
}
