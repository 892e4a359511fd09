package catalog

import (
	"context"
	"database/sql"
	sqldriver "database/sql/driver"
	"errors"
	"time"
)

// sideSession fixes what the DSN or the server may have set otherwise.
//
// The lock waits are short because MySQL cannot see a cycle that runs through
// both a side connection and the transaction that waits for it. The sql_mode
// is strict, yet lets a query name any date that a table can hold.
var sideSession = []string{
	"SET NAMES utf8mb4",
	"SET SESSION time_zone = '+00:00', autocommit = 1, completion_type = 'NO_CHAIN', sql_quote_show_create = 1, " +
		"sql_mode = 'STRICT_ALL_TABLES,ALLOW_INVALID_DATES,NO_ENGINE_SUBSTITUTION', sql_safe_updates = 0, sql_big_selects = 1, " +
		"sql_select_limit = 9223372036854775807, lock_wait_timeout = 3, innodb_lock_wait_timeout = 2" +
		"/*!50708 , max_execution_time = 0*/",
	"SET SESSION TRANSACTION ISOLATION LEVEL REPEATABLE READ",
}

// SidePool returns a pool for lockstep's own queries. It has no cap, since a
// transaction that waited for it would hold its row locks meanwhile. Closing it
// leaves the connector open.
func SidePool(connector sqldriver.Connector) *sql.DB {
	db := sql.OpenDB(sideConnector{connector})
	db.SetMaxIdleConns(16)
	db.SetConnMaxIdleTime(time.Minute)
	return db
}

type sideConnector struct{ sqldriver.Connector }

func (c sideConnector) Connect(ctx context.Context) (sqldriver.Conn, error) {
	conn, err := c.Connector.Connect(ctx)
	if err != nil {
		return nil, err
	}
	execer, ok := conn.(sqldriver.ExecerContext)
	if !ok {
		return nil, errors.Join(errors.New("lockstep: the wrapped driver's connections lack ExecContext"), conn.Close())
	}
	for _, statement := range sideSession {
		if _, err := execer.ExecContext(ctx, statement, nil); err != nil {
			return nil, errors.Join(err, conn.Close())
		}
	}
	return conn, nil
}
