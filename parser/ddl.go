package parser

var objects = words(`TABLE TABLES VIEW DATABASE SCHEMA INDEX PROCEDURE FUNCTION TRIGGER EVENT PACKAGE
	USER ROLE SEQUENCE SERVER TABLESPACE`)

// object returns the index of the word that says what a CREATE, ALTER or DROP
// acts on.
func (p phrase) object() int {
	for i := p.lo + 1; i < p.hi; i++ {
		if p.in(i, objects) && !p.symbol(i-1, '=') {
			return i
		}
	}
	return p.hi
}

// defines reports whether the statement is DDL, or commits as DDL does.
func (p phrase) defines() bool {
	switch first := p.lo; {
	case p.reads(first, "RESET", "PERSIST"):
		return false
	case p.is(first, "ANALYZE"):
		return p.is(p.past(first+1, "NO_WRITE_TO_BINLOG", "LOCAL"), "TABLE", "TABLES")
	case p.is(first, "SET"):
		return p.is(first+1, "PASSWORD", "DEFAULT")
	default:
		return p.in(first, defining) || p.reads(first, "LOAD", "INDEX")
	}
}

func (p phrase) define(plan *Plan) {
	plan.Kind = Define
	if p.is(p.lo, "CREATE", "DROP") && p.cut(p.lo, p.object()).has("TEMPORARY") {
		plan.Kind = Other
	}
	switch object := p.object(); {
	case p.is(p.lo, "CREATE", "ALTER") && p.is(object, "EVENT"):
		// An event runs later on the server, out of every driver's sight.
		plan.Effects.addProgram(p.from(p.find("DO")))
	case p.is(p.lo, "CREATE") && p.is(object, "TABLE") && p.selects():
		plan.Effects.addMentions(p)
	}
	plan.Effects.addDefinition(p)
}

// selects reports whether a CREATE TABLE is filled from a query.
func (p phrase) selects() bool {
	for i := p.object() + 1; i < p.hi; i = p.next(i) {
		if p.is(i, "SELECT", "TABLE", "VALUES") || p.opensQuery(i) {
			return true
		}
	}
	return false
}

// addDefinition notes the rows that a DDL statement adds or takes away.
func (e *Effects) addDefinition(p phrase) {
	object := p.object()
	names := p.from(p.past(object+1, "IF", "NOT", "EXISTS"))
	first, end := names.name(names.lo)
	switch verb := p.lo; {
	case p.is(verb, "TRUNCATE"):
		name, _ := p.name(p.past(verb+1, "TABLE"))
		e.Moves = append(e.Moves, Move{"TRUNCATE", name, Name{}})
	case p.is(verb, "DROP", "CREATE") && p.is(object, "DATABASE", "SCHEMA"):
		if p.is(verb, "DROP") || p.is(verb+2, "REPLACE") {
			e.Moves = append(e.Moves, Move{"DROP DATABASE", Name{Schema: first.Table}, Name{}})
			e.Session = true // it may be the current one
		}
	case !p.is(object, "TABLE", "TABLES"):
	case p.cut(p.lo, object).has("TEMPORARY"):
		e.Temporary = append(e.Temporary, first)
	case p.is(verb, "DROP", "RENAME"):
		for item := range names.items {
			move := Move{Verb: "DROP TABLE"}
			move.From, _ = item.name(item.lo)
			if p.is(verb, "RENAME") {
				move.Verb = "RENAME TABLE"
				move.To, _ = item.name(item.find("TO") + 1)
			}
			e.Moves = append(e.Moves, move)
		}
	case p.is(verb, "CREATE"):
		if p.is(verb+2, "REPLACE") {
			e.Moves = append(e.Moves, Move{"CREATE OR REPLACE TABLE", first, Name{}})
		}
		if p.selects() {
			e.Writes = append(e.Writes, Target{Name: first, Events: Inserts})
		}
	case p.is(verb, "ALTER"):
		e.addAlteration(p.from(end), first, p.is(verb+1, "IGNORE") || p.is(verb+2, "IGNORE"))
	}
}

func (e *Effects) addAlteration(p phrase, table Name, ignore bool) {
	if ignore {
		e.Moves = append(e.Moves, Move{"ALTER IGNORE TABLE", table, Name{}})
	}
	for i := p.lo; i < p.hi; i = p.next(i) {
		switch {
		case p.is(i, "RENAME") && !p.is(i+1, "COLUMN", "INDEX", "KEY"):
			at := p.past(i+1, "TO", "AS")
			if p.symbol(at, '=') {
				at++
			}
			to, _ := p.name(at)
			e.Moves = append(e.Moves, Move{"RENAME TABLE", table, to})
		case p.is(i, "EXCHANGE", "CONVERT") && p.is(i+1, "PARTITION", "TABLE"):
			other, _ := p.name(p.from(i).find("TABLE") + 1)
			e.Moves = append(e.Moves, Move{"EXCHANGE PARTITION", table, other}, Move{"EXCHANGE PARTITION", other, table})
		case p.is(i, "DROP", "TRUNCATE", "DISCARD") && p.is(i+1, "PARTITION", "TABLESPACE"):
			e.Moves = append(e.Moves, Move{"dropping a partition or tablespace", table, Name{}})
		case p.is(i, "IMPORT") && p.is(i+1, "PARTITION", "TABLESPACE"):
			e.Writes = append(e.Writes, Target{Name: table, Events: Inserts})
		}
	}
}
