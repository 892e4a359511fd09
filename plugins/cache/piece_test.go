package cache_test

import (
	"bytes"
	"context"
	"database/sql"
	"encoding/json/jsontext"
	"errors"
	"fmt"
	"log/slog"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/lockstep-sql/lockstep/internal/testserver"
	"github.com/lockstep-sql/lockstep/plugins/cache"
	. "github.com/lockstep-sql/lockstep/plugins/internal/plugintest"
	"github.com/lockstep-sql/lockstep/sync"
)

func TestKeysKeepCaseAndNeverCollide(t *testing.T) {
	type args struct {
		UserID int
		Kind   string
		Rest   string `cache:"more"`
	}
	r := newRig(t, cache.Config{})
	p := define(r, cache.Spec[args, string]{Prefix: "P"}, "", nil)
	Equal(t, "the key", p.Key(args{7, "a", "B"}), "P://USERID=7;KIND=a;MORE=B;")
	seen := map[string]args{}
	texts := []string{"", "a", "A", "a;MORE=", ";MORE=a", "%3B", ";", " ", "+", "\xff", "\x00"}
	for _, kind := range texts {
		for _, rest := range texts {
			a := args{7, kind, rest}
			if other, taken := seen[p.Key(a)]; taken {
				t.Errorf("%#v and %#v share a key", a, other)
			}
			seen[p.Key(a)] = a
		}
	}
}

func TestExplicitErase(t *testing.T) {
	eachStore(t, func(t *testing.T, store string) {
		config := inStore(store)
		config.Sectors = map[string]cache.SectorConfig{"other": {}}
		r := newRig(t, config)
		names, teams := r.names(), r.teams()
		all := r.everyone(cache.Spec[cache.None, string]{Sector: "other", Preload: true})
		read := func(annLoads, bobLoads, teamLoads uint64) {
			t.Helper()
			names.want(ann, "ann", annLoads)
			names.want(bob, "bob", bobLoads)
			teams.want(byID{10}, "ann", teamLoads)
			all.want(cache.None{}, "ann,bob", 0)
		}
		read(1, 1, 1)
		Check(names.Erase(t.Context(), ann))
		read(1, 0, 0)
		Check(names.EraseAll(t.Context()))
		read(1, 1, 0)
		Check(Must(r.cache.Sector(cache.DefaultSector)).Erase(t.Context()))
		read(1, 1, 1)
	})
}

func TestExpiryAndReload(t *testing.T) {
	eachStore(t, func(t *testing.T, store string) {
		config := inStore(store)
		config.Expiry = 20 * time.Millisecond
		r := newRig(t, config)
		spec := nameSpec()
		spec.Prefix, spec.Reload = "RELOADED", true
		plain, reloaded := r.names(), r.namesAs(spec)
		plain.want(ann, "ann", 1)
		reloaded.want(ann, "ann", 1)
		r.Exec(t, renameAnn) // not captured
		time.Sleep(2 * config.Expiry)
		plain.want(ann, "anna", 1)

		resume := reloaded.pauseLoad(func() { reloaded.want(ann, "ann", 0) })
		for range 10 {
			reloaded.want(ann, "ann", 0)
		}
		Equal(t, "ExpiredHits", reloaded.Stats().ExpiredHits, 11)
		resume()
		Eventually(t, "the reload has landed", func() bool { return Must(reloaded.Get(t.Context(), ann)) == "anna" })

		time.Sleep(2 * config.Expiry)
		r.begin(1, "UPDATE users SET name = 'annie' WHERE id = 1").finish()
		Equal(t, "an expired and erased value", Must(reloaded.Get(t.Context(), ann)), "annie")
	})
}

func TestConcurrentMissesShareALoadThatNoCallerCanCancel(t *testing.T) {
	eachStore(t, func(t *testing.T, store string) {
		names := newRig(t, inStore(store)).names()
		ctx, cancel := context.WithCancel(t.Context())
		first := make(chan error)
		resume := names.pauseLoad(func() {
			go func() { _, err := names.Get(ctx, ann); first <- err }()
		})
		var readers []func() string
		for range 20 {
			readers = append(readers, names.getAsync(ann))
		}
		Eventually(t, "all have missed", func() bool { return names.Stats().Misses == 21 })
		cancel()
		Equal(t, "the first caller's error", <-first, context.Canceled)
		resume()
		for _, value := range readers {
			Equal(t, "a reader's value", value(), "ann")
		}
		Equal(t, "Loads", names.Stats().Loads, 1)
	})
}

