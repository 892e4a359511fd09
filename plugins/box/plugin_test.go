package box_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	stdsync "sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/lockstep-sql/lockstep/image"
	"github.com/lockstep-sql/lockstep/internal/testserver"
	"github.com/lockstep-sql/lockstep/plugins/box"
	"github.com/lockstep-sql/lockstep/sync"
	"github.com/lockstep-sql/lockstep/sync/synctest"
)

func TestConformance(t *testing.T) {
	byLastColumn := func(t testing.TB, tables []*image.Table) box.Config {
		config := twoShards(t)
		config.ShardBy = map[string][]string{}
		for _, table := range tables {
			config.ShardBy[table.TargetName()] = []string{table.Columns[len(table.Columns)-1].FieldName()}
		}
		return config
	}
	for name, configure := range map[string]func(testing.TB, []*image.Table) box.Config{
		"OneShard":   func(t testing.TB, _ []*image.Table) box.Config { return oneShard(t) },
		"TwoShards":  func(t testing.TB, _ []*image.Table) box.Config { return twoShards(t) },
		"MovingRows": byLastColumn,
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Run(t, synctest.Harness{
				Open:    func(t *testing.T, tables []*image.Table) sync.Plugin { return newPlugin(t, configure(t, tables)) },
				Fencing: synctest.FenceDeletes,
			})
		})
	}
}

// newTable has the key id, and then columns written as name:kind.
func newTable(name string, columns ...string) *image.Table {
	table := &image.Table{Schema: "shop", Name: name, Key: []int{0}, Columns: []image.Column{{Name: "id", Kind: image.KindInt}}}
	kinds := map[string]image.Kind{"int": image.KindInt, "text": image.KindString, "bytes": image.KindBytes, "double": image.KindDouble}
	for _, column := range columns {
		name, kind, _ := strings.Cut(column, ":")
		table.Columns = append(table.Columns, image.Column{Name: name, Kind: kinds[kind], Nullable: true})
	}
	return table
}

func row(values ...any) image.Row {
	for i, value := range values {
		if n, ok := value.(int); ok {
			values[i] = int64(n)
		}
	}
	return values
}

var lastVersion atomic.Uint64

func batch(cause sync.Cause, changes ...image.Change) *sync.Batch {
	return &sync.Batch{Cause: cause, Changes: changes, Version: lastVersion.Add(2)}
}

func puts(table *image.Table, rows ...image.Row) *sync.Batch {
	b := batch(sync.Commit)
	for _, row := range rows {
		b.Changes = append(b.Changes, image.Change{Table: table, After: row})
	}
	return b
}

func scan(t *testing.T, plugin *box.Plugin, table *image.Table) (documents []sync.Document) {
	t.Helper()
	check(t, plugin.Scan(t.Context(), table, func(page []sync.Document) error {
		documents = append(documents, page...)
		return nil
	}))
	return documents
}

func TestAddressIsEnough(t *testing.T) {
	settings := must(sync.ParseSettings([]byte("address: " + oneShard(t).Address)))
	plugin := must(sync.Open(t.Context(), "box", settings)).(*box.Plugin)
	defer plugin.Close()
	name := testserver.Name() + "'] os.exit() --"
	table := newTable(name, "data:bytes", "ratio:double")
	check(t, plugin.Sync(t.Context(), puts(table, row(1, []byte("hi"), 2.0))))
	check(t, plugin.Ping(t.Context()))
	equal(t, plugin.Identity(), "box:"+shard0.address)
	equal(t, shard0.eval(t, `
		local space, fields = box.space[...], {}
		for _, field in ipairs(space:format()) do table.insert(fields, field.name .. ':' .. field.type) end
		return fields, space.index[0].parts[1].fieldno, require('msgpack').encode(space:get(1)):hex()`, name),
		"[id:integer data:varbinary ratio:number] 1 9301c4026869cb4000000000000000")
}

