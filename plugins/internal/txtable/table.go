// Package txtable creates the tables of plugins that write inside the
// application's transaction, and fills them in a way that no session's
// character set, time zone or sql_mode can alter.
package txtable

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"

	"github.com/go-sql-driver/mysql"

	"github.com/lockstep-sql/lockstep/sync"
)

const (
	// statementBytes is the size at which a multi-row INSERT is sent.
	statementBytes = 1 << 20
	// clientPacketBytes is go-sql-driver's default maxAllowedPacket.
	clientPacketBytes = 64 << 20
	// packetMargin leaves room for the protocol and for what the driver adds.
	packetMargin = 512
)

// Definition describes a table.
type Definition struct {
	Name string
	// Body is what stands between the parentheses of CREATE TABLE.
	Body string
	// Columns lists the columns that an insert fills, in order.
	Columns string
}

// In returns the table's quoted name in a schema.
func (d Definition) In(schema string) string {
	return "`" + strings.ReplaceAll(schema, "`", "``") + "`.`" + d.Name + "`"
}

// Querier is a *sql.DB or a *sql.Conn whose character set is utf8mb4.
type Querier interface {
	ExecContext(context.Context, string, ...any) (sql.Result, error)
	QueryRowContext(context.Context, string, ...any) *sql.Row
}

// Ensure creates the table unless it exists. It looks first, so that an account
// without CREATE can use a table that was made for it.
func (d Definition) Ensure(ctx context.Context, db Querier, schema string) error {
	var engine sql.NullString
	err := db.QueryRowContext(ctx,
		"SELECT ENGINE FROM information_schema.TABLES WHERE TABLE_SCHEMA = ? AND TABLE_NAME = ?", schema, d.Name).Scan(&engine)
	switch {
	case errors.Is(err, sql.ErrNoRows):
		ddl := "CREATE TABLE IF NOT EXISTS " + d.In(schema) + " (" + d.Body +
			") ENGINE=InnoDB ROW_FORMAT=DYNAMIC DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_bin"
		if _, err := db.ExecContext(ctx, ddl); err != nil {
			return fmt.Errorf("cannot create %s: %w; have an administrator run this, and grant the account access to the table:\n%s;",
				d.Name, err, ddl)
		}
	case err != nil:
		return fmt.Errorf("look for %s: %w", d.Name, err)
	case engine.String != "InnoDB":
		return fmt.Errorf("%s must be an InnoDB table, or its rows would outlive a rollback", d.In(schema))
	}
	return nil
}

// Table is a plugin's table in the one database that the plugin follows.
type Table struct {
	Definition
	place atomic.Pointer[place]
}

type place struct {
	schema string
	// packetBytes is the longest statement that reaches the server.
	packetBytes int
}

// Start creates the table and learns how long a statement may be.
func (t *Table) Start(ctx context.Context, source sync.Source) error {
	if err := t.Ensure(ctx, source.DB, source.Schema); err != nil {
		return err
	}
	packetBytes, err := packetLimit(ctx, source.DB)
	if err != nil {
		return fmt.Errorf("read max_allowed_packet: %w", err)
	}
	t.place.CompareAndSwap(nil, &place{schema: source.Schema, packetBytes: packetBytes})
	if first := t.place.Load().schema; first != source.Schema {
		return fmt.Errorf("this plugin already writes to %s; make one for each database", t.In(first))
	}
	return nil
}

// packetLimit finds the lower of the server's limit and the DSN's. The second
// shows only in the client's refusal to send.
func packetLimit(ctx context.Context, db *sql.DB) (int, error) {
	var limit int
	if err := db.QueryRowContext(ctx, "SELECT @@max_allowed_packet").Scan(&limit); err != nil {
		return 0, err
	}
	for limit = min(limit, clientPacketBytes); ; {
		size := min(limit, statementBytes)
		_, err := db.ExecContext(ctx, "DO 0 /*"+strings.Repeat(" ", size-packetMargin)+"*/")
		if !errors.Is(err, mysql.ErrPktTooLarge) || size < 4*packetMargin {
			return limit - packetMargin, err
		}
		limit = size / 2
	}
}

// Sync is the Sync method of a sync.TxPlugin, which the driver never calls. A
// wrapper that hides SyncTx would otherwise drop every change in silence.
func (t *Table) Sync(batch *sync.Batch) error {
	if batch.Cause != sync.Commit {
		return nil
	}
	return fmt.Errorf("%s is written inside the transaction: give its plugin to the driver or to sync.FanOut unwrapped", t.Name)
}

// SchemaOf returns schema, or else the connection's default database.
func SchemaOf(ctx context.Context, db Querier, schema string) (string, error) {
	if schema != "" {
		return schema, nil
	}
	var current sql.NullString
	if err := db.QueryRowContext(ctx, "SELECT CAST(DATABASE() AS BINARY)").Scan(&current); err != nil {
		return "", err
	}
	if !current.Valid {
		return "", errors.New("the DSN names no database")
	}
	return current.String, nil
}
