package property

import (
	"cmp"
	"fmt"
	"regexp"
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
func knownDifference(s step, before contents, ours, theirs side) string {
	const notNull, truncated, wrongValue, overflow, idConflict = 1048, 1292, 1525, 1690, 1869
	ourError, theirError := ours.serverError(), theirs.serverError()
	inSelectList := func(number uint16) bool { return number == overflow || number == truncated }
	switch selects := s.has("INSERT SELECT"); {
	case selects && ourError != 0 && theirError != 0 && len(ours.rows.differences(theirs.rows)) == 0:
		return "an INSERT … SELECT with two faults reports the other one"
	case selects && ourError == 0 && inSelectList(theirError):
		return "an INSERT … SELECT does not fail on a row that its LIMIT drops"
	case s.has("conversion from BIT"):
		return "an INSERT … SELECT converts a BIT to another type by its bytes"
	case (ourError == wrongValue || ourError == truncated) && (before.hasZeroDateKey() || theirs.rows.hasZeroDateKey()):
		return "a write to a row with a zero date in its key fails under NO_ZERO_DATE"
	case ourError == notNull && s.has("several rows", "lookup"):
		return "outside strict mode, a NULL from a subquery for a NOT NULL column fails in a row that is sent alone"
	case s.numbers == nil || s.numbers.auto == nil:
		return ""
	case theirError == idConflict:
		return "an upsert does not run into the ids that the server had reserved for it"
	}
	ours.rows, ours.outcome = ours.rows.renumbered(s.numbers, before, ours.outcome)
	theirs.rows, theirs.outcome = theirs.rows.renumbered(s.numbers, before, theirs.outcome)
	if ours.equals(theirs) {
		return "gaps in generated ids"
	}
	if s.has("INSERT IGNORE") && theirs.insertID != theirs.lastInsertID {
		if theirs.insertID = ours.insertID; ours.equals(theirs) {
			return "the LastInsertId of an INSERT IGNORE that stores no generated id and skips rows"
		}
	}
	return ""
}

var zeroDate = regexp.MustCompile(`'\d{4}-(00|\d\d-00|02-30)`)

func (rows contents) hasZeroDateKey() bool {
	for id := range rows {
		if zeroDate.MatchString(id.key) {
			return true
		}
	}
	return false
}

// renumbered replaces the ids that a statement generated in t by their ranks,
// in the rows and in the outcome, since only their gaps may differ.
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
		if id.table == t {
			r = append(row{rank(r[0])}, r[1:]...)
		}
		ranked[id.table.idOf(r)] = r
	}
	if o.lastInsertID == o.insertID {
		o.lastInsertID = rank(o.lastInsertID)
	}
	o.insertID = rank(o.insertID)
	return ranked, o
}
