package audit_test

import (
	"context"
	"database/sql"
	"fmt"
	"strings"
	"testing"

	"github.com/lockstep-sql/lockstep/driver"
	"github.com/lockstep-sql/lockstep/image"
	"github.com/lockstep-sql/lockstep/plugins/audit"
	. "github.com/lockstep-sql/lockstep/plugins/internal/plugintest"
	"github.com/lockstep-sql/lockstep/sync"
)

// captureOnly has rows captured and does nothing with them.
type captureOnly struct{ sync.Func }

func (captureOnly) SyncTx(context.Context, sync.Tx, *sync.Batch) error { return nil }

// BenchmarkUpdate takes turns at an UPDATE with the plain driver, with capture
// alone, with the plugin, and with a trigger that writes the same entries.
func BenchmarkUpdate(b *testing.B) {
	for _, rows := range []int{1, 100, 10_000} {
		b.Run(fmt.Sprint("rows=", rows), func(b *testing.B) {
			d, audited := setUp(b)
			Must(audited.Exec("INSERT INTO item (n) VALUES (0)" + strings.Repeat(", (0)", rows-1)))
			d.Exec(b, "CREATE TABLE triggered LIKE item", "INSERT INTO triggered SELECT * FROM item", "CREATE TABLE trail LIKE _lockstep_audit",
				`CREATE TRIGGER record AFTER UPDATE ON triggered FOR EACH ROW INSERT INTO trail VALUES (NULL, 1, UTC_TIMESTAMP(6), DATABASE(),
				'triggered', NEW.id, NULL, 'update', NULL, NULL, 0, JSON_OBJECT('n', JSON_OBJECT('old', OLD.n, 'new', NEW.n)))`)
			captured := sql.OpenDB(Must(driver.NewConnector(d.Config(), captureOnly{}, driver.Config{Tables: map[string]driver.Rule{"item": {}}})))
			defer captured.Close()
			update := func(db *sql.DB, table string) func() {
				return func() { Must(db.Exec("UPDATE "+table+" SET n = n + 1 WHERE id <= ?", rows)) }
			}
			TakeTurns(b, 1, map[string]func(){
				"plain": update(d.Plain, "item"), "capture": update(captured, "item"),
				"audit": update(audited, "item"), "trigger": update(d.Plain, "triggered"),
			})
		})
	}
}

// BenchmarkHistory reads a row's ten entries from among 100,000.
func BenchmarkHistory(b *testing.B) {
	_, db := setUp(b)
	Must(db.Exec("INSERT INTO item (n) VALUES (0)" + strings.Repeat(", (0)", 9999)))
	for range 9 {
		Must(db.Exec("UPDATE item SET n = n + 1"))
	}
	for i := 0; b.Loop(); i++ {
		entries := 0
		for _, err := range audit.History(b.Context(), db, audit.Row{Table: "item", Key: image.Key{1 + i%10_000}}) {
			Check(err)
			entries++
		}
		Equal(b, "entries", entries, 10)
	}
}
