package mongo_test

import (
	"database/sql"
	"fmt"
	"log"
	"net/url"

	_ "github.com/lockstep-sql/lockstep/driver"
	"github.com/lockstep-sql/lockstep/plugins/mongo"
)

func Example() {
	db, err := sql.Open("lockstep", "app:secret@tcp(127.0.0.1:3306)/shop?tables=orders"+
		"&plugin=mongo&mongo.url="+url.QueryEscape("mongodb://127.0.0.1:27017/shop"))
	if err != nil {
		log.Fatal(err)
	}
	defer db.Close()

	// Once this returns, db.orders.find({_id: "42"}) has the new status.
	if _, err := db.Exec("UPDATE orders SET status = 'PAID' WHERE id = 42"); err != nil {
		log.Print(err)
	}
}

// New refuses a write concern under which a commit could not know that it failed.
func ExampleNew_unacknowledged() {
	_, err := mongo.New(mongo.Config{URL: "mongodb://127.0.0.1:27017/shop?w=0"})
	fmt.Println(err)
	// Output: url has w=0, under which a failed write goes unnoticed; remove it
}
