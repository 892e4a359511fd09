package driver

import (
	"context"
	"fmt"
	"slices"
	"unicode/utf8"

	"github.com/lockstep-sql/lockstep/internal/capture"
	"github.com/lockstep-sql/lockstep/internal/catalog"
	"github.com/lockstep-sql/lockstep/sync"
)

// transaction is lockstep's record of the server's open transaction.
type transaction struct {
	// explicit marks one that was begun, as opposed to one of autocommit=0.
	explicit bool
	// deferred marks one whose START TRANSACTION waits to share a packet with its first write.
	deferred bool
	// isolation is empty for the session's level.
	isolation string
	// failure is why the server rolled it back. Until the application ends it
	// too, its writes fail, where the server would commit each on its own.
	failure error

	statements []sync.Statement
	bytes      int64
	savepoints []savepoint
	// foreignSavepoints marks one in which a procedure may have set savepoints,
	// which it can do only before the first captured write.
	foreignSavepoints bool
}

type savepoint struct {
	label      string
	statements int
	bytes      int64
}

func (t *transaction) failed() error {
	return fmt.Errorf("lockstep: the transaction was rolled back, so roll it back and start again: %w", t.failure)
}

func (t *transaction) add(ctx context.Context, captured capture.Captured) {
	if t.deferred = false; len(captured.Changes) > 0 {
		t.statements = append(t.statements, sync.Statement{Context: ctx, Changes: captured.Changes})
		t.bytes += captured.Bytes
	}
}

func (t *transaction) batch() *sync.Batch {
	batch := &sync.Batch{Cause: sync.Commit, Statements: t.statements, Changes: t.statements[0].Changes}
	if len(t.statements) > 1 {
		batch.Changes = slices.Clip(batch.Changes)
		for _, statement := range t.statements[1:] {
			batch.Changes = append(batch.Changes, statement.Changes...)
		}
	}
	return batch
}

func (t *transaction) findSavepoint(label string) int {
	for i, s := range slices.Backward(t.savepoints) {
		if s.label == label {
			return i
		}
	}
	return -1
}

// mayConfuse reports whether the server's collation could make another savepoint's name equal this one.
func (t *transaction) mayConfuse(label string) bool {
	return slices.ContainsFunc(t.savepoints, func(s savepoint) bool {
		return s.label != label && (!catalog.IsASCII(label) || !catalog.IsASCII(s.label)) && utf8.RuneCountInString(s.label) == utf8.RuneCountInString(label)
	})
}

func (t *transaction) setSavepoint(label string) {
	if i := t.findSavepoint(label); i >= 0 {
		t.savepoints = slices.Delete(t.savepoints, i, i+1)
	}
	t.savepoints = append(t.savepoints, savepoint{label, len(t.statements), t.bytes})
}

// rollBackTo reports false if it cannot tell which writes remain.
func (t *transaction) rollBackTo(label string) bool {
	var to savepoint
	i := t.findSavepoint(label)
	if i >= 0 {
		to = t.savepoints[i]
	} else if !t.foreignSavepoints && len(t.statements) > 0 {
		return false
	}
	t.savepoints, t.bytes = t.savepoints[:i+1], to.bytes
	t.statements = slices.Delete(t.statements, to.statements, len(t.statements))
	return true
}

// release forgets a savepoint and, as the server does, all that came after it.
func (t *transaction) release(label string) {
	if i := t.findSavepoint(label); i >= 0 {
		t.savepoints = t.savepoints[:i]
	}
}
