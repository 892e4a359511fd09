package box_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tarantool/go-tarantool/v3"

	"github.com/lockstep-sql/lockstep/image"
	"github.com/lockstep-sql/lockstep/plugins/box"
	"github.com/lockstep-sql/lockstep/sync"
)

func TestBadConfigs(t *testing.T) {
	for yaml, want := range map[string]string{
		"":                                       "set address",
		"host: 127.0.0.1:1":                      "valid keys",
		"address: localhost":                     "host:port",
		"address: app:secret@127.0.0.1:1":        "user and password",
		"{address: '127.0.0.1:1', shards: [{}]}": "not both",
		"{address: '127.0.0.1:1', password: secret}":                       "without user",
		"{address: '127.0.0.1:1', timeout: -1s}":                           "at least 1ms",
		"{address: '127.0.0.1:1', shard_by: {a: []}}":                      "no field",
		"shards: [{replicas: ['127.0.0.1:1']}]":                            "shard 0: masters is empty",
		"shards: [{masters: ['127.0.0.1:1']}, {masters: ['127.0.0.1:1']}]": "also in shard 0",
	} {
		config, err := box.ParseConfig([]byte(yaml))
		if err == nil {
			_, err = box.New(config)
		}
		mentions(t, err, want)
		equal(t, strings.Contains(err.Error(), "secret"), false)
	}
}

type doerFunc func(tarantool.Request) tarantool.Future

func (f doerFunc) Do(request tarantool.Request) tarantool.Future { return f(request) }

func TestReplicas(t *testing.T) {
	ctx, config := t.Context(), twoShards(t)
	var toReplica atomic.Int64
	config.Wrap = func(instance box.Instance, next tarantool.Doer) tarantool.Doer {
		return doerFunc(func(request tarantool.Request) tarantool.Future {
			if instance == (box.Instance{Shard: 0, Address: replica0.address, Replica: true}) {
				toReplica.Add(1)
			}
			return next.Do(request)
		})
	}
	space, _ := accounts(t, config, shard0, shard1)
	must(space.OnShard(0).Insert(ctx, account{Email: "a"}))
	must(space.OnShard(1).Insert(ctx, account{Email: "b"}))
	must(space.By("email").Get(ctx, "a"))
	equal(t, toReplica.Load(), 0)

	replica0.catchUp(t, shard0)
	records := must(space.FromReplicas().By("email").Select(ctx, "a", "b")).Records
	equal(t, []bool{records[0].FromReplica(), records[0].ReadOnly(), toReplica.Load() > 0}, []bool{true, true, true})
	is(t, records[0].Inc("age").Update(ctx), box.ErrReadOnly)
	is(t, records[0].Delete(ctx), box.ErrReadOnly)
	check(t, records[1].Inc("age").Update(ctx)) // shard 1 has no replica
}

func TestUnavailableShard(t *testing.T) {
	ctx, second := t.Context(), privateServer(t, "")
	config := shardsOf(shard0, second)
	space, name := accounts(t, config, shard0, second)
	plugin, table := newPlugin(t, config, ordersByRegion(name+"_m")), newTable(name+"_m", "region:int")
	must(space.OnShard(0).Insert(ctx, account{Email: "a"}))
	must(space.OnShard(1).Insert(ctx, account{Email: "b"}))
	second.kill()

	byEmail := space.By("email")
	for _, err := range []error{
		errorOf(byEmail.Select(ctx, "a", "b")), errorOf(byEmail.Partial().Get(ctx, "b")),
		plugin.Ping(ctx), plugin.Cluster().Ping(ctx), plugin.Sync(ctx, puts(table, row(1, 1))),
	} {
		if outage, ok := errors.AsType[*box.UnavailableError](err); !ok || outage.Shard != 1 {
			t.Fatalf("got %v, want shard 1 to be unavailable", err)
		}
	}
	result := must(byEmail.Partial().Select(ctx, "a", "b"))
	equal(t, []any{ids(result), result.Missing}, []any{[]uint64{1}, []int{1}})
	check(t, plugin.Sync(ctx, puts(table, row(2, 0))))

	check(t, second.start())
	equal(t, ids(must(byEmail.Select(ctx, "a", "b"))), []uint64{1, 2})
	check(t, plugin.Sync(ctx, puts(table, row(1, 1))))
	second.kill()
	check(t, second.start())
	check(t, plugin.Sync(ctx, puts(table, row(3, 1))))
	equal(t, second.tuples(t, table.Name), "[[1 1] [3 1]]")
}

func TestFailover(t *testing.T) {
	ctx, first := t.Context(), privateServer(t, "")
	second := privateServer(t, first.address)
	config := box.Config{Access: patient, Shards: []box.Shard{{
		Masters: []string{second.address, first.address}, Replicas: []string{first.address},
	}}}
	space, _ := accounts(t, config, first)
	plugin, table := newPlugin(t, config), newTable("mirror")
	must(space.Insert(ctx, account{Email: "a"}))
	check(t, plugin.Sync(ctx, puts(table, row(1))))

	second.catchUp(t, first)
	first.kill()
	mentions(t, errorOf(space.Get(ctx, 1)), "read-only", first.address)
	second.eval(t, "box.cfg{replication = {}, read_only = false}")
	equal(t, must(space.Insert(ctx, account{Email: "b"})).Value().ID, 2)
	equal(t, must(space.FromReplicas().Get(ctx, 1)).FromReplica(), false)
	check(t, plugin.Sync(ctx, puts(table, row(2))))
	equal(t, second.tuples(t, table.Name), "[[1] [2]]")
}

