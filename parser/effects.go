package parser

import (
	"slices"
	"strings"
)

// Events is a set of the things that can happen to a row.
type Events uint8

// The events.
const (
	Inserts Events = 1 << iota
	Updates
	Deletes

	AnyEvent = Inserts | Updates | Deletes
)

// Target is a table or view that may be written.
type Target struct {
	Name   Name
	Events Events
	// Columns holds the columns that an update assigns, or nil if they are unknown.
	Columns []string
}

// Move is DDL that takes the rows out of From and, if To is set, puts them
// there. A From with no Table is a whole schema.
type Move struct {
	Verb     string
	From, To Name
}

// Effects lists what a statement or a stored program may do. It can name too
// much, and never too little.
type Effects struct {
	Writes []Target
	Moves  []Move
	// Functions holds the calls that may be of stored functions.
	Functions  []Name
	Procedures []Name
	// BuiltIns holds the other calls. Not every server has each function built in.
	BuiltIns []Name
	// Temporary holds the temporary tables that a program creates.
	Temporary []Name
	// Sources holds the tables and views that are read.
	Sources []Name
	// Assigned holds the columns of NEW that a trigger may set, in lower case.
	Assigned []string
	// Dynamic marks a program that runs SQL which it builds itself.
	Dynamic bool
	// Completes marks a program that may begin, commit or roll back.
	Completes bool
	// Defines marks a program that may run DDL.
	Defines bool
	// Session marks a change to the session's settings or current schema.
	Session bool
	// Volatile marks a program whose values may differ from run to run.
	Volatile bool

	countsRows bool
}

// Program returns the effects of the CREATE statement of a trigger, routine or
// view, as SHOW CREATE prints it.
func Program(definition string, dialect Dialect) *Effects {
	p := lex(definition, dialect)
	_, body := p.name(p.past(p.object()+1, "IF", "NOT", "EXISTS"))
	if p.is(p.object(), "TRIGGER") {
		body = p.findRow("FOR", "EACH", "ROW") + 3
	} else if p.symbol(body, '(') {
		body = p.next(body)
	}
	e := new(Effects)
	e.addProgram(p.from(body))
	return e
}

// addProgram notes the effects of any sequence of statements, without knowing
// the flow of control around them.
func (e *Effects) addProgram(p phrase) {
	e.addMentions(p)
	for lo := p.lo; lo < p.hi; {
		hi := lo
		for hi < p.hi && !p.symbol(hi, ';') {
			hi++
		}
		e.addEmbedded(p.cut(lo, hi))
		lo = hi + 1
	}
}

// addEmbedded looks for the statement that ends p, after any THEN, DO, label
// or handler declaration.
func (e *Effects) addEmbedded(p phrase) {
	receives := false // the rest are the targets of INTO, or arguments that a procedure may set
	for i := p.lo; i < p.hi; i++ {
		rest := p.from(i)
		receives = receives || p.is(i, "CALL", "INTO")
		switch {
		case p.kind(i) == nameToken && strings.EqualFold(p.value(i), "new"), p.is(i, "NEW"):
			if column, end := p.column(i); p.assigns(end) && (p.is(i-1, "SET") || p.symbol(i-1, ',') || !p.symbol(end, '=')) || receives {
				e.Assigned = append(e.Assigned, strings.ToLower(column.Name))
			}
		case p.kind(i) != wordToken, p.is(i-1, "SELECT", "WHERE", "AND", "OR", "BY"), p.symbol(i-1, ','), p.symbol(i-1, '='):
			// No statement starts here.
		case p.is(i, "INSERT", "REPLACE") && !p.symbol(i+1, '('), p.is(i, "DELETE"), p.is(i, "UPDATE") && (!p.is(i-1, "FOR") || rest.has("SET")):
			e.addWrite(rest, rest.write(nil))
			return
		case p.is(i, "LOAD") && p.is(i+1, "DATA", "XML"):
			name, _ := p.name(rest.findRow("INTO", "TABLE") + 2)
			e.Writes = append(e.Writes, Target{Name: name, Events: Inserts | Deletes})
			return
		case p.is(i, "CALL"):
			name, _ := p.name(i + 1)
			e.Procedures = append(e.Procedures, name)
		case p.is(i, "PREPARE", "EXECUTE", "BINLOG"):
			e.Dynamic = true
		case p.is(i, "COMMIT", "ROLLBACK", "SAVEPOINT", "XA", "LOCK") && !p.is(i+1, "IN", "INSTANCE"):
			e.Completes = true
		case p.reads(i, "SET", "STATEMENT") && rest.has("FOR"):
			i = rest.find("FOR")
			e.Completes = e.Completes || p.is(i+1, "BEGIN", "UNLOCK", "USE", "SET")
		case p.is(i, "SET") && !p.is(i-1, "CHARACTER"):
			var plan Plan
			p.from(i + 1).set(&plan)
			e.Completes = e.Completes || !plan.Autocommit.Empty() || plan.AutocommitUnclear || rest.defines()
			e.Session = e.Session || rest.setsTracked()
		case p.startsDefinition(i):
			var plan Plan
			rest.define(&plan)
			e.Completes = e.Completes || plan.Kind == Define
			e.Defines = e.Defines || plan.Kind == Define && !p.is(i, "START")
			e.Writes = append(e.Writes, plan.Effects.Writes...)
			e.Moves, e.Temporary = append(e.Moves, plan.Effects.Moves...), append(e.Temporary, plan.Effects.Temporary...)
			return
		}
	}
}