func TestColumnsNeverShift(t *testing.T) {
	name := testserver.Name()
	old, altered := newTable(name, "a:text", "b:text"), newTable(name, "c:text", "b:text")
	first, second := newPlugin(t, oneShard(t)), newPlugin(t, oneShard(t))
	check(t, first.Sync(t.Context(), puts(old, row(1, "a1", "b1"))))
	check(t, second.Sync(t.Context(), puts(altered, row(2, "c2", "b2"))))
	check(t, first.Sync(t.Context(), puts(old, row(3, "a3", "b3"))))
	check(t, first.Sync(t.Context(), puts(newTable(name, "b:int"), row(4, 44))))
	equal(t, shard0.tuples(t, name), "[[1 a1 b1] [2 <nil> b2 c2] [3 a3 b3 <nil>] [4 <nil> 44 <nil>]]")

	documents := scan(t, first, altered)
	equal(t, documents[0], sync.Document{ID: "1", Row: row(1, nil, "b1"), Extra: []string{"a"}})
	equal(t, documents[3].Row, row(4, nil, sync.Unreadable{}))
}

func TestProcessesExtendOneSpaceAtOnce(t *testing.T) {
	name, config := testserver.Name(), oneShard(t)
	var wg stdsync.WaitGroup
	var tables []*image.Table
	for i := range 6 {
		plugin, table := newPlugin(t, config), newTable(name, fmt.Sprintf("c%d:int", i))
		tables = append(tables, table)
		wg.Go(func() {
			if err := plugin.Sync(t.Context(), puts(table, row(i, 100+i))); err != nil {
				t.Error(err)
			}
		})
	}
	wg.Wait()
	for i, table := range tables {
		equal(t, must(newPlugin(t, config).Fetch(t.Context(), table, []image.Key{{int64(i)}}))[0].Row, row(i, 100+i))
	}
}

func TestDroppedSpaceStartsAfresh(t *testing.T) {
	plugin, table := newPlugin(t, oneShard(t)), newTable(testserver.Name(), "v:text")
	check(t, plugin.Sync(t.Context(), puts(table, row(1, "old"), row(2, "old"))))
	shard0.eval(t, "box.space[...]:drop()", table.Name)
	equal(t, len(scan(t, plugin, table)), 0)
	again := puts(table, row(1, "new"))
	again.Version = 0
	check(t, plugin.Sync(t.Context(), again))
	equal(t, shard0.tuples(t, table.Name), "[[1 new]]")
}

func TestBatchIsAtomic(t *testing.T) {
	plugin := newPlugin(t, oneShard(t))
	a, b := newTable(testserver.Name(), "v:text"), newTable(testserver.Name(), "v:text")
	check(t, plugin.Sync(t.Context(), puts(a, row(1, "kept"))))
	err := plugin.Sync(t.Context(), batch(sync.Commit,
		image.Change{Table: a, Before: row(1, "kept")},
		image.Change{Table: a, After: row(2, "new")},
		image.Change{Table: b, After: row(1, strings.Repeat("secret", 1<<19))}))
	mentions(t, err, "memtx_max_tuple_size")
	equal(t, scan(t, plugin, a), []sync.Document{{ID: "1", Row: row(1, "kept")}})
}

func TestExistingSpace(t *testing.T) {
	plugin, table := newPlugin(t, oneShard(t)), newTable(testserver.Name(), "email:text")
	shard0.eval(t, `
		local space = box.schema.space.create(..., {format = {{'email', 'string'}, {'id', 'unsigned'}}})
		space:create_index('pk', {parts = {'id'}})
		space:create_index('email', {parts = {'email'}})
		space:insert{'foreign', 9}`, table.Name)
	check(t, plugin.Sync(t.Context(), puts(table, row(1, "a"), row(2, "b"))))
	check(t, plugin.Sync(t.Context(), puts(table, row(1, "b"), row(2, "a"))))
	equal(t, shard0.tuples(t, table.Name), "[[b 1] [a 2] [foreign 9]]")
	equal(t, len(scan(t, plugin, table)), 2)

	shard0.eval(t, "box.space[...]:before_replace(function(_, new) error('bad row ' .. new[1]) end)", table.Name)
	err := plugin.Sync(t.Context(), puts(table, row(3, "secret")))
	if err == nil || strings.Contains(err.Error(), "secret") {
		t.Fatalf("got %v, want an error without the row", err)
	}
}

