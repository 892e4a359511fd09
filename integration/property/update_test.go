package property

import (
	"fmt"
	"slices"
	"strings"
)

// assigned picks the columns to set, with a key among them so many times in a hundred.
func (a *author) assigned(t *table, keyPercent int) []*column {
	columns := slices.DeleteFunc(t.writable(), func(c *column) bool { return slices.Contains(t.key, c) })
	a.Shuffle(len(columns), func(i, j int) { columns[i], columns[j] = columns[j], columns[i] })
	columns = columns[:1+a.IntN(2)]
	if a.chance(keyPercent) {
		a.uses("key change")
		columns = slices.Insert(columns[a.IntN(2):], 0, pick(a.dice, t.key...))
		if a.chance(30) {
			slices.Reverse(columns)
		}
	}
	return columns
}

func (a *author) change(c *column, of string) string {
	return strings.ReplaceAll(pick(a.dice, c.changes...), "#", of)
}

func (a *author) newValue(t *table, c *column, q string) string {
	switch n := a.IntN(100); {
	case n < 40:
		return a.change(c, q+c.name)
	case n < 45:
		return q + c.name
	case n < 48 && !c.required && !c.auto:
		a.draft.unpredictable = a.draft.unpredictable || t.randomKey
		return "DEFAULT"
	case n < 56 && c.columnType == intType:
		return q + "n + " + a.good(c)
	}
	return a.stored(c)
}

func anyUnique(columns []*column) bool {
	return slices.ContainsFunc(columns, func(c *column) bool { return c.unique })
}

func (a *author) modifiers(verb string) (sql string, ignores bool) {
	a.uses(verb)
	if sql = verb; a.chance(4) {
		a.uses("hint")
		sql += " /*+ SET_VAR(sort_buffer_size = 1M) */"
	}
	if ignores = a.chance(15); ignores {
		a.uses(verb + " IGNORE")
		sql += " IGNORE"
	}
	return sql, ignores
}

// tail writes WHERE, ORDER BY and LIMIT. If the order of rows matters and is
// left to the server, the twin may rightly differ.
func (a *author) tail(t *table, q, self string, orderMatters bool) (with, tail string) {
	switch n := a.IntN(100); {
	case n < 25:
		return "", " WHERE " + a.byKey(t, q) + a.maybe(20, " AND "+a.condition(t, q))
	case n < 30 && !a.server.isMariaDB():
		a.uses("CTE")
		o := a.other(t)
		a.draft.unpredictable = a.draft.unpredictable || o.cascaded
		with = fmt.Sprintf("WITH c AS (SELECT n FROM %s) ", a.name(o))
		tail = " WHERE " + q + "n IN (SELECT n FROM c)"
	case n < 94:
		tail = " WHERE " + a.choice(t, q, self)
	}
	limits := a.chance(25)
	if (limits || orderMatters) && a.chance(80) || a.chance(10) {
		tail += a.order(t, q)
	} else if limits || orderMatters {
		a.draft.unpredictable = true
		if a.chance(30) {
			a.uses("RAND()")
			tail += " ORDER BY RAND()"
		}
	}
	if limits {
		a.uses("LIMIT")
		tail += " LIMIT " + a.value(a.IntN(4))
	}
	return with, tail
}

func (a *author) update(t *table) string {
	sql, ignores := a.modifiers("UPDATE")
	sql += " " + a.name(t) + a.partition(t)
	q, self := "", t.name+"."
	if a.chance(20) {
		sql, q, self = sql+" AS a", "a.", "a."
	}
	if slices.Contains(t.constraints, "KEY by_n (n)") && a.chance(10) {
		a.uses("hint")
		sql += pick(a.dice, " FORCE", " IGNORE") + " INDEX (by_n)"
	}
	columns := a.assigned(t, 25)
	orderMatters := anyUnique(columns) || ignores
	assignments := make([]string, len(columns))
	for i, c := range columns {
		value := a.newValue(t, c, q)
		if c.columnType == intType && a.chance(30) {
			switch a.IntN(4) {
			case 0:
				a.uses("variable")
				value, orderMatters = "(@v := @v + 1)", true
			case 1:
				a.uses("subquery")
				value = fmt.Sprintf("(SELECT COUNT(*) FROM %s o WHERE o.n <= %sn)", a.name(a.other(t)), self)
			case 2:
				value, orderMatters = "LAST_INSERT_ID(ABS("+q+"n) + 1)", true
			default:
				a.uses("RAND()")
				value, a.draft.unpredictable = "FLOOR(RAND() * 20)", true
			}
		}
		assignments[i] = q + c.name + " = " + value
	}
	with, tail := a.tail(t, q, self, orderMatters)
	return with + sql + " SET " + strings.Join(assignments, ", ") + tail
}

