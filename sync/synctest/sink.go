package synctest

import (
	"context"
	"fmt"
	"log/slog"
	"maps"
	"reflect"
	"slices"
	"sync/atomic"
	"time"

	"github.com/lockstep-sql/lockstep/image"
	"github.com/lockstep-sql/lockstep/internal/rowdiff"
	"github.com/lockstep-sql/lockstep/sync"
)

// callTimeout only keeps a plugin that hangs from hanging the run.
const callTimeout = 2 * time.Minute

// firstVersion is beyond a float64's integers, so that a sink which rounds
// versions cannot tell neighbours apart.
const firstVersion = 1 << 62

// sink is the plugin under test.
type sink struct {
	suite
	plugin  sync.Plugin
	intents atomic.Uint64
}

func (s suite) open(tables ...*image.Table) *sink {
	s.Helper()
	plugin := s.harness.Open(s.T, tables)
	if _, scans := plugin.(sync.Scanner); !scans && s.harness.Read == nil {
		s.Fatalf("synctest: %T is not a sync.Scanner, so Harness.Read must be set", plugin)
	}
	if starter, ok := plugin.(sync.Starter); ok {
		source := sync.Source{
			Schema: schema,
			Tables: func(context.Context) ([]*image.Table, error) { return tables, nil },
			Logger: slog.New(slog.NewTextHandler(s.Output(), nil)),
		}
		s.must("Start", starter.Start(s.Context(), source))
	}
	return &sink{suite: s, plugin: plugin}
}

func (s suite) must(call string, err error) {
	s.Helper()
	if err != nil {
		s.Fatalf("%s: %v", call, err)
	}
}

// batch takes the next version, as a transaction does under its row locks.
func (s *sink) batch(cause sync.Cause, changes ...image.Change) *sync.Batch {
	batch := &sync.Batch{Cause: cause, Changes: changes, Version: firstVersion + 2*s.intents.Add(1)}
	if cause == sync.Commit {
		batch.Statements = []sync.Statement{{Context: s.Context(), Changes: changes}}
	}
	return batch
}

// deliver may be called from any goroutine.
func (s *sink) deliver(batch *sync.Batch) error {
	ctx, cancel := context.WithTimeout(s.Context(), callTimeout)
	defer cancel()
	sent := cloneChanges(batch.Changes)
	if err := s.plugin.Sync(ctx, batch); err != nil {
		return fmt.Errorf("in Sync: %w", err)
	}
	if after, ok := s.plugin.(sync.AfterCommitter); ok {
		if err := after.AfterCommit(ctx, batch); err != nil {
			return fmt.Errorf("in AfterCommit: %w", err)
		}
	}
	if !reflect.DeepEqual(sent, batch.Changes) {
		return fmt.Errorf("%T modified its batch, which other plugins share", s.plugin)
	}
	return nil
}

func cloneChanges(changes []image.Change) []image.Change {
	clone := slices.Clone(changes)
	for i, c := range clone {
		clone[i].Before, clone[i].After = slices.Clone(c.Before), slices.Clone(c.After)
	}
	return clone
}

func (s *sink) send(batch *sync.Batch) *sync.Batch {
	s.Helper()
	s.must(batch.Cause.String(), s.deliver(batch))
	return batch
}

func (s *sink) commit(changes ...image.Change) *sync.Batch {
	s.Helper()
	return s.send(s.batch(sync.Commit, changes...))
}

func (s *sink) fetch(table *image.Table, rows []image.Row) []sync.Document {
	s.Helper()
	keys := make([]image.Key, len(rows))
	for i, row := range rows {
		keys[i] = table.KeyOf(row)
	}
	if scanner, ok := s.plugin.(sync.Scanner); ok {
		documents, err := scanner.Fetch(s.Context(), table, keys)
		s.must("Fetch", err)
		if len(documents) != len(keys) {
			s.Fatalf("Fetch returned %d documents for %d keys", len(documents), len(keys))
		}
		return documents
	}
	documents := make([]sync.Document, len(keys))
	for i, key := range keys {
		row, err := s.harness.Read(s.Context(), s.plugin, table, key)
		s.must("Harness.Read", err)
		documents[i] = sync.Document{ID: table.ID(rows[i]), Row: row}
	}
	return documents
}

// holds checks that the sink has each of these rows.
func (s *sink) holds(table *image.Table, rows ...image.Row) {
	s.Helper()
	for i, document := range s.fetch(table, rows) {
		s.same(table, rows[i], document)
	}
}

// lacks checks that the sink has nothing under the keys of these rows.
func (s *sink) lacks(table *image.Table, rows ...image.Row) {
	s.Helper()
	for i, document := range s.fetch(table, rows) {
		if document.Row != nil {
			s.Fatalf("%s: document %q should be absent, and is %s", table, table.ID(rows[i]), show(document.Row))
		}
	}
}

func (s *sink) same(table *image.Table, row image.Row, document sync.Document) {
	s.Helper()
	id := table.ID(row)
	if document.Row == nil {
		s.Fatalf("%s: document %q is missing", table, id)
	}
	if document.ID != id {
		s.Fatalf("%s: document %q came back with the id %q", table, id, document.ID)
	}
	if fields := rowdiff.Fields(table, row, document); fields != nil {
		s.Fatalf("%s: document %q differs in %q\n got %s\nwant %s", table, id, fields, show(document.Row), show(row))
	}
}

// holdsOnly is holds, and for a Scanner also checks that nothing else is there.
func (s *sink) holdsOnly(table *image.Table, rows ...image.Row) {
	s.Helper()
	s.holds(table, rows...)
	scanner, ok := s.plugin.(sync.Scanner)
	if !ok {
		return
	}
	scanned := map[string]sync.Document{}
	s.must("Scan", scanner.Scan(s.Context(), table, func(page []sync.Document) error {
		for _, document := range page {
			if _, seen := scanned[document.ID]; seen {
				return fmt.Errorf("document %q came twice", document.ID)
			}
			scanned[document.ID] = document
		}
		return nil
	}))
	for _, row := range rows {
		s.same(table, row, scanned[table.ID(row)])
		delete(scanned, table.ID(row))
	}
	if len(scanned) > 0 {
		s.Fatalf("%s: Scan also found %.300q", table, fmt.Sprint(slices.Sorted(maps.Keys(scanned))))
	}
}

func show(row image.Row) string {
	values := make([]string, len(row))
	for i, value := range row {
		values[i] = fmt.Sprintf("%T(%.120q)", value, image.Text(value))
	}
	return fmt.Sprint(values)
}
