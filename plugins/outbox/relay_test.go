package outbox_test

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	stdsync "sync"
	"testing"
	"time"

	"github.com/lockstep-sql/lockstep/driver"
	. "github.com/lockstep-sql/lockstep/plugins/internal/plugintest"
	"github.com/lockstep-sql/lockstep/plugins/outbox"
	"github.com/lockstep-sql/lockstep/sync"
)

func start(t testing.TB, db *sql.DB, publisher outbox.Publisher, config outbox.RelayConfig) (_ *outbox.Relay, stop func()) {
	relay := Must(outbox.NewRelay(db, publisher, config))
	ctx, cancel := context.WithCancel(t.Context())
	var running stdsync.WaitGroup
	running.Go(func() { relay.Run(ctx) })
	stop = func() { cancel(); running.Wait() }
	t.Cleanup(stop)
	return relay, stop
}

func TestLowerIDThatCommitsLaterIsNeitherSkippedNorSentEarly(t *testing.T) {
	d, db := setUp(t)
	// A mirror runs between the outbox's insert and COMMIT.
	arrived, verdict := make(chan struct{}), make(chan error)
	mirror := sync.Func(func(_ context.Context, b *sync.Batch) error {
		if b.Cause != sync.Commit {
			return nil
		}
		arrived <- struct{}{}
		return <-verdict
	})
	slow := sql.OpenDB(Must(driver.NewConnector(d.Config(), sync.FanOut(Must(outbox.New(outbox.Config{})), mirror),
		driver.Config{Tables: map[string]driver.Rule{"item": {}}, Timeout: time.Minute})))
	defer slow.Close()
	dirty := Must(sql.Open("mysql", d.DSN()))
	defer dirty.Close()

	for i, c := range []struct {
		verdict error
		late    string
	}{{nil, "c10"}, {errors.New("refused"), ""}} {
		done := make(chan error)
		go func() { _, err := slow.Exec("INSERT INTO item (id) VALUES (?)", 10+i); done <- err }()
		<-arrived
		Must(db.Exec("INSERT INTO item (id) VALUES (?)", i+1))
		Must(dirty.Exec("SET SESSION TRANSACTION ISOLATION LEVEL READ UNCOMMITTED"))
		Equal(t, "the early messages", summary(drain(t, dirty)), fmt.Sprint("c", i+1))
		verdict <- c.verdict
		Equal(t, "the commit's error", errors.Is(<-done, c.verdict), true)
		Equal(t, "the late messages", summary(drain(t, dirty)), c.late)
	}
}

func TestRowsStayInOrderThroughAFailingBroker(t *testing.T) {
	const writers, updates, rows, backlog = 8, 25, 5, 3
	d, db := setUp(t)
	d.Exec(t, "INSERT INTO item (id) VALUES (1), (2), (3), (4), (5)")
	var b broker
	var calls int
	flaky := outbox.PublisherFunc(func(ctx context.Context, messages []outbox.Message) error {
		b.mu.Lock()
		calls++
		call := calls
		b.mu.Unlock()
		switch {
		case call == 1:
			panic("the client has a fault")
		case call%10 == 2:
			return errors.Join(b.Publish(ctx, messages[1:]), errors.New("the first was not stored"))
		}
		return b.Publish(ctx, messages)
	})
	for range backlog {
		Must(db.Exec("UPDATE item SET n = n + 1 WHERE id = 1"))
	}
	start(t, db, flaky, quiet)
	start(t, d.Plain, flaky, quiet)
	var writing stdsync.WaitGroup
	for range writers {
		writing.Go(func() {
			for range updates {
				Must(db.Exec("UPDATE item SET n = n + 1 WHERE id = ?", 1+rand.IntN(rows)))
			}
		})
	}
	writing.Wait()
	Eventually(t, "the outbox is empty", func() bool { return Count(d.Plain, "_lockstep_outbox") == 0 })
	payloads, last := map[string]string{}, map[string]int{}
	for _, m := range b.received() {
		if first, repeat := payloads[m.ID]; repeat {
			Equal(t, "a repeat's payload", string(m.Payload), first)
			continue
		}
		payloads[m.ID] = string(m.Payload)
		last[m.Key]++
		Equal(t, "the next value of row "+m.Key, decode(m).After.N, last[m.Key])
	}
	Equal(t, "distinct messages", len(payloads), backlog+writers*updates)
}

func TestOneRelayIsActiveAndAnotherTakesOver(t *testing.T) {
	d, db := setUp(t)
	var first, second broker
	active, stop := start(t, db, &first, quiet)
	Eventually(t, "the first is active", func() bool { return active.Stats().Active })
	standby, _ := start(t, d.Plain, &second, quiet)
	Equal(t, "Drain is refused", errors.Is(standby.Drain(t.Context()), outbox.ErrRelayActive), true)
	Must(db.Exec("INSERT INTO item (id) VALUES (1)"))
	Eventually(t, "the first has published", func() bool { return active.Stats().Published == 1 })
	stop()
	Must(db.Exec("INSERT INTO item (id) VALUES (2)"))
	Eventually(t, "the second has published", func() bool { return standby.Stats().Published > 0 })
	Equal(t, "the messages", summary(first.received())+"|"+summary(second.received()), "c1|c2")
}

func TestFrozenRelayIsUnseated(t *testing.T) {
	d, db := setUp(t)
	Must(db.Exec("INSERT INTO item (id) VALUES (1)"))
	frozen := make(chan struct{}, 1)
	config := quiet
	config.Timeout = 500 * time.Millisecond
	start(t, d.Plain, outbox.PublisherFunc(func(context.Context, []outbox.Message) error {
		frozen <- struct{}{}
		<-t.Context().Done()
		return nil
	}), config)
	<-frozen
	var b broker
	start(t, d.Plain, &b, quiet)
	Eventually(t, "the second has published", func() bool { return summary(b.received()) == "c1" })
}

func TestLaterFormatIsLeftAlone(t *testing.T) {
	d, db := setUp(t)
	Must(db.Exec("INSERT INTO item (id) VALUES (1)"))
	d.Exec(t, "UPDATE _lockstep_outbox SET format = 2")
	if err := Must(outbox.NewRelay(db, new(broker), quiet)).Drain(t.Context()); err == nil || !strings.Contains(err.Error(), "has format 2") {
		t.Errorf("got %v", err)
	}
	Equal(t, "rows left", Count(d.Plain, "_lockstep_outbox"), 1)
}
