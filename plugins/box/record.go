package box

import (
	"context"
	"errors"
	"reflect"

	"github.com/tarantool/go-tarantool/v3"
)

// Record is one tuple, and the changes that are queued for it. It is not safe
// for concurrent use.
type Record[T any] struct {
	value  T
	family *family[T]
	queue  *queue

	shard                                 int
	exists, fromReplica, mirrored, sparse bool
}

// family is the records of one result.
type family[T any] struct {
	space Space[T]
	// members is nil for a lone record.
	members []*Record[T]
	links   linkCache
}

func (s Space[T]) newFamily() *family[T] { return &family[T]{space: s} }

// New returns a record that is not stored yet. Zero fields take their defaults;
// to store a zero in such a field, Set it before Insert.
func (s Space[T]) New(value T) *Record[T] {
	r := &Record[T]{value: value, family: s.newFamily(), shard: AllShards, mirrored: s.model.mirror}
	for _, f := range s.model.fields {
		if v := f.of(r.fields()); f.fallback.kind != kindNull && v.IsZero() {
			r.fail(f.wrap(f.load(v, f.fallback)))
		}
	}
	return r
}

// Insert is New and then Record.Insert.
func (s Space[T]) Insert(ctx context.Context, value T) (*Record[T], error) {
	r := s.New(value)
	if err := r.Insert(ctx); err != nil {
		return nil, err
	}
	return r, nil
}

// Value returns a copy of the record as it was last read or written, without
// the queued changes.
func (r *Record[T]) Value() T { return r.value }

// Shard returns the number of the record's shard, or AllShards before its insert.
func (r *Record[T]) Shard() int { return r.shard }

// Exists reports whether the record was stored when it was last read or written.
func (r *Record[T]) Exists() bool { return r.exists }

// FromReplica reports whether a replica served the record.
func (r *Record[T]) FromReplica() bool { return r.fromReplica }

// ReadOnly reports whether the record came from a replica or mirrors MySQL.
func (r *Record[T]) ReadOnly() bool { return r.fromReplica || r.mirrored }

func (r *Record[T]) fields() reflect.Value { return reflect.ValueOf(&r.value).Elem() }

// Insert stores a new record, or returns ErrDuplicate. A sequence field that is
// zero takes the sequence's next number.
func (r *Record[T]) Insert(ctx context.Context) error { return r.family.space.wrap(r.insert(ctx)) }

func (r *Record[T]) insert(ctx context.Context) error {
	s := r.family.space
	switch {
	case r.ReadOnly():
		return ErrReadOnly
	case s.err != nil:
		return s.err
	case r.queue != nil && r.queue.err != nil:
		return r.queue.err
	case r.exists:
		return ErrDuplicate
	}
	stored := make(tuple, s.model.width())
	for _, f := range s.model.fields {
		var err error
		if f.sequence {
			err = s.number(ctx, f, f.of(r.fields()))
		}
		if err == nil {
			stored[f.position], err = f.store(f.of(r.fields()))
		}
		if err != nil {
			return f.wrap(err)
		}
	}
	number, err := s.shardOfRecord(r.fields())
	if err != nil {
		return err
	}
	return r.exchange(ctx, number, func(conn *connection, b *binding, answer *recordDecoder[T]) error {
		return conn.do(ctx, tarantool.NewInsertRequest(b.id).Tuple(stored), answer)
	})
}

// exchange sends a write, and takes the tuple of its answer as the record's value.
func (r *Record[T]) exchange(ctx context.Context, shard int, send func(*connection, *binding, *recordDecoder[T]) error) error {
	s := &r.family.space
	var answer recordDecoder[T]
	err := s.write(ctx, s.cluster.shards[shard], func(conn *connection, b *binding) error {
		answer = recordDecoder[T]{binding: b, from: &conn.Instance}
		return send(conn, b, &answer)
	})
	switch {
	case errors.Is(err, ErrShape):
		r.queue, r.shard, r.exists = nil, shard, true
		return errors.Join(errors.New("the write was applied, and its result cannot be read"), err)
	case err != nil:
		return err
	case len(answer.records) == 0:
		r.queue, r.exists = nil, false
		return ErrNotFound
	}
	// Only stored fields are copied: the others are the caller's.
	fresh := &answer.records[0]
	for _, f := range s.model.fields {
		f.of(r.fields()).Set(f.of(fresh.fields()))
	}
	r.queue, r.shard, r.exists, r.sparse = nil, shard, true, fresh.sparse
	return nil
}

// Delete deletes the record by its primary key, or returns ErrNotFound.
func (r *Record[T]) Delete(ctx context.Context) error {
	s := r.family.space
	key, err := r.storedKey()
	if err == nil {
		if err = s.delete(ctx, s.shardsNumbered(r.shard), key); err == nil || errors.Is(err, ErrNotFound) {
			r.queue, r.exists = nil, false
		}
	}
	return s.wrap(err)
}

// storedKey returns the primary key of a record that can be changed.
func (r *Record[T]) storedKey() (tuple, error) {
	switch {
	case r.ReadOnly():
		return nil, ErrReadOnly
	case !r.exists:
		return nil, ErrNotFound
	}
	return storeFields(r.fields(), r.family.space.model.indexes[0].fields)
}
