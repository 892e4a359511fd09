package box

import (
	"context"
	"errors"
	"fmt"
	"slices"
	stdsync "sync"
	"sync/atomic"
)

// Cluster holds the connections to a set of shards. It is safe for concurrent use.
type Cluster struct {
	shards []*shard
}

// NewCluster checks the configuration. Connections are made on first use, and
// made again after a failure.
func NewCluster(config Config) (*Cluster, error) {
	shards, err := config.shards()
	if err != nil {
		return nil, fmt.Errorf("box: %w", err)
	}
	cluster := &Cluster{}
	for number, given := range shards {
		instances := func(addresses []string, replica bool) (list []*instance) {
			for _, address := range addresses {
				list = append(list, newInstance(Instance{number, address, replica}, given.Access, config.Wrap))
			}
			return list
		}
		cluster.shards = append(cluster.shards, &shard{
			number: number, masters: instances(given.Masters, false), replicas: instances(given.Replicas, true),
		})
	}
	return cluster, nil
}

// Shards returns the number of shards.
func (c *Cluster) Shards() int { return len(c.shards) }

// Ping checks that a master of every shard answers.
func (c *Cluster) Ping(ctx context.Context) error {
	return c.onMasters(ctx, c.shards, func(conn *connection) error { return conn.ping(ctx) })
}

// Close closes the connections. Requests in flight fail.
func (c *Cluster) Close() error {
	var errs []error
	for _, s := range c.shards {
		for _, server := range slices.Concat(s.masters, s.replicas) {
			errs = append(errs, server.close())
		}
	}
	return errors.Join(errs...)
}

func (c *Cluster) onMasters(ctx context.Context, shards []*shard, work func(*connection) error) error {
	return inParallel(shards, func(s *shard) error { return s.use(ctx, s.masters, work) })
}

// inParallel waits for the work on every shard, even once one has failed.
func inParallel(shards []*shard, work func(*shard) error) error {
	if len(shards) == 1 {
		return work(shards[0])
	}
	errs := make([]error, len(shards))
	var wg stdsync.WaitGroup
	for i, s := range shards {
		wg.Go(func() { errs[i] = work(s) })
	}
	wg.Wait()
	return errors.Join(errs...)
}

type shard struct {
	number            int
	masters, replicas []*instance
	turn              atomic.Uint32
}

// replicasFirst lists the replicas, starting with the one whose turn it is, and
// then the masters.
func (s *shard) replicasFirst() []*instance {
	if len(s.replicas) == 0 {
		return s.masters
	}
	first := s.turn.Add(1) % uint32(len(s.replicas))
	return slices.Concat(s.replicas[first:], s.replicas[:first], s.masters)
}

// use runs work on the first candidate that can serve it, leaving those that
// failed lately until last. It never repeats a write that may have been applied.
func (s *shard) use(ctx context.Context, candidates []*instance, work func(*connection) error) error {
	var failures []error
	for i, given := 0, len(candidates); i < len(candidates); i++ {
		server := candidates[i]
		if i < given && given > 1 && server.resting() {
			candidates = append(slices.Clip(candidates), server)
			continue
		}
		err := s.try(ctx, server, work)
		if err == nil {
			server.setFailed(false)
			return nil
		}
		link, broken := errors.AsType[linkError](err)
		if !broken && !errors.Is(err, errNotWritable) {
			return err
		}
		if errors.Is(ctx.Err(), context.Canceled) {
			return ctx.Err()
		}
		server.setFailed(true)
		failures = append(failures, fmt.Errorf("%s: %w", server.Address, err))
		if link.maybeApplied || ctx.Err() != nil {
			return &UnavailableError{Shard: s.number, MaybeApplied: link.maybeApplied, Err: errors.Join(failures...)}
		}
	}
	return &UnavailableError{Shard: s.number, Err: errors.Join(failures...)}
}

func (s *shard) try(ctx context.Context, server *instance, work func(*connection) error) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	conn, err := server.connect(ctx)
	if err != nil {
		return err
	}
	// A master that stands by is a replica, and would serve old data.
	if len(s.masters) > 1 && !server.Replica {
		if err := conn.checkWritable(ctx); err != nil {
			return err
		}
	}
	return work(conn)
}
