package elasticsearch

import (
	"context"
	"encoding/json"
	"log/slog"
	"math"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/lockstep-sql/lockstep/image"
	dt "github.com/lockstep-sql/lockstep/plugins/internal/docstore/docstoretest"
	"github.com/lockstep-sql/lockstep/sync"
)

func TestDocumentsArePlainAndSearchable(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	table := dt.Table(
		image.Column{Name: "title", Field: "name", SQLType: "varchar(50)"},
		image.Column{Name: "state", Kind: image.KindEnum},
		image.Column{Name: "price", Kind: image.KindDecimal, SQLType: "decimal(40,20)"},
		image.Column{Name: "big", Kind: image.KindUint, SQLType: "bigint unsigned"},
		image.Column{Name: "at", Kind: image.KindDateTime, SQLType: "datetime(6)"},
		image.Column{Name: "seen", Kind: image.KindTimestamp},
		image.Column{Name: "uuid", Kind: image.KindBytes, SQLType: "binary(2)"},
		image.Column{Name: "extra", Kind: image.KindJSON})
	const wide = "12345678901234567890.00000000000000000001"
	dt.Commit(t, c.open(), dt.Put(table,
		image.Row{
			int64(1), "Blue Teapot", "PAID", image.Decimal(wide), uint64(math.MaxUint64),
			image.DateTime("2025-03-01 10:00:00.000001"), time.Unix(86400, 0), []byte{1, 2}, image.JSON("{\n\"a\": [1]}"),
		},
		image.Row{int64(2), "Red Kettle", "NEW", image.Decimal("3.50"), uint64(1), image.DateTime("0000-00-00 00:00:00.000000"), time.Time{}, nil, nil}))

	alias := c.alias(table)
	want := object{
		"id": json.Number("1"), "name": "Blue Teapot", "state": "PAID", "price": wide, "big": json.Number("18446744073709551615"),
		"at": "2025-03-01T10:00:00.000001", "seen": "1970-01-02T00:00:00Z", "uuid": "AQI=",
		"extra": object{"a": []any{json.Number("1")}}, "_lockstep": table.String(),
	}
	if got := c.call("GET", alias+"/_source/1", ""); !reflect.DeepEqual(got, want) {
		t.Errorf("source\n got %v\nwant %v", got, want)
	}
	for _, query := range []string{
		`{"match":{"name":{"query":"teepot","fuzziness":"AUTO"}}}`,
		`{"term":{"name.keyword":"Blue Teapot"}}`,
		`{"term":{"state":"PAID"}}`,
		`{"range":{"price":{"gt":20}}}`,
		`{"term":{"price.keyword":"` + wide + `"}}`,
		`{"range":{"big":{"gt":18446744073709551614}}}`,
		`{"term":{"uuid":"AQI="}}`,
		// A zero date is no date at all, not a very early one.
		`{"range":{"at":{"lt":"2025-03-02"}}}`,
		`{"range":{"seen":{"lt":"2025-03-02"}}}`,
	} {
		c.finds(alias, query, "1")
	}
	if x := c.describe(alias); x.name == alias {
		t.Errorf("the index %s is not behind an alias", x.name)
	}
}

func TestAddedColumnIsMappedByItsType(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	p, narrow := c.open(), dt.Notes()
	dt.Commit(t, p, dt.Put(narrow, dt.Note(1, "a")))
	wide := *narrow
	wide.Columns = append(slices.Clone(narrow.Columns), image.Column{Name: "fee", Kind: image.KindDecimal})
	dt.Commit(t, p, dt.Put(&wide, append(dt.Note(2, "b"), image.Decimal("9.00")), append(dt.Note(3, "c"), image.Decimal("10.50"))))
	c.finds(c.alias(narrow), `{"range":{"fee":{"gt":10}}}`, "3")
}

func TestOddColumnNames(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	p := c.open()
	table, row := dt.OddNames()
	dt.Commit(t, p, dt.Put(table, row))
	dt.Holds(t, p, table, row)
	for field, column := range map[string]string{"%5Fid": "_id", "%255Fid": "%5Fid", "a%2Eb": "a.b", "x.y": "x.y", "Upper": "Upper", "$set": "$set"} {
		c.finds(c.alias(table), `{"term":{"`+field+`.keyword":"in `+column+`"}}`, "1")
	}
}

