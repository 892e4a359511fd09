package cache_test

import (
	"context"
	"database/sql"
	"fmt"
	"log"
	"os"

	"github.com/lockstep-sql/lockstep/driver"
	"github.com/lockstep-sql/lockstep/plugins/cache"
)

func Example() {
	ctx := context.Background()
	connector, err := driver.OpenConnector(os.Getenv("SHOP_DSN") + "&plugin=cache&tables=users")
	if err != nil {
		log.Fatal(err)
	}
	db := sql.OpenDB(connector)
	defer db.Close()
	exec := func(statement string) {
		if _, err := db.ExecContext(ctx, statement); err != nil {
			log.Fatal(err)
		}
	}
	exec("CREATE TABLE users (id INT PRIMARY KEY, name VARCHAR(50), visits INT)")
	exec("INSERT INTO users VALUES (7, 'Ann', 0)")

	c, err := cache.Of(ctx, connector)
	if err != nil {
		log.Fatal(err)
	}
	type user struct{ UserID int }
	names, err := cache.Define(ctx, c, cache.Spec[user, string]{
		Prefix:    "NAME",
		DependsOn: []cache.Dependency{{Table: "users", Columns: []string{"name"}, By: map[string]string{"id": "UserID"}}},
		Load: func(ctx context.Context, u user) (name string, err error) {
			err = db.QueryRowContext(ctx, "SELECT name FROM users WHERE id = ?", u.UserID).Scan(&name)
			return name, err
		},
	})
	if err != nil {
		log.Fatal(err)
	}
	show := func() {
		name, err := names.Get(ctx, user{7})
		fmt.Println(names.Key(user{7}), name, err, "loads:", names.Stats().Loads)
	}

	show()
	exec("UPDATE users SET visits = 1 WHERE id = 7")
	show()
	exec("UPDATE users SET name = 'Anna' WHERE id = 7")
	show()
	// Output:
	// NAME://USERID=7; Ann <nil> loads: 1
	// NAME://USERID=7; Ann <nil> loads: 1
	// NAME://USERID=7; Anna <nil> loads: 2
}
