package parser

import "strings"

// Insertion locates the rows of an INSERT or REPLACE.
type Insertion struct {
	// Into runs from after the verb to the end of the table and its partitions.
	Into Span
	// Columns is nil if the statement lists none.
	Columns []string
	// Rows holds the cells of VALUES, or those of SET as one row.
	Rows [][]Expr
	// RowAlias is "AS new", with its columns.
	RowAlias Span
	// Query is set in place of Rows for INSERT … SELECT.
	Query Span
	// SelectListEnd is where the query's select list ends, if it is a plain SELECT.
	SelectListEnd int
	// SelectList holds the items of such a query, unless one of them is a star.
	SelectList []SelectItem
	// OuterOptions removes the options that only an outermost SELECT may have.
	OuterOptions []Edit
	// SortsWithoutLimit marks a query that ends in ORDER BY.
	SortsWithoutLimit bool
	// SourceColumns holds the words in ON DUPLICATE KEY UPDATE that could be
	// columns of the query's tables.
	SourceColumns []Column
}

// SelectItem is one item of a select list. Only a single value is told apart from its alias.
type SelectItem struct {
	Expr
	Aliased bool
	// IsColumn marks a column that stands alone.
	IsColumn bool
}

func (p phrase) insert(w *Write, params []Param) bool {
	at := p.past(p.past(p.lo, "DELAYED", "IGNORE"), "INTO")
	w.Ignore = w.Ignore || p.cut(p.lo, at).has("IGNORE")
	name, end := p.name(at)
	if end == at {
		return false
	}
	if p.is(end, "PARTITION") {
		end = p.next(end + 1)
	}
	w.Tables = []Table{{Name: name, Target: true}}
	verb := p.lo - 1
	for (phrase{p.lexer, 0, p.hi}).is(verb, "LOW_PRIORITY", "HIGH_PRIORITY", "IGNORE") {
		verb--
	}
	w.Into = Span{int(p.tokens[verb].end), p.cut(at, end).span().End}

	if p.symbol(end, '(') && !p.opensQuery(end) {
		w.Columns = []string{}
		for item := range p.inside(end).items {
			column, after := item.column(item.lo)
			if item.empty() || after != item.hi {
				return false
			}
			w.Columns = append(w.Columns, column.Name)
		}
		end = p.next(end)
	}
	duplicate := p.from(end).findRow("ON", "DUPLICATE", "KEY", "UPDATE")
	if duplicate < p.hi {
		if w.Assignments = p.from(duplicate + 4).assignments(params); w.Assignments == nil || w.Verb == Replace {
			return false
		}
	}
	source := p.cut(end, duplicate)
	switch {
	case source.is(end, "VALUES", "VALUE"):
		return source.from(end+1).rowAlias(w).rows(w, params)
	case source.is(end, "SET"):
		return w.Columns == nil && source.from(end+1).rowAlias(w).setRow(w, params)
	case source.is(end, "SELECT", "WITH", "TABLE") || source.opensQuery(end):
		source.query(w, p.from(duplicate+4), params)
		return true
	}
	return false
}

// rowAlias cuts "AS new" off the end.
func (p phrase) rowAlias(w *Write) phrase {
	as := p.find("AS")
	w.RowAlias = p.from(as).span()
	return p.cut(p.lo, as)
}

func (p phrase) rows(w *Write, params []Param) bool {
	var cells []Expr // rows share slabs
	for item := range p.items {
		open := item.past(item.lo, "ROW")
		if !item.symbol(open, '(') || item.next(open) != item.hi {
			return false
		}
		if len(w.Rows) > 0 && cap(cells)-len(cells) < len(w.Rows[0]) {
			cells = make([]Expr, 0, min(len(w.Rows), 256)*len(w.Rows[0]))
		}
		first := len(cells)
		for cell := range item.inside(open).items {
			if cell.empty() {
				return false
			}
			e := cell.expr()
			if cells = append(cells, e); e.Form == Placeholder && params != nil {
				params[e.Param].Stored, params[e.Param].Cell = true, len(cells)-first
			}
		}
		w.Rows = append(w.Rows, cells[first:len(cells):len(cells)])
	}
	return len(w.Rows) > 0
}

