package outbox

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/cenkalti/backoff/v7"

	"github.com/lockstep-sql/lockstep/sync"
)

// ErrRelayActive is returned by Drain while another relay has the outbox.
var ErrRelayActive = errors.New("another relay is active")

const (
	// standbyInterval is how often a relay in reserve tries to take over.
	standbyInterval = 500 * time.Millisecond
	// deleteInterval is how long a relay starts new Publish calls before it
	// deletes what has been acknowledged.
	deleteInterval = time.Second
	maxRetryDelay  = 5 * time.Second
)

// RelayConfig tunes a Relay. The zero value works.
type RelayConfig struct {
	// Schema holds the outbox table. It is the DSN's database by default.
	Schema string
	// Poll is the pause after finding the outbox empty: 50 ms by default.
	Poll time.Duration
	// Timeout bounds each call of Publish, and each query: 10 s by default.
	Timeout time.Duration
	// Logger is slog.Default() if nil.
	Logger *slog.Logger
}

// Relay moves messages from the outbox to a Publisher. Any number may run, in
// any processes: one is active, and another takes over when it stops.
type Relay struct {
	db        *sql.DB
	publisher Publisher
	config    RelayConfig

	active              atomic.Bool
	published, failures atomic.Uint64
}

// RelayStats is a snapshot of a relay's work.
type RelayStats struct {
	// Active tells whether this relay has the outbox now.
	Active bool
	// Published counts acknowledged messages, and Failures the errors that Run retried.
	Published, Failures uint64
}

// NewRelay returns a relay that keeps one of db's connections while it runs.
// The pool may be lockstep's or the plain driver's, and must reach the primary.
func NewRelay(db *sql.DB, publisher Publisher, config RelayConfig) (*Relay, error) {
	if db == nil || publisher == nil {
		return nil, errors.New("outbox: a relay needs a database and a publisher")
	}
	if config.Poll < 0 || config.Timeout < 0 {
		return nil, errors.New("outbox: the relay's poll and timeout must not be negative")
	}
	config.Poll = cmp.Or(config.Poll, 50*time.Millisecond)
	config.Timeout = cmp.Or(config.Timeout, 10*time.Second)
	config.Logger = cmp.Or(config.Logger, slog.Default())
	return &Relay{db: db, publisher: publisher, config: config}, nil
}

// Stats may be called at any time.
func (r *Relay) Stats() RelayStats {
	return RelayStats{Active: r.active.Load(), Published: r.published.Load(), Failures: r.failures.Load()}
}

// Run relays until ctx ends. After an error it gives up the outbox, since
// another relay may be better placed, logs the error and tries again.
func (r *Relay) Run(ctx context.Context) {
	retry := backoff.NewExponentialBackOff()
	retry.InitialInterval, retry.MaxInterval = 100*time.Millisecond, maxRetryDelay
	for ctx.Err() == nil {
		err := r.withSession(ctx, func(s *session) error { return r.serve(ctx, s, retry.Reset) })
		if ctx.Err() == nil {
			r.failures.Add(1)
			r.config.Logger.ErrorContext(ctx, "lockstep: the outbox relay failed and will try again", "error", err)
			_ = sleep(ctx, retry.NextBackOff()) // the loop's condition sees ctx
		}
	}
}

// Drain relays until the outbox is empty, and stops at the first error.
func (r *Relay) Drain(ctx context.Context) error {
	return r.withSession(ctx, func(s *session) error {
		if err := s.lock(ctx); err != nil {
			return err
		}
		r.active.Store(true)
		defer r.active.Store(false)
		for {
			if empty, err := r.step(ctx, s); empty || err != nil {
				return err
			}
		}
	})
}

func (r *Relay) withSession(ctx context.Context, work func(*session) error) error {
	// A live relay is never silent for longer than this.
	silence := r.config.Timeout + r.config.Poll + deleteInterval
	s, err := openSession(ctx, r.db, r.config.Schema, r.config.Timeout, silence)
	if err == nil {
		defer s.close()
		err = work(s)
	}
	if err != nil {
		return fmt.Errorf("outbox: %w", err)
	}
	return nil
}

// serve waits for its turn, and then relays until something fails.
func (r *Relay) serve(ctx context.Context, s *session, healthy func()) error {
	err := s.lock(ctx)
	for errors.Is(err, ErrRelayActive) {
		if err = sleep(ctx, standbyInterval); err == nil {
			err = s.lock(ctx)
		}
	}
	if err != nil {
		return err
	}
	r.config.Logger.InfoContext(ctx, "lockstep: this outbox relay is active")
	r.active.Store(true)
	defer r.active.Store(false)
	for {
		empty, err := r.step(ctx, s)
		if empty {
			err = sleep(ctx, r.config.Poll)
		}
		if err != nil {
			return err
		}
		healthy()
	}
}

// step publishes the oldest messages, and deletes those that were acknowledged.
func (r *Relay) step(ctx context.Context, s *session) (empty bool, err error) {
	ids, messages, err := s.oldest(ctx)
	if err != nil || len(messages) == 0 {
		return err == nil, err
	}
	done := 0
	for began := time.Now(); err == nil && done < len(messages) && time.Since(began) < deleteInterval; {
		run := distinctRows(messages[done:])
		if err = r.publish(ctx, run); err == nil {
			done += len(run)
		}
	}
	// A relay that is told to stop still deletes, to spare its successor the repeats.
	return false, errors.Join(err, s.delete(context.WithoutCancel(ctx), ids[:done]))
}

func (r *Relay) publish(ctx context.Context, messages []Message) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, r.config.Timeout)
	defer cancel()
	if err := sync.Guard(func() error { return r.publisher.Publish(ctx, messages) }); err != nil {
		return fmt.Errorf("publish: %w", err)
	}
	r.published.Add(uint64(len(messages)))
	return nil
}

func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
