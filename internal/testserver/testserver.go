// Package testserver finds the real servers that tests run on. Each is named by
// an environment variable. A test whose server is not named is skipped, or
// fails if LOCKSTEP_TEST_REQUIRE is set, as it is under "make test". The value
// "none" always skips.
package testserver

import (
	"crypto/rand"
	"database/sql"
	"os"
	"strings"
	"testing"

	"github.com/go-sql-driver/mysql"
)

// Env returns the value of a server's variable.
func Env(t testing.TB, variable string) string {
	t.Helper()
	value := os.Getenv(variable)
	switch value {
	case "none":
		t.Skipf("%s is none", variable)
	case "":
		if os.Getenv("LOCKSTEP_TEST_REQUIRE") != "" {
			t.Fatalf("%s is not set, and LOCKSTEP_TEST_REQUIRE asks for every server", variable)
		}
		t.Skipf("%s is not set; \"make test\" starts the servers", variable)
	}
	return value
}

// Name returns a fresh name for a database, index, space or stream.
func Name() string { return "t_" + strings.ToLower(rand.Text()[:12]) }

// Database is an empty MySQL database that is dropped when the test ends.
type Database struct {
	Name string
	// Plain reaches the database without lockstep.
	Plain  *sql.DB
	config *mysql.Config
}

// MySQL creates a database on the server that LOCKSTEP_TEST_MYSQL names.
func MySQL(t testing.TB) *Database {
	t.Helper()
	return createDatabase(t, Env(t, "LOCKSTEP_TEST_MYSQL"), true)
}

func createDatabase(t testing.TB, dsn string, drop bool) *Database {
	t.Helper()
	config, err := mysql.ParseDSN(dsn)
	if err != nil {
		t.Fatal(err)
	}
	server := &Database{Plain: open(t, config.FormatDSN())}
	config.DBName = Name()
	server.Exec(t, "CREATE DATABASE "+config.DBName+" CHARACTER SET utf8mb4")
	if drop {
		t.Cleanup(func() { server.Exec(t, "DROP DATABASE IF EXISTS "+config.DBName) })
	}
	return &Database{Name: config.DBName, Plain: open(t, config.FormatDSN()), config: config}
}

func open(t testing.TB, dsn string) *sql.DB {
	t.Helper()
	db, err := sql.Open("mysql", dsn)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = db.Close() })
	return db
}

// Config returns a copy of the database's connection settings.
func (d *Database) Config() *mysql.Config { return d.config.Clone() }

// DSN returns the database's DSN with the given "key=value" parameters added.
func (d *Database) DSN(params ...string) string {
	dsn := d.config.FormatDSN()
	for _, param := range params {
		if strings.Contains(dsn, "?") {
			dsn += "&" + param
		} else {
			dsn += "?" + param
		}
	}
	return dsn
}

// Exec runs statements without lockstep, and fails the test on an error.
func (d *Database) Exec(t testing.TB, statements ...string) {
	t.Helper()
	for _, statement := range statements {
		if _, err := d.Plain.Exec(statement); err != nil {
			t.Fatalf("%.200s: %v", statement, err)
		}
	}
}

// IsMariaDB reports whether the server is MariaDB.
func (d *Database) IsMariaDB(t testing.TB) bool {
	t.Helper()
	var version string
	if err := d.Plain.QueryRow("SELECT VERSION()").Scan(&version); err != nil {
		t.Fatal(err)
	}
	return strings.Contains(version, "MariaDB")
}
