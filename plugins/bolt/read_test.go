package bolt

import (
	"errors"
	"iter"
	"slices"
	"strings"
	"testing"

	"go.etcd.io/bbolt"

	"github.com/lockstep-sql/lockstep/image"
)

func wantIDs(t *testing.T, records iter.Seq2[Record, error], want ...string) {
	t.Helper()
	var ids []string
	for record, err := range records {
		must(t, err)
		ids = append(ids, record.ID)
	}
	if !slices.Equal(ids, want) {
		t.Errorf("found %.80q, want %.80q", ids, want)
	}
}

func errorOf(records iter.Seq2[Record, error]) error {
	for _, err := range records {
		return err
	}
	return nil
}

func TestGetAndRangeByKey(t *testing.T) {
	text := []image.Column{{Name: "a"}, {Name: "b"}}
	single := &image.Table{Name: "single", Columns: text[:1], Key: []int{0}}
	pair := &image.Table{Name: "pair", Columns: text, Key: []int{0, 1}}
	long := strings.Repeat("é", 400)
	s := open(t, Config{})
	must(t, s.Sync(t.Context(), puts(2, single, image.Row{""}, image.Row{"x"}, image.Row{"x:y"}, image.Row{"xy"})))
	must(t, s.Sync(t.Context(), puts(2, pair,
		image.Row{"x", "y"}, image.Row{"x", "z"}, image.Row{"x:y", "z"}, image.Row{"xy", ""}, image.Row{long, "1"}, image.Row{long + "!", "1"})))
	longID := pair.ID(image.Row{long, "1"})

	wantIDs(t, s.Range("single"), "%", "x", "x:y", "xy")
	wantIDs(t, s.Range("single", Prefix("")), "%", "x", "x:y", "xy")
	wantIDs(t, s.Range("single", ""), "%")
	wantIDs(t, s.Range("single", "x"), "x")
	wantIDs(t, s.Range("single", Prefix("x:")), "x:y")
	wantIDs(t, s.Range("single", "x", "y"))
	wantIDs(t, s.Range("pair", "x"), "x:y", "x:z")
	wantIDs(t, s.Range("pair", "x:y"), "x%3Ay:z")
	wantIDs(t, s.Range("pair", Prefix("x:")), "x%3Ay:z")
	wantIDs(t, s.Range("pair", "x", Prefix("z")), "x:z")
	wantIDs(t, s.Range("pair", "xy", ""), "xy:")
	wantIDs(t, s.Range("pair", long), longID)
	wantIDs(t, s.Range("pair", long, "1"), longID)
	wantIDs(t, s.Range("absent"))

	if record, err := s.Get("pair", "x:y", "z"); err != nil || record.Value("A") != "x:y" {
		t.Errorf("Get = %v, %v", record, err)
	}
	for _, key := range [][]any{{"x:y"}, {"x"}, {"X", "y"}, {}} {
		if _, err := s.Get("pair", key...); !errors.Is(err, ErrNotFound) {
			t.Errorf("Get(%q) returned %v", key, err)
		}
	}
}

func TestShardsAreFoundByTheirPrefix(t *testing.T) {
	s := open(t, Config{})
	for _, name := range []string{"t_1", "t_10"} {
		shard := *orders
		shard.Name, shard.Target, shard.IDPrefix = name, "orders", name
		must(t, s.Sync(t.Context(), puts(2, &shard, order(1, 1, name), order(2, 1, name))))
	}
	wantIDs(t, s.Range("orders", "t_1"), "t_1:1", "t_1:2")
	if record, err := s.Get("orders", "t_10", uint8(2)); err != nil || record.Value("state") != "t_10" {
		t.Errorf("Get = %v, %v", record, err)
	}
}

func TestLookup(t *testing.T) {
	long := strings.Repeat("x", 40_000)
	s := open(t, Config{Indexes: byUser})
	must(t, s.Sync(t.Context(), puts(2, orders,
		order(1, 7, "paid"), order(2, 7, "packed"), order(3, 7, nil), order(4, 7, "NULL"), order(5, 70, "paid"),
		order(6, 8, long+"a"), order(7, 8, long+"b"), order(8, 8, "a\x00b"))))

	wantIDs(t, s.Lookup("orders", "by_user", 7), "3", "4", "2", "1")
	wantIDs(t, s.Lookup("orders", "by_user", 7, "paid"), "1")
	wantIDs(t, s.Lookup("orders", "by_user", 7, "pa"))
	wantIDs(t, s.Lookup("orders", "by_user", 7, Prefix("pa")), "2", "1")
	wantIDs(t, s.Lookup("orders", "by_user", 7, nil), "3")
	wantIDs(t, s.Lookup("orders", "by_user", 7, Prefix("NU")), "4")
	wantIDs(t, s.Lookup("orders", "by_user", 8, long+"b"), "7")
	wantIDs(t, s.Lookup("orders", "by_user", 8, "a"))

	// A repair does not say what the row was, and a stale write must not move it.
	must(t, s.Sync(t.Context(), puts(6, orders, order(1, 70, "sent"))))
	must(t, s.Sync(t.Context(), puts(4, orders, order(1, 9, "late"))))
	wantIDs(t, s.Lookup("orders", "by_user", 70), "5", "1")
	checkIndexes(t, s)

	wantError(t, errorOf(s.Lookup("orders", "by_usr")), "[orders.by_user]")
	wantError(t, errorOf(s.Lookup("orders", "by_user", 1, 2, 3)), "given 3 values")
	wantError(t, errorOf(s.Lookup("orders", "by_user", Prefix("7"), "paid")), "only the last")
	wantError(t, errorOf(s.Range("orders", new(int))), "*int")
}

func TestIndexesFollowTheConfiguration(t *testing.T) {
	s := open(t, Config{})
	path := s.db.Path()
	reopen := func(indexes map[string]map[string][]string) {
		must(t, s.Close())
		s = open(t, Config{Path: path, Indexes: indexes})
		checkIndexes(t, s)
	}
	rows := make([]image.Row, buildPageSize+1)
	for i := range rows {
		rows[i] = order(i, i%100, "new")
	}
	must(t, s.Sync(t.Context(), puts(2, orders, rows...)))
	reopen(byUser)

	reopen(nil)
	must(t, s.Sync(t.Context(), puts(4, orders, order(1, 1000, "new"))))
	reopen(byUser)
	wantIDs(t, s.Lookup("orders", "by_user", 1000), "1")

	// What a crash in the middle of a build leaves.
	must(t, s.update(func(tx *bbolt.Tx) error {
		bucket := own(tx, indexesBucket).Bucket(s.indexes["orders"][0].bucket)
		first, _ := bucket.Cursor().First()
		return errors.Join(bucket.Delete(first), bucket.SetSequence(0))
	}))
	reopen(byUser)

	reopen(map[string]map[string][]string{"orders": {"by_user": {"state", "user_id"}}})
	wantIDs(t, s.Lookup("orders", "by_user", "new", 1000), "1")
}

// A commit that grows the file would wait for ever on a reader in the same goroutine.
func TestLoopMayWrite(t *testing.T) {
	s := open(t, Config{})
	must(t, s.Sync(t.Context(), puts(2, orders, order(1, 1, nil))))
	for _, err := range s.Range("orders") {
		must(t, err)
		must(t, s.Sync(t.Context(), puts(4, orders, order(2, 1, strings.Repeat("x", 4<<20)))))
	}
	wantIDs(t, s.Range("orders"), "1", "2")
}
