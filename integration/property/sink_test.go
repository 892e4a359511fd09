package property

import (
	"context"
	"fmt"
	"slices"
	"strings"
	stdsync "sync"
	"time"

	"github.com/lockstep-sql/lockstep/image"
	"github.com/lockstep-sql/lockstep/sync"
)

// stepNumber is the key under which a statement's context says which step it is.
type stepNumber struct{}

// sink keeps what lockstep sends, in the witnesses' form.
type sink struct {
	schema *schema

	mu           stdsync.Mutex
	transactions [][]change
	byStep       map[int][]change
}

func (s *sink) Sync(_ context.Context, batch *sync.Batch) error {
	if batch.Cause != sync.Commit {
		return nil
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.transactions = append(s.transactions, s.convert(batch.Changes))
	for _, statement := range batch.Statements {
		if n, ok := statement.Context.Value(stepNumber{}).(int); ok {
			s.byStep[n] = append(s.byStep[n], s.convert(statement.Changes)...)
		}
	}
	return nil
}

func (s *sink) convert(changes []image.Change) []change {
	converted := make([]change, len(changes))
	for i, c := range changes {
		t := s.schema.table(c.Table.Name)
		converted[i] = change{t, t.fromImage(c.Table, c.Before), t.fromImage(c.Table, c.After)}
	}
	return converted
}

func (t *table) position(name string) int {
	return slices.IndexFunc(t.columns, func(c *column) bool { return c.name == name })
}

func (t *table) fromImage(described *image.Table, values image.Row) row {
	if values == nil {
		return nil
	}
	r := make(row, len(t.columns))
	for i, value := range values {
		at := t.position(described.Columns[i].Name)
		r[at] = t.columns[at].fromImage(value)
	}
	return r
}

// goTypes is what package image promises.
var goTypes = map[family]string{
	signed: "int64", unsigned: "uint64", bits: "uint64", decimal: "image.Decimal", single: "float32", double: "float64",
	text: "string", enum: "string", set: "string", binary: "[]uint8", jsonText: "image.JSON",
	date: "image.Date", dateTime: "image.DateTime", timestamp: "time.Time", duration: "image.Time",
}

func (t *columnType) fromImage(value any) string {
	if value == nil {
		return "NULL"
	} else if got := fmt.Sprintf("%T", value); got != goTypes[t.family] {
		return "a value of type " + got
	}
	switch v := value.(type) {
	case []byte:
		return t.canonical(string(v))
	case time.Time:
		fraction := strings.TrimSuffix("."+strings.Repeat("0", t.size), ".")
		if v.IsZero() {
			return t.canonical("0000-00-00 00:00:00" + fraction)
		}
		return t.canonical(v.Format(time.DateTime + fraction))
	}
	return t.canonical(fmt.Sprint(value))
}
