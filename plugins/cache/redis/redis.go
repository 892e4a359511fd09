// Package redis is a cache store that any number of processes can share.
//
// Importing it lets a configuration give a redis:// or rediss:// URL as a
// sector's store. It does not work with Redis Cluster. A restart, a failover,
// eviction or FLUSHALL costs hits, and never brings back an erased value.
package redis

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"strings"
	"time"

	goredis "github.com/redis/go-redis/v9"

	"github.com/lockstep-sql/lockstep/plugins/cache"
)

// Store is a cache.Store.
type Store struct {
	client *goredis.Client
	prefix string
}

var _ cache.Store = (*Store)(nil)

func init() {
	for _, scheme := range []string{"redis", "rediss"} {
		cache.RegisterStore(scheme, func(url string) (cache.Store, error) { return Open(url) })
	}
}

// Open returns a store without connecting. The URL is go-redis's, with one more
// parameter: prefix, which leads every key and is "lockstep" by default.
func Open(rawURL string) (*Store, error) {
	// The parsers' own errors can quote the password.
	malformed := errors.New("redis: the URL is not like redis://USER:PASSWORD@HOST:PORT/DB, or has an unknown parameter")
	parsed, err := url.Parse(rawURL)
	if err != nil {
		return nil, malformed
	}
	params := parsed.Query()
	prefix := params.Get("prefix")
	params.Del("prefix")
	parsed.RawQuery = params.Encode()
	options, err := goredis.ParseURL(parsed.String())
	if err != nil {
		return nil, malformed
	}
	return New(options, prefix), nil
}

// New returns a store with a client of its own, made from a copy of options.
func New(options *goredis.Options, prefix string) *Store {
	s := &Store{prefix: cmp.Or(prefix, "lockstep") + ":"}
	own := *options
	own.ContextTimeoutEnabled = true
	// During an outage a reader is better served by MySQL than by more attempts.
	own.MaxRetries, own.DialerRetries = cmp.Or(own.MaxRetries, 1), cmp.Or(own.DialerRetries, 1)
	theirs := options.OnConnect
	own.OnConnect = func(ctx context.Context, conn *goredis.Conn) error {
		if theirs != nil {
			if err := theirs(ctx, conn); err != nil {
				return err
			}
		}
		return connectScript.Eval(ctx, conn, nil, s.prefix).Err()
	}
	s.client = goredis.NewClient(&own)
	return s
}

// Identity names the server, database and prefix.
func (s *Store) Identity() string {
	return fmt.Sprintf("redis://%s/%d/%s", s.client.Options().Addr, s.client.Options().DB, s.prefix)
}

// Ping reports whether Redis answers.
func (s *Store) Ping(ctx context.Context) error { return named(s.client.Ping(ctx).Err()) }

// Close closes the client.
func (s *Store) Close() error { return s.client.Close() }

// Get is cache.Store's.
func (s *Store) Get(ctx context.Context, key string) ([]byte, error) {
	value, err := getScript.Run(ctx, s.client, nil, s.prefix, key).Text()
	if errors.Is(err, goredis.Nil) {
		return nil, nil
	}
	return []byte(value), named(err)
}

// Set is cache.Store's.
func (s *Store) Set(ctx context.Context, key string, value []byte, tags []string, stamp string, ttl time.Duration) (bool, error) {
	stored, err := setScript.Run(ctx, s.client, nil, s.prefix, key, value, join(tags), stamp, milliseconds(ttl)).Bool()
	return stored, named(err)
}

// Stamp is cache.Store's.
func (s *Store) Stamp(ctx context.Context, watches, tags []string, ttl time.Duration) (string, bool, error) {
	args := []any{s.prefix, join(tags), milliseconds(ttl)}
	for _, watch := range watches {
		args = append(args, watch)
	}
	reply, err := stampScript.Run(ctx, s.client, nil, args...).Text()
	stamp, held := strings.CutPrefix(reply, "held ")
	return stamp, held, named(err)
}

// Mark is cache.Store's.
func (s *Store) Mark(ctx context.Context, tags []string, holder string, hold time.Duration) ([]string, error) {
	watches, err := markScript.Run(ctx, s.client, nil, s.prefix, join(tags), holder, milliseconds(hold)).StringSlice()
	return watches, named(err)
}

// join relies on tags being letters and digits.
func join(tags []string) string { return strings.Join(tags, " ") }

func milliseconds(d time.Duration) int64 { return (d + time.Millisecond - 1).Milliseconds() }

func named(err error) error {
	if err != nil {
		return fmt.Errorf("redis: %w", err)
	}
	return nil
}
