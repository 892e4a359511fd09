package box

import (
	"fmt"
	"math"
	"time"

	"github.com/lockstep-sql/lockstep/image"
	"github.com/lockstep-sql/lockstep/sync"
)

// timeLayout has a fixed width, so that an index sorts instants in order.
const timeLayout = "2006-01-02T15:04:05.000000000Z"

func timeValue(t time.Time) value { return stringValue(t.UTC().Format(timeLayout)) }

// columnType returns the Tarantool type that holds every value of a kind. All
// integers share one, so that a change of sign or width needs no new index.
// Tarantool's own decimal is too short, and its datetime has no zero dates.
func columnType(kind image.Kind) string {
	switch kind {
	case image.KindInt, image.KindUint, image.KindBit, image.KindYear:
		return typeInteger
	case image.KindFloat, image.KindDouble:
		return typeNumber
	case image.KindBytes, image.KindGeometry:
		return typeBinary
	default:
		return typeString
	}
}

// storeColumn turns a value of package image into its stored form.
func storeColumn(column any) value {
	switch v := column.(type) {
	case nil:
		return value{}
	case int64:
		return intValue(v)
	case uint64:
		return uintValue(v)
	case float32:
		return floatValue(float64(v))
	case float64:
		return floatValue(v)
	case []byte:
		return bytesValue(v)
	case time.Time:
		return timeValue(v)
	}
	return stringValue(image.Text(column))
}

// loadColumn is the reverse of storeColumn.
func loadColumn(column image.Column, stored value) any {
	if stored.kind == kindNull {
		return nil
	}
	var loaded any
	var ok bool
	switch column.Kind {
	case image.KindInt, image.KindYear:
		loaded, ok = stored.int()
	case image.KindUint, image.KindBit:
		loaded, ok = stored.bits, stored.kind == kindUnsigned
	case image.KindDouble:
		loaded, ok = stored.float()
	case image.KindFloat:
		f, isNumber := stored.float()
		loaded, ok = float32(f), isNumber && math.Float64bits(float64(float32(f))) == math.Float64bits(f)
	case image.KindBytes, image.KindGeometry:
		loaded, ok = []byte(stored.text), stored.kind == kindBytes
	default:
		parsed, err := column.Parse(stored.text)
		loaded, ok = parsed, err == nil && stored.kind == kindString
	}
	if !ok {
		return sync.Unreadable{}
	}
	return loaded
}

func storeColumns(row image.Row, columns []int) tuple {
	values := make(tuple, len(columns), len(columns)+1)
	for i, column := range columns {
		values[i] = storeColumn(row[column])
	}
	return values
}

func columnNamed(table *image.Table, field string) (int, error) {
	names := make([]string, len(table.Columns))
	for i, column := range table.Columns {
		if names[i] = column.FieldName(); names[i] == field {
			return i, nil
		}
	}
	return 0, fmt.Errorf("table %s has no field %q; it has %v", table, field, names)
}
