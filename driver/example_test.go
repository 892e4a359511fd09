package driver_test

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"log"

	"github.com/go-sql-driver/mysql"

	"github.com/lockstep-sql/lockstep/driver"
	"github.com/lockstep-sql/lockstep/sync"
)

// Settings are checked when the database is opened, before anything connects.
func Example() {
	_, err := sql.Open("lockstep", "app:pw@tcp(127.0.0.1:3306)/shop?plugin=bolt&bolt.path=shop.db")
	fmt.Println(err)
	// Output:
	// lockstep: no tables are named, and nothing leaves MySQL unless it is; set tables, as in tables=users,t_order_*
}

func ExampleNewConnector() {
	server, err := mysql.ParseDSN("app:pw@tcp(127.0.0.1:3306)/shop")
	if err != nil {
		log.Fatal(err)
	}
	plugin := sync.Func(func(_ context.Context, batch *sync.Batch) error {
		for _, w := range batch.Writes() {
			fmt.Println(w.Table.TargetName(), w.ID, w.Delete)
		}
		return nil
	})
	connector, err := driver.NewConnector(server, plugin, driver.Config{
		Sink:   "printer",
		Tables: map[string]driver.Rule{"users": {Exclude: []string{"password_hash"}}},
	})
	if err != nil {
		log.Fatal(err)
	}
	db := sql.OpenDB(connector)
	defer func() { _ = db.Close() }()

	if _, err := db.Exec("UPDATE users SET plan = ? WHERE id = ?", "paid", 7); errors.Is(err, driver.ErrRefused) {
		fmt.Println("the plugin failed, and MySQL is unchanged")
	}
}
