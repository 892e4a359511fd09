package audit

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"iter"
	"math"
	"time"

	"github.com/lockstep-sql/lockstep/image"
	"github.com/lockstep-sql/lockstep/plugins/internal/txtable"
)

// Entry is one change to a row.
type Entry struct {
	// Time is the server's, in UTC, just before COMMIT.
	Time   time.Time `json:"time"`
	Schema string    `json:"schema"`
	Table  string    `json:"table"`
	// Key is the row's key as image.Table.ID writes it. PreviousKey is set if
	// this change moved the row from another key.
	Key         string `json:"key"`
	PreviousKey string `json:"previous_key,omitempty"`
	// Operation is "insert", "update" or "delete".
	Operation string `json:"operation"`
	Actor     string `json:"actor,omitempty"`
	RequestID string `json:"request_id,omitempty"`
	// Fields holds the changed columns, in the table's order.
	Fields []Field `json:"fields"`
}

// Row names a row, which need not exist any more.
type Row struct {
	// Schema is the DSN's database by default.
	Schema, Table string
	// Key holds the key's values, or their image.Text, spelt as they are stored.
	Key image.Key
}

// History yields a row's entries, oldest first, and ends after an error. A
// change of key is in the history of both keys. The pool may be lockstep's or
// the plain driver's; its default database must hold the audit table.
func History(ctx context.Context, db *sql.DB, row Row) iter.Seq2[Entry, error] {
	return func(yield func(Entry, error) bool) {
		if err := readHistory(ctx, db, row, func(e Entry) bool { return yield(e, nil) }); err != nil {
			yield(Entry{}, fmt.Errorf("audit: read the history: %w", err))
		}
	}
}

func readHistory(ctx context.Context, db *sql.DB, row Row, visit func(Entry) bool) error {
	if row.Table == "" || len(row.Key) == 0 {
		return errors.New("a row needs a table and a key")
	}
	home, err := txtable.SchemaOf(ctx, db, "")
	if err != nil {
		return err
	}
	row.Schema = cmp.Or(row.Schema, home)
	key := keyText(row.Key)
	rows, err := db.QueryContext(ctx, historyQuery(row, key))
	if err != nil {
		return err
	}
	defer rows.Close()
	var diff []byte
	for rows.Next() {
		e := Entry{Schema: row.Schema, Table: row.Table}
		var id uint64
		var rowFormat, partsLeft int
		var changedAt image.DateTime
		var previousKey, actor, requestID sql.NullString
		var part []byte
		err := rows.Scan(&id, &rowFormat, &changedAt, &e.Key, &previousKey, &e.Operation, &actor, &requestID, &partsLeft, &part)
		if err != nil {
			return err
		}
		if rowFormat != format {
			return fmt.Errorf("entry %d has format %d and this program reads format %d; upgrade it", id, rowFormat, format)
		}
		if e.Key != key && previousKey.String != key {
			continue // the collation ignores trailing spaces
		}
		if diff = append(diff, part...); partsLeft > 0 {
			continue
		}
		if e.Fields, err = parseDiff(diff); err != nil {
			return fmt.Errorf("entry %d: %w", id, err)
		}
		e.Time, _ = changedAt.Time()
		e.PreviousKey, e.Actor, e.RequestID = previousKey.String, actor.String, requestID.String
		if diff = diff[:0]; !visit(e) {
			return nil
		}
	}
	return rows.Err()
}

// historyQuery passes text both ways as bytes, so that the session's character
// set does not matter. Its LIMIT overrides the session's sql_select_limit.
func historyQuery(row Row, key string) string {
	return fmt.Sprintf(`SELECT id, format, CAST(changed_at AS BINARY), CAST(row_key AS BINARY), CAST(previous_key AS BINARY),
		CAST(operation AS BINARY), CAST(actor AS BINARY), CAST(request_id AS BINARY), parts_left, CAST(changes AS BINARY)
		FROM %s WHERE schema_name = _utf8mb4 X'%x' AND table_name = _utf8mb4 X'%x'
		AND (row_key = _utf8mb4 X'%x' OR previous_key = _utf8mb4 X'%[4]x') ORDER BY id LIMIT %[5]d`,
		definition.Name, row.Schema, row.Table, key, int64(math.MaxInt64))
}
