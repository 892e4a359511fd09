package commit

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/lockstep-sql/lockstep/image"
	"github.com/lockstep-sql/lockstep/internal/catalog"
	"github.com/lockstep-sql/lockstep/internal/journal"
)

// job repairs some intents of one state, and sorts their keys by what became of them.
type job struct {
	c *Coordinator
	// terms are those of the intents, taken together.
	terms journal.Terms
	ids   []uint64

	repaired, busy, failed []journal.Section
	parked                 []journal.Successor
	// err ends the job's repairs: the keys not yet tried count as failed.
	err error
	// unsure is the ticket of a failed repair that may yet land.
	unsure *journal.Ticket
}

func (c *Coordinator) runJob(ctx context.Context, entries []journal.Entry) error {
	j := &job{c: c, terms: journal.Terms{State: entries[0].State, Since: entries[0].Since, Settle: c.settleFor(0)}}
	var sections []journal.Section
	if err := c.patiently(ctx, func(ctx context.Context) (err error) {
		sections, err = j.claim(ctx, entries)
		return err
	}); err != nil || len(j.ids) == 0 {
		return err
	}
	for _, section := range sections {
		j.repairSection(ctx, section)
	}
	if j.terms.State == journal.Parked && len(j.parked) == len(sections) && len(sections) > 0 {
		return nil
	}

	err := c.patiently(ctx, func(ctx context.Context) error {
		return c.journal.Replace(ctx, j.ids, j.successors(), j.unsure != nil)
	})
	if j.unsure != nil && err == nil {
		j.unsure.Clear() // a successor names its keys
	} else if j.unsure != nil {
		j.unsure.Doubt()
	}
	if err == nil {
		j.report(ctx)
	}
	if j.err != nil {
		return j.err
	}
	return err
}

// claim returns the keys of the entries that still exist.
func (j *job) claim(ctx context.Context, entries []journal.Entry) (sections []journal.Section, err error) {
	var malformed []uint64
	if err := j.c.journal.Load(ctx, entries, func(intent journal.Intent) {
		if intent.Err != nil {
			malformed = append(malformed, intent.ID)
			return
		}
		j.ids, sections = append(j.ids, intent.ID), append(sections, intent.Sections...)
		j.terms.Settle, j.terms.Attempts = max(j.terms.Settle, intent.Settle), max(j.terms.Attempts, intent.Attempts)
		if intent.Since.Before(j.terms.Since) {
			j.terms.Since = intent.Since
		}
	}); err != nil {
		return nil, err
	}
	if j.terms.State == journal.Parked {
		return sections, nil
	}
	for _, id := range malformed {
		if err := j.c.journal.Park(ctx, id, journal.ErrMalformed.Error()); err != nil {
			return nil, err
		}
		j.c.log.ErrorContext(ctx, parkedMessage, "intent", id, "reason", journal.ErrMalformed.Error())
	}
	return journal.Merge(sections), j.c.journal.Postpone(ctx, j.ids, j.c.pace.grace)
}

func (j *job) repairSection(ctx context.Context, section journal.Section) {
	if j.err != nil {
		j.failed = append(j.failed, section)
		return
	}
	var table *catalog.Table
	var keys []image.Key
	var reason string
	j.err = j.c.patiently(ctx, func(ctx context.Context) (err error) {
		table, keys, reason, err = j.resolve(ctx, section)
		return err
	})
	switch {
	case j.err != nil:
		j.failed = append(j.failed, section)
	case reason != "":
		terms := j.next(journal.Parked, 0)
		terms.Reason = reason
		j.parked = append(j.parked, journal.Successor{Terms: terms, Sections: []journal.Section{section}})
	default:
		j.repairKeys(ctx, table, keys)
	}
}

// resolve returns the section's table and keys, or the reason to park it.
func (j *job) resolve(ctx context.Context, section journal.Section) (_ *catalog.Table, _ []image.Key, reason string, _ error) {
	name := catalog.Name{Schema: section.Schema, Table: section.Table}
	if synced, err := j.c.catalog.IsSynced(ctx, name); err != nil {
		return nil, nil, "", err
	} else if !synced {
		return nil, nil, fmt.Sprintf("%s.%s is not among the tables of the process that found the intent", name.Schema, name.Table), nil
	}
	table, err := j.c.catalog.Load(ctx, name)
	if isUnusable(err) {
		return nil, nil, err.Error(), nil
	}
	if err != nil {
		return nil, nil, "", err
	}
	keys, err := section.Parse(table.Image)
	if err != nil {
		return nil, nil, err.Error(), nil
	}
	return table, keys, "", nil
}

