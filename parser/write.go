package parser

import (
	"slices"
	"strings"
)

// Verb is the kind of a write.
type Verb uint8

// The verbs.
const (
	Insert Verb = iota + 1
	Replace
	Update
	Delete
)

// Write locates the parts of an INSERT, REPLACE, UPDATE or DELETE.
type Write struct {
	Verb Verb
	// All is the statement without the comments around it.
	All    Span
	With   Span
	Hint   Span
	Ignore bool
	// From is the table references, with their partitions, aliases and hints.
	From   Span
	Tables []Table
	// Joined marks the multi-table syntax.
	Joined bool
	// Assignments belong to SET in an UPDATE, or to ON DUPLICATE KEY UPDATE.
	Assignments []Assignment
	Where       Expr
	Conditions  []Condition
	// Order, Limit and Returning include their keywords.
	Order, Limit, Returning Span

	Insertion

	// Variables holds the user variables that the statement assigns, as written.
	Variables []string
	// UsesInsertID marks a call of LAST_INSERT_ID, and SetsInsertID one with an argument.
	UsesInsertID, SetsInsertID bool
	// SetsVariables marks a SET_VAR hint.
	SetsVariables bool
	// Unrepeatable marks a statement that may choose other rows when it is
	// evaluated again under the same locks, as with RAND() or an inner LIMIT.
	Unrepeatable bool
	// QueryEdits make a query of the part of a DELETE or an INSERT that reads
	// rows. Above all they make every subquery a locking read.
	QueryEdits []Edit
}

// Table is a table or view among the references of a write.
type Table struct {
	Name  Name
	Alias string
	// Target marks one that may be written. An unqualified column in the SET of
	// a join marks them all.
	Target bool
}

// Ref returns the name by which the statement knows the table.
func (t Table) Ref() Name {
	if t.Alias != "" {
		return Name{Table: t.Alias}
	}
	return t.Name
}

// Answers reports whether a qualifier may mean this table.
func (t Table) Answers(qualifier Name) bool {
	ref := t.Ref()
	return strings.EqualFold(ref.Table, qualifier.Table) &&
		(ref.Schema == "" || qualifier.Schema == "" || strings.EqualFold(ref.Schema, qualifier.Schema))
}

// Means reports whether a qualifier means the table. Names that differ only in
// case are distinct on some servers, so an exact match goes first.
func (w *Write) Means(qualifier Name, t Table) bool {
	return t.Ref() == qualifier || t.Answers(qualifier) && !slices.ContainsFunc(w.Tables, func(other Table) bool { return other.Ref() == qualifier })
}

// Assignment is "column = value".
type Assignment struct {
	Column Column
	Value  Expr
	// Columns holds every word of Value that could be a column.
	Columns []Column
}

// Events returns what the write can do to a row of its targets.
func (w *Write) Events() Events {
	switch {
	case w.Verb == Update:
		return Updates
	case w.Verb == Delete:
		return Deletes
	case w.Verb == Replace:
		return Inserts | Deletes
	case len(w.Assignments) > 0:
		return Inserts | Updates
	}
	return Inserts
}

// maxDepth bounds the recursion over parentheses. Servers give up far sooner.
const maxDepth = 500

// write returns nil for a statement that it cannot read.
func (p phrase) write(params []Param) *Write {
	w := &Write{All: p.span(), Hint: p.hint}
	if p.malformed || !p.survey(w) {
		return nil
	}
	verb := p.pastWith()
	w.With = p.cut(p.lo, verb).span()
	body := p.past(verb+1, "LOW_PRIORITY", "HIGH_PRIORITY", "IGNORE")
	if p.is(verb, "DELETE") {
		body = p.past(body, "LOW_PRIORITY", "QUICK", "IGNORE")
	}
	w.Ignore = p.cut(verb, body).has("IGNORE")
	rest := p.from(body)
	if returning := rest.find("RETURNING"); p.dialect.MariaDB && returning < p.hi {
		w.Returning, rest = rest.from(returning).span(), rest.cut(body, returning)
	}
	var ok bool
	switch {
	case p.is(verb, "UPDATE"):
		w.Verb, ok = Update, rest.update(w, params)
	case p.is(verb, "DELETE"):
		w.Verb, ok = Delete, rest.delete(w, params)
	default:
		if w.Verb = Insert; p.is(verb, "REPLACE") {
			w.Verb = Replace
		}
		ok = verb == p.lo && rest.insert(w, params)
	}
	if !ok {
		return nil
	}
	w.dropCommonTables(p.cut(p.lo, verb))
	if w.Verb == Delete {
		w.QueryEdits, w.Unrepeatable = p.subqueryLocks(w.QueryEdits), len(w.Variables) > 0
		for i := p.lo; i < p.hi; i++ {
			w.Unrepeatable = w.Unrepeatable || p.is(i, "RAND", "UUID", "UUID_SHORT", "LIMIT") || p.symbol(i+1, '(') && p.isIdentifier(i) && !p.builtIn(i)
		}
	}
	slices.SortStableFunc(w.QueryEdits, func(a, b Edit) int { return a.Start - b.Start })
	return w
}

