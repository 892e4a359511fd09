package basefile

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
)

// mapping pairs a file's columns with those that its table has or will have.
type mapping struct {
	*Header
	table *table
	// targets has the table's column for each of the file's.
	targets []tableColumn
}

func newMapping(header *Header, t *table) (*mapping, error) {
	m := &mapping{Header: header, table: t}
	if t.exists && !t.transactional {
		return nil, m.errorAt(0, wholeLine, fmt.Errorf("%s (%s) is not an InnoDB table, so a failed load could not be rolled back",
			m.quotedTable(), cmp.Or(t.engine, "a view")))
	}
	if err := m.checkKey(); err != nil {
		return nil, err
	}
	for i := range m.Columns {
		target, err := m.target(i)
		if err != nil {
			return nil, m.errorAt(m.line, i, err)
		}
		m.targets = append(m.targets, target)
	}
	return m, nil
}

func (m *mapping) checkKey() error {
	if !m.table.exists {
		return nil
	}
	if len(m.table.key) == 0 {
		return m.errorAt(m.line, 0, fmt.Errorf("%s has no primary key; add one", m.quotedTable()))
	}
	var names []string
	for _, column := range m.Columns[:m.KeyCount] {
		names = append(names, column.Name)
	}
	stranger := slices.IndexFunc(names, func(name string) bool {
		return !slices.ContainsFunc(m.table.key, func(key string) bool { return strings.EqualFold(key, name) })
	})
	if stranger < 0 && len(names) == len(m.table.key) {
		return nil
	}
	return m.errorAt(m.line, max(stranger, 0), fmt.Errorf("the file's key is (%s), and the primary key of %s is (%s); change the key count or the order of columns",
		strings.Join(names, ", "), m.quotedTable(), strings.Join(m.table.key, ", ")))
}

func (m *mapping) target(i int) (c tableColumn, err error) {
	column, isKey := m.Columns[i], i < m.KeyCount
	c, exists := m.table.column(column.Name)
	if !exists {
		if strings.Contains(column.Name, " ") {
			return c, errors.New("a new column's name cannot contain a space; use _ in a name, a colon before a type and the separator between columns")
		}
		c = tableColumn{name: column.Name, charset: "utf8mb4", nullable: !isKey}
		typeText := DefaultType
		if isStamp(c.name) {
			typeText = stampType
		}
		if c.columnType, err = parseType(cmp.Or(column.Type, typeText)); err != nil {
			return c, err
		}
	}
	switch {
	case isKey && c.generated:
		err = errors.New("the key is a generated column, which a file cannot set")
	case isKey && c.large && !exists:
		err = fmt.Errorf("a key column cannot be %s; use VARCHAR(n) or VARBINARY(n)", c.sql)
	case column.Index && c.kind == kindJSON:
		err = errors.New("a JSON column cannot be indexed; remove the ! before its name")
	case m.Erase && !isKey && !c.generated && !c.nullable && !c.isNumber():
		err = errors.New("erase would set the column to NULL, and it is NOT NULL")
	}
	return c, err
}

func (m *mapping) keyColumns() []tableColumn { return m.targets[:m.KeyCount] }

// valueColumns leaves out generated columns, which SELECT * prints and no statement may set.
func (m *mapping) valueColumns() []tableColumn {
	return slices.DeleteFunc(slices.Clone(m.targets[m.KeyCount:]), func(c tableColumn) bool { return c.generated })
}

// isPadding reports whether a row is a spreadsheet's empty one, since its key cannot be blank.
func (m *mapping) isPadding(row Row) bool {
	return allBlank(row.Cells) &&
		slices.ContainsFunc(m.keyColumns(), func(c tableColumn) bool { return !c.keepsSpaces() && c.kind != kindBit && c.labels == nil })
}

// eachColumn formats every column, given its quoted name, and joins the results.
func eachColumn(columns []tableColumn, format, separator string) string {
	parts := make([]string, len(columns))
	for i, c := range columns {
		parts[i] = strings.ReplaceAll(format, "?", quoteName(c.name))
	}
	return strings.Join(parts, separator)
}
