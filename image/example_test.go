package image_test

import (
	"fmt"

	"github.com/lockstep-sql/lockstep/image"
)

func Example() {
	orders := &image.Table{
		Schema: "shop", Name: "orders", Key: []int{0},
		Columns: []image.Column{{Name: "id", Kind: image.KindInt}, {Name: "price", Kind: image.KindDecimal}, {Name: "status"}},
	}
	change := image.Change{
		Table:  orders,
		Before: image.Row{int64(7), image.Decimal("19.90"), "NEW"},
		After:  image.Row{int64(7), image.Decimal("19.90"), "PAID"},
	}
	price, _ := orders.Value(change.After, "price")
	fmt.Println(change.Op(), "of", orders.ID(change.Row()), "at", price)
	for _, field := range change.Diff() {
		fmt.Println(field.Column.Name+":", field.Before, "to", field.After)
	}
	// Output:
	// update of 7 at 19.90
	// status: NEW to PAID
}