func (j *job) repairKeys(ctx context.Context, table *catalog.Table, keys []image.Key) {
	file := func(under *[]journal.Section, keys []image.Key) {
		if len(keys) > 0 {
			*under = append(*under, journal.SectionOf(table.Image, keys))
		}
	}
	repair := j.c.repairTo(j.c.mirror, func(t *journal.Ticket) { j.unsure = t })
	for len(keys) > 0 {
		chunk := keys[:min(len(keys), keysPerLock)]
		var done []image.Key
		busy, err := j.c.lockChunk(ctx, table, chunk, func(ctx context.Context, l *locked) error {
			err := repair(ctx, l)
			if err == nil {
				done = append(done, l.keys...)
			}
			return err
		})
		if err != nil {
			j.err = err
			file(&j.failed, keys)
			return
		}
		file(&j.repaired, done)
		keys = keys[len(chunk):]
		if len(busy) > 0 {
			// A wait has timed out, and other intents are waiting too. The keys
			// not yet tried go first next time.
			file(&j.busy, slices.Concat(keys, busy))
			return
		}
	}
}

func (j *job) next(state journal.State, delay time.Duration) journal.Terms {
	return journal.Terms{State: state, Delay: delay, Since: j.terms.Since, Settle: j.terms.Settle}
}

// attemptsBeforeSplit is how often the sink must reject some keys before they
// are halved, so that those it would take get away from the one it will not.
const attemptsBeforeSplit = 2

func (j *job) successors() []journal.Successor {
	successors := slices.Clone(j.parked)
	stillDue := j.next(journal.Repaired, 0)
	if j.terms.State != journal.Repaired {
		successors = append(successors, journal.Successor{Terms: j.next(journal.Repaired, j.terms.Settle), Sections: j.repaired})
		stillDue.State = journal.Retry
	}
	stillDue.Reason = errBusy.Error()
	successors = append(successors, journal.Successor{Terms: stillDue, Sections: j.busy})
	if j.err == nil {
		return successors
	}

	retry := j.next(journal.Retry, 0)
	retry.Attempts, retry.Reason = j.terms.Attempts+1, describe(j.err)
	parts := [][]journal.Section{j.failed}
	if retry.Attempts >= attemptsBeforeSplit && blamesRows(j.err) {
		parts = halve(j.failed)
	}
	if journal.CountKeys(j.failed) == 1 {
		// It may be rejected for good. The pauses of keepRepairing do not grow
		// while other calls succeed.
		retry.Delay = min(time.Duration(retry.Attempts)*j.c.pace.tidy, j.c.pace.maxBackoff)
	}
	for _, part := range parts {
		successors = append(successors, journal.Successor{Terms: retry, Sections: part})
	}
	return successors
}

// blamesRows reports whether a failure might spare some of the keys.
func blamesRows(err error) bool {
	if _, fromPlugin := errors.AsType[*pluginError](err); fromPlugin {
		return isPlainRefusal(err)
	}
	return journal.ErrorNumber(err) != 0
}

func halve(sections []journal.Section) [][]journal.Section {
	if n := len(sections); n > 1 {
		return [][]journal.Section{sections[:n/2], sections[n/2:]}
	}
	first, second := sections[0], sections[0]
	first.Keys, second.Keys = first.Keys[:len(first.Keys)/2], first.Keys[len(first.Keys)/2:]
	return [][]journal.Section{{first}, {second}}
}

const parkedMessage = `lockstep: an intent cannot be repaired and is parked; see "lockstep status"`

func (j *job) report(ctx context.Context) {
	for _, p := range j.parked {
		j.c.log.ErrorContext(ctx, parkedMessage, "keys", journal.CountKeys(p.Sections), "reason", p.Reason)
	}
	if keys := journal.CountKeys(j.repaired); keys > 0 {
		j.c.log.InfoContext(ctx, "lockstep: repaired the sink", "keys", keys, "final", j.terms.State == journal.Repaired)
	}
}
