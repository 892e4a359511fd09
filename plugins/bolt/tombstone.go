package bolt

import (
	"encoding/binary"
	"strconv"
	"time"

	"go.etcd.io/bbolt"
)

// A tombstone keeps the version of a deleted row for at least this long, so
// that a late put cannot revive the row. Each period has a bucket, which is
// dropped whole.
const tombstonePeriod = 10 * time.Minute

// tombstones is one transaction's view of them.
type tombstones struct {
	root    *bbolt.Bucket
	current string
	periods []*bbolt.Bucket
}

// openTombstones drops all periods but the current one and the one before.
func openTombstones(tx *bbolt.Tx, now time.Time) (*tombstones, error) {
	period := now.Unix() / int64(tombstonePeriod.Seconds())
	t := &tombstones{root: own(tx, tombstonesBucket), current: strconv.FormatInt(period, 10)}
	for _, name := range bucketNames(t.root) {
		if name == t.current || name == strconv.FormatInt(period-1, 10) {
			t.periods = append(t.periods, t.root.Bucket([]byte(name)))
		} else if err := t.root.DeleteBucket([]byte(name)); err != nil {
			return nil, err
		}
	}
	return t, nil
}

func tombstoneKey(target, id string) []byte { return []byte(target + "\x00" + id) }

// version returns the latest version that deleted the id, or zero.
func (t *tombstones) version(target, id string) (version uint64) {
	for _, period := range t.periods {
		if value := period.Get(tombstoneKey(target, id)); value != nil {
			version = max(version, binary.BigEndian.Uint64(value))
		}
	}
	return version
}

func (t *tombstones) add(target, id string, version uint64) (err error) {
	period := t.root.Bucket([]byte(t.current))
	if period == nil {
		if period, err = t.root.CreateBucket([]byte(t.current)); err != nil {
			return err
		}
		t.periods = append(t.periods, period)
	}
	return period.Put(tombstoneKey(target, id), binary.BigEndian.AppendUint64(nil, version))
}
