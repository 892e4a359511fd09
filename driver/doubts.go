package driver

import (
	"context"
	sqldriver "database/sql/driver"
	"errors"

	"github.com/lockstep-sql/lockstep/internal/wire"
)

// doubts lists what must be asked of the server before the next statement. It
// cannot be asked sooner, because the last one's rows may still be open.
type doubts struct {
	staleSession, staleTransaction bool
	// guarded means that the guard savepoint should still exist.
	guarded bool
	// timedOut is a lock wait timeout, and rolledBack an error that is known to
	// have ended the transaction.
	timedOut, rolledBack error
}

// observe notes an error that may have ended the transaction, and returns it.
func (c *conn) observe(err error) error {
	if err == nil || !c.inTransaction() || c.txn.deferred {
		return err
	}
	if wire.RolledBack(err) {
		c.rolledBack = err
	} else if wire.ErrorNumber(err) == wire.ErrLockWaitTimeout {
		c.timedOut = err
	}
	return err
}

// settle resolves the doubts.
func (c *conn) settle(ctx context.Context) error {
	if c.broken {
		return sqldriver.ErrBadConn
	}
	_ = c.observe(c.link.Lost)
	if c.link.Lost = nil; c.doubts == (doubts{}) {
		return nil
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	d := c.doubts
	c.doubts = doubts{}
	if err := c.resolve(ctx, d); err != nil {
		c.discard()
		return err
	}
	return nil
}

func (c *conn) resolve(ctx context.Context, d doubts) error {
	if d.timedOut != nil && d.rolledBack == nil {
		if all, err := c.link.Value(ctx, "@@innodb_rollback_on_timeout+0"); err != nil {
			return err
		} else if all == "1" {
			d.rolledBack = d.timedOut
		}
	}
	if d.guarded && d.rolledBack == nil {
		if err := c.link.Exec(ctx, "RELEASE SAVEPOINT "+guardSavepoint); wire.ErrorNumber(err) == wire.ErrNoSavepoint {
			d.rolledBack = errors.New("a procedure handled an error that had ended the transaction")
		} else if err != nil {
			return err
		}
	}
	if d.rolledBack != nil {
		c.abandon(d.rolledBack)
	}
	if d.staleSession {
		if err := c.link.Refresh(ctx); err != nil {
			return err
		}
	}
	if !d.staleTransaction || c.txn.failure != nil {
		return nil
	}
	// Outside a transaction a savepoint is forgotten at once.
	err := c.link.Exec(ctx, "SAVEPOINT "+guardSavepoint, "RELEASE SAVEPOINT "+guardSavepoint)
	if wire.ErrorNumber(err) == wire.ErrNoSavepoint {
		c.ended(false)
		return nil
	}
	c.txn.explicit = c.txn.explicit || c.link.Session.Autocommit
	return err
}
