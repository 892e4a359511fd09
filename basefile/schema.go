package basefile

import (
	"fmt"
	"slices"
	"strings"
)

const stampType = "DATETIME(6)"

type stamp struct{ name, attributes string }

// stamps are the columns that every new table gets.
var stamps = []stamp{
	{"_created_at", "NOT NULL DEFAULT CURRENT_TIMESTAMP(6)"},
	{"_updated_at", "NOT NULL DEFAULT CURRENT_TIMESTAMP(6) ON UPDATE CURRENT_TIMESTAMP(6)"},
	{"_deleted_at", "NULL"},
}

func stampIndex(name string) int {
	return slices.IndexFunc(stamps, func(s stamp) bool { return strings.EqualFold(s.name, name) })
}

func isStamp(name string) bool { return stampIndex(name) >= 0 }

// missingSchema returns the statements that create what the file needs and the server lacks.
func (m *mapping) missingSchema(exactCollation string) (statements []string) {
	if !m.table.databaseExists {
		statements = append(statements, "CREATE DATABASE IF NOT EXISTS "+quoteName(m.Database)+" CHARACTER SET utf8mb4")
	}
	var columns, indexes []string
	for i, c := range m.targets {
		if _, exists := m.table.column(c.name); !exists {
			columns = append(columns, m.defineColumn(i, exactCollation))
		}
		if m.Columns[i].Index && !m.table.indexed[strings.ToLower(c.name)] && (i > 0 || m.table.exists) {
			indexes = append(indexes, defineIndex(c))
		}
	}
	if m.table.exists {
		if additions := append(columns, indexes...); len(additions) > 0 {
			statements = append(statements, "ALTER TABLE "+m.quotedTable()+"\n  ADD "+strings.Join(additions, ",\n  ADD "))
		}
		return statements
	}
	for _, s := range stamps {
		if m.indexOf(s.name) < 0 {
			columns = append(columns, quoteName(s.name)+" "+stampType+" "+s.attributes)
		}
	}
	columns = append(columns, "PRIMARY KEY ("+eachColumn(m.keyColumns(), "?", ", ")+")")
	return append(statements, "CREATE TABLE IF NOT EXISTS "+m.quotedTable()+" (\n  "+
		strings.Join(append(columns, indexes...), ",\n  ")+"\n) ENGINE = InnoDB CHARACTER SET utf8mb4")
}

func (m *mapping) defineColumn(i int, exactCollation string) string {
	c := m.targets[i]
	definition := quoteName(c.name) + " " + c.sql
	isText := c.kind == kindText || c.labels != nil
	switch {
	case i < m.KeyCount && c.kind == kindText:
		// Under the default collation the keys a, A and á would be one row.
		return definition + " COLLATE " + exactCollation + " NOT NULL"
	case i < m.KeyCount:
		return definition + " NOT NULL"
	case isText && m.table.exists && !strings.HasPrefix(m.table.collation, "utf8mb4"):
		return definition + " CHARACTER SET utf8mb4 NULL"
	case isStamp(c.name) && c.sql == stampType:
		return definition + " " + stamps[stampIndex(c.name)].attributes
	default:
		return definition + " NULL"
	}
}

func defineIndex(c tableColumn) string {
	const maxIndexed, prefix = 768, 191 // characters of utf8mb4
	if c.keepsSpaces() && (c.large || c.size > maxIndexed) {
		return fmt.Sprintf("INDEX (%s(%d))", quoteName(c.name), min(prefix, c.size/4))
	}
	return "INDEX (" + quoteName(c.name) + ")"
}
