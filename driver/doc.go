// Package driver is a database/sql driver for MySQL that keeps a sink in step
// with the tables you name. Importing it registers "lockstep".
//
//	db, err := sql.Open("lockstep", "app:pw@tcp(db:3306)/shop?tables=users&plugin=bolt&bolt.path=shop.db")
//
// It wraps go-sql-driver/mysql. For each write to a synced table it reads the
// rows before and after, keeps those images with the transaction, and hands them
// to the plugin before COMMIT. If the plugin fails, the transaction rolls back
// with [ErrRefused]. A write that cannot be captured exactly changes nothing and
// fails with [ErrUnsupported]. Everything else passes through.
//
// [NewConnector] and [WrapConnector] take a plugin value in place of a name.
// Beside the application's connections, each connector keeps a few of its own
// for the journal and the schema; closing the *sql.DB closes them and the plugin.
//
// The package's name is also the standard library's, which this project imports
// as sqldriver.
package driver
