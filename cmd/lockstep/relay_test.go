package main

import (
	"context"
	"database/sql"
	"fmt"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/lockstep-sql/lockstep/internal/testserver"
	"github.com/lockstep-sql/lockstep/plugins/audit"
)

// trailed returns the DSN of a database whose outbox and audit trail hold three changes to one row.
func trailed(t *testing.T) (*testserver.Database, string) {
	d := testserver.MySQL(t)
	d.Exec(t, "CREATE TABLE line (cart INT, sku VARCHAR(9), note TEXT, PRIMARY KEY (cart, sku))")
	dsn := d.DSN("plugin=audit,outbox", "tables=line")
	db, err := sql.Open("lockstep", dsn)
	if err != nil {
		t.Fatal(err)
	}
	defer db.Close()
	ctx := audit.WithRequestID(audit.WithActor(t.Context(), "web"), "r1")
	for _, statement := range []string{
		`INSERT INTO line VALUES (1, 'a:b', REPEAT('é', 201))`, `UPDATE line SET note = CONCAT('x\n', CHAR(27))`, "DELETE FROM line",
	} {
		if _, err := db.ExecContext(ctx, statement); err != nil {
			t.Fatal(err)
		}
		ctx = t.Context()
	}
	return d, dsn + "&config=/no/such.yaml&bolt.path=/no/such.db" // the commands need neither
}

func transcript(ctx context.Context, args ...string) string {
	var stdout, stderr strings.Builder
	code := run(ctx, args, &stdout, &stderr)
	return fmt.Sprintf("%s%sexit %d", &stderr, &stdout, code)
}

func TestHistoryCommand(t *testing.T) {
	d, dsn := trailed(t)
	times := regexp.MustCompile(`\d{4}-\d\d-\d\d \d\d:\d\d:\d\d\.\d{6} UTC`)
	want := `TIME  insert by "web" in request "r1"
  + cart: 1
  + sku: "a:b"
  + note: LONG
TIME  update
  ~ note: LONG -> "x\n\x1b"
TIME  delete
  - cart: 1
  - sku: "a:b"
  - note: "x\n\x1b"
exit 0`
	cut, whole := `"`+strings.Repeat("é", shownRunes)+`"... (201 characters)`, `"`+strings.Repeat("é", 201)+`"`
	for _, c := range [][2]string{
		{"line 1 a:b", strings.ReplaceAll(want, "LONG", cut)},
		{"--full " + d.Name + ".line 1 a:b", strings.ReplaceAll(want, "LONG", whole)},
		{"--json line 1 a:b", `"operation":"delete","fields":[{"column":"cart","old":1},`},
		{"line 1 A:B", "no history for this key of line"},
		{"line", "exit 2"},
	} {
		got := transcript(t.Context(), append([]string{"history", "--dsn", dsn}, strings.Fields(c[0])...)...)
		if !strings.Contains(times.ReplaceAllString(got, "TIME"), c[1]) {
			t.Errorf("history %s printed\n%s\nwant\n%s", c[0], got, c[1])
		}
	}
}

func TestRelayCommand(t *testing.T) {
	server, name := testserver.Env(t, "LOCKSTEP_TEST_NATS"), testserver.Name()
	conn, err := nats.Connect(server)
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	js, _ := conn.JetStream()
	defer func() { _ = js.DeleteStream(name) }()
	t.Setenv("NATS_URL", "")

	_, dsn := trailed(t)
	for _, c := range [][2]string{
		{"", "no NATS server"},
		{"--nats nats://app:hunter2@127.0.0.1:port", "the NATS URL is not like"},
		{"--nats " + server, "no stream takes this subject"},
		{"--nats " + server + " --stream " + name, "messages published: 3\nexit 0"},
		{"--nats " + server + " --json", "{\"published\":0}\nexit 0"},
	} {
		got := transcript(t.Context(), append([]string{"relay", "--once", "--dsn", dsn, "--prefix", name}, strings.Fields(c[0])...)...)
		if !strings.Contains(got, c[1]) || strings.Contains(got, "hunter2") {
			t.Errorf("relay %s printed\n%s\nwant\n%s", c[0], got, c[1])
		}
	}

	d, dsn := trailed(t)
	ctx, interrupt := context.WithTimeout(t.Context(), time.Minute)
	go func() {
		defer interrupt()
		for left := 1; left > 0 && d.Plain.QueryRowContext(ctx, "SELECT COUNT(*) FROM _lockstep_outbox").Scan(&left) == nil; {
			time.Sleep(10 * time.Millisecond)
		}
	}()
	if got := transcript(ctx, "relay", "--dsn", dsn, "--prefix", name, "--nats", server); !strings.HasSuffix(got, "messages published: 3\nexit 0") {
		t.Errorf("an interrupted relay printed\n%s", got)
	}
	if info, err := js.StreamInfo(name); err != nil || info.State.Msgs != 6 {
		t.Errorf("the stream is %+v, %v; want 6 messages", info, err)
	}
}
