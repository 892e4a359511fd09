package main

import (
	"context"
	"crypto/md5"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"time"
	"uuid"
)

// minRows leaves room for the UPDATE of 10,000 rows.
const minRows = 20_000

// table is a table of generated rows. Each has a column "stamp", which every
// write sets to its job's number, so that the write can be found afterwards.
type table struct {
	name, definition string
	// divisor is the size of the main table over the size of this one.
	divisor int
	synced  bool
	// row returns the values of the row numbered n, from one. The stamp is last.
	row func(n, stamp int64) []any
}

const (
	orderFields     = "customer_id, status, total, note, placed, stamp"
	orderDefinition = `customer_id BIGINT NOT NULL, status VARCHAR(16) NOT NULL, total DECIMAL(12,2) NOT NULL,
		note VARCHAR(255), placed DATETIME(6) NOT NULL, stamp BIGINT NOT NULL, KEY (customer_id)`
	numberKey = "id BIGINT AUTO_INCREMENT PRIMARY KEY, "
	// wideGroups is how often the wide table repeats its four types of column.
	wideGroups = 15
)

var (
	orders   = &table{"orders", numberKey + orderDefinition, 1, true, orderRow}
	unsynced = &table{"unsynced", numberKey + orderDefinition, 10, false, orderRow}
	// mirrored is small enough to be copied to a sink several times in a run.
	mirrored = &table{"mirrored", numberKey + orderDefinition, 20, true, orderRow}
	uuids    = &table{"uuids", "id CHAR(36) PRIMARY KEY, " + orderDefinition, 10, true, uuidRow}
	wide     = &table{"wide", wideDefinition(), 50, true, wideRow}
)

var (
	statuses = []string{"new", "paid", "packed", "shipped", "delivered", "returned"}
	words    = strings.Fields(`leave parcel at the side door ring twice gift wrap fragile call before noon
		café Straße 东京 o'clock floor second neighbour invoice please weekend office reception`)
)

func pick(random *rand.Rand, from []string) string { return from[random.IntN(len(from))] }

func sentence(random *rand.Rand, length int) string {
	chosen := make([]string, length)
	for i := range chosen {
		chosen[i] = pick(random, words)
	}
	return strings.Join(chosen, " ")
}

func price(random *rand.Rand) string {
	return fmt.Sprintf("%d.%02d", random.IntN(5000), random.IntN(100))
}

func moment(random *rand.Rand) time.Time {
	return time.UnixMicro(1.7e15 + random.Int64N(1e14)).UTC()
}

func orderRow(n, stamp int64) []any {
	random := rand.New(rand.NewPCG(uint64(n), uint64(stamp)))
	return []any{
		n, random.Int64N(200_000), pick(random, statuses), price(random),
		sentence(random, 2+random.IntN(12)), moment(random), stamp,
	}
}

func uuidOf(n int64) string { return uuid.UUID(md5.Sum(fmt.Append(nil, n))).String() }

func uuidRow(n, stamp int64) []any {
	row := orderRow(n, stamp)
	row[0] = uuidOf(n)
	return row
}

func wideDefinition() string {
	var columns strings.Builder
	for i := range wideGroups {
		fmt.Fprintf(&columns, "n%[1]d INT, s%[1]d VARCHAR(80), d%[1]d DECIMAL(12,2), t%[1]d DATETIME(6), ", i)
	}
	return numberKey + columns.String() + "status VARCHAR(16), body TEXT, stamp BIGINT NOT NULL"
}

func wideRow(n, stamp int64) []any {
	random := rand.New(rand.NewPCG(uint64(n), uint64(stamp)))
	row := []any{n}
	for range wideGroups {
		row = append(row, random.Int32(), sentence(random, 4), price(random), moment(random))
	}
	return append(row, pick(random, statuses), sentence(random, 320), stamp)
}

// size returns how many rows t is loaded with.
func (l *lab) size(t *table) int64 { return int64(l.rows / t.divisor) }

// load creates and fills the tables, unless they are there at their size.
func (l *lab) load(ctx context.Context, tables []*table) error {
	for _, t := range tables {
		// The comment is set last, so it marks a complete table.
		mark := fmt.Sprint(l.size(t), " rows")
		var complete bool
		if err := l.db.QueryRowContext(ctx, `SELECT COUNT(*) FROM information_schema.TABLES
			WHERE TABLE_SCHEMA = DATABASE() AND TABLE_NAME = ? AND TABLE_COMMENT = ?`, t.name, mark).Scan(&complete); err != nil {
			return err
		} else if complete {
			continue
		}
		fmt.Fprintf(os.Stderr, "Loading %s into %s\n", mark, t.name)
		if err := l.exec(ctx, "DROP TABLE IF EXISTS "+t.name, "CREATE TABLE "+t.name+" ("+t.definition+")"); err != nil {
			return err
		}
		if err := l.insert(ctx, t, sequence(1, l.size(t))); err != nil {
			return err
		}
		if err := l.exec(ctx, "ANALYZE TABLE "+t.name, "ALTER TABLE "+t.name+" COMMENT '"+mark+"'"); err != nil {
			return err
		}
	}
	return nil
}

func (l *lab) exec(ctx context.Context, statements ...string) error {
	for _, statement := range statements {
		if _, err := l.db.ExecContext(ctx, statement); err != nil {
			return err
		}
	}
	return nil
}

// insert adds those of the numbered rows that are missing.
func (l *lab) insert(ctx context.Context, t *table, numbers []int64) error {
	for chunk := range slices.Chunk(numbers, 2000) {
		values, args := t.values(chunk, 0)
		if _, err := l.db.ExecContext(ctx, "INSERT IGNORE INTO "+t.name+values, args...); err != nil {
			return err
		}
	}
	return nil
}

// values returns a VALUES clause for the numbered rows, and its arguments.
func (t *table) values(numbers []int64, stamp int64) (string, []any) {
	var args []any
	for _, n := range numbers {
		args = append(args, t.row(n, stamp)...)
	}
	return " VALUES " + list("("+list("?", len(args)/len(numbers))+")", len(numbers)), args
}

func list(item string, n int) string { return strings.Repeat(item+", ", n-1) + item }

func sequence(first, n int64) []int64 {
	numbers := make([]int64, n)
	for i := range numbers {
		numbers[i] = first + int64(i)
	}
	return numbers
}
