// Package commit takes a captured transaction through its commit, and brings
// the sink back to what MySQL holds after any failure.
//
//	TxPlugins → intent → Sync → COMMIT → AfterCommit → intent cleared
//
// A failed Sync is undone while the row locks are still held. Whenever the
// sink's state is not certain, the intent outlives the transaction, and any
// process with the same sink repairs its keys from MySQL.
package commit

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"log/slog"
	stdsync "sync"
	"sync/atomic"
	"time"

	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/trace"

	"github.com/lockstep-sql/lockstep/internal/catalog"
	"github.com/lockstep-sql/lockstep/internal/journal"
	"github.com/lockstep-sql/lockstep/sync"
)

// DefaultTimeout bounds a plugin call unless Options says otherwise.
const DefaultTimeout = 10 * time.Second

// changesPerTimeout is how many changes earn a batch one more time-out.
const changesPerTimeout = 10_000

// Options configures a Coordinator. DB, Catalog and Plugin are required.
type Options struct {
	// DB is the side pool, from catalog.SidePool.
	DB      *sql.DB
	Catalog *catalog.Catalog
	Plugin  sync.Plugin
	// Sink overrides Identity(Plugin).
	Sink string
	// Timeout bounds each plugin call. A large batch gets it once more for
	// every 10,000 changes.
	Timeout time.Duration
	// Logger is slog.Default() if nil.
	Logger *slog.Logger
	// TracerProvider is, if nil, that of the span in the commit's context.
	TracerProvider trace.TracerProvider
	// MeterProvider is the global one if nil.
	MeterProvider metric.MeterProvider
}

// pace holds the waits of repair, which tests shorten.
type pace struct {
	// poll is the time between two looks at the journal.
	poll time.Duration
	// grace is how long an intent is left to its writer, or to a repairer.
	grace time.Duration
	// tidy is the least time between two deletes of settled intents. It is far below grace.
	tidy time.Duration
	// minSettle is the least time between a first repair and the second.
	minSettle time.Duration
	// maxBackoff is the longest pause after a failed repair.
	maxBackoff time.Duration
	// reconsider is the time between two tries at a parked intent.
	reconsider time.Duration
}

var defaultPace = pace{
	poll: time.Second, grace: 3 * time.Second, tidy: 250 * time.Millisecond,
	minSettle: 3 * time.Second, maxBackoff: 3 * time.Second, reconsider: 30 * time.Second,
}

// Coordinator commits the transactions of one database and one sink. It is safe
// for concurrent use.
type Coordinator struct {
	db      *sql.DB
	catalog *catalog.Catalog
	timeout time.Duration
	pace    pace
	log     *slog.Logger

	plugin    sync.Plugin
	txPlugins []sync.TxPlugin
	// mirror is the plugins other than txPlugins. Without any, it is nil and
	// the journal is not written.
	mirror  sync.Plugin
	journal *journal.Journal
	// afterCommit and afterMirror are the AfterCommit of plugin and of mirror,
	// or nil where no member has one.
	afterCommit, afterMirror sync.AfterCommitter

	ready     atomic.Bool
	preparing turn
	unstarted []sync.Starter // guarded by preparing

	tidying, repairing turn
	// parkedTried is when each parked intent was last tried. It is guarded by repairing.
	parkedTried map[uint64]time.Time
	repairNow   chan struct{}

	counters  counters
	telemetry *telemetry

	// lifetime ends when Close is called.
	lifetime context.Context
	stop     context.CancelFunc
	entering stdsync.RWMutex
	busy     stdsync.WaitGroup
	closed   func() error
}

// New starts background repair, and does no I/O itself.
func New(opts Options) (*Coordinator, error) { return newCoordinator(opts, defaultPace) }

