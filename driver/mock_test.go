package driver_test

import (
	"context"
	"database/sql"
	sqldriver "database/sql/driver"
	"errors"
	"log/slog"
	"testing"

	"github.com/DATA-DOG/go-sqlmock"
	"github.com/go-sql-driver/mysql"

	"github.com/lockstep-sql/lockstep/driver"
	"github.com/lockstep-sql/lockstep/internal/testserver"
	"github.com/lockstep-sql/lockstep/sync"
)

// These tests pin the order of lockstep's commands on the application's
// connection, and inject the errors that a real server seldom gives.

const mockDefinition = "CREATE TABLE `step` (\n  `id` int NOT NULL,\n  `n` int DEFAULT NULL,\n  PRIMARY KEY (`id`)\n) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4"

// mockConnector gives the first connection to the application, and the rest to the side pool.
type mockConnector struct {
	driver sqldriver.Driver
	dsns   chan string
	side   string
}

func (c mockConnector) Driver() sqldriver.Driver { return c.driver }

func (c mockConnector) Connect(context.Context) (sqldriver.Conn, error) {
	select {
	case dsn := <-c.dsns:
		return c.driver.Open(dsn)
	default:
		return c.driver.Open(c.side)
	}
}

// inTx is a plugin that writes inside the transaction, so that no journal runs in the background.
type inTx struct{ fail error }

func (inTx) Sync(context.Context, *sync.Batch) error { return nil }

func (p inTx) SyncTx(ctx context.Context, tx sync.Tx, batch *sync.Batch) error {
	if p.fail != nil {
		return p.fail
	}
	return tx.Exec(ctx, "INSERT INTO seen VALUES ('"+describe(batch.Changes)+"')")
}

func row(values ...sqldriver.Value) *sqlmock.Rows {
	return sqlmock.NewRows(make([]string, len(values))).AddRow(values...)
}

func newMock(t *testing.T, plugin sync.Plugin) (*sql.DB, sqlmock.Sqlmock) {
	t.Helper()
	name := testserver.Name()
	db, app, err := sqlmock.NewWithDSN(name)
	_, side, sideErr := sqlmock.NewWithDSN(name + "_side")
	if err := errors.Join(err, sideErr); err != nil {
		t.Fatal(err)
	}
	side.MatchExpectationsInOrder(false)
	for range 16 {
		side.ExpectExec("^SET").WillReturnResult(sqldriver.ResultNoRows)
		side.ExpectQuery("^SELECT VERSION").WillReturnRows(row("8.4.2", "shop", 0))
		side.ExpectQuery("^SHOW CREATE").WillReturnRows(row("step", mockDefinition))
		side.ExpectQuery("information_schema").WillReturnRows(sqlmock.NewRows([]string{""}))
	}
	app.ExpectQuery("^SELECT CAST.VERSION").WillReturnRows(row("8.4.2", "shop", "", "utf8mb4", "utf8mb4", "NO_CHAIN", 1, 1, 1<<26, 16382, "REPEATABLE-READ", 0, 0))

	inner := mockConnector{db.Driver(), make(chan string, 1), name + "_side"}
	inner.dsns <- name
	connector, err := driver.WrapConnector(inner, plugin, driver.Config{
		Tables: syncedByDefault(), AssumeNoTriggers: true, Logger: slog.New(slog.DiscardHandler),
	})
	if err != nil {
		t.Fatal(err)
	}
	wrapped := sql.OpenDB(connector)
	t.Cleanup(func() {
		if err := app.ExpectationsWereMet(); err != nil {
			t.Error(err)
		}
		_ = wrapped.Close()
	})
	return wrapped, app
}

const mockUpdate = "UPDATE step SET n = 6 WHERE id = 1"

func expectExec(mock sqlmock.Sqlmock, patterns ...string) {
	for _, pattern := range patterns {
		mock.ExpectExec("^" + pattern).WillReturnResult(sqlmock.NewResult(0, 1))
	}
}

func expectWrite(mock sqlmock.Sqlmock) {
	mock.ExpectQuery(`^SELECT .* FROM step WHERE \(id = 1\) .* FOR UPDATE$`).WillReturnRows(row(1, 5))
	expectExec(mock, mockUpdate+"$")
}

func expectCapture(mock sqlmock.Sqlmock) {
	expectWrite(mock)
	mock.ExpectQuery(`FOR UPDATE$`).WillReturnRows(row(1, 6))
	mock.ExpectQuery("^SHOW CREATE TABLE").WillReturnRows(row("step", mockDefinition))
}

func expectPlugin(mock sqlmock.Sqlmock) {
	expectExec(mock, "SET @", `INSERT INTO seen VALUES \('step \[1 5\]>\[1 6\]'\)`, "DO LAST_INSERT_ID")
}

func TestMockPluginRunsBetweenTheWriteAndCommit(t *testing.T) {
	db, mock := newMock(t, inTx{})
	mock.ExpectBegin()
	expectExec(mock, "SAVEPOINT")
	expectCapture(mock)
	expectExec(mock, "DELETE FROM u_log$")
	expectPlugin(mock)
	mock.ExpectCommit()

	tx, err := db.Begin()
	if err != nil {
		t.Fatal(err)
	}
	_, updateErr := tx.Exec(mockUpdate)
	_, deleteErr := tx.Exec("DELETE FROM u_log")
	if err := errors.Join(updateErr, deleteErr, tx.Commit()); err != nil {
		t.Fatal(err)
	}
}

func TestMockInjectedErrors(t *testing.T) {
	down, interrupted := errors.New("down"), &mysql.MySQLError{Number: 1062}
	for name, c := range map[string]struct {
		plugin inTx
		expect func(sqlmock.Sqlmock)
		want   error
	}{
		"the plugin fails": {inTx{down}, func(mock sqlmock.Sqlmock) {
			expectCapture(mock)
			expectExec(mock, "ROLLBACK$")
		}, driver.ErrRefused},
		"the after image fails": {inTx{}, func(mock sqlmock.Sqlmock) {
			expectWrite(mock)
			mock.ExpectQuery("FOR UPDATE$").WillReturnError(interrupted)
			expectExec(mock, "ROLLBACK$")
		}, interrupted},
		"COMMIT gets no answer": {inTx{}, func(mock sqlmock.Sqlmock) {
			expectCapture(mock)
			expectPlugin(mock)
			mock.ExpectExec("^COMMIT$").WillReturnError(sqldriver.ErrBadConn)
			mock.ExpectClose()
		}, driver.ErrOutcomeUnknown},
		"ROLLBACK fails": {inTx{down}, func(mock sqlmock.Sqlmock) {
			expectCapture(mock)
			mock.ExpectExec("^ROLLBACK$").WillReturnError(sqldriver.ErrBadConn)
			mock.ExpectClose()
		}, down},
	} {
		t.Run(name, func(t *testing.T) {
			db, mock := newMock(t, c.plugin)
			expectExec(mock, "START TRANSACTION$")
			c.expect(mock)
			if _, err := db.Exec(mockUpdate); !errors.Is(err, c.want) || errors.Is(err, sqldriver.ErrBadConn) {
				t.Fatalf("got %v, want %v and no retry", err, c.want)
			}
		})
	}
}
