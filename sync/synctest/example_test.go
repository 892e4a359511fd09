package synctest_test

import (
	"context"
	"fmt"
	stdsync "sync"
	"testing"

	"github.com/lockstep-sql/lockstep/image"
	"github.com/lockstep-sql/lockstep/sync"
	"github.com/lockstep-sql/lockstep/sync/synctest"
)

// Mirror is a complete plugin. It keeps each row in memory.
type Mirror struct {
	rows stdsync.Map // place → image.Row
}

type place struct{ target, id string }

func (m *Mirror) Sync(_ context.Context, batch *sync.Batch) error {
	for _, write := range batch.Writes() {
		at := place{write.Table.TargetName(), write.ID}
		if write.Delete {
			m.rows.Delete(at)
		} else {
			m.rows.Store(at, write.Row)
		}
	}
	return nil
}

// Get returns the row under a key, or nil.
func (m *Mirror) Get(table *image.Table, key image.Key) image.Row {
	stored, _ := m.rows.Load(place{table.TargetName(), table.ID(table.KeyRow(key))})
	row, _ := stored.(image.Row)
	return row
}

var harness = synctest.Harness{
	Open: func(*testing.T, []*image.Table) sync.Plugin { return new(Mirror) },
	Read: func(_ context.Context, plugin sync.Plugin, table *image.Table, key image.Key) (image.Row, error) {
		return plugin.(*Mirror).Get(table, key), nil
	},
	Skip: map[string]string{"SchemaChange": "rows are stored without their column names"},
}

func TestMirror(t *testing.T) { synctest.Run(t, harness) }

// A mirror that applies Batch.Writes needs no code for undo.
func Example() {
	users := &image.Table{Name: "users", Columns: []image.Column{{Name: "id", Kind: image.KindInt}, {Name: "name"}}, Key: []int{0}}
	batch := &sync.Batch{Changes: []image.Change{{Table: users, After: image.Row{int64(1), "Ada"}}}}

	var mirror Mirror
	for _, b := range []*sync.Batch{batch, batch.Inverse()} {
		if err := mirror.Sync(context.Background(), b); err != nil {
			panic(err)
		}
		fmt.Println(b.Cause, mirror.Get(users, image.Key{int64(1)}))
	}
	// Output:
	// commit [1 Ada]
	// undo []
}
