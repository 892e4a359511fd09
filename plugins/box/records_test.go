package box_test

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"net/netip"
	"slices"
	"strings"
	stdsync "sync"
	"testing"
	"time"

	"github.com/lockstep-sql/lockstep/plugins/box"
)

type account struct {
	ID      uint64 `box:",sequence"`
	Email   string
	City    string `default:"Oslo"`
	Age     uint8
	Balance int64
	Flags   uint64
	Nick    *string
}

func accounts(t testing.TB, config box.Config, servers ...*server) (box.Space[account], string) {
	t.Helper()
	description := &box.Description[account]{Indexes: []box.Index{
		{Name: "email", Fields: []string{"email"}, Unique: true},
		{Name: "city_age", Fields: []string{"city", "age"}},
		{Name: "nick", Fields: []string{"nick"}, Limit: 2},
	}}
	return create(t, description, servers...).On(newCluster(t, config)), description.Space
}

func ids(result box.Result[account]) (list []uint64) {
	for _, a := range result.Values() {
		list = append(list, a.ID)
	}
	return list
}

func TestInsertAndDelete(t *testing.T) {
	ctx := t.Context()
	space, name := accounts(t, oneShard(t), shard0)
	record := space.New(account{Email: "a"})
	equal(t, []any{record.Exists(), record.Value().City}, []any{false, "Oslo"})
	is(t, record.Update(ctx), box.ErrNotFound)
	check(t, record.Insert(ctx))
	check(t, space.New(account{Email: "b"}).Set("city", "").Insert(ctx))
	equal(t, shard0.tuples(t, name), "[[1 a Oslo 0 0 0 <nil>] [2 b  0 0 0 <nil>]]")
	equal(t, []any{record.Exists(), record.Shard(), record.ReadOnly(), record.FromReplica()}, []any{true, 0, false, false})
	is(t, errorOf(space.Insert(ctx, account{Email: "a"})), box.ErrDuplicate)

	stale := must(space.Get(ctx, 1))
	check(t, record.Delete(ctx))
	is(t, stale.Inc("balance").Update(ctx), box.ErrNotFound)
	equal(t, record.Exists() || stale.Exists(), false)
	check(t, space.Delete(ctx, 2))
	is(t, space.Delete(ctx, 2), box.ErrNotFound)
	is(t, errorOf(space.Get(ctx, 2)), box.ErrNotFound)
}

func TestSelect(t *testing.T) {
	ctx := t.Context()
	space, _ := accounts(t, twoShards(t), shard0, shard1)
	for id := 1; id <= 1200; id++ {
		must(space.Insert(ctx, account{Email: fmt.Sprint("e", id), City: []string{"Oslo", "Lima"}[id%2], Age: uint8(100 - id%10)}))
	}
	equal(t, ids(must(space.Select(ctx, 9, 5000, uint8(3), 9, 700))), []uint64{9, 3, 700})
	equal(t, ids(must(space.Select(ctx))), nil)
	equal(t, ids(must(space.By("email").Select(ctx, "e7", "e2"))), []uint64{7, 2})
	equal(t, ids(must(space.By("nick").Select(ctx, nil))), []uint64{1, 2})
	byCity := space.By("city_age")
	equal(t, ids(must(byCity.Limit(4).Select(ctx, box.Key{"Oslo", 100}))), []uint64{10, 20, 30, 40})
	equal(t, ids(must(byCity.Limit(3).Select(ctx, "Oslo", "Lima"))), []uint64{8, 18, 28, 9, 19, 29})
	all := ids(must(space.Limit(math.MaxInt).Select(ctx, box.Key{})))
	equal(t, len(all), 1200)
	equal(t, ids(must(space.Select(ctx, box.Keys(all)...))), all)

	record := must(space.Get(ctx, 1))
	equal(t, must(space.OnShard(record.Shard()).Get(ctx, 1)).Value(), record.Value())
	is(t, errorOf(space.OnShard(1-record.Shard()).Get(ctx, 1)), box.ErrNotFound)

	for want, err := range map[string]error{
		"set a Limit":       errorOf(byCity.Select(ctx, box.Key{"Oslo", 100})),
		"index primary":     errorOf(space.Select(ctx, box.Key{})),
		"[primary email":    errorOf(space.By("mail").Select(ctx, "x")),
		"field id":          errorOf(space.Select(ctx, "1")),
		"negative":          errorOf(space.Select(ctx, -1)),
		"fit uint8":         errorOf(byCity.Limit(1).Select(ctx, box.Key{"Oslo", 256})),
		"has 2 values":      errorOf(space.Select(ctx, box.Key{1, 2})),
		"no shard 2":        errorOf(space.OnShard(2).Select(ctx, 1)),
		"must be positive":  errorOf(space.Limit(0).Select(ctx, 1)),
		"whole primary key": space.Delete(ctx, box.Key{}),
		"not with By":       space.By("email").Delete(ctx, "e1"),
	} {
		mentions(t, err, want)
	}
}

