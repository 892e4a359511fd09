package commit

import (
	"context"
	"fmt"
	"time"

	"github.com/lockstep-sql/lockstep/internal/journal"
	"github.com/lockstep-sql/lockstep/sync"
)

// call runs plugin code within a time-out, and returns its failure or panic as
// a *pluginError. It stays on the caller's goroutine: a plugin that overruns
// keeps the row locks, and so cannot be overtaken by a later commit.
func call(parent context.Context, timeout time.Duration, code func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(parent, timeout)
	defer cancel()
	err := sync.Guard(func() error { return code(ctx) })
	if err == nil {
		return nil
	}
	// A plugin's client may report an ended context in words of its own.
	if ended := ctx.Err(); ended != nil && parent.Err() == nil {
		err = &endedError{fmt.Errorf("no answer within %v: %w", timeout, err), ended}
	} else if ended != nil {
		err = &endedError{err, ended}
	}
	return &pluginError{err: err, late: mayLandLate(err)}
}

// endedError is a failure that also matches the error of its context.
type endedError struct{ err, ended error }

func (e *endedError) Error() string   { return e.err.Error() }
func (e *endedError) Unwrap() []error { return []error{e.err, e.ended} }

func (c *Coordinator) sync(ctx context.Context, plugin sync.Plugin, batch *sync.Batch, timeout time.Duration) error {
	ctx, span := c.telemetry.start(ctx, syncSpans[batch.Cause], len(batch.Changes))
	began := time.Now()
	err := call(ctx, timeout, func(ctx context.Context) error { return plugin.Sync(ctx, batch) })
	took := time.Since(began)
	c.counters.sinkCalls.Add(1)
	c.counters.sinkTime.Add(int64(took))
	c.telemetry.recordSync(ctx, batch.Cause, took)
	span.end(err)
	return err
}

// after runs a plugin's after-commit step, if it has one.
func (c *Coordinator) after(ctx context.Context, plugin sync.AfterCommitter, batch *sync.Batch) error {
	if plugin == nil {
		return nil
	}
	ctx, span := c.telemetry.start(ctx, "lockstep.after_commit", len(batch.Changes))
	err := call(ctx, c.timeoutFor(len(batch.Changes)), func(ctx context.Context) error { return plugin.AfterCommit(ctx, batch) })
	if err != nil {
		c.counters.afterCommitFailures.Add(1)
	}
	span.end(err)
	return err
}

// writeIntent makes the batch's keys durable, and gives the batch its version.
func (c *Coordinator) writeIntent(ctx context.Context, batch *sync.Batch, grace time.Duration) (*journal.Ticket, error) {
	ctx, span := c.telemetry.start(ctx, "lockstep.intent", len(batch.Changes))
	ctx, cancel := context.WithTimeout(ctx, max(c.patience(), c.timeoutFor(len(batch.Changes))))
	defer cancel()
	ticket, err := c.journal.Write(ctx, batch.Changes, grace, c.settleFor(len(batch.Changes)))
	if err == nil {
		batch.Version = ticket.Version()
	}
	span.end(err)
	return ticket, err
}
