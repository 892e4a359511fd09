package box

import (
	"errors"
	"fmt"
	"math"
	"reflect"
	"slices"
)

// queue holds a record's changes until Update, and the first that was refused.
type queue struct {
	operations []operation
	err        error
}

type operation struct {
	operator string
	field    *field
	operand  value
}

// Tarantool's update operators.
const (
	opSet = "="
	opAdd = "+"
	opAnd = "&"
	opOr  = "|"
	opXor = "^"
)

// Set queues a new value for a field. On a record that is not stored, it takes
// effect at once. Like the other changes, it returns the record, and leaves any
// error for Update or Insert to return.
func (r *Record[T]) Set(name string, to any) *Record[T] {
	return r.change(name, opSet, func(f *field) (value, error) { return f.convert(to) })
}

// Add queues the addition of a number, which may be negative.
func (r *Record[T]) Add(name string, amount any) *Record[T] {
	return r.change(name, opAdd, func(f *field) (value, error) { return f.amount(amount) })
}

// Inc queues the addition of one.
func (r *Record[T]) Inc(name string) *Record[T] { return r.Add(name, 1) }

// Dec queues the subtraction of one.
func (r *Record[T]) Dec(name string) *Record[T] { return r.Add(name, -1) }

// And queues a bitwise and. Bitwise changes need a value that is not negative.
func (r *Record[T]) And(name string, mask uint64) *Record[T] { return r.bitwise(name, opAnd, mask) }

// Or queues a bitwise or.
func (r *Record[T]) Or(name string, mask uint64) *Record[T] { return r.bitwise(name, opOr, mask) }

// Xor queues a bitwise exclusive or.
func (r *Record[T]) Xor(name string, mask uint64) *Record[T] { return r.bitwise(name, opXor, mask) }

// SetBit queues the setting of one bit. The lowest is bit 0.
func (r *Record[T]) SetBit(name string, bit uint) *Record[T] {
	return r.change(name, opOr, func(f *field) (value, error) { return f.bit(bit) })
}

// ClearBit queues the clearing of one bit.
func (r *Record[T]) ClearBit(name string, bit uint) *Record[T] {
	return r.change(name, opAnd, func(f *field) (value, error) {
		mask, err := f.bit(bit)
		return uintValue(^mask.bits), err
	})
}

// Discard drops the queued changes, and the error of any that was refused.
func (r *Record[T]) Discard() { r.queue = nil }

var errNotInteger = errors.New("bitwise changes need an integer with no codec")

func (f *field) bit(number uint) (value, error) {
	if !f.isInteger() {
		return value{}, errNotInteger
	}
	if _, most := f.limits(); number > 63 || 1<<number > most {
		return value{}, fmt.Errorf("a %s has no bit %d to change", f.baseType, number)
	}
	return uintValue(1 << number), nil
}

// limits returns the range of an integer field's Go type.
func (f *field) limits() (least int64, most uint64) {
	unused := 64 - f.baseType.Bits()
	if f.isSigned() {
		return math.MinInt64 >> unused, math.MaxInt64 >> unused
	}
	return 0, math.MaxUint64 >> unused
}

func (r *Record[T]) bitwise(name, operator string, mask uint64) *Record[T] {
	return r.change(name, operator, func(f *field) (value, error) {
		if !f.isInteger() {
			return value{}, errNotInteger
		}
		if _, most := f.limits(); operator != opAnd && mask > most {
			return value{}, fmt.Errorf("the mask does not fit a %s", f.baseType)
		}
		return uintValue(mask), nil
	})
}

func (r *Record[T]) change(name, operator string, operand func(*field) (value, error)) *Record[T] {
	f, err := r.family.space.model.field(name)
	if err != nil {
		return r.fail(err)
	}
	next := operation{operator: operator, field: f}
	if next.operand, err = operand(f); err == nil {
		err = r.enqueue(next)
	}
	return r.fail(f.wrap(err))
}

func (r *Record[T]) enqueue(next operation) error {
	s, f := &r.family.space, next.field
	switch {
	case r.ReadOnly():
		return ErrReadOnly
	case !r.exists && next.operator == opSet:
		return f.load(f.of(r.fields()), next.operand)
	case !r.exists:
		return errors.New("only Set works on a record that is not stored")
	case f.sequence || slices.Contains(s.model.indexes[0].fields, f):
		return errors.New("a primary key or a sequence's number cannot change; delete the record and insert another")
	case s.cluster.Shards() > 1 && slices.Contains(s.model.shardFields, f):
		return errors.New("it chooses the shard, and no move between shards is atomic; delete the record and insert another")
	}
	if r.queue == nil {
		r.queue = &queue{}
	}
	if next.operator == opSet { // what came before it would leave no trace
		r.queue.operations = slices.DeleteFunc(r.queue.operations, func(o operation) bool { return o.field == f })
	}
	r.queue.operations = append(r.queue.operations, next)
	return nil
}

func (r *Record[T]) fail(err error) *Record[T] {
	switch {
	case err == nil:
	case r.queue == nil:
		r.queue = &queue{err: err}
	case r.queue.err == nil:
		r.queue.err = err
	}
	return r
}

// amount checks what is to be added to a field. It need not fit the field's type.
func (f *field) amount(given any) (value, error) {
	if !f.isInteger() && !f.isFloat() {
		return value{}, errors.New("arithmetic needs a number with no codec")
	}
	var amount value
	if given != nil {
		amount, _ = toValue(reflect.ValueOf(given)) // anything but a number is refused below
	}
	switch number, isNumber := amount.float(); {
	case isNumber && f.isFloat():
		return floatValue(number), nil
	case isNumber && amount.kind != kindFloat:
		return amount, nil
	}
	return value{}, fmt.Errorf("a %T cannot be added to a %s", given, f.baseType)
}
