package commit

import (
	"context"
	"errors"
	"time"

	"github.com/cenkalti/backoff/v7"

	"github.com/lockstep-sql/lockstep/internal/journal"
)

// keepTidy deletes settled intents and records doubts, in batches.
func (c *Coordinator) keepTidy() {
	ctx := c.lifetime
	failing := false
	for {
		select {
		case <-ctx.Done():
			return
		case <-c.journal.Untidy():
		}
		err := c.patiently(ctx, c.tidy)
		if err != nil && !failing && ctx.Err() == nil {
			c.log.Warn("lockstep: cannot tidy the journal; trying again", errorAttr(err))
		}
		failing = err != nil
		// Under load, what comes meanwhile shares the next delete or insert.
		if sleep(ctx, c.pace.tidy) != nil {
			return
		}
	}
}

func (c *Coordinator) tidy(ctx context.Context) error {
	if err := c.tidying.take(ctx); err != nil {
		return err
	}
	defer c.tidying.give()
	recorded, err := c.journal.Tidy(ctx)
	if recorded {
		select {
		case c.repairNow <- struct{}{}:
		default:
		}
	}
	return err
}

// keepRepairing polls the journal, and backs off while repair fails.
func (c *Coordinator) keepRepairing() {
	ctx := c.lifetime
	pauses := &backoff.ExponentialBackOff{
		InitialInterval: c.pace.tidy, MaxInterval: c.pace.maxBackoff, Multiplier: 2, RandomizationFactor: 0.25,
	}
	var successes uint64
	for {
		more, err := c.poll(ctx)
		if ctx.Err() != nil {
			return
		}
		// The trouble is not over while an intent waits for its retry.
		if err != nil || !c.counters.awaitsRetry() {
			c.noteRepairError(err)
		}
		// While other calls get through, the trouble lies with some rows and not with the sink.
		if n := c.counters.commits.Load() + c.counters.repairs.Load(); n != successes || err == nil {
			successes = n
			pauses.Reset()
		}
		switch {
		case err != nil:
			_ = sleep(ctx, pauses.NextBackOff()) // the next poll sees that ctx has ended
		case !more:
			select {
			case <-ctx.Done():
			case <-c.repairNow:
			case <-time.After(c.pace.poll):
			}
		}
	}
}

// noteRepairError logs when repair starts to fail, fails anew, or works again.
func (c *Coordinator) noteRepairError(err error) {
	previous := c.counters.swapRepairError(err)
	switch {
	case err != nil && (previous == nil || describe(previous) != describe(err)):
		c.log.Warn("lockstep: repair failed; trying again", errorAttr(err))
	case err == nil && previous != nil:
		c.log.Debug("lockstep: repair is no longer failing")
	}
}

// poll repairs what is due, and reports whether it left some for lack of time.
func (c *Coordinator) poll(ctx context.Context) (more bool, err error) {
	survey, err := c.survey(ctx)
	if _, denied := errors.AsType[*PrivilegeError](err); denied && !c.ready.Load() {
		return false, nil // an account that only reads; one that writes is told by Ready
	}
	if err != nil || survey.Due == 0 {
		return false, err
	}
	if err := c.readyToRepair(ctx); errors.Is(err, ErrReadOnly) {
		return false, nil // the primary's processes repair what a replica shows
	} else if err != nil {
		return false, err
	}
	return c.round(ctx, false)
}

func (c *Coordinator) survey(ctx context.Context) (survey journal.Survey, err error) {
	err = c.patiently(ctx, func(ctx context.Context) (err error) {
		survey, err = c.journal.Survey(ctx)
		return err
	})
	if err == nil {
		c.counters.setSurvey(survey)
	}
	return survey, err
}

// round repairs the intents that are due. Each state has its own turn, which
// ends at a failure or after a while, so that rows which the sink rejects or a
// transaction holds keep no others waiting. A thorough round takes all the time
// it needs, and tries failed and parked intents whether or not they are due.
func (c *Coordinator) round(ctx context.Context, thorough bool) (more bool, err error) {
	if err := c.repairing.take(ctx); err != nil {
		return false, err
	}
	defer c.repairing.give()
	var firstErr error
	for _, state := range []journal.State{journal.Open, journal.Retry, journal.Repaired, journal.Parked} {
		entries, err := c.due(ctx, state, thorough)
		if err != nil {
			return false, err
		}
		for began := time.Now(); len(entries) > 0; {
			if !thorough && time.Since(began) > c.pace.poll {
				more = true
				break
			}
			n := jobLength(entries)
			if state == journal.Parked {
				c.parkedTried[entries[0].ID] = time.Now()
			}
			err := c.runJob(ctx, entries[:n])
			entries = entries[n:]
			if firstErr == nil {
				firstErr = err
			}
			if err != nil && (!thorough || !isPlainRefusal(err)) {
				break
			}
		}
	}
	return more, firstErr
}

// due returns the intents in a state that should be tried now. Each process
// keeps its own time for parked ones, since another may have the table.
func (c *Coordinator) due(ctx context.Context, state journal.State, thorough bool) (due []journal.Entry, err error) {
	var entries []journal.Entry
	if err := c.patiently(ctx, func(ctx context.Context) (err error) {
		entries, err = c.journal.List(ctx, state)
		return err
	}); err != nil {
		return nil, err
	}
	if state != journal.Parked {
		for _, e := range entries {
			if e.Delay <= 0 || thorough && state == journal.Retry {
				due = append(due, e)
			}
		}
		return due, nil
	}
	tried := make(map[uint64]time.Time, len(entries))
	for _, e := range entries {
		if tried[e.ID] = c.parkedTried[e.ID]; thorough || time.Since(tried[e.ID]) > c.pace.reconsider {
			due = append(due, e)
		}
	}
	c.parkedTried = tried
	return due, nil
}

// jobBytes bounds the keys of the intents that are repaired together.
const jobBytes = 32 << 10

// jobLength returns how many entries to repair together. Those that have met
// trouble stay apart.
func jobLength(entries []journal.Entry) int {
	if state := entries[0].State; state == journal.Retry || state == journal.Parked {
		return 1
	}
	size := 0
	for i, e := range entries {
		if size += e.Size; size > jobBytes && i > 0 {
			return i
		}
	}
	return len(entries)
}
