package box

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"

	"github.com/tarantool/go-tarantool/v3"
)

// counter is the last number of one sequence. All counters live on shard 0, so
// numbers are unique however the shards are chosen or changed.
type counter struct {
	Space, Field string
	Last         uint64
}

var counterModel *Model[counter]

// A plain initialiser would depend on itself, through the methods of Space.
func init() {
	counterModel = MustDeclare(Description[counter]{Space: "_lockstep_sequences", Primary: []string{"space", "field"}})
}

// InitSequence makes the next number of a field's sequence at least next, and
// higher than any that a shard holds. It never takes a sequence back. The first
// insert does the same, so it is needed only to skip numbers, or after another
// program has inserted some.
func (s Space[T]) InitSequence(ctx context.Context, name string, next uint64) error {
	f, err := s.model.field(name)
	switch {
	case err != nil:
	case !f.sequence:
		err = f.wrap(errors.New("its tag does not say sequence"))
	default:
		err = f.wrap(s.initSequence(ctx, f, max(next, 1)-1))
	}
	return s.wrap(err)
}

func (s Space[T]) initSequence(ctx context.Context, f *field, last uint64) error {
	highest := make([]uint64, s.cluster.Shards())
	err := inParallel(s.cluster.shards, func(source *shard) error {
		return s.use(ctx, source, source.masters, func(conn *connection, b *binding) error {
			id, err := b.indexID(s.model, s.model.indexStartingWith(f))
			if err != nil {
				return err
			}
			var found []tuple
			err = conn.do(ctx, tarantool.NewSelectRequest(b.id).Index(id).Iterator(tarantool.IterLe).Limit(1), &found)
			if err == nil && len(found) > 0 && f.position < len(found[0]) && found[0][f.position].kind == kindUnsigned {
				highest[source.number] = found[0][f.position].bits
			}
			return err
		})
	})
	if err != nil {
		return err
	}
	last = max(last, slices.Max(highest))
	key, err := s.counterKey(ctx, f)
	if err != nil {
		return err
	}
	key.Last = last
	if _, err = s.counters().Insert(ctx, key); errors.Is(err, ErrDuplicate) {
		return s.raise(ctx, key)
	}
	return err
}

func (s Space[T]) counters() Space[counter] { return counterModel.On(s.cluster).OnShard(0) }

// counterKey asks for the space's name, so that models that go by name and by
// number share a sequence.
func (s Space[T]) counterKey(ctx context.Context, f *field) (key counter, err error) {
	first := s.cluster.shards[0]
	err = s.use(ctx, first, first.masters, func(_ *connection, b *binding) error {
		if key = (counter{Space: b.name, Field: f.name}); b.mirror {
			return ErrReadOnly
		}
		return nil
	})
	return key, err
}

// raise only ever adds, so a race can skip numbers and cannot repeat one.
func (s Space[T]) raise(ctx context.Context, to counter) error {
	held, err := s.counters().Get(ctx, Key{to.Space, to.Field})
	if err != nil || held.value.Last >= to.Last {
		return err
	}
	return held.Add("last", to.Last-held.value.Last).Update(ctx)
}

// number gives a zero field the next number, or keeps the sequence ahead of a
// number that the caller chose.
func (s Space[T]) number(ctx context.Context, f *field, v reflect.Value) error {
	chosen, err := f.store(v)
	if err != nil || chosen.kind == kindNegative {
		return err
	}
	key, err := s.counterKey(ctx, f)
	if err != nil {
		return err
	}
	if key.Last = chosen.bits; key.Last != 0 {
		if err = s.raise(ctx, key); errors.Is(err, ErrNotFound) {
			err = s.initSequence(ctx, f, key.Last)
		}
		return sequenceFailure(err)
	}
	next, err := s.advance(ctx, key)
	if errors.Is(err, ErrNotFound) {
		if err = s.initSequence(ctx, f, 0); err == nil {
			next, err = s.advance(ctx, key)
		}
	}
	if err != nil {
		return sequenceFailure(err)
	}
	if _, most := f.limits(); next > most {
		return fmt.Errorf("the sequence has run past what a %s holds", f.baseType)
	}
	return f.load(v, uintValue(next))
}

func (s Space[T]) advance(ctx context.Context, key counter) (uint64, error) {
	held := &Record[counter]{value: key, family: s.counters().newFamily(), exists: true}
	err := held.Inc("last").Update(ctx)
	return held.value.Last, err
}

// sequenceFailure makes plain that the record itself was not written.
func sequenceFailure(err error) error {
	if outage, ok := errors.AsType[*UnavailableError](err); ok && outage.MaybeApplied {
		return &UnavailableError{Shard: outage.Shard, Err: outage.Err}
	}
	return err
}
