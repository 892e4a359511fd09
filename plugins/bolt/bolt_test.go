package bolt

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"go.etcd.io/bbolt"
	"go.uber.org/goleak"

	"github.com/lockstep-sql/lockstep/image"
	"github.com/lockstep-sql/lockstep/sync"
	"github.com/lockstep-sql/lockstep/sync/synctest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

var orders = &image.Table{Schema: "shop", Name: "orders", Key: []int{0}, Columns: []image.Column{
	{Name: "id", Kind: image.KindInt},
	{Name: "user_id", Kind: image.KindInt},
	{Name: "status", Field: "state", Nullable: true},
}}

var byUser = map[string]map[string][]string{"orders": {"by_user": {"user_id", "state"}}}

func order(id, user int, state any) image.Row { return image.Row{int64(id), int64(user), state} }

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantError(t *testing.T, err error, part string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), part) {
		t.Errorf("the error is %v, and should contain %q", err, part)
	}
}

func open(t testing.TB, config Config) *Store {
	t.Helper()
	if config.Path == "" {
		config.Path = filepath.Join(t.TempDir(), "mirror.db")
	}
	s, err := Open(config)
	must(t, err)
	t.Cleanup(func() { must(t, s.Close()) })
	return s
}

func puts(version uint64, table *image.Table, rows ...image.Row) *sync.Batch {
	batch := &sync.Batch{Version: version}
	for _, row := range rows {
		batch.Changes = append(batch.Changes, image.Change{Table: table, After: row})
	}
	return batch
}

func TestConformance(t *testing.T) {
	for name, indexed := range map[string]bool{"plain": false, "indexed": true} {
		t.Run(name, func(t *testing.T) {
			synctest.Run(t, synctest.Harness{
				Fencing: synctest.FenceDeletes,
				Open: func(t *testing.T, tables []*image.Table) sync.Plugin {
					indexes := map[string]map[string][]string{}
					for _, table := range tables {
						if indexed {
							indexes[table.TargetName()] = map[string][]string{"both": {table.Columns[1].FieldName(), table.Columns[0].FieldName()}}
						}
					}
					s := open(t, Config{Indexes: indexes})
					t.Cleanup(func() { checkIndexes(t, s) })
					return s
				},
			})
		})
	}
}

// checkIndexes wants exactly one entry for each row in each index.
func checkIndexes(t *testing.T, s *Store) {
	t.Helper()
	for target, indexes := range s.indexes {
		var records []Record
		for record, err := range s.Range(target) {
			must(t, err)
			records = append(records, record)
		}
		must(t, s.view(func(tx *bbolt.Tx) error {
			for _, x := range indexes {
				bucket := own(tx, indexesBucket).Bucket(x.bucket)
				if entries := bucket.Stats().KeyN; entries != len(records) {
					t.Errorf("index %s has %d entries for %d rows", x.name, entries, len(records))
				}
				for _, record := range records {
					if string(bucket.Get(x.key(record))) != record.ID {
						t.Errorf("index %s lacks row %s", x.name, record.ID)
					}
				}
			}
			return nil
		}))
	}
}

func TestSettings(t *testing.T) {
	dir := t.TempDir()
	text := filepath.Join(dir, "notes.txt")
	must(t, os.WriteFile(text, []byte(strings.Repeat("not a database\n", 1000)), 0o600))
	for yaml, part := range map[string]string{
		"":                                       "bolt.path is not set",
		"pth: x":                                 "path",
		"path: " + text:                          "as a bolt file",
		"path: " + dir + "/none/x.db":            "no such file or directory",
		"{path: x, lock_timeout: -1s}":           "negative",
		"{path: x, indexes: {orders: {by: []}}}": "bolt.indexes.orders.by lists 0 fields",
	} {
		settings, err := sync.ParseSettings([]byte(yaml))
		must(t, err)
		_, err = sync.Open(t.Context(), "bolt", settings)
		wantError(t, err, part)
	}

	settings, err := sync.ParseSettings([]byte("path: " + dir + "/x.db\nindexes: {orders: {by_user: [user_id]}}"))
	must(t, err)
	plugin, err := sync.Open(t.Context(), "bolt", settings)
	must(t, err)
	s, ok := From(sync.FanOut(sync.Func(nil), plugin))
	if !ok || len(s.indexes["orders"]) != 1 {
		t.Fatalf("From found %v", s)
	}
	must(t, s.Ping(t.Context()))
	must(t, s.Close())
	wantError(t, s.Ping(t.Context()), "not open")
	wantError(t, s.Sync(t.Context(), puts(2, orders, order(1, 1, nil))), "not open")
}