func TestOddTableNames(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	p := c.open()
	for name, alias := range map[string]string{"Orders": "orders", `a b/c*,"#:`: "a_b_c_____", "50%$+É": "50%$+é"} {
		table := dt.Notes()
		table.Name = name
		dt.Commit(t, p, dt.Put(table, dt.Note(1, "a")))
		dt.Holds(t, p, table, dt.Note(1, "a"))
		c.finds(c.prefix+alias, everything, "1")
	}
	for name, want := range map[string]string{"_all": "t_all", ".kibana": "t.kibana", "-x": "t-x", "<now>": "t_now_"} {
		if got := aliasName(name); got != want {
			t.Errorf("aliasName(%q) = %q, want %q", name, got, want)
		}
	}

	twin := dt.Notes()
	twin.Name = "orders"
	dt.Fails(t, c.open().Sync(t.Context(), dt.Put(twin, dt.Note(1, "b"))), `"Orders"`, "another target")
}

func TestWidestTable(t *testing.T) {
	t.Parallel()
	table, row := dt.Table(), image.Row{int64(1)}
	for i := range int64(1016) {
		table.Columns, row = append(table.Columns, image.Column{Name: "c" + image.Text(i)}), append(row, "v")
	}
	p := newCluster(t).open()
	dt.Commit(t, p, dt.Put(table, row))
	dt.Holds(t, p, table, row)
}

// MySQL allows 100 levels, and keys of up to 65,535 bytes.
func TestLargestShapesOfJSON(t *testing.T) {
	t.Parallel()
	p, table := newCluster(t).open(), dt.Table(image.Column{Name: "extra", Kind: image.KindJSON})
	var rows []image.Row
	for i, text := range []string{
		strings.Repeat("[", 100) + strings.Repeat("]", 100),
		strings.Repeat(`{"a":`, 99) + "{}" + strings.Repeat("}", 99),
		strings.Repeat(`[{"a":`, 49) + "[1]" + strings.Repeat("}]", 49),
		`{"` + strings.Repeat("k", 65535) + `":1}`,
	} {
		rows = append(rows, image.Row{int64(i), image.JSON(text)})
		if err := p.Sync(t.Context(), dt.Put(table, rows[i])); err != nil {
			t.Errorf("%.12s: %v", text, err)
		}
	}
	dt.Holds(t, p, table, rows...)
}

func TestUsersMappingIsRespected(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct{ mappings, noteType string }{
		"mapped":    {`{"properties":{"note":{"type":"keyword"}}}`, "keyword"},
		"strict":    {`{"dynamic":"strict","properties":{"id":{"type":"long"},"note":{"type":"keyword"}}}`, "keyword"},
		"templated": {`{"dynamic_templates":[{"s":{"match_mapping_type":"string","mapping":{"type":"keyword"}}}]}`, "keyword"},
		"closed":    {`{"dynamic":false}`, ""},
		"empty":     {`{}`, "text"},
	} {
		t.Run(name, func(t *testing.T) {
			c := newCluster(t)
			p, table := c.open(), dt.Notes()
			c.call("PUT", c.alias(table), `{"mappings":`+test.mappings+`}`)
			dt.Commit(t, p, dt.Put(table, dt.Note(1, "a")))
			dt.Holds(t, p, table, dt.Note(1, "a"))
			if got, _ := c.describe(c.alias(table)).field("note")["type"].(string); got != test.noteType {
				t.Errorf("note is mapped as %q, want %q", got, test.noteType)
			}
			if got := c.indexes(); !slices.Equal(got, []string{c.alias(table)}) {
				t.Errorf("indexes = %q", got)
			}
		})
	}
}

