// Package wire runs lockstep's statements on the application's connection, in
// as few round trips as that connection allows, and tracks its session.
package wire

import (
	"context"
	sqldriver "database/sql/driver"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/go-sql-driver/mysql"
	"github.com/hashicorp/golang-lru/v2/simplelru"
)

// Inner is what lockstep needs of the connection it wraps.
type Inner interface {
	sqldriver.Conn
	sqldriver.ExecerContext
	sqldriver.QueryerContext
	sqldriver.ConnPrepareContext
	sqldriver.ConnBeginTx
}

// Client is what is known of the driver behind a connector. Nothing is known
// of a wrapped one, which therefore gets one statement at a time.
type Client struct {
	// Own marks connections that lockstep configured, with multiStatements on.
	Own                             bool
	FoundRows, Interpolates, Stacks bool
	// OwnClock is set if the DSN sets the session's timestamp.
	OwnClock     bool
	MaxPacket    int
	Location     *time.Location
	TimeTruncate time.Duration

	// prepared counts the statements that the connections keep on the server.
	prepared atomic.Int64
}

// Conn is one connection. Like the one it wraps, it serves one goroutine at a time.
type Conn struct {
	Inner   Inner
	Client  *Client
	Session Session
	Script  Script
	// Progressed is set once the server has completed a statement of a script.
	Progressed bool
	// Lost is the last error that rolled the transaction back, until it is cleared.
	// Even a statement that is only prepared can meet a deadlock.
	Lost error

	prepared *simplelru.LRU[preparedKey, sqldriver.Stmt]
	row      []sqldriver.Value
}

// NewConn does no I/O. Call Refresh before anything else.
func NewConn(inner Inner, client *Client) *Conn {
	c := &Conn{Inner: inner, Client: client}
	c.prepared, _ = simplelru.NewLRU(preparedPerConn, func(_ preparedKey, stmt sqldriver.Stmt) {
		client.prepared.Add(-1)
		_ = stmt.Close() // the next command finds a broken connection
	})
	return c
}

// Close closes the connection.
func (c *Conn) Close() error {
	c.prepared.Purge()
	return c.Inner.Close()
}

// Exec runs statements that have no arguments and return no rows.
func (c *Conn) Exec(ctx context.Context, statements ...string) error {
	for _, statement := range statements {
		c.Script.Write(statement).Do()
	}
	return c.Run(ctx)
}

// Run sends the script and empties it. It stops at the first error, though the
// server goes on with the packet after an error that a Visit returns.
func (c *Conn) Run(ctx context.Context) error {
	defer c.Script.Reset()
	for steps := c.Script.steps; len(steps) > 0; {
		n, queries := c.packet(steps)
		var err error
		if queries {
			err = c.query(ctx, steps[:n])
		} else {
			err = c.exec(ctx, steps[:n])
		}
		if err != nil {
			return c.note(err)
		}
		c.Progressed, steps = true, steps[n:]
	}
	return nil
}

func (c *Conn) note(err error) error {
	if RolledBack(err) {
		c.Lost = err
	}
	return err
}

// maxSharedPacket is far below any server's max_allowed_packet by default.
const maxSharedPacket = 1 << 20

// packet returns how many steps go together, and whether they return rows.
func (c *Conn) packet(steps []step) (n int, queries bool) {
	room := min(maxSharedPacket, c.Session.MaxPacket-1024)
	fits := func(i int) bool {
		return c.Client.Own && i < len(steps) && len(steps[0].args)+len(steps[i].args) == 0 && steps[i].tail-steps[0].start < room
	}
	for ; n == 0 || fits(n); n++ {
		switch st := steps[n]; {
		case st.visit != nil:
			queries = true
		case st.outcome == nil:
		case st.counts() && (queries || fits(n+1)):
			queries = true
		case queries:
			return n, true
		default:
			return n + 1, false
		}
	}
	return n, queries
}

