package mongo

import (
	"bytes"
	"fmt"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/x/bsonx/bsoncore"

	"github.com/lockstep-sql/lockstep/image"
	"github.com/lockstep-sql/lockstep/plugins/internal/docstore"
	"github.com/lockstep-sql/lockstep/sync"
)

// The marker is a document of these fields.
const (
	ownerField   = "table"
	versionField = "version"
	// exactField holds, by field, the text of values that BSON only comes close to.
	exactField = "exact"

	ownerPath   = docstore.Marker + "." + ownerField
	versionPath = docstore.Marker + "." + versionField
)

const maxDocumentBytes = 16 << 20

// layout turns a table's rows into documents and back.
type layout struct{ *docstore.Layout }

func newLayout(table *image.Table) layout {
	return layout{docstore.NewLayout(table, func(name string, i int) bool {
		return name[i] == 0 || i == 0 && (name[0] == '$' || name == "_id")
	})}
}

// encode returns a change for each write.
func encode(writes []sync.Write, version int64, layoutOf func(*image.Table) layout) ([]change, error) {
	var (
		changes = make([]change, len(writes))
		l       layout
		buffer  = make([]byte, 0, 512)
	)
	for i, w := range writes {
		if l.Layout == nil || l.Table != w.Table {
			l = layoutOf(w.Table)
		}
		changes[i] = change{owner: l.Owner, id: w.ID, version: version}
		if w.Delete {
			continue
		}
		if buffer = l.appendDocument(buffer[:0], w, version); len(buffer) > maxDocumentBytes {
			return nil, fmt.Errorf("table %s: a row takes %d bytes, and MongoDB's limit is %d; exclude its large columns",
				l.Owner, len(buffer), maxDocumentBytes)
		}
		changes[i].document = bytes.Clone(buffer)
	}
	return changes, nil
}

func (l layout) appendDocument(dst []byte, w sync.Write, version int64) []byte {
	start, dst := bsoncore.AppendDocumentStart(dst)
	dst = bsoncore.AppendStringElement(dst, "_id", w.ID)
	var texts []byte
	for i, value := range w.Row {
		var exact bool
		if dst, exact = appendValue(dst, l.Fields[i], &l.Table.Columns[i], value); !exact {
			texts = bsoncore.AppendStringElement(texts, l.Fields[i], image.Text(value))
		}
	}
	marker, dst := bsoncore.AppendDocumentElementStart(dst, docstore.Marker)
	dst = bsoncore.AppendStringElement(dst, ownerField, l.Owner)
	dst = bsoncore.AppendInt64Element(dst, versionField, version)
	if texts != nil {
		dst = bsoncore.BuildDocumentElement(dst, exactField, texts)
	}
	return endDocument(endDocument(dst, marker), start)
}

// endDocument closes a document or an array.
func endDocument(dst []byte, start int32) []byte {
	dst, _ = bsoncore.AppendDocumentEnd(dst, start) // fails only if it was not started
	return dst
}

func (l layout) decode(stored bson.Raw) (sync.Document, error) {
	elements, err := stored.Elements()
	if err != nil {
		return sync.Document{}, err
	}
	document := l.Document(idOf(stored))
	texts, _ := stored.Lookup(docstore.Marker, exactField).DocumentOK()
	for _, element := range elements {
		field, value := element.Key(), element.Value()
		if field == "_id" {
			continue
		}
		l.Set(&document, field, func(column image.Column) (any, bool) {
			if text, ok := texts.Lookup(field).StringValueOK(); ok {
				if exact, err := column.Parse(text); err == nil && encodesTo(&column, exact, value) {
					return exact, true
				}
			}
			return decodeValue(&column, value)
		})
	}
	return document, nil
}

// encodesTo keeps an exact text from hiding a field that has been changed.
func encodesTo(column *image.Column, value any, stored bson.RawValue) bool {
	element, _ := appendValue(nil, "", column, value)
	return bson.RawElement(element).Value().Equal(stored)
}

func idOf(stored bson.Raw) string {
	id, _ := stored.Lookup("_id").StringValueOK()
	return id
}
