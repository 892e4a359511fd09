package parser

import (
	"errors"
	"math"
	"strconv"
	"strings"
)

// Definition is a table as SHOW CREATE TABLE prints it.
type Definition struct {
	Engine  string
	Columns []ColumnDefinition
	Indexes []Index
}

// ColumnDefinition is one column of a Definition.
type ColumnDefinition struct {
	Name string
	// Type is the bare name, such as "decimal", and SQLType the whole of it.
	Type, SQLType string
	// Length and Scale are the type's numbers, or zero.
	Length, Scale      int
	Charset, Collation string
	// Labels holds the members of an ENUM or SET.
	Labels []string
	// Default is nil if there is none, or it is NULL.
	Default *Formula

	Unsigned, Zerofill, Nullable, AutoIncrement bool
	Invisible, Generated, OnUpdate              bool
	// JSON marks MariaDB's JSON, which is text with a check.
	JSON bool
}

// Index is a B-tree index.
type Index struct {
	Name string
	// Columns has "" for a part that is an expression.
	Columns []string
	// Descending holds the columns that are stored in reverse order.
	Descending []string
	// Partial marks an index with a prefix or an expression among its parts.
	Partial, Unique, Invisible bool
}

// ParseDefinition reads the output of SHOW CREATE TABLE under the default sql_mode.
func ParseDefinition(text string) (*Definition, error) {
	p := lex(text, Dialect{Version: math.MaxInt})
	_, open := p.name(p.object() + 1)
	if p.malformed || !p.is(p.object(), "TABLE") || !p.symbol(open, '(') {
		return nil, errors.New("its definition is not a CREATE TABLE statement")
	}
	options := p.from(p.next(open))
	option := func(name string) string { return options.value(options.find(name) + 2) }
	d := &Definition{Engine: option("ENGINE")}
	for item := range p.inside(open).items {
		switch {
		case item.kind(item.lo) == nameToken:
			d.Columns = append(d.Columns, item.columnDefinition(option("CHARSET"), option("COLLATE")))
		case item.is(item.lo, "PRIMARY", "UNIQUE", "KEY"):
			d.Indexes = append(d.Indexes, item.index())
		}
	}
	return d, nil
}

func (p phrase) columnDefinition(charset, collation string) ColumnDefinition {
	c := ColumnDefinition{Name: p.value(p.lo), Type: p.label(p.lo + 1), Charset: charset, Collation: collation}
	end := p.lo + 2
	if p.symbol(end, '(') {
		c.Length, _ = strconv.Atoi(p.raw(end + 1))
		c.Scale, _ = strconv.Atoi(p.raw(end + 3))
		for at := end + 1; p.kind(at) == textToken; at += 2 {
			c.Labels = append(c.Labels, p.value(at))
			if p.symbol(at+1, ')') {
				break
			}
		}
		end = p.next(end)
	}
	end = p.past(end, "UNSIGNED", "ZEROFILL")
	typed := p.cut(p.lo+1, end).span()
	c.SQLType = p.text[typed.Start:typed.End]
	c.Unsigned, c.Zerofill = p.has("UNSIGNED"), p.has("ZEROFILL")

	rest := p.from(end)
	if at := rest.findRow("CHARACTER", "SET"); at < rest.hi {
		c.Charset, c.Collation = rest.value(at+2), ""
	}
	if at := rest.find("COLLATE"); at < rest.hi {
		c.Collation = rest.value(at + 1)
		c.Charset, _, _ = strings.Cut(c.Collation, "_")
	}
	c.Nullable = rest.findRow("NOT", "NULL") == rest.hi
	c.AutoIncrement, c.Invisible, c.Generated = rest.has("AUTO_INCREMENT"), rest.has("INVISIBLE"), rest.has("GENERATED")
	c.OnUpdate = rest.findRow("ON", "UPDATE") < rest.hi
	c.JSON = c.Type == "longtext" && rest.is(rest.find("CHECK")+2, "JSON_VALID")
	if value := rest.from(rest.find("DEFAULT") + 1); !value.empty() && !value.is(value.lo, "NULL") {
		c.Default = value.cut(value.lo, value.find("ON", "COMMENT", "CHECK", "INVISIBLE", "STORAGE", "COLUMN_FORMAT")).formula()
	}
	return c
}

func (p phrase) index() Index {
	index := Index{Name: "PRIMARY", Unique: !p.is(p.lo, "KEY"), Invisible: p.has("INVISIBLE", "IGNORED")}
	open := p.find("KEY") + 1
	if !p.symbol(open, '(') {
		index.Name = p.value(open)
		open++
	}
	if !p.symbol(open, '(') {
		return index
	}
	for part := range p.inside(open).items {
		name := ""
		if part.isIdentifier(part.lo) {
			name = part.value(part.lo)
		}
		if index.Columns = append(index.Columns, name); part.has("DESC") {
			index.Descending = append(index.Descending, name)
		}
		index.Partial = index.Partial || name == "" || part.symbol(part.lo+1, '(')
	}
	index.Partial = index.Partial || p.has("HASH")
	return index
}

// Grant is one line of SHOW GRANTS.
type Grant struct {
	// On has "*" for every schema or table. A schema beside "*" is a LIKE pattern.
	On Name
	// Revoked marks a partial revoke.
	Revoked bool
}

// ParseGrant reads a line of SHOW GRANTS, and reports whether it concerns the privilege.
func ParseGrant(line, privilege string) (Grant, bool) {
	p := lex(line, Dialect{})
	on := p.find("ON")
	return Grant{Name{p.value(on + 1), p.value(on + 3)}, p.is(0, "REVOKE")},
		p.symbol(on+2, '.') && p.cut(0, on).has(privilege, "ALL")
}
