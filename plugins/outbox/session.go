package outbox

import (
	"context"
	"crypto/sha256"
	"database/sql"
	sqldriver "database/sql/driver"
	"fmt"
	"strconv"
	"time"

	"github.com/lockstep-sql/lockstep/plugins/internal/txtable"
)

// The most that a relay reads at a time.
const (
	maxBatchRows  = 1000
	maxBatchBytes = 16 << 20
)

// session is a relay's connection. The lock and every query share it, so a
// relay that has lost the lock can neither read nor delete.
type session struct {
	conn     *sql.Conn
	table    string
	lockName string
	timeout  time.Duration
	// batchRows shrinks when messages are large, so that the server is not asked
	// for rows that would be thrown away.
	batchRows int
}

// openSession takes a connection, which the server is told to close, and so to
// unlock, once it has been silent for too long. That unseats a relay that is
// frozen or cut off.
func openSession(ctx context.Context, db *sql.DB, schema string, timeout, silence time.Duration) (*session, error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	conn, err := db.Conn(ctx)
	if err != nil {
		return nil, err
	}
	s := &session{conn: conn, timeout: timeout, batchRows: maxBatchRows}
	if err := s.prepare(ctx, schema, int(silence/time.Second)+2); err != nil {
		s.close()
		return nil, err
	}
	return s, nil
}

func (s *session) prepare(ctx context.Context, schema string, idleSeconds int) error {
	for _, statement := range []string{
		"SET NAMES utf8mb4",
		// The pool's own level could be READ UNCOMMITTED, which shows phantoms.
		"SET SESSION TRANSACTION ISOLATION LEVEL REPEATABLE READ",
		fmt.Sprintf("SET SESSION autocommit = 1, wait_timeout = %d, net_write_timeout = %[1]d", idleSeconds),
	} {
		if _, err := s.conn.ExecContext(ctx, statement); err != nil {
			return err
		}
	}
	schema, err := txtable.SchemaOf(ctx, s.conn, schema)
	if err != nil {
		return err
	}
	s.table = definition.In(schema)
	s.lockName = fmt.Sprintf("lockstep_outbox_%.16x", sha256.Sum256([]byte(schema)))
	return definition.Ensure(ctx, s.conn, schema)
}

// close frees the lock, and keeps the altered session out of the pool. Closing
// alone would free it too, but only once the server had noticed.
func (s *session) close() {
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	_, _ = s.conn.ExecContext(ctx, "DO RELEASE_LOCK('"+s.lockName+"')")
	_ = s.conn.Raw(func(any) error { return sqldriver.ErrBadConn })
}

// lock makes this the active relay, or returns ErrRelayActive.
func (s *session) lock(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, s.timeout)
	defer cancel()
	var locked sql.NullBool
	if err := s.conn.QueryRowContext(ctx, "SELECT GET_LOCK('"+s.lockName+"', 0)").Scan(&locked); err != nil {
		return fmt.Errorf("take the relay's lock: %w", err)
	}
	if !locked.Bool {
		return ErrRelayActive
	}
	return nil
}

// oldest reads the committed messages with the lowest ids. It keeps no position,
// because a lower id can commit after a higher one.
func (s *session) oldest(ctx context.Context) (ids []uint64, messages []Message, err error) {
	ctx, cancel := context.WithTimeout(ctx, s.timeout)
	defer cancel()
	rows, err := s.conn.QueryContext(ctx,
		"SELECT id, "+definition.Columns+" FROM "+s.table+" ORDER BY id LIMIT "+strconv.Itoa(s.batchRows))
	if err != nil {
		return nil, nil, fmt.Errorf("read the outbox: %w", err)
	}
	defer rows.Close()
	for size := 0; size < maxBatchBytes && rows.Next(); {
		var id uint64
		var rowFormat int
		var m Message
		if err := rows.Scan(&id, &rowFormat, &m.ID, &m.Schema, &m.Target, &m.Key, &m.Payload); err != nil {
			return nil, nil, fmt.Errorf("read the outbox: %w", err)
		}
		if rowFormat != format {
			return nil, nil, fmt.Errorf("row %d of %s has format %d and this relay reads format %d; upgrade the relay",
				id, s.table, rowFormat, format)
		}
		ids, messages, size = append(ids, id), append(messages, m), size+len(m.Payload)
		s.batchRows = min(maxBatchRows, 1+maxBatchBytes/(1+size/len(messages)))
	}
	if err := rows.Err(); err != nil {
		return nil, nil, fmt.Errorf("read the outbox: %w", err)
	}
	return ids, messages, nil
}

// delete names each id, since a range could cover a message that has committed
// meanwhile. The hint rules out a scan, which would wait for open transactions.
func (s *session) delete(ctx context.Context, ids []uint64) error {
	if len(ids) == 0 {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, s.timeout)
	defer cancel()
	query := []byte("DELETE " + s.table + " FROM " + s.table + " FORCE INDEX (PRIMARY) WHERE id IN (")
	for _, id := range ids {
		query = append(strconv.AppendUint(query, id, 10), ',')
	}
	query[len(query)-1] = ')'
	if _, err := s.conn.ExecContext(ctx, string(query)); err != nil {
		return fmt.Errorf("delete published messages: %w", err)
	}
	return nil
}
