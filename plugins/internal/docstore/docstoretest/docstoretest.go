// Package docstoretest holds the tables, batches and checks that the tests of
// the document stores share.
package docstoretest

import (
	"context"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/lockstep-sql/lockstep/image"
	"github.com/lockstep-sql/lockstep/internal/rowdiff"
	"github.com/lockstep-sql/lockstep/internal/testserver"
	"github.com/lockstep-sql/lockstep/sync"
)

// Secret is a value that no error may quote.
const Secret = "hunter2"

// Table returns a table of a fresh name, with the key "id" and then the columns.
func Table(columns ...image.Column) *image.Table {
	id := image.Column{Name: "id", Kind: image.KindInt, SQLType: "bigint"}
	return &image.Table{Schema: "shop", Name: testserver.Name(), Columns: append([]image.Column{id}, columns...), Key: []int{0}}
}

// Notes returns a table whose rows come from Note.
func Notes() *image.Table { return Table(image.Column{Name: "note", SQLType: "text"}) }

// Note returns a row of Notes.
func Note(id int, text string) image.Row { return image.Row{int64(id), text} }

var intents atomic.Uint64

// Put returns a batch that puts the rows, at a version above every earlier one.
func Put(table *image.Table, rows ...image.Row) *sync.Batch {
	batch := &sync.Batch{Version: 1000 + 2*intents.Add(1)}
	for _, row := range rows {
		batch.Changes = append(batch.Changes, image.Change{Table: table, After: row})
	}
	return batch
}

// Delete is Put for deletes.
func Delete(table *image.Table, rows ...image.Row) *sync.Batch {
	batch := Put(table, rows...)
	for i, change := range batch.Changes {
		batch.Changes[i] = change.Inverse()
	}
	return batch
}

// Deliver does what the driver does at a commit.
func Deliver(ctx context.Context, plugin sync.Plugin, batch *sync.Batch) error {
	err := plugin.Sync(ctx, batch)
	if after, ok := plugin.(sync.AfterCommitter); ok && err == nil {
		return after.AfterCommit(ctx, batch)
	}
	return err
}

// Commit is Deliver for a batch that must succeed.
func Commit(t testing.TB, plugin sync.Plugin, batch *sync.Batch) {
	t.Helper()
	Must(t, Deliver(t.Context(), plugin, batch))
}

// Must ends the test on an error.
func Must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Fails checks that err has each of the phrases, and does not have Secret.
func Fails(t testing.TB, err error, phrases ...string) {
	t.Helper()
	if err == nil {
		t.Fatalf("no error; want one with %q", phrases)
	}
	for _, phrase := range phrases {
		if !strings.Contains(err.Error(), phrase) {
			t.Errorf("the error lacks %q: %v", phrase, err)
		}
	}
	if strings.Contains(err.Error(), Secret) {
		t.Errorf("the error quotes a secret: %v", err)
	}
}

// Holds checks that the table's documents are exactly these rows.
func Holds(t testing.TB, scanner sync.Scanner, table *image.Table, rows ...image.Row) {
	t.Helper()
	held := map[string]sync.Document{}
	Must(t, scanner.Scan(t.Context(), table, func(page []sync.Document) error {
		for _, document := range page {
			held[document.ID] = document
		}
		return nil
	}))
	for _, row := range rows {
		id := table.ID(row)
		if fields := rowdiff.Fields(table, row, held[id]); fields != nil {
			t.Fatalf("document %s differs in %q\n got %.200q\nwant %.200q", id, fields, texts(held[id].Row), texts(row))
		}
		delete(held, id)
	}
	for id := range held {
		t.Fatalf("%d documents should not be there, such as %s", len(held), id)
	}
}

func texts(row image.Row) (values []string) {
	for _, value := range row {
		values = append(values, image.Text(value))
	}
	return values
}

// OddNames returns a table and a row with column names that stores reserve or
// read as syntax.
func OddNames() (*image.Table, image.Row) {
	table, row := Table(), image.Row{int64(1)}
	for _, name := range []string{
		"_id", "%5Fid", "_source", "_routing", "_index", "_type", "_version", "_seq_no", "_doc", "_id.x", "_lockstep", "_lockstep.table",
		"a", "a.b", "a.b.c", "x.y", "x.z", ".lead", "trail.", "two..dots", "blank. .step", ".",
		"$set", "$ref", "cost$", "Upper", "with space", " lead", `quote"\`, "50%", "*", "größe", "properties", "type",
	} {
		table.Columns = append(table.Columns, image.Column{Name: name, SQLType: "varchar(30)"})
		row = append(row, "in "+name)
	}
	return table, row
}
