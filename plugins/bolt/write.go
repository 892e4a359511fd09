package bolt

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"go.etcd.io/bbolt"

	"github.com/lockstep-sql/lockstep/image"
	"github.com/lockstep-sql/lockstep/internal/coalesce"
	"github.com/lockstep-sql/lockstep/sync"
)

// fillPercent suits keys that mostly rise. bbolt's default leaves pages half empty.
const fillPercent = 0.9

// targetWrites is a batch's share for one table, encoded ahead of the file's
// one write lock.
type targetWrites struct {
	table      *image.Table
	version    uint64
	layoutID   layoutID
	layoutJSON []byte
	rows       []rowWrite
	// unversioned deletes whatever is there, and leaves no tombstone.
	unversioned bool
}

type rowWrite struct {
	id    string
	row   image.Row
	value []byte // nil for a delete
}

// Sync applies a batch and its index entries in one durable transaction,
// leaving alone the rows that hold a later version.
func (s *Store) Sync(ctx context.Context, batch *sync.Batch) error {
	var (
		request []targetWrites
		buffer  []byte
	)
	position := map[*image.Table]int{}
	writes := batch.Writes()
	for _, write := range writes {
		i, seen := position[write.Table]
		if !seen {
			if err := s.checkTable(write.Table); err != nil {
				return err
			}
			i, position[write.Table] = len(request), len(request)
			id, text := encodeLayout(write.Table)
			request = append(request, targetWrites{table: write.Table, version: batch.Version, layoutID: id, layoutJSON: text})
			if i == 0 {
				request[0].rows = make([]rowWrite, 0, len(writes))
			}
		}
		row := rowWrite{id: write.ID, row: write.Row}
		if !write.Delete {
			buffer = appendEntry(buffer[:0], request[i].layoutID, batch.Version, write.Row)
			row.value = slices.Clone(buffer)
		}
		request[i].rows = append(request[i].rows, row)
	}
	return s.commit(ctx, request)
}

// Remove deletes documents by id, whatever their version.
func (s *Store) Remove(ctx context.Context, table *image.Table, ids []string) error {
	if err := s.checkTable(table); err != nil {
		return err
	}
	writes := targetWrites{table: table, unversioned: true}
	for _, id := range ids {
		writes.rows = append(writes.rows, rowWrite{id: id})
	}
	return s.commit(ctx, []targetWrites{writes})
}

func (s *Store) checkTable(table *image.Table) error {
	if table.TargetName() == ownBucket {
		return fmt.Errorf("bolt: table %s: the target %s is reserved; choose another", table, ownBucket)
	}
	for _, index := range s.indexes[table.TargetName()] {
		if err := index.check(table); err != nil {
			return err
		}
	}
	return nil
}

func (s *Store) commit(ctx context.Context, request []targetWrites) error {
	if err := ctx.Err(); err != nil || len(request) == 0 {
		return err
	}
	// bbolt splits pages only at commit, so keys out of order cost quadratic time.
	for _, writes := range request {
		slices.SortFunc(writes.rows, func(a, b rowWrite) int { return strings.Compare(a.id, b.id) })
	}
	if _, err := s.commits.Do(ctx, request); err != nil {
		return fmt.Errorf("bolt: %w", err)
	}
	return nil
}

type call = coalesce.Call[[]targetWrites, struct{}]

// flush commits the calls together. If that fails, each tries alone, so that an
// error reaches only the call that caused it.
func (s *Store) flush(ctx context.Context, calls []*call) {
	err := s.update(func(tx *bbolt.Tx) error {
		deleted, err := openTombstones(tx, s.now())
		if err != nil {
			return err
		}
		for _, c := range calls {
			for _, writes := range c.In {
				if err := s.apply(tx, deleted, writes); err != nil {
					return fmt.Errorf("table %s: %w", writes.table, err)
				}
			}
		}
		return nil
	})
	if err == nil || len(calls) == 1 {
		calls[0].Err = err
		return
	}
	for i := range calls {
		s.flush(ctx, calls[i:i+1])
	}
}

func (s *Store) apply(tx *bbolt.Tx, deleted *tombstones, writes targetWrites) error {
	target := writes.table.TargetName()
	bucket, err := tx.CreateBucketIfNotExists([]byte(target))
	if err != nil {
		return err
	}
	bucket.FillPercent = fillPercent
	if layouts := own(tx, layoutsBucket); writes.layoutJSON != nil && layouts.Get(writes.layoutID[:]) == nil {
		if err := layouts.Put(writes.layoutID[:], writes.layoutJSON); err != nil {
			return err
		}
	}
	edits := newIndexEdits(s.indexes[target])
	var key []byte
	for _, write := range writes.rows {
		key = append(key[:0], write.id...)
		old, exists := s.parseEntry(tx, bucket.Get(key))
		stale := exists && old.version > writes.version || !exists && deleted.version(target, write.id) > writes.version
		if stale && !writes.unversioned {
			continue
		}
		if len(edits) > 0 {
			var before, after Record
			if exists {
				before = old.record(write.id)
			}
			if write.value != nil {
				after = Record{ID: write.id, Table: writes.table, Row: write.row}
			}
			edits.replace(before, after)
		}
		if write.value != nil {
			err = bucket.Put(key, write.value)
		} else if err = bucket.Delete(key); err == nil && !writes.unversioned {
			err = deleted.add(target, write.id, writes.version)
		}
		if err != nil {
			return err
		}
	}
	return edits.apply(tx)
}
