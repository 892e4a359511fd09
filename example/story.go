package main

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/lockstep-sql/lockstep/image"
	"github.com/lockstep-sql/lockstep/sync"
)

type story struct {
	settings
	db      *sql.DB
	mirror  sync.Scanner
	watcher *watcher
	out     io.Writer
}

func (s *story) tell(ctx context.Context) error {
	chapters := []func(context.Context) error{s.insert, s.update, s.delete, s.fail}
	if s.sink == "elasticsearch" {
		chapters = append(chapters, s.search)
	}
	for _, chapter := range chapters {
		if err := chapter(ctx); err != nil {
			return err
		}
	}
	return nil
}

func (s *story) insert(ctx context.Context) error {
	s.say("\n1. Seven orders are inserted.")
	if _, err := s.db.ExecContext(ctx, "DELETE FROM t_order_1"); err != nil { // an earlier run's
		return err
	}
	_, err := s.db.ExecContext(ctx, `INSERT INTO t_order_1 (order_id, price, user_id, status) VALUES
		(620244933034377216, 19.90, 1, 'SUCCESS'), (620244933034377217, 5.00, 1, 'SUCCESS'),
		(620244933034377218, 120.45, 2, 'SUCCESS'), (620244933034377219, 7.25, 3, 'SUCCESS'),
		(620244933034377220, 64.00, 4, 'SUCCESS'), (620244933034377221, 33.10, 5, 'SUCCESS'),
		(620244933034377222, 0.99, 6, 'SUCCESS')`)
	if err != nil {
		return err
	}
	s.say("   The plugin got %d inserts before the commit.", len(s.watcher.lastChanges()))
	return nil
}

func (s *story) update(ctx context.Context) error {
	if err := s.write(ctx, 2, `UPDATE t_order_1 SET status = "FAIL" WHERE user_id = 1`); err != nil {
		return err
	}
	return s.showBothSides(ctx)
}

func (s *story) delete(ctx context.Context) error {
	return s.write(ctx, 3, "DELETE FROM t_order_1 WHERE user_id = 6")
}

func (s *story) fail(ctx context.Context) error {
	s.watcher.failNext()
	err := s.write(ctx, 4, "UPDATE t_order_1 SET price = 0 WHERE user_id = 2")
	if !errors.Is(err, errOutage) {
		return errors.Join(errors.New("the plugin's failure did not stop the commit"), err)
	}
	s.say("   This time the plugin fails. Commit returns its error and the transaction is")
	s.say("   rolled back, so the price is unchanged on both sides.")
	return s.showBothSides(ctx)
}

// write runs a statement in a transaction and shows the images that the plugin got.
func (s *story) write(ctx context.Context, chapter int, statement string) error {
	s.say("\n%d. %s", chapter, statement)
	tx, err := s.db.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	defer tx.Rollback()
	if _, err := tx.ExecContext(ctx, statement); err != nil {
		return err
	}
	err = tx.Commit()
	for _, change := range s.watcher.lastChanges() {
		s.say("   before  %s\n   after   %s", format(change.Before), format(change.After))
	}
	return err
}

func (s *story) showBothSides(ctx context.Context) error {
	table, err := s.readTable(ctx)
	if err != nil {
		return err
	}
	var mirrored []string
	err = s.mirror.Scan(ctx, s.watcher.lastChanges()[0].Table, func(page []sync.Document) error {
		for _, document := range page {
			mirrored = append(mirrored, format(document.Row))
		}
		return nil
	})
	if err != nil {
		return err
	}
	if slices.Sort(mirrored); !slices.Equal(table, mirrored) {
		return fmt.Errorf("MySQL holds %q, and %s holds %q", table, s.sink, mirrored)
	}
	s.say("\n   %-41s| %s", "MySQL", s.sink)
	for i := range table {
		s.say("   %-41s| %s", table[i], mirrored[i])
	}
	return nil
}

func (s *story) readTable(ctx context.Context) (lines []string, err error) {
	rows, err := s.db.QueryContext(ctx, "SELECT order_id, price, user_id, status FROM t_order_1 ORDER BY order_id")
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	for rows.Next() {
		var id, price, user, status string
		if err := rows.Scan(&id, &price, &user, &status); err != nil {
			return nil, err
		}
		lines = append(lines, format(image.Row{id, price, user, status}))
	}
	return lines, rows.Err()
}

func format(row image.Row) string {
	if row == nil {
		return "(no row)"
	}
	return fmt.Sprintf("%v %6v user %v %v", row...)
}

func (s *story) say(format string, args ...any) { _, _ = fmt.Fprintf(s.out, format+"\n", args...) }
