package mongo

import (
	"context"
	"testing"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.uber.org/goleak"

	"github.com/lockstep-sql/lockstep/image"
	"github.com/lockstep-sql/lockstep/internal/testserver"
	dt "github.com/lockstep-sql/lockstep/plugins/internal/docstore/docstoretest"
	"github.com/lockstep-sql/lockstep/sync"
	"github.com/lockstep-sql/lockstep/sync/synctest"
)

const (
	standalone = "LOCKSTEP_TEST_MONGO"
	replicaSet = "LOCKSTEP_TEST_MONGO_REPLICA_SET"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// open returns a plugin on a database of its own.
func open(t testing.TB, variable string) *Plugin {
	t.Helper()
	p := connect(t, Config{URL: testserver.Env(t, variable), Database: testserver.Name()})
	t.Cleanup(func() { dt.Must(t, p.database.Drop(context.Background())) })
	return p
}

func connect(t testing.TB, config Config) *Plugin {
	t.Helper()
	p, err := New(config)
	dt.Must(t, err)
	t.Cleanup(func() { dt.Must(t, p.Close()) })
	return p
}

func onBoth(t *testing.T, test func(t *testing.T, variable string)) {
	for name, variable := range map[string]string{"standalone": standalone, "replica_set": replicaSet} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, variable)
		})
	}
}

func collectionOf(t testing.TB, p *Plugin, target string) *collection {
	t.Helper()
	c, err := p.collection(t.Context(), target)
	dt.Must(t, err)
	return c
}

// stored returns a document as a user's query sees it.
func stored(t testing.TB, p *Plugin, collection, id string) bson.Raw {
	t.Helper()
	document, err := p.database.Collection(collection).FindOne(t.Context(), bson.M{"_id": id}).Raw()
	dt.Must(t, err)
	return document
}

func count(t testing.TB, p *Plugin, collection string, filter bson.M) int {
	t.Helper()
	n, err := p.database.Collection(collection).CountDocuments(t.Context(), filter)
	dt.Must(t, err)
	return int(n)
}

func TestConformance(t *testing.T) {
	onBoth(t, func(t *testing.T, variable string) {
		p := open(t, variable)
		synctest.Run(t, synctest.Harness{
			Open:    func(*testing.T, []*image.Table) sync.Plugin { return p },
			Fencing: synctest.FenceDeletes,
		})
	})
}
