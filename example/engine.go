package main

import (
	"context"
	"crypto/rand"
	"net"
	"sync"

	gms "github.com/dolthub/go-mysql-server"
	"github.com/dolthub/go-mysql-server/memory"
	"github.com/dolthub/go-mysql-server/server"
	gmssql "github.com/dolthub/go-mysql-server/sql"
	"github.com/dolthub/go-mysql-server/sql/analyzer"
	"github.com/dolthub/go-mysql-server/sql/types"
	"github.com/dolthub/go-mysql-server/sql/variables"
	vitess "github.com/dolthub/vitess/go/mysql"
	"github.com/dolthub/vitess/go/sqltypes"
	"github.com/sirupsen/logrus"
)

// startEngine serves the MySQL protocol from memory, on loopback. The engine
// has no row locks, so it suits one client telling a story, and nothing more.
func startEngine() (dsn string, stop func() error, err error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return "", nil, err
	}
	logrus.SetLevel(logrus.FatalLevel)
	vars := engineVariables()
	provider := memory.NewDBProvider(memory.NewDatabase(defaultDatabase))
	engine, password := gms.New(analyzer.NewDefault(provider), &gms.Config{EngineVariables: vars}), rand.Text()
	accounts := engine.Analyzer.Catalog.MySQLDb
	editor := accounts.Editor()
	accounts.AddSuperUser(editor, "root", "localhost", password)
	editor.Close()

	config := server.Config{Protocol: "tcp", Address: listener.Addr().String(), Listener: listener}
	service, err := server.NewServerWithHandler(config, engine,
		gmssql.ContextFactoryWithVariables(vars), memory.NewSessionBuilderWithVariables(provider, vars), nil,
		func(handler vitess.Handler) (vitess.Handler, error) { return &oneAtATime{Handler: handler}, nil })
	if err != nil {
		return "", nil, err
	}
	go func() { _ = service.Start() }()
	return "root:" + password + "@tcp(" + config.Address + ")/" + defaultDatabase, service.Close, nil
}

// engineVariables makes the variables that the driver uses behave as MySQL's do.
func engineVariables() *gmssql.EngineVariables {
	vars := variables.NewEngineVariables()
	define := func(name string, t gmssql.Type, value any) {
		vars.System.AddSystemVariables([]gmssql.SystemVariable{&gmssql.MysqlSystemVariable{
			Name: name, Scope: gmssql.GetMysqlScope(gmssql.SystemVariableScope_Both), Dynamic: true, Type: t, Default: value,
		}})
	}
	// The engine's own accepts only 1.
	define("innodb_lock_wait_timeout", types.NewSystemIntType("innodb_lock_wait_timeout", 1, 1<<30, false), int64(50))
	// It cannot CAST its own to BINARY.
	define("sql_mode", types.LongText, "STRICT_TRANS_TABLES")
	define("completion_type", types.LongText, "NO_CHAIN")
	return vars
}

// oneAtATime runs statements in turn. The engine's commit writes back every
// table it has read, which would undo a statement that ran meanwhile.
type oneAtATime struct {
	vitess.Handler
	turn sync.Mutex
}

func (h *oneAtATime) ComQuery(ctx context.Context, c *vitess.Conn, query string, send vitess.ResultSpoolFn) error {
	h.turn.Lock()
	defer h.turn.Unlock()
	return h.Handler.ComQuery(ctx, c, query, send)
}

func (h *oneAtATime) ComMultiQuery(ctx context.Context, c *vitess.Conn, query string, send vitess.ResultSpoolFn) (string, error) {
	h.turn.Lock()
	defer h.turn.Unlock()
	return h.Handler.ComMultiQuery(ctx, c, query, send)
}

func (h *oneAtATime) ComStmtExecute(ctx context.Context, c *vitess.Conn, statement *vitess.PrepareData, send func(*sqltypes.Result) error) error {
	h.turn.Lock()
	defer h.turn.Unlock()
	return h.Handler.ComStmtExecute(ctx, c, statement, send)
}
