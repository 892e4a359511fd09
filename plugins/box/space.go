package box

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"

	"github.com/tarantool/go-tarantool/v3"
)

// Key holds the values of an index's fields, or of the leading ones. Wherever a
// key is wanted, a key of one field may be given as the bare value.
type Key []any

// Space is a model on a cluster. It is a small value that is safe for concurrent
// use, and each option returns a copy:
//
//	users.By("city").Limit(10).FromReplicas().Select(ctx, "Oslo", "Lima")
type Space[T any] struct {
	model   *layout
	cluster *Cluster

	index    int
	limit    int
	shard    int
	replicas bool
	partial  bool
	err      error // from an option, for the next request to return
}

// On returns the model's space on a cluster, without connecting.
func (m *Model[T]) On(cluster *Cluster) Space[T] {
	return Space[T]{model: m.layout, cluster: cluster, shard: AllShards}
}

// By selects by the named index, in place of the primary.
func (s Space[T]) By(name string) Space[T] {
	if s.index = slices.IndexFunc(s.model.indexes, func(i index) bool { return i.Name == name }); s.index < 0 {
		var names []string
		for _, index := range s.model.indexes {
			names = append(names, index.Name)
		}
		s.index, s.err = 0, fmt.Errorf("no index is named %q; the indexes are %v", name, names)
	}
	return s
}

// Limit sets the most records that a select returns for each key.
func (s Space[T]) Limit(records int) Space[T] {
	if s.limit = records; records < 1 {
		s.err = errors.New("a limit must be positive")
	}
	return s
}

// OnShard sends selects, inserts and deletes to one shard, whatever their keys.
func (s Space[T]) OnShard(number int) Space[T] {
	if s.shard = number; number < 0 || number >= s.cluster.Shards() {
		s.err = fmt.Errorf("there is no shard %d; the cluster has shards 0 to %d", number, s.cluster.Shards()-1)
	}
	return s
}

// FromReplicas selects from a shard's replicas in turn, or from its master if
// none answers. A replica may lag, and its records are read-only.
func (s Space[T]) FromReplicas() Space[T] {
	s.replicas = true
	return s
}

// Partial lets a select succeed without the shards that are unavailable, which
// it lists in Result.Missing.
func (s Space[T]) Partial() Space[T] {
	s.partial = true
	return s
}

// Delete deletes the record with the primary key, or returns ErrNotFound.
func (s Space[T]) Delete(ctx context.Context, primaryKey any) error {
	return s.wrap(s.deleteByKey(ctx, primaryKey))
}

func (s Space[T]) deleteByKey(ctx context.Context, primaryKey any) error {
	if s.err != nil {
		return s.err
	}
	if s.index != 0 {
		return errors.New("a delete goes by the primary key, and not with By")
	}
	key, err := s.convertKey(primaryKey)
	if err != nil {
		return err
	}
	if primary := s.model.indexes[0]; len(key) != len(primary.fields) {
		return fmt.Errorf("a delete needs the whole primary key %v", primary.Fields)
	}
	number, err := s.shardOfKey(key)
	if err != nil {
		return err
	}
	return s.delete(ctx, s.shardsNumbered(number), key)
}

func (s Space[T]) delete(ctx context.Context, shards []*shard, key tuple) error {
	var found atomic.Bool
	err := inParallel(shards, func(target *shard) error {
		return s.write(ctx, target, func(conn *connection, b *binding) error {
			var deleted []ignored
			err := conn.do(ctx, tarantool.NewDeleteRequest(b.id).Index(0).Key(key), &deleted)
			if len(deleted) > 0 {
				found.Store(true)
			}
			return err
		})
	})
	if err == nil && !found.Load() {
		return ErrNotFound
	}
	return err
}

// write runs one request that changes the space, on a master of the shard.
func (s Space[T]) write(ctx context.Context, target *shard, send func(*connection, *binding) error) error {
	if s.model.mirror {
		return ErrReadOnly
	}
	return s.use(ctx, target, target.masters, func(conn *connection, b *binding) error {
		if b.mirror {
			return ErrReadOnly
		}
		return unrepeatable(send(conn, b))
	})
}

func (s Space[T]) use(ctx context.Context, target *shard, candidates []*instance, work func(*connection, *binding) error) error {
	return target.use(ctx, candidates, func(conn *connection) error {
		return conn.bound(ctx, s.model, s.cluster.Shards(), func(b *binding) error { return work(conn, b) })
	})
}

func (s Space[T]) wrap(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("box: %s: %w", s.model, err)
}
