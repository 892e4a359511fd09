package bolt_test

import (
	"context"
	"fmt"
	"os"
	"path/filepath"

	"github.com/lockstep-sql/lockstep/image"
	"github.com/lockstep-sql/lockstep/plugins/bolt"
	"github.com/lockstep-sql/lockstep/sync"
)

func Example() {
	dir, err := os.MkdirTemp("", "bolt")
	check(err)
	defer func() { check(os.RemoveAll(dir)) }()

	store, err := bolt.Open(bolt.Config{
		Path:    filepath.Join(dir, "mirror.db"),
		Indexes: map[string]map[string][]string{"orders": {"by_user": {"user_id", "status"}}},
	})
	check(err)
	defer func() { check(store.Close()) }()

	// A program passes the store to driver.NewConnector, which sends batches like this one.
	orders := &image.Table{Name: "orders", Key: []int{0}, Columns: []image.Column{
		{Name: "id", Kind: image.KindInt}, {Name: "user_id", Kind: image.KindInt}, {Name: "status"},
	}}
	check(store.Sync(context.Background(), &sync.Batch{Changes: []image.Change{
		{Table: orders, After: image.Row{int64(1), int64(7), "paid"}},
		{Table: orders, After: image.Row{int64(2), int64(8), "paid"}},
		{Table: orders, After: image.Row{int64(3), int64(7), "packed"}},
	}}))

	order, err := store.Get("orders", 2)
	check(err)
	fmt.Println("order 2 is", order.Value("status"))

	for order, err := range store.Lookup("orders", "by_user", 7, bolt.Prefix("pa")) {
		check(err)
		fmt.Println(order.Row)
	}
	// Output:
	// order 2 is paid
	// [3 7 packed]
	// [1 7 paid]
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}
