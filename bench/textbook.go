package main

import (
	"database/sql"
	"encoding/json"
	"fmt"
)

const undoLog = `CREATE TABLE IF NOT EXISTS undo_log (
	id BIGINT AUTO_INCREMENT PRIMARY KEY, images LONGBLOB NOT NULL, created DATETIME(6) NOT NULL)`

// textbook captures a one-statement job by hand: read before, write, read after
// by key, and keep both images in an undo-log row. It is spared what a real
// implementation adds: parsing, a sink call and clearing the log.
func textbook(db *sql.DB) (func(*job) error, error) {
	if _, err := db.Exec(undoLog); err != nil {
		return nil, err
	}
	return func(j *job) error {
		return transact(db, nil, func(tx *sql.Tx) error { return captureByHand(tx, &j.statements[0]) })
	}, nil
}

func captureByHand(tx *sql.Tx, s *statement) (err error) {
	read := func(where clause) ([]order[string], error) {
		found, err := scanOrders(tx.Query("SELECT * FROM "+s.table.name+" WHERE "+where.text+" FOR UPDATE", where.args...))
		if err == nil && int64(len(found)) != s.rows {
			return nil, fmt.Errorf("an image has %d rows, want %d", len(found), s.rows)
		}
		return found, err
	}
	var images struct{ Before, After []order[string] }
	if s.action != inserts {
		if images.Before, err = read(s.where); err != nil {
			return err
		}
	}
	result, err := tx.Exec(s.text, s.args...)
	if err := s.confirm(result, err); err != nil {
		return err
	}
	if s.action != deletes {
		var keys []any
		for _, o := range images.Before {
			keys = append(keys, o.ID)
		}
		if s.action == inserts {
			id, err := result.LastInsertId()
			if err != nil {
				return err
			}
			keys = append(keys, id)
		}
		if images.After, err = read(clause{"id IN (" + list("?", len(keys)) + ")", keys}); err != nil {
			return err
		}
	}
	encoded, err := json.Marshal(images)
	if err != nil {
		return err
	}
	_, err = tx.Exec("INSERT INTO undo_log (images, created) VALUES (?, NOW(6))", encoded)
	return err
}
