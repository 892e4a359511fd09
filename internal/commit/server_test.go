package commit

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/lockstep-sql/lockstep/image"
	"github.com/lockstep-sql/lockstep/internal/testserver"
	"github.com/lockstep-sql/lockstep/sync"
)

// TestServerSettings changes globals, so it has a server of its own.
func TestServerSettings(t *testing.T) {
	t.Parallel()
	server := testserver.PrivateMySQL(t, "--max-allowed-packet=32K")
	w := worldOn(t, server.Database)

	t.Run("a read-only server is not repaired from", func(t *testing.T) {
		w.crash(hasty, "t", 1)
		w.Exec(t, "SET GLOBAL read_only=1") // which does not bind root
		p := w.start(hasty)
		eventually(t, "the intent is long due", func() bool { return p.Stats().OldestIntentAge > w.pace.grace+200*time.Millisecond })
		if err := p.RepairKeys(t.Context(), p.table("t"), keysOf(1)); !errors.Is(err, ErrReadOnly) {
			t.Errorf("got %v", err)
		}
		if w.sink.causes() != "" || p.Stats().RepairError != nil || w.logs.String() != "" {
			t.Errorf("calls %q, stats %+v", w.sink.causes(), p.Stats())
		}
		w.Exec(t, "SET GLOBAL read_only=0") // it is promoted
		w.settles("")
		must(t, p.Close())
	})

	t.Run("keys beyond max_allowed_packet are repaired after a restart", func(t *testing.T) {
		p := w.start(hasty)
		x := p.insert("t", "a", 0)
		for id := range int64(8000) {
			change := x.batch.Changes[0]
			change.After = image.Row{id, "phantom"}
			x.batch.Changes = append(x.batch.Changes, change)
		}
		w.sink.onCommit(func(context.Context, *sync.Batch) error { server.Kill(); return nil })
		if err := p.commit(x); !errors.Is(err, ErrOutcomeUnknown) {
			t.Fatalf("got %v", err)
		}
		server.Start(t)
		w.settles("")
	})
}
