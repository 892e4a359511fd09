package elasticsearch

import (
	"bytes"
	"fmt"
	"testing"

	"github.com/elastic/go-elasticsearch/v8/esapi"

	"github.com/lockstep-sql/lockstep/image"
	dt "github.com/lockstep-sql/lockstep/plugins/internal/docstore/docstoretest"
)

// baseline is a plain client's index, with the mapping that the plugin would give it.
type baseline struct {
	*client
	index  string
	layout *layout
}

func newBaseline(b *testing.B, c cluster) baseline {
	p, table := c.open(), dt.Orders()
	dt.Commit(b, p, dt.Put(table, dt.Order(-1)))
	return baseline{p.client, c.alias(table), newLayout(table)}
}

// source has no marker.
func (s baseline) source(row image.Row) []byte {
	source, _ := s.layout.appendSource(nil, row)
	return append(source[:bytes.LastIndexByte(source, ',')], '}')
}

// The baseline is one index request with refresh=true for each row.
func BenchmarkCommit(b *testing.B) {
	for _, clients := range []int{1, 32} {
		b.Run(fmt.Sprint("clients=", clients), func(b *testing.B) {
			c := newCluster(b)
			p, table, plain := c.open(), dt.Orders(), newBaseline(b, c)
			dt.Compare(b, clients, 10*clients, 1, func(n int) func() error {
				batch := dt.Put(table, dt.Order(n))
				return func() error { return dt.Deliver(b.Context(), p, batch) }
			}, func(n int) func() error {
				request := esapi.IndexRequest{Index: plain.index, DocumentID: fmt.Sprint(n), Body: bytes.NewReader(plain.source(dt.Order(n))), Refresh: "true"}
				return func() error { return plain.do(b.Context(), request, nil) }
			})
		})
	}
}

// The baseline is the bulk API, fed with bodies that are already encoded.
func BenchmarkBackfill(b *testing.B) {
	const chunk = 1000
	c := newCluster(b)
	p, table, plain := c.open(), dt.Orders(), newBaseline(b, c)
	dt.Compare(b, 4, 8, chunk, func(n int) func() error {
		batch := dt.Put(table, dt.OrderRange(n*chunk, chunk)...)
		return func() error { return p.Sync(b.Context(), batch) }
	}, func(n int) func() error {
		var body bytes.Buffer
		for _, row := range dt.OrderRange(n*chunk, chunk) {
			fmt.Fprintf(&body, "{\"index\":{\"_id\":\"%d\"}}\n%s\n", row[0], plain.source(row))
		}
		return func() error {
			return plain.do(b.Context(), esapi.BulkRequest{Index: plain.index, Body: &body}, &struct{ Errors bool }{})
		}
	})
}

func BenchmarkEncode(b *testing.B) {
	table := dt.Orders()
	writes, l := dt.Put(table, dt.OrderRange(0, 1000)...).Writes(), newLayout(table)
	b.ReportAllocs()
	for b.Loop() {
		_, _, err := encode(writes, 2, func(*image.Table) *layout { return l })
		dt.Must(b, err)
	}
}
