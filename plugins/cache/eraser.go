package cache

import (
	"context"
	"fmt"
	"reflect"
	"slices"
	"sync/atomic"
	"time"

	"github.com/lockstep-sql/lockstep/image"
	"github.com/lockstep-sql/lockstep/sync"
)

// maxRowsByTag is how many of a watch's rows one transaction erases one by one.
// Past that it erases all, so a commit's cost stays bounded.
const maxRowsByTag = 1000

// eraser marks the tags that batches affect in one store.
type eraser struct {
	marker Marker
	// known holds the store's watches as of its last answer, by their text.
	known atomic.Pointer[map[string]*watch]
}

func (e *eraser) serves(marker Marker) bool {
	return reflect.ValueOf(marker).Comparable() && e.marker == marker
}

// erase marks for the watches it knows, and then for any that the store's answer
// reveals. One that is added later still belongs to a load that begins later.
func (e *eraser) erase(ctx context.Context, weights *weights, batch *sync.Batch, holder string, hold time.Duration) error {
	var known map[string]*watch
	if last := e.known.Load(); last != nil {
		known = *last
	}
	var tags []string
	for _, w := range known {
		tags = w.appendTags(ctx, tags, weights, batch)
	}
	texts, err := e.mark(ctx, tags, holder, hold)
	if err != nil || len(texts) == len(known) && !slices.ContainsFunc(texts, func(text string) bool { return known[text] == nil }) {
		return err
	}
	tags = nil
	current := make(map[string]*watch, len(texts))
	for _, text := range texts {
		if current[text] = known[text]; known[text] == nil {
			current[text] = parseWatch(text)
			tags = current[text].appendTags(ctx, tags, weights, batch)
		}
	}
	e.known.Store(&current)
	if len(tags) > 0 {
		_, err = e.mark(ctx, tags, holder, hold)
	}
	return err
}

func (e *eraser) mark(ctx context.Context, tags []string, holder string, hold time.Duration) ([]string, error) {
	slices.Sort(tags)
	watches, err := e.marker.Mark(ctx, slices.Compact(tags), holder, hold)
	if err != nil {
		return nil, fmt.Errorf("cache: erase: %w", err)
	}
	return watches, nil
}

// appendTags appends the tags of the old and new values that a batch affects,
// or the watch's own tag where those cannot be known.
func (w *watch) appendTags(ctx context.Context, tags []string, weights *weights, batch *sync.Batch) []string {
	var rows [][]string
	var table *image.Table
	var b binding
	affected := 0
	for _, c := range batch.Changes {
		if c.Table != table {
			table, b = c.Table, w.bind(c.Table)
		}
		if !b.covered || batch.Cause != sync.Repair && !b.affectedBy(c) {
			continue
		}
		// A repair knows a row's key, but not what its other columns held.
		if affected++; b.by == nil || batch.Cause == sync.Repair && !b.byKey || affected > maxRowsByTag {
			return append(tags, w.tag)
		}
		before, after := b.operands(c.Before), b.operands(c.After)
		if before != nil {
			rows = append(rows, before)
		}
		if after != nil && !slices.Equal(before, after) {
			rows = append(rows, after)
		}
	}
	if weights.replaceText(ctx, w.By, rows) != nil {
		return append(tags, w.tag)
	}
	for _, operands := range rows {
		tags = append(tags, w.rowTag(operands))
	}
	return tags
}
