package bolt

import (
	"bytes"
	"fmt"

	"go.etcd.io/bbolt"
)

const (
	pageSize  = 500
	pageBytes = 4 << 20
)

// A walk reads the records behind the keys that share a prefix. Each page has a
// read transaction to itself, and none is open while the caller's code runs: a
// commit that grows the file waits for every reader.
type walk struct {
	store  *Store
	target string
	index  *index // nil to walk the target's own keys
	prefix []byte
	from   []byte
	done   bool
}

func (s *Store) walkRows(target string, prefix []byte) *walk {
	return &walk{store: s, target: target, prefix: prefix, from: prefix}
}

func (s *Store) walkIndex(x *index, prefix []byte) *walk {
	return &walk{store: s, target: x.target, index: x, prefix: prefix, from: prefix}
}

func (w *walk) next(limit int) (page []Record, err error) {
	err = w.store.view(func(tx *bbolt.Tx) error {
		w.done = true
		rows := tx.Bucket([]byte(w.target))
		if rows == nil {
			return nil
		}
		keys := rows
		if w.index != nil {
			keys = own(tx, indexesBucket).Bucket(w.index.bucket)
		}
		cursor, size := keys.Cursor(), 0
		for key, value := cursor.Seek(w.from); key != nil && bytes.HasPrefix(key, w.prefix); key, value = cursor.Next() {
			if len(page) == limit || size > pageBytes {
				w.from, w.done = bytes.Clone(key), false
				break
			}
			id := key
			if w.index != nil {
				id, value = value, rows.Get(value)
			}
			if entry, ours := w.store.parseEntry(tx, value); ours {
				page, size = append(page, entry.record(string(id))), size+len(value)
			}
		}
		return nil
	})
	if err != nil {
		return nil, fmt.Errorf("bolt: %w", err)
	}
	return page, nil
}

// each yields the records that pass the filter.
func (w *walk) each(filter func(Record) bool, yield func(Record, error) bool) {
	for !w.done {
		page, err := w.next(pageSize)
		if err != nil {
			yield(Record{}, err)
			return
		}
		for _, record := range page {
			if filter(record) && !yield(record, nil) {
				return
			}
		}
	}
}

// readIDs returns the record under each id, or the zero Record.
func (s *Store) readIDs(target string, ids ...string) ([]Record, error) {
	records := make([]Record, len(ids))
	err := s.view(func(tx *bbolt.Tx) error {
		if rows := tx.Bucket([]byte(target)); rows != nil {
			for i, id := range ids {
				if entry, ours := s.parseEntry(tx, rows.Get([]byte(id))); ours {
					records[i] = entry.record(id)
				}
			}
		}
		return nil
	})
	if err != nil {
		return nil, fmt.Errorf("bolt: %w", err)
	}
	return records, nil
}
