package outbox_test

import (
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"regexp"
	"slices"
	"strings"
	stdsync "sync"
	"testing"
	"time"

	"github.com/lockstep-sql/lockstep/driver"
	"github.com/lockstep-sql/lockstep/internal/testserver"
	. "github.com/lockstep-sql/lockstep/plugins/internal/plugintest"
	"github.com/lockstep-sql/lockstep/plugins/outbox"
	"github.com/lockstep-sql/lockstep/sync"
)

func TestMain(m *testing.M) { Main(m) }

var quiet = outbox.RelayConfig{Poll: time.Millisecond, Logger: slog.New(slog.DiscardHandler)}

func setUp(t testing.TB, params ...string) (*testserver.Database, *sql.DB) {
	d := testserver.MySQL(t)
	d.Exec(t, "CREATE TABLE item (id INT AUTO_INCREMENT PRIMARY KEY, n INT NOT NULL DEFAULT 0, note LONGTEXT)")
	return d, OpenDB(t, d.DSN(append(params, "plugin=outbox", "tables=*")...))
}

// broker keeps what it is sent.
type broker struct {
	mu       stdsync.Mutex
	messages []outbox.Message
}

func (b *broker) Publish(_ context.Context, messages []outbox.Message) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.messages = append(b.messages, messages...)
	return nil
}

func (b *broker) received() []outbox.Message {
	b.mu.Lock()
	defer b.mu.Unlock()
	return slices.Clone(b.messages)
}

func drain(t testing.TB, db *sql.DB) []outbox.Message {
	var b broker
	Check(Must(outbox.NewRelay(db, &b, quiet)).Drain(t.Context()))
	return b.received()
}

type event struct {
	Op    string
	After struct {
		N    int
		Note string
	}
}

func decode(m outbox.Message) (e event) {
	Check(json.Unmarshal(m.Payload, &e))
	return e
}

// summary gives each message's operation and key.
func summary(messages []outbox.Message) string {
	var parts []string
	for _, m := range messages {
		parts = append(parts, decode(m).Op+m.Key)
	}
	return strings.Join(parts, " ")
}

