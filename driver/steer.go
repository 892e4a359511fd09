package driver

import (
	"context"
	sqldriver "database/sql/driver"
	"errors"
	"slices"
	"strings"

	"github.com/lockstep-sql/lockstep/image"
	"github.com/lockstep-sql/lockstep/internal/capture"
	"github.com/lockstep-sql/lockstep/internal/catalog"
	"github.com/lockstep-sql/lockstep/internal/wire"
	"github.com/lockstep-sql/lockstep/parser"
)

// survivesFailure reports whether a statement may run in a transaction that has failed.
func survivesFailure(kind parser.Kind) bool {
	return slices.Contains([]parser.Kind{
		parser.Read, parser.Begin, parser.Commit, parser.Rollback, parser.RollbackTo, parser.Use, parser.XAFinish, parser.UnlockTables,
	}, kind)
}

// steer runs a statement that may change the transaction or the session, and
// keeps lockstep's view of both true.
func (c *conn) steer(r *request, reach catalog.Reach) (reply, error) {
	plan := r.plan
	if c.mustPrepare(r) {
		return reply{}, sqldriver.ErrSkip
	}
	switch plan.Kind {
	case parser.Commit, parser.Rollback:
		return c.complete(r)
	case parser.Prepare, parser.Execute, parser.Deallocate:
		return c.dynamic(r)
	case parser.Other:
		return c.call(r, reach)
	case parser.Savepoint, parser.RollbackTo, parser.Release:
		if c.txn.mayConfuse(plan.Label) {
			return reply{}, c.refuse(r, "the server may take two savepoints for one, as it ignores accents; name them in ASCII")
		}
	}
	commits, err := c.commitsFirst(r)
	if err == nil && len(plan.Effects.Moves) > 0 {
		if err = c.observe(c.capturer.CheckMoves(r.ctx, r.schema, plan.Effects.Moves)); errors.Is(err, capture.ErrUnsupported) {
			err = c.syntaxFirst(r, err)
		}
	}
	if err == nil && commits {
		err = c.commitImplicitly(r)
	}
	if err != nil {
		return reply{}, err
	}

	out, err := c.forward(r)
	if errors.Is(err, sqldriver.ErrSkip) || wire.ErrorNumber(err) == wire.ErrSyntax {
		return out, err
	}
	if c.staleSession = reach.Session; reach.Session && c.inTransaction() && c.txn.isolation == "" {
		c.txn.isolation = c.link.Session.Isolation // a new level waits for the next transaction
	}
	if plan.Kind == parser.Define {
		c.connector.catalog.Invalidate()
	}
	if commits {
		c.capturer.Unlocked()
		c.staleTransaction = c.txn.explicit
		// A LOCK TABLES that fails may have kept the old locks. Assuming so can only commit sooner.
		c.lockedTables = plan.Kind == parser.LockTables && err == nil || c.lockedTables && (err != nil || plan.Kind != parser.UnlockTables)
	}
	if err == nil {
		c.note(r.ctx, plan)
	}
	return out, err
}

// note records a statement that has succeeded.
func (c *conn) note(ctx context.Context, plan *parser.Plan) {
	switch plan.Kind {
	case parser.Begin:
		c.began("")
	case parser.Savepoint:
		if c.inTransaction() {
			c.txn.setSavepoint(plan.Label)
		}
	case parser.RollbackTo:
		c.capturer.Unlocked()
		if !c.txn.rollBackTo(plan.Label) {
			c.abandon(errors.New("ROLLBACK TO named a savepoint that lockstep had not seen"))
		}
	case parser.Release:
		c.txn.release(plan.Label)
	case parser.XAStart:
		c.inXA = true
	case parser.XAPrepare:
		// MySQL detaches it from the session. Where the variable is unknown, it stays.
		if detached, _ := c.link.Value(ctx, "@@xa_detach_on_prepare+0"); detached == "1" {
			c.inXA = false
			c.ended(false)
		}
	case parser.XAFinish:
		c.inXA = false
		c.ended(false)
	case parser.Set:
		if plan.NextIsolation != "" {
			c.nextIsolation = plan.NextIsolation
		}
		c.link.Session.OwnClock = c.link.Session.OwnClock || plan.SetsTimestamp
	}
}

// commitsFirst reports whether the server commits the open transaction before the statement.
func (c *conn) commitsFirst(r *request) (bool, error) {
	switch r.plan.Kind {
	case parser.Begin, parser.Define, parser.LockTables:
		return true, nil
	case parser.UnlockTables:
		return c.lockedTables, nil
	case parser.Set:
		switch {
		case c.link.Session.Autocommit:
			return false, nil
		case r.plan.AutocommitUnclear && len(c.txn.statements) > 0:
			return false, c.refuse(r, "this SET may commit captured writes; set autocommit in a statement of its own")
		case r.plan.AutocommitUnclear, r.plan.Autocommit.Empty():
			return r.plan.AutocommitUnclear, nil
		}
		value, err := c.evaluate(r, r.plan.Autocommit)
		return slices.Contains([]string{"1", "ON", "TRUE"}, strings.ToUpper(value)), err
	}
	return false, nil
}

