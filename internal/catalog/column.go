package catalog

import (
	"encoding/hex"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/lockstep-sql/lockstep/image"
	"github.com/lockstep-sql/lockstep/parser"
)

// Column is a column, with the SQL that reads and finds its values.
type Column struct {
	parser.ColumnDefinition
	Kind image.Kind
	// SQL is the quoted name.
	SQL string
	// Slot is its position in a Record, or -1 if it is never read.
	Slot int
	// Between these, a value compares with the column through its index, and
	// matches only a row in which the server would have stored that value.
	CoercePrefix, CoerceSuffix string
}

// kinds leaves out the text types, MariaDB's UUID and INET6 among them.
var kinds = map[string]image.Kind{
	"tinyint": image.KindInt, "smallint": image.KindInt, "mediumint": image.KindInt, "int": image.KindInt,
	"bigint": image.KindInt, "boolean": image.KindInt,
	"float": image.KindFloat, "double": image.KindDouble, "decimal": image.KindDecimal, "bit": image.KindBit,
	"binary": image.KindBytes, "varbinary": image.KindBytes, "tinyblob": image.KindBytes, "blob": image.KindBytes,
	"mediumblob": image.KindBytes, "longblob": image.KindBytes, "vector": image.KindBytes,
	"json": image.KindJSON, "enum": image.KindEnum, "set": image.KindSet,
	"date": image.KindDate, "datetime": image.KindDateTime, "timestamp": image.KindTimestamp,
	"time": image.KindTime, "year": image.KindYear,
	"geometry": image.KindGeometry, "point": image.KindGeometry, "linestring": image.KindGeometry,
	"polygon": image.KindGeometry, "multipoint": image.KindGeometry, "multilinestring": image.KindGeometry,
	"multipolygon": image.KindGeometry, "geomcollection": image.KindGeometry, "geometrycollection": image.KindGeometry,
}

// KindOf returns the kind of a column's values.
func KindOf(d parser.ColumnDefinition) image.Kind {
	switch kind := kinds[d.Type]; {
	case d.JSON:
		return image.KindJSON
	case kind == image.KindInt && d.Unsigned:
		return image.KindUint
	default:
		return kind
	}
}

func newColumn(d parser.ColumnDefinition) *Column {
	c := &Column{ColumnDefinition: d, Kind: KindOf(d), SQL: parser.Quote(d.Name), Slot: -1}
	c.CoercePrefix, c.CoerceSuffix = c.coercion()
	return c
}

func (c *Column) large() bool {
	return strings.HasSuffix(c.Type, "text") || strings.HasSuffix(c.Type, "blob") || c.Type == "json"
}

// IsText reports whether the column has a character set.
func (c *Column) IsText() bool {
	return strings.HasSuffix(c.Type, "char") || strings.HasSuffix(c.Type, "text")
}

// overflow stands for a value that the server could not convert within
// max_allowed_packet. No UTF-8 text equals it.
const overflow = "\xff"

// Exact wraps a value of this column's type so that the server sends all of it,
// in one form, whatever the protocol, character set, time zone and sql_mode.
func (c *Column) Exact(value string) string {
	switch c.Kind {
	case image.KindInt, image.KindUint, image.KindDecimal:
		if c.Zerofill || c.Type == "tinyint" { // the driver can turn TINYINT(1) into a bool
			return value + "+0"
		}
		return value
	case image.KindBit, image.KindYear:
		return value + "+0"
	case image.KindFloat, image.KindDouble:
		return value + "*1e0" // the text protocol prints six digits of a FLOAT
	case image.KindBytes, image.KindGeometry:
		return value
	case image.KindTimestamp:
		return "IFNULL(UNIX_TIMESTAMP(" + value + "),IF(" + value + " IS NULL,NULL,0))"
	case image.KindDate, image.KindDateTime, image.KindTime:
		return "CAST(" + value + " AS BINARY)"
	}
	text := value
	if !c.IsText() || !strings.HasPrefix(c.Charset, "utf8") {
		text = "CONVERT(" + text + " USING utf8mb4)"
	}
	if c.Type == "char" { // PAD_CHAR_TO_FULL_LENGTH would pad it
		text = "RTRIM(" + text + ")"
	}
	text = "CAST(" + text + " AS BINARY)"
	if c.large() {
		return "IFNULL(" + text + ",IF(" + value + " IS NULL,NULL,x'FF'))"
	}
	return text
}

