package parser

import (
	"encoding/hex"
	"errors"
	"fmt"
	"strings"
)

// Formula is an expression over one row, such as a row filter or a column's
// default, that can be written into any session's statements.
type Formula struct {
	parts []formulaPart
	// Volatile marks a formula that may not depend on the row alone.
	Volatile bool
}

type formulaPart struct {
	sql string
	// column is set if the part could name a column.
	column string
	// epoch marks the sole argument of UNIX_TIMESTAMP.
	epoch bool
}

// ParseFormula reads an expression that must depend on the row alone, under
// the default sql_mode.
func ParseFormula(text string) (*Formula, error) {
	p := lex(text, Dialect{})
	if p.empty() || p.malformed {
		return nil, errors.New("the expression is empty, or a quote, comment or parenthesis is not closed")
	}
	for i := p.lo; i < p.hi; i++ {
		switch {
		case p.volatile(i), p.is(i, "FROM_UNIXTIME"):
			return nil, fmt.Errorf("the expression must depend on the row alone, and %s may not; a generated column can stand in for it", p.raw(i))
		case p.symbol(i, ';'), p.kind(i) == paramToken:
			return nil, fmt.Errorf("an expression cannot hold %q", p.raw(i))
		case p.symbol(i, '|') && p.symbol(i+1, '|'):
			return nil, errors.New("|| means different things under different sql_modes; write OR or CONCAT()")
		}
	}
	return p.formula(), nil
}

func (p phrase) formula() *Formula {
	f := &Formula{Volatile: p.expr().Volatile}
	for i := p.lo; i < p.hi; i++ {
		part := formulaPart{sql: p.raw(i)}
		switch {
		case p.kind(i) == textToken:
			introduced := p.kind(i-1) == wordToken && (p.raw(i - 1)[0] == '_' || len(p.raw(i-1)) == 1)
			part.sql = stringLiteral(p.value(i), introduced)
		case p.namesColumn(i) && !p.isUnit(i):
			part.column = p.value(i)
			part.epoch = p.is(i-2, "UNIX_TIMESTAMP") && p.symbol(i+1, ')')
		}
		if i > p.lo && p.tokens[i-1].end < p.tokens[i].start {
			f.parts = append(f.parts, formulaPart{sql: " "})
		}
		f.parts = append(f.parts, part)
	}
	return f
}

// isUnit tells the DAY of "INTERVAL 1 DAY" from a column of that name.
func (p phrase) isUnit(i int) bool {
	afterOperand := p.kind(i-1) == numberToken || p.kind(i-1) == textToken || p.symbol(i-1, ')') || p.namesColumn(i-1)
	return p.in(i, units) && (afterOperand || p.is(i-2, "EXTRACT", "TIMESTAMPADD", "TIMESTAMPDIFF") && p.symbol(i-1, '('))
}

// StringLiteral writes UTF-8 text so that every character set and sql_mode
// reads the same value.
func StringLiteral(text string) string { return stringLiteral(text, false) }

func stringLiteral(text string, introduced bool) string {
	if !strings.ContainsFunc(text, func(r rune) bool { return r < ' ' || r > '~' || r == '\\' }) {
		return "'" + strings.ReplaceAll(text, "'", "''") + "'"
	}
	if introduced {
		return " x'" + hex.EncodeToString([]byte(text)) + "'"
	}
	return "_utf8mb4 x'" + hex.EncodeToString([]byte(text)) + "'"
}

// SQL writes the formula in parentheses. Column returns the SQL for a name, or
// "" to leave it as written; epoch is set where only its UNIX_TIMESTAMP is used.
func (f *Formula) SQL(column func(name string, epoch bool) string) string {
	var out strings.Builder
	out.WriteByte('(')
	for _, part := range f.parts {
		sql := ""
		if part.column != "" && column != nil {
			sql = column(part.column, part.epoch)
		}
		if sql == "" {
			sql = part.sql
		}
		out.WriteString(sql)
	}
	out.WriteByte(')')
	return out.String()
}
