package driver

import (
	"context"
	sqldriver "database/sql/driver"
)

type stmt struct {
	conn  *conn
	inner sqldriver.Stmt
	text  string
	origin
}

var (
	_ sqldriver.StmtExecContext   = (*stmt)(nil)
	_ sqldriver.StmtQueryContext  = (*stmt)(nil)
	_ sqldriver.NamedValueChecker = (*stmt)(nil)
)

func (s *stmt) Close() error  { return s.inner.Close() }
func (s *stmt) NumInput() int { return s.inner.NumInput() }

func (s *stmt) CheckNamedValue(value *sqldriver.NamedValue) error {
	if checker, ok := s.inner.(sqldriver.NamedValueChecker); ok {
		return checker.CheckNamedValue(value)
	}
	return s.conn.CheckNamedValue(value)
}

func (s *stmt) ExecContext(ctx context.Context, args []sqldriver.NamedValue) (sqldriver.Result, error) {
	reply, err := s.run(ctx, args, false)
	return reply.result, err
}

func (s *stmt) QueryContext(ctx context.Context, args []sqldriver.NamedValue) (sqldriver.Rows, error) {
	reply, err := s.run(ctx, args, true)
	return reply.rows, err
}

func (s *stmt) run(ctx context.Context, args []sqldriver.NamedValue, wantsRows bool) (reply, error) {
	if err := s.conn.settle(ctx); err != nil {
		return reply{}, err
	}
	return s.conn.run(&request{ctx: ctx, text: s.text, args: args, wantsRows: wantsRows, stmt: s.inner, origin: s.origin})
}

func (s *stmt) Exec(args []sqldriver.Value) (sqldriver.Result, error) {
	return s.ExecContext(context.Background(), numbered(args))
}

func (s *stmt) Query(args []sqldriver.Value) (sqldriver.Rows, error) {
	return s.QueryContext(context.Background(), numbered(args))
}

func numbered(values []sqldriver.Value) []sqldriver.NamedValue {
	args := make([]sqldriver.NamedValue, len(values))
	for i, value := range values {
		args[i] = sqldriver.NamedValue{Ordinal: i + 1, Value: value}
	}
	return args
}
