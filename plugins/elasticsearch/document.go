package elasticsearch

import (
	"bytes"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/lockstep-sql/lockstep/image"
	"github.com/lockstep-sql/lockstep/plugins/internal/docstore"
	"github.com/lockstep-sql/lockstep/sync"
)

// zeroTimestamp is no date, so it stays in the source and out of the index.
const zeroTimestamp = `"0000-00-00T00:00:00Z"`

// layout turns a table's rows into documents and back.
type layout struct {
	*docstore.Layout
	keys   []string // each column's `"field":`
	ending string   // the marker and the closing brace
}

func newLayout(table *image.Table) *layout {
	l := &layout{Layout: docstore.NewLayout(table, forbiddenIn(table))}
	for _, field := range l.Fields {
		l.keys = append(l.keys, quote(field)+":")
	}
	l.ending = quote(docstore.Marker) + ":" + quote(l.Owner) + "}"
	return l
}

func quote(text string) string { return string(image.AppendJSON(nil, text)) }

// encode returns an action for each write, and the layouts of those that put a row.
func encode(writes []sync.Write, version uint64, layoutOf func(*image.Table) *layout) ([]action, []*layout, error) {
	var (
		actions = make([]action, len(writes))
		layouts []*layout
		l       *layout
		buffer  = make([]byte, 0, 512)
	)
	for i, w := range writes {
		if l == nil || l.Table != w.Table {
			l = layoutOf(w.Table)
		}
		actions[i] = action{owner: l.Owner, id: w.ID, version: version}
		if w.Delete {
			continue
		}
		if !slices.Contains(layouts, l) {
			layouts = append(layouts, l)
		}
		var err error
		if buffer, err = l.appendSource(buffer[:0], w.Row); err != nil {
			return nil, nil, err
		}
		actions[i].source = bytes.Clone(buffer)
	}
	return actions, layouts, nil
}

func (l *layout) appendSource(dst []byte, row image.Row) ([]byte, error) {
	dst = append(dst, '{')
	for i, value := range row {
		if value == nil && l.Table.Columns[i].Kind == image.KindJSON {
			continue // null would be JSON's own
		}
		dst = append(dst, l.keys[i]...)
		switch v := value.(type) {
		case image.JSON:
			compact := bytes.NewBuffer(dst)
			if json.Compact(compact, []byte(v)) != nil {
				return nil, fmt.Errorf("table %s: column %s does not hold valid JSON", l.Owner, l.Table.Columns[i].Name)
			}
			dst = compact.Bytes()
		case image.DateTime:
			start := len(dst)
			dst = image.AppendJSON(dst, value)
			if space := bytes.IndexByte(dst[start:], ' '); space >= 0 {
				dst[start+space] = 'T'
			}
		case time.Time:
			if v.IsZero() {
				dst = append(dst, zeroTimestamp...)
			} else {
				dst = append(image.AppendText(append(dst, '"'), value), '"')
			}
		default:
			dst = image.AppendJSON(dst, value)
		}
		dst = append(dst, ',')
	}
	return append(dst, l.ending...), nil
}

// source is a stored document, by field.
type source map[string]json.RawMessage

// owner returns the table that the document mirrors, or "" if lockstep did not write it.
func (s source) owner() string {
	var owner string
	_ = json.Unmarshal(s[docstore.Marker], &owner)
	return owner
}

func (l *layout) decode(id string, stored source) sync.Document {
	document := l.Document(id)
	for field, raw := range stored {
		l.Set(&document, field, func(column image.Column) (any, bool) { return decodeValue(column, raw) })
	}
	return document
}

func decodeValue(column image.Column, raw []byte) (any, bool) {
	switch {
	case column.Kind == image.KindJSON:
		return image.JSON(raw), true
	case column.Kind == image.KindTimestamp && string(raw) == zeroTimestamp:
		return time.Time{}, true
	}
	value, err := column.ParseJSON(raw)
	if v, ok := value.(image.DateTime); ok {
		value = image.DateTime(strings.Replace(string(v), "T", " ", 1))
	}
	return value, err == nil
}
