package driver_test

import (
	"context"
	"database/sql"
	"log"

	"github.com/lockstep-sql/lockstep/driver"
	_ "github.com/lockstep-sql/lockstep/plugins/bolt"
)

// An application can fill its sink and check it while it serves writes.
func ExampleConnector_Backfill() {
	db, err := sql.Open("lockstep", "app:pw@tcp(db:3306)/shop?plugin=bolt&bolt.path=mirror.db&tables=users")
	if err != nil {
		log.Fatal(err)
	}
	defer db.Close()
	connector, _ := driver.ConnectorOf(db)

	ctx, pace := context.Background(), driver.AdminOptions{RowsPerSecond: 5000}
	if _, err := connector.Backfill(ctx, driver.BackfillOptions{Options: pace}); err != nil {
		log.Println(err) // the next call resumes
		return
	}
	total, err := connector.Verify(ctx, driver.VerifyOptions{Options: pace})
	log.Println(total.Remaining(), "differences", err)
}
