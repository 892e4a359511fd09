package basefile

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
)

var errIncompleteRow = errors.New("the row is new, and the file lacks a column that has no default")

func (m *mapping) upsertSQL(batch []tuple, filler []tableColumn) string {
	key, values := m.keyColumns(), m.valueColumns()
	var fill string
	for _, c := range filler {
		fill += "," + c.fillerLiteral()
	}
	var sql strings.Builder
	sql.WriteString("INSERT INTO " + m.quotedTable() + " (" + eachColumn(slices.Concat(key, values, filler), "?", ", ") + ") VALUES ")
	writeTuples(&sql, batch, func(t tuple) []byte { return t.sql }, fill)

	var assignments []string
	if m.table.hasUniqueKey {
		// A row that collides on another unique key would overwrite a row with a
		// different primary key. Overflowing the largest integer makes that an error.
		sameKey := eachColumn(key, "? = VALUES(?)", " AND ")
		first := quoteName(key[0].name)
		assignments = append(assignments, fmt.Sprintf("%s = IF(~0 + (NOT (%s)), %[1]s, NULL)", first, sameKey))
	} else if len(values) == 0 {
		assignments = append(assignments, eachColumn(key[:1], "? = ?", ""))
	}
	if len(values) > 0 {
		assignments = append(assignments, eachColumn(values, "? = VALUES(?)", ", "))
	}
	sql.WriteString(" ON DUPLICATE KEY UPDATE " + strings.Join(assignments, ", "))
	return sql.String()
}

func writeTuples(sql *strings.Builder, batch []tuple, part func(tuple) []byte, suffix string) {
	size := 1 << 10
	for _, t := range batch {
		size += len(part(t)) + len(suffix) + len("(),")
	}
	sql.Grow(size)
	for i, t := range batch {
		if i > 0 {
			sql.WriteByte(',')
		}
		sql.WriteByte('(')
		sql.Write(part(t))
		sql.WriteString(suffix)
		sql.WriteByte(')')
	}
}

// whereKeys selects the rows that have a batch's keys.
func (m *mapping) whereKeys(batch []tuple) string {
	var sql strings.Builder
	sql.WriteString(" WHERE (" + eachColumn(m.keyColumns(), "?", ", ") + ") IN (")
	writeTuples(&sql, batch, func(t tuple) []byte { return t.sql[:t.keyLength] }, "")
	sql.WriteByte(')')
	return sql.String()
}

// upsert writes a batch. The server wants a value for each column without a
// default even if the row exists. So once it asks, such columns get a filler,
// which is never stored because new rows are then refused.
func (l *loader) upsert(ctx context.Context, batch []tuple) error {
	if l.filler != nil {
		if err := l.requireExisting(ctx, batch); err != nil {
			return err
		}
	}
	err := l.counted(ctx, batch, l.upsertSQL(batch, l.filler))
	if number := errorNumber(err); l.filler == nil && (number == errNoDefault || number == errNull) {
		for _, c := range l.table.columns {
			if c.required && l.indexOf(c.name) < 0 {
				l.filler = append(l.filler, c)
			}
		}
		if l.filler != nil {
			return l.upsert(ctx, batch)
		}
	}
	return err
}

func (l *loader) requireExisting(ctx context.Context, batch []tuple) error {
	found, err := l.count(ctx, l.quotedTable()+l.whereKeys(batch)+" FOR UPDATE")
	switch {
	case err != nil || found == int64(len(batch)):
		return err
	case found == 0:
		return fmt.Errorf("%w: %s", errIncompleteRow, eachColumn(l.filler, "?", ", "))
	}
	// Either a key is new or one is repeated.
	half := len(batch) / 2
	if err := l.requireExisting(ctx, batch[:half]); err != nil {
		return err
	}
	return l.requireExisting(ctx, batch[half:])
}

func (c *tableColumn) fillerLiteral() string {
	switch c.kind {
	case kindDate, kindDateTime:
		return "'2000-01-01'"
	case kindText, kindBytes, kindSet:
		return "''"
	case kindJSON, kindOther:
		return "'0'"
	default:
		return "0"
	}
}

// blame finds the row for which the server refused a batch, by halving. What
// it writes on the way is rolled back with the rest.
func (l *loader) blame(ctx context.Context, batch []tuple, err error) error {
	for len(batch) > 1 && isRowFault(err) {
		half := len(batch) / 2
		if halfErr := l.upsert(ctx, batch[:half]); halfErr != nil {
			batch, err = batch[:half], halfErr
		} else {
			batch = batch[half:]
		}
	}
	if len(batch) > 1 {
		return fmt.Errorf("loading lines %d to %d: %w", batch[0].line, batch[len(batch)-1].line, withoutValues(err))
	}
	if l.table.hasUniqueKey && errorNumber(err) == errOverflow {
		return l.errorAt(batch[0].line, wholeLine, &reworded{"a row with another primary key has the same value in a unique index", err})
	}
	return l.errorAt(batch[0].line, l.columnNamedIn(err), withoutValues(err))
}
