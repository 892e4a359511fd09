package journal

import (
	"context"
	"errors"
	"math"
	"time"

	"github.com/go-sql-driver/mysql"

	"github.com/lockstep-sql/lockstep/image"
	"github.com/lockstep-sql/lockstep/internal/coalesce"
)

// Ticket is a writer's hold on its durable intent. End it with Clear or Doubt.
type Ticket struct {
	journal *Journal
	// shares has one element unless the keys are too many for a row.
	shares []share
	one    [1]share
}

// share is a ticket's part of a row. Transactions that commit at the same time
// hold locks on different keys, so they can share a row and its id.
type share struct {
	keys          []byte
	delay, settle time.Duration
	// id and abandoned are guarded by Journal.mu.
	id        uint64
	abandoned bool
}

// Write makes an intent for the keys of the changes durable. The caller holds
// their row locks, and Ensure has succeeded. Repairers leave the intent alone
// for delay, and repair it again settle after their first repair.
func (j *Journal) Write(ctx context.Context, changes []image.Change, delay, settle time.Duration) (*Ticket, error) {
	for {
		e := j.encodeChanges(changes)
		t := &Ticket{journal: j}
		t.shares = t.one[:0]
		for _, piece := range e.full {
			t.shares = append(t.shares, share{keys: piece, delay: delay, settle: settle})
		}
		t.shares = append(t.shares, share{keys: e.last(), delay: delay, settle: settle})

		var err error
		for i := 0; i < len(t.shares) && err == nil; i++ {
			_, err = j.inserts.Do(ctx, &t.shares[i])
		}
		if err == nil {
			return t, nil
		}
		t.Clear()
		if !errors.Is(err, mysql.ErrPktTooLarge) || j.pieceSize.Load() >= int64(e.limit) {
			return nil, j.explain(ctx, "writing to", err)
		}
	}
}

// Version is twice the intent's id, which leaves the next number to its undo.
func (t *Ticket) Version() uint64 { return 2 * t.shares[len(t.shares)-1].id }

// Clear says that the sink is right. Tidy deletes the intent.
func (t *Ticket) Clear() {
	j := t.journal
	j.mu.Lock()
	defer j.mu.Unlock()
	for i := range t.shares {
		j.release(&t.shares[i])
	}
}

// Doubt says that the sink may be wrong. Tidy moves the keys to an intent that
// is due at once. It writes a new one because others may share the old, and
// because the old is gone if this process was paused for long enough.
func (t *Ticket) Doubt() {
	j := t.journal
	j.mu.Lock()
	defer j.mu.Unlock()
	for i := range t.shares {
		j.doubted = append(j.doubted, &t.shares[i])
	}
	j.markUntidy()
}

// release needs mu.
func (j *Journal) release(s *share) {
	if s.id == 0 {
		s.abandoned = true // its insert may still be on the way
		return
	}
	if j.held[s.id]--; j.held[s.id] == 0 {
		j.settle(s.id)
	}
}

// settle queues a row of this process for deletion. It needs mu.
func (j *Journal) settle(id uint64) {
	j.held[id] = 0
	j.settled = append(j.settled, id)
	j.markUntidy()
}

func (j *Journal) insertShared(ctx context.Context, calls []*coalesce.Call[*share, struct{}]) {
	first := calls[0].In
	keys, terms := first.keys[:len(first.keys):len(first.keys)], Terms{State: Open, Delay: first.delay, Settle: first.settle}
	for _, call := range calls[1:] {
		keys = append(keys, call.In.keys...)
		terms.Delay, terms.Settle = min(terms.Delay, call.In.delay), max(terms.Settle, call.In.settle)
	}
	id, err := j.insertVersioned(ctx, terms, keys)
	if err != nil {
		for _, call := range calls {
			call.Err = err
		}
		return
	}

	j.mu.Lock()
	defer j.mu.Unlock()
	for _, call := range calls {
		if !call.In.abandoned {
			call.In.id = id
			j.held[id]++
		}
	}
	if j.held[id] == 0 {
		j.settle(id)
	}
}

const insertTries = 5

var (
	errRewound  = errors.New("its AUTO_INCREMENT counter keeps going back")
	errOverflow = errors.New("its AUTO_INCREMENT counter is too high to make a version of")
)

// insertVersioned adds a row whose id is above all earlier ones. Trying again is
// harmless: a row left by an insert with no answer is repaired like any other.
func (j *Journal) insertVersioned(ctx context.Context, terms Terms, keys []byte) (id uint64, err error) {
	rewound := false
	for range insertTries {
		draw := j.counter.begin(rewound)
		if id, err = j.insert(ctx, j.db, draw.lift, terms, keys); err != nil {
			if retry, err := j.recoverFrom(ctx, err); !retry {
				return 0, err
			}
			continue
		}
		usable := id <= math.MaxInt64/2 && j.counter.finish(draw, id)
		j.mu.Lock()
		if draw.lift != 0 {
			j.settle(draw.lift)
		}
		if !usable {
			j.settle(id)
		}
		j.mu.Unlock()
		if usable {
			return id, nil
		}
		if id > math.MaxInt64/2 {
			return 0, errOverflow
		}
		rewound, err = true, errRewound
	}
	return 0, err
}

// recoverFrom reports whether a failed insert is worth another try, and if not, why.
func (j *Journal) recoverFrom(ctx context.Context, err error) (bool, error) {
	switch ErrorNumber(err) {
	case errNoTable:
		err = j.Ensure(ctx)
		return err == nil, err
	case errDuplicateKey, errDeadlock: // a lift met another process's row
		return true, nil
	}
	return errors.Is(err, mysql.ErrInvalidConn) && ctx.Err() == nil, err
}
