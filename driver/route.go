package driver

import (
	"context"
	sqldriver "database/sql/driver"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/go-sql-driver/mysql"

	"github.com/lockstep-sql/lockstep/internal/capture"
	"github.com/lockstep-sql/lockstep/internal/catalog"
	"github.com/lockstep-sql/lockstep/internal/commit"
	"github.com/lockstep-sql/lockstep/internal/wire"
	"github.com/lockstep-sql/lockstep/parser"
)

// origin is a plan and the session that it was made in. A prepared statement
// keeps its meaning when the session changes.
type origin struct {
	plan    *parser.Plan
	schema  string
	dialect parser.Dialect
}

func (c *conn) plan(text string) origin {
	session := &c.link.Session
	return origin{c.connector.plans.Parse(text, session.Dialect), session.Schema, session.Dialect}
}

// request is one statement of the application's.
type request struct {
	ctx       context.Context
	text      string
	args      []sqldriver.NamedValue
	wantsRows bool
	// stmt is set if the application prepared the statement.
	stmt sqldriver.Stmt
	origin
	// executes marks an EXECUTE, whose plan is that of the statement it runs.
	executes bool
}

type reply struct {
	result sqldriver.Result
	rows   sqldriver.Rows
}

// runText runs text that the server has not seen yet.
func (c *conn) runText(r *request) (reply, error) {
	if err := c.settle(r.ctx); err != nil {
		return reply{}, err
	}
	r.origin = c.plan(r.text)
	// The inner driver's interpolation is unsafe in a double-byte character set,
	// and wherever it could take a ? in a quote or a comment for a placeholder.
	if len(r.args) > 0 && c.link.Client.Own && (r.dialect.DoubleByte() || r.plan.Rest == 0 && strings.Count(r.text, "?") != len(r.plan.Params)) {
		return reply{}, sqldriver.ErrSkip
	}
	if r.plan.Remark > 0 && c.link.Client.Own && !c.link.Client.Stacks {
		r.text = r.text[:r.plan.Remark]
	}
	if mayStack(r.plan) {
		return c.runStack(r)
	}
	return c.run(r)
}

// run decides whether one statement is captured, refused or passed through.
func (c *conn) run(r *request) (reply, error) {
	reach, err := c.reach(r)
	if err == nil {
		err = c.keepRowCount(r, reach.Direct)
	}
	switch {
	case err != nil:
		return reply{}, err
	case c.txn.failure != nil && !survivesFailure(r.plan.Kind):
		return reply{}, c.txn.failed()
	case reach.Refusal != "":
		return reply{}, c.refuse(r, "%s", reach.Refusal)
	case reach.Direct:
		return c.capture(r)
	}
	if err := c.checkGrants(r); err != nil {
		return reply{}, err
	}
	if len(r.plan.Effects.Functions) > 0 {
		c.capturer.Unlocked() // one may create a temporary table
	}
	if r.plan.Kind == parser.Read || r.plan.Kind == parser.Modify {
		c.staleSession = reach.Session
		return c.forward(r)
	}
	return c.steer(r, reach)
}

func (c *conn) reach(r *request) (catalog.Reach, error) {
	if e := &r.plan.Effects; !c.link.Session.UTF8 && !catalog.IsASCII(r.text) {
		names := slices.Concat(e.Functions, e.Procedures)
		for _, target := range e.Writes {
			names = append(names, target.Name)
		}
		for _, move := range e.Moves {
			names = append(names, move.From, move.To)
		}
		if !catalog.IsASCII(r.plan.Construct()) || slices.ContainsFunc(names, func(n parser.Name) bool { return !catalog.IsASCII(n.String()) }) {
			return catalog.Reach{Refusal: "it has names outside ASCII, and the connection's character set is not UTF-8; connect with utf8mb4"}, nil
		}
	}
	return c.connector.catalog.Reach(c.catalogContext(r.ctx), r.schema, r.plan)
}

func (c *conn) catalogContext(ctx context.Context) context.Context {
	if c.lockedTables {
		return catalog.Through(ctx, c.link.ShowCreate)
	}
	return ctx
}

func (c *conn) refuse(r *request, format string, args ...any) error {
	return c.syntaxFirst(r, capture.Refuse(format, args...))
}

// syntaxFirst returns the server's error if the text is not SQL at all, and otherwise err.
func (c *conn) syntaxFirst(r *request, err error) error {
	if r.stmt == nil && len(r.args) == 0 {
		if own := c.link.Judge(r.ctx, r.text); wire.ErrorNumber(own) == wire.ErrSyntax || wire.RolledBack(own) {
			return own
		}
	}
	return err
}

// mustPrepare reports whether the inner driver is certain to answer with ErrSkip.
func (c *conn) mustPrepare(r *request) bool {
	return r.stmt == nil && len(r.args) > 0 && c.link.Client.Own && !c.link.Client.Interpolates
}