func TestOperationsApplyInOrder(t *testing.T) {
	ctx, random := t.Context(), rand.New(rand.NewPCG(1, 2))
	space, _ := accounts(t, oneShard(t), shard0)
	record := must(space.Insert(ctx, account{Flags: 1 << 40}))
	want := record.Value()
	for range 400 {
		for range 1 + random.IntN(5) {
			switch n, bit := random.Uint64N(1<<50), random.UintN(63); random.IntN(10) {
			case 0:
				record.Set("flags", n)
				want.Flags = n
			case 1:
				record.Inc("flags")
				want.Flags++
			case 2:
				record.Dec("balance")
				want.Balance--
			case 3:
				record.Add("balance", int64(n)-1<<49)
				want.Balance += int64(n) - 1<<49
			case 4:
				record.And("flags", n)
				want.Flags &= n
			case 5:
				record.Or("flags", n)
				want.Flags |= n
			case 6:
				record.Xor("flags", n)
				want.Flags ^= n
			case 7:
				record.SetBit("flags", bit)
				want.Flags |= 1 << bit
			case 8:
				record.ClearBit("flags", bit)
				want.Flags &^= 1 << bit
			case 9:
				want.Nick = []*string{nil, new("nick")}[n%2]
				record.Set("nick", want.Nick)
			}
		}
		check(t, record.Update(ctx))
		equal(t, record.Value(), want)
	}
	equal(t, must(space.Get(ctx, want.ID)).Value(), want)
}

func TestUpdateSendsOnlyChanges(t *testing.T) {
	ctx := t.Context()
	space, _ := accounts(t, oneShard(t), shard0)
	stale := must(space.Insert(ctx, account{}))
	var wg stdsync.WaitGroup
	for range 8 {
		wg.Go(func() {
			for range 25 {
				if err := must(space.Get(ctx, 1)).Add("balance", 3).Dec("balance").Inc("age").Update(ctx); err != nil {
					t.Error(err)
				}
			}
		})
	}
	wg.Wait()
	check(t, stale.Set("city", "Lima").Update(ctx))
	equal(t, stale.Value(), account{ID: 1, City: "Lima", Age: 200, Balance: 400})
}

