package docstore_test

import (
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"testing"

	"go.mongodb.org/mongo-driver/v2/bson"
	mongodb "go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"

	"github.com/lockstep-sql/lockstep/driver"
	"github.com/lockstep-sql/lockstep/internal/testserver"
	_ "github.com/lockstep-sql/lockstep/plugins/elasticsearch"
	dt "github.com/lockstep-sql/lockstep/plugins/internal/docstore/docstoretest"
	_ "github.com/lockstep-sql/lockstep/plugins/mongo"
	"github.com/lockstep-sql/lockstep/sync"
)

// store is a real server, as an application sets it up and then queries it.
type store struct {
	params []string
	// find returns the ids of the documents of t_order_1 that have a status.
	find func(status string) []string
}

func elasticsearch(t *testing.T) store {
	address, prefix := testserver.Env(t, "LOCKSTEP_TEST_ELASTICSEARCH"), testserver.Name()+"_"
	call := func(method, path string, reply any) {
		request, err := http.NewRequest(method, address+"/"+path, nil)
		dt.Must(t, err)
		response, err := http.DefaultClient.Do(request)
		dt.Must(t, err)
		defer response.Body.Close()
		if dt.Must(t, json.NewDecoder(response.Body).Decode(reply)); response.StatusCode != http.StatusOK {
			t.Fatalf("%s %s: %s", method, path, response.Status)
		}
	}
	t.Cleanup(func() {
		var indexes map[string]any
		call(http.MethodGet, prefix+"*/_alias", &indexes)
		for name := range indexes {
			call(http.MethodDelete, url.PathEscape(name), new(any))
		}
	})
	return store{
		params: []string{"plugin=elasticsearch", "elasticsearch.url=" + url.QueryEscape(address), "elasticsearch.prefix=" + prefix},
		find: func(status string) (ids []string) {
			var reply struct {
				Hits struct {
					Hits []struct {
						ID string `json:"_id"`
					}
				}
			}
			call(http.MethodGet, prefix+"t_order_1/_search?q=status:"+status, &reply)
			for _, hit := range reply.Hits.Hits {
				ids = append(ids, hit.ID)
			}
			return ids
		},
	}
}

func mongo(variable string) func(*testing.T) store {
	return func(t *testing.T) store {
		address := testserver.Env(t, variable)
		client, err := mongodb.Connect(options.Client().ApplyURI(address))
		dt.Must(t, err)
		database := client.Database(testserver.Name())
		t.Cleanup(func() {
			dt.Must(t, errors.Join(database.Drop(context.Background()), client.Disconnect(context.Background())))
		})
		return store{
			params: []string{"plugin=mongo", "mongo.url=" + url.QueryEscape(address), "mongo.database=" + database.Name()},
			find: func(status string) (ids []string) {
				dt.Must(t, database.Collection("t_order_1").Distinct(t.Context(), "_id", bson.M{"status": status}).Decode(&ids))
				return ids
			},
		}
	}
}

// app is a database that is synced to a store.
type app struct {
	*testing.T
	*testserver.Database
	store
	db        *sql.DB
	connector *driver.Connector
}

func onEachStore(t *testing.T, test func(app)) {
	for name, open := range map[string]func(*testing.T) store{
		"elasticsearch":     elasticsearch,
		"mongo":             mongo("LOCKSTEP_TEST_MONGO"),
		"mongo_replica_set": mongo("LOCKSTEP_TEST_MONGO_REPLICA_SET"),
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			a := app{T: t, Database: testserver.MySQL(t), store: open(t)}
			a.Exec(t, "CREATE TABLE t_order_1 (order_id BIGINT PRIMARY KEY, price DECIMAL(10,2), user_id INT, status VARCHAR(20))")
			var err error
			a.db, err = sql.Open("lockstep", a.DSN(append(a.params, "tables=*", "sql_mode=%27%27")...))
			dt.Must(t, err)
			t.Cleanup(func() { dt.Must(t, a.db.Close()) })
			a.connector, _ = driver.ConnectorOf(a.db)
			test(a)
		})
	}
}

func (a app) exec(query string, args ...any) {
	a.Helper()
	_, err := a.db.Exec(query, args...)
	dt.Must(a.T, err)
}

const firstOrder = 620244933034377216

// finds checks which orders, counted from the first, a query returns.
func (a app) finds(status string, orders ...int) {
	a.Helper()
	var want []string
	for _, n := range orders {
		want = append(want, fmt.Sprint(firstOrder+n))
	}
	if got := slices.Sorted(slices.Values(a.find(status))); !slices.Equal(got, want) {
		a.Errorf("%s finds %q, want %q", status, got, want)
	}
}

func (a app) verify(rows int64) {
	a.Helper()
	total, err := a.connector.Verify(a.Context(), driver.VerifyOptions{Report: func(d driver.Difference) error {
		a.Errorf("verify reports %+v", d)
		return nil
	}})
	if err != nil || total.Rows != rows {
		a.Errorf("verify gives %+v, %v; want %d rows", total, err, rows)
	}
}

func TestOrderStory(t *testing.T) {
	onEachStore(t, func(a app) {
		for n := range 7 {
			a.exec("INSERT INTO t_order_1 VALUES (?, 19.90, ?, 'SUCCESS')", firstOrder+n, n/2+1)
		}
		a.finds("SUCCESS", 0, 1, 2, 3, 4, 5, 6)
		a.exec(`UPDATE t_order_1 SET status = "FAIL" WHERE user_id = 1`)
		a.finds("FAIL", 0, 1)
		a.exec("DELETE FROM t_order_1 WHERE user_id = 2")
		a.exec("UPDATE t_order_1 SET order_id = order_id + 1 WHERE user_id = 4")
		a.finds("SUCCESS", 4, 5, 7)
		a.verify(5)
	})
}

