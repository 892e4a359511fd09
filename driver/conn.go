package driver

import (
	"context"
	sqldriver "database/sql/driver"
	"errors"

	"github.com/lockstep-sql/lockstep/internal/capture"
	"github.com/lockstep-sql/lockstep/internal/wire"
)

// Conn is what sql.Conn's Raw passes to its function. Statements that are sent
// through its standard interfaces are captured as usual.
type Conn interface {
	sqldriver.Conn
	// Unwrap returns the connection underneath. Nothing that is sent on it is
	// captured, and it must not end a transaction that holds captured writes.
	// Unless the connector was wrapped, it accepts stacked statements.
	Unwrap() sqldriver.Conn
}

type conn struct {
	connector *Connector
	link      *wire.Conn
	capturer  *capture.Capturer

	txn transaction
	// nextIsolation is the level that SET TRANSACTION gave to the next transaction.
	nextIsolation string
	// named holds the statements of SQL's PREPARE.
	named map[string]origin
	// lockedTables is set under LOCK TABLES, and inXA inside an XA transaction.
	lockedTables, inXA bool

	rowCount rowCount
	doubts
	broken        bool
	ownsConnector bool
}

var (
	_ Conn                         = (*conn)(nil)
	_ sqldriver.ExecerContext      = (*conn)(nil)
	_ sqldriver.QueryerContext     = (*conn)(nil)
	_ sqldriver.ConnPrepareContext = (*conn)(nil)
	_ sqldriver.ConnBeginTx        = (*conn)(nil)
	_ sqldriver.Pinger             = (*conn)(nil)
	_ sqldriver.NamedValueChecker  = (*conn)(nil)
	_ sqldriver.SessionResetter    = (*conn)(nil)
	_ sqldriver.Validator          = (*conn)(nil)
)

func (c *conn) ExecContext(ctx context.Context, query string, args []sqldriver.NamedValue) (sqldriver.Result, error) {
	reply, err := c.runText(&request{ctx: ctx, text: query, args: args})
	return reply.result, err
}

func (c *conn) QueryContext(ctx context.Context, query string, args []sqldriver.NamedValue) (sqldriver.Rows, error) {
	reply, err := c.runText(&request{ctx: ctx, text: query, args: args, wantsRows: true})
	return reply.rows, err
}

func (c *conn) Prepare(query string) (sqldriver.Stmt, error) {
	return c.PrepareContext(context.Background(), query)
}

func (c *conn) PrepareContext(ctx context.Context, query string) (sqldriver.Stmt, error) {
	if err := c.settle(ctx); err != nil {
		return nil, err
	}
	inner, err := c.link.Prepare(ctx, query)
	if c.observe(err) != nil {
		return nil, err
	}
	return &stmt{conn: c, inner: inner, text: query, origin: c.plan(query)}, nil
}

func (c *conn) Begin() (sqldriver.Tx, error) {
	return c.BeginTx(context.Background(), sqldriver.TxOptions{})
}

func (c *conn) Ping(ctx context.Context) error {
	if pinger, ok := c.link.Inner.(sqldriver.Pinger); ok {
		return pinger.Ping(ctx)
	}
	return nil
}

func (c *conn) CheckNamedValue(value *sqldriver.NamedValue) error {
	if checker, ok := c.link.Inner.(sqldriver.NamedValueChecker); ok {
		return checker.CheckNamedValue(value)
	}
	return sqldriver.ErrSkip
}

// ResetSession keeps a transaction that was begun in SQL, as MySQL does, and so
// its images too.
func (c *conn) ResetSession(ctx context.Context) error {
	if c.broken {
		return sqldriver.ErrBadConn
	}
	if resetter, ok := c.link.Inner.(sqldriver.SessionResetter); ok {
		return resetter.ResetSession(ctx)
	}
	return nil
}

func (c *conn) IsValid() bool {
	validator, ok := c.link.Inner.(sqldriver.Validator)
	return !c.broken && (!ok || validator.IsValid())
}

func (c *conn) Unwrap() sqldriver.Conn {
	if c.observe(c.beginNow(context.Background())) != nil {
		c.discard()
	}
	c.staleSession, c.staleTransaction = true, true
	c.capturer.Unlocked()
	return c.link.Inner
}

// discard closes the connection, which makes the server roll back.
func (c *conn) discard() {
	c.broken = true
	_ = c.link.Close()
}

func (c *conn) Close() (err error) {
	if c.txn = (transaction{}); !c.broken {
		c.broken, err = true, c.link.Close()
	}
	if c.ownsConnector {
		return errors.Join(err, c.connector.Close())
	}
	return err
}
