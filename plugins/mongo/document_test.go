package mongo

import (
	"encoding/json"
	"math"
	"math/big"
	"reflect"
	"regexp"
	"strings"
	"testing"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/lockstep-sql/lockstep/image"
	"github.com/lockstep-sql/lockstep/internal/rowdiff"
	"github.com/lockstep-sql/lockstep/internal/testserver"
	dt "github.com/lockstep-sql/lockstep/plugins/internal/docstore/docstoretest"
	"github.com/lockstep-sql/lockstep/sync"
)

func TestStoredForms(t *testing.T) {
	t.Parallel()
	p := open(t, standalone)
	deep := strings.Repeat("[", 100) + strings.Repeat("]", 100)
	for _, test := range []struct {
		kind    image.Kind
		sqlType string
		value   any
		want    string // in canonical Extended JSON
		hasText bool
	}{
		{image.KindInt, "int", int64(7), `{"$numberLong":"7"}`, false},
		{image.KindUint, "bigint unsigned", uint64(math.MaxUint64), `{"$numberDecimal":"18446744073709551615"}`, false},
		{image.KindFloat, "float", float32(1.1), `{"$numberDouble":"1.1"}`, false},
		{image.KindDecimal, "decimal(10,2)", image.Decimal("1.50"), `{"$numberDecimal":"1.50"}`, false},
		{image.KindDecimal, "decimal(5,2) unsigned zerofill", image.Decimal("001.50"), `{"$numberDecimal":"1.50"}`, true},
		{image.KindDecimal, "decimal(12,10)", image.Decimal("-0.0000000120"), `{"$numberDecimal":"-1.20E-8"}`, false},
		{
			image.KindDecimal, "decimal(65,30)", image.Decimal("12345.5" + strings.Repeat("0", 29)),
			`{"$numberDecimal":"12345.5` + strings.Repeat("0", 28) + `"}`, true,
		},
		{image.KindDecimal, "decimal(35,0)", image.Decimal(strings.Repeat("9", 35)), `"` + strings.Repeat("9", 35) + `"`, false},
		{image.KindDate, "date", image.Date("1970-01-02"), `{"$date":{"$numberLong":"86400000"}}`, false},
		{image.KindDate, "date", image.Date("2020-00-15"), `"2020-00-15"`, false},
		{image.KindDateTime, "datetime(3)", image.DateTime("1970-01-01 00:00:01.500"), `{"$date":{"$numberLong":"1500"}}`, false},
		{image.KindDateTime, "datetime(6)", image.DateTime("1969-12-31 23:59:59.999999"), `{"$date":{"$numberLong":"-1"}}`, true},
		{image.KindTimestamp, "timestamp(6)", time.Unix(1, 1000).UTC(), `{"$date":{"$numberLong":"1000"}}`, true},
		{image.KindTimestamp, "timestamp", time.Time{}, `"0000-00-00 00:00:00"`, false},
		{image.KindBytes, "blob", []byte{1}, `{"$binary":{"base64":"AQ==","subType":"00"}}`, false},
		{image.KindString, "text", "$id", `"$id"`, false},
		{image.KindJSON, "json", image.JSON(`{"a": [1, 2.50, "x"]}`), `{"a":[{"$numberLong":"1"},{"$numberDouble":"2.5"},"x"]}`, false},
		{image.KindJSON, "json", image.JSON(`0.10000000000000000001`), `{"$numberDecimal":"0.10000000000000000001"}`, false},
		{image.KindJSON, "json", image.JSON(`{"$ref": true, "$id": null, "a.b": {"$db": "x"}}`), `{"$ref":true,"$id":null,"a.b":{"$db":"x"}}`, false},
		{image.KindJSON, "json", image.JSON(`null`), `null`, true},
		{image.KindJSON, "json", image.JSON(deep[1:199]), deep[1:199], false},
		{image.KindJSON, "json", image.JSON(deep), `"` + deep + `"`, true},
	} {
		table, row := dt.Table(image.Column{Name: "v", Kind: test.kind, SQLType: test.sqlType}), image.Row{int64(1), test.value}
		table.Name = "forms"
		dt.Commit(t, p, dt.Put(table, row))
		dt.Holds(t, p, table, row)
		many := *table // a large batch takes another path
		many.Name = testserver.Name()
		rows := make([]image.Row, insertFrom)
		for i := range rows {
			rows[i] = image.Row{int64(i), test.value}
		}
		dt.Commit(t, p, dt.Put(&many, rows...))
		dt.Holds(t, p, &many, rows...)

		document := stored(t, p, "forms", "1")
		got, err := bson.MarshalExtJSON(bson.M{"v": document.Lookup("v")}, true, false)
		dt.Must(t, err)
		hasText := !document.Lookup("_lockstep", "exact").IsZero()
		if string(got) != `{"v":`+test.want+`}` || hasText != test.hasText {
			t.Errorf("%v is stored as %s", test.value, document)
		}
	}
}

