package driver

import (
	"cmp"
	"context"
	"database/sql"
	sqldriver "database/sql/driver"
	"errors"
	"io"
	"log/slog"
	"net/url"
	"strings"
	stdsync "sync"
	"time"

	"github.com/go-sql-driver/mysql"

	"github.com/lockstep-sql/lockstep/internal/capture"
	"github.com/lockstep-sql/lockstep/internal/catalog"
	"github.com/lockstep-sql/lockstep/internal/commit"
	"github.com/lockstep-sql/lockstep/internal/wire"
	"github.com/lockstep-sql/lockstep/parser"
	"github.com/lockstep-sql/lockstep/sync"
)

// Connector makes connections that share one plugin, journal and schema
// catalogue. Pass it to sql.OpenDB. It is safe for concurrent use.
type Connector struct {
	inner       sqldriver.Connector
	client      *wire.Client
	side        *sql.DB
	catalog     *catalog.Catalog
	coordinator *commit.Coordinator
	plugin      sync.Plugin
	plans       *parser.Cache
	logger      *slog.Logger
	limit       int64
	close       func() error
}

var (
	_ sqldriver.Connector = (*Connector)(nil)
	_ io.Closer           = (*Connector)(nil)
)

// NewConnector returns a connector for the server and the plugin, which it closes
// when it is closed. It does not connect.
func NewConnector(server *mysql.Config, plugin sync.Plugin, config Config) (*Connector, error) {
	if server == nil {
		return nil, errors.New("lockstep: the MySQL configuration is nil")
	}
	side, err := mysql.NewConnector(server)
	if err != nil {
		return nil, err
	}
	client := &wire.Client{
		Own: true, FoundRows: server.ClientFoundRows, Interpolates: server.InterpolateParams, Stacks: server.MultiStatements,
		MaxPacket: server.MaxAllowedPacket, Location: cmp.Or(server.Loc, time.UTC), TimeTruncate: timeTruncate(server),
		OwnClock: server.Params["timestamp"] != "",
	}
	// lockstep's reads share a packet with the application's write. The
	// application's own stacked statements still fail unless it allows them.
	stacking := server.Clone()
	stacking.MultiStatements = true
	inner, err := mysql.NewConnector(stacking)
	if err != nil {
		return nil, err
	}
	return newConnector(inner, side, client, plugin, config)
}

// timeTruncate reads a setting that mysql.Config shows only in its DSN.
func timeTruncate(server *mysql.Config) time.Duration {
	dsn := server.FormatDSN()
	params, _ := url.ParseQuery(dsn[strings.LastIndexByte(dsn, '?')+1:])
	truncate, _ := time.ParseDuration(params.Get("timeTruncate"))
	return truncate
}

// WrapConnector is NewConnector around any connector that leads to
// go-sql-driver/mysql, such as one that traces. lockstep cannot see its
// settings, so it sends one statement at a time, which takes more round trips.
func WrapConnector(inner sqldriver.Connector, plugin sync.Plugin, config Config) (*Connector, error) {
	if inner == nil {
		return nil, errors.New("lockstep: the connector to wrap is nil")
	}
	return newConnector(inner, inner, new(wire.Client), plugin, config)
}

func newConnector(inner, side sqldriver.Connector, client *wire.Client, plugin sync.Plugin, config Config) (_ *Connector, err error) {
	if plugin == nil {
		return nil, errors.New("lockstep: the plugin is nil")
	} else if err := config.check(); err != nil {
		return nil, err
	}
	c := &Connector{
		inner: inner, client: client, side: catalog.SidePool(side), plugin: plugin, plans: parser.NewCache(),
		logger: cmp.Or(config.Logger, slog.Default()), limit: cmp.Or(config.MaxTransactionBytes, DefaultMaxTransactionBytes),
	}
	if c.catalog, err = catalog.New(c.side, config.Tables, catalog.Options{AssumeNoTriggers: config.AssumeNoTriggers}); err == nil {
		c.coordinator, err = commit.New(commit.Options{
			DB: c.side, Catalog: c.catalog, Plugin: plugin, Sink: config.Sink, Timeout: config.Timeout,
			Logger: config.Logger, TracerProvider: config.TracerProvider, MeterProvider: config.MeterProvider,
		})
	}
	if err != nil {
		return nil, errors.Join(err, c.side.Close())
	}
	c.close = stdsync.OnceValue(c.shutDown)
	return c, nil
}

// Connect implements sqldriver.Connector.
func (c *Connector) Connect(ctx context.Context) (sqldriver.Conn, error) {
	conn, err := c.connect(ctx)
	if err != nil {
		return nil, err
	}
	return conn, nil
}

func (c *Connector) connect(ctx context.Context) (*conn, error) {
	raw, err := c.inner.Connect(ctx)
	if err != nil {
		return nil, err
	}
	inner, ok := raw.(wire.Inner)
	if !ok {
		return nil, errors.Join(errors.New("lockstep: the wrapped driver's connections lack the methods that take a context"), raw.Close())
	}
	link := wire.NewConn(inner, c.client)
	if err := link.Refresh(ctx); err != nil {
		_ = link.Close()
		return nil, commit.NoRetry(err)
	}
	return &conn{connector: c, link: link, capturer: capture.New(link, c.catalog, c.limit)}, nil
}

// Driver implements sqldriver.Connector.
func (c *Connector) Driver() sqldriver.Driver { return Driver{c} }

// Close stops repair, and closes the plugin and lockstep's own connections.
// sql.DB's Close calls it.
func (c *Connector) Close() error { return c.close() }

func (c *Connector) shutDown() error {
	err := errors.Join(c.coordinator.Close(), closePlugin(c.plugin))
	c.catalog.Close()
	err = errors.Join(err, c.side.Close())
	if closer, ok := c.inner.(io.Closer); ok {
		err = errors.Join(err, closer.Close())
	}
	return err
}

// Plugin returns the plugin, or the fan-out of several.
func (c *Connector) Plugin() sync.Plugin { return c.plugin }

// DB returns lockstep's own pool of plain connections. Its writes are not captured.
func (c *Connector) DB() *sql.DB { return c.side }

// Schema returns the database that holds lockstep's own tables.
func (c *Connector) Schema(ctx context.Context) (string, error) { return c.catalog.Schema(ctx) }

// Source returns what a plugin's Start is given. It writes nothing, so a process
// that only reads can use it.
func (c *Connector) Source(ctx context.Context) (sync.Source, error) {
	return c.coordinator.Source(ctx)
}

// Stats is a snapshot of a connector's commits, undos, repairs and open intents.
type Stats = commit.Stats

// Stats returns the counters since the connector was made.
func (c *Connector) Stats() Stats { return c.coordinator.Stats() }
