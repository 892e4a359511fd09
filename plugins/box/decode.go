package box

import (
	"fmt"
	"reflect"

	"github.com/vmihailenco/msgpack/v5"
)

// recordDecoder reads the tuples of an answer straight into records.
type recordDecoder[T any] struct {
	binding *binding
	from    *Instance
	records []Record[T]
}

func (r *recordDecoder[T]) DecodeMsgpack(d *msgpack.Decoder) error {
	count, err := d.DecodeArrayLen()
	if err != nil {
		return err
	}
	r.records = make([]Record[T], max(count, 0))
	for i := range r.records {
		record := &r.records[i]
		record.shard, record.fromReplica, record.mirrored, record.exists = r.from.Shard, r.from.Replica, r.binding.mirror, true
		if record.sparse, err = r.binding.decode(d, record.fields()); err != nil {
			return err
		}
	}
	return nil
}

// decode reads a tuple into a struct. Fields past the description are skipped.
// Sparse reports that the tuple lacks a value that the struct now shows.
func (b *binding) decode(d *msgpack.Decoder, record reflect.Value) (sparse bool, err error) {
	length, err := d.DecodeArrayLen()
	if err != nil {
		return false, err
	}
	if length > len(b.fieldAt) && len(b.absent) > 0 {
		return false, errStale // the mirror has gained a field, which may be one of ours
	}
	for position := range max(length, len(b.fieldAt)) {
		var stored value
		if position < length {
			if stored, err = decodeValue(d); err != nil {
				return false, err
			}
		}
		if position >= len(b.fieldAt) || b.fieldAt[position] == nil {
			continue
		}
		f := b.fieldAt[position]
		sparse = sparse || position >= length || stored.kind == kindNull && !f.nullable
		if err := f.load(f.of(record), stored); err != nil {
			return false, fmt.Errorf("%w: %w", ErrShape, f.wrap(err))
		}
	}
	for _, f := range b.absent {
		if f.load(f.of(record), value{}) != nil {
			return false, staleError{fmt.Errorf("%w: the space has no field %s", ErrShape, f.name)}
		}
	}
	return sparse, nil
}
