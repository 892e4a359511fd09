package catalog

import (
	"bytes"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/lockstep-sql/lockstep/image"
	"github.com/lockstep-sql/lockstep/parser"
)

// Table is an immutable definition, with the means to read its rows.
type Table struct {
	Name Name
	// Image is what plugins see. It has only the key if the table is not synced.
	Image  *image.Table
	Synced bool
	// Columns holds every column, in the table's order.
	Columns []*Column
	// Key is empty only for a table that is not synced.
	Key []*Column
	// PrefixKey is set if the key holds only the start of a column.
	PrefixKey bool
	Indexes   []parser.Index
	// ByKey is the table with the hint that keeps a read on the key's index.
	// Without it the server may scan, and lock, all of a small covering index.
	ByKey string
	// Auto is the AUTO_INCREMENT column, or nil.
	Auto *Column
	// Fields is what a Record holds: the image's columns, the other indexed
	// ones, which foreign keys may use, and the row filter's verdict.
	Fields []Field
	// SelectList reads the Fields of an unqualified table.
	SelectList string
	// SQL is the quoted name.
	SQL string
	// ASCII reports whether every name means the same in each character set.
	ASCII bool

	rule       *rule
	width      int // of the SelectList
	mariaDB    bool
	descending []string
	// The definition's text before and after the AUTO_INCREMENT counter.
	head, tail string
}

// Record is a row as the server holds it, with one value for each of Table.Fields.
type Record []any

// Column returns the named column, or nil.
func (t *Table) Column(name string) *Column {
	for _, c := range t.Columns {
		if strings.EqualFold(c.Name, name) {
			return c
		}
	}
	return nil
}

// UsingColumns returns the table with a hint for an index that starts with the columns.
func (t *Table) UsingColumns(columns []string) string {
	for _, index := range t.Indexes {
		if !index.Invisible && len(index.Columns) >= len(columns) && slices.EqualFunc(index.Columns[:len(columns)], columns, strings.EqualFold) {
			return t.using(index)
		}
	}
	return t.SQL
}

func (t *Table) using(index parser.Index) string {
	return t.SQL + " FORCE INDEX (" + parser.Quote(index.Name) + ")"
}

// Row returns what plugins see of a record: nil if the filter leaves it out.
func (t *Table) Row(r Record) image.Row {
	if r == nil || t.Image.Filtered && r[len(r)-1] != int64(1) {
		return nil
	}
	n := len(t.Image.Columns)
	return image.Row(r[:n:n])
}

// DefinedAs reports whether the output of SHOW CREATE TABLE is this table's.
func (t *Table) DefinedAs(text []byte) bool {
	head, tail := CutCounter(text)
	return string(head) == t.head && string(tail) == t.tail
}

// CutCounter removes the one part of SHOW CREATE TABLE that writes change.
func CutCounter(text []byte) (head, tail []byte) {
	options := max(0, bytes.LastIndex(text, []byte("\n) ")))
	before, after, _ := bytes.Cut(text[options:], []byte(" AUTO_INCREMENT="))
	if after == nil { // the counter would stand after the engine
		if at := bytes.Index(before, []byte(" DEFAULT CHARSET=")); at >= 0 {
			return text[:options+at], text[options+at:]
		}
	}
	return text[:options+len(before)], bytes.TrimLeft(after, "0123456789")
}

func unusable(name Name, format string, args ...any) error {
	return fmt.Errorf("lockstep: table %s %w: %w", name, ErrUnusable, fmt.Errorf(format, args...))
}

func (c *Catalog) build(ctx context.Context, s *server, name Name, text string) (*Table, error) {
	definition, err := parser.ParseDefinition(text)
	if err != nil {
		return nil, unusable(name, "it is a view or a sequence; name the tables behind it instead")
	}
	head, tail := CutCounter([]byte(text))
	t := &Table{
		Name: name, SQL: name.SQL(), Indexes: definition.Indexes, rule: c.ruleFor(s, name), head: string(head), tail: string(tail),
		mariaDB: s.dialect.MariaDB, Image: &image.Table{Schema: name.Schema, Name: name.Table},
	}
	for _, d := range definition.Columns {
		column := newColumn(d)
		if t.Columns = append(t.Columns, column); d.AutoIncrement {
			t.Auto = column
		}
	}
	t.chooseKey()
	if t.Synced = t.rule != nil; !t.Synced {
		t.addColumns(t.Key)
	} else {
		t.Image.Target, t.Image.IDPrefix = t.rule.Target, c.idPrefix(s, name, t.rule)
		if !strings.EqualFold(definition.Engine, "InnoDB") {
			return nil, unusable(name, "its engine is %s, which has no row locks or rollback; run ALTER TABLE %s ENGINE=InnoDB", definition.Engine, t.SQL)
		}
		if err := t.applyRule(ctx, c.db); err != nil {
			return nil, err
		}
	}
	t.addPrivateFields()
	t.buildSelectList()
	t.ASCII = IsASCII(t.SQL + t.SelectList + t.ByKey)
	return t, nil
}

