package synctest

import (
	"crypto/rand"
	"strings"

	"github.com/lockstep-sql/lockstep/image"
)

const schema = "synctest"

var (
	idColumn   = image.Column{Name: "id", Kind: image.KindInt, SQLType: "bigint"}
	noteColumn = image.Column{Name: "note", Kind: image.KindString, SQLType: "varchar(100)", Nullable: true}
)

// newTable returns a table with a fresh name whose first keyParts columns are its key.
func newTable(keyParts int, columns ...image.Column) *image.Table {
	table := &image.Table{Schema: schema, Name: "t_" + strings.ToLower(rand.Text()[:12]), Columns: columns}
	for i := range keyParts {
		table.Key = append(table.Key, i)
	}
	return table
}

// notes returns the table that most tests use, whose rows come from note.
func notes() *image.Table { return newTable(1, idColumn, noteColumn) }

func note(id int, text any) image.Row { return image.Row{int64(id), text} }

func insert(table *image.Table, row image.Row) image.Change {
	return image.Change{Table: table, After: row}
}

func update(table *image.Table, before, after image.Row) image.Change {
	return image.Change{Table: table, Before: before, After: after}
}

func remove(table *image.Table, row image.Row) image.Change {
	return image.Change{Table: table, Before: row}
}

func each(change func(*image.Table, image.Row) image.Change, table *image.Table, rows ...image.Row) []image.Change {
	changes := make([]image.Change, len(rows))
	for i, row := range rows {
		changes[i] = change(table, row)
	}
	return changes
}
