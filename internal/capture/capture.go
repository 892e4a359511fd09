// Package capture runs one write on the application's connection and returns
// exactly the rows that it changed.
//
// Each verb has a quick method that the server's own counts must prove, and a
// sure one to fall back on. An attempt that fails its proof, or meets an altered
// table, is rolled back and made again. What neither method can follow is rolled
// back and refused.
package capture

import (
	"context"
	sqldriver "database/sql/driver"
	"errors"
	"fmt"
	"slices"

	"github.com/lockstep-sql/lockstep/image"
	"github.com/lockstep-sql/lockstep/internal/catalog"
	"github.com/lockstep-sql/lockstep/internal/wire"
	"github.com/lockstep-sql/lockstep/parser"
)

var (
	// ErrUnsupported reports a write that was refused because it cannot be captured.
	ErrUnsupported = errors.New("lockstep: cannot capture this statement")
	// ErrTooLarge reports a write that was refused for its size.
	ErrTooLarge = errors.New("lockstep: too many changes to capture")
	// ErrTemporary reports that the write is to a temporary table, and was not made.
	ErrTemporary = errors.New("the table is temporary")

	// errAgain asks for another attempt, for which the statement has noted what to do otherwise.
	errAgain = errors.New("the attempt must be made again")
)

// Refuse returns an ErrUnsupported. The message names the construct and a way round it.
func Refuse(format string, args ...any) error {
	return fmt.Errorf("%w: %s", ErrUnsupported, fmt.Sprintf(format, args...))
}

// LostError reports a failure after which the transaction cannot go on.
type LostError struct{ Err error }

func (e *LostError) Error() string { return e.Err.Error() }
func (e *LostError) Unwrap() error { return e.Err }

// Capturer captures the writes of one connection.
type Capturer struct {
	conn    *wire.Conn
	catalog *catalog.Catalog
	limit   int64

	// verified holds the definitions that the open transaction has checked.
	// Its metadata locks keep them true.
	verified []*catalog.Table
	// spellings holds how this session prints definitions, where that differs
	// from the catalogue's.
	spellings map[catalog.Name]spelling
}

// New returns a Capturer for transactions of up to limit bytes of images.
func New(conn *wire.Conn, tables *catalog.Catalog, limit int64) *Capturer {
	return &Capturer{conn: conn, catalog: tables, limit: limit}
}

// Unlocked must be called whenever the transaction may have lost its metadata
// locks, or gained a temporary table.
func (c *Capturer) Unlocked() {
	clear(c.verified)
	c.verified = c.verified[:0]
}

// Request is a write to capture.
type Request struct {
	Plan *parser.Plan
	Args []sqldriver.NamedValue
	// Interpolates is set if the plain driver would write the arguments into the text.
	Interpolates bool
	// LockedTables is set under LOCK TABLES.
	LockedTables bool
	// Begin is the statement that starts the transaction, if none is open. A
	// failed write then leaves none open.
	Begin string
	// Isolation is the transaction's level, if it may not be the session's.
	Isolation string
	// Used is the size of the transaction's images so far.
	Used int64
}

// Captured is what a write did.
type Captured struct {
	Changes []image.Change
	wire.Outcome
	// Returned holds the rows of a RETURNING clause.
	Returned *wire.Buffer
	// Bytes is the size of the images.
	Bytes int64
}

// statement is a write in progress.
type statement struct {
	*Capturer
	Request
	*parser.Write
	ctx context.Context
	sql *wire.Script

	// What earlier attempts have learnt.
	distrustsCounts bool
	missedColumn    bool
	holdsVolatile   bool
	rowByRow        bool
	becomesJoin     bool
	cascadeTries    int
	parents         []*entry

	attempt
}

// attempt is what is thrown away when a write is made again.
type attempt struct {
	captured Captured
	decoder  catalog.Decoder
	// used holds the definitions relied on, and checked how many have been verified.
	used    []*catalog.Table
	checked int
	// temporaries holds names that match a rule and are taken for temporary tables.
	temporaries []catalog.Name
	// doubted holds definitions that the session printed differently.
	doubted []spelling
	inline  bool
	frozen  bool
	// unnamable is set once a row has been sought by a date that the session cannot read.
	unnamable bool
	// updated holds the updates that foreign keys may have passed on.
	updated []*entry
}

const (
	savepoint   = "lockstep_statement"
	maxAttempts = 8

	errNoColumn  = 1054
	errNotLocked = 1100
)

// Capture runs a write. After an error other than a *LostError, nothing has changed.
func (c *Capturer) Capture(ctx context.Context, request Request) (Captured, error) {
	s := &statement{Capturer: c, Request: request, Write: request.Plan.Write, ctx: ctx, sql: &c.conn.Script}
	for attempts := 1; ; attempts++ {
		c.conn.Progressed = false
		s.attempt = attempt{}
		err := s.try()
		if err == nil {
			c.verified = append(c.verified, s.used[:s.checked]...)
			s.captured.Bytes = s.decoder.Bytes
			return s.captured, nil
		}
		if lost := s.undo(err); lost != nil {
			return Captured{}, lost
		}
		if err = s.diagnose(err); c.conn.Lost != nil {
			return Captured{}, &LostError{c.conn.Lost}
		} else if !errors.Is(err, errAgain) {
			return Captured{}, err
		}
		if attempts == maxAttempts {
			return Captured{}, Refuse("its tables kept changing while it ran; send it again")
		}
	}
}

