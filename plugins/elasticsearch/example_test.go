package elasticsearch_test

import (
	"database/sql"
	"fmt"
	"log"

	"github.com/go-sql-driver/mysql"

	"github.com/lockstep-sql/lockstep/driver"
	"github.com/lockstep-sql/lockstep/plugins/elasticsearch"
)

func Example() {
	plugin, err := elasticsearch.New(elasticsearch.Config{URL: []string{"http://127.0.0.1:9200"}})
	if err != nil {
		log.Fatal(err)
	}
	config, err := mysql.ParseDSN("app:secret@tcp(127.0.0.1:3306)/shop")
	if err != nil {
		log.Fatal(err)
	}
	connector, err := driver.NewConnector(config, plugin, driver.Config{Tables: map[string]driver.Rule{"products": {}}})
	if err != nil {
		log.Fatal(err)
	}
	db := sql.OpenDB(connector)
	defer db.Close() // closes the plugin too

	// Once this returns, GET /products/_search?q=name:teepot~ finds the row.
	if _, err := db.Exec("INSERT INTO products (id, name) VALUES (1, 'Blue teapot')"); err != nil {
		log.Print(err)
	}
}

func ExampleNew() {
	plugin, err := elasticsearch.New(elasticsearch.Config{
		URL:    []string{"https://127.0.0.1:9201", "https://127.0.0.1:9200"},
		APIKey: "c2VjcmV0",
		Prefix: "shop_",
		Indexes: map[string]elasticsearch.Definition{
			"products": {Settings: map[string]any{"number_of_shards": 3}},
		},
	})
	if err != nil {
		log.Fatal(err)
	}
	defer plugin.Close()
	fmt.Println(plugin.Identity())
	// Output: elasticsearch:127.0.0.1:9200,127.0.0.1:9201/shop_
}
