package jetstream_test

import (
	"context"
	"database/sql"
	"log"
	"os"
	"os/signal"

	"github.com/nats-io/nats.go"

	"github.com/lockstep-sql/lockstep/plugins/outbox"
	"github.com/lockstep-sql/lockstep/plugins/outbox/jetstream"
)

// This is a whole relay program. It runs until it is interrupted.
func Example() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	db, err := sql.Open("mysql", os.Getenv("SHOP_DSN"))
	if err != nil {
		log.Fatal(err)
	}
	defer db.Close()
	conn, err := nats.Connect(os.Getenv("NATS_URL"), nats.MaxReconnects(-1))
	if err != nil {
		log.Fatal(err)
	}
	defer conn.Close()

	publisher, err := jetstream.New(conn, jetstream.Config{Prefix: "changes", Stream: "CHANGES"})
	if err != nil {
		log.Fatal(err)
	}
	relay, err := outbox.NewRelay(db, publisher, outbox.RelayConfig{})
	if err != nil {
		log.Fatal(err)
	}
	relay.Run(ctx)
}
