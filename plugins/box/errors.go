package box

import (
	"errors"
	"fmt"
	"slices"

	"github.com/tarantool/go-iproto"
	"github.com/tarantool/go-tarantool/v3"
)

var (
	// ErrNotFound means that no tuple has the key.
	ErrNotFound = errors.New("no such record")
	// ErrDuplicate means that a unique index already holds the key.
	ErrDuplicate = errors.New("duplicate key")
	// ErrReadOnly means that the record came from a replica, or that its space
	// mirrors MySQL.
	ErrReadOnly = errors.New("the record is read-only")
	// ErrShape means that a stored tuple does not fit the struct.
	ErrShape = errors.New("the tuple does not fit its description")
	// ErrClosed means that the cluster has been closed.
	ErrClosed = errors.New("the cluster is closed")

	// errStale means that what we knew of a space is out of date, and that the
	// request changed nothing.
	errStale = errors.New("the space changed during the request")
	// errNotWritable means that a master has handed its role to another.
	errNotWritable = errors.New("the instance is read-only")
)

// UnavailableError reports that no instance of a shard could serve a request.
type UnavailableError struct {
	Shard int
	// MaybeApplied is set when a write was sent and got no answer.
	MaybeApplied bool
	// Err holds the failure of each instance that was tried.
	Err error
}

func (e *UnavailableError) Error() string {
	if e.MaybeApplied {
		return fmt.Sprintf("shard %d did not answer, and may have applied the write: %v", e.Shard, e.Err)
	}
	return fmt.Sprintf("shard %d is unavailable: %v", e.Shard, e.Err)
}

func (e *UnavailableError) Unwrap() error { return e.Err }

// linkError is a failure of the connection, as opposed to an answer.
type linkError struct {
	error
	maybeApplied bool
}

func (e linkError) Unwrap() error { return e.error }

// serverError keeps a tarantool.ServerError within reach of errors.As, and its
// text out of the message unless it is known to quote no values.
type serverError struct{ cause tarantool.ServerError }

var quotesNoValues = []iproto.Error{
	iproto.ER_ACCESS_DENIED, iproto.ER_ALTER_SPACE, iproto.ER_CREATE_SPACE, iproto.ER_EXACT_FIELD_COUNT,
	iproto.ER_EXACT_MATCH, iproto.ER_FIELD_MISSING, iproto.ER_FIELD_TYPE, iproto.ER_FORMAT_MISMATCH_INDEX_PART,
	iproto.ER_IDENTIFIER, iproto.ER_KEY_PART_COUNT, iproto.ER_KEY_PART_TYPE, iproto.ER_LOADING,
	iproto.ER_MEMORY_ISSUE, iproto.ER_MEMTX_MAX_TUPLE_SIZE, iproto.ER_MODIFY_INDEX, iproto.ER_NO_SUCH_FIELD_NO,
	iproto.ER_NO_SUCH_INDEX_ID, iproto.ER_NO_SUCH_PROC, iproto.ER_NO_SUCH_SPACE, iproto.ER_READONLY,
	iproto.ER_UNSUPPORTED, iproto.ER_UNSUPPORTED_INDEX_FEATURE, iproto.ER_UPDATE_ARG_TYPE,
	iproto.ER_UPDATE_INTEGER_OVERFLOW, iproto.ER_WAL_IO,
}

func (e serverError) Error() string {
	switch {
	case e.cause.Code == iproto.ER_TUPLE_FOUND:
		return "duplicate key in a unique index"
	case slices.Contains(quotesNoValues, e.cause.Code):
		return e.cause.Msg
	}
	return fmt.Sprintf("Tarantool answered %s; its text may quote values, and is in the wrapped tarantool.ServerError", e.cause.Code)
}

func (e serverError) Unwrap() error { return e.cause }

func (e serverError) Is(target error) bool {
	switch e.cause.Code {
	case iproto.ER_TUPLE_FOUND:
		return target == ErrDuplicate
	case iproto.ER_READONLY, iproto.ER_LOADING:
		return target == errNotWritable
	case iproto.ER_NO_SUCH_SPACE, iproto.ER_NO_SUCH_INDEX_ID:
		return target == errStale
	default:
		return false
	}
}

func hasCode(err error, code iproto.Error) bool {
	answer, ok := errors.AsType[serverError](err)
	return ok && answer.cause.Code == code
}

// staleError is a failure that a fresh look at the space may cure.
type staleError struct{ error }

func (staleError) Is(target error) bool { return target == errStale }
