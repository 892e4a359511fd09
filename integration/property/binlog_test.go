package property

import (
	"bytes"
	"database/sql"
	"encoding/json"
	"fmt"
	"log/slog"
	"maps"
	"math/rand/v2"
	"net/netip"
	"slices"
	"strings"
	stdsync "sync"
	"testing"
	"time"

	gomysql "github.com/go-mysql-org/go-mysql/mysql"
	"github.com/go-mysql-org/go-mysql/replication"
	"golang.org/x/text/encoding/charmap"
	"golang.org/x/text/encoding/unicode"

	"github.com/lockstep-sql/lockstep/internal/testserver"
)

// binlog follows the server's row binlog, as a replica would, for one database.
type binlog struct {
	database *testserver.Database
	schema   *schema
	ended    chan struct{}
	end      func()

	open         []change
	transactions [][]change
}

// endMark is a statement that the binlog carries as text.
const endMark = "CREATE TABLE u_end_of_test (id INT PRIMARY KEY)"

func followBinlog(t *testing.T, database *testserver.Database, server server, s *schema) *binlog {
	b := &binlog{database: database, schema: s, ended: make(chan struct{})}
	b.end = stdsync.OnceFunc(func() { close(b.ended) })
	config := database.Config()
	address, err := netip.ParseAddrPort(config.Addr)
	check(t, err)
	flavor, status := gomysql.MySQLFlavor, "SHOW BINARY LOG STATUS"
	if server.isMariaDB() {
		flavor, status = gomysql.MariaDBFlavor, "SHOW MASTER STATUS"
	}
	var start gomysql.Position
	var unused sql.NullString
	fields := []any{&start.Name, &start.Pos, &unused, &unused}
	if !server.isMariaDB() {
		fields = append(fields, &unused)
	}
	check(t, database.Plain.QueryRow(status).Scan(fields...))

	syncer := replication.NewBinlogSyncer(replication.BinlogSyncerConfig{
		ServerID: 1000 + rand.Uint32N(1<<30), Flavor: flavor, Host: address.Addr().String(), Port: address.Port(), User: config.User, Password: config.Passwd,
		TimestampStringLocation: time.UTC, Logger: slog.New(slog.DiscardHandler), DisableRetrySync: true, SynchronousEventHandler: b,
		RowsEventDecodeFunc: func(e *replication.RowsEvent, data []byte) error {
			at, err := e.DecodeHeader(data)
			if err != nil || string(e.Table.Schema) != database.Name { // other tests share the server
				return err
			}
			return e.DecodeData(at, data)
		},
	})
	t.Cleanup(syncer.Close)
	_, err = syncer.StartSync(start)
	check(t, err)
	return b
}

func (b *binlog) HandleEvent(event *replication.BinlogEvent) error {
	select {
	case <-b.ended:
		return nil
	default:
	}
	switch e := event.Event.(type) {
	case *replication.RowsEvent:
		if t := b.schema.table(string(e.Table.Table)); string(e.Table.Schema) == b.database.Name && t != nil && t.synced {
			b.addRows(t, e)
		}
	case *replication.XIDEvent:
		if len(b.open) > 0 {
			b.transactions, b.open = append(b.transactions, b.open), nil
		}
	case *replication.QueryEvent:
		if string(e.Schema) == b.database.Name && string(e.Query) == endMark {
			b.end()
		}
	}
	return nil
}

func (b *binlog) addRows(t *table, e *replication.RowsEvent) {
	rows := make([]row, len(e.Rows))
	for i, values := range e.Rows {
		rows[i] = make(row, len(t.columns))
		for j, name := range e.Table.ColumnNameString() {
			at := t.position(name)
			rows[i][at] = t.columns[at].fromBinlog(values[j])
		}
	}
	for i := 0; i < len(rows); i++ {
		switch e.Type() {
		case replication.EnumRowsEventTypeInsert:
			b.open = append(b.open, change{t, nil, rows[i]})
		case replication.EnumRowsEventTypeDelete:
			b.open = append(b.open, change{t, rows[i], nil})
		default:
			b.open = append(b.open, change{t, rows[i], rows[i+1]})
			i++
		}
	}
}