// startsDefinition tells a statement from a function or column that has the
// name of an unreserved keyword.
func (p phrase) startsDefinition(i int) bool {
	return p.from(i).defines() && p.isIdentifier(i+1) &&
		(p.is(i, "CREATE", "ALTER", "DROP", "RENAME", "TRUNCATE", "GRANT", "REVOKE", "FLUSH", "RESET") ||
			p.is(i+1, "TRANSACTION", "TABLE", "TABLES", "INDEX", "LOCAL", "NO_WRITE_TO_BINLOG"))
}

// tracked holds parts of the names of the settings that capture depends on, and
// that outlive a routine. A local variable may have any other name.
var tracked = []string{"names", "charset", "character", "completion_type", "foreign_key_checks", "isolation", "safe_updates", "execution_time"}

func (p phrase) setsTracked() bool {
	for i := p.lo; i < p.hi; i++ {
		if label := p.label(i); slices.ContainsFunc(tracked, func(part string) bool { return strings.Contains(label, part) }) {
			return true
		}
	}
	return false
}

// addWrite notes the targets of a write or, if it is unreadable, every name in it.
func (e *Effects) addWrite(p phrase, w *Write) {
	if w == nil {
		for i := p.lo; i < p.hi; i++ {
			if name, _ := p.name(i); name.Table != "" && !p.symbol(i-1, '.') {
				e.Writes = append(e.Writes, Target{Name: name, Events: AnyEvent})
			}
		}
		return
	}
	var columns []string
	for _, a := range w.Assignments {
		columns = append(columns, a.Column.Name)
	}
	for _, table := range w.Tables {
		if table.Target {
			e.Writes = append(e.Writes, Target{table.Name, w.Events(), columns})
		}
	}
}

// clauses holds the reserved words that start or end a list of tables.
var clauses = words(`FROM USING JOIN STRAIGHT_JOIN TABLE UPDATE LOW_PRIORITY IGNORE LATERAL
	WHERE GROUP HAVING ORDER LIMIT UNION EXCEPT INTERSECT SET INTO SELECT DELETE`)

// addMentions notes the functions that are called and the tables that are read.
func (e *Effects) addMentions(p phrase) {
	type level struct{ query, tables bool }
	levels := make([]level, 1, 8)
	expected := false // a table may stand at this token
	for i := p.lo; i < p.hi; i++ {
		now := &levels[len(levels)-1]
		wasExpected := expected
		expected = false
		switch kind := p.kind(i); {
		case kind == userToken || kind == systemToken:
			e.Volatile = true
		case p.symbol(i, '('):
			levels = append(levels, level{tables: wasExpected})
			expected = wasExpected
		case p.symbol(i, ')') && len(levels) > 1:
			levels = levels[:len(levels)-1]
		case p.symbol(i, ','):
			expected = now.tables
		case p.symbol(i, ';'):
			*now = level{}
		case p.symbol(i, '{'), p.symbol(i-1, '{') && p.is(i, "OJ"):
			expected = wasExpected
		case kind != wordToken && kind != nameToken:
		case !p.in(i, clauses):
			i = e.addName(p, i, wasExpected) - 1
		case p.is(i, "FROM", "USING"):
			expected = now.query && !now.tables
			now.tables = now.tables || expected
		case p.is(i, "JOIN", "STRAIGHT_JOIN", "TABLE"), p.is(i, "UPDATE") && !p.is(i-1, "FOR", "KEY"):
			now.tables, expected = true, true
			e.Volatile = e.Volatile || p.is(i, "TABLE")
		case p.is(i, "LOW_PRIORITY", "IGNORE", "LATERAL"), p.is(i-1, "FOR"): // FOR ORDER BY is in an index hint
			expected = wasExpected
		default:
			*now = level{query: now.query || p.is(i, "SELECT", "DELETE")}
			e.Volatile = e.Volatile || p.is(i, "SELECT")
		}
	}
}

// addName notes the name at i, and returns the index after it.
func (e *Effects) addName(p phrase, i int, isTable bool) int {
	name, end := p.name(i)
	if e.Volatile = e.Volatile || p.volatile(i); isTable {
		e.Sources = appendNew(e.Sources, name)
	}
	switch {
	case !p.symbol(end, '(') || p.is(i-1, "INTO", "CALL"):
	case end > i+1 || !p.builtIn(i):
		e.Functions = appendNew(e.Functions, name)
	case p.is(i, "ROW_COUNT"):
		e.countsRows = true
	case !p.in(i, operators) && !p.is(i, "VALUES", "COUNT", "NOW"):
		e.BuiltIns = appendNew(e.BuiltIns, name)
	}
	return end
}

// appendNew drops repeats among the latest few names, which is cheap and
// enough for generated SQL.
func appendNew(names []Name, name Name) []Name {
	if slices.Contains(names[max(0, len(names)-16):], name) {
		return names
	}
	return append(names, name)
}
