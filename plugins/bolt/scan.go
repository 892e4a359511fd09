package bolt

import (
	"context"
	"slices"

	"github.com/lockstep-sql/lockstep/image"
	"github.com/lockstep-sql/lockstep/sync"
)

// Fetch returns the document under each key, for verify.
func (s *Store) Fetch(_ context.Context, table *image.Table, keys []image.Key) ([]sync.Document, error) {
	ids := make([]string, len(keys))
	for i, key := range keys {
		ids[i] = table.ID(table.KeyRow(key))
	}
	records, err := s.readIDs(table.TargetName(), ids...)
	if err != nil {
		return nil, err
	}
	view := projection{to: table}
	documents := make([]sync.Document, len(keys))
	for i, record := range records {
		if documents[i].ID = ids[i]; record.Table != nil {
			documents[i] = view.document(record)
		}
	}
	return documents, nil
}

// Scan visits the documents that were written for the table, for verify.
func (s *Store) Scan(ctx context.Context, table *image.Table, visit func([]sync.Document) error) error {
	view := projection{to: table}
	for rows := s.walkRows(table.TargetName(), nil); !rows.done; {
		if err := ctx.Err(); err != nil {
			return err
		}
		page, err := rows.next(pageSize)
		if err != nil {
			return err
		}
		documents := make([]sync.Document, 0, len(page))
		for _, record := range page {
			if record.Table.Schema == table.Schema && record.Table.Name == table.Name {
				documents = append(documents, view.document(record))
			}
		}
		if len(documents) > 0 {
			if err := visit(documents); err != nil {
				return err
			}
		}
	}
	return nil
}

// projection shows records as rows of a table's present definition.
type projection struct {
	to, from *image.Table
	// position holds, for each column of from, its place in to or -1.
	position []int
}

func (p *projection) document(record Record) sync.Document {
	if p.from != record.Table {
		p.from, p.position = record.Table, p.position[:0]
		for _, stored := range p.from.Columns {
			p.position = append(p.position, slices.IndexFunc(p.to.Columns, func(c image.Column) bool { return c.FieldName() == stored.FieldName() }))
		}
	}
	document := sync.Document{ID: record.ID, Row: make(image.Row, len(p.to.Columns))}
	for i, value := range record.Row {
		at := p.position[i]
		switch {
		case at < 0:
			document.Extra = append(document.Extra, p.from.Columns[i].FieldName())
		case value != nil && p.from.Columns[i].Kind != p.to.Columns[at].Kind:
			document.Row[at] = sync.Unreadable{}
		default:
			document.Row[at] = value
		}
	}
	return document
}
