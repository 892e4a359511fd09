package box

import (
	"context"
	"errors"
	"slices"

	"github.com/lockstep-sql/lockstep/image"
	"github.com/lockstep-sql/lockstep/sync"
)

// maxStaleAttempts bounds the retries while other processes alter a space.
const maxStaleAttempts = 10

// share is what one shard must do for one table.
type share struct {
	target        *target
	puts, deletes []sync.Write
	// evictions are deletes that leave a tombstone only if they find the row.
	evictions []sync.Write
}

// Sync applies a batch in one transaction on each shard that it concerns.
func (p *Plugin) Sync(ctx context.Context, batch *sync.Batch) error {
	plan, err := p.route(batch)
	if err != nil {
		return named(err)
	}
	var shards []*shard
	for number, shares := range plan {
		if slices.ContainsFunc(shares, (*share).hasWork) {
			shards = append(shards, p.cluster.shards[number])
		}
	}
	err = p.cluster.onMasters(ctx, shards, func(conn *connection) (err error) {
		for range maxStaleAttempts {
			if err = p.apply(ctx, conn, batch.Version, plan[conn.Shard]); !errors.Is(err, errStale) {
				break
			}
		}
		return err
	})
	if err == nil && len(plan) > 1 {
		p.announce(ctx, plan[0])
	}
	return named(err)
}

func (s *share) hasWork() bool { return len(s.puts)+len(s.deletes)+len(s.evictions) > 0 }

// announce creates a new space on the shards that have no row for it yet, where
// a select on all shards would fail. It tries once: a shard that is down must
// not hold up writes to the others, and gets the space with its first row.
func (p *Plugin) announce(ctx context.Context, shares []*share) {
	for _, s := range shares {
		if _, seen := p.announced.LoadOrStore(s.target.TargetName(), true); !seen {
			_ = p.cluster.onMasters(ctx, p.cluster.shards, func(conn *connection) error {
				_, err := s.target.place(ctx, conn)
				return err
			})
		}
	}
}

// route returns, for each shard, a share for each table of the batch.
func (p *Plugin) route(batch *sync.Batch) ([][]*share, error) {
	plan := make([][]*share, p.cluster.Shards())
	column := map[*image.Table]int{}
	var origins map[rowID]image.Change
	for _, write := range batch.Writes() {
		i, seen := column[write.Table]
		if !seen {
			t, err := p.targetOf(write.Table)
			if err != nil {
				return nil, err
			}
			i, column[write.Table] = len(plan[0]), len(plan[0])
			for number := range plan {
				plan[number] = append(plan[number], &share{target: t})
			}
		}
		t, repair := plan[0][i].target, batch.Cause == sync.Repair

		// A repair's delete has only the key, which may not tell the shard.
		var err error
		home := AllShards
		if t.keyDecidesShard || !repair || !write.Delete {
			if home, err = t.shardOf(write.Row); err != nil {
				return nil, err
			}
		}
		origin := home
		if !t.keyDecidesShard && !repair {
			if origins == nil {
				origins = originsOf(batch)
			}
			if origin, err = p.originOf(origins[rowID{t.TargetName(), write.ID}], t, home); err != nil {
				return nil, err
			}
		}
		for number := range plan {
			switch s := plan[number][i]; {
			case number == home && !write.Delete:
				s.puts = append(s.puts, write)
			case number == home || number == origin || repair && !t.keyDecidesShard:
				s.deletes = append(s.deletes, write)
			case repair: // the row is elsewhere only if the shards have changed
				s.evictions = append(s.evictions, write)
			}
		}
	}
	return plan, nil
}

type rowID struct{ space, id string }

// originsOf finds the rows that existed before the batch.
func originsOf(batch *sync.Batch) map[rowID]image.Change {
	origins := map[rowID]image.Change{}
	for _, change := range batch.Net() {
		if change.Before != nil {
			origins[rowID{change.Table.TargetName(), change.Table.ID(change.Before)}] = change
		}
	}
	return origins
}

// originOf returns the shard that a row was on, or home if the row is new.
func (p *Plugin) originOf(change image.Change, t *target, home int) (_ int, err error) {
	if change.Before == nil {
		return home, nil
	}
	if change.Table != t.Table {
		if t, err = p.targetOf(change.Table); err != nil {
			return 0, err
		}
	}
	return t.shardOf(change.Before)
}

// packedShare is a share as procedure.lua takes it. Each list is flat: an id
// and a key for each row, and in Puts the tuple as well.
type packedShare struct {
	Space     string   `msgpack:"space"`
	Token     string   `msgpack:"token"`
	Table     string   `msgpack:"table"`
	Puts      []string `msgpack:"puts"`
	Deletes   []string `msgpack:"deletes"`
	Evictions []string `msgpack:"evictions"`
}

func (p *Plugin) apply(ctx context.Context, conn *connection, version uint64, shares []*share) error {
	var packed []packedShare
	for _, s := range shares {
		if !s.hasWork() {
			continue
		}
		placed, err := s.target.place(ctx, conn)
		if err != nil {
			return err
		}
		packed = append(packed, s.pack(placed))
	}
	err := conn.call(ctx, &ignored{}, "apply", version, p.tombstoneLifetime.Seconds(), packed)
	if err != nil {
		for _, s := range shares {
			conn.placements.Delete(placementKeyOf(s.target.Table))
		}
	}
	return err
}

func (s *share) pack(placed *placement) packedShare {
	packKeys := func(writes []sync.Write) []string {
		list := make([]string, 0, 2*len(writes))
		for _, write := range writes {
			list = append(list, write.ID, string(s.target.packKey(write.Row)))
		}
		return list
	}
	puts, scratch := make([]string, 0, 3*len(s.puts)), make(tuple, placed.width)
	for _, write := range s.puts {
		puts = append(puts, write.ID, string(s.target.packKey(write.Row)), string(placed.packRow(write.Row, scratch)))
	}
	return packedShare{
		Space: s.target.TargetName(), Token: placed.token, Table: s.target.String(),
		Puts: puts, Deletes: packKeys(s.deletes), Evictions: packKeys(s.evictions),
	}
}