func (s *statement) try() error {
	if s.Begin != "" {
		s.sql.Write(s.Begin).Do()
	} else {
		s.sql.Write("SAVEPOINT " + savepoint).Do()
	}
	s.saveVariables()
	dependents, err := s.readDependentsOfUpdates()
	if err != nil {
		return err
	}
	switch s.Verb {
	case parser.Update:
		err = s.update()
	case parser.Delete:
		err = s.delete()
	default:
		err = s.insert()
	}
	if err == nil {
		err = s.followUpdates(dependents)
	}
	if err != nil {
		return err
	}
	s.thaw()
	s.queueChecks()
	return s.flush()
}

// undo takes a failed attempt back. It returns an error if it cannot.
func (s *statement) undo(cause error) error {
	const interrupted, timedOut = 1317, 1969
	s.sql.Reset()
	progressed, number := s.conn.Progressed, wire.ErrorNumber(cause)
	// A packet that was interrupted before any reply may or may not have set the
	// savepoint, and may or may not have written.
	lost := wire.RolledBack(cause) || s.Begin == "" && !progressed && (number == interrupted || number == timedOut)
	switch {
	case lost:
	case s.Begin != "":
		s.sql.Write(s.conn.Session.Completion("ROLLBACK")).Do()
	case progressed:
		s.sql.Write("ROLLBACK TO SAVEPOINT " + savepoint).Do()
	}
	s.thaw()
	if progressed && !isDataError(cause) {
		s.restoreVariables()
	}
	if err := s.conn.Run(context.WithoutCancel(s.ctx)); err != nil || lost {
		if errors.Is(cause, errAgain) {
			cause = err
		}
		return &LostError{cause}
	}
	return nil
}

// isDataError reports the common errors that no stale definition can cause.
func isDataError(err error) bool {
	const duplicate, referenced, noParent = 1062, 1451, 1452
	return slices.Contains([]uint16{duplicate, referenced, noParent, wire.ErrLockWaitTimeout}, wire.ErrorNumber(err))
}

// diagnose returns errAgain if an attempt failed for an outdated definition,
// and otherwise the error that the application should see.
func (s *statement) diagnose(err error) error {
	if errors.Is(err, errAgain) || errors.Is(err, ErrTemporary) || errors.Is(err, ErrTooLarge) || isDataError(err) || s.ctx.Err() != nil {
		return err
	}
	if stale := s.recheck(err); stale != nil {
		return stale
	}
	if wire.ErrorNumber(err) == errNotLocked {
		err = Refuse("under LOCK TABLES it must read a table that is not locked under its own name; lock that too (%v)", err)
	}
	// The server's own complaint about the statement as written comes first.
	if number := wire.ErrorNumber(err); errors.Is(err, ErrUnsupported) || number == wire.ErrSyntax || number == errNoColumn {
		if own := s.conn.Judge(s.ctx, s.Plan.Text); wire.ErrorNumber(own) != 0 {
			return own
		} else if number == errNoColumn && !s.missedColumn { // it has been dropped and added again
			s.missedColumn = true
			return errAgain
		}
	}
	return err
}

// flush sends what has been queued.
func (s *statement) flush() error {
	if s.unnamable {
		return Refuse("a row's key holds a date that this sql_mode forbids; add ALLOW_INVALID_DATES to it and take out NO_ZERO_IN_DATE")
	}
	if err := s.conn.Run(s.ctx); err != nil {
		return err
	}
	return s.resolveDoubts()
}

// finish is flush for a script after which every table in use has been touched,
// so that their definitions can be checked in the same packet.
func (s *statement) finish() error {
	if s.sql.EndsInQuery() {
		s.queueChecks()
	}
	return s.flush()
}

// endWrite ends a statement that writes. If own is set, the outcome is the
// server's own reply, at the price of a round trip.
func (s *statement) endWrite(outcome *wire.Outcome, own bool) {
	switch {
	case !s.Returning.Empty():
		s.endReturning(outcome)
	case own:
		s.sql.Result(outcome)
	default:
		s.sql.Count(outcome)
	}
}

// endReturning counts the rows that come back, since no other count does.
func (s *statement) endReturning(outcome *wire.Outcome) {
	if s.captured.Returned == nil {
		s.captured.Returned = new(wire.Buffer)
	}
	s.sql.Write(" ")
	s.text(s.Returning)
	s.sql.Described(s.captured.Returned.Describe, func(row []sqldriver.Value) error {
		outcome.Affected++
		return s.captured.Returned.Add(row)
	})
	s.sql.Write("SELECT LAST_INSERT_ID() LIMIT 1").Rows(func(row []sqldriver.Value) error {
		outcome.InsertID, outcome.Done = wire.Integer(row[0]), true
		return nil
	})
}

// charge fails once the transaction's images pass the limit.
func (s *statement) charge() error {
	if s.Used+s.decoder.Bytes > s.limit {
		return s.tooLarge()
	}
	return nil
}

func (s *statement) tooLarge() error {
	return fmt.Errorf("%w: the transaction's row images would pass %d bytes; commit in smaller steps, or raise max_transaction_bytes", ErrTooLarge, s.limit)
}
