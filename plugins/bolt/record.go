package bolt

import (
	"encoding/binary"
	"slices"
	"strings"

	"go.etcd.io/bbolt"

	"github.com/lockstep-sql/lockstep/image"
	"github.com/lockstep-sql/lockstep/sync"
)

// Record is a stored row. The caller owns Row, and must not modify Table.
type Record struct {
	ID string
	// Table is the row's table as it was when the row was written.
	Table *image.Table
	// Row has the types of package image. A damaged value is sync.Unreadable.
	Row image.Row
}

// Value returns a field by its name in the mirror, or nil if there is none.
func (r Record) Value(field string) any {
	if i := fieldIndex(r.Table, field); i >= 0 {
		return r.Row[i]
	}
	return nil
}

func fieldIndex(table *image.Table, field string) int {
	return slices.IndexFunc(table.Columns, func(c image.Column) bool { return strings.EqualFold(c.FieldName(), field) })
}

// An entry's value is a layout id, a big-endian version, and then each column:
// a uvarint that is 0 for NULL and otherwise one more than the length of what
// follows, which is the bytes themselves or else image.Text.
const (
	versionOffset = len(layoutID{})
	headerSize    = versionOffset + 8
)

func appendEntry(dst []byte, layout layoutID, version uint64, row image.Row) []byte {
	dst = binary.BigEndian.AppendUint64(append(dst, layout[:]...), version)
	var scratch [64]byte
	for _, value := range row {
		switch v := value.(type) {
		case nil:
			dst = append(dst, 0)
		case []byte:
			dst = appendSized(dst, v)
		case string:
			dst = appendSized(dst, v)
		default:
			dst = appendSized(dst, image.AppendText(scratch[:0], v))
		}
	}
	return dst
}

func appendSized[T string | []byte](dst []byte, text T) []byte {
	return append(binary.AppendUvarint(dst, uint64(len(text))+1), text...)
}

// entry is a value that this package wrote. It is valid until its transaction ends.
type entry struct {
	table   *image.Table
	version uint64
	columns []byte
}

// parseEntry reports false for a value that is absent or another program's.
func (s *Store) parseEntry(tx *bbolt.Tx, value []byte) (entry, bool) {
	if len(value) < headerSize {
		return entry{}, false
	}
	table := s.tableOf(tx, layoutID(value))
	return entry{table, binary.BigEndian.Uint64(value[versionOffset:]), value[headerSize:]}, table != nil
}

func (e entry) record(id string) Record {
	row := make(image.Row, len(e.table.Columns))
	rest := e.columns
	for i, column := range e.table.Columns {
		size, n := binary.Uvarint(rest)
		if n <= 0 || size > uint64(len(rest)-n)+1 {
			row[i], rest = sync.Unreadable{}, nil
			continue
		}
		if rest = rest[n:]; size > 0 {
			row[i], rest = decodeValue(column, rest[:size-1]), rest[size-1:]
		}
	}
	return Record{ID: id, Table: e.table, Row: row}
}

func decodeValue(column image.Column, stored []byte) any {
	if column.Kind == image.KindBytes || column.Kind == image.KindGeometry {
		return append([]byte{}, stored...)
	}
	value, err := column.Parse(string(stored))
	if err != nil {
		return sync.Unreadable{}
	}
	return value
}
