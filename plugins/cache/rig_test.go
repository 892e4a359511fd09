package cache_test

import (
	"context"
	"database/sql"
	"errors"
	"log/slog"
	"sync/atomic"
	"testing"

	"github.com/lockstep-sql/lockstep/image"
	"github.com/lockstep-sql/lockstep/internal/testserver"
	"github.com/lockstep-sql/lockstep/plugins/cache"
	_ "github.com/lockstep-sql/lockstep/plugins/cache/redis"
	. "github.com/lockstep-sql/lockstep/plugins/internal/plugintest"
	"github.com/lockstep-sql/lockstep/sync"
)

func TestMain(m *testing.M) { Main(m) }

// rig stands in for the driver, so that a test can stop a commit at any step.
type rig struct {
	*testserver.Database
	t      testing.TB
	config cache.Config
	users  *image.Table
	logger *slog.Logger
	plugin *cache.Plugin
	cache  *cache.Cache
}

func eachStore(t *testing.T, test func(t *testing.T, store string)) {
	t.Run("memory", func(t *testing.T) { test(t, "memory") })
	t.Run("redis", func(t *testing.T) { test(t, redisURL(t)) })
}

func redisURL(t testing.TB) string {
	return testserver.Env(t, "LOCKSTEP_TEST_REDIS") + "?prefix=" + testserver.Name()
}

func inStore(url string) cache.Config {
	return cache.Config{URL: url}
}

func newRig(t testing.TB, config cache.Config) *rig {
	db := testserver.MySQL(t)
	db.Exec(t, `CREATE TABLE users (id INT PRIMARY KEY, team INT, name VARCHAR(20), visits INT, secret INT, born DATETIME)`,
		`INSERT INTO users (id, team, name, visits) VALUES (1, 10, 'ann', 0), (2, 20, 'bob', 0)`)
	first := rig{Database: db, t: t, config: config, logger: slog.New(slog.DiscardHandler), users: &image.Table{
		Schema: db.Name, Name: "users", Key: []int{0}, Columns: []image.Column{
			{Name: "id", Kind: image.KindInt, SQLType: "int"}, {Name: "team", Kind: image.KindInt}, {Name: "name"},
			{Name: "visits", Kind: image.KindInt}, {Name: "born", Kind: image.KindDateTime, SQLType: "datetime"},
		},
	}}
	return first.process()
}

// process returns the same database as another process would see it.
func (r rig) process() *rig {
	r.plugin = Must(cache.New(r.config))
	r.t.Cleanup(func() { _ = r.plugin.Close() })
	r.cache = Must(cache.Of(r.t.Context(), &r))
	return &r
}

func (r *rig) Plugin() sync.Plugin { return r.plugin }

func (r *rig) Source(context.Context) (sync.Source, error) {
	tables := func(context.Context) ([]*image.Table, error) { return []*image.Table{r.users}, nil }
	return sync.Source{DB: r.Plain, Schema: r.Name, Tables: tables, Logger: r.logger}, nil
}

// write is a transaction that has changed a user and has not reached Sync.
type write struct {
	rig   *rig
	tx    *sql.Tx
	batch *sync.Batch
}

func (r *rig) begin(id int, statement string) *write {
	tx := Must(r.Plain.Begin())
	r.t.Cleanup(func() { _ = tx.Rollback() })
	read := func() image.Row {
		var team, visits int64
		var name string
		err := tx.QueryRow("SELECT team, name, visits FROM users WHERE id = ?", id).Scan(&team, &name, &visits)
		if errors.Is(err, sql.ErrNoRows) {
			return nil
		}
		Check(err)
		return image.Row{int64(id), team, name, visits, nil}
	}
	before := read()
	Must(tx.Exec(statement))
	// Concurrent transactions can share a version.
	return &write{r, tx, &sync.Batch{Version: 2, Changes: []image.Change{{Table: r.users, Before: before, After: read()}}}}
}

