package main

import (
	"database/sql"
	"errors"

	"github.com/lockstep-sql/lockstep/driver"
	_ "github.com/lockstep-sql/lockstep/plugins/audit"
	_ "github.com/lockstep-sql/lockstep/plugins/bolt"
	_ "github.com/lockstep-sql/lockstep/plugins/box"
	_ "github.com/lockstep-sql/lockstep/plugins/cache"
	_ "github.com/lockstep-sql/lockstep/plugins/cache/redis"
	_ "github.com/lockstep-sql/lockstep/plugins/elasticsearch"
	_ "github.com/lockstep-sql/lockstep/plugins/mongo"
	_ "github.com/lockstep-sql/lockstep/plugins/outbox"
)

// open opens the database as the application does. Closing it closes the connector.
func (a *app) open() (*sql.DB, *driver.Connector, error) {
	dsn, err := a.dsn()
	if err != nil {
		return nil, nil, err
	}
	connector, err := driver.OpenConnector(dsn)
	if err != nil {
		return nil, nil, err
	}
	return sql.OpenDB(connector), connector, nil
}

// operate runs an operation on the application's connector.
func (a *app) operate(operation func(*driver.Connector) error) error {
	db, connector, err := a.open()
	if err != nil {
		return err
	}
	err = operation(connector)
	a.endProgress()
	if closeErr := db.Close(); closeErr != nil {
		return errors.Join(err, closeErr)
	}
	return err
}
