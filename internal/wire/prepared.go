package wire

import (
	"context"
	sqldriver "database/sql/driver"
	"errors"
	"slices"
	"strings"
)

const (
	preparedPerConn = 48
	maxPreparedText = 16 << 10
	// A connector leaves most of max_prepared_stmt_count to the application.
	preparedShare = 8
)

// Prepare prepares a statement. If the server has no room, the statements that
// lockstep keeps on this connection make way.
func (c *Conn) Prepare(ctx context.Context, text string) (sqldriver.Stmt, error) {
	stmt, err := c.Inner.PrepareContext(ctx, text)
	if ErrorNumber(err) == errTooManyPrepared && c.prepared.Len() > 0 {
		c.prepared.Purge()
		stmt, err = c.Inner.PrepareContext(ctx, text)
	}
	return stmt, c.note(err)
}

// withPrepared prepares a statement once for each connection, within bounds.
// MySQL carries the types of one run's arguments and user variables into the
// next, where it would compare '007' as the number 7. So a statement is kept
// for arguments of one shape, and not at all if it may name a variable.
func (c *Conn) withPrepared(ctx context.Context, text string, args []sqldriver.NamedValue, use func(sqldriver.Stmt) error) error {
	key := preparedKey{text, shapeOf(args)}
	if stmt, kept := c.prepared.Get(key); kept {
		return use(stmt)
	}
	stmt, err := c.Prepare(ctx, text)
	if err != nil {
		return err
	}
	if len(text) <= maxPreparedText && !strings.Contains(text, "@") &&
		c.Client.prepared.Load() < int64(c.Session.maxPrepared/preparedShare) {
		c.Client.prepared.Add(1)
		c.prepared.Add(key, stmt)
	} else {
		defer func() { _ = stmt.Close() }()
	}
	return use(stmt)
}

type preparedKey struct{ text, shape string }

// shapeOf gives a letter for the type that the server may take each argument for.
func shapeOf(args []sqldriver.NamedValue) string {
	shape := make([]byte, len(args))
	for i, arg := range args {
		switch v := arg.Value.(type) {
		case nil:
			shape[i] = 'n'
		case int64, bool:
			shape[i] = 'i'
		case uint64:
			shape[i] = 'u'
		case float64:
			shape[i] = 'f'
		case string:
			shape[i] = textShape(v)
		case []byte:
			shape[i] = textShape(string(v[:min(len(v), maxNumberText)]))
		}
	}
	return string(shape)
}

// maxNumberText is longer than any DECIMAL.
const maxNumberText = 80

// textShape tells apart the texts that a numeric column reads as an integer, as
// a decimal and as a double.
func textShape(text string) byte {
	switch strings.Trim(text, "+-0123456789") {
	case "":
		return 'I'
	case ".":
		return 'D'
	}
	return 'T'
}

// Judge has the server read a statement without running it, and returns the
// error that running it would meet for certain.
func (c *Conn) Judge(ctx context.Context, text string) error {
	const notPreparable, tooManyPlaceholders = 1295, 1390
	stmt, err := c.Prepare(ctx, text)
	if err == nil {
		return stmt.Close()
	}
	if slices.Contains([]uint16{notPreparable, tooManyPlaceholders}, ErrorNumber(err)) {
		return nil
	}
	return err
}

var errNoContext = errors.New("lockstep: the wrapped driver's statements lack ExecContext or QueryContext")

// ExecStmt runs a prepared write.
func ExecStmt(ctx context.Context, stmt sqldriver.Stmt, args []sqldriver.NamedValue) (sqldriver.Result, error) {
	if stmt, ok := stmt.(sqldriver.StmtExecContext); ok {
		return stmt.ExecContext(ctx, args)
	}
	return nil, errNoContext
}

// QueryStmt runs a prepared query.
func QueryStmt(ctx context.Context, stmt sqldriver.Stmt, args []sqldriver.NamedValue) (sqldriver.Rows, error) {
	if stmt, ok := stmt.(sqldriver.StmtQueryContext); ok {
		return stmt.QueryContext(ctx, args)
	}
	return nil, errNoContext
}

// IsStatement reports whether the server reads the text as exactly one
// statement. If not, the error says why.
func (c *Conn) IsStatement(ctx context.Context, text string) (bool, error) {
	err := c.Judge(ctx, text)
	if number := ErrorNumber(err); err != nil && (number == 0 || number == ErrSyntax || number == errTooManyPrepared || RolledBack(err)) {
		return false, err
	}
	return true, nil
}
