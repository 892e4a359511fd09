package plugintest

import (
	"database/sql"
	"flag"
	"fmt"
	"os"
	"testing"

	"github.com/go-sql-driver/mysql"
	"go.uber.org/goleak"

	"github.com/lockstep-sql/lockstep/internal/testserver"
)

// Main is TestMain for a package whose examples need MySQL. It gives them an
// empty database in SHOP_DSN, or skips them if there is no server, and fails if
// a goroutine is left running.
func Main(m *testing.M) {
	code := run(m)
	if code == 0 {
		if err := goleak.Find(); err != nil {
			fmt.Fprintln(os.Stderr, err)
			code = 1
		}
	}
	os.Exit(code)
}

func run(m *testing.M) int {
	flag.Parse()
	dsn := os.Getenv("LOCKSTEP_TEST_MYSQL")
	if dsn == "" || os.Getenv(childVariable) != "" {
		Check(flag.Set("test.skip", "^Example"))
		return m.Run()
	}
	server := Must(sql.Open("mysql", dsn))
	defer server.Close()
	config := Must(mysql.ParseDSN(dsn))
	config.DBName = testserver.Name()
	Must(server.Exec("CREATE DATABASE " + config.DBName))
	defer func() { Must(server.Exec("DROP DATABASE " + config.DBName)) }()
	config.ParseTime = true // so that the DSN has a "?" for examples to append to
	Check(os.Setenv("SHOP_DSN", config.FormatDSN()))
	return m.Run()
}
