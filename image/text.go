package image

import (
	"encoding/hex"
	"fmt"
	"strconv"
	"time"
)

// Text returns the lossless text form of a value, which Column.Parse reads
// back: bytes in hexadecimal, a timestamp in RFC 3339, anything else as MySQL
// prints it. NULL gives "NULL", so test for nil where that matters.
func Text(value any) string {
	if s, ok := asString(value); ok {
		return s
	}
	var buf [40]byte
	return string(AppendText(buf[:0], value))
}

// AppendText appends what Text returns.
func AppendText(dst []byte, value any) []byte {
	switch v := value.(type) {
	case nil:
		return append(dst, "NULL"...)
	case int64:
		return strconv.AppendInt(dst, v, 10)
	case uint64:
		return strconv.AppendUint(dst, v, 10)
	case float32:
		return strconv.AppendFloat(dst, float64(v), 'g', -1, 32)
	case float64:
		return strconv.AppendFloat(dst, v, 'g', -1, 64)
	case []byte:
		return hex.AppendEncode(dst, v)
	case time.Time:
		return v.UTC().AppendFormat(dst, time.RFC3339Nano)
	}
	if s, ok := asString(value); ok {
		return append(dst, s...)
	}
	return append(dst, fmt.Sprint(value)...)
}

func asString(value any) (string, bool) {
	switch v := value.(type) {
	case string:
		return v, true
	case Decimal:
		return string(v), true
	case JSON:
		return string(v), true
	case Date:
		return string(v), true
	case DateTime:
		return string(v), true
	case Time:
		return string(v), true
	}
	return "", false
}

// Parse reads back what Text wrote for a value of this column other than NULL.
func (c Column) Parse(text string) (any, error) {
	value, err := c.Kind.parse(text)
	if err != nil {
		return nil, c.malformed()
	}
	return value, nil
}

// malformed stands in for the parsers' own errors, which quote the value.
func (c Column) malformed() error {
	return fmt.Errorf("column %s: the value is not a valid %s", c.Name, c.Kind)
}

func (k Kind) parse(text string) (any, error) {
	switch k {
	case KindInt, KindYear:
		return strconv.ParseInt(text, 10, 64)
	case KindUint, KindBit:
		return strconv.ParseUint(text, 10, 64)
	case KindFloat:
		f, err := strconv.ParseFloat(text, 32)
		return float32(f), err
	case KindDouble:
		return strconv.ParseFloat(text, 64)
	case KindBytes, KindGeometry:
		return hex.DecodeString(text)
	case KindTimestamp:
		t, err := time.Parse(time.RFC3339Nano, text)
		return t.UTC(), err
	case KindDecimal:
		return Decimal(text), nil
	case KindJSON:
		return JSON(text), nil
	case KindDate:
		return Date(text), nil
	case KindDateTime:
		return DateTime(text), nil
	case KindTime:
		return Time(text), nil
	default:
		return text, nil
	}
}
