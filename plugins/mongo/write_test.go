package mongo

import (
	"context"
	"errors"
	"net/url"
	"strconv"
	"strings"
	"testing"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"
	mongodb "go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"
	"golang.org/x/sync/errgroup"

	"github.com/lockstep-sql/lockstep/image"
	"github.com/lockstep-sql/lockstep/internal/testserver"
	dt "github.com/lockstep-sql/lockstep/plugins/internal/docstore/docstoretest"
	"github.com/lockstep-sql/lockstep/sync"
)

func notes(from, to int, text string) (rows []image.Row) {
	for id := from; id < to; id++ {
		rows = append(rows, dt.Note(id, text))
	}
	return rows
}

func TestDeleteLeavesNothingInTheCollection(t *testing.T) {
	t.Parallel()
	p, table := open(t, standalone), dt.Notes()
	dt.Commit(t, p, dt.Put(table, dt.Note(1, "a")))
	dt.Commit(t, p, dt.Delete(table, dt.Note(1, "a"), dt.Note(2, "never there")))
	if n := count(t, p, table.Name, bson.M{}); n != 0 {
		t.Errorf("%d documents remain", n)
	}
	indexes, err := p.tombstones.Indexes().ListSpecifications(t.Context())
	dt.Must(t, err)
	expiring := count(t, p, tombstoneCollection, bson.M{deletedField: bson.M{"$type": "date"}})
	if len(indexes) != 2 || *indexes[1].ExpireAfterSeconds != tombstoneSeconds || expiring != 2 {
		t.Errorf("%d tombstones expire, by the indexes %+v", expiring, indexes)
	}

	// An operator's own lifetime is no error.
	dt.Must(t, p.database.RunCommand(t.Context(), bson.D{
		{Key: "collMod", Value: tombstoneCollection}, {Key: "index", Value: bson.M{"name": indexes[1].Name, "expireAfterSeconds": 60}},
	}).Err())
	p.tombstones.indexedAt.Store(0)
	dt.Commit(t, p, dt.Delete(table, dt.Note(1, "a")))
}

// A large batch is inserted if it looks new, which must not get past the versions.
func TestLargeLateBatch(t *testing.T) {
	t.Parallel()
	p, table := open(t, standalone), dt.Notes()
	dt.Commit(t, p, dt.Put(table, dt.Note(1, "older")))
	want := notes(0, 2*insertFrom, "late")
	late := dt.Put(table, want...)
	dt.Commit(t, p, dt.Put(table, dt.Note(2, "newer")))
	dt.Commit(t, p, dt.Delete(table, dt.Note(3, "")))
	want = append([]image.Row{want[0], want[1], dt.Note(2, "newer")}, want[4:]...)
	for range 2 {
		dt.Commit(t, p, late)
		dt.Holds(t, p, table, want...)
	}
}

// Each plugin stands for a process, and no lock orders their writes.
func TestLatestVersionWinsEveryRace(t *testing.T) {
	onBoth(t, func(t *testing.T, variable string) {
		first, table := open(t, variable), dt.Notes()
		plugins := []*Plugin{first}
		for range 3 {
			plugins = append(plugins, connect(t, Config{URL: testserver.Env(t, variable), Database: first.database.Name()}))
		}
		var want []image.Row
		for id := range 64 {
			var racers errgroup.Group
			var latest image.Row
			for i := range plugins {
				batch := dt.Put(table, dt.Note(id, strconv.Itoa(i)))
				if id>>i&1 == 1 {
					batch = dt.Delete(table, dt.Note(id, ""))
				}
				latest = batch.Changes[0].After
				racers.Go(func() error { return plugins[i].Sync(t.Context(), batch) })
			}
			dt.Must(t, racers.Wait())
			if latest != nil {
				want = append(want, latest)
			}
		}
		dt.Holds(t, first, table, want...)
	})
}

