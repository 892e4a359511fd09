package redis

import (
	"context"
	"slices"
	"testing"
	"time"

	"github.com/lockstep-sql/lockstep/internal/testserver"
	. "github.com/lockstep-sql/lockstep/plugins/internal/plugintest"
)

var tags, watches = []string{"a", "b"}, []string{"watch"}

func open(t *testing.T, prefix string) *Store {
	s := Must(Open(testserver.Env(t, "LOCKSTEP_TEST_REDIS") + "?prefix=" + prefix))
	t.Cleanup(func() {
		s.client.Del(context.Background(), s.client.Keys(context.Background(), prefix+"*").Val()...)
		_ = s.Close()
	})
	return s
}

func stamp(t *testing.T, s *Store) (string, bool) {
	stamp, held, err := s.Stamp(t.Context(), watches, tags, time.Hour)
	return Must(stamp, err), held
}

func TestWhateverRedisLosesNoErasedValueComesBack(t *testing.T) {
	const value = "\x00\xff value"
	for name, damage := range map[string]func(*testing.T, *Store){
		"a tag is marked":      func(t *testing.T, s *Store) { Must(s.Mark(t.Context(), tags[1:], "", 0)) },
		"a token is evicted":   func(t *testing.T, s *Store) { s.client.Del(t.Context(), s.prefix+"t:a") },
		"the epoch is evicted": func(t *testing.T, s *Store) { s.client.Del(t.Context(), s.prefix+"epoch") },
		"the watches are evicted, so a writer marks nothing": func(t *testing.T, s *Store) {
			s.client.Del(t.Context(), s.prefix+"watches")
			Must(s.Mark(t.Context(), nil, "", 0))
		},
		"the watches are evicted, and another piece adds its own": func(t *testing.T, s *Store) {
			s.client.Del(t.Context(), s.prefix+"watches")
			_, _, err := s.Stamp(t.Context(), []string{"another"}, []string{"c"}, time.Hour)
			Check(err)
		},
		"the data is from an earlier run": func(t *testing.T, s *Store) {
			s.client.HSet(t.Context(), s.prefix+"epoch", "run", "earlier")
			Check(open(t, s.prefix[:len(s.prefix)-1]).Ping(t.Context()))
		},
	} {
		t.Run(name, func(t *testing.T) {
			prefix := testserver.Name()
			s := open(t, prefix)
			old, _ := stamp(t, s)
			Must(s.Set(t.Context(), "key", []byte(value), tags, old, time.Hour))
			if got := Must(open(t, prefix).Get(t.Context(), "key")); string(got) != value {
				t.Fatalf("Get = %q, want %q", got, value)
			}
			damage(t, s)
			for range 2 { // before and after new tokens are made
				if Must(s.Get(t.Context(), "key")) != nil || Must(s.Set(t.Context(), "key", []byte(value), tags, old, time.Hour)) {
					t.Error("the old stamp is still good")
				}
				stamp(t, s)
			}
		})
	}
}

func TestHoldsLapseOneByOneAndKeysExpire(t *testing.T) {
	s := open(t, testserver.Name())
	stamp(t, s)
	if got := Must(s.Mark(t.Context(), tags[:1], "slow", time.Hour)); !slices.Equal(got, watches) {
		t.Errorf("Mark returned the watches %q", got)
	}
	Must(s.Mark(t.Context(), tags[:1], "dead", time.Millisecond))
	time.Sleep(5 * time.Millisecond)
	current, held := stamp(t, s)
	if !held {
		t.Error("a short hold ended a long one")
	}
	Must(s.Set(t.Context(), "key", []byte("value"), tags, current, time.Hour))
	for _, key := range []string{"v:key", "t:a", "t:b", "h:a"} {
		if ttl := s.client.PTTL(t.Context(), s.prefix+key).Val(); ttl <= 0 {
			t.Errorf("%s has no expiry", key)
		}
	}
	Must(s.Mark(t.Context(), tags[:1], "slow", 0))
	if _, held := stamp(t, s); held {
		t.Error("a hold has not lapsed")
	}
}

func TestIdentityHoldsNoPassword(t *testing.T) {
	s := Must(Open("redis://app:hunter2@127.0.0.1:6380/3?prefix=shop"))
	defer s.Close()
	if got, want := s.Identity(), "redis://127.0.0.1:6380/3/shop:"; got != want {
		t.Errorf("Identity = %q, want %q", got, want)
	}
}
