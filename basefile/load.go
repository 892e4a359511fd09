package basefile

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
)

// loader is one run of a plan.
type loader struct {
	*mapping
	*session
	options Options
	tx      *sql.Tx
	// filler is what stands in for required columns that the file lacks; see upsert.
	filler    []tableColumn
	tally     tally
	committed Summary
	steps     int
}

// Run carries out the plan. After an error the summary counts what was
// committed, which is nothing unless Options.CommitEvery is set.
func (p *Plan) Run(ctx context.Context) (Summary, error) {
	reader, s, err := p.open(ctx)
	if err != nil {
		return Summary{}, placed(p.name, err)
	}
	defer s.close()
	l := &loader{session: s, options: p.options}
	if err = l.createSchema(ctx, &reader.Header); err == nil {
		err = l.load(ctx, newBatcher(l.mapping, reader, s.maxPacket), p.Rows)
	}
	if err != nil && l.steps > 0 {
		return l.committed, fmt.Errorf("%w; earlier steps stay committed (%s), and loading the file again finishes the job", placed(p.name, err), l.committed)
	}
	return l.committed, placed(p.name, err)
}

// createSchema looks at the table again, since another load may have changed it since the plan was made.
func (l *loader) createSchema(ctx context.Context, header *Header) (err error) {
	const attempts = 3
	var failure error
	for attempt := 0; ; attempt++ {
		if l.mapping, err = l.mapTable(ctx, header); err != nil {
			return err
		}
		missing := l.missingSchema(l.exactCollation())
		if len(missing) == 0 {
			return l.run(ctx, "USE "+quoteName(l.Database))
		}
		if attempt == attempts || failure != nil && errorNumber(failure) != errDuplicateColumn {
			failure = cmp.Or(failure, errors.New("information_schema does not show what was created"))
			return l.errorAt(l.line, l.columnNamedIn(failure), fmt.Errorf("creating what %s lacks: %w", l.quotedTable(), failure))
		}
		failure = l.run(ctx, missing...)
	}
}

func (l *loader) load(ctx context.Context, batches *batcher, total int64) error {
	defer func() {
		if l.tx != nil {
			_ = l.tx.Rollback()
		}
	}()
	if err := l.begin(ctx); err != nil {
		return err
	}
	if err := l.runCommands(ctx, "before_command", l.Before); err != nil {
		return err
	}
	if err := l.erase(ctx); err != nil {
		return fmt.Errorf("erasing: %w", withoutValues(err))
	}
	if err := l.loadRows(ctx, batches, total); err != nil {
		return err
	}
	// Before after_command, which may add or remove rows.
	summary, err := l.summarize(ctx)
	if err != nil {
		return err
	}
	if err := l.runCommands(ctx, "after_command", l.After); err != nil {
		return err
	}
	return l.commit(summary)
}

func (l *loader) loadRows(ctx context.Context, batches *batcher, total int64) error {
	for done := int64(0); ; {
		limit := batchRows
		if every := int64(l.options.CommitEvery); every > 0 {
			if l.tally.rows == every && done < total {
				if err := l.step(ctx); err != nil {
					return err
				}
			}
			limit = int(min(batchRows, every-l.tally.rows%every))
		}
		batch, err := batches.next(limit)
		if err != nil {
			return err
		}
		if len(batch) == 0 {
			if done != total {
				return fmt.Errorf("the file changed during the load: it had %d rows and now has %d", total, done)
			}
			return nil
		}
		if err := l.upsert(ctx, batch); err != nil {
			return l.blame(ctx, batch, err)
		}
		if done += int64(len(batch)); l.options.Progress != nil {
			l.options.Progress(done, total)
		}
	}
}

func (l *loader) runCommands(ctx context.Context, setting string, commands []Command) error {
	if len(commands) == 0 {
		return nil
	}
	if err := l.useOwnMode(ctx); err != nil {
		return err
	}
	for _, command := range commands {
		if err := l.run(ctx, "SAVEPOINT basefile_command", command.SQL); err != nil {
			return l.errorAt(command.Line, wholeLine, fmt.Errorf("%s: %w", setting, withoutValues(err)))
		}
		// A procedure can commit. That takes the savepoint with it.
		if err := l.run(ctx, "RELEASE SAVEPOINT basefile_command"); err != nil {
			return l.errorAt(command.Line, wholeLine, fmt.Errorf("%s ended the load's transaction, and what came before it may be committed: %w", setting, err))
		}
	}
	return l.useLoadMode(ctx)
}

func (l *loader) begin(ctx context.Context) error {
	// The tally compares counts, which must not see other sessions' commits.
	tx, err := l.conn.BeginTx(ctx, &sql.TxOptions{Isolation: sql.LevelRepeatableRead})
	if err != nil {
		return err
	}
	l.tx, l.tally = tx, tally{nextProbe: l.tally.nextProbe} // a table found large stays so
	// The metadata lock for writing comes first: an ALTER that queued between a count and the upsert would deadlock.
	_, err = l.count(ctx, l.quotedTable()+" WHERE FALSE FOR UPDATE")
	return err
}

func (l *loader) commit(summary Summary) error {
	if err := l.tx.Commit(); err != nil {
		return fmt.Errorf("committing: %w", err)
	}
	l.committed.Inserted += summary.Inserted
	l.committed.Updated += summary.Updated
	l.committed.Unchanged += summary.Unchanged
	l.steps++
	return nil
}

// step commits and starts the next transaction.
func (l *loader) step(ctx context.Context) error {
	summary, err := l.summarize(ctx)
	if err != nil {
		return err
	}
	if err := l.commit(summary); err != nil {
		return err
	}
	return l.begin(ctx)
}

func (l *loader) exec(ctx context.Context, statement string) (affected int64, err error) {
	result, err := l.tx.ExecContext(ctx, statement)
	if err != nil {
		return 0, err
	}
	return result.RowsAffected()
}

func (l *loader) count(ctx context.Context, from string) (n int64, err error) {
	err = l.tx.QueryRowContext(ctx, "SELECT COUNT(*) FROM "+from).Scan(&n)
	return n, err
}
