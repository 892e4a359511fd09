package driver

import (
	"github.com/lockstep-sql/lockstep/internal/capture"
	"github.com/lockstep-sql/lockstep/internal/commit"
)

// Test for these with errors.Is. None of them makes database/sql retry.
var (
	// ErrUnsupported reports a statement that could change a synced table in a way
	// that cannot be captured. Nothing has changed, and the transaction goes on.
	// The message names the construct and a way round it.
	ErrUnsupported = capture.ErrUnsupported
	// ErrTooLarge reports a write that would take its transaction past
	// Config.MaxTransactionBytes. The write has changed nothing.
	ErrTooLarge = capture.ErrTooLarge
	// ErrRefused reports that the plugin failed and the transaction was rolled
	// back. The plugin's own error is in the chain.
	ErrRefused = commit.ErrRefused
	// ErrOutcomeUnknown reports that COMMIT got no clear answer. The sink will be
	// brought to whatever MySQL holds.
	ErrOutcomeUnknown = commit.ErrOutcomeUnknown
)

// PrivilegeError reports that the account may not create or use the journal. It
// holds the statements that an administrator must run.
type PrivilegeError = commit.PrivilegeError
