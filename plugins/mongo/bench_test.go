package mongo

import (
	"fmt"
	"testing"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo/options"

	"github.com/lockstep-sql/lockstep/image"
	dt "github.com/lockstep-sql/lockstep/plugins/internal/docstore/docstoretest"
)

// plainOrder is a row as a hand-written program would store it.
func plainOrder(row image.Row) bson.Raw {
	price, _ := bson.ParseDecimal128(image.Text(row[1]))
	document, _ := bson.Marshal(bson.D{
		{Key: "_id", Value: row[0]}, {Key: "price", Value: price}, {Key: "user_id", Value: row[2]},
		{Key: "status", Value: row[3]}, {Key: "note", Value: row[4]}, {Key: "placed", Value: time.Unix(0, 0)},
	})
	return document
}

// The baseline is one ReplaceOne or DeleteOne for each row, with the same write concern.
func BenchmarkCommit(b *testing.B) {
	const preloaded = 100_000
	for _, op := range []image.Op{image.Update, image.Insert, image.Delete} {
		for _, clients := range []int{1, 32} {
			b.Run(fmt.Sprintf("%s/clients=%d", op, clients), func(b *testing.B) {
				p, table := open(b, standalone), dt.Orders()
				plain := collectionOf(b, p, "baseline").Collection
				if op != image.Insert {
					dt.Commit(b, p, dt.Put(table, dt.OrderRange(0, preloaded)...))
					_, err := plain.InsertMany(b.Context(), plainOrders(0, preloaded))
					dt.Must(b, err)
				}
				changed := func(n int) image.Row { return append(image.Row{int64(n)}, dt.Order(n + 1)[1:]...) }
				dt.Compare(b, clients, 20*clients, 1, func(n int) func() error {
					batch := dt.Put(table, changed(n))
					if op == image.Delete {
						batch = dt.Delete(table, changed(n))
					}
					return func() error { return p.Sync(b.Context(), batch) }
				}, func(n int) func() error {
					filter, document := bson.M{"_id": int64(n)}, plainOrder(changed(n))
					return func() (err error) {
						if op == image.Delete {
							_, err = plain.DeleteOne(b.Context(), filter)
						} else {
							_, err = plain.ReplaceOne(b.Context(), filter, document, options.Replace().SetUpsert(true))
						}
						return err
					}
				})
			})
		}
	}
}

func plainOrders(first, count int) (documents []any) {
	for _, row := range dt.OrderRange(first, count) {
		documents = append(documents, plainOrder(row))
	}
	return documents
}

// The baseline is InsertMany, fed with documents that are already encoded.
func BenchmarkBackfill(b *testing.B) {
	const chunk = 1000
	p, table := open(b, standalone), dt.Orders()
	plain := collectionOf(b, p, "baseline").Collection
	dt.Compare(b, 4, 16, chunk, func(n int) func() error {
		batch := dt.Put(table, dt.OrderRange(n*chunk, chunk)...)
		return func() error { return p.Sync(b.Context(), batch) }
	}, func(n int) func() error {
		documents := plainOrders(n*chunk, chunk)
		return func() error {
			_, err := plain.InsertMany(b.Context(), documents, options.InsertMany().SetOrdered(false))
			return err
		}
	})
}

func BenchmarkEncode(b *testing.B) {
	table := dt.Orders()
	writes, l := dt.Put(table, dt.OrderRange(0, 1000)...).Writes(), newLayout(table)
	b.ReportAllocs()
	for b.Loop() {
		_, err := encode(writes, 2, func(*image.Table) layout { return l })
		dt.Must(b, err)
	}
}
