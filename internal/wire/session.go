package wire

import (
	"context"
	sqldriver "database/sql/driver"
	"errors"
	"strings"

	"github.com/lockstep-sql/lockstep/internal/catalog"
	"github.com/lockstep-sql/lockstep/parser"
)

// Session is the part of a connection's state that capture depends on.
type Session struct {
	Dialect parser.Dialect
	Schema  string
	// UTF8 is set if the server reads statements as UTF-8, and FullUTF8 if
	// every character also reaches it unconverted.
	UTF8, FullUTF8 bool
	Autocommit     bool
	// Isolation is the session's level, such as "READ-COMMITTED".
	Isolation string
	// Chains and Releases give the completion_type.
	Chains, Releases bool
	// These come from the sql_mode: STRICT_…, NO_AUTO_VALUE_ON_ZERO and PAD_CHAR_TO_FULL_LENGTH.
	Strict, KeepsZero, PadsChar bool
	// So do these: ALLOW_INVALID_DATES, and the absence of NO_ZERO_IN_DATE.
	AllowsInvalidDates, AllowsZeroInDate bool
	// AssignsAtOnce is MariaDB's SIMULTANEOUS_ASSIGNMENT.
	AssignsAtOnce    bool
	SafeUpdates      bool
	ForeignKeyChecks bool
	// LimitsReads is set under max_execution_time, which is not meant for writes.
	LimitsReads bool
	// OwnClock is set once the application has set the session's timestamp.
	OwnClock  bool
	MaxPacket int

	maxPrepared int
}

var sessionQuery = func() string {
	var list []string
	for _, value := range []string{
		"VERSION()", "CONVERT(DATABASE() USING utf8mb4)", "@@sql_mode", "@@character_set_client", "@@character_set_connection", "@@completion_type",
	} {
		list = append(list, "CAST("+value+" AS BINARY)") // whatever character_set_results is
	}
	// MariaDB and MySQL name the isolation level differently, and each skips the other's comment.
	return "SELECT " + strings.Join(list, ",") + ",@@autocommit+0,@@foreign_key_checks+0,@@max_allowed_packet,@@max_prepared_stmt_count," +
		"CAST(CONCAT(''/*M!,@@tx_isolation*//*!50720 ,@@transaction_isolation*/) AS BINARY),@@sql_safe_updates+0,0/*!50708 +@@max_execution_time*/ LIMIT 1"
}()

// Refresh reads the session's state from the server.
func (c *Conn) Refresh(ctx context.Context) error {
	before := c.Session
	c.Script.Write(sessionQuery).Rows(func(row []sqldriver.Value) error {
		mode, charset, completion := Text(row[2]), Text(row[3]), Text(row[5])
		c.Session = Session{
			Dialect: catalog.DialectOf(Text(row[0])).WithSession(mode, charset), Schema: Text(row[1]),
			UTF8: strings.HasPrefix(charset, "utf8") || charset == "binary", FullUTF8: charset == "utf8mb4" && Text(row[4]) == charset,
			Chains: completion == "CHAIN", Releases: completion == "RELEASE",
			Strict: strings.Contains(mode, "STRICT_"), KeepsZero: strings.Contains(mode, "NO_AUTO_VALUE_ON_ZERO"),
			PadsChar:           strings.Contains(mode, "PAD_CHAR_TO_FULL_LENGTH"),
			AllowsInvalidDates: strings.Contains(mode, "ALLOW_INVALID_DATES"), AllowsZeroInDate: !strings.Contains(mode, "NO_ZERO_IN_DATE"),
			AssignsAtOnce: strings.Contains(mode, "SIMULTANEOUS_ASSIGNMENT"), SafeUpdates: Integer(row[11]) == 1, LimitsReads: Integer(row[12]) > 0,
			Autocommit: Integer(row[6]) == 1, ForeignKeyChecks: Integer(row[7]) == 1,
			MaxPacket: int(Integer(row[8])), maxPrepared: int(Integer(row[9])), Isolation: Text(row[10]), OwnClock: before.OwnClock || c.Client.OwnClock,
		}
		if c.Client.MaxPacket > 0 {
			c.Session.MaxPacket = min(c.Session.MaxPacket, c.Client.MaxPacket)
		}
		return nil
	})
	c.prepared.Purge() // they keep the schema, sql_mode and character set of their time
	return c.Run(ctx)
}

// Value runs a query for one value.
func (c *Conn) Value(ctx context.Context, expression string) (value string, err error) {
	c.Script.Write("SELECT CAST(", expression, " AS BINARY) LIMIT 1").Rows(func(row []sqldriver.Value) error {
		value = Text(row[0])
		return nil
	})
	err = c.Run(ctx)
	return value, err
}

// Completion returns COMMIT or ROLLBACK in a form that only ends the transaction.
func (s *Session) Completion(verb string) string {
	if s.Chains || s.Releases {
		return verb + " AND NO CHAIN NO RELEASE"
	}
	return verb
}

// ShowCreate is a catalog.ShowCreate on this connection.
func (c *Conn) ShowCreate(ctx context.Context, name catalog.Name) (text string, err error) {
	c.Script.Write("SET @_lockstep_mode=@@sql_mode,@_lockstep_quote=@@sql_quote_show_create,@_lockstep_results=@@character_set_results," +
		"@_lockstep_zone=@@time_zone").Do()
	if err := c.Run(ctx); err != nil {
		return "", err
	}
	c.Script.Write("SET sql_mode=0,sql_quote_show_create=1,character_set_results=utf8mb4,time_zone='+00:00'").Do()
	c.Script.Write("SHOW CREATE TABLE ", name.SQL()).Rows(func(row []sqldriver.Value) error {
		text = Text(row[1])
		return nil
	})
	err = c.Run(ctx)
	if restoreErr := c.Exec(context.WithoutCancel(ctx), "SET sql_mode=@_lockstep_mode,sql_quote_show_create=@_lockstep_quote,"+
		"character_set_results=@_lockstep_results,time_zone=@_lockstep_zone"); restoreErr != nil {
		return "", errors.Join(restoreErr, c.Inner.Close())
	}
	return text, err
}
