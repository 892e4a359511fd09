package image_test

import (
	"math"
	"reflect"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/lockstep-sql/lockstep/image"
)

func TestID(t *testing.T) {
	one, two := &image.Table{Key: []int{0}}, &image.Table{Key: []int{1, 0}}
	shard := &image.Table{Key: []int{0}, IDPrefix: "t:1"}
	for _, c := range []struct {
		table *image.Table
		row   image.Row
		want  string
	}{
		{one, image.Row{uint64(math.MaxUint64)}, "18446744073709551615"},
		{one, image.Row{"a:b"}, "a:b"},
		{one, image.Row{"50%\n\xffé"}, "50%25%0A%FFé"},
		{one, image.Row{""}, "%"},
		{one, image.Row{[]byte{0, 0xff}}, "00ff"},
		{two, image.Row{"z", "x:y"}, "x%3Ay:z"},
		{two, image.Row{"y:z", "x"}, "x:y%3Az"},
		{shard, image.Row{int64(5)}, "t%3A1:5"},
	} {
		if got := c.table.ID(c.row); got != c.want {
			t.Errorf("%q: got %q, want %q", c.row, got, c.want)
		}
	}
}

func TestLongIDsStayDistinct(t *testing.T) {
	table, long := &image.Table{Key: []int{0}}, "x"+strings.Repeat("é", 400)
	a, b := table.ID(image.Row{long + "a"}), table.ID(image.Row{long + "b"})
	if a == b || len(a) > image.MaxIDLength || !utf8.ValidString(a) || table.ID(image.Row{a}) == a {
		t.Errorf("got %q and %q", a, b)
	}
}

func TestValuesSurviveTextAndJSON(t *testing.T) {
	for kind, value := range map[image.Kind]any{
		image.KindString: "a\"\\\x00é😀", image.KindInt: int64(math.MinInt64), image.KindUint: uint64(math.MaxUint64),
		image.KindFloat: float32(1.2345678), image.KindDouble: 5e-324, image.KindDecimal: image.Decimal("1.10"),
		image.KindBytes: []byte{0, 0xff}, image.KindJSON: image.JSON("null"), image.KindDate: image.Date("2020-00-15"),
		image.KindDateTime: image.DateTime("0000-00-00 00:00:00"), image.KindTime: image.Time("-838:59:59"),
		image.KindTimestamp: time.Date(2025, 1, 1, 0, 0, 0, 1000, time.UTC),
	} {
		column := image.Column{Name: "c", Kind: kind}
		if got, err := column.Parse(image.Text(value)); err != nil || !reflect.DeepEqual(got, value) {
			t.Errorf("%s as text: %#v, %v", kind, got, err)
		}
		if got, err := column.ParseJSON(image.AppendJSON(nil, value)); err != nil || !image.Equal(got, value) {
			t.Errorf("%s as JSON: %#v, %v", kind, got, err)
		}
	}
	if _, err := (image.Column{Name: "pin", Kind: image.KindInt}).Parse("secret"); err == nil || strings.Contains(err.Error(), "secret") {
		t.Errorf("a malformed value gave %v", err)
	}
}

func TestTemporalConversions(t *testing.T) {
	if d, ok := image.Time("-00:00:00.500").Duration(); !ok || d != -500*time.Millisecond {
		t.Errorf("got %v, %v", d, ok)
	}
	if _, ok := image.Date("2020-00-15").Time(); ok {
		t.Error("an impossible date became a time")
	}
	if got, ok := image.DateTime("2025-01-02 03:04:05.000006").Time(); !ok || got.Nanosecond() != 6000 {
		t.Errorf("got %v, %v", got, ok)
	}
}