func TestPayloadIsTheSameInEverySession(t *testing.T) {
	varying := regexp.MustCompile(`"ts_ms":1\d{12}|"id":"\w{26}"`)
	for name, params := range Sessions {
		t.Run(name, func(t *testing.T) {
			d, db := setUp(t, params...)
			d.Exec(t, "CREATE TABLE v (id VARCHAR(9) PRIMARY KEY, n INT, price DECIMAL(30,2), raw BLOB, doc JSON, at TIMESTAMP NULL, size INT)",
				`INSERT INTO v VALUES ('é😀''\\', 1, 12345678901234567890.10, X'00FF', '{"a": "é"}', FROM_UNIXTIME(86400), NULL)`)
			Must(db.Exec("UPDATE v SET n = 2"))
			messages := drain(t, db)
			row := `{"id":"é😀'\\","n":%d,"price":"12345678901234567890.10","raw":"AP8=","doc":"{\"a\": \"é\"}","at":"1970-01-02T00:00:00Z","size":null}`
			want := fmt.Sprintf(`{"before":`+row+`,"after":`+row+`,"source":{"version":"1","connector":"mysql","name":"lockstep",…,`+
				`"snapshot":"false","db":%q,"table":"v"},"op":"u",…,"transaction":{…,"total_order":1}}`, 1, 2, d.Name)
			Equal(t, "the payload", varying.ReplaceAllString(string(messages[0].Payload), "…"), want)
			Equal(t, "the row", messages[0].Schema+" "+messages[0].Target+" "+messages[0].Key, d.Name+` v é😀'\`)
		})
	}
}

func TestSchemaNameOutsideASCII(t *testing.T) {
	d := testserver.MySQL(t)
	config := d.Config()
	config.DBName += "_é語"
	d.Exec(t, "CREATE DATABASE "+config.DBName, "CREATE TABLE item (id INT PRIMARY KEY)")
	t.Cleanup(func() { d.Exec(t, "DROP DATABASE "+config.DBName) })
	rules := driver.Config{Tables: map[string]driver.Rule{d.Name + ".item": {}}}
	db := sql.OpenDB(Must(driver.NewConnector(config, Must(outbox.New(outbox.Config{})), rules)))
	defer db.Close()
	conn := Must(db.Conn(t.Context()))
	defer conn.Close()
	Must(conn.ExecContext(t.Context(), "SET NAMES latin1"))
	Must(conn.ExecContext(t.Context(), "INSERT INTO "+d.Name+".item VALUES (1)"))
	var charset string
	Check(conn.QueryRowContext(t.Context(), "SELECT @@character_set_client").Scan(&charset))
	Equal(t, "the session's character set", charset, "latin1")
	Equal(t, "the messages", summary(drain(t, db)), "c1")
}

func TestMessagesFollowTheTransaction(t *testing.T) {
	d, db := setUp(t)
	d.Exec(t, "ALTER TABLE item AUTO_INCREMENT = 70")
	db.SetMaxOpenConns(1)
	tx := Must(db.Begin())
	Equal(t, "the first count", Must(Must(tx.Exec("UPDATE item SET n = 1")).RowsAffected()), 0)
	for _, statement := range []string{
		"SELECT * FROM item", // a snapshot that may be older than the outbox table
		"INSERT INTO item (n) VALUES (1)", "SAVEPOINT s", "DELETE FROM item", "ROLLBACK TO s",
		"UPDATE item SET n = 2", "UPDATE item SET id = 5",
	} {
		Must(tx.Exec(statement))
	}
	Check(tx.Commit())
	var last int
	Check(db.QueryRow("SELECT LAST_INSERT_ID()").Scan(&last))
	Equal(t, "LAST_INSERT_ID()", last, 70)
	Equal(t, "LastInsertId", Must(Must(db.Exec("INSERT INTO item (n) VALUES (1)")).LastInsertId()), 71)

	tx = Must(db.Begin())
	Must(tx.Exec("DELETE FROM item"))
	Check(tx.Rollback())
	Equal(t, "the messages", summary(drain(t, d.Plain)), "c70 u70 d70 c5 c71")
	Equal(t, "rows left", Count(d.Plain, "_lockstep_outbox"), 0)
}

func TestTransactionLargerThanAPacket(t *testing.T) {
	server := testserver.PrivateMySQL(t, "--max-allowed-packet=65536")
	for name, d := range map[string]*testserver.Database{"server": server.Database, "client": testserver.MySQL(t)} {
		t.Run(name, func(t *testing.T) {
			d.Exec(t, "CREATE TABLE item (id INT PRIMARY KEY, note LONGTEXT)")
			params := []string{"plugin=outbox", "tables=*"}
			if name == "client" {
				params = append(params, "maxAllowedPacket=65536")
			}
			db := OpenDB(t, d.DSN(params...))
			tx := Must(db.Begin())
			for id := range 100 {
				Must(tx.Exec("INSERT INTO item VALUES (?, REPEAT('é', ?))", id, 50*id))
			}
			Check(tx.Commit())
			messages := drain(t, db)
			Equal(t, "messages", len(messages), 100)
			for id, m := range messages {
				Equal(t, "a note", decode(m).After.Note, strings.Repeat("é", 50*id))
			}
			_, err := db.Exec("UPDATE item SET note = REPEAT('x', 60000) WHERE id = 1")
			if !errors.Is(err, outbox.ErrMessageTooLarge) || !strings.Contains(err.Error(), "max_allowed_packet") {
				t.Errorf("a message past the packet gave %v", err)
			}
		})
	}
}

func TestMessageThatTheBrokerWouldRejectIsRefused(t *testing.T) {
	d, db := setUp(t)
	_, err := db.Exec("INSERT INTO item (note) VALUES ('small'), (REPEAT('x', 1000000))")
	if !errors.Is(err, outbox.ErrMessageTooLarge) || !errors.Is(err, driver.ErrRefused) || strings.Contains(err.Error(), "xxx") {
		t.Errorf("got %.300v", err)
	}
	Equal(t, "rows", Count(d.Plain, "item")+Count(d.Plain, "_lockstep_outbox"), 0)

	raised := OpenDB(t, d.DSN("plugin=outbox", "tables=*", "outbox.max_message_bytes=3000000"))
	for range 10 { // more than a relay reads at once
		Must(raised.Exec("INSERT INTO item (note) VALUES (REPEAT('x', 2000000))"))
	}
	Equal(t, "large messages", len(drain(t, db)), 10)
}

func TestUnsafeSetUpsAreRefused(t *testing.T) {
	d, db := setUp(t)
	hidden := sync.Func(Must(outbox.New(outbox.Config{})).Sync)
	wrapped := sql.OpenDB(Must(driver.NewConnector(d.Config(), hidden, driver.Config{Tables: map[string]driver.Rule{"item": {}}})))
	defer wrapped.Close()
	d.Exec(t, "CREATE TABLE _lockstep_outbox (id INT) ENGINE=MyISAM")
	for want, db := range map[string]*sql.DB{"unwrapped": wrapped, "must be an InnoDB table": db} {
		if _, err := db.Exec("INSERT INTO item (n) VALUES (1)"); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
	Equal(t, "rows", Count(d.Plain, "item"), 0)
}