func TestEveryCommitIsFoundAtOnce(t *testing.T) {
	onEachStore(t, func(a app) {
		a.exec("INSERT INTO t_order_1 VALUES (?, 1, 1, 'new')", firstOrder)
		for round := range 30 {
			status := fmt.Sprint("step", round)
			a.exec("UPDATE t_order_1 SET status = ?", status)
			a.finds(status, 0)
		}
	})
}

// The store takes the whole batch, and then the commit is refused.
func TestUndo(t *testing.T) {
	onEachStore(t, func(a app) {
		a.exec("INSERT INTO t_order_1 VALUES (?, 1, 1, 'SUCCESS'), (?, 1, 2, 'SUCCESS')", firstOrder, firstOrder+1)
		refusal := errors.New("refused")
		refusing := sync.Func(func(ctx context.Context, batch *sync.Batch) error {
			if batch.Cause == sync.Commit {
				return refusal
			}
			return nil
		})
		mirror := a.connector.Plugin()
		unclosed := struct {
			sync.Plugin
			sync.AfterCommitter
		}{mirror, sync.FanOut(mirror).(sync.AfterCommitter)}
		connector, err := driver.NewConnector(a.Config(), sync.FanOut(unclosed, refusing), driver.Config{Tables: map[string]driver.Rule{"*": {}}})
		dt.Must(a.T, err)
		db := sql.OpenDB(connector)
		defer db.Close()

		tx, err := db.Begin()
		dt.Must(a.T, err)
		defer tx.Rollback()
		for _, statement := range []string{
			"UPDATE t_order_1 SET status = 'FAIL' WHERE user_id = 1",
			"DELETE FROM t_order_1 WHERE user_id = 2",
			"INSERT INTO t_order_1 VALUES (1, 1, 3, 'FAIL')",
		} {
			_, err := tx.Exec(statement)
			dt.Must(a.T, err)
		}
		if err := tx.Commit(); !errors.Is(err, refusal) {
			a.Fatalf("Commit returned %v", err)
		}
		a.finds("SUCCESS", 0, 1)
		a.finds("FAIL")
		a.verify(2)
	})
}

func TestEveryTypeAndOddNamesFromMySQL(t *testing.T) {
	columns := [][]string{ // a type, then two values
		{"TINYINT(1)", "-128", "2"},
		{"BIGINT UNSIGNED", "18446744073709551615", "0"},
		{"INT UNSIGNED", "4294967295", "0"},
		{"BIT(64)", "0xFFFFFFFFFFFFFFFF", "0"},
		{"FLOAT", "1.2345678", "-3e38"},
		{"DOUBLE", "1e-300", "1e300"},
		{"DECIMAL(65,30)", "12345678901234567890.00000000000000000001", "123456"},
		{"DECIMAL(6,2) ZEROFILL", "1.5", "0"},
		{"DATE", "'2020-00-15'", "'9999-12-31'"},
		{"DATE", "'0000-01-01'", "'0000-00-00'"},
		{"DATETIME(6)", "'0000-00-00'", "'1000-01-01 00:00:00.000001'"},
		{"DATETIME(2)", "'2025-03-01 10:00:00.12'", "'2025-03-01'"},
		{"TIMESTAMP(6) NULL", "'0000-00-00'", "'2025-03-01 10:00:00.000001'"},
		{"TIME(3)", "'-00:00:00.5'", "'838:59:59'"},
		{"YEAR", "0", "2155"},
		{"ENUM('2','1')", "1", "'neither'"},
		{"SET('r','w','x')", "'x,r'", "''"},
		{"TEXT", "REPEAT('汉', 20000)", `'a\0b'`},
		{"VARCHAR(9) CHARACTER SET latin1", "'é'", "''"},
		{"BINARY(4)", "0xFF", "''"},
		{"BLOB", "0x000A", "''"},
		{"GEOMETRY", "POINT(1, 2)", "ST_GeomFromText('LINESTRING(0 0, 1 1)')"},
		{"JSON", `'{"a": {"b": 9007199254740993}, "": 1.0}'`, `'{"a": [1e100, "x"]}'`},
		{"JSON", "'null'", "JSON_ARRAY(12345678901234567890.12345678901234567890)"},
	}
	definitions, first, second := []string{"`_id` VARBINARY(9) PRIMARY KEY, `$a.b` INT, `$a` INT"}, []string{"0xFF3A, 1, 2"}, []string{"'', 1, 2"}
	for i, column := range columns {
		definitions = append(definitions, fmt.Sprintf("C%d %s", i, column[0]))
		first, second = append(first, column[1]), append(second, column[2])
	}
	onEachStore(t, func(a app) {
		const table = "`Odd $Table.x`"
		a.Exec(a.T, "CREATE TABLE "+table+" ("+strings.Join(definitions, ", ")+")")
		a.exec("INSERT INTO " + table + " VALUES (" + strings.Join(first, ", ") + "), (" + strings.Join(second, ", ") + ")")
		a.exec("INSERT INTO " + table + " (`_id`) VALUES ('nulls')")
		a.verify(3)
	})
}