// IsASCII reports whether text is the same in every character set that a client can use.
func IsASCII(text string) bool {
	return !strings.ContainsFunc(text, func(r rune) bool { return r > 127 })
}

// chooseKey picks the index that InnoDB clusters by, which SHOW CREATE prints first.
func (t *Table) chooseKey() {
	for _, index := range t.Indexes {
		var key []*Column
		for _, name := range index.Columns {
			if c := t.Column(name); c != nil && !c.Nullable {
				key = append(key, c)
			}
		}
		if index.Unique && len(key) == len(index.Columns) && !index.Invisible && (!index.Partial || index.Name == "PRIMARY") {
			t.Key, t.ByKey, t.descending, t.PrefixKey = key, t.using(index), index.Descending, index.Partial
			return
		}
	}
}

func (t *Table) addColumns(columns []*Column) {
	for _, c := range columns {
		t.addField(c)
		t.Image.Columns = append(t.Image.Columns, image.Column{
			Name: c.Name, Kind: c.Kind, SQLType: c.SQLType, Nullable: c.Nullable, Generated: c.Generated,
		})
	}
	for _, c := range t.Key {
		t.Image.Key = append(t.Image.Key, c.Slot)
	}
}

func (t *Table) addField(c *Column) {
	c.Slot = len(t.Fields)
	t.Fields = append(t.Fields, Field{Column: c})
}

func (t *Table) addPrivateFields() {
	for _, index := range t.Indexes {
		for _, name := range index.Columns {
			if c := t.Column(name); c != nil && c.Slot < 0 && !c.large() {
				t.addField(c)
			}
		}
	}
	if t.Image.Filtered {
		t.Fields = append(t.Fields, Field{Column: newColumn(parser.ColumnDefinition{Name: "where", Type: "int"}), formula: t.rule.where, filter: true})
	}
}

func (t *Table) applyRule(ctx context.Context, q Querier) error {
	if len(t.Key) == 0 {
		return unusable(t.Name, "it has no primary key, nor a unique key on NOT NULL columns; add one")
	}
	for _, name := range slices.Concat(t.rule.Include, t.rule.Exclude, slices.Sorted(maps.Keys(t.rule.Rename))) {
		if t.Column(name) == nil {
			return unusable(t.Name, "its rule names the unknown column %q; the columns are [%s]", name, t.columnNames())
		}
	}
	listed := func(list []string, c *Column) bool {
		return slices.ContainsFunc(list, func(name string) bool { return strings.EqualFold(name, c.Name) })
	}
	var sent []*Column
	for _, c := range t.Columns {
		switch isKey := slices.Contains(t.Key, c); {
		case isKey && listed(t.rule.Exclude, c):
			return unusable(t.Name, "its rule excludes %q, which is part of the key that names each row", c.Name)
		case isKey, listed(t.rule.Include, c), len(t.rule.Include) == 0 && !listed(t.rule.Exclude, c):
			sent = append(sent, c)
		}
	}
	t.addColumns(sent)
	for name, field := range t.rule.Rename {
		if slot := t.Column(name).Slot; slot >= 0 {
			t.Image.Columns[slot].Field = field
		}
	}
	if err := t.addFormulas(ctx, q); err != nil {
		return err
	}
	fields := map[string]bool{}
	for i, c := range t.Image.Columns {
		if fields[c.FieldName()] || c.FieldName() == "" || t.Image.Index(c.Name) != i {
			return unusable(t.Name, "its rule gives the name %q to two fields, or an empty name; rename or exclude one", c.FieldName())
		}
		fields[c.FieldName()] = true
	}
	return nil
}

func (t *Table) columnNames() string {
	var names []string
	for _, c := range t.Columns {
		names = append(names, c.Name)
	}
	return strings.Join(names, ", ")
}
