package outbox

import (
	"iter"
	"strconv"
	"time"

	"github.com/lockstep-sql/lockstep/image"
)

// events yields the changes, with a change of key as a delete and an insert.
// Debezium does the same, so that each key has a complete history of its own.
func events(changes []image.Change) iter.Seq[image.Change] {
	return func(yield func(image.Change) bool) {
		for _, c := range changes {
			if c.Op() == image.Update && !c.Table.SameKey(c.Before, c.After) {
				if !yield(image.Change{Table: c.Table, Before: c.Before}) {
					return
				}
				c.Before = nil
			}
			if !yield(c) {
				return
			}
		}
	}
}

// envelope writes one transaction's payloads in the shape of Debezium's events.
type envelope struct {
	name        string
	transaction string
	time        time.Time
	// count is the number of payloads so far.
	count int
}

var debeziumOps = [...]string{image.Insert: "c", image.Update: "u", image.Delete: "d"}

func (e *envelope) appendNext(dst []byte, c image.Change) []byte {
	e.count++
	dst = appendRow(append(dst, `{"before":`...), c.Table, c.Before)
	dst = appendRow(append(dst, `,"after":`...), c.Table, c.After)
	dst = strconv.AppendInt(append(dst, `,"source":{"version":"`...), format, 10)
	dst = image.AppendJSON(append(dst, `","connector":"mysql","name":`...), e.name)
	dst = strconv.AppendInt(append(dst, `,"ts_ms":`...), e.time.UnixMilli(), 10)
	dst = image.AppendJSON(append(dst, `,"snapshot":"false","db":`...), c.Table.Schema)
	dst = image.AppendJSON(append(dst, `,"table":`...), c.Table.Name)
	dst = append(append(dst, `},"op":"`...), debeziumOps[c.Op()]...)
	dst = strconv.AppendInt(append(dst, `","ts_ms":`...), e.time.UnixMilli(), 10)
	dst = append(append(dst, `,"transaction":{"id":"`...), e.transaction...)
	dst = strconv.AppendInt(append(dst, `","total_order":`...), int64(e.count), 10)
	return append(dst, "}}"...)
}

func appendRow(dst []byte, table *image.Table, row image.Row) []byte {
	if row == nil {
		return append(dst, "null"...)
	}
	separator := byte('{')
	for i := range table.Columns {
		dst = image.AppendJSON(append(dst, separator), table.Columns[i].FieldName())
		dst = image.AppendJSON(append(dst, ':'), row[i])
		separator = ','
	}
	return append(dst, '}')
}
