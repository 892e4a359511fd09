package bolt

import (
	"errors"
	"fmt"
	"iter"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/lockstep-sql/lockstep/image"
)

// ErrNotFound reports that Get found no row.
var ErrNotFound = errors.New("bolt: no row has this key")

// Prefix, as the last value given to Range or Lookup, matches every value whose
// image.Text starts with it.
type Prefix string

// keptIDBytes is how much of its start even an over-long id is sure to keep.
const keptIDBytes = 120

// Get returns the row with a key, or ErrNotFound. Where tables share the target
// and their ids are prefixed, the table's IDPrefix is the key's first value.
//
// Here and in Range and Lookup, values are compared by their image.Text: any
// integer type finds an integer, and a DECIMAL(10,2) is found by "1.50". Letter
// case matters, whatever the column's collation.
func (s *Store) Get(target string, key ...any) (Record, error) {
	if err := checkValues(key, false); err != nil {
		return Record{}, err
	}
	records, err := s.readIDs(target, idOf(key))
	if err != nil {
		return Record{}, err
	}
	if records[0].Table == nil {
		return Record{}, ErrNotFound
	}
	if parts := idParts(records[0]); len(parts) != len(key) || !leads(key, parts) {
		return Record{}, ErrNotFound
	}
	return records[0], nil
}

// Range yields the rows whose key starts with the given values, or all of the
// target's rows, in the byte order of their ids. An error ends the sequence.
//
// Range and Lookup read a page at a time and hold no lock in between, so the
// loop may write, and it may see commits made after it began.
func (s *Store) Range(target string, leading ...any) iter.Seq2[Record, error] {
	return func(yield func(Record, error) bool) {
		if err := checkValues(leading, true); err != nil {
			yield(Record{}, err)
			return
		}
		prefix, minParts := "", len(leading)
		if last, partial := lastPrefix(leading); partial {
			// How a colon is escaped depends on the number of parts, so stop short of one.
			text, _, _ := strings.Cut(strings.ToValidUTF8(string(last), ":"), ":")
			if text != "" || len(leading) > 1 {
				prefix = idOf(append(slices.Clone(leading[:len(leading)-1]), text))
			}
		} else if len(leading) > 0 {
			// The values are either a whole key or the start of longer ones.
			if record, err := s.Get(target, leading...); !errors.Is(err, ErrNotFound) && (!yield(record, err) || err != nil) {
				return
			}
			prefix, minParts = idOf(append(slices.Clone(leading), "")), len(leading)+1
		}
		s.walkRows(target, []byte(prefix[:min(len(prefix), keptIDBytes)])).each(func(record Record) bool {
			if len(leading) == 0 {
				return true
			}
			parts := idParts(record)
			return len(parts) >= minParts && leads(leading, parts)
		}, yield)
	}
}

// Lookup yields the rows whose indexed fields start with the given values, in
// the byte order of those fields' text. Nil finds NULL.
func (s *Store) Lookup(target, indexName string, leading ...any) iter.Seq2[Record, error] {
	return func(yield func(Record, error) bool) {
		x, err := s.indexNamed(target, indexName)
		if err == nil && len(leading) > len(x.fields) {
			err = fmt.Errorf("bolt: index %s of %s covers %q, and was given %d values", x.name, target, x.fields, len(leading))
		}
		if err = errors.Join(err, checkValues(leading, true)); err != nil {
			yield(Record{}, err)
			return
		}
		s.walkIndex(x, indexPrefix(leading)).each(func(record Record) bool { return leads(leading, x.values(record)) }, yield)
	}
}

func (s *Store) indexNamed(target, name string) (*index, error) {
	if i := slices.IndexFunc(s.indexes[target], func(x index) bool { return x.name == name }); i >= 0 {
		return &s.indexes[target][i], nil
	}
	var known []string
	for _, indexes := range s.indexes {
		for _, x := range indexes {
			known = append(known, x.target+"."+x.name)
		}
	}
	slices.Sort(known)
	return nil, fmt.Errorf("bolt: there is no index %s.%s (bolt.indexes has %v)", target, name, known)
}

// checkValues refuses what could only ever find nothing, such as a pointer.
func checkValues(values []any, prefixAllowed bool) error {
	for i, value := range values {
		switch value.(type) {
		case nil, []byte, time.Time:
		case Prefix:
			if !prefixAllowed || i != len(values)-1 {
				return errors.New("bolt: only the last value given to Range or Lookup can be a Prefix")
			}
		default:
			if v := reflect.ValueOf(value); !v.CanInt() && !v.CanUint() && !v.CanFloat() && v.Kind() != reflect.String {
				return fmt.Errorf("bolt: cannot search for a %T; pass a number, a string, a []byte or a time.Time", value)
			}
		}
	}
	return nil
}

func lastPrefix(values []any) (prefix Prefix, ok bool) {
	if len(values) > 0 {
		prefix, ok = values[len(values)-1].(Prefix)
	}
	return prefix, ok
}

// idOf returns the id that is made of these parts.
func idOf(parts []any) string {
	table := image.Table{Key: make([]int, len(parts))}
	for i := range parts {
		table.Key[i] = i
	}
	return table.ID(parts)
}

func idParts(record Record) []any {
	key := record.Table.KeyOf(record.Row)
	if record.Table.IDPrefix == "" {
		return key
	}
	return append([]any{record.Table.IDPrefix}, key...)
}

// leads reports whether values, which is no shorter, starts with leading.
func leads(leading, values []any) bool {
	for i, want := range leading {
		if prefix, partial := want.(Prefix); partial {
			return values[i] != nil && strings.HasPrefix(image.Text(values[i]), string(prefix))
		}
		if (want == nil) != (values[i] == nil) || image.Text(want) != image.Text(values[i]) {
			return false
		}
	}
	return true
}