func (t *columnType) fromBinlog(value any) string {
	if value == nil {
		return "NULL"
	}
	printed := fmt.Sprint(value)
	if b, ok := value.([]byte); ok {
		printed = string(b)
	}
	switch number, _ := value.(int64); {
	case t.family == bits:
		printed = fmt.Sprint(uint64(number))
	case t.family == enum:
		printed = append([]string{""}, t.labels...)[number]
	case t.family == set:
		var members []string
		for i, label := range t.labels {
			if number&(1<<i) != 0 {
				members = append(members, label)
			}
		}
		printed = strings.Join(members, ",")
	case t.family == binary: // the binlog drops the padding
		printed += strings.Repeat("\x00", max(0, t.size-len(printed)))
	case strings.HasSuffix(t.ddl, "utf16"):
		printed, _ = unicode.UTF16(unicode.BigEndian, unicode.IgnoreBOM).NewDecoder().String(printed)
	case strings.HasSuffix(t.ddl, "latin1"):
		var letters []rune
		for _, b := range []byte(printed) {
			letter := charmap.Windows1252.DecodeByte(b)
			if letter == '\uFFFD' { // MySQL's latin1 has no gaps
				letter = rune(b)
			}
			letters = append(letters, letter)
		}
		printed = string(letters)
	}
	return t.canonical(printed)
}

// asLogged drops what the binlog cannot testify to: JSON's spacing and order, and opaque types.
func (t *table) asLogged(r row) row {
	r = t.without(r, func(c *column) bool { return c.opaque })
	for i, value := range r {
		if t.columns[i].family != jsonText || value == "NULL" {
			continue
		}
		decoder := json.NewDecoder(strings.NewReader(strings.NewReplacer(`''`, `'`, `\\`, `\`).Replace(value[1 : len(value)-1])))
		decoder.UseNumber()
		var document any
		var sorted bytes.Buffer
		if decoder.Decode(&document) == nil && json.NewEncoder(&sorted).Encode(document) == nil {
			r[i] = strings.TrimSpace(sorted.String())
		}
	}
	return r
}

// logged reports whether the binlog has every change to the table, under keys that can be read.
func (t *table) logged() bool {
	return !t.cascaded && !slices.ContainsFunc(t.key, func(c *column) bool { return c.opaque })
}

// history holds, for each row, what each transaction did to it, in order. Each
// entry also counts the transaction's rows, so that none is split or merged.
func history(transactions [][]change) map[rowID][]string {
	histories := map[rowID][]string{}
	for _, changes := range transactions {
		net := map[rowID]*change{}
		note := func(t *table, id rowID, before, after row) {
			if net[id] == nil {
				net[id] = &change{table: t, before: t.asLogged(before)}
			}
			net[id].after = t.asLogged(after)
		}
		for _, c := range changes {
			if c.table.logged() && c.before != nil {
				note(c.table, c.table.idOf(c.before), c.before, nil)
			}
			if c.table.logged() && c.after != nil {
				note(c.table, c.table.idOf(c.after), nil, c.after)
			}
		}
		maps.DeleteFunc(net, func(_ rowID, c *change) bool { return slices.Equal(c.before, c.after) })
		for id, c := range net {
			histories[id] = append(histories[id], fmt.Sprintf("%s %s > %s, one of %d", c.table.name, []string(c.before), []string(c.after), len(net)))
		}
	}
	return histories
}

// confirm waits for the binlog's end, checks the sink's transactions against it,
// and returns the number of changes that it confirms.
func (b *binlog) confirm(t *testing.T, sent [][]change) (confirmed int, err error) {
	b.database.Exec(t, endMark)
	select {
	case <-b.ended:
	case <-time.After(5 * time.Minute):
		t.Fatal("the binlog did not reach the end of the test")
	}
	got, want := history(sent), history(b.transactions)
	for _, id := range slices.Concat(slices.Collect(maps.Keys(got)), slices.Collect(maps.Keys(want))) {
		for i := range max(len(got[id]), len(want[id])) {
			if ours, theirs := append(got[id], "nothing")[i], append(want[id], "nothing")[i]; ours != theirs {
				return 0, fmt.Errorf("change %d of row %s: the sink has\n  %.2000s\nand the binlog\n  %.2000s", i, id.key, ours, theirs)
			}
		}
	}
	for _, changes := range want {
		confirmed += len(changes)
	}
	return confirmed, nil
}