func TestRefusedUpdateChangesNothing(t *testing.T) {
	ctx := t.Context()
	space, _ := accounts(t, oneShard(t), shard0)
	must(space.Insert(ctx, account{Email: "taken"}))
	record := must(space.Insert(ctx, account{Age: 255, Balance: math.MaxInt64}))
	before := record.Value()
	for want, change := range map[string]func(){
		"field age would overflow":     func() { record.Inc("age") },
		"field balance would overflow": func() { record.Inc("balance") },
		"unsigned":                     func() { record.Dec("flags") },
		"duplicate key":                func() { record.Set("email", "taken").Inc("flags").Inc("flags") },
		`no field is named "nope"`:     func() { record.Set("nope", 1) },
		"primary key":                  func() { record.Set("id", 9) },
		"fit uint8":                    func() { record.Set("age", 256) },
		"not a pointer":                func() { record.Set("email", nil) },
		"needs a number":               func() { record.Inc("email") },
		"cannot be added":              func() { record.Add("age", 0.5) },
		"no bit 8":                     func() { record.SetBit("age", 8) },
		"no bit 63":                    func() { record.ClearBit("balance", 63) },
		"mask does not fit":            func() { record.Or("age", 256) },
		"need an integer":              func() { record.Xor("city", 1) },
	} {
		record.Set("city", "Lima")
		change()
		mentions(t, record.Update(ctx), want)
		equal(t, must(space.Get(ctx, before.ID)).Value(), before)
		record.Discard()
	}
	check(t, record.Dec("age").Dec("balance").Update(ctx))
}

var ipv4 = box.CodecOf(
	func(ip netip.Addr) (uint32, error) {
		if !ip.Is4() {
			return 0, fmt.Errorf("%s is not IPv4", ip)
		}
		return binary.BigEndian.Uint32(ip.AsSlice()), nil
	},
	func(n uint32) (netip.Addr, error) {
		return netip.AddrFrom4([4]byte(binary.BigEndian.AppendUint32(nil, n))), nil
	})

func TestFieldTypes(t *testing.T) {
	type Stamps struct{ SeenAt time.Time }
	type host struct {
		Load   float64 `box:",field=4,type=double"`
		Data   []byte
		Up     bool `box:",type=unsigned"`
		Ports  []uint16
		Labels map[string]string
		Stamps
		IPAddress netip.Addr `box:",field=1"`
		Gateway   *netip.Addr
		Scratch   string `box:"-"`
	}
	ctx, config := t.Context(), oneShard(t)
	description := &box.Description[host]{
		Codecs:  map[string]box.Codec{"ip_address": ipv4, "gateway": ipv4},
		Indexes: []box.Index{{Name: "data", Fields: []string{"data", "load"}, Limit: 5}},
	}
	space := create(t, description, shard0).On(newCluster(t, config))
	want := host{
		Load: 2, Data: []byte{0xff, 0}, Up: true, Ports: []uint16{80}, Labels: map[string]string{"k": "v"},
		Stamps: Stamps{time.Unix(1, 1).UTC()}, IPAddress: netip.MustParseAddr("0.0.1.1"),
	}
	record := must(space.Insert(ctx, want))
	equal(t, shard0.eval(t, "return box.space[...]:get(257)", description.Space),
		"[257 <nil> <nil> 2 [255 0] 1 [80] map[k:v] 1970-01-01T00:00:01.000000001Z]")
	equal(t, must(space.By("data").Select(ctx, box.Key{want.Data, 2})).Values(), []host{want})

	want.Load, want.Data, want.Gateway = 5, []byte{}, new(netip.MustParseAddr("0.0.0.9"))
	check(t, record.Inc("load").Add("load", 2.0).Set("data", []byte(nil)).Set("gateway", *want.Gateway).Update(ctx))
	equal(t, must(space.Get(ctx, want.IPAddress)).Value(), want)
	if err := errorOf(space.Get(ctx, netip.IPv6Loopback())); err == nil || strings.Contains(err.Error(), "::1") {
		t.Fatalf("got %v, want an error without the value", err)
	}
}

func TestAdditionStaysWithinTheGoType(t *testing.T) {
	type counters struct {
		ID       int
		Signed   int32
		Unsigned uint32
		Wide     int64
		Ratio    float32
	}
	ctx, config := t.Context(), oneShard(t)
	space := create(t, &box.Description[counters]{}, shard0).On(newCluster(t, config))
	record := must(space.Insert(ctx, counters{}))
	for field, limit := range map[string]any{
		"signed": math.MinInt32, "unsigned": math.MaxUint32, "wide": math.MaxInt64, "ratio": math.MaxFloat32,
	} {
		check(t, record.Add(field, limit).Update(ctx))
		mentions(t, record.Add(field, limit).Update(ctx), "field "+field+" would overflow")
		record.Discard()
		mentions(t, record.Set(field, limit).Add(field, limit).Update(ctx), "field "+field+" would overflow")
		record.Discard()
	}
	equal(t, must(space.Get(ctx, 0)).Value(), counters{0, math.MinInt32, math.MaxUint32, math.MaxInt64, math.MaxFloat32})
}

