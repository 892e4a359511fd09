package box

import (
	"fmt"
	"hash/crc32"
	"strings"
)

// AllShards is a shard function's answer when any shard may hold the record.
const AllShards = -1

// sharding picks a shard from the values of some fields.
type sharding struct {
	fields []string
	// custom replaces the hash, if set.
	custom func(values tuple, shards int) (int, error)
}

// pick returns a shard's number or AllShards.
func (s sharding) pick(values tuple, shards int) (int, error) {
	switch {
	case shards == 1:
		return 0, nil
	case s.custom == nil:
		// A CRC's low bits follow patterns in the keys, so mix before dividing.
		mixed := crc32.ChecksumIEEE(pack(values)) * 0x9E3779B1
		return int(uint64(mixed) * uint64(shards) >> 32), nil
	}
	number, err := s.custom(values, shards)
	if err != nil {
		return 0, err
	}
	return number, checkShardChoice(number, shards)
}

func checkShardChoice(number, shards int) error {
	if number < AllShards || number >= shards {
		return fmt.Errorf("the shard function chose shard %d, and the cluster has shards 0 to %d", number, shards-1)
	}
	return nil
}

// describe is stored with a mirror, so that a reader that would look on the
// wrong shard finds out.
func (s sharding) describe(shards int) string {
	method := "hash"
	if s.custom != nil {
		method = "function"
	}
	return fmt.Sprintf("%s(%s) over %d", method, strings.Join(s.fields, ", "), shards)
}
