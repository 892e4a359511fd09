package elasticsearch

import (
	"context"
	"errors"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"slices"
	"strconv"
	"strings"
	stdsync "sync"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/lockstep-sql/lockstep/image"
	dt "github.com/lockstep-sql/lockstep/plugins/internal/docstore/docstoretest"
	"github.com/lockstep-sql/lockstep/sync"
)

func rebuildWith(t *testing.T, p *Plugin, table *image.Table, fill func(to sync.Plugin) error) error {
	return p.Rebuild(t.Context(), []*image.Table{table}, func(_ context.Context, to sync.Plugin) error { return fill(to) })
}

func filling(t *testing.T, table *image.Table, rows ...image.Row) func(sync.Plugin) error {
	return func(to sync.Plugin) error { return to.Sync(t.Context(), dt.Put(table, rows...)) }
}

func TestRebuildKeepsWritesOfOtherProcesses(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	table := dt.Notes()
	putter, deleter, idle := c.open(), c.open(), c.open()
	for i, p := range []*Plugin{putter, deleter, idle} {
		dt.Commit(t, p, dt.Put(table, dt.Note(i, "old")))
	}
	dt.Commit(t, putter, dt.Put(table, dt.Note(9, "not in MySQL")))
	wide := *table
	wide.Columns = append(slices.Clone(table.Columns), image.Column{Name: "fee", Kind: image.KindDecimal})

	rebuilder := c.open(func(config *Config) {
		config.Indexes = map[string]Definition{table.Name: {Mappings: object{"properties": object{"note": object{"type": "keyword"}}}}}
	})
	dt.Must(t, rebuildWith(t, rebuilder, table, func(to sync.Plugin) error {
		late := dt.Put(table, dt.Note(0, "old"), dt.Note(1, "old"), dt.Note(2, "old"))
		dt.Commit(t, putter, dt.Put(table, dt.Note(0, "New")))
		dt.Commit(t, deleter, dt.Delete(table, dt.Note(1, "")))
		dt.Commit(t, putter, dt.Put(&wide, append(dt.Note(3, "wide"), image.Decimal("10.5"))))
		c.finds(c.alias(table), everything, "0", "2", "3", "9")
		return to.Sync(t.Context(), late)
	}))
	c.finds(c.alias(table), `{"term":{"note":"New"}}`, "0")
	c.finds(c.alias(table), `{"range":{"fee":{"gt":9}}}`, "3")

	// One process still believes in the rebuild, and one never saw it.
	dt.Commit(t, deleter, dt.Delete(table, dt.Note(3, "")))
	dt.Commit(t, idle, dt.Put(table, dt.Note(4, "after")))
	dt.Holds(t, idle, table, dt.Note(0, "New"), dt.Note(2, "old"), dt.Note(4, "after"))
	if got := c.indexes(); len(got) != 1 {
		t.Errorf("indexes = %q", got)
	}
}

// Mutexes stand for MySQL's row locks, and each plugin for a process.
func TestRebuildUnderLoad(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	table := dt.Notes()
	var (
		rows [40]struct {
			stdsync.Mutex
			image.Row
		}
		done    atomic.Bool
		writers errgroup.Group
	)
	for writer := range 4 {
		p := c.open()
		writers.Go(func() error {
			for round := 0; !done.Load(); round++ {
				id, note := rand.IntN(len(rows)/4)*4+writer, "w"+strconv.Itoa(writer)+"r"+strconv.Itoa(round)
				rows[id].Lock()
				batch, want := dt.Put(table, dt.Note(id, note)), []string{strconv.Itoa(id)}
				if round%3 == 2 {
					batch, want = dt.Delete(table, dt.Note(id, "")), nil
				}
				rows[id].Row = batch.Changes[0].After
				err := p.Sync(t.Context(), batch)
				rows[id].Unlock()
				if err = errors.Join(err, p.AfterCommit(t.Context(), batch)); err != nil {
					return err
				}
				c.finds(c.alias(table), `{"match":{"note":"`+note+`"}}`, want...)
			}
			return nil
		})
	}
	rebuilder := c.open()
	rebuilder.searchGrace = time.Second
	for range 2 {
		if err := rebuildWith(t, rebuilder, table, func(to sync.Plugin) (err error) {
			for id := 0; id < len(rows) && err == nil; id++ {
				rows[id].Lock()
				if rows[id].Row != nil {
					err = to.Sync(t.Context(), dt.Put(table, rows[id].Row))
				}
				rows[id].Unlock()
			}
			return err
		}); err != nil {
			t.Error(err)
		}
	}
	done.Store(true)
	dt.Must(t, writers.Wait())
	var want []image.Row
	for id := range rows {
		if rows[id].Row != nil {
			want = append(want, rows[id].Row)
		}
	}
	dt.Holds(t, rebuilder, table, want...)
	if got := c.indexes(); len(got) != 1 {
		t.Errorf("indexes = %q", got)
	}
}

