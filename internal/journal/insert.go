package journal

import (
	"context"
	"database/sql"
	"errors"
	"strconv"
	"strings"
	"time"

	"github.com/go-sql-driver/mysql"
)

const (
	columns         = "id,format,sink,state,since,due,settle_ms,attempts,reason,row_keys"
	maxReasonLength = 255
	// minPiece still leaves room for a few keys.
	minPiece = 512
)

// Terms say when and how an intent is to be repaired.
type Terms struct {
	State State
	// Since is when the keys first fell into doubt. Zero means now.
	Since time.Time
	// Delay is how long from now the intent becomes due.
	Delay time.Duration
	// Settle is how long after a first repair the second is due.
	Settle time.Duration
	// Attempts counts the repairs that have failed in a row.
	Attempts int
	// Reason says why the intent is parked or retried. It holds no row values.
	Reason string
}

type execer interface {
	ExecContext(context.Context, string, ...any) (sql.Result, error)
}

// insert adds a row, behind an empty one with the id lift unless that is zero,
// and returns the id that the server gave it.
func (j *Journal) insert(ctx context.Context, db execer, lift uint64, terms Terms, keys []byte) (uint64, error) {
	table, err := j.table(ctx)
	if err != nil {
		return 0, err
	}
	var buf [1024]byte
	query := append(append(append(buf[:0], "INSERT INTO "...), table...), " ("+columns+") VALUES ("...)
	if lift != 0 {
		query = append(j.appendRow(strconv.AppendUint(query, lift, 10), terms, nil), "),("...)
	}
	query = append(j.appendRow(append(query, "NULL"...), terms, keys), ')')

	result, err := db.ExecContext(ctx, string(query))
	if errors.Is(err, mysql.ErrPktTooLarge) {
		// The DSN's maxAllowedPacket shows itself in no other way.
		j.limitPieces(int64(len(keys) / 2))
	}
	if err != nil {
		return 0, err
	}
	id, err := result.LastInsertId()
	// The protocol leaves open which row's id is reported, and this one follows the lift.
	return max(uint64(id), lift+1), err
}

func (j *Journal) appendRow(dst []byte, terms Terms, keys []byte) []byte {
	dst = strconv.AppendInt(append(dst, ','), Format, 10)
	dst = append(append(dst, ','), j.sinkLiteral...)
	dst = append(append(append(dst, ",'"...), terms.State...), "',"...)
	if terms.Since.IsZero() {
		dst = append(dst, now...)
	} else {
		dst = terms.Since.UTC().AppendFormat(dst, "'2006-01-02 15:04:05.000000'")
	}
	dst = appendFromNow(append(dst, ','), terms.Delay)
	dst = strconv.AppendInt(append(dst, ','), terms.Settle.Milliseconds(), 10)
	dst = strconv.AppendInt(append(dst, ','), int64(terms.Attempts), 10)
	dst = appendLiteral(append(dst, ','), clip(terms.Reason))
	return appendLiteral(append(dst, ','), keys)
}

func appendFromNow(dst []byte, delay time.Duration) []byte {
	return append(strconv.AppendInt(append(dst, now+" + INTERVAL "...), delay.Microseconds(), 10), " MICROSECOND"...)
}

func clip(reason string) []byte {
	return []byte(strings.ToValidUTF8(reason[:min(len(reason), maxReasonLength)], ""))
}

// limitPieces lowers the most bytes of keys that a row holds.
func (j *Journal) limitPieces(size int64) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.pieceSize.Store(max(min(size, j.pieceSize.Load()), minPiece))
}
