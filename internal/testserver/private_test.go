package testserver

import "testing"

func TestPrivateServerKeepsOnlyCommittedRowsAcrossAKill(t *testing.T) {
	server := PrivateMySQL(t)
	server.Exec(t, "CREATE TABLE t (id INT PRIMARY KEY)", "INSERT INTO t VALUES (1)")
	tx, err := server.Plain.Begin()
	if err != nil {
		t.Fatal(err)
	}
	if _, err := tx.Exec("INSERT INTO t VALUES (2)"); err != nil {
		t.Fatal(err)
	}
	server.Kill()
	if tx.Commit() == nil {
		t.Fatal("a killed server committed")
	}
	server.Start(t)
	var ids string
	if err := server.Plain.QueryRow("SELECT GROUP_CONCAT(id) FROM t").Scan(&ids); err != nil || ids != "1" {
		t.Fatalf("ids = %q, %v; want 1", ids, err)
	}
}
