package property

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
)

// side is how a statement ended in one of the two databases.
type side struct {
	rows contents
	outcome
}

func (s side) equals(other side) bool {
	return len(s.rows.differences(other.rows)) == 0 && s.String() == other.String()
}

// knownDifference names the documented way in which lockstep differs from the
// plain driver here, or returns "". Each is counted, and none concerns the images.
func (tr *trial) knownDifference(s step, before contents, ours, theirs side) string {
	const notNull, duplicate, truncated, wrongValue, overflow, idConflict, unconvertible = 1048, 1062, 1292, 1525, 1690, 1869, 3988
	const dateOverflow = 1441
	ourError, theirError := ours.serverError(), theirs.serverError()
	inSelectList := func(number uint16) bool { return number == overflow || number == dateOverflow || number == truncated }
	differOnlyInCalls := side{ours.rows.except(tr.schema.counter), ours.outcome}.equals(side{theirs.rows.except(tr.schema.counter), theirs.outcome})
	losesInterpolation := tr.settings.interpolateParams && (tr.settings.wrapped || strings.Count(s.sql, "?") != len(s.args) || slices.ContainsFunc(s.args, hasBackslash))
	switch selects := s.has("INSERT SELECT"); {
	case (selects || s.has("REPLACE", "several rows")) && ourError != 0 && theirError != 0 && len(ours.rows.differences(theirs.rows)) == 0:
		return "an INSERT … SELECT or a REPLACE with two faults reports the other one"
	case selects && ourError == 0 && inSelectList(theirError):
		return "an INSERT … SELECT does not fail on a row that its LIMIT drops"
	case s.has("conversion from BIT"), s.has("conversion from DATE to a number"), s.has("conversion") && ourError != theirError:
		return "an INSERT … SELECT between unlike types, such as BIT to text or DATE to INT, converts by the printed value"
	case losesInterpolation && slices.Contains(s.args, any(2.5)):
		return "arguments are parameters despite interpolateParams, so a half rounds the other way"
	case losesInterpolation && strings.Contains(s.sql, " IN (") && slices.ContainsFunc(s.args, isDuration):
		return "arguments are parameters despite interpolateParams, and MySQL misreads a TIME parameter in a list"
	case !tr.server.isMariaDB() && s.has("DELETE") && strings.Contains(s.sql, "ORDER BY") && ourError+theirError == 0 &&
		ours.affected > theirs.affected && slices.ContainsFunc(tr.schema.within(s), (*table).referencesItself):
		return "a sorted DELETE goes on past a row that its own cascade removed, where MySQL stops"
	case tr.server.isMariaDB() && s.numbers != nil && s.has("INSERT IGNORE") && slices.Contains(s.numbers.constraints, checkConstraint) && differOnlyInCalls:
		return "on MariaDB, what a trigger wrote for a row that IGNORE skips by a CHECK is rolled back"
	case (ourError == wrongValue || ourError == truncated) && (before.hasZeroDateKey() || theirs.rows.hasZeroDateKey()):
		return "a write to a row with a zero date in its key fails under NO_ZERO_DATE"
	case (ourError == notNull || theirError == notNull && ourError != 0) && (selects || s.has("several rows")) && (s.has("lookup") || s.has("upsert", "key change") || s.numbers.needsTimestamp()):
		return "in a row that is sent alone, a NULL for a NOT NULL column fails otherwise if it is an expression's or a TIMESTAMP's"
	case tr.server.cascadesAboveInnoDB() && s.has("REPLACE") && tr.schema.isReferenced(s.numbers):
		return "a REPLACE obeys foreign keys where MySQL 9.6 would update the row in place"
	case tr.server.isMariaDB() && s.has("DELETE IGNORE", "LIMIT") && ourError+theirError == 0 && ours.affected < theirs.affected:
		return "on MariaDB, a row that DELETE IGNORE skips counts towards LIMIT"
	case s.has("INSERT IGNORE") && s.numbers != nil && slices.Contains(s.numbers.triggers, keyTrigger) &&
		ourError+theirError == 0 && theirs.affected == 0 && len(ours.rows.differences(theirs.rows)) == 0:
		return "RowsAffected counts the rows that were stored even after IGNORE passes over an error in a trigger"
	case s.has("INSERT IGNORE") && (s.has("empty row") || s.has("several rows")) && s.numbers != nil && slices.Contains(s.numbers.triggers, keyTrigger) && differOnlyInCalls:
		return "rows that are sent alone each fire their triggers, even after IGNORE passes over an error in one"
	case !tr.server.isMariaDB() && s.has("UPDATE", "trigger") && (ourError == notNull) != (theirError == notNull):
		return "MySQL can fail an UPDATE for a NULL that an earlier statement left in a table with triggers"
	case theirError == unconvertible, losesInterpolation && ourError == unconvertible:
		return "a parameter that the column's character set lacks is treated as a literal would be, or the reverse"
	case s.has("LAST_INSERT_ID(id)", "several rows") && strings.Contains(s.sql, "LAST_INSERT_ID()"):
		return "an upsert that both reads and sets LAST_INSERT_ID reads the ids of its own earlier rows"
	case s.numbers == nil || s.numbers.auto == nil:
		return ""
	case theirError == idConflict, tr.server.isMariaDB() && s.has("several rows") && (s.has("REPLACE") || s.has("upsert")) && theirError == duplicate:
		return "a row that is sent alone does not fail on the ids that the server had generated for earlier ones"
	}
	ours.rows, ours.outcome = ours.rows.renumbered(s.numbers, before, ours.outcome)
	theirs.rows, theirs.outcome = theirs.rows.renumbered(s.numbers, before, theirs.outcome)
	if ours.equals(theirs) {
		return "gaps in generated ids"
	}
	noneGenerated := theirs.insertID != theirs.lastInsertID || theirs.insertID == "0"
	switch theirs.insertID = ours.insertID; {
	case !noneGenerated || !ours.equals(theirs):
	case s.has("INSERT IGNORE"):
		return "the LastInsertId of an INSERT IGNORE that stores no generated id and skips rows"
	case s.has("LAST_INSERT_ID(id)", "trigger"):
		return "LastInsertId is the argument of LAST_INSERT_ID even where a trigger makes the server forget it"
	}
	return ""
}

