package commit

import (
	"context"
	"errors"
	"fmt"

	"github.com/lockstep-sql/lockstep/internal/journal"
	"github.com/lockstep-sql/lockstep/sync"
)

// Txn is the application's open transaction. Commit and Rollback return nil only
// if the server held the transaction, and so its row locks, until then.
type Txn interface {
	sync.Tx
	Commit() error
	Rollback() error
}

// Commit hands the batch to the plugins and commits, or undoes it and rolls
// back. It always ends txn, and sets the batch's Version. An error that is not
// ErrOutcomeUnknown means that nothing was committed, and none ever matches
// sqldriver.ErrBadConn.
func (c *Coordinator) Commit(ctx context.Context, txn Txn, batch *sync.Batch) error {
	if len(batch.Changes) == 0 {
		return NoRetry(unknownOutcome(txn.Commit()))
	}
	a := attempt{c: c, txn: txn, batch: batch}
	if !c.enter() {
		_ = a.rollback() // a transaction that cannot be rolled back is lost anyway
		return rolledBack(ErrClosed)
	}
	defer c.busy.Done()
	defer a.finish()

	ctx, span := c.telemetry.start(ctx, "lockstep.commit", len(batch.Changes))
	err := a.run(ctx)
	span.end(err)
	return NoRetry(err)
}

func unknownOutcome(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%w: %w", ErrOutcomeUnknown, err)
}

// attempt is one transaction on its way through Commit.
type attempt struct {
	c     *Coordinator
	txn   Txn
	batch *sync.Batch

	ticket *journal.Ticket
	// ended is set once COMMIT or ROLLBACK has been tried.
	ended bool
	// certain is set once the sink is known to agree with MySQL.
	certain bool
}

// finish is deferred, so that it also follows a plugin's runtime.Goexit.
func (a *attempt) finish() {
	if !a.ended {
		_ = a.rollback() // the caller already has the error that matters
	}
	switch {
	case a.ticket == nil:
	case a.certain:
		a.ticket.Clear()
	default:
		a.ticket.Doubt()
	}
}

func (a *attempt) rollback() error {
	a.ended = true
	return a.txn.Rollback()
}

func (a *attempt) run(ctx context.Context) (err error) {
	c := a.c
	if err := c.Ready(ctx); err != nil {
		return rolledBack(err)
	}
	// These may take locks, and the intent must follow the last.
	if err := a.syncInside(ctx); err != nil {
		return a.refuse(ctx, err)
	}
	if c.mirror != nil {
		if a.ticket, err = c.writeIntent(ctx, a.batch, c.pace.grace); err != nil {
			return rolledBack(err)
		}
		if err := ctx.Err(); err != nil {
			a.certain = true
			return rolledBack(err)
		}
		if err := c.sync(ctx, c.mirror, a.batch, c.timeoutFor(len(a.batch.Changes))); err != nil {
			a.undo(context.WithoutCancel(ctx), err)
			return a.refuse(ctx, err)
		}
	}

	a.ended = true
	if err := a.txn.Commit(); err != nil {
		c.counters.unknownOutcomes.Add(1)
		a.warn(ctx, "lockstep: COMMIT failed or got no answer", err)
		return unknownOutcome(err)
	}
	c.counters.commits.Add(1)
	a.certain = a.after(ctx, c.afterCommit, a.batch)
	return nil
}

func (a *attempt) syncInside(ctx context.Context) error {
	if len(a.c.txPlugins) == 0 {
		return nil
	}
	unversioned, txn := *a.batch, a.txn // a plugin may keep the batch
	for _, plugin := range a.c.txPlugins {
		ctx, span := a.c.telemetry.start(ctx, "lockstep.sync_tx", len(unversioned.Changes))
		err := call(ctx, a.c.timeoutFor(len(unversioned.Changes)), func(ctx context.Context) error {
			return plugin.SyncTx(ctx, txn, &unversioned)
		})
		span.end(err)
		if err != nil {
			return err
		}
	}
	return nil
}

func (a *attempt) refuse(ctx context.Context, err error) error {
	a.c.counters.refusals.Add(1)
	a.c.log.DebugContext(ctx, "lockstep: the plugin refused a transaction", "changes", len(a.batch.Changes), errorAttr(err))
	return fmt.Errorf("%w: %w", ErrRefused, err)
}

// undo takes the batch back while the row locks are held, and rolls back.
func (a *attempt) undo(ctx context.Context, refusal error) {
	c := a.c
	timeout := c.timeoutFor(len(a.batch.Changes))
	if errors.Is(refusal, context.DeadlineExceeded) {
		// Repair follows anyway, and a sink that hangs should not hold the
		// caller and its locks for twice the time-out.
		timeout /= 4
	}
	inverse := a.batch.Inverse()
	c.counters.undos.Add(1)
	undoErr := c.sync(ctx, c.mirror, inverse, timeout)
	rollbackErr := a.rollback()
	switch {
	case undoErr != nil:
		c.counters.undoFailures.Add(1)
		a.warn(ctx, "lockstep: undo failed", undoErr)
	case rollbackErr != nil:
		// The locks may have gone before the undo, which then raced with other commits.
		a.warn(ctx, "lockstep: ROLLBACK failed after an undo", rollbackErr)
	case !a.after(ctx, c.afterMirror, inverse):
	case !isPlainRefusal(refusal):
		a.warn(ctx, "lockstep: a request to the sink got no answer", refusal)
	default:
		a.certain = true
	}
}

// after runs the after-commit step, which the caller can no longer cancel, and
// reports whether it succeeded.
func (a *attempt) after(ctx context.Context, plugin sync.AfterCommitter, batch *sync.Batch) bool {
	if plugin == nil {
		return true
	}
	err := a.c.after(context.WithoutCancel(ctx), plugin, batch)
	if err != nil {
		a.warn(ctx, "lockstep: the after-commit step failed", err)
	}
	return err == nil
}

func (a *attempt) warn(ctx context.Context, message string, err error) {
	if a.ticket != nil {
		message += "; the rows will be repaired"
	}
	a.c.log.WarnContext(ctx, message, "version", a.batch.Version, "changes", len(a.batch.Changes), errorAttr(err))
}