func TestSharedRequestFailsOnlyTheCulprit(t *testing.T) {
	t.Parallel()
	p, table := open(t, standalone), dt.Notes()
	dt.Must(t, p.database.CreateCollection(t.Context(), table.Name, options.CreateCollection().SetValidator(bson.M{"id": bson.M{"$ne": 4}})))
	c := collectionOf(t, p, table.Name)
	_, err := c.Indexes().CreateOne(t.Context(), mongodb.IndexModel{Keys: bson.M{"note": 1}, Options: options.Index().SetUnique(true)})
	dt.Must(t, err)
	dt.Commit(t, p, dt.Put(table, dt.Note(0, dt.Secret+" index: _id_ "), dt.Note(9, "freed")))

	var calls []*call
	for _, batch := range []*sync.Batch{
		dt.Put(table, dt.Note(1, "a")), dt.Put(table, dt.Note(2, dt.Secret+" index: _id_ ")), dt.Put(table, dt.Note(3, "freed")),
		dt.Put(table, dt.Note(4, dt.Secret)), dt.Delete(table, dt.Note(9, "")),
	} {
		changes, err := encode(batch.Writes(), int64(batch.Version), p.layout)
		dt.Must(t, err)
		calls = append(calls, &call{In: changes})
	}
	c.flush(t.Context(), calls)
	dt.Fails(t, calls[1].Err, table.String(), "unique index: note_1")
	dt.Fails(t, calls[3].Err, table.String(), "validator")
	dt.Must(t, errors.Join(calls[0].Err, calls[2].Err, calls[4].Err))
	dt.Holds(t, p, table, dt.Note(0, dt.Secret+" index: _id_ "), dt.Note(1, "a"), dt.Note(3, "freed"))
}

func TestDocumentSizeLimit(t *testing.T) {
	t.Parallel()
	p, table := open(t, standalone), dt.Notes()
	room := maxDocumentBytes - len(p.layout(table).appendDocument(nil, sync.Write{ID: "1", Row: dt.Note(1, "")}, 0))
	largest := dt.Note(1, strings.Repeat("x", room))
	dt.Commit(t, p, dt.Put(table, largest))
	dt.Fails(t, p.Sync(t.Context(), dt.Put(table, dt.Note(2, "a"), dt.Note(1, strings.Repeat("x", room+1)))), table.String(), "limit", "exclude")
	dt.Holds(t, p, table, largest)
}

func TestUnmetWriteConcernFails(t *testing.T) {
	t.Parallel()
	database := open(t, replicaSet).database.Name()
	p := connect(t, Config{URL: withOption(testserver.Env(t, replicaSet), "w=9"), Database: database})
	table := dt.Notes()
	for _, batch := range []*sync.Batch{dt.Put(table, dt.Note(1, "a")), dt.Put(table, notes(10, 10+insertFrom, "a")...), dt.Delete(table, dt.Note(1, ""))} {
		dt.Fails(t, p.Sync(t.Context(), batch), "write concern", "UnsatisfiableWriteConcern")
	}
}

func withOption(address, option string) string {
	parsed, _ := url.Parse(address)
	parsed.Path, parsed.RawQuery = "/", strings.TrimPrefix(parsed.RawQuery+"&"+option, "&")
	return parsed.String()
}

func TestUnreachableServer(t *testing.T) {
	t.Parallel()
	address := "127.0.0.1:" + strconv.Itoa(testserver.FreePort(t))
	p := connect(t, Config{URL: "mongodb://app:" + dt.Secret + "@" + address + "/shop"})
	ctx, cancel := context.WithTimeout(t.Context(), 300*time.Millisecond)
	defer cancel()
	err := p.Sync(ctx, dt.Put(dt.Notes(), dt.Note(1, dt.Secret)))
	if dt.Fails(t, err, "mongo: collection"); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("%v is not the context's error", err)
	}
}

func TestSharedDeletesKeepTheirOwnVersions(t *testing.T) {
	t.Parallel()
	p, table := open(t, standalone), dt.Notes()
	var calls []*call
	var kept []image.Row
	for id := range 2*versionsPerDelete + 1 {
		put := dt.Put(table, dt.Note(id, "a"))
		dt.Commit(t, p, put)
		version := int64(put.Version) + 1
		if id%2 == 0 {
			version, kept = version-2, append(kept, dt.Note(id, "a"))
		}
		calls = append(calls, &call{In: []change{{id: strconv.Itoa(id), version: version}}})
	}
	collectionOf(t, p, table.Name).flush(t.Context(), calls)
	dt.Holds(t, p, table, kept...)
}