func (s *schema) isReferenced(parent *table) bool {
	return slices.ContainsFunc(s.tables, func(t *table) bool {
		return slices.ContainsFunc(t.references, func(r reference) bool { return r.parent == parent })
	})
}

func (t *table) referencesItself() bool {
	return slices.ContainsFunc(t.references, func(r reference) bool { return r.parent == t })
}

func hasBackslash(arg any) bool {
	text, _ := arg.(string)
	return strings.Contains(text, `\`)
}

func isDuration(arg any) bool {
	text, _ := arg.(string)
	return strings.Count(text, ":") == 2 && !strings.Contains(text, " ")
}

func (t *table) needsTimestamp() bool {
	return t != nil && slices.ContainsFunc(t.columns, func(c *column) bool { return c.notNull && c.family == timestamp })
}

func (rows contents) except(t *table) contents {
	rows = maps.Clone(rows)
	maps.DeleteFunc(rows, func(id rowID, _ row) bool { return id.table == t })
	return rows
}

func (rows contents) hasZeroDateKey() bool {
	for id, r := range rows {
		for i, c := range id.table.key {
			if slices.Contains([]family{date, dateTime, timestamp}, c.family) && strings.HasPrefix(r[i], "'0000") {
				return true
			}
		}
	}
	return false
}

// renumbered replaces the ids that a statement generated in t by their ranks,
// in its rows, their children and the outcome, since only their gaps may differ.
func (rows contents) renumbered(t *table, before contents, o outcome) (contents, outcome) {
	old := map[string]bool{}
	for id, r := range before {
		old[r[0]] = old[r[0]] || id.table == t
	}
	generated := func(id string) bool { n, _ := strconv.Atoi(id); return n >= firstGeneratedID && !old[id] }
	var fresh []string
	for id, r := range rows {
		if id.table == t && generated(r[0]) {
			fresh = append(fresh, r[0])
		}
	}
	slices.SortFunc(fresh, func(a, b string) int { return cmp.Or(len(a)-len(b), strings.Compare(a, b)) })
	rank := func(id string) string {
		if generated(id) {
			return fmt.Sprint("new id ", slices.Index(fresh, id))
		}
		return id
	}
	ranked := make(contents, len(rows))
	for id, r := range rows {
		if r = slices.Clone(r); id.table == t {
			r[0] = rank(r[0])
		}
		for _, ref := range id.table.references {
			if i := slices.Index(id.table.columns, ref.columns[0]); ref.parent == t && (id.table != t || i > 0) {
				r[i] = rank(r[i])
			}
		}
		ranked[id.table.idOf(r)] = r
	}
	if o.lastInsertID == o.insertID || slices.Contains(fresh, o.lastInsertID) || o.insertID == "" { // Query has no result
		o.lastInsertID = rank(o.lastInsertID)
	}
	o.insertID = rank(o.insertID)
	return ranked, o
}