func TestUnansweredWriteIsNotRepeated(t *testing.T) {
	config := oneShard(t)
	config.Shards, config.Address = []box.Shard{{Masters: []string{shard0.address, "tcp://" + shard0.address}}}, ""
	var name, stored string
	// The answer to any request that changes the stored tuple is lost.
	config.Wrap = func(_ box.Instance, next tarantool.Doer) tarantool.Doer {
		return doerFunc(func(request tarantool.Request) tarantool.Future {
			future := next.Do(request)
			<-future.WaitChan()
			if stored != "" && stored != shard0.tuples(t, name) {
				stored = shard0.tuples(t, name)
				return tarantool.NewFutureWithErr(request, tarantool.ClientError{Code: tarantool.CodeIoError})
			}
			return future
		})
	}
	space, name := accounts(t, config, shard0)
	must(space.Insert(t.Context(), account{ID: 1}))
	stored = shard0.tuples(t, name)
	for _, field := range []string{"flags", "balance"} { // a plain update, and a call of the function
		outage, ok := errors.AsType[*box.UnavailableError](must(space.Get(t.Context(), 1)).Inc(field).Update(t.Context()))
		equal(t, ok && outage.MaybeApplied, true)
	}
	equal(t, must(space.Get(t.Context(), 1)).Value(), account{ID: 1, City: "Oslo", Balance: 1, Flags: 1})
}

func TestStalledServer(t *testing.T) {
	s := privateServer(t, "")
	plugin := newPlugin(t, shardsOf(s))
	check(t, plugin.Ping(t.Context()))
	s.admin.Do(tarantool.NewEvalRequest("require('ffi').cdef('int sleep(int);') require('ffi').C.sleep(600)"))
	for err := error(nil); err == nil; { // until the sleep has begun
		ctx, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
		if err = plugin.Sync(ctx, puts(newTable("t"), row(1))); err != nil {
			is(t, err, context.DeadlineExceeded)
		}
		cancel()
	}
	impatient := newCluster(t, box.Config{Address: s.address, ConnectTimeout: 50 * time.Millisecond})
	mentions(t, impatient.Ping(t.Context()), "shard 0 is unavailable")
	check(t, impatient.Close())
	is(t, impatient.Ping(t.Context()), box.ErrClosed)
}

// The grants of docs/box.md.
var (
	createGrants = []string{
		"'create', 'space'",
		"'read,write', 'space', '_space'",
		"'read,write', 'space', '_index'",
		"'read,write', 'space', '_schema'",
		"'read', 'space', '_space_sequence'",
	}
	writeGrants = []string{"'read,write', 'space', 'orders'", "'read,write', 'space', '_lockstep_versions_orders'"}
)

func TestLeastGrants(t *testing.T) {
	ctx, s := t.Context(), privateServer(t, "")
	users := 0
	configWith := func(procedure bool, grants ...string) box.Config {
		users++
		user := fmt.Sprint("user", users)
		lua := fmt.Sprintf("box.session.su('admin')\nbox.schema.user.create('%s', {password = 'pw'})\n", user)
		if procedure {
			lua += box.ProcedureLua(user)
		}
		for _, grant := range grants {
			lua += fmt.Sprintf("box.schema.user.grant('%s', %s)\n", user, grant)
		}
		s.eval(t, lua)
		return must(box.ParseConfig(fmt.Appendf(nil, "{user: %s, password: pw, connect_timeout: 1m, shards: [{masters: ['%s']}]}", user, s.address)))
	}
	exercise := func(config box.Config, name string, columns ...string) error {
		plugin, table := newPlugin(t, config, ordersByRegion(name)), newTable(name, "region:int")
		wide := newTable(name, append([]string{"region:int"}, columns...)...)
		return errors.Join(
			plugin.Sync(ctx, puts(table, row(1, 0), row(2, 0))),
			plugin.Sync(ctx, puts(wide, append(row(3, 0), make(image.Row, len(columns))...))),
			plugin.Sync(ctx, batch(sync.Repair, image.Change{Table: table, Before: row(1, nil)})),
			plugin.Scan(ctx, table, func([]sync.Document) error { return nil }),
			errorOf(plugin.Fetch(ctx, table, []image.Key{{int64(2)}})),
			plugin.Remove(ctx, table, []string{"2"}))
	}
	check(t, exercise(configWith(false, append(createGrants, "'execute', 'universe'")...), "evaluated", "note:text"))
	s.kill()
	check(t, s.start())
	mentions(t, exercise(configWith(false, createGrants...), "denied"), "ProcedureLua")
	check(t, exercise(configWith(true, createGrants...), "orders", "note:text"))
	for i, grant := range createGrants {
		others := append(createGrants[:i:i], createGrants[i+1:]...)
		if exercise(configWith(true, others...), fmt.Sprint("without", i), "note:text") == nil {
			t.Errorf("the grant %s is not needed", grant)
		}
	}
	check(t, exercise(configWith(true, writeGrants...), "orders", "note:text"))
	reader := ordersByRegion("orders").On(newCluster(t, configWith(false, "'read', 'space', 'orders'")))
	equal(t, must(reader.Get(ctx, 3)).Value().ID, 3)

	_, name := accounts(t, shardsOf(s), s)
	writer := box.MustDeclare(box.Description[account]{Space: name}).On(newCluster(t,
		configWith(true, "'read,write', 'space', '"+name+"'", "'read,write', 'space', '_lockstep_sequences'")))
	check(t, must(writer.Insert(ctx, account{})).Inc("age").Inc("age").Update(ctx))
}
