package property

import (
	"fmt"
	"slices"
	"strings"
)

func (a *author) insert(t *table) string {
	verb, upserts := "INSERT", false
	switch n := a.IntN(100); {
	case n < 30:
	case n < 50:
		verb = "INSERT IGNORE"
	case n < 68:
		verb = "REPLACE"
	default:
		verb, upserts = verb+a.maybe(12, " IGNORE"), true
	}
	a.uses(verb)
	a.draft.numbers, a.draft.unpredictable = t, t.randomKey
	sql := verb + a.maybe(90, " INTO") + " " + a.name(t) + a.partition(t)

	columns := slices.DeleteFunc(t.writable(), func(c *column) bool { return !c.required && a.chance(30) })
	if len(columns) == 0 || a.chance(20) {
		columns = t.writable()
		a.Shuffle(len(columns), func(i, j int) { columns[i], columns[j] = columns[j], columns[i] })
	}
	selects := false
	switch n := a.IntN(100); {
	case n < 3:
		a.uses("empty row")
		sql += pick(a.dice, " VALUES ()", " () VALUES (), ()")
	case n < 13:
		a.uses("INSERT SET")
		cells := a.cells(t, columns)
		for i, c := range columns {
			cells[i] = c.name + " = " + cells[i]
		}
		sql += " SET " + strings.Join(cells, ", ")
	case n < 30:
		selects = true
		sql += " (" + names("", columns) + ") " + a.query(t, columns)
	case n < 42 && !a.altered[t]:
		columns = slices.DeleteFunc(slices.Clone(t.columns), func(c *column) bool { return c.invisible || c == spare })
		sql += a.rows(t, columns)
	default:
		sql += " (" + names("", columns) + ")" + a.rows(t, columns)
	}
	if upserts {
		sql += a.onDuplicate(t, columns, selects)
	}
	return sql
}

func (a *author) rows(t *table, columns []*column) string {
	rows := make([]string, pick(a.dice, 1, 1, 1, 2, 2, 3, 5))
	if len(rows) > 1 {
		a.uses("several rows")
	}
	for i := range rows {
		rows[i] = "(" + strings.Join(a.cells(t, columns), ", ") + ")"
	}
	return " VALUES " + strings.Join(rows, ", ")
}

func (a *author) cells(t *table, columns []*column) []string {
	cells := make([]string, len(columns))
	for i, c := range columns {
		switch {
		case c.generated || c.managed || !c.required && a.chance(6):
			cells[i] = "DEFAULT"
		case c.auto && a.chance(45):
			a.uses("generated id")
			cells[i] = a.value(pick[any](a.dice, nil, nil, 0))
		case c.auto && a.chance(6):
			a.highID += 1000
			cells[i] = a.value(a.highID)
		case c.columnType == intType && a.chance(8):
			a.uses("expression")
			cells[i] = pick(a.dice, "(@v := @v + 1)", "LAST_INSERT_ID() % 7", "@v + 1", "LENGTH('abc')")
		case c.columnType == wordType && a.chance(6):
			a.uses("expression")
			cells[i] = "CONCAT(" + a.good(c) + ", 'x')"
		case (c.columnType == intType || c.columnType == wordType) && a.chance(2):
			a.uses("RAND()")
			a.draft.unpredictable = true
			cells[i] = "FLOOR(RAND() * 9)"
		default:
			cells[i] = a.stored(c)
		}
	}
	// Most references should find a parent.
	for _, r := range t.references {
		offset, looksUp, null := a.IntN(3), r.parent != t && a.chance(70), a.chance(50)
		for j, c := range r.columns {
			if i := slices.Index(columns, c); i >= 0 && looksUp {
				a.uses("lookup")
				cells[i] = fmt.Sprintf("(SELECT p.%s FROM %s p ORDER BY %s LIMIT %d, 1)", r.parentColumns[j].name, a.name(r.parent), names("p.", r.parent.key), offset)
			} else if i >= 0 && null && !c.notNull {
				cells[i] = "NULL"
			}
		}
	}
	return cells
}

// query is the SELECT of an INSERT … SELECT.
func (a *author) query(t *table, columns []*column) string {
	a.uses("INSERT SELECT")
	source := pick(a.dice, t, a.other(t))
	list := make([]string, len(columns))
	for i, c := range columns {
		alike := slices.DeleteFunc(source.writable(), func(from *column) bool { return from.columnType != c.columnType })
		switch {
		case c.auto && a.chance(60):
			list[i] = "NULL"
		case len(alike) > 0 && a.chance(85):
			if list[i] = "q." + pick(a.dice, alike...).name; a.chance(35) {
				list[i] = a.change(c, list[i])
			}
		case !c.auto && !c.unordered && a.chance(15):
			a.uses("conversion")
			from := pick(a.dice, source.writable()...)
			if list[i] = "q." + from.name; from.family == bits {
				a.uses("conversion from BIT")
			} else if from.family == date && c.family <= bits {
				a.uses("conversion from DATE to a number")
			}
		default:
			list[i] = a.stored(c)
		}
	}
	with, from := "", a.name(source)
	if a.chance(12) && !slices.ContainsFunc(source.columns, func(c *column) bool { return c.invisible }) {
		a.uses("CTE")
		with, from = "WITH picked AS (SELECT * FROM "+from+") ", "picked"
	}
	return fmt.Sprintf("%sSELECT %s FROM %s q WHERE %s%s LIMIT %d", with, strings.Join(list, ", "), from, a.condition(source, "q."), a.order(source, "q."), 1+a.IntN(4))
}

func (a *author) onDuplicate(t *table, inserted []*column, selects bool) string {
	a.uses("upsert")
	alias, own := "", ""
	if !selects && !a.server.isMariaDB() && a.chance(30) {
		a.uses("row alias")
		alias = " AS new"
	}
	if alias != "" || selects {
		own = t.name + "."
	}
	var assignments []string
	for _, c := range a.assigned(t, 15) {
		var value string
		switch {
		case !slices.Contains(inserted, c) || a.chance(40):
			value = a.newValue(t, c, own)
		case alias != "":
			value = "new." + c.name
		case selects && c == t.n && a.chance(50):
			value = "q.n"
		default:
			value = "VALUES(" + own + c.name + ")"
		}
		assignments = append(assignments, own+c.name+" = "+value)
	}
	if t.auto != nil && a.chance(30) {
		a.uses("LAST_INSERT_ID(id)")
		assignments = append(assignments, own+"k0 = LAST_INSERT_ID("+own+"k0)")
	}
	return alias + " ON DUPLICATE KEY UPDATE " + strings.Join(assignments, ", ")
}
