package box

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"reflect"
	"slices"

	"github.com/tarantool/go-tarantool/v3"
)

// selectsInFlight bounds the requests that one select has open on a connection,
// so that the last of many does not time out waiting for its turn.
const selectsInFlight = 512

// Result is what a select found.
type Result[T any] struct {
	// Records is in the order of the keys, and for each key in the index's order.
	Records []*Record[T]
	// Missing lists the shards that a Partial select had to do without.
	Missing []int
}

// Values returns the value of each record.
func (r Result[T]) Values() []T {
	values := make([]T, len(r.Records))
	for i, record := range r.Records {
		values[i] = record.value
	}
	return values
}

// Keys turns a slice into the arguments of Select.
func Keys[K any](keys []K) []any {
	list := make([]any, len(keys))
	for i, key := range keys {
		list[i] = key
	}
	return list
}

// Get returns the first record that has the key, or ErrNotFound.
func (s Space[T]) Get(ctx context.Context, key any) (*Record[T], error) {
	s.limit = 1
	result, unavailable, err := s.find(ctx, []any{key})
	switch {
	case err != nil:
		return nil, s.wrap(err)
	case len(result.Records) > 0:
		return result.Records[0], nil
	}
	return nil, s.wrap(cmp.Or(unavailable, ErrNotFound))
}

// Select returns the records that have any of the keys. It asks each shard for
// all of its keys at once, and the shards in parallel. A key that can match
// several records needs a limit. The empty Key matches every record.
func (s Space[T]) Select(ctx context.Context, keys ...any) (Result[T], error) {
	result, _, err := s.find(ctx, keys)
	return result, s.wrap(err)
}

// lookup is one key's request to one shard.
type lookup[T any] struct {
	key   tuple
	limit uint32
	shard int
	found recordDecoder[T]
	// first marks the first of a key's lookups, which are adjacent.
	first bool
}

func (s Space[T]) find(ctx context.Context, keys []any) (result Result[T], unavailable, err error) {
	lookups, shards, err := s.plan(keys)
	if err != nil {
		return Result[T]{}, nil, err
	}
	var outages []error
	if s.partial {
		outages = make([]error, s.cluster.Shards())
	}
	err = inParallel(shards, func(source *shard) error {
		candidates := source.masters
		if s.replicas {
			candidates = source.replicasFirst()
		}
		err := s.use(ctx, source, candidates, func(conn *connection, b *binding) error { return s.ask(ctx, conn, b, lookups) })
		if _, down := errors.AsType[*UnavailableError](err); down && s.partial {
			outages[source.number] = err
			return nil
		}
		return err
	})
	if err != nil {
		return Result[T]{}, nil, err
	}
	for number, outage := range outages {
		if outage != nil {
			result.Missing = append(result.Missing, number)
		}
	}
	if result.Records, err = s.merge(lookups, result.Missing); err != nil {
		return Result[T]{}, nil, err
	}
	return result, errors.Join(outages...), nil
}

// plan returns the lookups for the distinct keys, and the shards that they go to.
func (s Space[T]) plan(keys []any) (lookups []lookup[T], shards []*shard, err error) {
	if s.err != nil {
		return nil, nil, s.err
	}
	index := &s.model.indexes[s.index]
	lookups = make([]lookup[T], 0, len(keys))
	seen := make(map[value]bool, len(keys)-min(len(keys), 1))
	for _, given := range keys {
		key, err := s.convertKey(given)
		if err != nil {
			return nil, nil, err
		}
		if len(keys) > 1 {
			id := key.identity()
			if seen[id] {
				continue
			}
			seen[id] = true
		}
		limit := cmp.Or(s.limit, index.Limit)
		if limit == 0 && !index.identifies(key) {
			return nil, nil, fmt.Errorf("the key can match several records of index %s; set a Limit, here or on the index", index.Name)
		}
		number, err := s.shardOfKey(key)
		if err != nil {
			return nil, nil, err
		}
		for i, source := range s.shardsNumbered(number) {
			lookups = append(lookups, lookup[T]{
				key: key, limit: uint32(min(cmp.Or(limit, math.MaxInt32), math.MaxInt32)), shard: source.number, first: i == 0,
			})
			if !slices.Contains(shards, source) {
				shards = append(shards, source)
			}
		}
	}
	return lookups, shards, nil
}

// identity is equal for equal keys.
func (t tuple) identity() value {
	if len(t) == 1 {
		return t[0]
	}
	return value{kind: kindOther, text: string(pack(t))}
}

// ask sends a shard's lookups before it waits for any of them.
func (s Space[T]) ask(ctx context.Context, conn *connection, b *binding, lookups []lookup[T]) error {
	indexID, err := b.indexID(s.model, s.index)
	if err != nil {
		return err
	}
	request := tarantool.NewSelectRequest(b.id).Index(indexID)
	futures := make([]tarantool.Future, min(len(lookups), selectsInFlight))
	for window := range slices.Chunk(lookups, selectsInFlight) {
		for i := range window {
			if l := &window[i]; l.shard == conn.Shard {
				futures[i] = conn.doer.Do(request.Key(&l.key).Limit(l.limit))
			}
		}
		for i := range window {
			if l := &window[i]; l.shard == conn.Shard {
				l.found = recordDecoder[T]{binding: b, from: &conn.Instance}
				if err := await(ctx, futures[i], &l.found); err != nil {
					return err
				}
			}
		}
	}
	return nil
}

// merge puts the records of each key together, within the key's limit.
func (s Space[T]) merge(lookups []lookup[T], missing []int) ([]*Record[T], error) {
	total := 0
	for i := range lookups {
		if slices.Contains(missing, lookups[i].shard) {
			lookups[i].found.records = nil
		}
		total += len(lookups[i].found.records)
	}
	if total == 0 {
		return nil, nil
	}
	family := s.newFamily()
	records := make([]*Record[T], 0, total)
	start, sources := 0, 0
	for i := range lookups {
		l := &lookups[i]
		if l.first {
			start, sources = len(records), 0
		}
		for j := range l.found.records {
			l.found.records[j].family = family
			records = append(records, &l.found.records[j])
		}
		sources += min(len(l.found.records), 1)
		if last := i+1 == len(lookups) || lookups[i+1].first; last && sources > 1 {
			if err := s.sort(records[start:]); err != nil {
				return nil, err
			}
			records = records[:start+min(len(records)-start, int(l.limit))]
		}
	}
	// The caller may reorder its slice while links read the family's.
	if len(records) > 1 {
		family.members = slices.Clone(records)
	}
	return records, nil
}

// sort orders records as one shard would: by the index, then by the primary key.
func (s Space[T]) sort(records []*Record[T]) (err error) {
	type keyed struct {
		key    tuple
		record *Record[T]
	}
	fields := slices.Concat(s.model.indexes[s.index].fields, s.model.indexes[0].fields)
	list := make([]keyed, len(records))
	for i, record := range records {
		list[i].record = record
		if list[i].key, err = storeFields(reflect.ValueOf(&record.value).Elem(), fields); err != nil {
			return err
		}
	}
	slices.SortStableFunc(list, func(a, b keyed) int { return slices.CompareFunc(a.key, b.key, compareValues) })
	for i := range list {
		records[i] = list[i].record
	}
	return nil
}