func (c *Conn) exec(ctx context.Context, steps []step) error {
	last := steps[len(steps)-1]
	text := string(c.Script.Text[steps[0].start:last.end])
	var result sqldriver.Result
	var err error
	if len(last.args) == 0 {
		result, err = c.Inner.ExecContext(ctx, text, nil)
	} else {
		err = c.withPrepared(ctx, text, last.args, func(stmt sqldriver.Stmt) (err error) {
			result, err = ExecStmt(ctx, stmt, last.args)
			return err
		})
	}
	if err != nil || last.outcome == nil {
		return err
	}
	affected, affectedErr := result.RowsAffected()
	id, idErr := result.LastInsertId()
	*last.outcome = Outcome{affected, uint64(id), true}
	return errors.Join(affectedErr, idErr)
}

func (c *Conn) query(ctx context.Context, steps []step) error {
	last := steps[len(steps)-1]
	text := string(c.Script.Text[steps[0].start:last.tail])
	if len(last.args) == 0 {
		rows, err := c.Inner.QueryContext(ctx, text, nil)
		return c.consume(rows, err, steps)
	}
	return c.withPrepared(ctx, text, last.args, func(stmt sqldriver.Stmt) error {
		rows, err := QueryStmt(ctx, stmt, last.args)
		return c.consume(rows, err, steps)
	})
}

// consume hands each result set to its step.
func (c *Conn) consume(rows sqldriver.Rows, err error, steps []step) error {
	if err != nil {
		return err
	}
	c.Progressed = true
	first := true
	for _, st := range steps {
		if st.visit == nil && !st.counts() {
			continue
		}
		if !first {
			err = rows.(sqldriver.RowsNextResultSet).NextResultSet()
		}
		if first = false; err == nil {
			err = c.read(rows, st)
		}
		if err != nil {
			break
		}
	}
	// What the server said later in the packet outranks a Visit's error: it may be a deadlock.
	if closeErr := rows.Close(); closeErr != nil && (err == nil || ErrorNumber(closeErr) != 0) {
		return closeErr
	}
	return err
}

func (c *Conn) read(rows sqldriver.Rows, st step) error {
	if st.describe != nil {
		st.describe(rows)
	}
	width := 2
	if !st.counts() {
		width = len(rows.Columns())
	}
	c.row = slices.Grow(c.row[:0], width)[:width]
	defer clear(c.row)
	for {
		err := rows.Next(c.row)
		switch {
		case err == io.EOF: //nolint:errorlint // the interface promises this very value
			return nil
		case err != nil:
		case st.counts():
			*st.outcome = Outcome{int64(Integer(c.row[0])), Integer(c.row[1]), true}
		default:
			err = st.visit(c.row)
		}
		if err != nil {
			return err
		}
	}
}

// Integer reads a value that the server sends as an integer. NULL is zero.
func Integer(value sqldriver.Value) uint64 {
	if n, ok := value.(int64); ok {
		return uint64(n)
	}
	n, _ := strconv.ParseUint(Text(value), 10, 64)
	return n
}

// Text copies a value out of the driver's buffer. NULL is empty.
func Text(value sqldriver.Value) string {
	switch v := value.(type) {
	case nil:
		return ""
	case []byte:
		return string(v)
	default:
		return fmt.Sprint(v)
	}
}

// ErrorNumber returns the number of the server's error, or zero for any other.
func ErrorNumber(err error) uint16 {
	if server, ok := errors.AsType[*mysql.MySQLError](err); ok {
		return server.Number
	}
	return 0
}

// The server errors that lockstep acts on.
const (
	ErrSyntax          = 1064
	ErrLockWaitTimeout = 1205
	ErrNoSavepoint     = 1305
	errTooManyPrepared = 1461
)

// RolledBack reports whether the server answers an error by rolling the whole
// transaction back. A lock wait timeout does so only under innodb_rollback_on_timeout.
func RolledBack(err error) bool {
	const recordChanged, duringCommit, lockTableFull, deadlock, xaDeadlock, groupRollback = 1020, 1180, 1206, 1213, 1614, 3101
	server, ok := errors.AsType[*mysql.MySQLError](err)
	return ok && (string(server.SQLState[:2]) == "40" && server.Number != 1644 /* a SIGNAL */ ||
		slices.Contains([]uint16{recordChanged, duringCommit, lockTableFull, deadlock, xaDeadlock, groupRollback}, server.Number))
}
