package jetstream_test

import (
	"bufio"
	"context"
	"database/sql"
	"encoding/json"
	"fmt"
	"net/url"
	"os"
	"strings"
	stdsync "sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	natsjs "github.com/nats-io/nats.go/jetstream"

	_ "github.com/lockstep-sql/lockstep/driver"
	"github.com/lockstep-sql/lockstep/internal/testserver"
	. "github.com/lockstep-sql/lockstep/plugins/internal/plugintest"
	"github.com/lockstep-sql/lockstep/plugins/outbox"
	"github.com/lockstep-sql/lockstep/plugins/outbox/jetstream"
)

// server is a connection, and a fresh name for a stream and its subjects.
type server struct {
	conn *nats.Conn
	js   natsjs.JetStream
	name string
}

func connect(t testing.TB, name string) server {
	conn := Must(nats.Connect(testserver.Env(t, "LOCKSTEP_TEST_NATS")))
	s := server{conn, Must(natsjs.New(conn)), name}
	t.Cleanup(func() {
		_ = s.js.DeleteStream(context.Background(), name)
		conn.Close()
	})
	return s
}

func (s server) publisher() *jetstream.Publisher {
	return Must(jetstream.New(s.conn, jetstream.Config{Prefix: s.name, Stream: s.name}))
}

func (s server) stored(t testing.TB) (messages []*natsjs.RawStreamMsg) {
	stream := Must(s.js.Stream(t.Context(), s.name))
	for sequence := range stream.CachedInfo().State.LastSeq {
		messages = append(messages, Must(stream.GetMsg(t.Context(), sequence+1)))
	}
	return messages
}

func fill(t testing.TB, rows int) (*testserver.Database, *sql.DB) {
	d := testserver.MySQL(t)
	d.Exec(t, "CREATE TABLE item (id INT AUTO_INCREMENT PRIMARY KEY, n INT, note VARCHAR(200))",
		"INSERT INTO item (n, note) VALUES (0, '')"+strings.Repeat(", (0, '')", rows-1), "UPDATE item SET note = REPEAT('x', 100)")
	return d, OpenDB(t, d.DSN("plugin=outbox", "tables=item"))
}

// TestDoomedRelay is the child of the next test. It stops for good in its second
// call of Publish, when the broker has half of the messages.
func TestDoomedRelay(t *testing.T) {
	dsn, name, isChild := strings.Cut(os.Getenv("DOOMED_RELAY"), " ")
	if !isChild {
		t.Skip("another test runs this one")
	}
	publisher, calls := connect(t, name).publisher(), 0
	Must(outbox.NewRelay(Must(sql.Open("mysql", dsn)), outbox.PublisherFunc(func(ctx context.Context, messages []outbox.Message) error {
		if calls++; calls < 2 {
			return publisher.Publish(ctx, messages)
		}
		Check(publisher.Publish(ctx, messages[:len(messages)/2]))
		fmt.Println("halfway")
		time.Sleep(time.Hour)
		return nil
	}), outbox.RelayConfig{})).Run(t.Context())
}

func TestRelayKilledMidBatch(t *testing.T) {
	const rows, rounds = 100, 4
	s := connect(t, testserver.Name())
	d, db := fill(t, rows)
	for range rounds {
		Must(db.Exec("UPDATE item SET n = n + 1"))
	}
	child := Child(t, "TestDoomedRelay", "DOOMED_RELAY="+d.DSN()+" "+s.name)
	output := bufio.NewReader(Must(child.StdoutPipe()))
	Check(child.Start())
	Equal(t, "the child's output", Must(output.ReadString('\n')), "halfway\n")
	Equal(t, "messages before the kill", len(s.stored(t)), rows*3/2)

	successor := Must(outbox.NewRelay(db, s.publisher(), outbox.RelayConfig{}))
	ctx, stop := context.WithCancel(t.Context())
	var running stdsync.WaitGroup
	running.Go(func() { successor.Run(ctx) })
	Check(child.Process.Kill())
	_ = child.Wait()
	Eventually(t, "the outbox is empty", func() bool { return Count(d.Plain, "_lockstep_outbox") == 0 })
	stop()
	running.Wait()

	last := map[string]int{}
	messages := s.stored(t)
	Equal(t, "messages", len(messages), rows*rounds)
	for _, m := range messages {
		var event struct{ After struct{ N int } }
		Check(json.Unmarshal(m.Data, &event))
		key := m.Header.Get(jetstream.KeyHeader)
		last[key]++
		Equal(t, "the next value of row "+key, event.After.N, last[key])
		Equal(t, "the subject", m.Subject, s.name+"."+d.Name+".item")
	}
}

