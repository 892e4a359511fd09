package journal

import (
	"context"
	"time"
)

// Successor is an intent to be written in place of others.
type Successor struct {
	Terms
	Sections []Section
}

// Replace deletes intents and writes their successors, atomically. If they are
// all gone, another process has dealt with them, and the successors are written
// only if always is set.
func (j *Journal) Replace(ctx context.Context, ids []uint64, successors []Successor, always bool) error {
	if err := j.replace(ctx, ids, successors, always); err != nil {
		return j.explain(ctx, "updating", err)
	}
	return nil
}

func (j *Journal) replace(ctx context.Context, ids []uint64, successors []Successor, always bool) error {
	tx, err := j.db.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	defer tx.Rollback()
	deleted, err := j.delete(ctx, tx, ids)
	if err != nil || deleted == 0 && !always {
		return err
	}
	for _, s := range successors {
		for _, piece := range j.encodeSections(s.Sections) {
			if _, err := j.insert(ctx, tx, 0, s.Terms, piece); err != nil {
				return err
			}
		}
	}
	return tx.Commit()
}

// Postpone keeps other processes off the intents for a while. It only saves
// work: two repairs of one intent are harmless.
func (j *Journal) Postpone(ctx context.Context, ids []uint64, delay time.Duration) error {
	return j.update(ctx, "due="+string(appendFromNow(nil, delay)), ids)
}

// Park marks an intent whose keys cannot be read, and so cannot be replaced.
func (j *Journal) Park(ctx context.Context, id uint64, reason string) error {
	return j.update(ctx, "state='"+string(Parked)+"', reason="+string(appendLiteral(nil, clip(reason))), []uint64{id})
}

func (j *Journal) update(ctx context.Context, assignments string, ids []uint64) error {
	if _, err := j.execByID(ctx, j.db, "UPDATE ", " SET "+assignments, ids); err != nil {
		return j.explain(ctx, "updating", err)
	}
	return nil
}
