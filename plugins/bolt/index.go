package bolt

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"go.etcd.io/bbolt"

	"github.com/lockstep-sql/lockstep/image"
)

const (
	// maxIndexFields and maxIndexedText keep an index key within bbolt's 32 KiB.
	// A longer value is cut, and Lookup compares the row's own.
	maxIndexFields = 16
	maxIndexedText = 256

	buildPageSize = 10_000
	// built is the sequence number of an index bucket that has every row.
	built = 1
)

// An index is a bucket. Each key is a row's indexed values and then its id, and
// the value is that id.
type index struct {
	target, name string
	fields       []string
	// bucket spells out the definition, so a changed index is a new one.
	bucket []byte
}

func defineIndexes(config map[string]map[string][]string) (map[string][]index, error) {
	indexes := map[string][]index{}
	for target, named := range config {
		for _, name := range slices.Sorted(maps.Keys(named)) {
			fields := slices.Clone(named[name])
			if len(fields) == 0 || len(fields) > maxIndexFields {
				return nil, fmt.Errorf("bolt.indexes.%s.%s lists %d fields; give 1 to %d", target, name, len(fields), maxIndexFields)
			}
			bucket, _ := json.Marshal(append([]string{target, name}, fields...)) // strings always marshal
			indexes[target] = append(indexes[target], index{target, name, fields, bucket})
		}
	}
	return indexes, nil
}

func (x index) check(table *image.Table) error {
	for _, field := range x.fields {
		if fieldIndex(table, field) < 0 {
			valid := make([]string, len(table.Columns))
			for i, column := range table.Columns {
				valid[i] = column.FieldName()
			}
			return fmt.Errorf("bolt.indexes.%s.%s: table %s has no field %q (its fields: %s)", x.target, x.name, table, field, strings.Join(valid, ", "))
		}
	}
	return nil
}

func (x index) values(record Record) []any {
	values := make([]any, len(x.fields))
	for i, field := range x.fields {
		values[i] = record.Value(field)
	}
	return values
}

// key returns nil for the zero Record.
func (x index) key(record Record) []byte {
	if record.Table == nil {
		return nil
	}
	return append(indexPrefix(x.values(record)), record.ID...)
}

// indexPrefix returns what the keys of rows with these leading values start
// with. Two values can share an encoding, which costs Lookup a comparison.
func indexPrefix(values []any) []byte {
	prefix := make([]byte, 0, 64)
	for _, value := range values {
		start := len(prefix)
		prefix = image.AppendText(prefix, value)
		prefix = prefix[:min(len(prefix), start+maxIndexedText)]
		if _, partial := value.(Prefix); !partial {
			prefix = append(prefix, 0)
		}
	}
	return prefix
}

// indexEdits gathers the changes to a target's indexes, to make them in key order.
type indexEdits []indexEdit

type indexEdit struct {
	index
	removed [][]byte
	added   []indexEntry
}

type indexEntry struct{ key, id []byte }

func newIndexEdits(indexes []index) indexEdits {
	edits := make(indexEdits, len(indexes))
	for i := range edits {
		edits[i].index = indexes[i]
	}
	return edits
}

// replace takes the zero Record for a row that is absent.
func (edits indexEdits) replace(before, after Record) {
	for i := range edits {
		edit := &edits[i]
		old, next := edit.key(before), edit.key(after)
		if old != nil && !bytes.Equal(old, next) {
			edit.removed = append(edit.removed, old)
		}
		if next != nil && !bytes.Equal(old, next) {
			edit.added = append(edit.added, indexEntry{next, next[len(next)-len(after.ID):]})
		}
	}
}

func (edits indexEdits) apply(tx *bbolt.Tx) error {
	for _, edit := range edits {
		bucket := own(tx, indexesBucket).Bucket(edit.bucket)
		for _, key := range edit.removed {
			if err := bucket.Delete(key); err != nil {
				return err
			}
		}
		slices.SortFunc(edit.added, func(a, b indexEntry) int { return bytes.Compare(a.key, b.key) })
		for _, entry := range edit.added {
			if err := bucket.Put(entry.key, entry.id); err != nil {
				return err
			}
		}
	}
	return nil
}

// prepareIndexes keeps the complete indexes that are still wanted. It drops any
// other, which would go stale, and builds those that are missing.
func (s *Store) prepareIndexes() error {
	missing := map[string]index{}
	for _, indexes := range s.indexes {
		for _, x := range indexes {
			missing[string(x.bucket)] = x
		}
	}
	err := s.update(func(tx *bbolt.Tx) error {
		root := own(tx, indexesBucket)
		for _, name := range bucketNames(root) {
			if _, wanted := missing[name]; wanted && root.Bucket([]byte(name)).Sequence() == built {
				delete(missing, name)
			} else if err := root.DeleteBucket([]byte(name)); err != nil {
				return err
			}
		}
		return nil
	})
	if err != nil {
		return err
	}
	for _, x := range missing {
		if err := s.build(x); err != nil {
			return fmt.Errorf("building index %s of %s: %w", x.name, x.target, err)
		}
	}
	return nil
}

// build commits a page at a time, so that memory does not grow with the target.
func (s *Store) build(x index) error {
	rows := s.walkRows(x.target, nil)
	for !rows.done {
		page, err := rows.next(buildPageSize)
		if err != nil {
			return err
		}
		edits := newIndexEdits([]index{x})
		for _, record := range page {
			edits.replace(Record{}, record)
		}
		err = s.update(func(tx *bbolt.Tx) error {
			bucket, err := own(tx, indexesBucket).CreateBucketIfNotExists(x.bucket)
			if err == nil && rows.done {
				err = bucket.SetSequence(built)
			}
			if err != nil {
				return err
			}
			return edits.apply(tx)
		})
		if err != nil {
			return err
		}
	}
	return nil
}
