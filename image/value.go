package image

import (
	"bytes"
	"strconv"
	"strings"
	"time"
)

// Kind groups the column types that share a Go type and a meaning.
type Kind uint8

// The kinds of column, each with the Go type of its values.
const (
	KindString    Kind = iota // string
	KindInt                   // int64
	KindUint                  // uint64
	KindFloat                 // float32
	KindDouble                // float64
	KindDecimal               // Decimal
	KindBit                   // uint64
	KindBytes                 // []byte
	KindJSON                  // JSON
	KindEnum                  // string: the label
	KindSet                   // string: the labels, joined by commas
	KindDate                  // Date
	KindDateTime              // DateTime
	KindTimestamp             // time.Time
	KindTime                  // Time
	KindYear                  // int64
	KindGeometry              // []byte
)

var kindNames = [...]string{
	"string", "int", "uint", "float", "double", "decimal", "bit", "bytes", "json",
	"enum", "set", "date", "datetime", "timestamp", "time", "year", "geometry",
}

func (k Kind) String() string {
	if int(k) < len(kindNames) {
		return kindNames[k]
	}
	return "Kind(" + strconv.Itoa(int(k)) + ")"
}

// Decimal is a DECIMAL as MySQL prints it, with every digit.
type Decimal string

// JSON is the text of a JSON value as MySQL prints it. JSON's null is
// JSON("null"), while SQL's NULL is nil.
type JSON string

// MarshalJSON embeds the value instead of quoting it.
func (j JSON) MarshalJSON() ([]byte, error) { return []byte(j), nil }

// Date is a DATE as MySQL prints it. It is text because MySQL can hold dates
// that no calendar has, such as 0000-00-00 and 2020-00-15.
type Date string

// Time returns midnight UTC of the date, or false if there is no such day.
func (d Date) Time() (time.Time, bool) {
	t, err := time.Parse(time.DateOnly, string(d))
	return t, err == nil
}

// DateTime is a DATETIME as MySQL prints it: a wall-clock reading with no
// zone, and with the column's number of fractional digits.
type DateTime string

// Time returns the reading as if it were UTC, or false if there is no such day.
func (d DateTime) Time() (time.Time, bool) {
	t, err := time.Parse(time.DateTime, string(d))
	return t, err == nil
}

// Time is a TIME as MySQL prints it, from -838:59:59 to 838:59:59.
type Time string

// Duration returns the signed length of time, or false if t is malformed.
func (t Time) Duration() (time.Duration, bool) {
	hours, rest, _ := strings.Cut(string(t), ":")
	minutes, seconds, _ := strings.Cut(rest, ":")
	d, err := time.ParseDuration(hours + "h" + minutes + "m" + seconds + "s")
	return d, err == nil
}

// Equal reports whether two values of a row are the same. Text is compared by
// its bytes, never by a collation.
func Equal(a, b any) bool {
	switch a := a.(type) {
	case []byte:
		b, ok := b.([]byte)
		return ok && bytes.Equal(a, b)
	case time.Time:
		b, ok := b.(time.Time)
		return ok && a.Equal(b)
	default:
		return a == b
	}
}