func TestOddNames(t *testing.T) {
	t.Parallel()
	p := open(t, standalone)
	table, row := dt.OddNames()
	for name, collection := range map[string]string{
		"Orders": "Orders", "orders": "orders", "a.b c": "a.b c", "pay$": "pay%24", "pay%24": "pay%2524",
		"system.users": "%73ystem.users", ".x": "%2Ex", "x.": "x.", "a..b": "a..b", tombstoneCollection: "%5Flockstep_tombstones",
	} {
		table := *table
		table.Name = name
		for range 2 { // an insert and a replacement are checked differently
			dt.Commit(t, p, dt.Put(&table, row))
		}
		dt.Holds(t, p, &table, row)
		if n := count(t, p, collection, bson.M{"_id": "1", "%5Fid": "in _id", "%24set": "in $set", "Upper": "in Upper"}); n != 1 {
			t.Errorf("%s has %d such documents", collection, n)
		}
	}
}

func TestTamperingShows(t *testing.T) {
	t.Parallel()
	p := open(t, standalone)
	table := dt.Table(
		image.Column{Name: "at", Kind: image.KindDateTime, SQLType: "datetime(6)"},
		image.Column{Name: "day", Kind: image.KindDate},
		image.Column{Name: "price", Kind: image.KindDecimal},
		image.Column{Name: "f", Kind: image.KindFloat})
	dt.Commit(t, p, dt.Put(table, image.Row{int64(1), image.DateTime("2025-03-01 10:00:00.000001"), image.Date("1970-01-01"), image.Decimal("1.50"), float32(1)}))
	_, err := p.database.Collection(table.Name).UpdateByID(t.Context(), "1",
		bson.M{"$set": bson.M{"at": time.Unix(0, 0), "day": time.Unix(1, 0), "price": "1.50", "f": 1.000000001, "added": 1}})
	dt.Must(t, err)
	got, err := p.Fetch(t.Context(), table, []image.Key{{int64(1)}})
	dt.Must(t, err)
	want := sync.Document{ID: "1", Extra: []string{"added"}, Row: image.Row{
		int64(1), image.DateTime("1970-01-01 00:00:00.000000"), sync.Unreadable{}, sync.Unreadable{}, sync.Unreadable{},
	}}
	if !reflect.DeepEqual(got[0], want) {
		t.Errorf("got %+v, want %+v", got[0], want)
	}
}

func TestOtherProgramsDocuments(t *testing.T) {
	t.Parallel()
	p, table := open(t, standalone), dt.Notes()
	_, err := p.database.Collection(table.Name).InsertMany(t.Context(), []bson.M{{"_id": "1"}, {"_id": "2"}, {"id": 3}})
	dt.Must(t, err)
	dt.Commit(t, p, dt.Put(table, dt.Note(1, "adopted")))
	dt.Holds(t, p, table, dt.Note(1, "adopted"))
	dt.Must(t, p.Remove(t.Context(), table, []string{"1", "2"}))
	if n := count(t, p, table.Name, bson.M{"_id": bson.M{"$ne": "1"}}); n != 2 {
		t.Errorf("%d of the 2 other documents remain", n)
	}
	dt.Holds(t, p, table)
}

func FuzzRoundTrip(f *testing.F) {
	f.Add(`{"a": [1e-300, 1e400, -0, 0.0, 12345678901234567890123456789012345678]}`, uint32(0x15ae43fd), int64(-120), uint8(10))
	f.Add(`{"\u0000": "é"}`, uint32(1), int64(math.MaxInt64), uint8(30))
	table := dt.Table(
		image.Column{Name: "j", Kind: image.KindJSON}, image.Column{Name: "f", Kind: image.KindFloat}, image.Column{Name: "d", Kind: image.KindDecimal})
	l := newLayout(table)
	f.Fuzz(func(t *testing.T, text string, bits uint32, digits int64, scale uint8) {
		float := math.Float32frombits(bits)
		if !json.Valid([]byte(text)) || math.IsNaN(float64(float)) || hugeExponent.MatchString(text) {
			t.Skip("MySQL holds no such value")
		}
		decimal := new(big.Rat).SetFrac(big.NewInt(digits), big.NewInt(1e12)).FloatString(int(scale % 31))
		row := image.Row{int64(1), image.JSON(text), float, image.Decimal(decimal)}
		document, err := l.decode(l.appendDocument(nil, sync.Write{ID: "1", Row: row}, 1))
		dt.Must(t, err)
		if fields := rowdiff.Fields(table, row, document); fields != nil {
			t.Errorf("%v came back as %v", row, document.Row)
		}
	})
}

var hugeExponent = regexp.MustCompile(`[eE][-+]?\d{4}`)
