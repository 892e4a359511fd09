package box_test

import (
	"context"
	"fmt"
	"log"

	"github.com/tarantool/go-tarantool/v3"

	"github.com/lockstep-sql/lockstep/image"
	"github.com/lockstep-sql/lockstep/plugins/box"
	"github.com/lockstep-sql/lockstep/sync"
)

type User struct {
	ID     uint64 `box:",sequence" size:"1..4"`
	Name   string `size:"3..30"`
	City   string `default:"Oslo" size:"4..20"`
	Visits uint64 `size:"1..2"`
}

var userModel = box.MustDeclare(box.Description[User]{
	Space:   "users",
	Indexes: []box.Index{{Name: "city", Fields: []string{"city", "name"}, Limit: 100}},
})

// exampleConfig has two shards, whose addresses come from the environment.
func exampleConfig() box.Config {
	config, err := box.ParseConfig([]byte(`
shards:
  - masters: ["${SHARD_0}"]
  - masters: ["${SHARD_1}"]
`))
	orExit(err)
	return config
}

// connect runs a model's Lua on each master, as an administrator would, and
// returns the cluster.
func connect(lua string) *box.Cluster {
	config := exampleConfig()
	for _, shard := range config.Shards {
		conn, err := tarantool.Connect(context.Background(), tarantool.NetDialer{Address: shard.Masters[0]}, tarantool.Opts{})
		orExit(err)
		_, err = conn.Do(tarantool.NewEvalRequest(lua)).Get()
		orExit(err)
		orExit(conn.Close())
	}
	cluster, err := box.NewCluster(config)
	orExit(err)
	return cluster
}

func orExit(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func Example() {
	ctx, cluster := context.Background(), connect(userModel.Lua())
	defer cluster.Close()
	users := userModel.On(cluster)

	bo, err := users.Insert(ctx, User{Name: "Bo"})
	orExit(err)
	_, err = users.Insert(ctx, User{Name: "Al"})
	orExit(err)

	// One atomic request, which carries only these changes.
	orExit(bo.Add("visits", 10).Dec("visits").Update(ctx))

	// The key is a leading part of the index, and both shards are asked.
	found, err := users.By("city").Select(ctx, "Oslo")
	orExit(err)
	fmt.Println(found.Values())
	// Output: [{2 Al Oslo 0} {1 Bo Oslo 9}]
}

func ExampleLink() {
	type Owner struct {
		ID   int
		Name string
	}
	type Pet struct {
		Name    string
		OwnerID int
	}
	petModel := box.MustDeclare(box.Description[Pet]{Space: "pets"})
	owner, err := box.NewLink(petModel, "owner_id",
		func(_ context.Context, ids []int) ([]Owner, error) {
			fmt.Println("loading", ids)
			return []Owner{{1, "Al"}, {2, "Bo"}}, nil
		},
		func(o Owner) int { return o.ID })
	orExit(err)

	ctx, cluster := context.Background(), connect(petModel.Lua())
	defer cluster.Close()
	pets := petModel.On(cluster)
	for _, pet := range []Pet{{"Rex", 1}, {"Tom", 2}, {"Kit", 1}} {
		orExit(pets.New(pet).Insert(ctx))
	}

	found, err := pets.Select(ctx, "Rex", "Tom", "Kit")
	orExit(err)
	for _, pet := range found.Records {
		o, _, err := owner.Get(ctx, pet)
		orExit(err)
		fmt.Println(pet.Value().Name, "lives with", o.Name)
	}
	// Output:
	// loading [1 2]
	// Rex lives with Al
	// Tom lives with Bo
	// Kit lives with Al
}

// One model tells the plugin how to index and shard a table's space, and reads it.
func ExampleNew() {
	type Invoice struct {
		ID       int64
		Customer int64
		Total    image.Decimal
	}
	model := box.MustDeclare(box.Description[Invoice]{
		Space:   "invoices",
		Mirror:  true,
		ShardBy: []string{"customer"},
		Indexes: []box.Index{{Name: "customer", Fields: []string{"customer"}, Limit: 50}},
	})
	plugin, err := box.New(exampleConfig(), model)
	orExit(err)
	defer plugin.Close()

	// A program gives the plugin to driver.NewConnector, which makes this call.
	ctx := context.Background()
	table := &image.Table{Schema: "shop", Name: "invoices", Key: []int{0}, Columns: []image.Column{
		{Name: "id", Kind: image.KindInt}, {Name: "total", Kind: image.KindDecimal}, {Name: "customer", Kind: image.KindInt},
	}}
	inserted := image.Change{Table: table, After: image.Row{int64(1), image.Decimal("9.90"), int64(42)}}
	orExit(plugin.Sync(ctx, &sync.Batch{Version: 2, Changes: []image.Change{inserted}}))

	invoice, err := model.On(plugin.Cluster()).By("customer").Get(ctx, 42)
	orExit(err)
	fmt.Println(invoice.Value(), "read-only:", invoice.ReadOnly())
	// Output: {1 42 9.90} read-only: true
}

func ExampleModel_Lua() {
	type Session struct {
		Token  string
		UserID *uint64
	}
	fmt.Print(box.MustDeclare(box.Description[Session]{Space: "sessions"}).Lua())
	// Output:
	// if not box.space['sessions'] then box.schema.space.create('sessions', {format = {
	//     {name = 'token', type = 'string'},
	//     {name = 'user_id', type = 'unsigned', is_nullable = true},
	// }}) end
	// box.space['sessions']:create_index('primary', {if_not_exists = true, unique = true, parts = {
	//     {field = 1, type = 'string'},
	// }})
}

func ExampleModel_Estimate() {
	memory, err := userModel.Estimate(10_000_000)
	orExit(err)
	fmt.Printf("%d to %d MB\n", memory.Min/1e6, memory.Max/1e6)
	// Output: 750 to 1400 MB
}
