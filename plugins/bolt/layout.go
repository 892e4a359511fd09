package bolt

import (
	"crypto/sha256"
	"encoding/json"
	"slices"

	"go.etcd.io/bbolt"

	"github.com/lockstep-sql/lockstep/image"
)

// A layout is a table's definition at the time a row was written. It is stored
// once, under a hash of its JSON, so rows stay readable across schema changes.
type layout struct {
	Schema   string         `json:"schema"`
	Name     string         `json:"name"`
	Target   string         `json:"target"`
	IDPrefix string         `json:"id_prefix"`
	Key      []int          `json:"key"`
	Columns  []layoutColumn `json:"columns"`
}

type layoutColumn struct {
	Name      string `json:"name"`
	Field     string `json:"field"`
	Kind      string `json:"kind"`
	SQLType   string `json:"sql_type"`
	Nullable  bool   `json:"nullable"`
	Generated bool   `json:"generated"`
}

type layoutID [8]byte

func encodeLayout(table *image.Table) (layoutID, []byte) {
	l := layout{table.Schema, table.Name, table.Target, table.IDPrefix, table.Key, make([]layoutColumn, len(table.Columns))}
	for i, c := range table.Columns {
		l.Columns[i] = layoutColumn{c.Name, c.Field, c.Kind.String(), c.SQLType, c.Nullable, c.Generated}
	}
	text, _ := json.Marshal(l) // strings, integers and booleans always marshal
	sum := sha256.Sum256(text)
	return layoutID(sum[:]), text
}

// tableOf returns the table that a layout describes, or nil if the file has no such layout.
func (s *Store) tableOf(tx *bbolt.Tx, id layoutID) *image.Table {
	if table, cached := s.layouts.Load(id); cached {
		return table.(*image.Table)
	}
	var l layout
	if json.Unmarshal(own(tx, layoutsBucket).Get(slices.Clone(id[:])), &l) != nil {
		return nil
	}
	table := &image.Table{Schema: l.Schema, Name: l.Name, Target: l.Target, IDPrefix: l.IDPrefix, Key: l.Key}
	for _, c := range l.Columns {
		table.Columns = append(table.Columns, image.Column{
			Name: c.Name, Field: c.Field, Kind: kindNamed(c.Kind), SQLType: c.SQLType, Nullable: c.Nullable, Generated: c.Generated,
		})
	}
	s.layouts.Store(id, table)
	return table
}

func kindNamed(name string) image.Kind {
	kind := image.KindGeometry
	for kind != image.KindString && kind.String() != name {
		kind--
	}
	return kind
}
