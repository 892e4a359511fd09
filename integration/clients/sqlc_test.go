package clients

import (
	"errors"
	"io"
	"strings"
	"testing"

	"github.com/go-sql-driver/mysql"

	"github.com/lockstep-sql/lockstep/driver"
)

// TestSQLC sends statements in the shapes that sqlc generates.
func TestSQLC(t *testing.T) {
	const (
		create = "-- name: CreatePet :execlastid\nINSERT INTO pets (\n  name\n) VALUES (\n  ?\n)\n"
		rename = "-- name: RenamePet :execrows\nUPDATE pets SET name = COALESCE(?, name)\nWHERE id = ?\n"
		remove = "-- name: DeletePets :exec\nDELETE FROM pets WHERE id IN (/*SLICE:ids*/?)\n"
	)
	eachProtocol(t, func(t *testing.T, r *rig) {
		r.Exec(t, "CREATE TABLE pets (id BIGINT AUTO_INCREMENT PRIMARY KEY, name TEXT)")
		db := r.open()

		result, err := db.Exec(create, "rex")
		r.expect(err, "+pets[1 rex]")
		id, _ := result.LastInsertId()
		r.equal(id, 1)

		prepared, err := db.Prepare(rename) // emit_prepared_queries
		r.check(err)
		defer prepared.Close()
		r.expect(errOf(prepared.Exec(nil, id)))
		tx, err := db.Begin()
		r.check(err)
		r.expect(errOf(tx.Stmt(prepared).Exec("tom", id)))
		r.expect(tx.Commit(), "pets[1] name:rex>tom")

		r.expect(errOf(db.Exec(strings.Replace(remove, "/*SLICE:ids*/?", "NULL", 1))))
		r.expect(errOf(db.Exec(strings.Replace(remove, "/*SLICE:ids*/?", "?,?", 1), 1, 2)), "-pets[1 tom]")

		mysql.RegisterReaderHandler(r.Name, func() io.Reader { return strings.NewReader("copied\n") })
		defer mysql.DeregisterReaderHandler(r.Name)
		_, err = db.Exec("LOAD DATA LOCAL INFILE 'Reader::" + r.Name + "' INTO TABLE `pets` CHARACTER SET utf8mb4 (name)") // :copyfrom
		r.equal(errors.Is(err, driver.ErrUnsupported), true)
		var count int
		r.expect(db.QueryRow("-- name: CountPets :one\nSELECT COUNT(*) FROM pets\n").Scan(&count))
		r.equal(count, 0)
	})
}
