package main

import (
	"net/http"
	"os"
	"strings"
	"testing"

	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"

	"github.com/lockstep-sql/lockstep/internal/testserver"
)

// wantStory compares everything after the first line, which names the servers, and returns what follows the story.
func wantStory(t *testing.T, s settings) (epilogue string) {
	t.Helper()
	golden, err := os.ReadFile("testdata/story.txt")
	if err != nil {
		t.Fatal(err)
	}
	var out strings.Builder
	if err := run(t.Context(), s, &out); err != nil {
		t.Fatalf("%v\n%s", err, &out)
	}
	_, want, _ := strings.Cut(strings.ReplaceAll(string(golden), "| bolt", "| "+s.sink), "\n")
	_, got, _ := strings.Cut(out.String(), "\n")
	epilogue, found := strings.CutPrefix(got, want)
	if !found {
		t.Fatalf("got\n%s\nwant\n%s", got, want)
	}
	return epilogue
}

func TestEmbedded(t *testing.T) {
	wantStory(t, settings{sink: "bolt", target: orderTable})
}

func TestMySQLIntoElasticsearch(t *testing.T) {
	s := settings{testserver.MySQL(t).DSN(), "elasticsearch", testserver.Env(t, "LOCKSTEP_TEST_ELASTICSEARCH"), testserver.Name()}
	t.Cleanup(func() {
		request, _ := http.NewRequest(http.MethodDelete, s.address+"/"+s.target+"*", nil)
		if response, err := http.DefaultClient.Do(request); err == nil {
			_ = response.Body.Close()
		}
	})
	for range 2 { // The second run starts from the first one's rows.
		if epilogue := wantStory(t, s); !strings.HasSuffix(epilogue, "finds order 620244933034377219.\n") {
			t.Errorf("the search gave\n%s", epilogue)
		}
	}
}

func TestMySQLIntoMongo(t *testing.T) {
	server, database := testserver.Env(t, "LOCKSTEP_TEST_MONGO"), testserver.Name()
	client, err := mongo.Connect(options.Client().ApplyURI(server))
	if err != nil {
		t.Fatal(err)
	}
	defer func() {
		_ = client.Database(database).Drop(t.Context())
		_ = client.Disconnect(t.Context())
	}()
	wantStory(t, settings{testserver.MySQL(t).DSN(), "mongo", server + "/" + database, orderTable})
}

func TestMySQLIntoTarantool(t *testing.T) {
	wantStory(t, settings{testserver.MySQL(t).DSN(), "box", testserver.Env(t, "LOCKSTEP_TEST_TARANTOOL"), testserver.Name()})
}

func TestLeavesAnotherTableAlone(t *testing.T) {
	database := testserver.MySQL(t)
	database.Exec(t, "CREATE TABLE t_order_1 (order_id BIGINT PRIMARY KEY)", "INSERT INTO t_order_1 VALUES (1)")
	err := run(t.Context(), settings{mysql: database.DSN(), sink: "bolt"}, &strings.Builder{})
	if err == nil || !strings.Contains(err.Error(), "is not the demo's") {
		t.Errorf("error = %v", err)
	}
	var rows int
	if err := database.Plain.QueryRow("SELECT COUNT(*) FROM t_order_1").Scan(&rows); err != nil || rows != 1 {
		t.Errorf("%d rows, %v", rows, err)
	}
}
