package property

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/go-sql-driver/mysql"

	"github.com/lockstep-sql/lockstep/driver"
	"github.com/lockstep-sql/lockstep/internal/testserver"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// server is what VERSION() returns.
type server string

func serverOf(t *testing.T, database *testserver.Database) (s server) {
	check(t, database.Plain.QueryRow("SELECT VERSION()").Scan(&s))
	return s
}

func (s server) isMariaDB() bool  { return strings.Contains(string(s), "MariaDB") }
func (s server) hasVectors() bool { return !s.isMariaDB() && !strings.HasPrefix(string(s), "8.") }

// cascadesAboveInnoDB reports MySQL 9.6 or later, which runs foreign keys in its SQL layer.
func (s server) cascadesAboveInnoDB() bool {
	var major, minor int
	_, _ = fmt.Sscanf(string(s), "%d.%d", &major, &minor)
	return !s.isMariaDB() && major*100+minor >= 906
}

// settings is how a seed connects.
type settings struct{ interpolateParams, clientFoundRows, parseTime, multiStatements, otherZone, wrapped, ownClock bool }

// newSettings takes the two that matter most from the seed's last bits, so that any four seeds in a row cover them.
func newSettings(d dice, seed int) settings {
	return settings{seed&1 != 0, seed&2 != 0, d.chance(50), d.chance(40), d.chance(25), d.chance(15), d.chance(60)}
}

func (s settings) config(database *testserver.Database) *mysql.Config {
	config := database.Config()
	config.InterpolateParams, config.ClientFoundRows, config.ParseTime, config.MultiStatements = s.interpolateParams, s.clientFoundRows, s.parseTime, s.multiStatements
	if s.otherZone {
		config.Loc = time.FixedZone("east", 3*60*60)
	}
	return config
}

func (s settings) openPlain(t *testing.T, database *testserver.Database) *sql.DB {
	connector, err := mysql.NewConnector(s.config(database))
	check(t, err)
	db := sql.OpenDB(connector)
	t.Cleanup(func() { _ = db.Close() })
	return db
}

func (s settings) openLockstep(t *testing.T, database *testserver.Database, plugin *sink) *sql.DB {
	config := driver.Config{Tables: map[string]driver.Rule{"s_*": {}}, Timeout: time.Minute}
	inner, err := mysql.NewConnector(s.config(database))
	check(t, err)
	var connector *driver.Connector
	if s.wrapped {
		connector, err = driver.WrapConnector(inner, plugin, config)
	} else {
		connector, err = driver.NewConnector(s.config(database), plugin, config)
	}
	check(t, err)
	db := sql.OpenDB(connector)
	t.Cleanup(func() { _ = db.Close() })
	return db
}

// session is one connection of an application.
type session struct {
	database *testserver.Database
	conn     *sql.Conn
	tx       *sql.Tx
}

func newSession(t *testing.T, database *testserver.Database, db *sql.DB) *session {
	conn, err := db.Conn(t.Context())
	check(t, err)
	s := &session{database: database, conn: conn}
	t.Cleanup(s.close)
	check(t, s.run(t.Context(), step{sql: "SET @v = 0, innodb_lock_wait_timeout = 5"}).err)
	return s
}

func (s *session) close() {
	if s.tx != nil {
		_ = s.tx.Rollback()
	}
	_, _ = s.conn.ExecContext(context.Background(), "ROLLBACK")
	_ = s.conn.Close()
}

// outcome is all that an application sees of a step.
type outcome struct {
	err      error
	rows     string
	affected int64
	// insertID is the result's, and lastInsertID the session's.
	insertID, lastInsertID string
	variable               string
}

func (o outcome) serverError() uint16 {
	if e, ok := errors.AsType[*mysql.MySQLError](o.err); ok {
		return e.Number
	}
	return 0
}

// String leaves out an error's message, which names the database and counts rows.
func (o outcome) String() string {
	if e, ok := errors.AsType[*mysql.MySQLError](o.err); ok {
		return fmt.Sprintf("error %d (%s)", e.Number, e.SQLState[:])
	} else if o.err != nil {
		return o.err.Error()
	}
	return fmt.Sprintf("rows [%s], affected %d, LastInsertId %s, LAST_INSERT_ID() %s, @v %s", o.rows, o.affected, o.insertID, o.lastInsertID, o.variable)
}

type handle interface {
	ExecContext(context.Context, string, ...any) (sql.Result, error)
	QueryContext(context.Context, string, ...any) (*sql.Rows, error)
	QueryRowContext(context.Context, string, ...any) *sql.Row
	PrepareContext(context.Context, string) (*sql.Stmt, error)
}

func (s *session) handle() handle {
	if s.tx != nil {
		return s.tx
	}
	return s.conn
}

func (s *session) run(ctx context.Context, st step) (o outcome) {
	st.sql = strings.ReplaceAll(st.sql, databaseName, s.database.Name)
	switch st.action {
	case beginTx:
		s.tx, o.err = s.conn.BeginTx(ctx, &sql.TxOptions{Isolation: st.isolation})
	case commitTx:
		s.tx, o.err = nil, s.tx.Commit()
	case rollbackTx:
		s.tx, o.err = nil, s.tx.Rollback()
	case sendOutside:
		_, o.err = s.database.Plain.ExecContext(ctx, st.sql)
	case send:
		if st.sql != "" {
			o.err = s.send(ctx, st, &o)
		}
	}
	return o
}

func (s *session) send(ctx context.Context, st step, o *outcome) error {
	exec := func() (sql.Result, error) { return s.handle().ExecContext(ctx, st.sql, st.args...) }
	query := func() (*sql.Rows, error) { return s.handle().QueryContext(ctx, st.sql, st.args...) }
	if st.prepared {
		stmt, err := s.handle().PrepareContext(ctx, st.sql)
		if err != nil {
			return err
		}
		defer stmt.Close()
		exec = func() (sql.Result, error) { return stmt.ExecContext(ctx, st.args...) }
		query = func() (*sql.Rows, error) { return stmt.QueryContext(ctx, st.args...) }
	}
	if st.queried {
		rows, err := query()
		if err != nil {
			return err
		}
		defer rows.Close()
		for rows.Next() {
			var count, sum sql.NullString
			err = cmp.Or(err, rows.Scan(&count, &sum))
			o.rows += count.String + " " + sum.String
		}
		return cmp.Or(err, rows.Err())
	}
	result, err := exec()
	if err != nil {
		return err
	}
	id, idErr := result.LastInsertId()
	o.affected, err = result.RowsAffected()
	o.insertID = fmt.Sprint(uint64(id))
	return cmp.Or(idErr, err)
}

// inspect adds the session's state to an outcome.
func (s *session) inspect(t *testing.T, o *outcome) {
	check(t, s.handle().QueryRowContext(t.Context(), "SELECT LAST_INSERT_ID(), @v").Scan(&o.lastInsertID, &o.variable))
}
