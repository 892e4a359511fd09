package clients

import (
	"context"
	"testing"

	"github.com/uptrace/bun"
	"github.com/uptrace/bun/dialect/mysqldialect"
)

type Item struct {
	ID   int64 `bun:",pk,autoincrement"`
	Name string
}

func TestBun(t *testing.T) {
	eachProtocol(t, func(t *testing.T, r *rig) {
		ctx, db := t.Context(), bun.NewDB(r.open(), mysqldialect.New())
		r.expect(errOf(db.NewCreateTable().Model((*Item)(nil)).Exec(ctx)))

		items := []Item{{Name: "a"}, {Name: `it's \ ?`}}
		r.expect(errOf(db.NewInsert().Model(&items).Exec(ctx)), `+items[1 a], +items[2 it's \ ?]`)
		r.equal(items[1].ID, 2)
		r.expect(errOf(db.NewInsert().Model(&[]Item{{1, "skipped"}, {3, "c"}}).Ignore().Exec(ctx)), "+items[3 c]")
		r.expect(errOf(db.NewInsert().Model(&Item{2, "b"}).Replace().Exec(ctx)), `items[2] name:it's \ ?>b`)
		r.expect(errOf(db.NewInsert().Model(&Item{3, "C"}).On("DUPLICATE KEY UPDATE").Exec(ctx)), "items[3] name:c>C")
		r.expect(errOf(db.NewUpdate().Model(&Item{1, "A"}).ForceIndex("PRIMARY").WherePK().Exec(ctx)), "items[1] name:a>A")
		r.expectRollback("items", func() error { return errOf(db.NewDelete().Model(&items).WherePK().Exec(ctx)) })
		r.expect(db.RunInTx(ctx, nil, func(ctx context.Context, tx bun.Tx) error {
			return tx.RunInTx(ctx, nil, func(ctx context.Context, tx bun.Tx) error {
				return errOf(tx.NewDelete().Model(&Item{ID: 3}).WherePK().Exec(ctx))
			})
		}), "-items[3 C]")

		if !r.IsMariaDB(t) { // it has no WITH … UPDATE
			r.expect(errOf(db.NewUpdate().Model(&[]Item{{1, "one"}, {2, "two"}}).Bulk().Exec(ctx)), "items[1] name:A>one, items[2] name:b>two")
		}
	})
}