func TestFailedRebuildLeavesTheOldIndex(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	writer, table := c.open(), dt.Notes()
	dt.Commit(t, writer, dt.Put(table, dt.Note(1, "a"), dt.Note(2, "b")))
	before := c.indexes()
	ctx, cancel := context.WithCancel(t.Context())
	err := c.open().Rebuild(ctx, []*image.Table{table}, func(ctx context.Context, _ sync.Plugin) error {
		dt.Commit(t, writer, dt.Put(table, dt.Note(3, "c")))
		cancel()
		return ctx.Err()
	})
	if !errors.Is(err, context.Canceled) {
		t.Errorf("Rebuild returned %v", err)
	}
	dt.Commit(t, writer, dt.Delete(table, dt.Note(2, "")))
	dt.Holds(t, writer, table, dt.Note(1, "a"), dt.Note(3, "c"))
	if got := c.indexes(); !slices.Equal(got, before) {
		t.Errorf("indexes = %q, want %q", got, before)
	}
}

// A process that is stopped looks like one that died, until it wakes.
func TestRebuildTakesOverFromAStoppedOne(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	writer, table := c.open(), dt.Notes()
	for name, wake := range map[string]func(sync.Plugin) error{
		"in fill":    filling(t, table, dt.Note(7, "from the stopped one")),
		"after fill": func(sync.Plugin) error { return nil },
	} {
		err := rebuildWith(t, c.open(), table, func(to sync.Plugin) error {
			dt.Commit(t, writer, dt.Put(table, dt.Note(1, name)))
			dt.Must(t, rebuildWith(t, c.open(), table, filling(t, table, dt.Note(1, name))))
			return wake(to)
		})
		dt.Fails(t, err, "another reindex")
		dt.Holds(t, writer, table, dt.Note(1, name))
		if got := c.indexes(); len(got) != 1 {
			t.Errorf("indexes = %q", got)
		}
	}
}

func TestSwapWhoseAnswerIsLost(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	table := dt.Notes()
	p := c.openThrough("_aliases", func(w http.ResponseWriter, r *http.Request, _ string, server http.Handler) {
		server.ServeHTTP(httptest.NewRecorder(), r)
		w.WriteHeader(http.StatusGatewayTimeout)
	})
	dt.Must(t, rebuildWith(t, p, table, filling(t, table, dt.Note(1, "a"))))
	dt.Holds(t, p, table, dt.Note(1, "a"))
}

func TestSwapOfADiscardedIndexFails(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	table := dt.Notes()
	dt.Commit(t, c.open(), dt.Put(table, dt.Note(1, "a")))
	p := c.openThrough("_aliases", func(w http.ResponseWriter, r *http.Request, body string, server http.Handler) {
		if strings.Contains(body, `"is_write_index":true`) { // from here on, writers leave the new index out
			c.call("DELETE", c.prefix+"*/_alias/"+nextAlias(c.alias(table)), "")
		}
		server.ServeHTTP(w, r)
	})
	dt.Fails(t, rebuildWith(t, p, table, filling(t, table, dt.Note(2, "b"))), "moving the alias")
	dt.Holds(t, p, table, dt.Note(1, "a"))
}

