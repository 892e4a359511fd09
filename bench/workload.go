package main

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	stdsync "sync"
	"time"
)

// workload returns the statements of one job.
type workload func(*generator) []statement

// generator makes one case's jobs, with keys from all over its table.
type generator struct {
	lab      *lab
	table    *table
	workload workload

	mu     stdsync.Mutex
	random *rand.Rand
	stamp  int64
	// last is the highest row number in use.
	last int64
	// shuffled holds the row numbers in the order of deletion, of which deleted are gone.
	shuffled []int64
	deleted  int
}

func (l *lab) newGenerator(ctx context.Context, t *table, w workload) (*generator, error) {
	g := &generator{
		lab: l, table: t, workload: w,
		random: rand.New(rand.NewPCG(rand.Uint64(), rand.Uint64())), stamp: time.Now().UnixMicro(),
	}
	if t == uuids {
		return g, nil
	}
	return g, l.db.QueryRowContext(ctx, "SELECT MAX(id) FROM "+t.name).Scan(&g.last)
}

func (g *generator) next() *job {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.stamp++
	return &job{g.stamp, g.workload(g)}
}

// restore puts the deleted rows back for the next case.
func (g *generator) restore() error {
	return g.lab.insert(context.Background(), g.table, g.shuffled[:g.deleted])
}

// span returns the first of n consecutive rows that exist.
func (g *generator) span(t *table, n int64) int64 { return 1 + g.random.Int64N(g.lab.size(t)-n+1) }

func (g *generator) anyRow() int64 { return g.span(g.table, 1) }

// distinct returns n different rows that exist.
func (g *generator) distinct(n int) (numbers []int64) {
	for len(numbers) < n {
		if number := g.anyRow(); !slices.Contains(numbers, number) {
			numbers = append(numbers, number)
		}
	}
	return numbers
}

func byKey(key any) clause { return clause{"id = ?", []any{key}} }

func between(first, n int64) clause { return clause{"id BETWEEN ? AND ?", []any{first, first + n - 1}} }

func (g *generator) read(where clause, rows int64) statement {
	return statement{clause: clause{"SELECT * FROM " + g.table.name + " WHERE " + where.text, where.args}, action: reads, rows: rows}
}

func (g *generator) update(where clause, rows int64) statement {
	text := "UPDATE " + g.table.name + " SET status = ?, stamp = ? WHERE " + where.text
	args := append([]any{pick(g.random, statuses), g.stamp}, where.args...)
	return statement{clause: clause{text, args}, action: updates, table: g.table, where: where, rows: rows}
}

// insert is a statement whose rows get their keys from the server.
func (g *generator) insert(source clause, rows int64) statement {
	where := clause{"id > ?", []any{g.last}}
	g.last += rows // at least: the server may leave gaps
	text := "INSERT INTO " + g.table.name + " (" + orderFields + ") " + source.text
	return statement{clause: clause{text, source.args}, action: inserts, table: g.table, where: where, rows: rows}
}

// collide writes rows by key, of which some exist and some are fresh.
func (g *generator) collide(verb, suffix string, existing, fresh int64) statement {
	numbers := append(g.distinct(int(existing)), sequence(g.last+1, fresh)...)
	g.last += fresh
	where := clause{text: "id IN (" + list("?", len(numbers)) + ")"}
	for _, n := range numbers {
		where.args = append(where.args, n)
	}
	values, args := g.table.values(numbers, g.stamp)
	return statement{
		clause: clause{verb + " INTO " + g.table.name + values + suffix, args},
		action: updates, table: g.table, where: where, rows: existing + fresh, replaced: existing,
	}
}

func readOne(g *generator) []statement { return []statement{g.read(byKey(g.anyRow()), 1)} }

func readRange(n int64) workload {
	return func(g *generator) []statement { return []statement{g.read(between(g.span(g.table, n), n), n)} }
}

func updateOne(g *generator) []statement { return []statement{g.update(byKey(g.anyRow()), 1)} }

func updateHot(g *generator) []statement { return []statement{g.update(byKey(int64(1)), 1)} }

