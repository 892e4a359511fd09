package property

import (
	"encoding/hex"
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"
)

// family groups the types whose values are written and read alike.
type family int

const (
	signed family = iota
	unsigned
	bits
	decimal
	single
	double
	text
	binary
	jsonText
	enum
	set
	date
	dateTime
	timestamp
	duration
)

// raw is a sample that is SQL, so it cannot be an argument.
type raw string

// columnType is a type with few enough samples that rows often collide.
type columnType struct {
	ddl    string
	family family
	// size is the width of a BINARY, or the fractional digits of a TIMESTAMP.
	size   int
	labels []string
	// good samples are stored without complaint. Odd ones are coerced, clamped or rejected.
	good, odd []any
	// changes are expressions for a new value, with # for the column.
	changes []string
	// unordered types cannot be keys, or be compared.
	unordered bool
	// opaque types are in the binlog in a form that only the server reads.
	opaque bool
	needs  func(server) bool
}

func moment(text string) time.Time {
	t, err := time.Parse(time.DateTime, text)
	if err != nil {
		panic(err)
	}
	return t
}

var (
	arithmetic = []string{"# + 1", "# - 1", "# * 2", "7 - #", "# / 2", "IFNULL(#, 3)"}
	rewording  = []string{"UPPER(#)", "LOWER(#)", "CONCAT(#, 'x')", "LEFT(#, 2)", "REVERSE(#)"}
	patching   = []string{"CONCAT(#, x'00')", "LEFT(#, 1)", "REVERSE(#)"}
	shifting   = []string{"# + INTERVAL 1 DAY", "# - INTERVAL 1 DAY", "# + INTERVAL 0.5 SECOND"}
	words      = []any{"bob", "Bob", "ann", "é", "e", "a:b", "it's", `a\b`, "", "7", "bobby", "?"}
	oddWords   = []any{"bob ", 7, 1.5, "far too long for any column", []byte("ann"), "😀", raw("0x616e6e"), raw("_latin1'ann'"), raw("'a' 'nn'"), true}
	octets     = []any{[]byte{0}, []byte("a"), []byte("A"), []byte{0xff, 0xfe}, []byte(`'\`), []byte{}, []byte("a\x00"), []byte("1:")}
	oddOctets  = []any{"é", 12, []byte("far too long for any column"), raw("b'1100001'")}
	instants   = []any{
		"2024-01-01 00:00:00", "2024-01-02 00:00:00", moment("2024-01-03 10:20:30"), "2024-02-29 23:59:59", "1999-12-31 12:00:00", "2024-11-03 01:30:00",
	}
	oddInstants = []any{
		"2024-01-01 23:59:59.9999996", moment("2024-01-01 00:00:00.5"), 20240102, "2024-1-2", "0000-00-00 00:00:00", "2024-02-30", "soon", time.Time{},
		raw("TIMESTAMP'2024-01-02 00:00:00'"),
	}

	intType = &columnType{
		ddl: "INT", family: signed, good: []any{1, 2, 3, 4, 5, 6, 7, 8}, changes: arithmetic,
		odd: []any{0, -1, "003", 2.5, raw("1.5"), "4x", int64(1) << 40, true, raw("0x02"), raw("1 + 1"), " 5"},
	}
	// idType never takes a value so large that the counter would run out.
	idType = &columnType{
		ddl: "BIGINT", family: signed, good: intType.good, changes: []string{"# + 1", "# - 1", "# % 7 + 1"},
		odd: []any{-1, "003", 2.5, raw("1 + 1"), raw("NULLIF(1, 1)"), "0"},
	}
	wordType = &columnType{ddl: "VARCHAR(8)", family: text, good: words, odd: oddWords, changes: rewording}
	uuidType = &columnType{ddl: "CHAR(36)", family: text, good: words, odd: oddWords[:3], changes: rewording[:2]}
)

var columnTypes = []*columnType{
	intType, wordType,
	{ddl: "TINYINT(1)", family: signed, good: []any{0, 1, 2, -3, 127, -128}, odd: []any{300, -300, true, "1"}, changes: arithmetic},
	{ddl: "SMALLINT(5) UNSIGNED ZEROFILL", family: unsigned, good: []any{0, 1, 2, 3, 4, 65535}, odd: []any{-1, 70000, "2"}, changes: arithmetic},
	{ddl: "MEDIUMINT", family: signed, good: []any{-8388608, -1, 0, 1, 2, 8388607}, odd: intType.odd, changes: arithmetic},
	{ddl: "INT UNSIGNED", family: unsigned, good: []any{0, 1, 2, 3, 4, math.MaxUint32}, odd: intType.odd, changes: arithmetic},
	{
		ddl: "BIGINT", family: signed, good: []any{math.MinInt64, 1, 2, 1 << 53, 1<<53 + 1, math.MaxInt64},
		odd: []any{"9007199254740993", 1e18, uint64(1) << 63}, changes: arithmetic,
	},
	{
		ddl: "BIGINT UNSIGNED", family: unsigned, good: []any{0, 1, 2, uint64(1) << 63, uint64(math.MaxUint64 - 1), uint64(math.MaxUint64)},
		odd: []any{-1, "18446744073709551615", 2.5}, changes: arithmetic,
	},
	{ddl: "YEAR", family: signed, good: []any{1901, 1999, 2000, 2001, 2024, 2155}, odd: []any{0, "0", 69, 1900, "24"}, changes: arithmetic[:2]},
	{ddl: "BIT(1)", family: bits, good: []any{0, 1, raw("b'1'")}, odd: []any{2, true, []byte{1}}, changes: []string{"# ^ 1"}},
	{ddl: "BIT(12)", family: bits, good: []any{0, 1, 2, 49, 2049, raw("b'101'")}, odd: []any{"1", 5000, []byte{1, 2}}, changes: []string{"# ^ 1", "# + 1"}},
	{ddl: "BIT(64)", family: bits, good: []any{0, 1, 2, 256, uint64(math.MaxUint64)}, odd: []any{"a", raw("0xFFFFFFFFFFFFFFFE")}, changes: []string{"# ^ 1"}},
	{
		ddl: "DECIMAL(6,2)", family: decimal, good: []any{0, 1, raw("1.50"), "2.25", raw("-0.01"), raw("9999.99")},
		odd: []any{1.005, raw("1.499"), "1e0", 100000, "x"}, changes: arithmetic,
	},
	{
		ddl: "DECIMAL(40,20)", family: decimal, changes: append([]string{"# / 3"}, arithmetic...), odd: []any{0.1, "0.1", 1e30},
		good: []any{0, 3, raw("12345678901234567890.00000000000000000001"), raw("12345678901234567890.00000000000000000002"), raw("-0.5")},
	},
	{ddl: "FLOAT", family: single, good: []any{0, 1, 0.5, 1.2345678, 1.2345679, -3e38, 16777216}, odd: []any{1e39, "1.1", 1e-46}, changes: arithmetic},
	{ddl: "DOUBLE", family: double, good: []any{0, 1, 0.1, 0.30000000000000004, -1e300, 5e-324}, odd: []any{"1e2", raw("0.1"), "x"}, changes: arithmetic},
	{ddl: "CHAR(6)", family: text, good: words, odd: oddWords, changes: rewording},
	{ddl: "VARCHAR(8) COLLATE utf8mb4_bin", family: text, good: append([]any{"😀", "😁"}, words...), odd: oddWords, changes: rewording},
	{ddl: "VARCHAR(8) COLLATE utf8mb4_unicode_ci", family: text, good: append([]any{"ß", "ss"}, words...), odd: oddWords, changes: rewording},
	{ddl: "VARCHAR(8) CHARACTER SET latin1", family: text, good: append([]any{"€"}, words...), odd: oddWords, changes: rewording},
	{ddl: "VARCHAR(8) CHARACTER SET utf16", family: text, good: words, odd: oddWords[:4], changes: rewording},
	{ddl: "TEXT", family: text, good: append([]any{"line\nbreak\x00", strings.Repeat("long ", 900)}, words...), odd: oddWords, changes: rewording, unordered: true},
	{ddl: "BINARY(3)", family: binary, size: 3, good: octets, odd: oddOctets, changes: patching},
	{ddl: "VARBINARY(6)", family: binary, good: octets, odd: oddOctets, changes: patching},
	{ddl: "BLOB", family: binary, good: append([]any{[]byte(strings.Repeat("\xff\x00", 3000))}, octets...), odd: oddOctets, changes: patching, unordered: true},
	{
		ddl: "JSON", family: jsonText, unordered: true, odd: []any{"{", 1, raw("JSON_OBJECT('b', 1, 'a', NULL)")},
		good:    []any{`{"a": 1}`, `{"big":9007199254740993}`, "null", `[1, "é", true]`, `"it's"`, `{"a": {"b": [0.5]}}`},
		changes: []string{"JSON_SET(#, '$.a', 2)", "JSON_ARRAY(JSON_LENGTH(#))", "JSON_REMOVE(#, '$.a')"},
	},
	{
		ddl: "ENUM('2','1','x','it''s','é')", family: enum, labels: []string{"2", "1", "x", "it's", "é"},
		good: []any{"2", "1", "x", "it's", "é"}, odd: []any{1, 2, "X", "nope", 0, "3"}, changes: []string{"# % 5 + 1"},
	},
	{
		ddl: "SET('r','w','x')", family: set, labels: []string{"r", "w", "x"},
		good: []any{"", "r", "w", "r,x", "r,w,x"}, odd: []any{"x,r", 3, "r,nope", "W"}, changes: []string{"# | 2", "# ^ 1"},
	},
	{
		ddl: "DATE", family: date, good: []any{"2024-01-01", "2024-01-02", moment("2024-01-03 00:00:00"), "1000-01-01", "9999-12-31", "2024-02-29"},
		odd: append([]any{"2020-00-15"}, oddInstants...), changes: shifting[:2],
	},
	{ddl: "DATETIME", family: dateTime, good: instants, odd: oddInstants, changes: shifting},
	{ddl: "DATETIME(6)", family: dateTime, good: append([]any{"2024-01-01 00:00:00.000001"}, instants...), odd: oddInstants, changes: shifting},
	{ddl: "TIMESTAMP", family: timestamp, good: instants, odd: oddInstants, changes: shifting},
	{ddl: "TIMESTAMP(3)", family: timestamp, size: 3, good: append([]any{"2024-01-01 00:00:00.001"}, instants...), odd: oddInstants, changes: shifting},
	{
		ddl: "TIME(3)", family: duration, good: []any{"00:00:00", "-00:00:00.500", "838:59:59", "10:20:30.123", "-25:00:00", "00:00:01"},
		odd: []any{102030, "1 01:00", "900:00:00", "00:00:00.9996"}, changes: []string{"ADDTIME(#, '00:00:01')"},
	},
	{
		ddl: "GEOMETRY", family: binary, unordered: true, odd: []any{"x"}, changes: []string{"ST_Envelope(#)"},
		good: []any{raw("POINT(1, 2)"), raw("POINT(-0.5, 1e10)"), raw("ST_GeomFromText('LINESTRING(0 0,1 1)')")},
	},
	{
		ddl: "VECTOR(2)", family: binary, unordered: true, needs: server.hasVectors, odd: []any{"x"}, changes: []string{"#"},
		good: []any{raw("STRING_TO_VECTOR('[1,2]')"), raw("STRING_TO_VECTOR('[0.5,-1]')")},
	},
	{
		ddl: "UUID", family: text, opaque: true, needs: server.isMariaDB, odd: []any{"x", "123E4567E89B12D3A456426614174000"}, changes: []string{"#"},
		good: []any{"123e4567-e89b-12d3-a456-426614174000", "00000000-0000-0000-0000-000000000000", "f47ac10b-58cc-4372-a567-0e02b2c3d479"},
	},
	{
		ddl: "INET6", family: text, opaque: true, needs: server.isMariaDB, odd: []any{"x", "0:0::1"}, changes: []string{"#"},
		good: []any{"::1", "::", "2001:db8::ff00:42:8329", "::ffff:192.0.2.1"},
	},
}

// literal writes a sample as SQL.
func literal(sample any) string {
	switch v := sample.(type) {
	case nil:
		return "NULL"
	case string:
		return "'" + strings.NewReplacer(`'`, `''`, `\`, `\\`, "\x00", `\0`, "\n", `\n`).Replace(v) + "'"
	case []byte:
		return "x'" + hex.EncodeToString(v) + "'"
	case float64:
		return strconv.FormatFloat(v, 'e', -1, 64)
	case time.Time:
		return v.Format("'2006-01-02 15:04:05.999999'")
	}
	return fmt.Sprint(sample)
}

// canonical turns a value as the server prints it into the literal by which
// the witnesses and the sink are compared.
func (t *columnType) canonical(printed string) string {
	switch t.family {
	case signed, unsigned, bits, decimal:
		return printed
	case single, double:
		f, err := strconv.ParseFloat(printed, 64)
		if err != nil {
			return printed
		} else if t.family == single {
			return strconv.FormatFloat(f, 'e', -1, 32)
		}
		return literal(f)
	case binary:
		return literal([]byte(printed))
	}
	return literal(printed)
}
