// Package sync is the contract between lockstep and the sinks that it keeps in
// step with MySQL.
//
// A plugin is one idempotent method, [Plugin.Sync]. A mirror applies
// [Batch.Writes] and so gets undo and repair with no further code. The other
// interfaces of this package are optional.
//
// Sync is called from many goroutines at once, but for any one row the calls
// come in commit order, because MySQL's row locks are held during each.
//
// The package's name is also the standard library's. Where both are needed,
// this project imports the standard one as stdsync.
package sync

import (
	"context"
	"database/sql"
	"log/slog"

	"github.com/lockstep-sql/lockstep/image"
)

// Plugin receives the rows that a transaction changed, before it commits.
type Plugin interface {
	// Sync applies a batch, and returns nil only once the sink holds it
	// durably. An error or a panic rolls the transaction back. Sync must return
	// when its context ends, may see a batch again, and must not modify it.
	Sync(context.Context, *Batch) error
}

// Func is a function used as a Plugin.
type Func func(context.Context, *Batch) error

// Sync calls f.
func (f Func) Sync(ctx context.Context, batch *Batch) error { return f(ctx, batch) }

// Identifier is a plugin that can name the place it writes to. A process
// repairs only the intents of sinks with its own identity, which is the
// plugin's name by default.
type Identifier interface {
	// Identity is the same in every process that writes to the same sink, and
	// holds no password.
	Identity() string
}

// Starter is a plugin that needs the database before its first batch.
type Starter interface {
	// Start is called before the first batch, while the transaction behind
	// that batch may be open, and again later if it fails.
	Start(context.Context, Source) error
}

// Source is the database that a plugin follows.
type Source struct {
	// DB is a small pool of plain connections, apart from the application's.
	// Its writes are not captured. The driver closes it.
	DB *sql.DB
	// Schema is the database that holds lockstep's own tables.
	Schema string
	// Tables returns the synced tables that exist now.
	Tables func(context.Context) ([]*image.Table, error)
	Logger *slog.Logger
}

// AfterCommitter is a plugin with work to do once the row locks are released,
// such as refreshing an index.
type AfterCommitter interface {
	// AfterCommit follows a successful Sync of the same batch: after COMMIT and
	// before the application's Commit returns, after the ROLLBACK that follows
	// an Undo, and after a Repair has released its locks. It is skipped when
	// the outcome is unknown. An error never fails a committed transaction: it
	// is logged, and the rows are repaired.
	AfterCommit(context.Context, *Batch) error
}

// TxPlugin is a plugin that writes to MySQL inside the transaction itself, so
// it needs no intent, undo or repair. The driver calls SyncTx in place of Sync.
type TxPlugin interface {
	Plugin
	// SyncTx is called just before COMMIT, ahead of any other plugin. The
	// batch's Version is zero.
	SyncTx(context.Context, Tx, *Batch) error
}

// Tx is the application's open transaction, valid until SyncTx returns.
type Tx interface {
	// Exec runs one statement that is not captured, and leaves the session's
	// LAST_INSERT_ID() as it was. The session is the application's, so qualify
	// table names, and do not rely on its character set, time zone or sql_mode.
	// Arguments are of the types that database/sql/driver.Value lists.
	Exec(ctx context.Context, query string, args ...any) error
}

// Pinger is a plugin that can tell whether its sink is reachable.
type Pinger interface {
	Ping(context.Context) error
}
