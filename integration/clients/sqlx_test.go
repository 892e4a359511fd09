package clients

import (
	"testing"

	"github.com/jmoiron/sqlx"
)

func TestSQLX(t *testing.T) {
	type place struct {
		ID   int
		City string
	}
	eachProtocol(t, func(_ *testing.T, r *rig) {
		db, err := sqlx.Connect("lockstep", r.dsn)
		r.check(err)
		r.watch(db.DB)
		db.MustExec("CREATE TABLE place (id INT AUTO_INCREMENT PRIMARY KEY, city VARCHAR(20))")

		r.expect(errOf(db.NamedExec("INSERT INTO place (city) VALUES (:city)", []place{{City: "Oslo"}, {City: "L'Aquila"}, {City: "Łódź"}})),
			"+place[1 Oslo], +place[2 L'Aquila], +place[3 Łódź]")
		r.expectInAnyOrder(errOf(db.NamedExec("INSERT INTO place (id, city) VALUES (:id, :city) ON DUPLICATE KEY UPDATE city = VALUES(city)", []place{{4, "Rome"}, {1, "Bergen"}})),
			"+place[4 Rome]", "place[1] city:Oslo>Bergen")

		rename, err := db.PrepareNamed("UPDATE place SET city = :city WHERE id = :id")
		r.check(err)
		defer rename.Close()
		tx := db.MustBegin()
		tx.NamedStmt(rename).MustExec(place{4, "Roma"})
		query, args, err := sqlx.In("DELETE FROM place WHERE id IN (?)", []int{2, 3, 8})
		r.check(err)
		r.expect(errOf(tx.Exec(tx.Rebind(query), args...)))
		r.expect(tx.Commit(), "place[4] city:Rome>Roma, -place[2 L'Aquila], -place[3 Łódź]")

		r.expectRollback("place", func() error { return errOf(rename.Exec(place{1, "lost"})) })
		var places []place
		r.check(db.Select(&places, "SELECT * FROM place ORDER BY id"))
		r.equal(places, []place{{1, "Bergen"}, {4, "Roma"}})
	})
}
