package property

import (
	"cmp"
	"database/sql"
	"errors"
	"fmt"
	"slices"
	stdsync "sync"
	"testing"

	"github.com/lockstep-sql/lockstep/driver"
)

const (
	writers         = 5
	writesPerWriter = 100
)

// TestConcurrent has sessions fight over the same few rows. There is no twin,
// but each row's changes must reach the sink in the binlog's order.
func TestConcurrent(t *testing.T) {
	eachSeed(t, *statements/2, writers*writesPerWriter, func(t *testing.T, tr *trial) {
		// Two pools, as two processes would have.
		pools := []*sql.DB{tr.settings.openLockstep(t, tr.database, tr.sink), tr.settings.openLockstep(t, tr.database, tr.sink)}
		var group stdsync.WaitGroup
		for i := range writers {
			s, a := newSession(t, tr.database, pools[i%len(pools)]), tr.newAuthor(i, false)
			group.Go(func() {
				defer s.close()
				written := 0
				for episode := a.filling(); written < writesPerWriter; episode = a.episode() {
					for _, st := range episode {
						if err := tr.contend(t, s, st); err != nil {
							t.Errorf("%v\nat: %v", err, st)
							return
						}
						if st.writes {
							written++
						}
					}
				}
			})
		}
		group.Wait()
		changes := slices.Concat(tr.sink.transactions...)
		check(t, contents{}.leadTo(tr.observer.read(t, tr.database.Name), changes))
		tr.add("changes confirmed by the contents", len(changes))
		tr.confirmByBinlog(t)
	})
}

// contend runs a step, which may fail only as the server or a known refusal says.
func (tr *trial) contend(t *testing.T, s *session, st step) error {
	o := s.run(t.Context(), st)
	st.features = append(st.features, "other writers")
	if st.writes && o.affected > 0 {
		tr.changedRows(st)
	}
	if o.err != nil && st.sql == "SET autocommit = 1" { // a deadlock's victim must roll back first
		return cmp.Or(s.run(t.Context(), step{sql: "ROLLBACK"}).err, s.run(t.Context(), st).err)
	}
	if o.err != nil && (st.action == beginTx || o.serverError() == 0 && !errors.Is(o.err, driver.ErrUnsupported)) {
		return fmt.Errorf("unexpected error: %w", o.err)
	}
	return tr.count(st, o)
}
