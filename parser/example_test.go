package parser_test

import (
	"fmt"

	"github.com/lockstep-sql/lockstep/parser"
)

func ExampleParse() {
	plan := parser.Parse("/* tidy */ UPDATE shop.orders o SET o.state = ? WHERE o.id = 7 -- done", parser.Dialect{})
	write := plan.Write
	fmt.Println(write.Tables[0].Name, "as", write.Tables[0].Alias)
	fmt.Println("sets", write.Assignments[0].Column.Name)
	fmt.Println("where", plan.Text[write.Where.Start:write.Where.End])
	// Output:
	// shop.orders as o
	// sets state
	// where o.id = 7
}