func TestNamesAndKeysStayText(t *testing.T) {
	s := connect(t, testserver.Name())
	m := outbox.Message{ID: "1", Schema: "a.b *", Target: ">é%2E", Key: " k\r\nNats-Msg-Id: 2 ", Payload: make([]byte, outbox.DefaultMaxMessageBytes)}
	Check(s.publisher().Publish(t.Context(), []outbox.Message{m}))
	stored := s.stored(t)[0]
	Equal(t, "the subject", stored.Subject, s.name+".a%2Eb%20%2A.%3E%C3%A9%252E")
	Equal(t, "the key", Must(url.PathUnescape(stored.Header.Get(jetstream.KeyHeader))), m.Key)
	if _, err := jetstream.New(s.conn, jetstream.Config{Prefix: "a.*"}); err == nil {
		t.Error("a wildcard was taken as a prefix")
	}
}

func TestNothingIsDeletedThatNoStreamTook(t *testing.T) {
	s := connect(t, testserver.Name())
	d, db := fill(t, 3)
	Must(db.Exec("UPDATE item SET n = 1"))
	relay := Must(outbox.NewRelay(db, Must(jetstream.New(s.conn, jetstream.Config{Prefix: s.name})), outbox.RelayConfig{}))
	fails := func(want string) {
		t.Helper()
		if err := relay.Drain(t.Context()); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
		Equal(t, "rows left", Count(d.Plain, "_lockstep_outbox"), 3)
	}
	fails("no stream takes this subject; create one on " + s.name + ".>")
	config := natsjs.StreamConfig{Name: s.name, Subjects: []string{s.name + ".>"}, MaxMsgs: 2, Discard: natsjs.DiscardNew}
	Must(s.js.CreateStream(t.Context(), config))
	fails("maximum messages exceeded")
	config.MaxMsgs = -1
	Must(s.js.UpdateStream(t.Context(), config))
	Check(relay.Drain(t.Context()))
	Equal(t, "messages", len(s.stored(t)), 3)
}

// BenchmarkFillAndDrain has 16 writers fill the outbox, one row to a
// transaction, and then one relay drain it.
func BenchmarkFillAndDrain(b *testing.B) {
	const writers = 16
	for _, rows := range []int{1, 16, 10_000} {
		b.Run(fmt.Sprint("rows=", rows), func(b *testing.B) {
			_, db := fill(b, rows)
			relay := Must(outbox.NewRelay(db, connect(b, testserver.Name()).publisher(), outbox.RelayConfig{}))
			Must(db.Exec("UPDATE item SET n = n + 1 WHERE id = 1"))
			Check(relay.Drain(b.Context()))
			b.ResetTimer()
			var next atomic.Int64
			var writing stdsync.WaitGroup
			for range writers {
				writing.Go(func() {
					for i := int(next.Add(1)); i <= b.N; i = int(next.Add(1)) {
						Must(db.Exec("UPDATE item SET n = n + 1 WHERE id = ?", 1+i%rows))
					}
				})
			}
			writing.Wait()
			filled := b.Elapsed()
			Check(relay.Drain(b.Context()))
			Equal(b, "messages", relay.Stats().Published, uint64(b.N)+1)
			b.ReportMetric(float64(b.N)/filled.Seconds(), "filled/s")
			b.ReportMetric(float64(b.N)/(b.Elapsed()-filled).Seconds(), "drained/s")
		})
	}
}
