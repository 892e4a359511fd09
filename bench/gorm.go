package main

import (
	"database/sql"
	"fmt"
	"time"

	gormmysql "gorm.io/driver/mysql"
	"gorm.io/gorm"
	"gorm.io/gorm/logger"
)

// TableName is for GORM.
func (order[Time]) TableName() string { return orders.name }

// withGORM has GORM write the job's row, in the transaction that it opens by default.
func withGORM(write func(*gorm.DB, *order[time.Time]) *gorm.DB) style {
	return func(db *sql.DB) (func(*job) error, error) {
		orm, err := gorm.Open(gormmysql.New(gormmysql.Config{Conn: db}), &gorm.Config{Logger: logger.Discard})
		return func(j *job) error {
			result := write(orm, new(orderOf(j.statements[0].row)))
			if result.Error == nil && result.RowsAffected != 1 {
				return fmt.Errorf("GORM affected %d rows, want 1", result.RowsAffected)
			}
			return result.Error
		}, err
	}
}

func gormSave(orm *gorm.DB, o *order[time.Time]) *gorm.DB { return orm.Save(o) }

func gormCreate(orm *gorm.DB, o *order[time.Time]) *gorm.DB { return orm.Create(o) }
