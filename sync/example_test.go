package sync_test

import (
	"context"
	"fmt"

	"github.com/lockstep-sql/lockstep/image"
	"github.com/lockstep-sql/lockstep/sync"
)

// A mirror needs only the writes of a batch, whether it is a commit, an undo or a repair.
func Example() {
	mirror := sync.Func(func(_ context.Context, batch *sync.Batch) error {
		for _, w := range batch.Writes() {
			if w.Delete {
				fmt.Println("delete", w.Table.TargetName(), w.ID)
			} else {
				fmt.Println("put", w.Table.TargetName(), w.ID, w.Row)
			}
		}
		return nil
	})

	users := &image.Table{Name: "users", Key: []int{0}, Columns: []image.Column{{Name: "id", Kind: image.KindInt}, {Name: "plan"}}}
	_ = mirror.Sync(context.Background(), &sync.Batch{Changes: []image.Change{
		{Table: users, Before: image.Row{int64(1), "free"}, After: image.Row{int64(1), "paid"}},
		{Table: users, Before: image.Row{int64(1), "paid"}, After: image.Row{int64(2), "paid"}},
	}})
	// Output:
	// delete users 1
	// put users 2 [2 paid]
}
