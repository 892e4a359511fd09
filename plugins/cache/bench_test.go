package cache_test

import (
	"context"
	"fmt"
	"runtime"
	"strconv"
	"testing"
	"time"

	"github.com/maypok86/otter/v2"
	goredis "github.com/redis/go-redis/v9"

	"github.com/lockstep-sql/lockstep/internal/testserver"
	"github.com/lockstep-sql/lockstep/plugins/cache"
	. "github.com/lockstep-sql/lockstep/plugins/internal/plugintest"
)

type benchArgs struct {
	UserID int
	Kind   string
}

func benchPiece(b *testing.B, config cache.Config) *cache.Piece[benchArgs, string] {
	return Must(cache.Define(b.Context(), newRig(b, config).cache, cache.Spec[benchArgs, string]{
		Prefix:    "BENCH",
		Load:      func(context.Context, benchArgs) (string, error) { return "value", nil },
		DependsOn: []cache.Dependency{{Table: "users", Columns: []string{"name"}, By: map[string]string{"id": "UserID"}}},
	}))
}

// visits returns a turn of gets that goes through a power of two of keys, out of order.
func visits(keys, gets int, get func(benchArgs) string) func() {
	next := 0
	return func() {
		for range gets {
			if next++; get(benchArgs{next * 7919 & (keys - 1), "profile"}) != "value" {
				panic("a miss")
			}
		}
	}
}

// pieceHits fills a piece, and checks in the end that it has loaded nothing since.
func pieceHits(b *testing.B, config cache.Config, keys, gets int) func() {
	piece, ctx := benchPiece(b, config), b.Context()
	get := func(args benchArgs) string { return Must(piece.Get(ctx, args)) }
	visits(keys, keys, get)()
	b.Cleanup(func() { Equal(b, "Loads", piece.Stats().Loads, uint64(keys)) })
	return visits(keys, gets, get)
}

// BenchmarkMemoryHit compares a hit with one in otter itself, with and without an expiry.
func BenchmarkMemoryHit(b *testing.B) {
	const gets = 4096
	for _, keys := range []int{1 << 10, 1 << 17} {
		b.Run(fmt.Sprint("keys=", keys), func(b *testing.B) {
			bareHits := func(expiry otter.ExpiryCalculator[benchArgs, string]) func() {
				bare := otter.Must(&otter.Options[benchArgs, string]{MaximumSize: 2 * keys, ExpiryCalculator: expiry})
				b.Cleanup(func() { bare.StopAllGoroutines() })
				visits(keys, keys, func(args benchArgs) string { value, _ := bare.Set(args, "value"); return value })()
				return visits(keys, gets, func(args benchArgs) string { value, _ := bare.GetIfPresent(args); return value })
			}
			ways := map[string]func(){
				"otter":          bareHits(nil),
				"otter-expiring": bareHits(otter.ExpiryWriting[benchArgs, string](time.Hour)),
				"piece":          pieceHits(b, cache.Config{MaxEntries: 2 * keys}, keys, gets),
			}
			runtime.GC()
			TakeTurns(b, gets, ways)
		})
	}
}

// BenchmarkRedisHit compares a hit with a bare GET.
func BenchmarkRedisHit(b *testing.B) {
	const keys = 1 << 10
	client := goredis.NewClient(Must(goredis.ParseURL(testserver.Env(b, "LOCKSTEP_TEST_REDIS"))))
	defer client.Close()
	prefix := testserver.Name()
	for i := range keys {
		Check(client.Set(b.Context(), prefix+strconv.Itoa(i), "value", 10*time.Minute).Err())
	}
	TakeTurns(b, 1, map[string]func(){
		"GET":   visits(keys, 1, func(args benchArgs) string { return client.Get(b.Context(), prefix+strconv.Itoa(args.UserID)).Val() }),
		"piece": pieceHits(b, inStore(redisURL(b)), keys, 1),
	})
}

// BenchmarkMiss times a miss apart from its Load.
func BenchmarkMiss(b *testing.B) {
	misses := func(store string) func() {
		piece, next := benchPiece(b, inStore(store)), 0
		return func() { next++; Must(piece.Get(b.Context(), benchArgs{UserID: next})) }
	}
	TakeTurns(b, 1, map[string]func(){"memory": misses("memory"), "redis": misses(redisURL(b))})
}