func TestRefusedSpaces(t *testing.T) {
	plugin, table := newPlugin(t, oneShard(t)), newTable(testserver.Name(), "v:text")
	check(t, plugin.Sync(t.Context(), puts(table, row(1, "a"))))

	rekeyed := newTable(table.Name, "v:text")
	rekeyed.Key = []int{0, 1}
	mentions(t, plugin.Sync(t.Context(), puts(rekeyed, row(1, "a"))), "primary key", "(id, v)", "backfill")
	retyped := newTable(table.Name, "v:text")
	retyped.Columns[0].Kind = image.KindString
	mentions(t, plugin.Sync(t.Context(), puts(retyped, row("1", "a"))), "key field id")
	mentions(t, plugin.Sync(t.Context(), puts(newTable("_user"), row(1))), "reserved")

	shard0.eval(t, "local space = box.space[...] local format = space:format() format[1].lockstep = 2 space:format(format)", table.Name)
	mentions(t, plugin.Sync(t.Context(), puts(table, row(2, "b"))), "format 2")
	mentions(t, errorOf(plugin.Fetch(t.Context(), table, []image.Key{{int64(1)}})), "format 2")
	reader := box.MustDeclare(box.Description[struct{ ID int }]{Space: table.Name}).On(plugin.Cluster())
	mentions(t, errorOf(reader.Get(t.Context(), 1)), "format 2")
	equal(t, shard0.tuples(t, table.Name), "[[1 a]]")
}

func TestTombstonesExpire(t *testing.T) {
	config := oneShard(t)
	config.TombstoneLifetime = time.Millisecond
	plugin, table := newPlugin(t, config), newTable(testserver.Name())
	deletes := func(from, to int) *sync.Batch {
		b := batch(sync.Commit)
		for id := from; id < to; id++ {
			b.Changes = append(b.Changes, image.Change{Table: table, Before: row(id)})
		}
		return b
	}
	check(t, plugin.Sync(t.Context(), puts(table, row(1000))))
	check(t, plugin.Sync(t.Context(), deletes(0, 50)))
	time.Sleep(1100 * time.Millisecond) // lifetimes are rounded up to a second
	check(t, plugin.Sync(t.Context(), deletes(50, 60)))
	equal(t, shard0.eval(t, "return box.space['_lockstep_versions_' .. ...]:len()", table.Name), "11")
}

type order struct {
	ID     int64
	Note   *string
	Region int64
}

func ordersByRegion(name string) *box.Model[order] {
	return box.MustDeclare(box.Description[order]{
		Space: name, Mirror: true,
		Indexes: []box.Index{{Name: "region", Fields: []string{"region"}, Limit: 10}},
		ShardBy: []string{"region"},
		Shard:   func(o order, shards int) int { return int(o.Region) },
	})
}

func TestRowMovesBetweenShards(t *testing.T) {
	ctx, table := t.Context(), newTable(testserver.Name(), "region:int")
	plugin := newPlugin(t, twoShards(t), ordersByRegion(table.Name))
	holds := func(first, second string) {
		t.Helper()
		equal(t, []string{shard0.tuples(t, table.Name), shard1.tuples(t, table.Name)}, []string{first, second})
	}
	insert := puts(table, row(1, 0))
	check(t, plugin.Sync(ctx, insert))
	holds("[[1 0]]", "[]")
	move := batch(sync.Commit, image.Change{Table: table, Before: row(1, 0), After: row(1, 1)})
	check(t, plugin.Sync(ctx, move))
	check(t, plugin.Sync(ctx, insert)) // late
	holds("[]", "[[1 1]]")
	check(t, plugin.Sync(ctx, move.Inverse()))
	check(t, plugin.Sync(ctx, move)) // late
	holds("[[1 0]]", "[]")
	check(t, plugin.Sync(ctx, batch(sync.Repair, image.Change{Table: table, After: row(1, 1)})))
	holds("[]", "[[1 1]]")
	check(t, plugin.Sync(ctx, batch(sync.Repair, image.Change{Table: table, Before: row(1, nil)})))
	holds("[]", "[]")

	unruled := newPlugin(t, twoShards(t))
	for _, err := range []error{
		unruled.Sync(ctx, puts(table, row(2, 0))), unruled.Scan(ctx, table, nil),
		errorOf(unruled.Fetch(ctx, table, []image.Key{{int64(1)}})),
	} {
		mentions(t, err, "sharded by function(region) over 2")
	}
	mentions(t, plugin.Sync(ctx, puts(table, row(2, 7))), "chose shard 7")
	mentions(t, plugin.Sync(ctx, puts(table, row(2, box.AllShards))), "one shard")
	mentions(t, plugin.Sync(ctx, puts(newTable(table.Name), row(2))), `no field "region"`)
}