func (w *write) sync() *write   { Check(w.rig.plugin.Sync(w.rig.t.Context(), w.batch)); return w }
func (w *write) commit() *write { Check(w.tx.Commit()); return w }
func (w *write) after()         { Check(w.rig.plugin.AfterCommit(w.rig.t.Context(), w.batch)) }
func (w *write) finish()        { w.sync().commit().after() }

type byID struct{ ID int }

// probe is a piece whose next load can be paused after it has read MySQL.
type probe[A comparable] struct {
	*cache.Piece[A, string]
	t     testing.TB
	pause atomic.Pointer[chan struct{}]
}

func define[A comparable](r *rig, spec cache.Spec[A, string], query string, args func(A) []any) *probe[A] {
	p := &probe[A]{t: r.t}
	spec.Load = func(ctx context.Context, a A) (value string, err error) {
		err = r.Plain.QueryRowContext(ctx, query, args(a)...).Scan(&value)
		if pause := p.pause.Swap(nil); pause != nil {
			*pause <- struct{}{}
			<-*pause
		}
		return value, err
	}
	p.Piece = Must(cache.Define(r.t.Context(), r.cache, spec))
	return p
}

func nameSpec() cache.Spec[byID, string] {
	return cache.Spec[byID, string]{Prefix: "NAME", DependsOn: []cache.Dependency{
		{Table: "users", Columns: []string{"name"}, By: map[string]string{"id": "ID"}},
	}}
}

func (r *rig) namesAs(spec cache.Spec[byID, string]) *probe[byID] {
	return define(r, spec, "SELECT name FROM users WHERE id = ?", func(a byID) []any { return []any{a.ID} })
}

func (r *rig) names() *probe[byID] { return r.namesAs(nameSpec()) }

func (r *rig) teams() *probe[byID] {
	return define(r, cache.Spec[byID, string]{Prefix: "TEAM", DependsOn: []cache.Dependency{
		{Table: "users", Columns: []string{"name"}, By: map[string]string{"team": "ID"}},
	}}, "SELECT COALESCE(GROUP_CONCAT(name ORDER BY id), '') FROM users WHERE team = ?", func(a byID) []any { return []any{a.ID} })
}

func (r *rig) everyone(spec cache.Spec[cache.None, string]) *probe[cache.None] {
	spec.Prefix, spec.DependsOn = "ALL", []cache.Dependency{{Table: "us*", Columns: []string{"name"}}}
	return define(r, spec, "SELECT GROUP_CONCAT(name ORDER BY id) FROM users", func(cache.None) []any { return nil })
}

// want checks a Get's value, and how many loads it took.
func (p *probe[A]) want(args A, value string, loads uint64) {
	p.t.Helper()
	before := p.Stats().Loads
	got, err := p.Get(p.t.Context(), args)
	if took := p.Stats().Loads - before; got != value || err != nil || took != loads {
		p.t.Fatalf("Get(%v) = %q, %v in %d loads; want %q in %d", args, got, err, took, value, loads)
	}
}

// getAsync returns a function that waits for the value.
func (p *probe[A]) getAsync(args A) func() string {
	result := make(chan string, 1)
	go func() {
		value, err := p.Get(p.t.Context(), args)
		if err != nil {
			value = err.Error()
		}
		result <- value
	}()
	return func() string { return <-result }
}

// pauseLoad calls start, and returns once a load has read MySQL.
func (p *probe[A]) pauseLoad(start func()) (resume func()) {
	pause := make(chan struct{})
	p.pause.Store(&pause)
	start()
	<-pause
	return func() { close(pause) }
}

// slowGet starts a Get whose load has read MySQL and ends only with finish.
func (p *probe[A]) slowGet(args A) (finish func() string) {
	var result func() string
	resume := p.pauseLoad(func() { result = p.getAsync(args) })
	return func() string { resume(); return result() }
}
