package box

import (
	"context"
	"math"
	"slices"

	"github.com/tarantool/go-tarantool/v3"
	"github.com/vmihailenco/msgpack/v5"
)

// Update sends the queued changes as one atomic request, and then holds the
// tuple that results. It returns ErrNotFound if the record has been deleted.
// After any other failure the changes stay queued.
func (r *Record[T]) Update(ctx context.Context) error { return r.family.space.wrap(r.update(ctx)) }

func (r *Record[T]) update(ctx context.Context) error {
	key, err := r.storedKey()
	switch {
	case err != nil || r.queue == nil:
		return err
	case r.queue.err != nil:
		return r.queue.err
	}
	rounds := splitRounds(r.queue.operations)
	return r.exchange(ctx, r.shard, func(conn *connection, b *binding, answer *recordDecoder[T]) error {
		bounds := b.boundsOf(r.queue.operations)
		if len(rounds) == 1 && len(bounds) == 0 && !r.sparse {
			return conn.do(ctx, tarantool.NewUpdateRequest(b.id).Index(0).Key(key).Operations(rounds[0].request()), answer)
		}
		fills, packed := []any{}, make([]any, len(rounds))
		if r.sparse {
			fills = r.family.space.model.fills()
		}
		for i, round := range rounds {
			packed[i] = forLua(round, !slices.ContainsFunc(round, func(o operation) bool { return o.operand.changesInLua() }))
		}
		return conn.call(ctx, answer, "update", b.id, forLua(key, !slices.ContainsFunc(key, value.changesInLua)), fills, packed, bounds)
	})
}

// forLua returns content as it is if Lua would keep it intact, which is faster,
// and otherwise as a string of MessagePack.
func forLua(content msgpack.CustomEncoder, intact bool) any {
	if intact {
		return content
	}
	return string(pack(content))
}

func (v value) changesInLua() bool {
	return v.kind == kindFloat || v.kind == kindBytes || v.kind == kindOther
}

// round is operations on distinct fields, which is all that Tarantool 2.6 takes
// in one update.
type round []operation

// request numbers fields from 0, as the protocol does.
func (r round) request() *tarantool.Operations {
	operations := tarantool.NewOperations()
	for i := range r {
		position, operand := r[i].field.position, &r[i].operand
		switch r[i].operator {
		case opSet:
			operations.Assign(position, operand)
		case opAdd:
			operations.Add(position, operand)
		case opAnd:
			operations.BitwiseAnd(position, operand)
		case opOr:
			operations.BitwiseOr(position, operand)
		case opXor:
			operations.BitwiseXor(position, operand)
		}
	}
	return operations
}

// EncodeMsgpack numbers fields from 1, as Lua does.
func (r round) EncodeMsgpack(e *msgpack.Encoder) error {
	err := e.EncodeArrayLen(len(r))
	for i := 0; i < len(r) && err == nil; i++ {
		err = tuple{stringValue(r[i].operator), intValue(int64(r[i].field.position + 1)), r[i].operand}.EncodeMsgpack(e)
	}
	return err
}

// splitRounds puts each field's nth operation in the nth round.
func splitRounds(operations []operation) (rounds []round) {
	next := map[*field]int{}
	for _, o := range operations {
		n := next[o.field]
		if next[o.field]++; n == len(rounds) {
			rounds = append(rounds, make(round, 0, min(len(operations), 8)))
		}
		rounds[n] = append(rounds[n], o)
	}
	return rounds
}

// boundsOf lists the fields that an addition could take past their Go type,
// where the server would store a tuple that nobody can read. Each has four
// entries: number, least, most and name.
func (b *binding) boundsOf(operations []operation) []any {
	bounds := []any{}
	for _, o := range operations {
		if o.operator != opAdd {
			continue
		}
		switch f := o.field; {
		case f.isFloat() && f.baseType.Bits() == 32:
			bounds = append(bounds, f.position+1, -math.MaxFloat32, math.MaxFloat32, f.name)
		case f.isInteger() && !b.serverBounds(f, o.operand):
			least, most := f.limits()
			bounds = append(bounds, f.position+1, least, most, f.name)
		}
	}
	return bounds
}

// serverBounds reports whether Tarantool itself stops an addition at the limit
// that it moves towards. The value last read is no guide: it may be stale.
func (b *binding) serverBounds(f *field, amount value) bool {
	least, most := f.limits()
	if amount.kind != kindNegative {
		return most == math.MaxUint64
	}
	return least == math.MinInt64 || f.position < len(b.format) && b.format[f.position].Type == typeUnsigned
}

// fills returns, for each position, its number and the operation that gives it
// a value if it has none, since an update can neither add to null nor skip a field.
func (l *layout) fills() (fills []any) {
	byPosition := make([]*field, l.width())
	for _, f := range l.fields {
		byPosition[f.position] = f
	}
	for position, f := range byPosition {
		if f == nil {
			f = &field{position: position}
		}
		fills = append(fills, position+1, string(pack(round{{opSet, f, f.fallback}})))
	}
	return fills
}
