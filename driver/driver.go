package driver

import (
	"context"
	"database/sql"
	sqldriver "database/sql/driver"
	"errors"
)

func init() { sql.Register("lockstep", Driver{}) }

// Driver is the driver that is registered as "lockstep".
type Driver struct {
	// connector is set in the value that a connector gives out, for ConnectorOf.
	connector *Connector
}

var (
	_ sqldriver.Driver        = Driver{}
	_ sqldriver.DriverContext = Driver{}
)

// OpenConnector implements sqldriver.DriverContext.
func (Driver) OpenConnector(dsn string) (sqldriver.Connector, error) {
	connector, err := OpenConnector(dsn)
	if err != nil {
		return nil, err
	}
	return connector, nil
}

// Open makes one connection with a plugin and a journal of its own, which close
// with it. database/sql uses OpenConnector instead, which shares them.
func (Driver) Open(dsn string) (sqldriver.Conn, error) {
	connector, err := OpenConnector(dsn)
	if err != nil {
		return nil, err
	}
	c, err := connector.connect(context.Background())
	if err != nil {
		return nil, errors.Join(err, connector.Close())
	}
	c.ownsConnector = true
	return c, nil
}

// ConnectorOf returns the connector behind a database that was opened with lockstep.
func ConnectorOf(db *sql.DB) (*Connector, bool) {
	d, _ := db.Driver().(Driver)
	return d.connector, d.connector != nil
}
