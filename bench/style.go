package main

import (
	"context"
	"database/sql"
)

// style is a way for an application to send jobs to a pool.
type style func(*sql.DB) (send func(*job) error, err error)

func transact(db *sql.DB, options *sql.TxOptions, work func(*sql.Tx) error) error {
	tx, err := db.BeginTx(context.Background(), options)
	if err != nil {
		return err
	}
	defer tx.Rollback()
	if err := work(tx); err != nil {
		return err
	}
	return tx.Commit()
}

func (j *job) run(on executor) error {
	for i := range j.statements {
		if err := j.statements[i].run(on); err != nil {
			return err
		}
	}
	return nil
}

var (
	inTransaction = isolated(nil)
	readCommitted = isolated(&sql.TxOptions{Isolation: sql.LevelReadCommitted})
)

func isolated(options *sql.TxOptions) style {
	return func(db *sql.DB) (func(*job) error, error) {
		return func(j *job) error { return transact(db, options, func(tx *sql.Tx) error { return j.run(tx) }) }, nil
	}
}

func autocommit(db *sql.DB) (func(*job) error, error) {
	return func(j *job) error { return j.run(db) }, nil
}

// preparedOnce suits one client whose jobs are all the same statement.
func preparedOnce(db *sql.DB) (func(*job) error, error) {
	var prepared *sql.Stmt // closed with the pool
	return func(j *job) (err error) {
		s := &j.statements[0]
		if prepared == nil {
			if prepared, err = db.Prepare(s.text); err != nil {
				return err
			}
		}
		return transact(db, nil, func(tx *sql.Tx) error { return s.confirm(tx.Stmt(prepared).Exec(s.args...)) })
	}, nil
}
