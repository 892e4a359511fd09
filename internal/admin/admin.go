// Package admin is the operator's work on a live database: backfill, verify,
// reindex, repair and status. Whatever it writes to a sink goes through the
// commit package's repair, under row locks and at a fresh version, so it never
// overtakes an application's write.
package admin

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/lockstep-sql/lockstep/internal/catalog"
	"github.com/lockstep-sql/lockstep/internal/commit"
	"github.com/lockstep-sql/lockstep/sync"
)

// The defaults of Options.
const (
	DefaultWorkers   = 4
	DefaultChunkRows = 2000

	maxWorkers   = 64
	maxChunkRows = 50_000
)

// Operator runs the operations for one database and one sink.
type Operator struct {
	// DB is the side pool.
	DB          *sql.DB
	Catalog     *catalog.Catalog
	Coordinator *commit.Coordinator
	Plugin      sync.Plugin
}

// Options says which tables to go through, and how fast. The zero value is
// every synced table, unthrottled.
type Options struct {
	// Tables holds names of synced tables, as table or schema.table, with * for
	// any run of characters.
	Tables []string
	// Workers is the number of chunks in flight. Zero means 4.
	Workers int
	// ChunkRows is the most rows that are locked together. Zero means 2,000.
	// Wide rows go in smaller chunks, of about 4 MiB.
	ChunkRows int
	// RowsPerSecond is the throttle. Zero means none.
	RowsPerSecond int
	// Progress, if set, is called after each chunk, one call at a time.
	Progress func(Progress)
}

// Progress is how far an operation has come in one table.
type Progress struct {
	Table string
	// Step is "copy" for backfill and reindex. Verify has "compare", then "scan".
	Step string
	// Rows counts the step's rows so far. Estimate is the server's guess at how
	// many this run will have, which can be far off.
	Rows, Estimate int64
}

func (o Options) withDefaults() (Options, error) {
	switch {
	case o.Workers < 0 || o.Workers > maxWorkers:
		return o, fmt.Errorf("lockstep: %d workers were asked for; the range is 1 to %d", o.Workers, maxWorkers)
	case o.ChunkRows < 0 || o.ChunkRows > maxChunkRows:
		return o, fmt.Errorf("lockstep: chunks of %d rows were asked for; the range is 1 to %d", o.ChunkRows, maxChunkRows)
	case o.RowsPerSecond < 0:
		return o, errors.New("lockstep: the rate is negative; give rows a second, or 0 for no limit")
	}
	o.Workers, o.ChunkRows = cmp.Or(o.Workers, DefaultWorkers), cmp.Or(o.ChunkRows, DefaultChunkRows)
	if o.RowsPerSecond > 0 {
		// Ten chunks a second keep a throttled run even.
		o.ChunkRows = min(o.ChunkRows, max(o.RowsPerSecond/10, 1))
	}
	return o, nil
}

// mirrors returns the plugins that hold a copy of the rows. It fails if one is
// down, which an operation would otherwise learn only after its retries.
func (o *Operator) mirrors(ctx context.Context) ([]sync.Plugin, error) {
	if o.Coordinator.Mirror() == nil {
		return nil, commit.ErrNoMirror
	}
	if pinger, ok := o.Coordinator.Mirror().(sync.Pinger); ok {
		if err := call(ctx, pingTimeout, pinger.Ping); err != nil {
			return nil, fmt.Errorf("lockstep: the sink cannot be reached: %w", err)
		}
	}
	return sync.Members(o.Coordinator.Mirror()), nil
}

var errNoTables = errors.New("no table in the database matches the tables setting")

// choose loads every table that the patterns name, so that an unusable one
// stops an operation before it has begun.
func (o *Operator) choose(ctx context.Context, patterns []string) ([]*catalog.Table, error) {
	names, err := o.Catalog.Synced(ctx)
	if err != nil {
		return nil, err
	}
	if len(names) == 0 {
		return nil, fmt.Errorf("lockstep: %w", errNoTables)
	}
	if len(patterns) > 0 {
		home, err := o.Catalog.Schema(ctx)
		if err != nil {
			return nil, err
		}
		if names, err = match(names, patterns, home); err != nil {
			return nil, err
		}
	}
	tables := make([]*catalog.Table, len(names))
	for i, name := range names {
		if tables[i], err = o.Catalog.Load(ctx, name); err != nil {
			return nil, err
		}
	}
	return tables, nil
}

// onlyStars leaves * as the one character that path.Match treats specially.
var onlyStars = strings.NewReplacer(`\`, `\\`, `?`, `\?`, `[`, `\[`)

func match(synced []catalog.Name, patterns []string, home string) ([]catalog.Name, error) {
	chosen := map[catalog.Name]bool{}
	for _, pattern := range patterns {
		matched, glob := false, onlyStars.Replace(pattern)
		for _, name := range synced {
			qualified, _ := path.Match(glob, name.String())
			bare, _ := path.Match(glob, name.Table)
			if qualified && strings.Contains(pattern, ".") || bare && name.Schema == home {
				matched, chosen[name] = true, true
			}
		}
		if !matched {
			valid := make([]string, len(synced))
			for i, name := range synced {
				valid[i] = name.String()
			}
			return nil, fmt.Errorf("lockstep: no synced table matches %q (synced: %s)", pattern, strings.Join(valid, ", "))
		}
	}
	return slices.DeleteFunc(slices.Clone(synced), func(name catalog.Name) bool { return !chosen[name] }), nil
}

// tableError names the table, and the cure if it was altered meanwhile.
func tableError(operation string, table *catalog.Table, err error) error {
	if errors.Is(err, catalog.ErrStale) {
		return fmt.Errorf("lockstep: %s of %s: %w; run it again", operation, table.Image, err)
	}
	return fmt.Errorf("lockstep: %s of %s: %w", operation, table.Image, err)
}