func TestAdditionFromAStaleRecordStaysWithinTheGoType(t *testing.T) {
	type counters struct {
		ID     int
		I8     int8
		I32    int32
		I64    int64
		U16    uint16
		U32    uint32
		U64    uint64
		Loose  uint64 `box:",type=integer"`
		Strict int32  `box:",type=unsigned"`
	}
	ctx, config := t.Context(), oneShard(t)
	space := create(t, &box.Description[counters]{}, shard0).On(newCluster(t, config))
	for id, limit := range []struct {
		field string
		at    any
		step  int
	}{
		{"i8", math.MaxInt8, 1}, {"i8", math.MinInt8, -1}, {"i32", math.MaxInt32, 1}, {"i32", math.MinInt32, -1},
		{"i64", math.MaxInt64, 1}, {"i64", math.MinInt64, -1}, {"u16", math.MaxUint16, 1}, {"u16", 0, -1},
		{"u32", math.MaxUint32, 1}, {"u32", 0, -1}, {"u64", uint64(math.MaxUint64), 1}, {"u64", 0, -1},
		{"loose", uint64(math.MaxUint64), 1}, {"loose", 0, -1}, {"strict", math.MaxInt32, 1}, {"strict", 0, -1},
	} {
		stale := must(space.Insert(ctx, counters{id, 9, 9, 9, 9, 9, 9, 9, 9}))
		fresh := must(space.Get(ctx, id))
		check(t, fresh.Set(limit.field, limit.at).Update(ctx))
		if stale.Add(limit.field, limit.step).Update(ctx) == nil {
			t.Errorf("%+v: the addition was accepted", limit)
		}
		equal(t, must(space.Get(ctx, id)).Value(), fresh.Value())
		stale.Discard()
		check(t, stale.Add(limit.field, -limit.step).Update(ctx))
		check(t, stale.Add(limit.field, limit.step).Update(ctx))
		equal(t, stale.Value(), fresh.Value())
	}
}

func TestCheckedUpdateKeepsItsValues(t *testing.T) {
	type item struct {
		Digest []byte
		Hits   int
		Text   string
		Wide   uint64
		Ratio  float64 `box:",type=double"`
		Data   []byte
		Tags   map[string]string
	}
	ctx, config := t.Context(), oneShard(t)
	space := create(t, &box.Description[item]{}, shard0).On(newCluster(t, config))
	want := item{[]byte{0xff}, 4, "\xff\x00']]", 1<<53 + 1, 2, []byte{0}, map[string]string{}}
	record := must(space.Insert(ctx, item{Digest: want.Digest, Tags: map[string]string{"a": "b"}}))
	check(t, record.Inc("hits").Set("text", want.Text).Set("wide", want.Wide).Update(ctx))
	check(t, record.Inc("hits").Set("ratio", want.Ratio).Update(ctx))
	check(t, record.Inc("hits").Set("data", want.Data).Update(ctx))
	check(t, record.Inc("hits").Set("tags", want.Tags).Update(ctx))
	equal(t, record.Value(), want)
}