// survey notes the session state that the statement touches, and reports
// whether its depth is within bounds.
func (p phrase) survey(w *Write) bool {
	depth := 0
	for i := p.lo; i < p.hi; i++ {
		switch kind := p.tokens[i].kind; {
		case kind == userToken && p.raw(i+1) == ":=":
			w.Variables = append(w.Variables, p.raw(i))
		case kind == systemToken && (strings.HasSuffix(p.label(i), "last_insert_id") || strings.HasSuffix(p.label(i), "identity")):
			w.UsesInsertID = true
		case kind == wordToken && p.is(i, "LAST_INSERT_ID") && p.symbol(i+1, '('):
			w.UsesInsertID = true
			w.SetsInsertID = w.SetsInsertID || !p.symbol(i+2, ')')
		case kind != symbolToken:
		case p.symbol(i, ')'):
			depth--
		case p.symbol(i, '('):
			if depth++; depth > maxDepth || int(p.tokens[i].pair) >= p.hi {
				return false
			}
		}
	}
	slices.Sort(w.Variables)
	w.Variables = slices.Compact(w.Variables)
	w.SetsVariables = strings.Contains(strings.ToUpper(p.text[w.Hint.Start:w.Hint.End]), "SET_VAR")
	return true
}

// dropCommonTables removes the references that name a query of the WITH clause.
func (w *Write) dropCommonTables(with phrase) {
	for item := range with.from(with.past(with.lo, "WITH", "RECURSIVE")).items {
		name := Name{Table: item.value(item.lo)}
		w.Tables = slices.DeleteFunc(w.Tables, func(t Table) bool { return t.Name == name })
	}
}

// rowChoice reads WHERE, ORDER BY and LIMIT, and returns what stands before them.
func (p phrase) rowChoice(w *Write, params []Param) (phrase, bool) {
	limit := p.find("LIMIT")
	order := min(limit, p.findRow("ORDER", "BY"))
	for p.is(order-1, "FOR") && order < limit { // an index hint
		order = min(limit, p.from(order+1).findRow("ORDER", "BY"))
	}
	where := min(order, p.find("WHERE"))
	w.Limit, w.Order = p.from(limit).span(), p.cut(order, limit).span()
	if where == order {
		return p.cut(p.lo, where), true
	}
	condition := p.cut(where+1, order)
	w.Where, w.Conditions = condition.expr(), condition.conditions(nil)
	condition.noteComparisons(params)
	return p.cut(p.lo, where), !condition.empty()
}

func (p phrase) update(w *Write, params []Param) bool {
	p, ok := p.rowChoice(w, params)
	set := p.find("SET")
	if !ok || !p.cut(p.lo, set).references(w) {
		return false
	}
	if w.Assignments = p.from(set + 1).assignments(params); w.Assignments == nil {
		return false
	}
	for i := range w.Tables {
		table := &w.Tables[i]
		table.Target = !w.Joined || slices.ContainsFunc(w.Assignments, func(a Assignment) bool {
			return a.Column.Of.Table == "" || w.Means(a.Column.Of, *table)
		})
	}
	return true
}

// assignments returns nil unless every item of the list is one.
func (p phrase) assignments(params []Param) []Assignment {
	var list []Assignment
	for item := range p.items {
		column, at := item.column(item.lo)
		value := item.from(at + 1)
		if at == item.lo || !item.assigns(at) || value.empty() {
			return nil
		}
		a := Assignment{Column: column, Value: value.expr()}
		if a.Value.Names {
			a.Columns = value.columns()
		}
		if a.Value.Form == Placeholder && params != nil {
			params[a.Value.Param].Stored, params[a.Value.Param].Column = true, column.Name
		}
		list = append(list, a)
	}
	return list
}

func (p phrase) delete(w *Write, params []Param) bool {
	p, ok := p.rowChoice(w, params)
	from := p.find("FROM")
	targets, tables := p.cut(p.lo, from), p.from(from+1)
	if using := tables.find("USING"); from == p.lo && using < p.hi && !tables.cut(tables.lo, using).has("JOIN") {
		targets, tables = tables.cut(tables.lo, using), tables.from(using+1)
	}
	// A DELETE puts its table's alias before the partitions, and a query after them.
	_, alias := tables.name(tables.lo)
	all := tables.span()
	if partition := tables.find("PARTITION"); targets.empty() && alias < partition && partition < tables.hi {
		moved := tables.cut(alias, partition).span()
		w.QueryEdits = []Edit{{Span: moved}, {Span{all.End, all.End}, " " + p.text[moved.Start:moved.End]}}
		tables = tables.cut(tables.lo, partition)
	}
	if !ok || !tables.references(w) {
		return false
	}
	if w.From = all; targets.empty() {
		if w.Joined {
			return false
		}
		w.Tables[0].Target = true
		return true
	}
	w.Joined = true
	for item := range targets.items {
		name, end := item.name(item.lo)
		if end != item.hi && (end+2 != item.hi || !item.symbol(end+1, '*')) {
			return false
		}
		at := slices.IndexFunc(w.Tables, func(t Table) bool { return w.Means(name, t) })
		if at < 0 {
			return false
		}
		w.Tables[at].Target = true
	}
	return w.Order.Empty() && w.Limit.Empty()
}
