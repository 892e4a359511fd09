package mongo

import (
	"bytes"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/x/bsonx/bsoncore"

	"github.com/lockstep-sql/lockstep/image"
)

const zeroTimestamp = "0000-00-00 00:00:00"

// appendValue appends a value in its native type, or as a string if that type
// has no room for it. It reports whether decodeValue gives the value back.
func appendValue(dst []byte, field string, column *image.Column, value any) (_ []byte, exact bool) {
	switch v := value.(type) {
	case nil:
		return bsoncore.AppendNullElement(dst, field), true
	case int64:
		return bsoncore.AppendInt64Element(dst, field, v), true
	case uint64:
		if v <= math.MaxInt64 {
			return bsoncore.AppendInt64Element(dst, field, int64(v)), true
		}
		return appendDecimal128(dst, field, newDecimal(false, v, 0)), true
	case float32:
		return bsoncore.AppendDoubleElement(dst, field, widen(v)), true
	case float64:
		return bsoncore.AppendDoubleElement(dst, field, v), true
	case []byte:
		return bsoncore.AppendBinaryElement(dst, field, bson.TypeBinaryGeneric, v), true
	case image.JSON:
		return appendJSON(dst, field, v)
	case image.Decimal:
		if d, ok := shortDecimal(string(v)); ok {
			return appendDecimal128(dst, field, d), true
		}
		// Parsing drops trailing zeros to fit 34 digits, and never rounds.
		if d, err := bson.ParseDecimal128(string(v)); err == nil {
			return appendDecimal128(dst, field, d), plainDecimal(d) == string(v)
		}
	case image.Date:
		if t, ok := v.Time(); ok {
			return bsoncore.AppendTimeElement(dst, field, t), true
		}
	case image.DateTime:
		if t, ok := v.Time(); ok {
			return bsoncore.AppendTimeElement(dst, field, t), inMilliseconds(t) && len(v) == len(dateTimeLayout(column))
		}
	case time.Time:
		if v.IsZero() {
			return bsoncore.AppendStringElement(dst, field, zeroTimestamp), true
		}
		return bsoncore.AppendTimeElement(dst, field, v), inMilliseconds(v)
	}
	return bsoncore.AppendStringElement(dst, field, image.Text(value)), true
}

func decodeValue(column *image.Column, stored bson.RawValue) (value any, ok bool) {
	if stored.Type == bson.TypeNull {
		return nil, true
	}
	if column.Kind == image.KindJSON {
		text, ok := appendJSONText(nil, stored)
		return image.JSON(text), ok
	}
	switch stored.Type {
	case bson.TypeString:
		value = decodeString(column, stored.StringValue())
	case bson.TypeInt32, bson.TypeInt64:
		value = parse(column, strconv.FormatInt(stored.AsInt64(), 10), image.KindInt, image.KindYear, image.KindUint, image.KindBit)
	case bson.TypeDecimal128:
		value = parse(column, plainDecimal(stored.Decimal128()), image.KindDecimal, image.KindUint, image.KindBit)
	case bson.TypeDouble:
		if f := stored.Double(); column.Kind == image.KindDouble {
			value = f
		} else if column.Kind == image.KindFloat && widen(float32(f)) == f {
			value = float32(f)
		}
	case bson.TypeBinary:
		if _, data := stored.Binary(); column.Kind == image.KindBytes || column.Kind == image.KindGeometry {
			value = bytes.Clone(data)
		}
	case bson.TypeDateTime:
		value = decodeTime(column, stored.Time().UTC())
	}
	return value, value != nil
}

// parse returns nil unless the column is of one of the kinds and can hold text.
func parse(column *image.Column, text string, kinds ...image.Kind) any {
	if !slices.Contains(kinds, column.Kind) {
		return nil
	}
	value, _ := column.Parse(text)
	return value
}

// decodeString returns nil for a string that stands where a native type belongs.
func decodeString(column *image.Column, text string) any {
	switch column.Kind {
	case image.KindString, image.KindEnum, image.KindSet:
		return text
	case image.KindTimestamp:
		if text == zeroTimestamp {
			return time.Time{}
		}
	}
	value := parse(column, text, image.KindTime, image.KindDecimal, image.KindDate, image.KindDateTime)
	if element, _ := appendValue(nil, "", column, value); bson.Type(element[0]) != bson.TypeString {
		return nil
	}
	return value
}

func decodeTime(column *image.Column, t time.Time) any {
	switch column.Kind {
	case image.KindTimestamp:
		return t
	case image.KindDate:
		if t.Equal(t.Truncate(24 * time.Hour)) {
			return image.Date(t.Format(time.DateOnly))
		}
	case image.KindDateTime:
		value := image.DateTime(t.Format(dateTimeLayout(column)))
		if back, _ := value.Time(); back.Equal(t) {
			return value
		}
	}
	return nil
}

func inMilliseconds(t time.Time) bool { return t.Nanosecond()%int(time.Millisecond) == 0 }

// dateTimeLayout has as many fractional digits as the column.
func dateTimeLayout(column *image.Column) string {
	const longest = time.DateTime + ".000000"
	if _, digits, _ := strings.Cut(column.SQLType, "("); digits >= "1" && digits < "7" {
		return longest[:len(time.DateTime)+1+int(digits[0]-'0')]
	}
	return time.DateTime
}

// widen gives 1.1 for a FLOAT of 1.1, so that a query for 1.1 finds it.
func widen(f float32) float64 {
	if short, _ := strconv.ParseFloat(strconv.FormatFloat(float64(f), 'g', -1, 32), 64); float32(short) == f {
		return short
	}
	return float64(f)
}
