package parser

import "strings"

// Form is the shape of an expression, where it is a single value.
type Form uint8

// The forms.
const (
	Compound Form = iota
	Null
	Default
	// Integer is decimal digits, with or without a sign.
	Integer
	// String is one quoted string.
	String
	// Constant is any other literal.
	Constant
	Placeholder
)

// Expr is an expression in the statement.
type Expr struct {
	Span
	Form Form
	// Param is the position of a Placeholder in Plan.Params.
	Param int32
	// Volatile marks an expression that may not depend on the row alone: it
	// has a subquery, a variable, or a function such as RAND or NOW.
	Volatile bool
	// Names marks an expression with a word that could be a column.
	Names bool
}

// Condition is one of the terms that AND joins in a WHERE clause.
type Condition struct {
	Expr
	// Columns holds every word that could be a column.
	Columns []Column
	// Equates is the column, if the term is "column = value".
	Equates string
}

func (p phrase) expr() Expr {
	e := Expr{Span: p.span()}
	p = p.bare()
	last := p.hi - 1
	single := last == p.lo
	signed := last == p.lo+1 && (p.symbol(p.lo, '-') || p.symbol(p.lo, '+'))
	switch kind := p.kind(last); {
	case kind == paramToken && single:
		e.Form, e.Param = Placeholder, p.tokens[last].pair
	case kind == textToken && single:
		e.Form = String
	case kind == numberToken && (single || signed):
		if e.Form = Constant; strings.Trim(p.raw(last), "0123456789") == "" {
			e.Form = Integer
		}
	case kind == textToken && last == p.lo+1 && p.kind(p.lo) == wordToken, single && p.is(last, "TRUE", "FALSE"):
		e.Form = Constant
	case single && p.is(last, "NULL"):
		e.Form = Null
	case single && p.is(last, "DEFAULT"):
		e.Form = Default
	default:
		for i := p.lo; i < p.hi; i++ {
			e.Volatile = e.Volatile || p.volatile(i)
			e.Names = e.Names || p.namesColumn(i)
		}
	}
	return e
}

var operators = words(`AND OR XOR NOT IN IS LIKE BETWEEN CASE WHEN THEN ELSE END DIV MOD REGEXP RLIKE BINARY INTERVAL
	NULL TRUE FALSE AS USING COLLATE DEFAULT FROM FOR BOTH LEADING TRAILING UNSIGNED CHAR`)

// namesColumn reports whether a column's name could start at token i.
func (p phrase) namesColumn(i int) bool {
	if !p.isIdentifier(i) || p.symbol(i-1, '.') || p.in(i, operators) || p.in(i, changing) || p.is(i-1, "AS", "USING", "COLLATE") {
		return false
	}
	_, end := p.column(i)
	return !p.symbol(end, '(') && p.kind(end) != textToken
}

func (p phrase) columns() []Column {
	var columns []Column
	for i := p.lo; i < p.hi; i++ {
		if p.namesColumn(i) || p.is(i, "END") {
			column, _ := p.column(i)
			columns = append(columns, column)
		}
	}
	return columns
}

// conditions appends the terms that AND joins at the top of p.
func (p phrase) conditions(terms []Condition) []Condition {
	inner := p.bare()
	var cuts []int
	between := false
	for i := inner.lo; i < inner.hi; i = inner.next(i) {
		switch {
		case inner.is(i, "OR", "XOR", "CASE"), inner.symbol(i, '|'), inner.raw(i) == ":=":
			return append(terms, p.condition())
		case inner.is(i, "BETWEEN"):
			between = true
		case inner.is(i, "AND") && between:
			between = false
		case inner.is(i, "AND"):
			cuts = append(cuts, i)
		}
	}
	if len(cuts) == 0 {
		return append(terms, p.condition())
	}
	lo := inner.lo
	for _, cut := range append(cuts, inner.hi) {
		terms = inner.cut(lo, cut).conditions(terms)
		lo = cut + 1
	}
	return terms
}

func (p phrase) condition() Condition {
	c := Condition{Expr: p.expr(), Columns: p.columns()}
	p = p.bare()
	if column, end := p.column(p.lo); p.symbol(end, '=') && p.from(end+1).expr().Form != Compound {
		c.Equates = column.Name
	}
	return c
}

// noteComparisons names the column that each placeholder is directly compared with.
func (p phrase) noteComparisons(params []Param) {
	ends := func(i int) bool { return p.kind(i) == noToken || p.symbol(i, ')') || p.is(i, "AND", "OR") }
	for i := p.lo; i < p.hi && len(params) > 0; i++ {
		if p.opensQuery(i) {
			i = p.next(i) - 1
			continue
		}
		if !p.namesColumn(i) || i != p.lo && !p.symbol(i-1, '(') && !p.is(i-1, "AND", "OR", "NOT") {
			continue
		}
		column, at := p.column(i)
		operator := at
		for p.symbol(at, '=') || p.symbol(at, '<') || p.symbol(at, '>') || p.symbol(at, '!') {
			at++
		}
		if at > operator && p.kind(at) == paramToken && ends(at+1) {
			params[p.tokens[at].pair].Column = column.Name
		}
		if p.is(operator, "IN") && p.symbol(operator+1, '(') {
			for item := range p.inside(operator + 1).items {
				if e := item.expr(); e.Form == Placeholder {
					params[e.Param].Column = column.Name
				}
			}
		}
	}
}
