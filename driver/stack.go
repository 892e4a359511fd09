package driver

import (
	sqldriver "database/sql/driver"
	"errors"
	"io"

	"github.com/lockstep-sql/lockstep/internal/capture"
	"github.com/lockstep-sql/lockstep/internal/commit"
	"github.com/lockstep-sql/lockstep/internal/wire"
	"github.com/lockstep-sql/lockstep/parser"
)

// mayStack reports whether a text could hold more than one statement.
func mayStack(plan *parser.Plan) bool { return plan.Rest > 0 || len(plan.Breaks) > 0 || plan.Doubtful }

// runStack runs such a text. lockstep's own connections accept stacked
// statements, so it must hold the application to its own setting.
func (c *conn) runStack(r *request) (reply, error) {
	if c.mustPrepare(r) {
		return reply{}, sqldriver.ErrSkip // preparing takes one statement only
	}
	allowed := c.link.Client.Stacks
	if !c.link.Client.Own {
		_, err := c.link.Inner.ExecContext(r.ctx, "DO 1;DO 1", nil)
		if allowed = err == nil; !allowed && wire.ErrorNumber(err) != wire.ErrSyntax {
			return reply{}, err
		}
	}
	if !allowed || r.plan.Rest == 0 && len(r.plan.Breaks) == 0 {
		if err := c.checkSingle(r); err != nil {
			return reply{}, err
		}
		return c.run(r)
	}
	if passive, err := c.passive(r); err != nil {
		return reply{}, err
	} else if passive {
		return c.forward(r)
	}
	return c.runEach(r)
}

// checkSingle has the server confirm that a text is one statement.
func (c *conn) checkSingle(r *request) error {
	single, err := c.link.IsStatement(r.ctx, r.text)
	if single && r.plan.Rest > 0 {
		return capture.Refuse("the server and lockstep divide its text differently; send it without comments")
	}
	return err
}

// passive reports whether no statement of the text concerns lockstep.
func (c *conn) passive(whole *request) (bool, error) {
	r := *whole
	for c.txn.failure == nil && !r.plan.Doubtful && len(r.plan.Breaks) == 0 && (r.plan.Kind == parser.Read || r.plan.Kind == parser.Modify) {
		reach, err := c.reach(&r)
		if err != nil || reach.Direct || reach.Refusal != "" || reach.Session {
			return false, err
		} else if r.plan.Rest == 0 {
			return true, nil
		}
		r.text = r.text[r.plan.Rest:]
		r.plan = parser.Parse(r.text, r.dialect)
	}
	return false, nil
}

// runEach runs the statements one by one and stops at the first error, as the
// server would. Their result sets are held in memory.
func (c *conn) runEach(whole *request) (reply, error) {
	var outcomes result
	var first, last *wire.Buffer
	for rest := *whole; rest.text != ""; {
		out, err := c.runFirst(&rest)
		if err == nil && whole.wantsRows {
			err = drain(out.rows, func(set *wire.Buffer) {
				if first == nil {
					first = set
				} else {
					last.Following = set
				}
				last = set
			})
		} else if err == nil {
			affected, _ := out.result.RowsAffected()
			id, _ := out.result.LastInsertId()
			outcomes = append(outcomes, wire.Outcome{Affected: affected, InsertID: uint64(id)})
		}
		if err != nil && first == nil {
			return reply{}, commit.NoRetry(err) // earlier statements have run
		} else if err != nil {
			last.Err = commit.NoRetry(err)
			break
		}
	}
	switch {
	case !whole.wantsRows:
		return reply{result: outcomes}, nil
	case first == nil:
		return reply{rows: new(wire.Buffer)}, nil
	}
	return reply{rows: c.watch(first)}, nil
}

// runFirst runs the first statement of rest, and takes it off.
func (c *conn) runFirst(rest *request) (reply, error) {
	if err := c.settle(rest.ctx); err != nil {
		return reply{}, err
	}
	r := *rest
	plan := parser.Parse(rest.text, c.link.Session.Dialect)
	if plan.Rest > 0 {
		r.text = rest.text[:plan.Rest]
	}
	// A stored program ends at the first semicolon that the server accepts.
	for _, end := range plan.Breaks {
		single, err := c.link.IsStatement(r.ctx, rest.text[:end])
		if single {
			r.text = rest.text[:end]
			break
		} else if wire.ErrorNumber(err) != wire.ErrSyntax {
			return reply{}, err
		}
	}
	r.origin = c.plan(r.text)
	if rest.text = rest.text[len(r.text):]; rest.text != "" {
		r.args = r.args[:min(len(r.args), len(r.plan.Params))]
	}
	rest.args = rest.args[len(r.args):]
	if r.plan.Doubtful {
		if err := c.checkSingle(&r); err != nil {
			return reply{}, err
		}
	}
	out, err := c.run(&r)
	if errors.Is(err, sqldriver.ErrSkip) {
		return reply{}, errors.New("lockstep: the arguments of stacked statements cannot be interpolated; send the statements one by one")
	}
	return out, err
}

// drain reads and closes rows, and passes on each result set that has columns.
func drain(rows sqldriver.Rows, keep func(*wire.Buffer)) (err error) {
	for err == nil {
		set, row := new(wire.Buffer), make([]sqldriver.Value, len(rows.Columns()))
		if len(row) > 0 {
			set.Describe(rows)
			keep(set)
		}
		for err = rows.Next(row); err == nil; err = rows.Next(row) {
			_ = set.Add(row) // it cannot fail
		}
		if sets, ok := rows.(sqldriver.RowsNextResultSet); ok && errors.Is(err, io.EOF) && sets.HasNextResultSet() {
			err = sets.NextResultSet()
		}
	}
	if closeErr := rows.Close(); errors.Is(err, io.EOF) {
		return closeErr
	}
	return err
}