func TestTemplateAndDefinitionShapeANewIndex(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	table := dt.Table(image.Column{Name: "a"}, image.Column{Name: "b"}, image.Column{Name: "c"})
	c.call("PUT", "_index_template/"+c.prefix,
		`{"index_patterns":["`+c.prefix+`*"],"template":{"mappings":{"properties":{"a":{"type":"keyword"}}}}}`)
	t.Cleanup(func() { c.call("DELETE", "_index_template/"+c.prefix, "") })
	settings, err := sync.ParseSettings([]byte(strings.NewReplacer("URL", c.url, "PREFIX", c.prefix, "TARGET", table.Name).Replace(`
url: URL
prefix: PREFIX
indexes:
  TARGET:
    settings: {number_of_shards: 2, index: {gc_deletes: 9m}}
    mappings: {properties: {b: {type: ip}}}`)))
	dt.Must(t, err)
	p, err := sync.Open(t.Context(), "elasticsearch", settings)
	dt.Must(t, err)
	defer func() { dt.Must(t, p.(*Plugin).Close()) }()
	dt.Commit(t, p, dt.Put(table, image.Row{int64(1), "x", "192.0.2.1", "z"}))

	x := c.describe(c.alias(table))
	got := []any{x.field("a")["type"], x.field("b")["type"], x.field("c")["type"], x.Settings["index.number_of_shards"], x.Settings["index.gc_deletes"]}
	if want := []any{"keyword", "ip", "text", "2", "9m"}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestMisspeltDefinitionIsLogged(t *testing.T) {
	t.Parallel()
	table := dt.Notes()
	p := newCluster(t).open(func(config *Config) { config.Indexes = map[string]Definition{table.Name: {}, "ordres": {}} })
	var log strings.Builder
	dt.Must(t, p.Start(t.Context(), sync.Source{
		Tables: func(context.Context) ([]*image.Table, error) { return []*image.Table{table}, nil },
		Logger: slog.New(slog.NewTextHandler(&log, nil)),
	}))
	if got := log.String(); strings.Count(got, "\n") != 1 || !strings.Contains(got, "name=ordres targets=["+table.Name+"]") {
		t.Errorf("the log is %q", got)
	}
}

func TestDeletedIndexIsMadeAgain(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	p, table := c.open(), dt.Notes()
	dt.Commit(t, p, dt.Put(table, dt.Note(1, "a")))
	for _, batch := range []*sync.Batch{dt.Delete(table, dt.Note(1, "")), dt.Put(table, dt.Note(2, "b"))} {
		c.call("DELETE", c.describe(c.alias(table)).name, "")
		dt.Commit(t, p, batch)
		if x := c.describe(c.alias(table)); x.isUsers() {
			t.Fatalf("the server created %s by itself", x.name)
		}
	}
	dt.Holds(t, p, table, dt.Note(2, "b"))
}

func TestProcessesRaceToCreateOneIndex(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	table := dt.Notes()
	var rows []image.Row
	var writers errgroup.Group
	for i := range 6 {
		p, row := c.open(), dt.Note(i, "a")
		rows = append(rows, row)
		writers.Go(func() error { return p.Sync(t.Context(), dt.Put(table, row)) })
	}
	dt.Must(t, writers.Wait())
	dt.Holds(t, c.open(), table, rows...)
	if got := c.indexes(); len(got) != 1 {
		t.Errorf("indexes = %q", got)
	}
}

func TestOtherProgramsDocuments(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	p, table := c.open(), dt.Notes()
	alias := c.alias(table)
	dt.Commit(t, p, dt.Put(table, dt.Note(1, "ours")))
	c.call("PUT", alias+"/_doc/2", `{"id":2,"note":"theirs"}`)
	dt.Holds(t, p, table, dt.Note(1, "ours"))
	dt.Must(t, p.Remove(t.Context(), table, []string{"1", "2"}))
	c.finds(alias, everything, "2")

	c.call("PUT", alias+"/_doc/3?version_type=external&version=9000000000000000000", `{"id":3}`)
	dt.Fails(t, p.Sync(t.Context(), dt.Put(table, dt.Note(3, "blocked"))), "another program", "reindex")
}

func TestTamperingShows(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	p, table := c.open(), dt.Notes()
	dt.Commit(t, p, dt.Put(table, dt.Note(1, "a")))
	c.call("POST", c.alias(table)+"/_update/1", `{"doc":{"note":5,"added":true}}`)
	got, err := p.Fetch(t.Context(), table, []image.Key{{int64(1)}})
	dt.Must(t, err)
	if want := (sync.Document{ID: "1", Row: image.Row{int64(1), sync.Unreadable{}}, Extra: []string{"added"}}); !reflect.DeepEqual(got[0], want) {
		t.Errorf("got %+v, want %+v", got[0], want)
	}
	dt.Commit(t, p, dt.Put(table, dt.Note(1, "a")))
	dt.Holds(t, p, table, dt.Note(1, "a"))
}
