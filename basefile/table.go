package basefile

import (
	"context"
	"database/sql"
	"fmt"
	"slices"
	"strings"
)

// table is what the server says of a file's destination.
type table struct {
	databaseExists, exists bool
	engine, collation      string // engine is empty for a view
	transactional          bool
	columns                []tableColumn
	key                    []string
	// indexed holds the lower-case name of each index's first column.
	indexed      map[string]bool
	hasUniqueKey bool // besides the primary key
}

type tableColumn struct {
	columnType
	name, charset string
	nullable      bool
	generated     bool
	// required is set if a new row must give the column a value.
	required bool
}

func (t *table) column(name string) (tableColumn, bool) {
	i := slices.IndexFunc(t.columns, func(c tableColumn) bool { return strings.EqualFold(c.name, name) })
	if i < 0 {
		return tableColumn{}, false
	}
	return t.columns[i], true
}

func inspect(ctx context.Context, conn *sql.Conn, name Name) (*table, error) {
	t := &table{indexed: map[string]bool{}}
	where := " WHERE TABLE_SCHEMA = " + quoteText(name.Database) + " AND TABLE_NAME = " + quoteText(name.Table)
	err := forEachRow(ctx, conn, "SELECT IFNULL(ENGINE, ''), IFNULL(TABLE_COLLATION, ''),"+
		" ENGINE IN (SELECT ENGINE FROM information_schema.ENGINES WHERE TRANSACTIONS = 'YES') IS TRUE FROM information_schema.TABLES"+where,
		func() { t.databaseExists, t.exists = true, true }, &t.engine, &t.collation, &t.transactional)
	if err != nil {
		return nil, err
	}
	if !t.exists {
		return t, conn.QueryRowContext(ctx, "SELECT COUNT(*) > 0 FROM information_schema.SCHEMATA WHERE SCHEMA_NAME = "+
			quoteText(name.Database)).Scan(&t.databaseExists)
	}
	if err := t.readColumns(ctx, conn, where); err != nil {
		return nil, err
	}
	return t, t.readIndexes(ctx, conn, where)
}

func (t *table) readColumns(ctx context.Context, conn *sql.Conn, where string) error {
	var c tableColumn
	var typeText string
	return forEachRow(ctx, conn, "SELECT COLUMN_NAME, COLUMN_TYPE, IFNULL(CHARACTER_SET_NAME, ''), IS_NULLABLE = 'YES',"+
		" IFNULL(GENERATION_EXPRESSION, '') <> '', COLUMN_DEFAULT IS NULL AND EXTRA NOT LIKE '%auto_increment%'"+
		" FROM information_schema.COLUMNS"+where+" ORDER BY ORDINAL_POSITION", func() {
		var err error
		typeText, _, _ = strings.Cut(typeText, " /*") // MariaDB notes a storage format in a comment.
		if c.columnType, err = parseType(typeText); err != nil {
			c.columnType = columnType{sql: typeText}
		}
		c.required = c.required && !c.nullable && !c.generated && c.kind != kindEnum
		t.columns = append(t.columns, c)
	}, &c.name, &typeText, &c.charset, &c.nullable, &c.generated, &c.required)
}

func (t *table) readIndexes(ctx context.Context, conn *sql.Conn, where string) error {
	var index, column string
	var first, unique bool
	return forEachRow(ctx, conn, "SELECT INDEX_NAME, IFNULL(COLUMN_NAME, ''), SEQ_IN_INDEX = 1 AND INDEX_TYPE <> 'FULLTEXT', NON_UNIQUE = 0"+
		" FROM information_schema.STATISTICS"+where+" ORDER BY SEQ_IN_INDEX", func() {
		if first {
			t.indexed[strings.ToLower(column)] = true
		}
		if index == "PRIMARY" {
			t.key = append(t.key, column)
		} else if unique {
			t.hasUniqueKey = true
		}
	}, &index, &column, &first, &unique)
}

// findJSONColumns is for MariaDB, whose JSON is LONGTEXT with a constraint.
func (t *table) findJSONColumns(ctx context.Context, conn *sql.Conn, name Name) error {
	var clause string
	return forEachRow(ctx, conn, "SELECT CHECK_CLAUSE FROM information_schema.CHECK_CONSTRAINTS WHERE CONSTRAINT_SCHEMA = "+
		quoteText(name.Database)+" AND TABLE_NAME = "+quoteText(name.Table), func() {
		for i, c := range t.columns {
			if c.sql == "LONGTEXT" && clause == "json_valid("+quoteName(c.name)+")" {
				t.columns[i].columnType, _ = parseType("JSON")
			}
		}
	}, &clause)
}

// forEachRow scans each row into destinations and calls visit.
func forEachRow(ctx context.Context, conn *sql.Conn, query string, visit func(), destinations ...any) error {
	rows, err := conn.QueryContext(ctx, query)
	if err != nil {
		return fmt.Errorf("reading the table's definition: %w", err)
	}
	defer rows.Close()
	for rows.Next() {
		if err := rows.Scan(destinations...); err != nil {
			return err
		}
		visit()
	}
	return rows.Err()
}
