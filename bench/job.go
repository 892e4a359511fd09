package main

import (
	"context"
	"database/sql"
	"fmt"
	"time"
)

// job is one transaction, made before the clock starts.
type job struct {
	stamp      int64
	statements []statement
}

type action uint8

const (
	reads action = iota
	inserts
	updates
	deletes
)

// clause is SQL with its arguments.
type clause struct {
	text string
	args []any
}

// statement is a statement and what it must do.
type statement struct {
	clause
	action action
	table  *table
	// where finds the rows that it changes.
	where clause
	// rows is how many rows it reads or changes.
	rows int64
	// replaced is how many of those MySQL counts twice.
	replaced int64
	// row is the whole of the one row that it writes, if the application knows it.
	row []any
}

// captured returns how many changes a sink must get.
func (j *job) captured() (rows int64) {
	for _, s := range j.statements {
		if s.action != reads && s.table.synced {
			rows += s.rows
		}
	}
	return rows
}

// executor is a pool or a transaction.
type executor interface {
	Exec(string, ...any) (sql.Result, error)
	Query(string, ...any) (*sql.Rows, error)
}

// run sends the statement, and fails unless it reads or changes its rows.
func (s *statement) run(on executor) error {
	if s.action != reads {
		return s.confirm(on.Exec(s.text, s.args...))
	}
	found, err := scanOrders(on.Query(s.text, s.args...))
	if err == nil && int64(len(found)) != s.rows {
		return fmt.Errorf("%.60s: read %d rows, want %d", s.text, len(found), s.rows)
	}
	return err
}

func (s *statement) confirm(result sql.Result, err error) error {
	if err != nil {
		return err
	}
	affected, err := result.RowsAffected()
	if want := s.rows + s.replaced; err == nil && affected != want {
		return fmt.Errorf("%.60s: affected %d rows, want %d", s.text, affected, want)
	}
	return err
}

// verify looks, from another connection, for what the job committed.
func (l *lab) verify(ctx context.Context, j *job) error {
	for _, s := range j.statements {
		if s.action == reads {
			continue
		}
		query, want := "SELECT COUNT(*) FROM "+s.table.name+" WHERE "+s.where.text, int64(0)
		if s.action != deletes {
			query, want = fmt.Sprint(query, " AND stamp = ", j.stamp), s.rows
		}
		var found int64
		if err := l.db.QueryRowContext(ctx, query, s.where.args...).Scan(&found); err != nil {
			return err
		} else if found != want {
			return fmt.Errorf("%.60s: found %d rows afterwards, want %d", s.text, found, want)
		}
	}
	return nil
}

// order is a row as an application holds it. The default DSN reads a time as a string.
type order[Time string | time.Time] struct {
	ID         int64  `json:"id"`
	CustomerID int64  `json:"customer_id"`
	Status     string `json:"status"`
	Total      string `json:"total"`
	Note       string `json:"note"`
	Placed     Time   `json:"placed"`
	Stamp      int64  `json:"stamp"`
}

// orderOf converts a row of orderRow's types.
func orderOf(row []any) order[time.Time] {
	return order[time.Time]{
		ID: row[0].(int64), CustomerID: row[1].(int64), Status: row[2].(string), Total: row[3].(string), Note: row[4].(string),
		Placed: row[5].(time.Time), Stamp: row[6].(int64),
	}
}

func scanOrders(rows *sql.Rows, err error) ([]order[string], error) {
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	var found []order[string]
	for rows.Next() {
		var o order[string]
		if err := rows.Scan(&o.ID, &o.CustomerID, &o.Status, &o.Total, &o.Note, &o.Placed, &o.Stamp); err != nil {
			return nil, err
		}
		found = append(found, o)
	}
	return found, rows.Err()
}
