package driver

import (
	"cmp"
	"context"
	"database/sql"
	sqldriver "database/sql/driver"
	"fmt"
	"strings"

	"github.com/go-sql-driver/mysql"

	"github.com/lockstep-sql/lockstep/internal/commit"
	"github.com/lockstep-sql/lockstep/internal/wire"
	"github.com/lockstep-sql/lockstep/parser"
)

const startTransaction = "START TRANSACTION"

var beginPlan = parser.Parse(startTransaction, parser.Dialect{})

type tx struct {
	conn *conn
	// ctx is kept for the plugin, since Commit has none.
	ctx context.Context
	// inner is nil if lockstep began the transaction itself.
	inner sqldriver.Tx
}

func (c *conn) BeginTx(ctx context.Context, options sqldriver.TxOptions) (sqldriver.Tx, error) {
	if err := cmp.Or(ctx.Err(), c.settle(ctx)); err != nil {
		return nil, err
	} else if !c.IsValid() {
		return nil, sqldriver.ErrBadConn
	}
	if c.rowCount = (rowCount{}); c.link.Client.Own && options == (sqldriver.TxOptions{}) && !c.inTransaction() && !c.lockedTables && c.nextIsolation == "" {
		c.txn = transaction{explicit: true, deferred: true}
		return &tx{conn: c, ctx: ctx}, nil
	}
	isolation := ""
	if level := sql.IsolationLevel(options.Isolation); level != sql.LevelDefault {
		isolation = strings.ReplaceAll(strings.ToUpper(level.String()), " ", "-")
	}
	if err := c.commitImplicitly(&request{ctx: ctx, text: startTransaction, plan: beginPlan}); err != nil {
		return nil, err
	}
	inner, err := c.link.Inner.BeginTx(ctx, options)
	if err != nil {
		return nil, err
	}
	c.began(isolation)
	return &tx{conn: c, ctx: ctx, inner: inner}, nil
}

func (t *tx) Commit() error {
	c := t.conn
	chains := c.link.Session.Chains && !c.txn.deferred
	err := t.settle()
	if err == nil {
		err = c.commit(t.ctx, "COMMIT", t.inner)
	}
	c.ended(chains && err == nil)
	return err
}

func (t *tx) Rollback() error {
	c := t.conn
	chains := c.link.Session.Chains && !c.txn.deferred
	c.doubts = doubts{staleSession: c.staleSession}
	err := c.rollBack("ROLLBACK", t.inner)
	c.ended(chains)
	return err
}

func (t *tx) settle() error {
	if t.conn.broken {
		return mysql.ErrInvalidConn
	}
	return commit.NoRetry(t.conn.settle(context.WithoutCancel(t.ctx)))
}

func (c *conn) inTransaction() bool { return c.txn.explicit || !c.link.Session.Autocommit || c.inXA }

// beginNow sends a deferred START TRANSACTION on its own.
func (c *conn) beginNow(ctx context.Context) error {
	if !c.txn.deferred {
		return nil
	}
	err := c.link.Exec(ctx, startTransaction)
	c.txn.deferred = err != nil
	return err
}

func (c *conn) began(isolation string) {
	isolation = cmp.Or(isolation, c.nextIsolation)
	c.ended(false)
	c.txn = transaction{explicit: true, isolation: isolation}
	c.lockedTables, c.staleTransaction = false, false
}

// ended forgets the transaction. If it chains, the server has begun another like it.
func (c *conn) ended(chains bool) {
	isolation := c.txn.isolation
	c.txn, c.nextIsolation, c.rowCount = transaction{}, "", rowCount{}
	c.link.Lost = nil
	c.capturer.Unlocked()
	if chains {
		c.began(isolation)
	}
}

// abandon rolls back a transaction that the server has ended, or that cannot be trusted.
func (c *conn) abandon(cause error) {
	explicit, unexpected := c.txn.explicit, c.inTransaction() && !wire.RolledBack(cause)
	if !c.inXA && c.link.Exec(context.Background(), c.link.Session.Completion("ROLLBACK")) != nil {
		c.discard()
	}
	if c.ended(false); explicit || unexpected {
		c.txn = transaction{explicit: explicit, failure: commit.NoRetry(cause)}
	}
}

// commit syncs the transaction's changes and commits it, by inner if that is set
// and otherwise by the statement. Whatever happens, the transaction is over.
func (c *conn) commit(ctx context.Context, statement string, inner sqldriver.Tx) error {
	e := &ending{c, statement, inner}
	switch {
	case c.txn.failure != nil:
		_ = e.Rollback() // the failure says more
		return c.txn.failed()
	case c.txn.deferred:
		return nil
	case !c.IsValid():
		// The row locks went with the connection, so the sink must not be written.
		return fmt.Errorf("lockstep: the transaction was rolled back when its connection was lost: %w", mysql.ErrInvalidConn)
	case len(c.txn.statements) == 0:
		return e.Commit()
	}
	return c.connector.coordinator.Commit(ctx, e, c.txn.batch())
}

func (c *conn) rollBack(statement string, inner sqldriver.Tx) error {
	switch {
	case c.txn.deferred:
		return nil
	case inner != nil:
		return c.discardOn(inner.Rollback())
	case !c.IsValid():
		return mysql.ErrInvalidConn
	}
	return c.discardOn(c.link.Exec(context.Background(), statement))
}

// discardOn gives up a connection whose transaction may or may not have ended.
func (c *conn) discardOn(err error) error {
	if err != nil && !c.inXA {
		c.discard()
	}
	return err
}

// ending is a transaction as the coordinator sees it.
type ending struct {
	conn      *conn
	statement string
	inner     sqldriver.Tx
}

var _ commit.Txn = (*ending)(nil)

// Commit takes no context: once the sink is written, giving up would only lose the answer.
func (e *ending) Commit() error {
	if e.inner != nil {
		return e.conn.discardOn(e.inner.Commit())
	}
	return e.conn.discardOn(e.conn.link.Exec(context.Background(), e.statement))
}

func (e *ending) Rollback() error {
	e.conn.staleTransaction = e.inner != nil && e.conn.link.Session.Chains
	return e.conn.rollBack(e.conn.link.Session.Completion("ROLLBACK"), e.inner)
}

// Exec implements sync.Tx.
func (e *ending) Exec(ctx context.Context, query string, args ...any) error {
	const savedID = "@_lockstep_id"
	c, script := e.conn, &e.conn.link.Script
	values := make([]sqldriver.Value, len(args))
	for i, arg := range args {
		value := sqldriver.NamedValue{Ordinal: i + 1, Value: arg}
		if err := c.CheckNamedValue(&value); err != nil && err != sqldriver.ErrSkip { //nolint:errorlint // never wrapped
			return err
		}
		values[i] = value.Value
	}
	script.Write("SET " + savedID + "=LAST_INSERT_ID()").Do()
	script.Write(strings.TrimRight(query, "; \t\r\n"), "\n") // it may end in a comment
	for _, value := range values {
		script.Bind(value)
	}
	script.Do()
	script.Write("DO LAST_INSERT_ID(" + savedID + ")").Do()
	err := c.link.Run(ctx)
	if wire.RolledBack(err) { // a plugin that swallowed it must not be able to commit
		c.discard()
	}
	return err
}