// forward hands a statement to the inner driver as it came.
func (c *conn) forward(r *request) (out reply, err error) {
	if c.mustPrepare(r) {
		return reply{}, sqldriver.ErrSkip
	}
	if err := c.beginNow(r.ctx); err != nil {
		return reply{}, err
	}
	switch {
	case r.stmt != nil && r.wantsRows:
		out.rows, err = wire.QueryStmt(r.ctx, r.stmt, r.args)
	case r.stmt != nil:
		out.result, err = wire.ExecStmt(r.ctx, r.stmt, r.args)
	case r.wantsRows:
		out.rows, err = c.link.Inner.QueryContext(r.ctx, r.text, r.args)
	default:
		out.result, err = c.link.Inner.ExecContext(r.ctx, r.text, r.args)
	}
	if c.observe(err) != nil {
		return reply{}, err
	}
	if out.rows != nil && c.inTransaction() {
		out.rows = c.watch(out.rows)
	}
	return out, nil
}

// capture runs a write that bears on synced tables.
func (c *conn) capture(r *request) (reply, error) {
	if err := c.checkCapturable(r); err != nil {
		return reply{}, err
	}
	alone := !c.inTransaction()
	request := capture.Request{Plan: r.plan, Args: r.args, Isolation: c.txn.isolation, Used: c.txn.bytes}
	request.Interpolates, request.LockedTables = c.link.Client.Interpolates && r.stmt == nil, c.lockedTables
	switch {
	case alone && c.lockedTables: // START TRANSACTION would unlock them
		request.Begin = "SET autocommit=0"
	case alone, c.txn.deferred:
		request.Begin = startTransaction
	}
	if request.Isolation == "" && !c.txn.explicit {
		request.Isolation = c.nextIsolation
	}
	captured, err := c.capturer.Capture(c.catalogContext(r.ctx), request)
	if lost, ok := errors.AsType[*capture.LostError](err); ok {
		err = lost.Err
		c.abandon(err)
	} else if err == nil {
		c.txn.add(r.ctx, captured)
	} else if request.Begin == "" {
		_ = c.observe(err)
	}
	if alone {
		err = c.finishAlone(r.ctx, err)
	}
	if err == nil {
		c.rowCount = rowCount{captured.Affected, true}
	}
	switch {
	case errors.Is(err, capture.ErrTemporary):
		return c.forward(r)
	case err != nil:
		return reply{}, err
	case r.wantsRows && captured.Returned != nil:
		return reply{rows: c.watch(captured.Returned)}, nil
	case r.wantsRows:
		return reply{rows: new(wire.Buffer)}, nil
	case captured.Returned != nil: // the driver reports nothing for a result set
		return reply{result: result{{}}}, nil
	}
	return reply{result: result{captured.Outcome}}, nil
}

func (c *conn) checkCapturable(r *request) error {
	session := &c.link.Session
	misbound := len(r.args) != len(r.plan.Params) || slices.ContainsFunc(r.args, func(a sqldriver.NamedValue) bool { return a.Name != "" })
	switch {
	case r.executes:
		return c.refuse(r, "EXECUTE of a write that bears on a synced table; send the write itself, with ? for its arguments")
	case misbound && r.stmt == nil && len(r.args) > 0:
		return sqldriver.ErrSkip // database/sql words the error
	case misbound && r.stmt == nil:
		return &mysql.MySQLError{ // as the server answers a bare ?
			Number: wire.ErrSyntax, SQLState: [5]byte([]byte("42000")), Message: "You have an error in your SQL syntax: a placeholder has no argument",
		}
	case misbound:
		return fmt.Errorf("lockstep: the statement takes %d arguments by position; MySQL has no named parameters", len(r.plan.Params))
	case c.inXA:
		return c.refuse(r, "a write to a synced table in an XA transaction, which another session could commit; use a local transaction")
	case r.schema != session.Schema || r.dialect != session.Dialect && (strings.ContainsAny(r.text, `"\[|`) || !catalog.IsASCII(r.text)):
		return c.refuse(r, "the statement was prepared under another database, character set or sql_mode; prepare it again")
	}
	if err := c.connector.coordinator.Ready(r.ctx); err != nil {
		return err
	}
	return c.checkGrants(r)
}

func (c *conn) checkGrants(r *request) error {
	for _, target := range r.plan.Effects.Writes {
		if err := c.connector.catalog.CheckTriggerGrant(r.ctx, target.Name.In(r.schema)); err != nil {
			return err
		}
	}
	return nil
}

// finishAlone ends the transaction that lockstep opened around one write.
func (c *conn) finishAlone(ctx context.Context, err error) error {
	if err == nil {
		err = commit.NoRetry(c.commit(ctx, c.link.Session.Completion("COMMIT"), nil))
	}
	c.ended(false)
	if c.lockedTables && c.link.Exec(context.WithoutCancel(ctx), "SET autocommit=1") != nil {
		c.discard()
	}
	return err
}
