package txtable

import (
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"unicode"

	"github.com/lockstep-sql/lockstep/sync"
)

// Values is the SQL of one row's values, each followed by a comma.
type Values []byte

// Int appends a number.
func (v Values) Int(n int) Values { return append(strconv.AppendInt(v, int64(n), 10), ',') }

// SQL appends an expression of the plugin's own.
func (v Values) SQL(expression string) Values { return append(append(v, expression...), ',') }

// Bytes appends a hexadecimal literal, the one form of a value that is neither
// converted between character sets nor subject to sql_mode. Nothing is NULL,
// which is what MariaDB's EMPTY_STRING_IS_NULL would make of it.
func (v Values) Bytes(value []byte) Values {
	if len(value) == 0 {
		return v.SQL("NULL")
	}
	return append(hex.AppendEncode(append(v, "X'"...), value), "',"...)
}

// Text is Bytes for UTF-8 text.
func (v Values) Text(value string) Values { return v.Bytes([]byte(value)) }

// Insert writes rows in order, in as few statements as fit in a packet.
type Insert struct {
	table *Table
	place *place
	tx    sync.Tx
	// query is the statement so far. Its first head bytes end in VALUES.
	query []byte
	head  int
}

// Insert begins to add rows within tx. End with Flush.
func (t *Table) Insert(tx sync.Tx) (*Insert, error) {
	place := t.place.Load()
	if place == nil {
		return nil, fmt.Errorf("the plugin for %s has not been started", t.Name)
	}
	query := append(make([]byte, 0, 2048), "INSERT INTO "+t.In(place.schema)+" ("+t.Columns+") VALUES "...)
	return &Insert{table: t, place: place, tx: tx, query: query, head: len(query)}, nil
}

// Room returns how many bytes the last value can hold in a row that begins with
// the given values.
func (in *Insert) Room(first Values) int {
	return (in.place.packetBytes - in.head - len(first) - len("(X''),")) / 2
}

// Add adds a row, whose last value must fit in Room.
func (in *Insert) Add(ctx context.Context, row Values) error {
	if len(in.query)+len(row)+len("()") > min(statementBytes, in.place.packetBytes) {
		if err := in.Flush(ctx); err != nil {
			return err
		}
	}
	in.query = append(append(append(in.query, '('), row[:len(row)-1]...), "),"...)
	return nil
}

// Flush writes the rows that are still held.
func (in *Insert) Flush(ctx context.Context) error {
	if len(in.query) == in.head {
		return nil
	}
	query := string(in.query[:len(in.query)-1])
	in.query = in.query[:in.head]
	if err := in.exec(ctx, query); err != nil {
		return fmt.Errorf("write to %s: %w", in.table.Name, err)
	}
	return nil
}

// exec switches the session to UTF-8 around a statement whose schema name needs
// it, since an identifier has no hexadecimal form.
func (in *Insert) exec(ctx context.Context, query string) error {
	if !strings.ContainsFunc(in.place.schema, func(r rune) bool { return r > unicode.MaxASCII }) {
		return in.tx.Exec(ctx, query)
	}
	if err := in.tx.Exec(ctx, "SET @_lockstep_charset = @@character_set_client, character_set_client = utf8mb4"); err != nil {
		return err
	}
	err := in.tx.Exec(ctx, query)
	return errors.Join(err, in.tx.Exec(context.WithoutCancel(ctx), "SET character_set_client = @_lockstep_charset"))
}
