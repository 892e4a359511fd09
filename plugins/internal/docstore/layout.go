package docstore

import (
	"fmt"
	"slices"
	"strings"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/lockstep-sql/lockstep/image"
	"github.com/lockstep-sql/lockstep/sync"
)

// Layout says under which field each column of a table is stored.
type Layout struct {
	Table *image.Table
	// Owner is what the Marker of the table's documents holds.
	Owner string
	// Fields has one name for each column.
	Fields []string

	columns map[string]int
}

// NewLayout names the fields. Forbidden reports whether the store cannot take
// the byte at index i of a name.
func NewLayout(table *image.Table, forbidden func(name string, i int) bool) *Layout {
	l := &Layout{Table: table, Owner: table.String(), columns: make(map[string]int, len(table.Columns))}
	for i, column := range table.Columns {
		field := Escape(column.FieldName(), func(name string, i int) bool {
			isMarker := name == Marker || strings.HasPrefix(name, Marker+".")
			return i == 0 && isMarker || forbidden(name, i)
		})
		l.Fields = append(l.Fields, field)
		l.columns[field] = i
	}
	return l
}

// Escape writes the forbidden bytes of a name as %XX. A percent sign is escaped
// only where it would look like that, so that different names stay different.
func Escape(name string, forbidden func(name string, i int) bool) string {
	var escaped []byte
	for i := range len(name) {
		mimics := name[i] == '%' && i+2 < len(name) && strings.Trim(name[i+1:i+3], "0123456789ABCDEF") == ""
		if mimics || forbidden(name, i) {
			escaped = fmt.Appendf(escaped, "%%%02X", name[i])
		} else {
			escaped = append(escaped, name[i])
		}
	}
	return string(escaped)
}

// Document returns a document with no field set yet.
func (l *Layout) Document(id string) sync.Document {
	return sync.Document{ID: id, Row: make(image.Row, len(l.Fields))}
}

// Set gives a stored field its place in document: the value that decode returns
// for its column, or its name among the extra fields.
func (l *Layout) Set(document *sync.Document, field string, decode func(image.Column) (value any, ok bool)) {
	i, known := l.columns[field]
	switch {
	case known:
		value, ok := decode(l.Table.Columns[i])
		if !ok {
			value = sync.Unreadable{}
		}
		document.Row[i] = value
	case field != Marker:
		at, _ := slices.BinarySearch(document.Extra, field)
		document.Extra = slices.Insert(document.Extra, at, field)
	}
}

// IDs returns the document id of each key.
func IDs(table *image.Table, keys []image.Key) []string {
	ids := make([]string, len(keys))
	for i, key := range keys {
		ids[i] = table.ID(table.KeyRow(key))
	}
	return ids
}

// cachedTables bounds a cache, to which every ALTER TABLE adds an entry.
const cachedTables = 4096

// Cached returns derive with a memory of its recent results.
func Cached[T any](derive func(*image.Table) T) func(*image.Table) T {
	cache, _ := lru.New[*image.Table, T](cachedTables) // fails only for a size below one
	return func(table *image.Table) T {
		value, ok := cache.Get(table)
		if !ok {
			value = derive(table)
			cache.Add(table, value)
		}
		return value
	}
}
