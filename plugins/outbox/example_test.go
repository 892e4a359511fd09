package outbox_test

import (
	"context"
	"database/sql"
	"encoding/json"
	"fmt"
	"log"
	"os"

	_ "github.com/lockstep-sql/lockstep/driver"
	"github.com/lockstep-sql/lockstep/plugins/outbox"
)

func Example() {
	db, err := sql.Open("lockstep", os.Getenv("SHOP_DSN")+"&plugin=outbox&tables=orders")
	if err != nil {
		log.Fatal(err)
	}
	defer db.Close()
	for _, statement := range []string{
		"CREATE TABLE orders (id INT PRIMARY KEY, state VARCHAR(10))",
		"INSERT INTO orders VALUES (1, 'new')",
		"UPDATE orders SET state = 'paid' WHERE id = 1",
	} {
		if _, err := db.Exec(statement); err != nil {
			log.Fatal(err)
		}
	}

	printer := outbox.PublisherFunc(func(_ context.Context, messages []outbox.Message) error {
		for _, m := range messages {
			var event map[string]json.RawMessage
			if err := json.Unmarshal(m.Payload, &event); err != nil {
				return err
			}
			fmt.Printf("%s %s: %s %s -> %s\n", m.Target, m.Key, event["op"], event["before"], event["after"])
		}
		return nil
	})
	relay, err := outbox.NewRelay(db, printer, outbox.RelayConfig{})
	if err != nil {
		log.Fatal(err)
	}
	// A service would call relay.Run, which goes on until its context ends.
	if err := relay.Drain(context.Background()); err != nil {
		log.Fatal(err)
	}
	// Output:
	// orders 1: "c" null -> {"id":1,"state":"new"}
	// orders 1: "u" {"id":1,"state":"new"} -> {"id":1,"state":"paid"}
}
