package box

import (
	"errors"
	"fmt"
	"math"
	"reflect"
	"strings"
	"time"

	"github.com/vmihailenco/msgpack/v5"
)

// Tarantool's field types.
const (
	typeBoolean  = "boolean"
	typeInteger  = "integer"
	typeUnsigned = "unsigned"
	typeNumber   = "number"
	typeDouble   = "double"
	typeString   = "string"
	typeBinary   = "varbinary"
	typeArray    = "array"
	typeMap      = "map"
)

// Codec stores a field as a value of another type. Make one with [CodecOf].
type Codec struct {
	field, stored  reflect.Type
	encode, decode func(reflect.Value) (reflect.Value, error)
}

// CodecOf returns the codec for a field of type F, or *F, that is stored as S.
func CodecOf[F, S any](encode func(F) (S, error), decode func(S) (F, error)) Codec {
	return Codec{reflect.TypeFor[F](), reflect.TypeFor[S](), reflected(encode), reflected(decode)}
}

func reflected[In, Out any](convert func(In) (Out, error)) func(reflect.Value) (reflect.Value, error) {
	if convert == nil {
		return nil
	}
	return func(v reflect.Value) (reflect.Value, error) {
		in, _ := reflect.TypeAssert[In](v) // fails only for a nil interface
		out, err := convert(in)
		return reflect.ValueOf(&out).Elem(), err
	}
}

// codecError keeps a codec's text, which may quote the value, out of the message.
type codecError struct{ cause error }

func (codecError) Error() string   { return "its codec refused the value" }
func (e codecError) Unwrap() error { return e.cause }

var timeType = reflect.TypeFor[time.Time]()

// fieldTypes returns the Tarantool types that can hold a Go type, the default first.
func fieldTypes(t reflect.Type) []string {
	switch zero := reflect.Zero(t); {
	case t.Kind() == reflect.Bool:
		return []string{typeBoolean, typeInteger, typeUnsigned}
	case zero.CanInt():
		return []string{typeInteger, typeUnsigned}
	case zero.CanUint():
		return []string{typeUnsigned, typeInteger}
	case zero.CanFloat():
		return []string{typeNumber, typeDouble}
	case t.Kind() == reflect.String:
		return []string{typeString, typeBinary}
	case t == timeType:
		return []string{typeString}
	case isBytes(t):
		return []string{typeBinary, typeString}
	case t.Kind() == reflect.Slice && isPlain(t):
		return []string{typeArray}
	case t.Kind() == reflect.Map && isPlain(t):
		return []string{typeMap}
	}
	return nil
}

func isBytes(t reflect.Type) bool {
	return t.Kind() == reflect.Slice && t.Elem().Kind() == reflect.Uint8
}

// isPlain reports whether MessagePack can hold the elements of a collection.
func isPlain(t reflect.Type) bool {
	switch t.Elem().Kind() {
	case reflect.Chan, reflect.Func, reflect.Complex64, reflect.Complex128, reflect.UnsafePointer:
		return false
	default:
		return true
	}
}

// toValue returns the stored form of a Go value of any type that fieldTypes knows.
func toValue(v reflect.Value) (value, error) {
	switch t := v.Type(); {
	case v.CanInt():
		return intValue(v.Int()), nil
	case v.CanUint():
		return uintValue(v.Uint()), nil
	case t.Kind() == reflect.String:
		return stringValue(v.String()), nil
	case v.CanFloat():
		return floatValue(v.Float()), nil
	case t.Kind() == reflect.Bool:
		return boolValue(v.Bool()), nil
	case isBytes(t):
		return bytesValue(v.Bytes()), nil
	case t == timeType:
		instant, _ := reflect.TypeAssert[time.Time](v)
		if year := instant.UTC().Year(); year < 0 || year > 9999 {
			return value{}, errors.New("the year is outside 0 to 9999")
		}
		return timeValue(instant), nil
	case t.Kind() == reflect.Slice && v.IsNil():
		v = reflect.MakeSlice(t, 0, 0)
	case t.Kind() == reflect.Map && v.IsNil():
		v = reflect.MakeMap(t)
	case t.Kind() != reflect.Slice && t.Kind() != reflect.Map:
		return value{}, fmt.Errorf("a %s cannot be stored", t)
	}
	packed, err := msgpack.Marshal(v.Interface())
	return value{kind: kindOther, text: string(packed)}, err
}

// fromValue sets a Go value, and reports false if stored does not fit its type.
func fromValue(v reflect.Value, stored value) bool {
	switch {
	case v.CanInt():
		n, ok := stored.int()
		v.SetInt(n)
		return ok && !v.OverflowInt(n)
	case v.CanUint():
		v.SetUint(stored.bits)
		return stored.kind == kindUnsigned && !v.OverflowUint(stored.bits)
	case v.Kind() == reflect.String:
		v.SetString(stored.text)
		return stored.isText()
	case v.CanFloat():
		f, ok := stored.float()
		v.SetFloat(f)
		return ok && (math.IsInf(f, 0) || !v.OverflowFloat(f))
	case v.Kind() == reflect.Bool:
		v.SetBool(stored.bits == 1)
		return stored.kind == kindBool || stored.kind == kindUnsigned && stored.bits <= 1
	case isBytes(v.Type()):
		v.SetBytes([]byte(stored.text))
		return stored.isText()
	case v.Type() == timeType:
		instant, err := time.Parse(time.RFC3339Nano, stored.text)
		v.Set(reflect.ValueOf(instant))
		return err == nil
	}
	return stored.kind == kindOther && fromCollection(v, stored.text)
}

// fromCollection contains the panics that the library raises on maps whose keys
// Go cannot hash.
func fromCollection(v reflect.Value, packed string) (ok bool) {
	defer func() { ok = recover() == nil && ok }()
	v.SetZero()
	return msgpack.Unmarshal([]byte(packed), v.Addr().Interface()) == nil && integersFit(v.Type(), value{kind: kindOther, text: packed})
}

// integersFit looks through a collection that the library has decoded, since it
// wraps an integer that overflows.
func integersFit(t reflect.Type, stored value) bool {
	switch zero := reflect.Zero(t); {
	case t.Kind() == reflect.Pointer:
		return stored.kind == kindNull || integersFit(t.Elem(), stored)
	case zero.CanInt() || zero.CanUint():
		// Text or an extension is the type's own encoding.
		return stored.isText() || stored.kind == kindOther || fromValue(reflect.New(t).Elem(), stored)
	case stored.kind != kindOther:
		return true
	}
	d := msgpack.NewDecoder(strings.NewReader(stored.text))
	var length int
	var parts []reflect.Type
	switch t.Kind() {
	case reflect.Slice, reflect.Array:
		length, _ = d.DecodeArrayLen() // zero for a type's own encoding
		parts = []reflect.Type{t.Elem()}
	case reflect.Map:
		length, _ = d.DecodeMapLen()
		parts = []reflect.Type{t.Key(), t.Elem()}
	default:
	}
	for i := range length * len(parts) {
		if element, err := decodeValue(d); err != nil || !integersFit(parts[i%len(parts)], element) {
			return false
		}
	}
	return true
}