func TestRebuildOfAUsersIndex(t *testing.T) {
	t.Parallel()
	for _, behindAlias := range []bool{false, true} {
		c := newCluster(t)
		p, table := c.open(), dt.Notes()
		alias, name, aliases := c.alias(table), c.alias(table), `"`+c.prefix+`first":{"filter":{"term":{"id":1}}}`
		if behindAlias {
			name, aliases = alias+"_v1", aliases+`,"`+alias+`":{}`
		}
		c.call("PUT", name, `{"aliases":{`+aliases+`},
			"settings":{"number_of_shards":2,"analysis":{"analyzer":{"stems":{"tokenizer":"standard","filter":["lowercase","porter_stem"]}}}},
			"mappings":{"properties":{"note":{"type":"text","analyzer":"stems"}}}}`)
		c.call("PUT", alias+"/_doc/theirs", "{\n\"note\": \"walked\"\n}")
		c.call("PUT", alias+"/_doc/routed?routing=r", `{"note":"walks"}`)
		c.call("PUT", alias+"/_doc/1?version_type=external&version=9000000000000000000", `{"note":"an earlier tool's"}`)
		sibling := *table
		sibling.Name, sibling.Target = "sibling", table.Name
		dt.Commit(t, p, dt.Put(&sibling, dt.Note(2, "walk")))

		for range 2 {
			dt.Must(t, rebuildWith(t, c.open(), table, filling(t, table, dt.Note(1, "walking"))))
			c.finds(alias, `{"match":{"note":"walk"}}`, "1", "2", "routed", "theirs")
			c.finds(c.prefix+"first", everything, "1")
			dt.Commit(t, p, dt.Put(table, dt.Note(1, "writable")))
		}
		if got := c.indexes(); slices.Contains(got, name) != behindAlias || len(got) != len(slices.Compact([]string{alias, name})) {
			t.Errorf("indexes = %q", got)
		}
	}
}

func TestRebuildDoesNotCopyFromATrimmedSource(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	p, table := c.open(), dt.Notes()
	alias := c.alias(table)
	c.call("PUT", alias, `{"mappings":{"_source":{"excludes":["body"]}}}`)
	dt.Must(t, rebuildWith(t, p, table, filling(t, table, dt.Note(1, "a"))))

	c.call("PUT", alias+"/_doc/theirs?refresh=true", `{"body":"only in the index"}`)
	dt.Fails(t, rebuildWith(t, p, table, filling(t, table, dt.Note(1, "a"))), "_source")
	c.finds(alias, `{"match":{"body":"index"}}`, "theirs")
}

func TestSearchUnderWaySurvivesTheSwap(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	table := dt.Notes()
	dt.Commit(t, c.open(), dt.Put(table, dt.Note(1, "a"), dt.Note(2, "b")))
	scroll := `{"scroll_id":"` + c.call("POST", c.alias(table)+"/_search?scroll=1m&size=1", "")["_scroll_id"].(string) + `"}`
	looks := 0
	p := c.openThrough("_stats/search", func(w http.ResponseWriter, r *http.Request, _ string, server http.Handler) {
		if looks++; looks == 3 {
			c.call("DELETE", "_search/scroll", scroll) // which fails if the search has been lost
		}
		server.ServeHTTP(w, r)
	})
	dt.Must(t, rebuildWith(t, p, table, filling(t, table, dt.Note(1, "a"))))
	if got := c.indexes(); looks < 3 || len(got) != 1 {
		t.Errorf("after %d looks at the searches, indexes = %q", looks, got)
	}
}

func TestDiscardAfterTheSwapKeepsTheIndex(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	p, table := c.open(), dt.Notes()
	dt.Must(t, rebuildWith(t, p, table, filling(t, table, dt.Note(1, "a"))))
	live := c.describe(c.alias(table))
	r := rebuild{target: p.target(table.Name), next: &target{alias: nextAlias(c.alias(table))}}
	dt.Must(t, r.discard(t.Context(), live.name))
	if aliases := c.describe(c.alias(table)).Aliases; len(aliases) != 1 {
		t.Errorf("aliases = %v", aliases)
	}
	dt.Holds(t, p, table, dt.Note(1, "a"))
}
