package property

import (
	"fmt"
	"slices"
	"strings"
)

// databaseName stands for the database's name, which differs in the twin.
const databaseName = "{db}"

// author writes statements. It never looks at the data, so a seed always gives the same ones.
type author struct {
	dice
	*schema
	server   server
	settings settings
	// alone is set if no other session writes, so that the schema may change.
	alone bool

	// qualifies is set while the session uses another database.
	qualifies bool
	altered   map[*table]bool
	highID    int

	// draft is the statement being written, and binds how often its values are arguments.
	draft step
	binds int
}

// arguments are written as markers first, so that clauses can be composed in any order.
const markerFormat = "\x01%d\x02"

func (a *author) value(sample any) string {
	if _, isSQL := sample.(raw); isSQL || !a.chance(a.binds) {
		return literal(sample)
	}
	a.draft.args = append(a.draft.args, sample)
	return fmt.Sprintf(markerFormat, len(a.draft.args)-1)
}

// finish turns the markers into placeholders.
func (a *author) finish(sql string) step {
	s := a.draft
	s.args = nil
	parts := strings.Split(sql, "\x01")
	for i, part := range parts[1:] {
		var n int
		number, rest, _ := strings.Cut(part, "\x02")
		_, _ = fmt.Sscan(number, &n)
		s.args, parts[i+1] = append(s.args, a.draft.args[n]), rest
	}
	s.sql = strings.Join(parts, "?")
	return s
}

func (s step) has(features ...string) bool {
	return !slices.ContainsFunc(features, func(feature string) bool { return !slices.Contains(s.features, feature) })
}

// uses notes a feature, so that the run can show that each one changed rows.
func (a *author) uses(feature string) { a.draft.features = append(a.draft.features, feature) }

func (a *author) name(t *table) string {
	if a.qualifies || a.chance(4) {
		return databaseName + "." + t.name
	} else if a.chance(20) {
		return "`" + t.name + "`"
	}
	return t.name
}

func (a *author) partition(t *table) string {
	if !t.partitioned || !a.chance(30) {
		return ""
	}
	a.uses("partition")
	return pick(a.dice, " PARTITION (p0)", " PARTITION (p1)", " PARTITION (p0, p1)")
}

func (a *author) other(t *table) *table {
	return pick(a.dice, slices.DeleteFunc(slices.Clone(a.tables), func(o *table) bool { return o == t })...)
}

func (t *table) writable() []*column {
	return slices.DeleteFunc(slices.Clone(t.columns), func(c *column) bool { return c.generated || c.managed })
}

func (a *author) good(c *column) string { return a.value(pick(a.dice, c.good...)) }

// stored returns a value to store in the column.
func (a *author) stored(c *column) string {
	switch {
	case a.chance(4):
		return a.value(pick(a.dice, c.odd...))
	case !c.notNull && a.chance(15), a.IntN(200) == 0:
		return a.value(nil)
	}
	return a.good(c)
}

// byKey names one row.
func (a *author) byKey(t *table, q string) string {
	var terms []string
	for _, c := range t.key {
		terms = append(terms, q+c.name+" = "+a.good(c))
	}
	return strings.Join(terms, " AND ")
}

// condition chooses rows of t, whose columns take the qualifier q.
func (a *author) condition(t *table, q string) string {
	switch a.IntN(12) {
	case 0:
		return a.condition(t, q) + " AND " + a.condition(t, q)
	case 1:
		return "(" + a.condition(t, q) + " OR " + a.condition(t, q) + ")"
	case 2:
		return a.byKey(t, q)
	case 3, 4:
		c := pick(a.dice, t.key...)
		return fmt.Sprintf("%s%s IN (%s, %s, %s)", q, c.name, a.good(c), a.good(c), a.good(c))
	case 5:
		return fmt.Sprintf("%sn BETWEEN %s AND %s", q, a.value(a.IntN(4)), a.value(3+a.IntN(5)))
	case 6:
		return q + "n " + pick(a.dice, "=", "<", ">=", "<>") + " " + a.good(t.n)
	case 7:
		return q + "s " + pick(a.dice, "LIKE ", "NOT LIKE ") + a.value(pick(a.dice, "b%", "%n%", "_"))
	}
	c := pick(a.dice, t.columns...)
	if c.unordered || c.managed || a.chance(20) {
		return q + pick(a.dice, t.writable()...).name + pick(a.dice, " IS NULL", " IS NOT NULL")
	}
	return q + c.name + pick(a.dice, " = ", " <=> ", " > ", " <= ", " <> ") + a.good(c)
}

// choice is a condition that may also read other tables, or differ from run to run.
func (a *author) choice(t *table, q, self string) string {
	o, n := a.other(t), a.IntN(16)
	if n < 2 && o.cascaded { // the statement's own cascades may change what the subquery reads
		a.draft.unpredictable = true
	}
	switch n {
	case 0:
		a.uses("subquery")
		return fmt.Sprintf("%sn %s (SELECT o.n FROM %s o WHERE %s)", q, pick(a.dice, "IN", "> ANY"), a.name(o), a.condition(o, "o."))
	case 1:
		a.uses("subquery")
		return fmt.Sprintf("%sEXISTS (SELECT 1 FROM %s o WHERE o.n = %sn)", a.maybe(30, "NOT "), a.name(o), self)
	case 2:
		a.uses("subquery")
		return fmt.Sprintf("%sn = (SELECT m FROM (SELECT MAX(n) AS m FROM %s) top)", q, a.name(t))
	case 3:
		a.uses("RAND()")
		a.draft.unpredictable = true
		return pick(a.dice, "RAND() < 0.4", q+"n > RAND() * 8", "MICROSECOND(SYSDATE(6)) % 2")
	case 4:
		a.uses("variable")
		if a.chance(50) {
			return q + "n > @v"
		}
		a.draft.unpredictable = true
		return "(@v := @v + 1) % 2"
	}
	return a.condition(t, q)
}

// order is total, so that both databases visit rows alike.
func (a *author) order(t *table, q string) string {
	terms := a.maybe(30, q+pick(a.dice, "n, ", "n DESC, ", "s, "))
	direction := a.maybe(50, " DESC")
	return " ORDER BY " + terms + strings.ReplaceAll(names(q, t.key), ",", direction+",") + direction
}

// write returns an INSERT, REPLACE, UPDATE or DELETE.
func (a *author) write(mayBind bool) step {
	a.draft, a.binds = step{writes: true}, 0
	if mayBind {
		a.binds = pick(a.dice, 0, 0, 50, 100, 100)
		a.draft.prepared, a.draft.queried = a.chance(20), a.chance(4)
	}
	t := pick(a.dice, a.tables...)
	if len(t.triggers) > 0 {
		a.uses("trigger")
	}
	if slices.Contains(t.triggers, keyTrigger) {
		a.uses("trigger that sets the key")
	}
	var sql string
	switch n := a.IntN(100); {
	case n < 46:
		sql = a.insert(t)
	case n < 74:
		sql = a.update(t)
	case n < 84:
		sql = a.joinedUpdate(t)
	case n < 95:
		sql = a.delete(t)
	default:
		sql = a.joinedDelete(t)
	}
	if mayBind {
		sql = a.maybe(4, "-- name: Write :exec\n") + a.maybe(4, "/* it's a ; comment */ ") + sql + a.maybe(6, pick(a.dice, ";", " -- tail", " /* tail */"))
	}
	return a.finish(sql)
}