func (p phrase) setRow(w *Write, params []Param) bool {
	var row []Expr
	for _, a := range p.assignments(params) {
		w.Columns, row = append(w.Columns, a.Column.Name), append(row, a.Value)
	}
	w.Rows = [][]Expr{row}
	return row != nil
}

func (p phrase) query(w *Write, assignments phrase, params []Param) {
	w.Query = p.span()
	w.QueryEdits = p.queryLocks(nil)
	w.SortsWithoutLimit = p.has("ORDER") && !p.has("LIMIT", "FETCH", "FOR", "LOCK")
	for p.symbol(p.lo, '(') && p.next(p.lo) == p.hi {
		p = p.inside(p.lo)
	}
	if body := p.from(p.pastWith()); body.is(body.lo, "SELECT") && !body.has("UNION", "EXCEPT", "INTERSECT") {
		list := body.cut(body.lo, body.find("FROM", "WHERE", "LIMIT"))
		first := list.lo + 1
		for ; list.in(first, selectOptions); first++ {
			if strings.HasPrefix(list.label(first), "sql_") || list.is(first, "HIGH_PRIORITY") {
				w.OuterOptions = append(w.OuterOptions, Edit{Span: list.cut(first, first+1).span()})
			}
		}
		w.SelectListEnd, w.SelectList = list.span().End, list.from(first).selectList(params)
	}
	for item := range assignments.items {
		_, at := item.column(item.lo)
		for i := at; i < item.hi; i++ {
			switch {
			case item.is(i, "VALUES", "VALUE", "DEFAULT") && item.symbol(i+1, '('):
				i = item.next(i+1) - 1
			case item.opensQuery(i):
				i = item.next(i) - 1
			case item.is(i, "INTERVAL") || !item.namesColumn(i) || item.in(i, units) && item.cut(at, i).mentions("INTERVAL"):
			default:
				column, _ := item.column(i)
				w.SourceColumns = append(w.SourceColumns, column)
			}
		}
	}
}

var selectOptions = words(`ALL DISTINCT DISTINCTROW HIGH_PRIORITY STRAIGHT_JOIN SQL_SMALL_RESULT SQL_BIG_RESULT
	SQL_BUFFER_RESULT SQL_CACHE SQL_NO_CACHE SQL_CALC_FOUND_ROWS`)

func (p phrase) selectList(params []Param) []SelectItem {
	var list []SelectItem
	for item := range p.items {
		if item.symbol(item.hi-1, '*') {
			return nil
		}
		value := item.cut(item.lo, item.find("AS"))
		if value.hi == item.lo+2 && item.isIdentifier(item.lo+1) && (item.kind(item.lo) == paramToken || item.kind(item.lo) == numberToken) {
			value.hi--
		}
		e := value.expr()
		_, end := item.column(item.lo)
		if list = append(list, SelectItem{e, value.hi < item.hi, e.Names && end == item.hi}); e.Form == Placeholder && params != nil {
			params[e.Param].Stored, params[e.Param].Cell = true, len(list)
		}
	}
	return list
}

var units = words(`MICROSECOND SECOND MINUTE HOUR DAY WEEK MONTH QUARTER YEAR SECOND_MICROSECOND MINUTE_MICROSECOND
	MINUTE_SECOND HOUR_MICROSECOND HOUR_SECOND HOUR_MINUTE DAY_MICROSECOND DAY_SECOND DAY_MINUTE DAY_HOUR YEAR_MONTH`)

// mentions reports whether the keyword stands anywhere in p, at any depth.
func (p phrase) mentions(keyword string) bool {
	for i := p.lo; i < p.hi; i++ {
		if p.is(i, keyword) {
			return true
		}
	}
	return false
}