func TestLockedFile(t *testing.T) {
	s := open(t, Config{})
	if _, err := Open(Config{Path: s.db.Path(), LockTimeout: time.Millisecond}); !errors.Is(err, ErrLocked) {
		t.Fatalf("a second Open returned %v", err)
	}
}

func TestMovedFileKeepsRowsAndIdentity(t *testing.T) {
	s := open(t, Config{})
	must(t, s.Sync(t.Context(), puts(4, orders, order(1, 7, "paid"))))
	from, to := s.db.Path(), filepath.Join(t.TempDir(), "moved.db")
	must(t, s.Close())
	must(t, os.Rename(from, to))

	moved := open(t, Config{Path: to})
	must(t, moved.Sync(t.Context(), puts(2, orders, order(1, 7, "stale"))))
	record, err := moved.Get("orders", 1)
	if err != nil || record.Value("state") != "paid" || record.Table.Columns[2] != orders.Columns[2] {
		t.Errorf("Get = %+v, %v", record, err)
	}
	if fresh := open(t, Config{Path: from}); moved.Identity() != s.Identity() || fresh.Identity() == s.Identity() {
		t.Errorf("identities: first %s, moved %s, fresh %s", s.Identity(), moved.Identity(), fresh.Identity())
	}
}

func TestLaterFormatIsRefused(t *testing.T) {
	s := open(t, Config{})
	path := s.db.Path()
	must(t, s.update(func(tx *bbolt.Tx) error { return tx.Bucket([]byte(ownBucket)).Put([]byte(formatKey), []byte("2")) }))
	must(t, s.Close())
	for range 2 { // the first refusal must release the file
		_, err := Open(Config{Path: path})
		wantError(t, err, `format "2"`)
	}
}

func TestFailureReachesOnlyItsOwnCall(t *testing.T) {
	s := open(t, Config{})
	good := targetWrites{table: orders, rows: []rowWrite{{id: "1"}}, version: 6}
	bad := targetWrites{table: orders, rows: []rowWrite{{id: "2"}, {id: "", value: []byte("bbolt needs a key")}}, version: 6}
	must(t, s.Sync(t.Context(), puts(2, orders, order(1, 1, nil), order(2, 1, nil))))
	calls := []*call{{In: []targetWrites{bad}}, {In: []targetWrites{good}}}
	s.flush(t.Context(), calls)
	wantError(t, calls[0].Err, "shop.orders")
	must(t, calls[1].Err)
	wantIDs(t, s.Range("orders"), "2")
}

func TestTombstonesExpire(t *testing.T) {
	s := open(t, Config{})
	now := time.Unix(0, 0).Add(tombstonePeriod - time.Second)
	s.now = func() time.Time { return now }
	late := puts(2, orders, order(1, 1, nil))
	must(t, s.Sync(t.Context(), late.Inverse()))

	now = now.Add(tombstonePeriod)
	must(t, s.Sync(t.Context(), late))
	wantIDs(t, s.Range("orders"))

	now = now.Add(tombstonePeriod)
	must(t, s.Sync(t.Context(), puts(4, orders, order(2, 1, nil))))
	must(t, s.view(func(tx *bbolt.Tx) error {
		if left := bucketNames(own(tx, tombstonesBucket)); left != nil {
			t.Errorf("tombstones are left for the periods %v", left)
		}
		return nil
	}))
}

func TestForeignAndDamagedEntries(t *testing.T) {
	s := open(t, Config{})
	must(t, s.Sync(t.Context(), puts(2, orders, order(1, 7, "paid"))))
	must(t, s.update(func(tx *bbolt.Tx) error {
		bucket := tx.Bucket([]byte("orders"))
		value := bucket.Get([]byte("1"))
		return errors.Join(
			bucket.Put([]byte("1"), []byte(string(value[:len(value)-1]))),
			bucket.Put([]byte("2"), []byte(`{"written by": "another program"}`)))
	}))
	var found []sync.Document
	must(t, s.Scan(t.Context(), orders, func(page []sync.Document) error {
		found = append(found, page...)
		return nil
	}))
	if len(found) != 1 || found[0].Row[1] != int64(7) || found[0].Row[2] != (sync.Unreadable{}) {
		t.Errorf("Scan found %v", found)
	}
}

func TestUnusableTable(t *testing.T) {
	s := open(t, Config{Indexes: map[string]map[string][]string{"orders": {"by_status": {"status"}}}})
	wantError(t, s.Sync(t.Context(), puts(2, orders, order(1, 1, nil))), `no field "status" (its fields: id, user_id, state)`)
	wantIDs(t, s.Range("orders"))

	reserved := *orders
	reserved.Target = ownBucket
	wantError(t, s.Sync(t.Context(), puts(2, &reserved, order(1, 1, nil))), "reserved")
}