func TestAddingAShard(t *testing.T) {
	ctx, table := t.Context(), newTable(testserver.Name())
	var rows []image.Row
	for id := range 200 {
		rows = append(rows, row(id*2))
	}
	check(t, newPlugin(t, oneShard(t)).Sync(ctx, puts(table, rows...)))
	plugin := newPlugin(t, twoShards(t))
	misplaced := func() (ids []string) {
		for _, document := range scan(t, plugin, table) {
			if document.ID != table.ID(document.Row) {
				ids = append(ids, document.ID)
			}
		}
		return ids
	}
	ids := misplaced()
	if len(ids) < 70 || len(ids) > 130 {
		t.Fatalf("%d of 200 rows belong on the new shard", len(ids))
	}
	check(t, plugin.Remove(ctx, table, ids[:10]))
	equal(t, misplaced(), ids[10:])

	backfill := puts(table, rows...)
	backfill.Cause = sync.Repair
	check(t, plugin.Sync(ctx, backfill))
	check(t, plugin.Remove(ctx, table, ids))
	equal(t, misplaced(), nil)
	equal(t, len(scan(t, plugin, table)), 200)
}

func TestOneModelServesBothHalves(t *testing.T) {
	ctx, name := t.Context(), testserver.Name()
	model := ordersByRegion(name)
	plugin := newPlugin(t, twoShards(t), model)
	orders := model.On(plugin.Cluster())
	check(t, plugin.Sync(ctx, puts(newTable(name, "region:int"), row(1, 1))))
	record := must(orders.Get(ctx, 1)) // on all shards, one of which has had no row
	equal(t, record.Value(), order{ID: 1, Region: 1})
	equal(t, []any{record.Shard(), record.ReadOnly()}, []any{1, true})

	check(t, plugin.Sync(ctx, puts(newTable(name, "note:text", "region:int"), row(2, "added", 1))))
	equal(t, must(orders.By("region").Select(ctx, 1)).Values(), []order{{1, nil, 1}, {2, new("added"), 1}})

	// A description that does not say Mirror finds out from the space.
	plain := box.MustDeclare(box.Description[order]{Space: name})
	unaware := plain.On(newCluster(t, shardsOf(shard1)))
	for _, err := range []error{
		record.Set("note", "x").Update(ctx), record.Delete(ctx), orders.Delete(ctx, 1), errorOf(orders.Insert(ctx, order{})),
		must(unaware.Get(ctx, 2)).Set("note", "x").Update(ctx), unaware.Delete(ctx, 2), errorOf(unaware.Insert(ctx, order{})),
	} {
		is(t, err, box.ErrReadOnly)
	}
	mentions(t, errorOf(plain.On(plugin.Cluster()).Get(ctx, 1)), "function(region) over 2", "hash(id) over 2")
}

func TestPluginAndModelHashAlike(t *testing.T) {
	type item struct {
		ID  uint32
		Tag string
	}
	config, table := twoShards(t), newTable(testserver.Name(), "tag:text")
	config.ShardBy = map[string][]string{table.Name: {"tag", "id"}}
	plugin := newPlugin(t, config)
	model := box.MustDeclare(box.Description[item]{
		Space: table.Name, Mirror: true, ShardBy: []string{"tag", "id"},
		Indexes: []box.Index{{Name: "tag", Fields: []string{"id", "tag"}, Unique: true}},
	})
	shard0.eval(t, model.Lua()) // before the plugin's first write on one shard, and after it on the other
	var keys []any
	for id := range 40 {
		check(t, plugin.Sync(t.Context(), puts(table, row(id*1000, "t"))))
		keys = append(keys, box.Key{id * 1000, "t"})
	}
	shard1.eval(t, model.Lua())
	records := must(model.On(plugin.Cluster()).By("tag").Select(t.Context(), keys...)).Records
	equal(t, len(records), 40)
	equal(t, slices.ContainsFunc(records, func(r *box.Record[item]) bool { return r.Shard() == 1 }), true)
}

func is(t testing.TB, err, target error) {
	t.Helper()
	if !errors.Is(err, target) {
		t.Fatalf("got the error %v, want %v", err, target)
	}
}
