package redis_test

import (
	"fmt"
	"log"
	"time"

	"github.com/lockstep-sql/lockstep/plugins/cache"
	_ "github.com/lockstep-sql/lockstep/plugins/cache/redis"
)

// The plugin goes to driver.NewConnector. Redis is first reached when it is needed.
func Example() {
	plugin, err := cache.New(cache.Config{
		URL:     "redis://127.0.0.1:6379/0?prefix=shop",
		Sectors: map[string]cache.SectorConfig{"prices": {Expiry: time.Minute}},
	})
	if err != nil {
		log.Fatal(err)
	}
	defer plugin.Close()
	fmt.Println(plugin.Identity())
	// Output: cache redis://127.0.0.1:6379/0/shop:
}