func TestWrongShapes(t *testing.T) {
	type loose struct {
		ID    int
		Small uint8
		Tags  map[string]int
		List  []int8
		Gap   *int `box:",field=6"`
		Hits  int  `default:"10"`
	}
	ctx, cluster := t.Context(), newCluster(t, oneShard(t))
	number := uint32(100000 + rand.IntN(1e6))
	shard0.eval(t, "box.schema.space.create('legacy' .. ..., {id = ...}):create_index('pk')", number)
	space := box.MustDeclare(box.Description[loose]{Number: number}).On(cluster)
	store := func(lua string) { shard0.eval(t, "box.space[...]:replace"+lua, number) }
	for tuple, field := range map[string]string{
		"{1}": "small", "{1, 256}": "small", "{1, -1}": "small", "{1, 'x'}": "small", "{1, 1.5}": "small",
		"{1, box.NULL}": "small", "{1, require('decimal').new(1)}": "small", "{1, 1, 7}": "tags", "{1, 1, {a = 'x'}}": "tags",
		"{1, 1, {[{}] = 1}}": "tags", "{1, 1, {a = 1}, {300}}": "list", "{1, 1, {a = 1}, {a = 1}}": "list",
	} {
		store(tuple)
		err := errorOf(space.Get(ctx, 1))
		is(t, err, box.ErrShape)
		mentions(t, err, "field "+field)
	}
	store("{1, 1, {a = 1}, {}, 'gap', 6, 7, 'more'}")
	equal(t, must(space.Get(ctx, 1)).Value().Hits, 7)

	store("{1, 0, {a = 1}, {}}")
	record := must(space.Get(ctx, 1))
	check(t, record.Inc("hits").Update(ctx))
	equal(t, record.Value().Hits, 11)
	mentions(t, record.Dec("small").Update(ctx), "overflow")
}

func TestDescriptionMustMatchTheSpace(t *testing.T) {
	ctx, config := t.Context(), oneShard(t)
	_, name := accounts(t, config, shard0)
	type swapped struct {
		ID          uint64
		City, Email string
	}
	type head struct {
		ID          uint64
		Email, City string
	}
	cluster := newCluster(t, config)
	get := func(description box.Description[head], index string) error {
		return errorOf(box.MustDeclare(description).On(cluster).By(index).Get(ctx, "x"))
	}
	mentions(t, errorOf(box.MustDeclare(box.Description[swapped]{Space: name}).On(cluster).Get(ctx, 1)), "field city is number 3")
	mentions(t, get(box.Description[head]{Space: name, Primary: []string{"email"}}, box.PrimaryIndex), "primary key is not [email]")
	mentions(t, get(box.Description[head]{Space: name, Indexes: []box.Index{{Name: "email", Fields: []string{"city"}}}}, "email"), "no index on [city]")
	mentions(t, get(box.Description[head]{Space: "absent", Primary: []string{"email"}}, box.PrimaryIndex), "no such space")
}

func TestRecreatedSpace(t *testing.T) {
	type item struct{ ID int }
	config, description := oneShard(t), &box.Description[item]{}
	model := create(t, description, shard0)
	space := model.On(newCluster(t, config))
	must(space.Insert(t.Context(), item{1}))
	shard0.eval(t, "box.space[...]:drop()\n"+model.Lua()+model.Lua(), description.Space)
	must(space.Insert(t.Context(), item{2}))
	equal(t, shard0.tuples(t, description.Space), "[[2]]")
}

func TestSequences(t *testing.T) {
	ctx := t.Context()
	space, name := accounts(t, twoShards(t), shard0, shard1)
	shard1.eval(t, "box.space[...]:insert{40, '', '', 0, 0, 0}", name)
	numbers := make([]uint64, 60)
	var wg stdsync.WaitGroup
	for i := range numbers {
		wg.Go(func() { numbers[i] = must(space.Insert(ctx, account{Email: fmt.Sprint(i)})).Value().ID })
	}
	wg.Wait()
	slices.Sort(numbers)
	equal(t, []any{len(slices.Compact(slices.Clone(numbers))), numbers[0], numbers[59]}, []any{60, uint64(41), uint64(100)})

	next := func(email string) uint64 { return must(space.Insert(ctx, account{Email: email})).Value().ID }
	check(t, space.InitSequence(ctx, "id", 1000))
	check(t, space.InitSequence(ctx, "id", 5))
	equal(t, next("a"), 1000)
	must(space.Insert(ctx, account{ID: 2000, Email: "b"}))
	equal(t, next("c"), 2001)
	mentions(t, space.InitSequence(ctx, "age", 1), "field age")
}