// Coercible reports whether CAST shares the conversions of the column's type.
func (c *Column) Coercible() bool { return c.CoercePrefix != "" }

func (c *Column) coercion() (prefix, suffix string) {
	switch c.Kind {
	case image.KindInt, image.KindUint:
		return "CAST(", " AS DECIMAL(65,30))"
	case image.KindDecimal:
		return "CAST(", fmt.Sprintf(" AS DECIMAL(%d,%d))", c.Length, c.Scale)
	case image.KindDate:
		return "CAST(", " AS DATE)"
	case image.KindDateTime, image.KindTimestamp:
		return "CAST(", fmt.Sprintf(" AS DATETIME(%d))", c.Length)
	case image.KindTime:
		return "CAST(", fmt.Sprintf(" AS TIME(%d))", c.Length)
	case image.KindBytes:
		if c.Type == "binary" {
			return "CAST(", fmt.Sprintf(" AS BINARY(%d))", c.Length)
		}
		return "CAST(", " AS BINARY)"
	}
	if !c.IsText() {
		return "", ""
	}
	if suffix = " USING " + c.Charset + ")"; c.Collation != "" {
		suffix += " COLLATE " + c.Collation
	}
	return "CONVERT(", suffix
}

// AppendLiteral appends SQL that equals a decoded value of the column in any session.
func (c *Column) AppendLiteral(sql []byte, value any) []byte {
	switch v := value.(type) {
	case nil, int64, uint64:
		return image.AppendText(sql, value)
	case float32:
		return strconv.AppendFloat(sql, float64(v), 'e', -1, 64)
	case float64:
		return strconv.AppendFloat(sql, v, 'e', -1, 64)
	case []byte:
		return append(hex.AppendEncode(append(sql, "x'"...), v), '\'')
	case time.Time:
		if v.IsZero() {
			return append(sql, '0')
		}
		return fmt.Appendf(sql, "FROM_UNIXTIME(%d.%06d)", v.Unix(), v.Nanosecond()/1000)
	case image.Date, image.DateTime:
		// A strict session rejects an impossible date as text, and accepts it as a number.
		if text := image.Text(v); len(text) >= len(time.DateOnly) && strings.Trim(text, "0123456789-: .") == "" {
			if _, possible := image.Date(text[:len(time.DateOnly)]).Time(); !possible {
				return append(sql, strings.NewReplacer("-", "", ":", "", " ", "").Replace(text)...)
			}
		}
	case image.Decimal:
		if digits := strings.Replace(strings.TrimPrefix(string(v), "-"), ".", "", 1); digits != "" && strings.Trim(digits, "0123456789") == "" {
			return append(sql, v...)
		}
	}
	literal := parser.StringLiteral(image.Text(value))
	if c.IsText() && c.Charset != "utf8mb4" {
		literal = c.CoercePrefix + literal + c.CoerceSuffix
	}
	return append(sql, literal...)
}

// MaxLookup is the most keys in one query. A longer list can outgrow the range
// optimizer's memory, or become a join on MariaDB, and lock the whole table.
const MaxLookup = 900

// WriteMatch writes a condition that holds where the columns equal one of n
// tuples. Value writes one member of one tuple.
func WriteMatch(write func(string), qualifier string, columns []*Column, n int, value func(tuple, member int)) {
	if n == 1 {
		for m, c := range columns {
			if m > 0 {
				write(" AND ")
			}
			write(qualifier)
			write(c.SQL)
			write("=")
			value(0, m)
		}
		return
	}
	tuple := func(member func(int)) {
		if len(columns) == 1 {
			member(0)
			return
		}
		write("(")
		for m := range columns {
			if m > 0 {
				write(",")
			}
			member(m)
		}
		write(")")
	}
	tuple(func(m int) { write(qualifier + columns[m].SQL) })
	write(" IN (")
	for i := range n {
		if i > 0 {
			write(",")
		}
		tuple(func(m int) { value(i, m) })
	}
	write(")")
}

// ordinal returns the number by which an ENUM or SET value is stored.
func (c *Column) ordinal(value string) uint64 {
	if c.Kind == image.KindEnum {
		return uint64(slices.Index(c.Labels, value) + 1)
	}
	var bits uint64
	for label := range strings.SplitSeq(value, ",") {
		if i := slices.Index(c.Labels, label); i >= 0 {
			bits |= 1 << i
		}
	}
	return bits
}