func TestErrorsAndPanicsAreNotCached(t *testing.T) {
	eachStore(t, func(t *testing.T, store string) {
		config := inStore(store)
		r := newRig(t, config)
		type callerKey struct{}
		var hooks []string
		hook := func(_ context.Context, _ cache.None, value string) { hooks = append(hooks, value) }
		steps := []func() error{func() error { return sql.ErrNoRows }, func() error { panic("oops") }, func() error { return nil }}
		p := Must(cache.Define(t.Context(), r.cache, cache.Spec[cache.None, string]{
			Prefix: "P", AfterLoad: []func(context.Context, cache.None, string){hook, hook},
			Load: func(ctx context.Context, _ cache.None) (string, error) {
				Equal(t, "a caller's context value", ctx.Value(callerKey{}), nil)
				step := steps[0]
				steps = steps[1:]
				return "v", step()
			},
		}))
		get := func() error {
			_, err := p.Get(context.WithValue(t.Context(), callerKey{}, "an open transaction"), cache.None{})
			return err
		}
		Equal(t, "the first error", get(), sql.ErrNoRows)
		if err, panicked := get(), new(sync.PanicError); !errors.As(err, &panicked) {
			t.Errorf("the second error = %v, want a panic", err)
		}
		Check(errors.Join(get(), get()))
		Equal(t, "the hooks' calls", fmt.Sprint(hooks), "[v v]")
		stats := r.cache.Stats()["P"]
		Equal(t, "Stats", stats, cache.Stats{Hits: 1, Misses: 3, Loads: 3, LoadErrors: 2, LoadTime: max(stats.LoadTime, 1)})
	})
}

func TestLoadTimeout(t *testing.T) {
	r := newRig(t, cache.Config{LoadTimeout: time.Millisecond})
	_, err := cache.Define(t.Context(), r.cache, cache.Spec[cache.None, int]{
		Prefix: "P", Preload: true,
		Load: func(ctx context.Context, _ cache.None) (int, error) { <-ctx.Done(); return 0, ctx.Err() },
	})
	Equal(t, "a time-out", errors.Is(err, context.DeadlineExceeded), true)
}

func TestAccessLog(t *testing.T) {
	r := newRig(t, cache.Config{AccessLog: true})
	var log bytes.Buffer
	r.logger = slog.New(slog.NewTextHandler(&log, nil))
	names := r.process().names()
	names.want(ann, "ann", 1)
	names.want(ann, "ann", 0)
	for _, outcome := range []string{"miss", "hit"} {
		Equal(t, "records of a "+outcome, strings.Count(log.String(), `key="NAME://ID=1;" outcome=`+outcome), 1)
	}
}

func TestNothingIsServedAfterClose(t *testing.T) {
	eachStore(t, func(t *testing.T, store string) {
		r := newRig(t, inStore(store))
		names := r.names()
		names.want(ann, "ann", 1)
		Check(r.plugin.Close())
		_, err := names.Get(t.Context(), ann)
		Equal(t, "the error", err, cache.ErrClosed)
	})
}

func TestStoreOutageFailsWritesAndNotReads(t *testing.T) {
	r := newRig(t, inStore(fmt.Sprintf("redis://127.0.0.1:%d", testserver.FreePort(t))))
	names := r.names()
	names.want(ann, "ann", 1)
	names.want(ann, "ann", 1)
	Equal(t, "StoreErrors", names.Stats().StoreErrors, 3)
	if r.plugin.Sync(t.Context(), r.begin(1, renameAnn).batch) == nil || r.plugin.Ping(t.Context()) == nil {
		t.Error("Sync or Ping succeeded without the store")
	}
}

func TestStoredValuesAreSharedOnlyWhenTheyMeanTheSame(t *testing.T) {
	config := inStore(redisURL(t))
	r := newRig(t, config)
	r.names().want(ann, "ann", 1)
	r.process().names().want(ann, "ann", 0)
	newRig(t, config).names().want(ann, "ann", 1) // another database

	type user struct{ Name string }
	spec := cache.Spec[byID, user]{Prefix: "NAME", DependsOn: nameSpec().DependsOn}
	spec.Load = func(context.Context, byID) (user, error) { return user{"not UTF-8: \xff"}, nil }
	next := Must(cache.Define(t.Context(), r.process().cache, spec))
	for range 2 {
		Equal(t, "a later version's value", Must(next.Get(t.Context(), ann)), user{"not UTF-8: \xff"})
	}
}

