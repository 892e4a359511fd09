package box

import (
	"errors"
	"fmt"
	"reflect"
	"slices"
)

// convertKey returns the stored form of a caller's key for the chosen index.
func (s Space[T]) convertKey(given any) (key tuple, err error) {
	index := &s.model.indexes[s.index]
	parts, isKey := given.(Key)
	if !isKey {
		parts = Key{given}
	}
	if len(parts) > len(index.fields) {
		return nil, fmt.Errorf("the key has %d values, and index %s has the fields %v", len(parts), index.Name, index.Fields)
	}
	key = make(tuple, len(parts))
	for i, part := range parts {
		if key[i], err = index.fields[i].convert(part); err != nil {
			return nil, index.fields[i].wrap(err)
		}
	}
	return key, nil
}

// identifies reports whether a key can match only one record of a shard.
func (i *index) identifies(key tuple) bool {
	return i.Unique && len(key) == len(i.fields) && !slices.Contains(key, value{})
}

// shardOfKey returns the shard that holds the key's records, or AllShards.
func (s Space[T]) shardOfKey(key tuple) (int, error) {
	index, shards := &s.model.indexes[s.index], s.cluster.Shards()
	switch {
	case s.shard != AllShards:
		return s.shard, nil
	case shards == 1:
		return 0, nil
	case index.shardParts != nil && slices.Max(index.shardParts) < len(key):
		values := make(tuple, len(index.shardParts))
		for i, part := range index.shardParts {
			values[i] = key[part]
		}
		return s.model.sharding.pick(values, shards)
	case s.model.shardOfKey == nil || len(key) == 0:
		return AllShards, nil
	}
	typed := make(Key, len(key))
	for i, f := range index.fields[:len(key)] {
		part := reflect.New(f.goType).Elem()
		if err := f.load(part, key[i]); err != nil {
			return 0, f.wrap(err)
		}
		typed[i] = part.Interface()
	}
	number := s.model.shardOfKey(index.Name, typed, shards)
	return number, checkShardChoice(number, shards)
}

func (s Space[T]) shardOfRecord(record reflect.Value) (int, error) {
	if s.shard != AllShards {
		return s.shard, nil
	}
	values, err := storeFields(record, s.model.shardFields)
	if err != nil {
		return 0, err
	}
	number, err := s.model.sharding.pick(values, s.cluster.Shards())
	if err == nil && number == AllShards {
		err = errors.New("the shard function chose all shards for a new record; name one with OnShard")
	}
	return number, err
}

func (s Space[T]) shardsNumbered(number int) []*shard {
	if number == AllShards {
		return s.cluster.shards
	}
	return s.cluster.shards[number : number+1]
}
