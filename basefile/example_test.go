package basefile_test

import (
	"context"
	"database/sql"
	"fmt"
	"log"
	"strings"

	"github.com/lockstep-sql/lockstep/basefile"
)

func ExampleLoad() {
	db, err := sql.Open("mysql", "app:password@tcp(127.0.0.1:3306)/")
	if err != nil {
		log.Fatal(err)
	}
	defer db.Close()
	summary, err := basefile.Load(context.Background(), db, "shop#stock#20240131#1#0.txt", basefile.Options{})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(summary)
}

func ExampleReader() {
	const file = "# source = warehouse\nsku\t!units:INT\nA-1\t12\nB-2\tNULL\n"
	reader, err := basefile.NewReader("shop#stock#20240131#1#0.txt", strings.NewReader(file), '\t')
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(reader.Table, reader.Settings["source"], reader.Columns[1].Type)
	for range 2 {
		row, err := reader.Read()
		if err != nil {
			log.Fatal(err)
		}
		fmt.Printf("line %d: %s, NULL: %t\n", row.Line, row.Cells[0], row.Cells[1] == nil)
	}
	// Output:
	// stock warehouse INT
	// line 3: A-1, NULL: false
	// line 4: B-2, NULL: true
}
