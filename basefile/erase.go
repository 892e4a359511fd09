package basefile

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"slices"
	"strings"
)

// eraseSQL is empty if there is nothing to erase.
func (m *mapping) eraseSQL() string {
	var assignments []string
	for _, c := range m.valueColumns() {
		if c.isNumber() {
			assignments = append(assignments, quoteName(c.name)+" = 0")
		} else {
			assignments = append(assignments, quoteName(c.name)+" = NULL")
		}
	}
	if !m.Erase || len(assignments) == 0 {
		return ""
	}
	return "UPDATE " + m.quotedTable() + " SET " + strings.Join(assignments, ", ")
}

// erase resets the whole table, in ranges of keys if the load commits in steps.
func (l *loader) erase(ctx context.Context) error {
	statement := l.eraseSQL()
	if statement == "" {
		return nil
	}
	if l.options.CommitEvery == 0 {
		return l.run(ctx, statement)
	}
	var key []tableColumn // in the index's order, which need not be the file's
	for _, name := range l.table.key {
		c, _ := l.table.column(name)
		key = append(key, c)
	}
	var previous []string
	for remaining := "TRUE"; ; {
		boundary, err := l.boundary(ctx, key, remaining)
		if err != nil {
			return err
		}
		// A FLOAT key, printed with too few digits, may not get past itself.
		last := boundary == nil || slices.Equal(boundary, previous)
		where := remaining
		if !last {
			where += " AND " + compareKey(key, "<", "<=", boundary)
		}
		if err := l.run(ctx, statement+" WHERE "+where); err != nil {
			return err
		}
		if err := l.step(ctx); err != nil || last {
			return err
		}
		remaining, previous = compareKey(key, ">", ">", boundary), boundary
	}
}

// boundary returns, as literals, the key that ends the next step, or nil if fewer rows remain.
func (l *loader) boundary(ctx context.Context, key []tableColumn, remaining string) ([]string, error) {
	cells, destinations := make([][]byte, len(key)), make([]any, len(key))
	for i := range cells {
		destinations[i] = &cells[i]
	}
	// CONCAT keeps parseTime from converting a date.
	err := l.tx.QueryRowContext(ctx, fmt.Sprintf("SELECT %s FROM %s WHERE %s ORDER BY %s LIMIT 1 OFFSET %d",
		eachColumn(key, "CONCAT(?)", ", "), l.quotedTable(), remaining, eachColumn(key, "?", ", "), l.options.CommitEvery-1)).Scan(destinations...)
	if errors.Is(err, sql.ErrNoRows) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	literals := make([]string, len(key))
	for i, cell := range cells {
		literal, err := key[i].appendLiteral(nil, cell, true)
		if err != nil {
			return nil, err
		}
		literals[i] = string(literal)
	}
	return literals, nil
}

// compareKey spells out a comparison of tuples, which MySQL would not use the index for.
func compareKey(key []tableColumn, leading, final string, literals []string) string {
	name := quoteName(key[0].name)
	if len(key) == 1 {
		return name + " " + final + " " + literals[0]
	}
	return fmt.Sprintf("(%s %s %s OR %[1]s = %[3]s AND %s)", name, leading, literals[0], compareKey(key[1:], leading, final, literals[1:]))
}