// evaluate returns the value of an expression in SET or PREPARE.
func (c *conn) evaluate(r *request, e parser.Expr) (string, error) {
	text := r.plan.Text[e.Start:e.End]
	switch {
	case e.Form == parser.Placeholder && !r.executes && int(e.Param) < len(r.args):
		if b, ok := r.args[e.Param].Value.([]byte); ok {
			return string(b), nil
		}
		return image.Text(r.args[e.Param].Value), nil
	case e.Form == parser.Default:
		text = "@@global.autocommit"
	case e.Form == parser.Integer && text[0] != '0' && len(text) == 1, e.Names && !e.Volatile && r.plan.Kind == parser.Set && !strings.Contains(text, "("):
		return strings.Trim(text, "`\""), nil
	}
	if e.Form == parser.Placeholder {
		return "", capture.Refuse("EXECUTE of a SET whose value for autocommit is an argument; send the SET itself")
	}
	return c.link.Value(r.ctx, text)
}

// commitImplicitly syncs and commits what a statement is about to commit.
func (c *conn) commitImplicitly(r *request) error {
	if c.txn.failure != nil {
		c.ended(false)
	}
	if len(c.txn.statements) == 0 {
		return nil
	}
	// A statement that the server rejects as it reads it commits nothing.
	if (r.stmt == nil && len(r.args) > 0 || r.executes && strings.Contains(strings.ToUpper(r.text), "USING")) && r.plan.Kind != parser.Set {
		return capture.Refuse("%s with arguments would commit captured writes even if it fails; commit first", r.plan.Construct())
	} else if r.stmt == nil {
		if err := c.link.Judge(r.ctx, r.text); err != nil {
			return err
		}
	}
	err := c.commit(r.ctx, c.link.Session.Completion("COMMIT"), nil)
	c.ended(false)
	return err
}

// complete runs COMMIT or ROLLBACK in SQL.
func (c *conn) complete(r *request) (reply, error) {
	if len(r.args) > 0 && r.stmt == nil {
		return reply{}, sqldriver.ErrSkip
	}
	chains := r.plan.Chain || c.link.Session.Chains && !r.plan.NoChain
	if chains {
		if err := c.beginNow(r.ctx); err != nil {
			return reply{}, err
		}
	}
	var err error
	if r.plan.Kind == parser.Commit {
		err = c.commit(r.ctx, r.plan.Text, nil)
	} else {
		err = c.rollBack(r.plan.Text, nil)
	}
	if c.inXA = c.inXA && err != nil; c.inXA { // the server refuses both
		return reply{}, err
	}
	if c.ended(chains && err == nil); err != nil {
		return reply{}, err
	} else if r.wantsRows {
		return reply{rows: new(wire.Buffer)}, nil
	}
	return reply{result: result{{}}}, nil
}

// dynamic runs PREPARE, EXECUTE or DEALLOCATE. An EXECUTE is treated as the statement that it runs.
func (c *conn) dynamic(r *request) (reply, error) {
	plan := r.plan
	inner, known := c.named[plan.Label]
	if !plan.Source.Empty() {
		text, err := c.evaluate(r, plan.Source)
		if err != nil {
			return reply{}, c.syntaxFirst(r, err)
		}
		inner, known = c.plan(text), true
	}
	if plan.Kind == parser.Execute && known && !r.executes {
		r.origin, r.executes = inner, true
		return c.run(r)
	}
	out, err := c.forward(r)
	if plan.Kind == parser.Prepare && err == nil {
		if c.named == nil {
			c.named = map[string]origin{}
		}
		c.named[plan.Label] = inner
	} else if plan.Kind == parser.Deallocate && err == nil {
		delete(c.named, plan.Label)
	}
	return out, err
}

const guardSavepoint = "lockstep_guard"

// call runs a procedure, or another statement that is known by its effects alone.
func (c *conn) call(r *request, reach catalog.Reach) (reply, error) {
	if reach.Completes && len(c.txn.statements) > 0 {
		return reply{}, c.refuse(r, "%s may end a transaction that holds captured writes; commit first", r.plan.Construct())
	}
	c.capturer.Unlocked()
	// A handler in a procedure can swallow a deadlock. A savepoint shows afterwards
	// whether the transaction lived.
	guards := c.inTransaction() && !reach.Completes && (len(r.plan.Effects.Procedures) > 0 || r.plan.Construct() == "BEGIN")
	if guards {
		if err := c.beginNow(r.ctx); err != nil {
			return reply{}, err
		} else if err := c.link.Exec(r.ctx, "SAVEPOINT "+guardSavepoint); err != nil {
			return reply{}, err
		}
	}
	out, err := c.forward(r)
	c.guarded = guards
	c.staleSession, c.staleTransaction = reach.Session || reach.Completes, reach.Completes
	if c.txn.foreignSavepoints = c.txn.foreignSavepoints || reach.Completes; reach.Defines {
		c.connector.catalog.Invalidate()
	}
	return out, err
}
