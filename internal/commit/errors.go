package commit

import (
	"context"
	sqldriver "database/sql/driver"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"

	"github.com/lockstep-sql/lockstep/internal/catalog"
	"github.com/lockstep-sql/lockstep/internal/journal"
	"github.com/lockstep-sql/lockstep/sync"
)

var (
	// ErrRefused reports that a plugin failed, timed out or panicked, and that
	// the transaction did not commit. The plugin's error is in the chain.
	ErrRefused = errors.New("lockstep: the plugin refused the transaction, which was rolled back")
	// ErrOutcomeUnknown reports that COMMIT failed or got no answer, so the
	// transaction may have committed. Either way the sink will follow MySQL.
	ErrOutcomeUnknown = errors.New("lockstep: the outcome of the commit is unknown")
	// ErrClosed reports a call after Close.
	ErrClosed = errors.New("lockstep: the database is closed")
	// ErrReadOnly refuses to repair from a replica, whose rows may be out of date.
	ErrReadOnly = errors.New("lockstep: the server is read-only, and its rows may be out of date; connect to the primary")
	// ErrNoMirror refuses to repair where there is nothing to repair.
	ErrNoMirror = errors.New("lockstep: every plugin writes inside the transaction, so there is no copy to repair")
)

// PrivilegeError gives the statements that let the account use the journal.
type PrivilegeError = journal.PrivilegeError

// NoRetry returns err with sqldriver.ErrBadConn hidden from errors.Is, so that
// database/sql does not run a write again. The rest of the chain stays visible.
func NoRetry(err error) error {
	if !errors.Is(err, sqldriver.ErrBadConn) {
		return err
	}
	return &finalError{err}
}

// finalError has no Unwrap, through which errors.Is would find ErrBadConn.
type finalError struct{ err error }

func (e *finalError) Error() string { return e.err.Error() }

func (e *finalError) Is(target error) bool {
	return target != sqldriver.ErrBadConn && errors.Is(e.err, target)
}

func (e *finalError) As(target any) bool { return errors.As(e.err, target) }

func rolledBack(cause error) error {
	return fmt.Errorf("lockstep: the transaction was rolled back: %w", cause)
}

// pluginError marks an error as a plugin's, whose text may quote a row.
type pluginError struct {
	err error
	// late means that a request may still be on its way to the sink.
	late bool
}

func (e *pluginError) Error() string { return e.err.Error() }
func (e *pluginError) Unwrap() error { return e.err }

// isPlainRefusal reports whether err is a plugin's, and the plugin got an answer.
func isPlainRefusal(err error) bool {
	failure, ok := errors.AsType[*pluginError](err)
	return ok && !failure.late
}

// mayLandLate reports whether a plugin's error leaves a request unanswered.
func mayLandLate(err error) bool {
	var timeout interface{ Timeout() bool }
	var network net.Error
	return errors.As(err, &network) || errors.As(err, &timeout) && timeout.Timeout() ||
		errors.Is(err, context.Canceled) || errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) ||
		errors.Is(err, net.ErrClosed) || errors.Is(err, sqldriver.ErrBadConn)
}

func isUnusable(err error) bool {
	return errors.Is(err, catalog.ErrNoTable) || errors.Is(err, catalog.ErrUnusable)
}

// describe says what went wrong without the text of a plugin's error or of a
// server's, either of which may quote a row. It is all that logs, spans and
// the journal get.
func describe(err error) string {
	if privilege, ok := errors.AsType[*PrivilegeError](err); ok {
		return privilege.Error()
	}
	failure, fromPlugin := errors.AsType[*pluginError](err)
	if !fromPlugin {
		if number := journal.ErrorNumber(err); number != 0 {
			return fmt.Sprintf("MySQL error %d", number)
		}
		return err.Error()
	}
	if panicked, ok := errors.AsType[*sync.PanicError](err); ok {
		return panicked.Error()
	}
	if network, ok := errors.AsType[*net.OpError](err); ok {
		return "the plugin failed: " + network.Error()
	}
	switch {
	case errors.Is(err, context.DeadlineExceeded):
		return "the plugin timed out"
	case errors.Is(err, context.Canceled):
		return "the plugin's call was cancelled"
	}
	cause := failure.err
	for errors.Unwrap(cause) != nil {
		cause = errors.Unwrap(cause)
	}
	return fmt.Sprintf("the plugin failed with a %T", cause)
}

func errorAttr(err error) slog.Attr { return slog.String("error", describe(err)) }
