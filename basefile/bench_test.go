package basefile

import (
	"bufio"
	"cmp"
	"flag"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/go-sql-driver/mysql"
)

var benchRows = flag.Int("rows", 1_000_000, "rows in the benchmarks' file")

const benchTable = `CREATE TABLE t (id BIGINT PRIMARY KEY, name VARCHAR(128), amount DECIMAL(15,2), visits INT, seen DATETIME,
	_created_at DATETIME(6) NOT NULL DEFAULT CURRENT_TIMESTAMP(6),
	_updated_at DATETIME(6) NOT NULL DEFAULT CURRENT_TIMESTAMP(6) ON UPDATE CURRENT_TIMESTAMP(6), _deleted_at DATETIME(6))`

func benchRow(i, version int) []any {
	return []any{i, fmt.Sprint("customer ", i), fmt.Sprintf("%d.%02d", i%9973, i%100), i%50 + version,
		time.Unix(1.7e9+int64(i), 0).UTC().Format(time.DateTime)}
}

func writeBenchFile(b *testing.B, database string, rows, version int) string {
	b.Helper()
	path := filepath.Join(b.TempDir(), database+"#t#20240131#1#0.txt")
	file, err := os.Create(path)
	if err != nil {
		b.Fatal(err)
	}
	writer := bufio.NewWriter(file)
	_, _ = writer.WriteString("id\tname\tamount\tvisits\tseen\n")
	for i := range rows {
		_, _ = fmt.Fprintf(writer, "%d\t%s\t%s\t%d\t%s\n", benchRow(i, version)...)
	}
	if err := cmp.Or(writer.Flush(), file.Close()); err != nil {
		b.Fatal(err)
	}
	return path
}

func timed(run func()) float64 {
	start := time.Now()
	run()
	return time.Since(start).Seconds()
}

func (f *fixture) timeLoad(path string, want Summary) float64 {
	return timed(func() {
		if got, err := Load(f.t.Context(), f.db, path, f.options); err != nil || got != want {
			f.t.Fatalf("got %v, %v; want %v", got, err, want)
		}
	})
}

// BenchmarkLoad times a load and its two baselines by turns, on one table.
func BenchmarkLoad(b *testing.B) {
	f, n := newFixture(b, benchTable), *benchRows
	path, changed := writeBenchFile(b, f.Name, n, 0), writeBenchFile(b, f.Name, n, 1)
	mysql.RegisterLocalFile(path)
	upsert, err := f.Plain.Prepare(`INSERT INTO t (id, name, amount, visits, seen) VALUES (?, ?, ?, ?, ?) ON DUPLICATE KEY UPDATE
		name = VALUES(name), amount = VALUES(amount), visits = VALUES(visits), seen = VALUES(seen)`)
	if err != nil {
		b.Fatal(err)
	}
	seconds := map[string]float64{}
	for b.Loop() {
		f.Exec(b, "TRUNCATE t")
		sample := min(n, 10_000)
		seconds["row-by-row"] += float64(n) / float64(sample) * timed(func() {
			for i := range sample {
				if _, err := upsert.Exec(benchRow(i, 0)...); err != nil {
					b.Fatal(err)
				}
			}
		})
		f.Exec(b, "TRUNCATE t")
		seconds["load-data"] += timed(func() {
			f.Exec(b, "LOAD DATA LOCAL INFILE "+quoteText(path)+" INTO TABLE t IGNORE 1 LINES (id, name, amount, visits, seen)")
		})
		f.Exec(b, "TRUNCATE t")
		seconds["insert"] += f.timeLoad(path, Summary{Inserted: int64(n)})
		seconds["unchanged"] += f.timeLoad(path, Summary{Unchanged: int64(n)})
		seconds["update"] += f.timeLoad(changed, Summary{Updated: int64(n)})
	}
	report(b, seconds)
}

func report(b *testing.B, seconds map[string]float64) {
	b.ReportMetric(0, "ns/op")
	for name, total := range seconds {
		b.ReportMetric(total/float64(b.N), name+"-s")
	}
}

// BenchmarkPrepare is the client's share of one pass: reading, checking and encoding.
func BenchmarkPrepare(b *testing.B) {
	f := newFixture(b, benchTable)
	file, err := os.Open(writeBenchFile(b, f.Name, *benchRows, 0))
	if err != nil {
		b.Fatal(err)
	}
	defer file.Close()
	size, _ := file.Seek(0, io.SeekEnd)
	b.SetBytes(size)
	b.ReportAllocs()
	for b.Loop() {
		if _, err := Prepare(b.Context(), f.db, file.Name(), file, Options{}); err != nil {
			b.Fatal(err)
		}
	}
}
