package property

import (
	"cmp"
	"fmt"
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
	const overflow, idConflict = 1690, 1869
	selects := slices.Contains(s.features, "INSERT SELECT")
	switch {
	case selects && ours.serverError() != 0 && theirs.serverError() != 0 && len(ours.rows.differences(theirs.rows)) == 0:
		return "an INSERT … SELECT with two faults reports the other one"
	case selects && (ours.serverError() == overflow) != (theirs.serverError() == overflow):
		return "an INSERT … SELECT evaluates its select list for other rows than those it keeps"
	case s.numbers == nil || s.numbers.auto == nil:
		return ""
	case theirs.serverError() == idConflict:
		return "an upsert does not run into the ids that the server had reserved for it"
	}
	ours.rows, ours.outcome = ours.rows.renumbered(s.numbers, before, ours.outcome)
	theirs.rows, theirs.outcome = theirs.rows.renumbered(s.numbers, before, theirs.outcome)
	if ours.equals(theirs) {
		return "gaps in generated ids"
	}
	if slices.Contains(s.features, "INSERT IGNORE") && ours.insertID == "0" && theirs.insertID == unusedID {
		if theirs.insertID = "0"; ours.equals(theirs) {
			return "LastInsertId is 0, not the id that was used up by a row that IGNORE skipped"
		}
	}
	return ""
}

// unusedID is the rank of a generated id that no row has.
const unusedID = "new id -1"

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
