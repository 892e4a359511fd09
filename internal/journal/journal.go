// Package journal keeps intents: rows of _lockstep_journal that name the keys
// which may be wrong in a sink.
//
// A writer takes a [Ticket] before it calls the sink, and clears or doubts it
// afterwards. A repairer lists the intents that are due and replaces them with
// their successors. Since an intent is deleted only by its writer or together
// with the insert of its successors, processes need no other coordination.
//
// Every statement is plain text with hexadecimal literals: one round trip,
// whatever the pool's settings, and no user's text is ever read as SQL.
package journal

import (
	"context"
	"crypto/sha256"
	"database/sql"
	"encoding/hex"
	"errors"
	"fmt"
	"strings"
	stdsync "sync"
	"sync/atomic"
	"time"

	"github.com/go-sql-driver/mysql"
	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/lockstep-sql/lockstep/image"
	"github.com/lockstep-sql/lockstep/internal/coalesce"
)

const (
	// TableName is the journal's name within its schema.
	TableName = "_lockstep_journal"
	// Format is the layout of the rows that this version writes and repairs.
	Format = 1

	maxSinkLength = 255
	// maxPiece is the most bytes of keys in one row.
	maxPiece = 256 << 10
	// parallelInserts lets one insert travel while another waits for its fsync.
	parallelInserts = 2
	cachedHeaders   = 1024
)

// Journal is one sink's view of the table. It is safe for concurrent use.
type Journal struct {
	db     *sql.DB
	schema func(context.Context) (string, error)
	sink   string
	// sinkLiteral is sink as SQL.
	sinkLiteral string

	name      atomic.Pointer[string]
	pieceSize atomic.Int64
	headers   *lru.Cache[*image.Table, []byte]
	inserts   coalesce.Group[*share, struct{}]
	counter   counter

	mu stdsync.Mutex
	// held counts the unsettled shares of each row that this process wrote and
	// has not yet deleted.
	held    map[uint64]int
	settled []uint64
	doubted []*share
	untidy  chan struct{}
}

// New returns the journal of a sink, in the schema that the function names. It
// does no I/O.
func New(db *sql.DB, schema func(context.Context) (string, error), sink string) *Journal {
	j := &Journal{
		db: db, schema: schema, sink: shorten(sink),
		held: map[uint64]int{}, untidy: make(chan struct{}, 1),
	}
	j.sinkLiteral = string(appendLiteral(nil, []byte(j.sink)))
	j.pieceSize.Store(maxPiece)
	j.headers, _ = lru.New[*image.Table, []byte](cachedHeaders) // fails only for a size below one
	j.inserts = coalesce.Group[*share, struct{}]{
		Flush:    j.insertShared,
		Parallel: parallelInserts,
		// The weight is a share of the piece size, which can shrink.
		Weight:    func(s *share) int { return int(int64(len(s.keys))*maxPiece/j.pieceSize.Load()) + 1 },
		MaxWeight: maxPiece,
	}
	return j
}

// Sink returns the sink's identity as the table holds it.
func (j *Journal) Sink() string { return j.sink }

func shorten(sink string) string {
	if len(sink) <= maxSinkLength {
		return sink
	}
	sum := sha256.Sum256([]byte(sink))
	suffix := "#" + hex.EncodeToString(sum[:])
	return strings.ToValidUTF8(sink[:maxSinkLength-len(suffix)], "") + suffix
}

// table returns the journal's qualified and quoted name.
func (j *Journal) table(ctx context.Context) (string, error) {
	if name := j.name.Load(); name != nil {
		return *name, nil
	}
	schema, err := j.schema(ctx)
	if err != nil {
		return "", fmt.Errorf("finding the journal's schema: %w", err)
	}
	name := quoteName(schema) + "." + quoteName(TableName)
	j.name.Store(&name)
	return name, nil
}

func quoteName(name string) string { return "`" + strings.ReplaceAll(name, "`", "``") + "`" }

func appendLiteral(dst, value []byte) []byte {
	return append(hex.AppendEncode(append(dst, "X'"...), value), '\'')
}

// The server's error numbers.
const (
	errDatabaseDenied = 1044
	errDuplicateKey   = 1062
	errTableDenied    = 1142
	errColumnDenied   = 1143
	errNoTable        = 1146
	errDeadlock       = 1213
)

// ErrorNumber returns the number of the MySQL error in err's chain, or zero.
func ErrorNumber(err error) uint16 {
	if serverErr, ok := errors.AsType[*mysql.MySQLError](err); ok {
		return serverErr.Number
	}
	return 0
}

// Times are the server's, so that processes agree on them.
const (
	now   = "UTC_TIMESTAMP(6)"
	epoch = "CAST('1970-01-01 00:00:00' AS DATETIME)"
)

// micros is SQL for a time in microseconds since 1970, which reads the same
// with and without parseTime.
func micros(expression string) string {
	return "TIMESTAMPDIFF(MICROSECOND," + epoch + "," + expression + ")"
}

func fromMicros(n int64) time.Time { return time.UnixMicro(n).UTC() }
