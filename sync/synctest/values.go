package synctest

import (
	"bytes"
	"math"
	"strings"
	"time"

	"github.com/lockstep-sql/lockstep/image"
	"github.com/lockstep-sql/lockstep/sync"
)

// sample is a column type and values at its edges.
type sample struct {
	name    string
	kind    image.Kind
	sqlType string
	values  []any
}

func of[T any](values ...T) []any {
	boxed := make([]any, len(values))
	for i, value := range values {
		boxed[i] = value
	}
	return boxed
}

// point is POINT(1 2) with SRID 0.
const point = "\x00\x00\x00\x00\x01\x01\x00\x00\x00\x00\x00\x00\x00\x00\x00\xf0\x3f\x00\x00\x00\x00\x00\x00\x00\x40"

// keySamples are the types that a key commonly has.
var keySamples = []sample{
	{"int", image.KindInt, "bigint", of[int64](0, -1, 1, 1<<53, 1<<53+1, math.MinInt64, math.MaxInt64)},
	{"uint", image.KindUint, "bigint unsigned", of[uint64](0, 1<<53+1, math.MaxInt64, 1<<63, math.MaxUint64)},
	{"string", image.KindString, "varchar(768)", of(
		"", " ", "a", "A", "a ", "á", "007", "7", "NULL", "null", "%", "%25", ":", "a:b", "a/b", ".", "..", "_id", "$gt", "*", "?x=1#y+z",
		`"\'`, "]] os.exit() --", "<&>", "line\nbreak\r\t", "nul\x00byte", "\u2028\ufeff\ufffd", "汉字🙂",
		strings.Repeat("k", 700)+"1", strings.Repeat("k", 700)+"2", strings.Repeat("🙂", 768))},
	{"bytes", image.KindBytes, "varbinary(1000)", of(
		[]byte{}, []byte{0}, []byte{0, 0}, []byte("text"), []byte{0xff, 0xfe, ':'}, bytes.Repeat([]byte{0x80}, 1000))},
	{"decimal", image.KindDecimal, "decimal(10,2)", of[image.Decimal]("0.00", "1.50", "-0.01", "99999999.99")},
	{"date", image.KindDate, "date", of[image.Date]("2025-03-01", "1000-01-01", "9999-12-31", "0000-00-00", "2020-00-15", "2021-02-30")},
	{"datetime", image.KindDateTime, "datetime(6)", of[image.DateTime](
		"2025-03-01 10:00:00.000000", "2025-03-01 10:00:00.000001", "1969-12-31 23:59:59.999000",
		"1000-01-01 00:00:00.000000", "9999-12-31 23:59:59.999999", "0000-00-00 00:00:00.000000")},
	{"timestamp", image.KindTimestamp, "timestamp(6)", of(
		time.Time{}, time.Unix(1, 0).UTC(), time.Unix(1, 1000).UTC(), time.Unix(math.MaxInt32, 999_999_000).UTC())},
}

var otherSamples = []sample{
	{"tinyint", image.KindInt, "tinyint(1)", of[int64](0, 1, 2, -128)},
	{"uint32", image.KindUint, "int unsigned", of[uint64](0, math.MaxUint32)},
	{"float", image.KindFloat, "float", of[float32](0, 3, 0.1, -1.2345678, math.MaxFloat32, 0x1p-126)},
	{"double", image.KindDouble, "double", of(0, 3, 0.1, -1.0/3, 1e21, math.MaxFloat64, 0x1p-1022)},
	{"wide_decimal", image.KindDecimal, "decimal(65,30)", of(
		image.Decimal("0."+strings.Repeat("0", 30)), image.Decimal("3."+strings.Repeat("0", 29)+"1"),
		image.Decimal("-"+strings.Repeat("9", 35)+"."+strings.Repeat("9", 30)))},
	{"bit", image.KindBit, "bit(64)", of[uint64](0, 2049, math.MaxUint64)},
	{"text", image.KindString, "longtext", of("2025-03-01", strings.Repeat("x", 100_000), strings.Repeat("two wörds ", 100_000))},
	{"blob", image.KindBytes, "longblob", of(bytes.Repeat([]byte{0, 0xff, '\n'}, 300_000))},
	{"json", image.KindJSON, "json", of[image.JSON](
		`{"a": 1}`, `{"a": "text"}`, `{"a": {"b": [1, "two", null, {}]}}`, `{}`, `[]`, `null`, `true`, `"é\n"`, `1.5`,
		`{"big": 9007199254740993, "bigger": 18446744073709551615, "small": 1e-300}`,
		`{"": 1, "a.b": 2, "$set": 3, "nul\u0000": 4}`, `{"$numberLong": "1"}`)},
	{"enum", image.KindEnum, "enum('2','1','new')", of("2", "new", "")},
	{"set", image.KindSet, "set('r','w','x')", of("", "r", "r,x")},
	{"whole_datetime", image.KindDateTime, "datetime", of[image.DateTime]("2025-03-01 10:00:01", "0000-00-00 00:00:00")},
	{"time", image.KindTime, "time(3)", of[image.Time]("00:00:00.000", "-00:00:00.500", "838:59:59.000", "-838:59:59.000")},
	{"year", image.KindYear, "year", of[int64](0, 1901, 2155)},
	{"geometry", image.KindGeometry, "geometry", of([]byte(point))},
}

func testValues(t suite) {
	for _, samples := range [][]sample{keySamples, otherSamples} {
		for _, sample := range samples {
			t.run(sample.name, func(t suite) {
				table := newTable(1, idColumn, image.Column{Name: "value", Kind: sample.kind, SQLType: sample.sqlType, Nullable: true})
				rows := []image.Row{note(-1, nil)}
				for i, value := range sample.values {
					rows = append(rows, note(i, value))
				}
				s := t.open(table)
				s.commit(each(insert, table, rows...)...)
				s.holdsOnly(table, rows...)
			})
		}
	}
}

func testKeys(t suite) {
	for _, sample := range keySamples {
		t.run(sample.name, func(t suite) {
			keys := make([]image.Key, len(sample.values))
			for i, value := range sample.values {
				keys[i] = image.Key{value}
			}
			keepsKeysApart(t, newTable(1, image.Column{Name: "k", Kind: sample.kind, SQLType: sample.sqlType}, noteColumn), keys)
		})
	}
	t.run("composite", func(t suite) {
		a := image.Column{Name: "a", Kind: image.KindString, SQLType: "varchar(9)"}
		b := image.Column{Name: "b", Kind: image.KindString, SQLType: "varchar(9)"}
		keepsKeysApart(t, newTable(2, a, b, noteColumn), []image.Key{
			{"x:y", "z"}, {"x", "y:z"}, {"x%3Ay", "z"}, {"", "x"}, {"x", ""}, {"", ""}, {"x\x00", "y"}, {"x", "\x00y"},
		})
	})
}

// keepsKeysApart deletes every other key as a repair does, by the key alone.
func keepsKeysApart(t suite, table *image.Table, keys []image.Key) {
	var all, kept, gone []image.Row
	for i, key := range keys {
		row := table.KeyRow(key)
		row[len(key)] = image.Text(int64(i))
		if all = append(all, row); i%2 == 0 {
			gone = append(gone, table.KeyRow(key))
		} else {
			kept = append(kept, row)
		}
	}
	s := t.open(table)
	s.commit(each(insert, table, all...)...)
	s.holdsOnly(table, all...)
	s.send(s.batch(sync.Repair, each(remove, table, gone...)...))
	s.lacks(table, gone...)
	s.holdsOnly(table, kept...)
}
