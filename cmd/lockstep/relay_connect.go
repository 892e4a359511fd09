package main

import (
	"database/sql"

	"github.com/go-sql-driver/mysql"

	"github.com/lockstep-sql/lockstep/driver"
)

// openPlain opens the application's database without its plugins, for commands
// that touch only lockstep's own tables. They then need neither its
// configuration file nor its sinks.
func (a *app) openPlain() (*sql.DB, error) {
	dsn, err := a.dsn()
	if err != nil {
		return nil, err
	}
	config, err := driver.ParseDSN(dsn)
	if err != nil {
		return nil, err
	}
	config.Params = nil // session variables, and the settings of plugins that this program lacks
	connector, err := mysql.NewConnector(config)
	if err != nil {
		return nil, err
	}
	return sql.OpenDB(connector), nil
}
