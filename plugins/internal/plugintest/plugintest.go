// Package plugintest holds what the tests of several plugins share.
package plugintest

import (
	"database/sql"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"testing"
	"time"

	"github.com/lockstep-sql/lockstep/internal/testserver"
)

// Must returns value, or panics.
func Must[T any](value T, err error) T {
	Check(err)
	return value
}

// Check panics if there is an error.
func Check(err error) {
	if err != nil {
		panic(err)
	}
}

// Equal fails the test unless got is want.
func Equal[T comparable](t testing.TB, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s = %.2000s, want %.2000s", what, fmt.Sprint(got), fmt.Sprint(want))
	}
}

// Eventually waits until done reports true.
func Eventually(t testing.TB, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !done(); time.Sleep(2 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("timed out waiting until %s", what)
		}
	}
}

// OpenDB opens a DSN with the lockstep driver, which the test imports, until the test ends.
func OpenDB(t testing.TB, dsn string) *sql.DB {
	db := Must(sql.Open("lockstep", dsn))
	db.SetMaxIdleConns(32)
	t.Cleanup(func() { _ = db.Close() })
	return db
}

// Count returns the number of rows in a table, which may be followed by a WHERE.
func Count(db *sql.DB, from string) (n int) {
	Check(db.QueryRow("SELECT COUNT(*) FROM " + from).Scan(&n))
	return n
}

// Sessions lists DSN parameters that change how a session reads SQL and values.
var Sessions = map[string][]string{
	"default":      nil,
	"latin1":       {"charset=latin1", "time_zone=%27%2B08%3A00%27", "parseTime=true"},
	"gbk":          {"charset=gbk", "sql_mode=%27%27"},
	"ansi":         {"sql_mode=%27ANSI%2CNO_BACKSLASH_ESCAPES%2CNO_AUTO_VALUE_ON_ZERO%2CTRADITIONAL%27", "interpolateParams=true"},
	"small packet": {"maxAllowedPacket=40000", "sql_select_limit=1"},
}

const childVariable = "LOCKSTEP_TEST_CHILD"

// Child prepares to run one test of this binary in a process of its own, with
// variables added to its environment.
func Child(t testing.TB, test string, env ...string) *exec.Cmd {
	child := exec.CommandContext(t.Context(), Must(os.Executable()), "-test.run=^"+test+"$")
	child.Env, child.Stderr = slices.Concat(os.Environ(), env, []string{childVariable + "=1"}), os.Stderr
	testserver.DieWithTest(child)
	return child
}
