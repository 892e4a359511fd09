package admin_test

import (
	"context"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/lockstep-sql/lockstep/driver"
	"github.com/lockstep-sql/lockstep/sync"
)

const liveRows = 600

func TestBackfillAndVerifyBesideWrites(t *testing.T) {
	for name, open := range sinks {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			sink := open(t)
			a := start(t, newItems(t, liveRows), sink, nil)
			a.duringWrites(t, liveRows, func(options driver.AdminOptions) { a.backfill(t, options) })
			a.wantMirrored(t, sink)

			a.duringWrites(t, liveRows, func(options driver.AdminOptions) {
				if alarms := a.verify(t, driver.VerifyOptions{Options: options}); alarms != nil {
					t.Errorf("false alarms: %q", alarms)
				}
			})

			a.Exec(t, "UPDATE items SET note = 'bypassed' WHERE id % 3 = 0", "DELETE FROM items WHERE id % 7 = 0",
				"INSERT INTO items VALUES (-1, 0, 'bypassed')")
			a.duringWrites(t, liveRows, func(options driver.AdminOptions) {
				if a.verify(t, driver.VerifyOptions{Options: options, Fix: true}) == nil {
					t.Error("verify --fix found nothing")
				}
			})
			a.wantMirrored(t, sink)
		})
	}
}

// With versions gone and chunks slow to land, only the row locks keep the order.
func TestBackfillNeedsNoVersions(t *testing.T) {
	t.Parallel()
	store := newBolt(t)
	a := start(t, newItems(t, liveRows), hooked{store, func(ctx context.Context, batch *sync.Batch) error {
		if batch.Cause == sync.Repair {
			time.Sleep(20 * time.Millisecond)
		}
		return store.Sync(ctx, &sync.Batch{Changes: batch.Changes})
	}}, nil)
	a.duringWrites(t, liveRows, func(options driver.AdminOptions) { a.backfill(t, options) })
	a.wantMirrored(t, store)
}

var everySortOfWrite = []string{"INSERT INTO items VALUES (100, 0, 'new')", "UPDATE items SET n = 1 WHERE id = 1", "DELETE FROM items WHERE id = 2"}

func TestVerifyWaitsForACommitInFlight(t *testing.T) {
	t.Parallel()
	for _, statement := range everySortOfWrite {
		t.Run(statement[:6], func(t *testing.T) {
			t.Parallel()
			store := newBolt(t)
			a := start(t, newItems(t, 10), store, nil)
			a.backfill(t, driver.AdminOptions{})
			duringCommit(t, a.Database, store, []string{statement}, func() { a.wantDifferences(t) })
		})
	}
}

func TestReindexBesideWrites(t *testing.T) {
	t.Parallel()
	x, database := newIndex(t), newItems(t, liveRows)
	sink := x.open(t)
	application, tool := start(t, database, sink, nil), start(t, database, x.open(t), nil)
	tool.backfill(t, driver.AdminOptions{})
	if count := x.do(t, "GET", "items/_count", ""); !strings.Contains(count, `"count":600`) {
		t.Errorf("a search right after the backfill gave %s", count)
	}
	old := x.do(t, "GET", "items/_alias", "")

	ctx, cancel := context.WithCancel(t.Context())
	if _, err := tool.Reindex(ctx, driver.AdminOptions{Progress: func(driver.Progress) { cancel() }}); !errors.Is(err, context.Canceled) {
		t.Errorf("an interrupted reindex returned %v", err)
	}
	if now := x.do(t, "GET", "*/_alias", ""); now != old {
		t.Errorf("an interrupted reindex left %s in place of %s", now, old)
	}

	application.duringWrites(t, liveRows, func(options driver.AdminOptions) {
		_, err := tool.Reindex(t.Context(), options)
		must(t, err)
	})
	if x.do(t, "GET", "items/_alias", "") == old {
		t.Error("the alias has not moved")
	}
	application.wantMirrored(t, sink)
}

// pausingIndex is pausing, and can still be rebuilt.
type pausingIndex struct {
	pausing
	sync.Rebuilder
}

func TestReindexKeepsACommitInFlight(t *testing.T) {
	t.Parallel()
	for name, toolOf := range map[string]func(*testing.T, index, *app) *app{
		"another process":  func(t *testing.T, x index, writer *app) *app { return start(t, writer.Database, x.open(t), nil) },
		"the same process": func(_ *testing.T, _ index, writer *app) *app { return writer },
		"another identity": func(t *testing.T, x index, writer *app) *app {
			return start(t, writer.Database, sync.FanOut(x.open(t), newBolt(t)), nil)
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			x := newIndex(t)
			sink := x.open(t)
			plugin := pausingIndex{pausing{sink, make(chan struct{})}, sink}
			writer := start(t, newItems(t, 10), plugin, nil)
			writer.backfill(t, driver.AdminOptions{})
			writer.duringCommit(t, plugin.synced, everySortOfWrite, func() {
				_, err := toolOf(t, x, writer).Reindex(t.Context(), driver.AdminOptions{})
				must(t, err)
			})
			writer.wantMirrored(t, sink)
		})
	}
}

// The old index refuses the row's undo and its repair too, so its intent stays.
func TestReindexCuresARowThatTheOldIndexRefuses(t *testing.T) {
	t.Parallel()
	for name, spoil := range map[string]func(*testing.T, index, *app){
		"a changed type": func(t *testing.T, _ index, a *app) {
			a.Exec(t, "ALTER TABLE items MODIFY n VARCHAR(9)", "UPDATE items SET n = 'many' WHERE id = 1")
		},
		"a foreign version": func(t *testing.T, x index, _ *app) {
			x.do(t, "PUT", "items/_doc/1?version_type=external&version=9000000000000000000", "{}")
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			x := newIndex(t)
			sink := x.open(t)
			a := start(t, newItems(t, 10), sink, nil)
			a.backfill(t, driver.AdminOptions{})
			spoil(t, x, a)
			const write = "UPDATE items SET note = 'changed' WHERE id = 1"
			if _, err := a.db.Exec(write); !errors.Is(err, driver.ErrRefused) {
				t.Fatalf("the write returned %v", err)
			}
			_, err := a.Reindex(t.Context(), driver.AdminOptions{})
			must(t, err)
			_, err = a.db.Exec(write)
			must(t, err)
			a.wantMirrored(t, sink)
		})
	}
}

func TestReindexFillsFromEveryShard(t *testing.T) {
	t.Parallel()
	a := start(t, newShards(t), newIndex(t).open(t), rules{"shard_*": {Target: "all"}})
	copied, err := a.Reindex(t.Context(), driver.AdminOptions{Tables: []string{"shard_1"}})
	if err != nil || len(copied) != 2 {
		t.Fatalf("Reindex = %v, %v", copied, err)
	}
	a.wantDifferences(t)
}
