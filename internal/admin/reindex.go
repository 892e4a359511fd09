package admin

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/lockstep-sql/lockstep/image"
	"github.com/lockstep-sql/lockstep/internal/catalog"
	"github.com/lockstep-sql/lockstep/sync"
)

// Reindex rebuilds the targets of the chosen tables, each from all the tables
// that share it. On an error it returns the tables of the targets that were
// swapped; the others keep their old copy.
func (o *Operator) Reindex(ctx context.Context, options Options) (copied []Copied, err error) {
	if options, err = options.withDefaults(); err != nil {
		return nil, err
	}
	mirrors, err := o.mirrors(ctx)
	if err != nil {
		return nil, err
	}
	var rebuilders []sync.Rebuilder
	for _, mirror := range mirrors {
		if rebuilder, ok := mirror.(sync.Rebuilder); ok {
			rebuilders = append(rebuilders, rebuilder)
		}
	}
	if rebuilders == nil {
		return nil, errors.New("lockstep: this sink has no index to rebuild and swap; backfill rewrites its rows in place")
	}
	targets, err := o.chooseTargets(ctx, options.Tables)
	if err != nil {
		return nil, err
	}
	if err := o.Coordinator.Ready(ctx); err != nil {
		return nil, err
	}
	for _, tables := range targets {
		for _, rebuilder := range rebuilders {
			results, err := o.rebuild(ctx, rebuilder, tables, options)
			if err != nil {
				return copied, err
			}
			copied = append(copied, results...)
		}
	}
	return copied, nil
}

// chooseTargets returns the tables of each target that a chosen table has.
func (o *Operator) chooseTargets(ctx context.Context, patterns []string) (targets [][]*catalog.Table, err error) {
	chosen, err := o.choose(ctx, patterns)
	if err != nil {
		return nil, err
	}
	all := chosen
	if len(patterns) > 0 {
		if all, err = o.choose(ctx, nil); err != nil {
			return nil, err
		}
	}
	seen := map[string]bool{}
	for _, table := range chosen {
		if target := table.Image.TargetName(); !seen[target] {
			seen[target] = true
			targets = append(targets, slices.DeleteFunc(slices.Clone(all), func(t *catalog.Table) bool { return t.Image.TargetName() != target }))
		}
	}
	return targets, nil
}

func (o *Operator) rebuild(ctx context.Context, rebuilder sync.Rebuilder, tables []*catalog.Table, options Options) (copied []Copied, err error) {
	images := make([]*image.Table, len(tables))
	for i, table := range tables {
		images[i] = table.Image
	}
	err = rebuilder.Rebuild(ctx, images, func(ctx context.Context, fresh sync.Plugin) error {
		// A transaction that has written to the old copy alone, and is yet to
		// commit, has rows that the sweep may not see.
		if err := o.Coordinator.AwaitCommits(ctx, tables); err != nil {
			return fmt.Errorf("lockstep: waiting for the commits in flight: %w", err)
		}
		for _, table := range tables {
			s, err := o.newSweep(ctx, table, "copy", options)
			if err == nil {
				err = s.run(ctx, nil, o.copyTo(s, fresh), nil)
			}
			if err != nil {
				return tableError("reindex", table, err)
			}
			copied = append(copied, Copied{Table: table.Image.String(), Target: table.Image.TargetName(), Rows: s.rows()})
		}
		return nil
	})
	return copied, err
}