func TestShardFunctions(t *testing.T) {
	type photo struct{ ID, Owner int }
	ctx, config := t.Context(), twoShards(t)
	space := create(t, &box.Description[photo]{
		Indexes:    []box.Index{{Name: "owner", Fields: []string{"owner"}, Limit: 9}},
		ShardBy:    []string{"owner"},
		Shard:      func(p photo, shards int) int { return p.Owner % shards },
		ShardOfKey: func(_ string, key box.Key, _ int) int { return key[0].(int)/100 - 1 },
	}, shard0, shard1).On(newCluster(t, config))
	record := must(space.Insert(ctx, photo{201, 3}))
	equal(t, record.Shard(), 1)
	equal(t, must(space.Get(ctx, 201)).Shard(), 1)
	mentions(t, record.Set("owner", 4).Update(ctx), "chooses the shard")

	must(space.OnShard(0).Insert(ctx, photo{202, 3})) // where neither function looks
	is(t, errorOf(space.Get(ctx, 202)), box.ErrNotFound)
	equal(t, must(space.By("owner").Select(ctx, 3)).Values(), []photo{{201, 3}})

	mentions(t, errorOf(space.Insert(ctx, photo{1, -1})), "OnShard")
	must(space.OnShard(0).Insert(ctx, photo{1, -1}))
	must(space.OnShard(1).Insert(ctx, photo{2, -1}))
	equal(t, must(space.By("owner").Select(ctx, -1)).Values(), []photo{{1, -1}, {2, -1}})
	check(t, space.Delete(ctx, 2))
	mentions(t, errorOf(space.Get(ctx, 900)), "chose shard 8")
}

func TestLinks(t *testing.T) {
	type pet struct {
		ID      int
		OwnerID *int
	}
	type owner struct{ id int }
	ctx, config := t.Context(), twoShards(t)
	model := create(t, &box.Description[pet]{Indexes: []box.Index{{Name: "owner", Fields: []string{"owner_id"}, Limit: 9}}}, shard0, shard1)
	pets := model.On(newCluster(t, config))
	for id, ownerID := range []*int{new(7), new(8), new(7), nil, new(404)} {
		must(pets.Insert(ctx, pet{id, ownerID}))
	}
	var loads [][]int
	var failure error
	load := func(_ context.Context, keys []int) (owners []*owner, err error) {
		loads = append(loads, keys)
		for _, key := range keys {
			if key != 404 {
				owners = append(owners, &owner{key})
			}
		}
		return owners, failure
	}
	link := must(box.NewLink(model, "owner_id", load, func(o *owner) int { return o.id }))
	resolve := func(records []*box.Record[pet]) (owners []*owner) {
		for _, record := range records {
			o, found, err := link.Get(ctx, record)
			check(t, err)
			equal(t, found, o != nil)
			owners = append(owners, o)
		}
		return owners
	}
	records := must(pets.Select(ctx, 0, 1, 2, 3, 4)).Records
	failure = errors.New("down")
	_, _, err := link.Get(ctx, records[0])
	is(t, err, failure)
	failure, loads = nil, nil
	known := &owner{8}
	link.Attach(records, known)
	equal(t, resolve(records), []*owner{{7}, {8}, {7}, nil, nil})
	equal(t, resolve(records)[1] == known, true)
	equal(t, resolve(must(link.Select(ctx, pets, known, &owner{7})).Records), []*owner{{8}, {7}, {7}})
	equal(t, loads, [][]int{{7, 404}})

	check(t, records[0].Set("owner_id", 9).Update(ctx))
	equal(t, resolve(records[:1]), []*owner{{9}})
	mentions(t, errorOf(box.NewLink(model, "id", nil, func(*owner) string { return "" })), "field id", "string")
}
