package box

import (
	"bytes"
	"cmp"
	"io"
	"math"

	"github.com/vmihailenco/msgpack/v5"
	"github.com/vmihailenco/msgpack/v5/msgpcode"
)

// value is one field as Tarantool stores it. Rows of MySQL and fields of
// structs both pass through it, so the two agree on keys and on shards.
type value struct {
	kind kind
	bits uint64 // a boolean, an integer or a float
	text string // text, bytes, or the MessagePack of anything else
}

// kind is in the order that an index sorts by.
type kind uint8

const (
	kindNull kind = iota
	kindBool
	kindNegative
	kindUnsigned
	kindFloat
	kindString
	kindBytes
	kindOther
)

func (k kind) String() string {
	return [...]string{
		"null", "a boolean", "a negative integer", "an integer", "a float", "a string", "bytes",
		"an array, map or extension",
	}[k]
}

func intValue(n int64) value {
	if n < 0 {
		return value{kind: kindNegative, bits: uint64(n)}
	}
	return uintValue(uint64(n))
}

func uintValue(n uint64) value   { return value{kind: kindUnsigned, bits: n} }
func floatValue(f float64) value { return value{kind: kindFloat, bits: math.Float64bits(f)} }
func stringValue(s string) value { return value{kind: kindString, text: s} }
func bytesValue(b []byte) value  { return value{kind: kindBytes, text: string(b)} }

func boolValue(b bool) value {
	if b {
		return value{kind: kindBool, bits: 1}
	}
	return value{kind: kindBool}
}

func (v value) int() (int64, bool) {
	return int64(v.bits), v.kind == kindNegative || v.kind == kindUnsigned && v.bits <= math.MaxInt64
}

// float accepts integers too, which is how Lua writes a whole float.
func (v value) float() (float64, bool) {
	switch v.kind {
	case kindNegative:
		return float64(int64(v.bits)), true
	case kindUnsigned:
		return float64(v.bits), true
	default:
		return math.Float64frombits(v.bits), v.kind == kindFloat
	}
}

// isText accepts bytes too, which Lua before Tarantool 3 cannot tell from text.
func (v value) isText() bool { return v.kind == kindString || v.kind == kindBytes }

func compareValues(a, b value) int {
	if a.kind == kindFloat && b.kind == kindFloat {
		return cmp.Compare(math.Float64frombits(a.bits), math.Float64frombits(b.bits))
	}
	return cmp.Or(cmp.Compare(a.kind, b.kind), cmp.Compare(a.bits, b.bits), cmp.Compare(a.text, b.text))
}

func (v value) EncodeMsgpack(e *msgpack.Encoder) error {
	switch v.kind {
	case kindNull:
		return e.EncodeNil()
	case kindBool:
		return e.EncodeBool(v.bits != 0)
	case kindNegative:
		return e.EncodeInt(int64(v.bits))
	case kindUnsigned:
		return e.EncodeUint(v.bits)
	case kindFloat:
		return e.EncodeFloat64(math.Float64frombits(v.bits))
	case kindString:
		return e.EncodeString(v.text)
	case kindBytes:
		if err := e.EncodeBytesLen(len(v.text)); err != nil {
			return err
		}
	case kindOther:
	}
	_, err := io.WriteString(e.Writer(), v.text)
	return err
}

func decodeValue(d *msgpack.Decoder) (value, error) {
	code, err := d.PeekCode()
	switch {
	case err != nil:
		return value{}, err
	case code <= msgpcode.PosFixedNumHigh || code >= msgpcode.Uint8 && code <= msgpcode.Uint64:
		n, err := d.DecodeUint64()
		return uintValue(n), err
	case msgpcode.IsString(code):
		s, err := d.DecodeString()
		return stringValue(s), err
	case code >= msgpcode.NegFixedNumLow || code >= msgpcode.Int8 && code <= msgpcode.Int64:
		n, err := d.DecodeInt64()
		return intValue(n), err
	case code == msgpcode.Nil:
		return value{}, d.DecodeNil()
	case code == msgpcode.Float || code == msgpcode.Double:
		f, err := d.DecodeFloat64()
		return floatValue(f), err
	case code == msgpcode.True || code == msgpcode.False:
		b, err := d.DecodeBool()
		return boolValue(b), err
	case msgpcode.IsBin(code):
		s, err := d.DecodeString()
		return value{kind: kindBytes, text: s}, err
	}
	other, err := d.DecodeRaw()
	return value{kind: kindOther, text: string(other)}, err
}

// tuple is a stored row or a key.
type tuple []value

func (t tuple) EncodeMsgpack(e *msgpack.Encoder) error {
	err := e.EncodeArrayLen(len(t))
	for i := 0; i < len(t) && err == nil; i++ {
		err = t[i].EncodeMsgpack(e)
	}
	return err
}

func (t *tuple) DecodeMsgpack(d *msgpack.Decoder) error {
	n, err := d.DecodeArrayLen()
	*t = make(tuple, max(n, 0))
	for i := 0; i < n && err == nil; i++ {
		(*t)[i], err = decodeValue(d)
	}
	return err
}

// pack returns the MessagePack of a tuple or of operations.
func pack(content msgpack.CustomEncoder) []byte {
	var buffer bytes.Buffer
	e := msgpack.GetEncoder()
	defer msgpack.PutEncoder(e)
	e.Reset(&buffer)
	_ = content.EncodeMsgpack(e) // a bytes.Buffer never fails
	return buffer.Bytes()
}
