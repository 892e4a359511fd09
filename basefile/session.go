package basefile

import (
	"context"
	"database/sql"
	sqldriver "database/sql/driver"
	"fmt"
	"strings"
)

// session is the one connection that a load uses.
type session struct {
	conn *sql.Conn
	// ownMode is the sql_mode that the file's commands run under.
	ownMode   string
	maxPacket int
	isMariaDB bool
}

func openSession(ctx context.Context, db *sql.DB) (*session, error) {
	conn, err := db.Conn(ctx)
	if err != nil {
		return nil, fmt.Errorf("connecting: %w", err)
	}
	s := &session{conn: conn}
	if err = s.run(ctx, "SET SESSION autocommit = 1"); err == nil {
		err = s.useLoadMode(ctx)
	}
	if err != nil {
		s.close()
		return nil, err
	}
	return s, nil
}

// close keeps the connection out of the pool: its settings are no longer the application's.
func (s *session) close() {
	_ = s.conn.Raw(func(any) error { return sqldriver.ErrBadConn })
	_ = s.conn.Close()
}

// useLoadMode makes the server refuse what it would alter, and read literals as they are written here.
func (s *session) useLoadMode(ctx context.Context) error {
	var version string
	if err := s.conn.QueryRowContext(ctx, "SELECT @@sql_mode, @@max_allowed_packet, @@version").Scan(&s.ownMode, &s.maxPacket, &version); err != nil {
		return err
	}
	s.isMariaDB = strings.Contains(version, "MariaDB")
	mode := "STRICT_ALL_TABLES,NO_AUTO_VALUE_ON_ZERO,NO_ENGINE_SUBSTITUTION"
	for flag := range strings.SplitSeq(s.ownMode, ",") {
		if flag == "NO_ZERO_DATE" || flag == "NO_ZERO_IN_DATE" || flag == "ERROR_FOR_DIVISION_BY_ZERO" {
			mode += "," + flag
		}
	}
	return s.run(ctx, "SET NAMES utf8mb4", "SET SESSION sql_mode = "+quoteText(mode))
}

func (s *session) useOwnMode(ctx context.Context) error {
	return s.run(ctx, "SET SESSION sql_mode = "+quoteText(s.ownMode))
}

func (s *session) run(ctx context.Context, statements ...string) error {
	for _, statement := range statements {
		if _, err := s.conn.ExecContext(ctx, statement); err != nil {
			return err
		}
	}
	return nil
}

func (s *session) mapTable(ctx context.Context, header *Header) (*mapping, error) {
	t, err := inspect(ctx, s.conn, header.Name)
	if err != nil {
		return nil, err
	}
	if s.isMariaDB && t.exists {
		if err := t.findJSONColumns(ctx, s.conn, header.Name); err != nil {
			return nil, err
		}
	}
	return newMapping(header, t)
}

// exactCollation tells every two different strings apart.
func (s *session) exactCollation() string {
	if s.isMariaDB {
		return "utf8mb4_nopad_bin"
	}
	return "utf8mb4_0900_bin"
}
