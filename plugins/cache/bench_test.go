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

// scattered visits all of a power of two of keys, out of order.
func scattered(i, keys int) benchArgs { return benchArgs{i * 7919 & (keys - 1), "profile"} }

// BenchmarkMemoryHit compares a hit with one in otter itself, with and without an expiry.
func BenchmarkMemoryHit(b *testing.B) {
	for _, keys := range []int{1 << 10, 1 << 17} {
		for name, expiry := range map[string]otter.ExpiryCalculator[benchArgs, string]{
			"otter": nil, "otter-expiring": otter.ExpiryWriting[benchArgs, string](time.Hour),
		} {
			b.Run(fmt.Sprintf("keys=%d/%s", keys, name), func(b *testing.B) {
				bare := otter.Must(&otter.Options[benchArgs, string]{MaximumSize: 2 * keys, ExpiryCalculator: expiry})
				defer bare.StopAllGoroutines()
				for i := range keys {
					bare.Set(scattered(i, keys), "value")
				}
				runtime.GC()
				for i := 0; b.Loop(); i++ {
					if value, _ := bare.GetIfPresent(scattered(i, keys)); value != "value" {
						b.Fatal("a miss")
					}
				}
			})
		}
		b.Run(fmt.Sprintf("keys=%d/piece", keys), func(b *testing.B) {
			benchHits(b, benchPiece(b, cache.Config{SectorConfig: cache.SectorConfig{MaxEntries: 2 * keys}}), keys)
		})
	}
}

func benchHits(b *testing.B, piece *cache.Piece[benchArgs, string], keys int) {
	ctx := b.Context()
	for i := range keys {
		Must(piece.Get(ctx, scattered(i, keys)))
	}
	runtime.GC()
	b.ReportAllocs()
	for i := 0; b.Loop(); i++ {
		if value, _ := piece.Get(ctx, scattered(i, keys)); value != "value" {
			b.Fatal("a wrong value")
		}
	}
	Equal(b, "Loads", piece.Stats().Loads, uint64(keys))
}

// BenchmarkRedisHit compares a hit with a bare GET.
func BenchmarkRedisHit(b *testing.B) {
	const keys = 1 << 10
	b.Run("GET", func(b *testing.B) {
		client := goredis.NewClient(Must(goredis.ParseURL(testserver.Env(b, "LOCKSTEP_TEST_REDIS"))))
		defer client.Close()
		prefix := testserver.Name()
		for i := range keys {
			Check(client.Set(b.Context(), prefix+strconv.Itoa(i), "value", 10*time.Minute).Err())
		}
		for i := 0; b.Loop(); i++ {
			Check(client.Get(b.Context(), prefix+strconv.Itoa(i%keys)).Err())
		}
	})
	b.Run("piece", func(b *testing.B) { benchHits(b, benchPiece(b, inStore(redisURL(b))), keys) })
}

// BenchmarkMiss times a miss apart from its Load.
func BenchmarkMiss(b *testing.B) {
	for name, url := range map[string]func(testing.TB) string{"memory": func(testing.TB) string { return "memory" }, "redis": redisURL} {
		b.Run(name, func(b *testing.B) {
			piece := benchPiece(b, inStore(url(b)))
			for i := 0; b.Loop(); i++ {
				Must(piece.Get(b.Context(), benchArgs{UserID: i}))
			}
		})
	}
}