func updateUUID(g *generator) []statement { return []statement{g.update(byKey(uuidOf(g.anyRow())), 1)} }

func updateRange(n int64) workload {
	return func(g *generator) []statement { return []statement{g.update(between(g.span(g.table, n), n), n)} }
}

// updateFirst takes the head of a queue. A LIMIT could pick other rows the second time, so capture has more to do.
func updateFirst(g *generator) []statement {
	first := g.anyRow()
	s := g.update(clause{"id >= ? ORDER BY id LIMIT 1", []any{first}}, 1)
	s.where = byKey(first)
	return []statement{s}
}

// literally writes a workload's arguments into its text, which then never repeats.
func literally(w workload) workload {
	return func(g *generator) []statement {
		statements := w(g)
		for i := range statements {
			statements[i].clause = statements[i].inline()
		}
		return statements
	}
}

// inline suits only numbers and the generator's own statuses.
func (c clause) inline() clause {
	var text []byte
	args := c.args
	for _, char := range []byte(c.text) {
		if char != '?' {
			text = append(text, char)
			continue
		}
		format := "%d"
		if _, quoted := args[0].(string); quoted {
			format = "'%s'"
		}
		text, args = fmt.Appendf(text, format, args[0]), args[1:]
	}
	return clause{text: string(text)}
}

func insertOne(g *generator) []statement {
	row := orderRow(0, g.stamp)
	s := g.insert(clause{"VALUES (" + list("?", len(row)-1) + ")", row[1:]}, 1)
	s.row = row
	return []statement{s}
}

// rewriteOne sets every column, so that the application knows the row without reading it.
func rewriteOne(g *generator) []statement {
	row := orderRow(g.anyRow(), g.stamp)
	text := "UPDATE " + g.table.name + " SET " + strings.ReplaceAll(orderFields, ",", " = ?,") + " = ? WHERE id = ?"
	args := slices.Concat(row[1:], row[:1])
	return []statement{{clause: clause{text, args}, action: updates, table: g.table, where: byKey(row[0]), rows: 1, row: row}}
}

func deleteOne(g *generator) []statement {
	if g.shuffled == nil {
		g.shuffled = sequence(1, g.lab.size(g.table))
		g.random.Shuffle(len(g.shuffled), func(i, j int) { g.shuffled[i], g.shuffled[j] = g.shuffled[j], g.shuffled[i] })
	}
	// Once the table is empty, the count of affected rows fails the case.
	where := byKey(g.shuffled[g.deleted%len(g.shuffled)])
	g.deleted = min(g.deleted+1, len(g.shuffled))
	text := "DELETE FROM " + g.table.name + " WHERE " + where.text
	return []statement{{clause: clause{text, where.args}, action: deletes, table: g.table, where: where, rows: 1}}
}

func upsert(existing, fresh int64) workload {
	return func(g *generator) []statement {
		const onDuplicate = " ON DUPLICATE KEY UPDATE status = VALUES(status), stamp = VALUES(stamp)"
		return []statement{g.collide("INSERT", onDuplicate, existing, fresh)}
	}
}

func insertIgnore(g *generator) []statement {
	s := g.collide("INSERT IGNORE", "", 25, 25)
	s.rows, s.replaced = s.rows-s.replaced, 0
	return []statement{s}
}

func replace(g *generator) []statement { return []statement{g.collide("REPLACE", "", 25, 25)} }

func insertSelect(g *generator) []statement {
	const rows = 50
	where := between(g.span(unsynced, rows), rows)
	text := "SELECT customer_id, status, total, note, placed, ? FROM " + unsynced.name + " WHERE " + where.text
	return []statement{g.insert(clause{text, append([]any{g.stamp}, where.args...)}, rows)}
}

// tenStatements is two reads, seven updates and an insert.
func tenStatements(g *generator) (statements []statement) {
	for i, n := range g.distinct(7) {
		if i < 2 {
			statements = append(statements, g.read(byKey(n), 1))
		}
		statements = append(statements, g.update(byKey(n), 1))
	}
	return append(statements, insertOne(g)...)
}
