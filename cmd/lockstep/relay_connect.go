package main

import (
	"database/sql"
	"errors"
	"regexp"
	"strings"

	"github.com/go-sql-driver/mysql"
)

// pathParams finds lockstep's parameters that may hold a slash, which
// go-sql-driver would take for the start of the database's name.
var pathParams = regexp.MustCompile(`[?&](config|sink|\w+\.\w+)=[^&]*`)

// openPlain opens the application's database without its plugins, for commands
// that touch only lockstep's own tables. They then need neither its
// configuration file nor its sinks.
func (a *app) openPlain() (*sql.DB, error) {
	dsn, err := a.dsn()
	if err != nil {
		return nil, err
	}
	config, err := mysql.ParseDSN(pathParams.ReplaceAllStringFunc(dsn, func(param string) string {
		return strings.ReplaceAll(param, "/", "%2F")
	}))
	if err != nil {
		// The parser's own error can quote the password.
		return nil, errors.New("the DSN is not like USER:PASSWORD@tcp(HOST:PORT)/DATABASE?PARAMETERS")
	}
	config.Params = nil // lockstep's, and session variables that these commands do not rely on
	connector, err := mysql.NewConnector(config)
	if err != nil {
		return nil, err
	}
	return sql.OpenDB(connector), nil
}
