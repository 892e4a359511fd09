// Package docstore holds what the mirrors for document stores have in common:
// field names, the ownership marker's name, and the division of a batch by target.
package docstore

import (
	"errors"
	stdsync "sync"

	"github.com/lockstep-sql/lockstep/sync"
)

// Marker is the field that says which table a document mirrors. A document
// without it is another program's.
const Marker = "_lockstep"

// EachTarget calls apply concurrently with each target's share of the writes.
func EachTarget(writes []sync.Write, apply func(target string, writes []sync.Write) error) error {
	if len(writes) == 0 {
		return nil
	}
	first, mixed := writes[0].Table.TargetName(), false
	for _, w := range writes {
		mixed = mixed || w.Table.TargetName() != first
	}
	if !mixed {
		return apply(first, writes)
	}
	shares := map[string][]sync.Write{}
	for _, w := range writes {
		shares[w.Table.TargetName()] = append(shares[w.Table.TargetName()], w)
	}
	return Each(shares, apply)
}

// Each calls apply concurrently for each entry, and waits for every call. The
// driver guards only the goroutine that it calls a plugin on, so Each guards its own.
func Each[K comparable, V any](entries map[K]V, apply func(K, V) error) error {
	errs := make([]error, len(entries))
	var wg stdsync.WaitGroup
	next := 0
	for key, value := range entries {
		slot := &errs[next]
		call := func() { *slot = sync.Guard(func() error { return apply(key, value) }) }
		if next++; next == len(entries) {
			call()
		} else {
			wg.Go(call)
		}
	}
	wg.Wait()
	return errors.Join(errs...)
}

// Split cuts items into runs that weigh at most limit. A heavier item goes alone.
func Split[T any](items []T, limit int, weight func(T) int) [][]T {
	var runs [][]T
	start, total := 0, 0
	for i, item := range items {
		w := weight(item)
		if total += w; total > limit && i > start {
			runs, start, total = append(runs, items[start:i]), i, w
		}
	}
	if start < len(items) {
		runs = append(runs, items[start:])
	}
	return runs
}
