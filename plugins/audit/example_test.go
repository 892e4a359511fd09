package audit_test

import (
	"context"
	"database/sql"
	"fmt"
	"log"
	"os"

	_ "github.com/lockstep-sql/lockstep/driver"
	"github.com/lockstep-sql/lockstep/image"
	"github.com/lockstep-sql/lockstep/plugins/audit"
)

func Example() {
	db, err := sql.Open("lockstep", os.Getenv("SHOP_DSN")+"&plugin=audit&tables=users")
	if err != nil {
		log.Fatal(err)
	}
	defer db.Close()
	ctx := audit.WithRequestID(audit.WithActor(context.Background(), "support"), "req-42")
	for _, statement := range []string{
		"CREATE TABLE users (id INT PRIMARY KEY, plan VARCHAR(10))",
		"INSERT INTO users VALUES (7, 'free')",
		"UPDATE users SET plan = 'pro' WHERE id = 7",
	} {
		if _, err := db.ExecContext(ctx, statement); err != nil {
			log.Fatal(err)
		}
	}

	for entry, err := range audit.History(ctx, db, audit.Row{Table: "users", Key: image.Key{7}}) {
		if err != nil {
			log.Fatal(err)
		}
		fmt.Printf("%s by %s in %s\n", entry.Operation, entry.Actor, entry.RequestID)
		for _, field := range entry.Fields {
			if field.Old == nil {
				fmt.Printf("  %s: %s\n", field.Column, field.New)
			} else {
				fmt.Printf("  %s: %s -> %s\n", field.Column, field.Old, field.New)
			}
		}
	}
	// Output:
	// insert by support in req-42
	//   id: 7
	//   plan: "free"
	// update by support in req-42
	//   plan: "free" -> "pro"
}