func (a *author) delete(t *table) string {
	sql, ignores := a.modifiers("DELETE")
	sql += " FROM " + a.name(t)
	q, self := "", t.name+"."
	if !a.server.isMariaDB() && a.chance(15) {
		sql, q, self = sql+" AS a", "a.", "a."
	}
	sql += a.partition(t)
	refersToItself := slices.ContainsFunc(t.references, func(r reference) bool { return r.parent == t })
	with, tail := a.tail(t, q, self, ignores || refersToItself)
	return with + sql + tail
}

// join joins t, as a, with a table b. The server picks the order of a join's
// rows, and does not say which values a join reads from rows that it writes.
func (a *author) join(t *table) (from string, b *table) {
	b = pick(a.dice, t, a.other(t), a.other(t), a.other(t))
	on := pick(a.dice, "a.n = b.n", "a.n = b.n + 1", "a.s = b.s", "a.n < b.n")
	if len(t.references) > 0 && a.chance(50) {
		r := pick(a.dice, t.references...)
		b, on = r.parent, "("+names("a.", r.columns)+") = ("+names("b.", r.parentColumns)+")"
	}
	if b == t {
		a.uses("self-join")
		a.draft.unpredictable = true
	}
	return fmt.Sprintf("%s a %s %s b ON %s", a.name(t), pick(a.dice, "JOIN", "JOIN", "LEFT JOIN", "STRAIGHT_JOIN"), a.name(b), on), b
}

func (a *author) joinedUpdate(t *table) string {
	sql, ignores := a.modifiers("UPDATE")
	a.uses("joined UPDATE")
	var assignments []string
	assign := func(t *table, q string) {
		columns := a.assigned(t, 12)
		a.draft.unpredictable = a.draft.unpredictable || anyUnique(columns) || ignores
		for _, c := range columns {
			value := a.newValue(t, c, q)
			a.draft.unpredictable = a.draft.unpredictable || c != t.n && slices.Contains(columns, t.n)
			assignments = append(assignments, q+c.name+" = "+value)
		}
	}
	assign(t, "a.")
	if a.chance(20) {
		rows := fmt.Sprintf("SELECT %s AS n UNION SELECT %s", a.value(a.IntN(4)), a.value(4+a.IntN(4)))
		with, source := "", "("+rows+") b"
		if !a.server.isMariaDB() && a.chance(50) {
			a.uses("CTE")
			with, source = "WITH b AS ("+rows+") ", "b"
		}
		return fmt.Sprintf("%s%s %s a, %s SET %s WHERE a.n = b.n", with, sql, a.name(t), source, strings.Join(assignments, ", "))
	}
	from, b := a.join(t)
	if a.chance(30) {
		a.uses("several targets")
		a.draft.unpredictable = true
		assign(b, "b.")
	} else if a.chance(20) {
		a.draft.unpredictable = true
		assignments = []string{"a.s = b.s"}
	}
	return sql + " " + from + " SET " + strings.Join(assignments, ", ") + a.maybe(60, " WHERE "+a.choice(t, "a.", "a."))
}

func (a *author) joinedDelete(t *table) string {
	sql, ignores := a.modifiers("DELETE")
	a.uses("joined DELETE")
	from, b := a.join(t)
	targets := pick(a.dice, "a", "a", "a.*", "b", "a, b", "b, a")
	if strings.Contains(targets, ",") {
		a.uses("several targets")
	}
	// A cascade can take rows away from under the join.
	a.draft.unpredictable = a.draft.unpredictable || ignores || len(t.references)+len(b.references) > 0
	where := " WHERE " + a.choice(t, "a.", "a.")
	if a.chance(30) {
		return sql + " FROM " + targets + " USING " + from + where
	}
	return sql + " " + targets + " FROM " + from + where
}
