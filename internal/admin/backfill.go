package admin

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/lockstep-sql/lockstep/image"
	"github.com/lockstep-sql/lockstep/internal/catalog"
	"github.com/lockstep-sql/lockstep/sync"
)

const (
	checkpointInterval = time.Second
	// probeRows is how many copied rows are looked for in the sink before resuming.
	probeRows = firstChunkRows
)

// BackfillOptions configures a backfill.
type BackfillOptions struct {
	Options
	// Restart ignores what an interrupted backfill has already copied.
	Restart bool
}

// Copied is the outcome of copying one table.
type Copied struct {
	Table  string `json:"table"`
	Target string `json:"target"`
	// Rows counts the rows that this run read, including those that the table's
	// filter keeps out of the sink.
	Rows int64 `json:"rows"`
	// Resumed tells that an earlier run had copied the rows before these.
	Resumed bool `json:"resumed"`
}

// Backfill copies the chosen tables to the sink. On an error it returns the
// tables that are complete, and the next run resumes where this one stopped.
func (o *Operator) Backfill(ctx context.Context, options BackfillOptions) (copied []Copied, err error) {
	if options.Options, err = options.withDefaults(); err != nil {
		return nil, err
	}
	mirrors, err := o.mirrors(ctx)
	if err != nil {
		return nil, err
	}
	tables, err := o.choose(ctx, options.Tables)
	if err != nil {
		return nil, err
	}
	if err := o.Coordinator.Ready(ctx); err != nil {
		return nil, err
	}
	store, err := o.checkpoints(ctx)
	if err == nil {
		err = store.ensure(ctx)
	}
	if err == nil && !options.Restart {
		// What an interrupted run had finished is skipped only on the way to the rest.
		options.Restart, err = store.allComplete(ctx, tables)
	}
	if err == nil && options.Restart {
		err = store.clear(ctx, tables)
	}
	if err != nil {
		return nil, err
	}
	b := backfill{o, options.Options, mirrors, store}
	for _, table := range tables {
		result, err := b.copy(ctx, table)
		for errors.Is(err, catalog.ErrStale) {
			var altered *catalog.Table
			if altered, err = o.Catalog.Load(ctx, table.Name); err == nil {
				result, err = b.copy(ctx, altered)
			}
		}
		if err != nil {
			return copied, tableError("backfill", table, err)
		}
		copied = append(copied, result)
	}
	return copied, store.finish(ctx, tables)
}

type backfill struct {
	*Operator
	options Options
	mirrors []sync.Plugin
	store   checkpoints
}

func (b backfill) copy(ctx context.Context, table *catalog.Table) (Copied, error) {
	result := Copied{Table: table.Image.String(), Target: table.Image.TargetName()}
	at, err := b.resumePoint(ctx, table)
	if result.Resumed = at.begun(); err != nil || at.complete {
		return result, err
	}
	s, err := b.newSweep(ctx, table, "copy", b.options)
	if err != nil {
		return result, err
	}
	earlier := at.rows
	s.progress.Estimate = max(s.progress.Estimate-earlier, 0)
	save := func(ctx context.Context) error {
		at.rows = earlier + s.rows()
		return b.store.save(ctx, table, at)
	}

	plugins, refresh := refreshLate(b.mirrors)
	saved := time.Now()
	err = s.run(ctx, at.after, b.copyTo(s, plugins...), func(upTo image.Key) error {
		if at.after = upTo; time.Since(saved) < checkpointInterval {
			return nil
		}
		saved = time.Now()
		return retry(ctx, func() error { return save(ctx) })
	})
	if err == nil {
		err = refresh(ctx)
	}
	result.Rows, at.complete = s.rows(), err == nil
	ctx, cancel := lingering(ctx)
	defer cancel()
	return result, errors.Join(err, save(ctx))
}

// resumePoint returns the table's checkpoint, unless a sink has lost the
// table's first rows, as it has if someone dropped the target to start afresh.
func (b backfill) resumePoint(ctx context.Context, table *catalog.Table) (checkpoint, error) {
	at, err := b.store.load(ctx, table)
	if err != nil || !at.begun() {
		return checkpoint{}, err
	}
	found, err := table.Range(ctx, b.DB, nil, at.after, probeRows, catalog.NoLock)
	if err != nil {
		return checkpoint{}, err
	}
	keys := keysOf(table.Image, slices.DeleteFunc(found, func(f catalog.Found) bool { return f.Filtered }))
	for _, mirror := range b.mirrors {
		scanner, ok := mirror.(sync.Scanner)
		if !ok {
			continue
		}
		documents, err := fetch(ctx, scanner, table.Image, keys)
		// With no row to look for, only copying them all again is safe.
		if err != nil || len(keys) == 0 || slices.ContainsFunc(documents, func(d sync.Document) bool { return d.Row == nil }) {
			return checkpoint{}, err
		}
	}
	return at, nil
}