func TestStoredValuesComeBackWholeOrAreLoadedAgain(t *testing.T) {
	type value struct {
		Text   string
		Counts map[string]int
		List   []int
		Wait   time.Duration
	}
	for name, c := range map[string]struct {
		value value
		loads uint64
	}{
		"nil and empty":         {value{List: []int{}, Wait: time.Second}, 1},
		"replacement character": {value{Text: "\ufffd \\ufffd"}, 1},
		"text is not UTF-8":     {value{Text: "\xff"}, 2},
		"key is not UTF-8":      {value{Counts: map[string]int{"\xff": 1}}, 2},
	} {
		t.Run(name, func(t *testing.T) {
			spec := cache.Spec[byID, value]{Prefix: "VALUE", Load: func(context.Context, byID) (value, error) { return c.value, nil }}
			piece := Must(cache.Define(t.Context(), newRig(t, inStore(redisURL(t))).cache, spec))
			for range 2 {
				if got := Must(piece.Get(t.Context(), ann)); !reflect.DeepEqual(got, c.value) {
					t.Errorf("got %#v, want %#v", got, c.value)
				}
			}
			Equal(t, "loads", piece.Stats().Loads, c.loads)
		})
	}
}

// masked is written to JSON in a form that cannot be read back.
type masked string

func (masked) MarshalJSONTo(to *jsontext.Encoder) error { return to.WriteToken(jsontext.String("***")) }

func defineError[A comparable, V any](r *rig, spec cache.Spec[A, V]) error {
	spec.Load = func(context.Context, A) (none V, _ error) { return none, nil }
	_, err := cache.Define(r.t.Context(), r.cache, spec)
	return err
}

func TestMistakesAreRefused(t *testing.T) {
	r := newRig(t, inStore(redisURL(t)))
	r.names()
	type args struct {
		ID   int
		Name string
	}
	on := func(table string, by map[string]string, columns ...string) error {
		return defineError(r, cache.Spec[args, int]{Prefix: "P", DependsOn: []cache.Dependency{{Table: table, Columns: columns, By: by}}})
	}
	configured := func(yaml string) error {
		_, err := sync.Open(t.Context(), "cache", Must(sync.ParseSettings([]byte(yaml))))
		return err
	}
	for want, err := range map[string]error{
		`"user" is not a synced table; those are [` + r.Name + ".users]":                 on("user", nil),
		`"names" is unknown or excluded; the captured columns are [id, team, name, visi`: on("users", nil, "names"),
		`"secret" is unknown or excluded`:                                                on("users", nil, "secret"),
		`"idd" is unknown`:                                                               on("users", map[string]string{"idd": "ID"}, "name"),
		"column secret is excluded":                                                      on("users", nil),
		`unknown argument "User"; the arguments are [ID, NAME]`:                          on("users", map[string]string{"id": "User"}, "name"),
		"would convert argument NAME to compare it with id (int)":                        on("users", map[string]string{"id": "Name"}, "name"),
		"move born (datetime) from By to Columns":                                        on("users", map[string]string{"born": "Name"}, "name"),

		"another piece has this prefix":      defineError(r, nameSpec()),
		"a prefix must be":                   defineError(r, cache.Spec[args, int]{Prefix: "a://b"}),
		"the sectors are [default]":          defineError(r, cache.Spec[args, int]{Prefix: "P", Sector: "hot"}),
		"without arguments can be preloaded": defineError(r, cache.Spec[args, int]{Prefix: "P", Preload: true}),
		"must be a struct":                   defineError(r, cache.Spec[int, int]{Prefix: "P"}),
		"argument P is a *int":               defineError(r, cache.Spec[struct{ P *int }, int]{Prefix: "P"}),
		"JSON would not keep the field n of": defineError(r, cache.Spec[args, []struct{ n int }]{Prefix: "P"}),
		"marshal itself and not unmarshal":   defineError(r, cache.Spec[args, masked]{Prefix: "P"}),
		"JSON would not keep a value of":     defineError(r, cache.Spec[args, map[string]any]{Prefix: "P"}),

		`unknown key "expire"`:              configured("sectors: {hot: {expire: 1s}}"),
		"sector hot: expiry must be":        configured("sectors: {hot: {expiry: -1s}}"),
		"registered scheme [redis, rediss]": configured("store: memcached://app:hunter2@127.0.0.1"),
		"the URL is not like":               configured("store: redis://app:hunter2@127.0.0.1:port"),
	} {
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("got the error %v, want %s", err, want)
		}
	}
}
