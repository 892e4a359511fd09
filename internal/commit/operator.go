package commit

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/lockstep-sql/lockstep/internal/catalog"
	"github.com/lockstep-sql/lockstep/internal/journal"
)

// Drain repairs every intent of this sink that exists now, and tries the parked
// ones again. With wait, it goes on until their second repair has removed them.
// It returns the error of a repair that fails.
func (c *Coordinator) Drain(ctx context.Context, wait bool) error {
	if c.mirror == nil {
		return nil
	}
	unfinished := []journal.State{journal.Open, journal.Retry}
	if wait {
		unfinished = append(unfinished, journal.Repaired)
	}
	return c.operateOnPrimary(ctx, func(ctx context.Context) error {
		if err := c.tidy(ctx); err != nil {
			return err
		}
		start, err := c.survey(ctx)
		if err != nil {
			return err
		}
		for thorough := true; ; thorough = false {
			if _, err := c.round(ctx, thorough); err != nil {
				return err
			}
			left, err := c.journal.List(ctx, unfinished...)
			if err != nil {
				return err
			}
			if !slices.ContainsFunc(left, func(e journal.Entry) bool { return !e.Since.After(start.Now) }) {
				break
			}
			if err := sleep(ctx, c.pace.tidy); err != nil {
				return err
			}
		}
		if err := c.tidy(ctx); err != nil {
			return err
		}
		_, err = c.survey(ctx)
		return err
	})
}

// AwaitCommits waits for the end of every transaction, of any process and sink,
// that has begun to send rows of the tables. Its intent names them, and it holds
// their locks. The sink is not called.
func (c *Coordinator) AwaitCommits(ctx context.Context, tables []*catalog.Table) error {
	byName := make(map[catalog.Name]*catalog.Table, len(tables))
	for _, table := range tables {
		byName[table.Name] = table
	}
	tableOf := func(h journal.Header) *catalog.Table { return byName[catalog.Name{Schema: h.Schema, Table: h.Table}] }
	return c.operateOnPrimary(ctx, func(ctx context.Context) error {
		sections, err := c.journal.Sections(ctx, func(h journal.Header) bool { return tableOf(h) != nil })
		if err != nil {
			return err
		}
		for _, section := range sections {
			table := tableOf(section.Header)
			keys, err := section.Parse(table.Image)
			if err != nil {
				continue // they are for another target, or from before the key changed
			}
			if err := c.lockAll(ctx, table, keys, func(_ context.Context, l *locked) error { return l.release() }); err != nil {
				return err
			}
		}
		return nil
	})
}

// Intent describes a row of the journal, without its keys.
type Intent struct {
	ID   uint64
	Sink string
	// State is "open" (in flight or abandoned), "retry", "repaired" (waiting
	// for its second repair) or "parked".
	State string
	// Age is how long the keys have been in doubt.
	Age time.Duration
	// Attempts counts the repairs that have failed in a row.
	Attempts int
	Tables   []string
	Keys     int
	// Reason says why the intent is parked or retried.
	Reason string
}

// Intents returns the oldest 10,000 intents, of every sink. It writes nothing.
func (c *Coordinator) Intents(ctx context.Context) ([]Intent, error) {
	entries, err := c.journal.ListAll(ctx)
	if err != nil {
		return nil, err
	}
	var intents []Intent
	err = c.journal.Load(ctx, entries, func(row journal.Intent) {
		if len(row.Sections) == 0 && row.State != journal.Parked && row.Err == nil {
			return // it only lifted the counter
		}
		intent := Intent{
			ID: row.ID, Sink: row.Sink, State: string(row.State), Age: row.Age,
			Attempts: row.Attempts, Keys: journal.CountKeys(row.Sections), Reason: row.Reason,
		}
		for _, s := range row.Sections {
			intent.Tables = append(intent.Tables, s.Schema+"."+s.Table)
		}
		slices.Sort(intent.Tables)
		intent.Tables = slices.Compact(intent.Tables)
		intents = append(intents, intent)
	})
	slices.SortStableFunc(intents, func(a, b Intent) int { return cmp.Compare(b.Age, a.Age) })
	return intents, err
}

// Discard deletes intents without repairing them. It is for those that are
// parked, or belong to a sink that is no longer in use.
func (c *Coordinator) Discard(ctx context.Context, ids ...uint64) error {
	return c.journal.Replace(ctx, ids, nil, false)
}
