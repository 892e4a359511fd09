package box_test

import (
	"database/sql"
	"testing"
	"time"

	"github.com/lockstep-sql/lockstep/driver"
	"github.com/lockstep-sql/lockstep/image"
	"github.com/lockstep-sql/lockstep/internal/testserver"
	"github.com/lockstep-sql/lockstep/plugins/box"
)

// source is a MySQL database whose writes go to Tarantool.
type source struct {
	*testing.T
	db        *sql.DB
	connector *driver.Connector
}

func follow(t *testing.T, connector *driver.Connector) source {
	s := source{t, sql.OpenDB(connector), connector}
	t.Cleanup(func() { check(t, s.db.Close()) })
	return s
}

func (s source) exec(statements ...string) {
	s.Helper()
	for _, statement := range statements {
		check(s, errorOf(s.db.Exec(statement)))
	}
}

func (s source) backfill() {
	s.Helper()
	check(s, errorOf(s.connector.Backfill(s.Context(), driver.BackfillOptions{})))
}

// differences runs verify, and returns the ids that it reports.
func (s source) differences(fix bool) (ids []string) {
	s.Helper()
	report := func(d driver.Difference) error {
		ids = append(ids, d.ID)
		return nil
	}
	check(s, errorOf(s.connector.Verify(s.Context(), driver.VerifyOptions{Fix: fix, Report: report})))
	return ids
}

func TestFromMySQL(t *testing.T) {
	config, mysql, name := oneShard(t), testserver.MySQL(t), testserver.Name()
	mysql.Exec(t, "CREATE TABLE "+name+" (id INT PRIMARY KEY, a VARCHAR(9), b VARCHAR(9))", "INSERT INTO "+name+" VALUES (1, 'a1', 'b1')")
	s := follow(t, must(driver.OpenConnector(mysql.DSN("plugin=box", "tables="+name, "box.address="+config.Address, "sink_timeout=1m"))))

	s.exec("INSERT INTO "+name+" VALUES (2, 'a2', 'b2'), (9, '', '')", "DELETE FROM "+name+" WHERE id = 9")
	equal(t, s.differences(false), []string{"1"})
	s.backfill()
	equal(t, shard0.tuples(t, name), "[[1 a1 b1] [2 a2 b2]]")

	mysql.Exec(t, "ALTER TABLE "+name+" DROP a, ADD c INT DEFAULT 5 FIRST")
	s.exec("UPDATE " + name + " SET id = 3 WHERE id = 2")
	equal(t, shard0.tuples(t, name), "[[1 a1 b1] [3 <nil> b2 5]]")
	equal(t, s.differences(false), []string{"1"})
	s.backfill()
	equal(t, s.differences(false), nil)

	mysql.Exec(t, "DELETE FROM "+name+" WHERE id = 1")
	shard0.eval(t, "box.space[...]:update(3, {{'=', 'b', 'wrong'}})", name)
	equal(t, len(s.differences(true)), 2)
	equal(t, shard0.tuples(t, name), "[[3 <nil> b2 5]]")

	shard0.eval(t, "box.space[...]:before_replace(function() error('no') end)", name)
	is(t, errorOf(s.db.Exec("UPDATE "+name+" SET c = 6")), driver.ErrRefused)
	var c int
	check(t, mysql.Plain.QueryRow("SELECT c FROM "+name).Scan(&c))
	equal(t, c, 5)
}

func TestFromMySQLToShards(t *testing.T) {
	type event struct {
		ID     []byte
		Region int
		Big    uint64
		Amount image.Decimal
		At     time.Time
		Done   bool
	}
	config, mysql, name := twoShards(t), testserver.MySQL(t), testserver.Name()
	mysql.Exec(t, "CREATE TABLE "+name+` (id BINARY(2) PRIMARY KEY, region INT, big BIGINT UNSIGNED, amount DECIMAL(65,30),
		at TIMESTAMP(6) NULL, done BOOL, f FLOAT, d DOUBLE, bits BIT(64), doc JSON, day DATE, span TIME(3), tags SET('a','b'), spot POINT)`)
	model := box.MustDeclare(box.Description[event]{
		Space: name, Mirror: true, ShardBy: []string{"region"},
		Shard: func(e event, shards int) int { return e.Region % shards },
	})
	plugin := must(box.New(config, model))
	s := follow(t, must(driver.NewConnector(mysql.Config(), plugin, driver.Config{Tables: map[string]driver.Rule{name: {}}, Timeout: time.Minute})))
	const amount = "12345678901234567890123456789012345.000000000000000000000000000001"
	s.exec("INSERT INTO " + name + ` VALUES (0xFF00, 0, 18446744073709551615, ` + amount + `, FROM_UNIXTIME(86400.000001), TRUE,
		1.2345678, 1e300, 0xFFFFFFFFFFFFFFFF, '{"n": 9007199254740993}', '2020-02-29', '-838:59:59', 'b,a', POINT(1, 2))`)
	want := event{[]byte{0xff, 0}, 0, 1<<64 - 1, amount, time.Unix(86400, 1000).UTC(), true}
	for ; want.Region < 2; want.Region++ {
		records := must(model.On(plugin.Cluster()).Select(t.Context(), want.ID))
		equal(t, records.Values(), []event{want})
		equal(t, records.Records[0].Shard(), want.Region)
		equal(t, s.differences(false), nil)
		s.exec("UPDATE " + name + " SET region = 1")
	}
	mysql.Exec(t, "UPDATE "+name+" SET region = 0")
	equal(t, len(s.differences(true)), 1)
	equal(t, []any{shard1.tuples(t, name), s.differences(false)}, []any{"[]", []string(nil)})
}