func newCoordinator(opts Options, pace pace) (*Coordinator, error) {
	if opts.DB == nil || opts.Catalog == nil || opts.Plugin == nil {
		return nil, errors.New("lockstep: a database, a catalogue and a plugin are required")
	}
	if opts.Timeout < 0 {
		return nil, errors.New("lockstep: the sink's time-out is negative")
	}
	c := &Coordinator{
		db: opts.DB, catalog: opts.Catalog, plugin: opts.Plugin, pace: pace,
		timeout:   cmp.Or(opts.Timeout, DefaultTimeout),
		preparing: newTurn(), tidying: newTurn(), repairing: newTurn(),
		repairNow: make(chan struct{}, 1),
	}
	c.sortMembers()
	sink := ""
	if c.mirror != nil {
		sink = cmp.Or(opts.Sink, Identity(opts.Plugin))
	}
	c.journal = journal.New(opts.DB, opts.Catalog.Schema, sink)
	c.log = cmp.Or(opts.Logger, slog.Default()).With("sink", c.Sink())

	var err error
	if c.telemetry, err = newTelemetry(opts, c.Sink(), c.Stats); err != nil {
		return nil, err
	}
	c.lifetime, c.stop = context.WithCancel(context.Background())
	c.closed = stdsync.OnceValue(c.shutDown)
	if c.mirror != nil {
		c.busy.Go(c.keepTidy)
		c.busy.Go(c.keepRepairing)
	}
	return c, nil
}

// Sink returns the identity that the journal knows the sink by. It is empty if
// every plugin writes inside the transaction.
func (c *Coordinator) Sink() string { return c.journal.Sink() }

// Mirror returns, as one, the plugins that do not write inside the transaction,
// or nil if there are none.
func (c *Coordinator) Mirror() sync.Plugin { return c.mirror }

// timeoutFor returns the time that a plugin has for a batch.
func (c *Coordinator) timeoutFor(changes int) time.Duration {
	return c.timeout * time.Duration(1+changes/changesPerTimeout)
}

// settleFor returns how long a request that timed out may still land.
func (c *Coordinator) settleFor(changes int) time.Duration {
	return max(3*c.timeoutFor(changes), c.pace.minSettle)
}

// patience bounds the calls that are not a plugin's work on a batch. A short
// time-out for the sink says nothing about MySQL.
func (c *Coordinator) patience() time.Duration { return max(c.timeout, DefaultTimeout) }

// patiently runs a step that must not hang on a dead connection.
func (c *Coordinator) patiently(ctx context.Context, step func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, c.patience())
	defer cancel()
	return step(ctx)
}

// enter makes Close wait for busy.Done. It reports false if Close came first.
func (c *Coordinator) enter() bool {
	c.entering.RLock()
	defer c.entering.RUnlock()
	if c.lifetime.Err() != nil {
		return false
	}
	c.busy.Add(1)
	return true
}

// operate runs an operation that Close interrupts and waits for.
func (c *Coordinator) operate(ctx context.Context, operation func(context.Context) error) error {
	if !c.enter() {
		return ErrClosed
	}
	defer c.busy.Done()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(c.lifetime, cancel)()
	return operation(ctx)
}

// closeTimeout bounds the last tidying, which another process can make up for.
const closeTimeout = 3 * time.Second

// Close waits for the commits in flight, stops repair and deletes the intents
// that are settled. It leaves the plugin and the pool open.
func (c *Coordinator) Close() error { return c.closed() }

func (c *Coordinator) shutDown() error {
	c.entering.Lock()
	c.stop()
	c.entering.Unlock()
	c.busy.Wait()

	ctx, cancel := context.WithTimeout(context.Background(), closeTimeout)
	defer cancel()
	if err := c.tidy(ctx); err != nil {
		c.log.Warn("lockstep: closing with intents left for another process to repair", errorAttr(err))
	}
	return c.telemetry.close()
}

// turn is a mutex that can be waited for with a context.
type turn chan struct{}

func newTurn() turn { return make(turn, 1) }

func (t turn) take(ctx context.Context) error {
	select {
	case t <- struct{}{}:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (t turn) give() { <-t }
