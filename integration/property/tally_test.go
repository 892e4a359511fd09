package property

import (
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	stdsync "sync"
	"testing"

	"github.com/lockstep-sql/lockstep/driver"
)

// tally counts what a run covered, so that it cannot pass by refusing, failing or matching nothing.
type tally struct {
	mu     stdsync.Mutex
	counts map[string]int
}

const (
	writes    = "writes"
	effective = "writes that changed rows"
	refusals  = "writes refused"
)

func newTally() *tally { return &tally{counts: map[string]int{}} }

func (y *tally) add(what string, n int) {
	y.mu.Lock()
	defer y.mu.Unlock()
	y.counts[what] += n
}

// knownRefusals holds the only reasons for which a generated statement may be
// refused, each with the features that the statement must have.
var knownRefusals = []struct {
	reason   string
	features []string
}{
	{"rows that differ from run to run, and foreign keys cascade from them", []string{"RAND()"}},
	{"rows that differ from run to run, and foreign keys cascade from them", []string{"upsert"}},
	{"differs from the rows found", []string{"trigger that sets the key"}},
	{"rows that differ from run to run, and foreign keys cascade from them", []string{"other writers"}},
	{"that its own cascades change too", nil},
	{"holds a date that this sql_mode forbids", nil},
	{"an expression for the AUTO_INCREMENT column beside LAST_INSERT_ID", []string{"LAST_INSERT_ID(id)"}},
	{"a TIMESTAMP that is ambiguous in the session's time zone", []string{"INSERT SELECT"}},
	{"in a way that cannot be followed", []string{"key change", "joined UPDATE"}},
	{"in a way that cannot be followed", []string{"key change", "UPDATE", "subquery"}},
	{"in a way that cannot be followed", []string{"key change", "UPDATE", "CTE"}},
	{"in a way that cannot be followed", []string{"key change", "trigger"}},
}

func isKnownRefusal(s step, reason string) bool {
	for _, known := range knownRefusals {
		if strings.Contains(reason, known.reason) && s.has(known.features...) {
			return true
		}
	}
	return false
}

var tableName = regexp.MustCompile(`\S*\b[su]_\d\b\S*`)

// count notes a step's outcome, and returns an error for one that no step should have.
func (y *tally) count(s step, o outcome) error {
	const syntax = 1064
	if s.writes {
		y.add(writes, 1)
	}
	switch {
	case errors.Is(o.err, driver.ErrUnsupported):
		reason, _, _ := strings.Cut(strings.TrimPrefix(o.err.Error(), driver.ErrUnsupported.Error()), ";")
		y.add(refusals, 1)
		y.add("refused"+tableName.ReplaceAllString(reason, "T"), 1)
		if !isKnownRefusal(s, reason) {
			return fmt.Errorf("unexpected refusal: %w", o.err)
		}
	case o.serverError() == syntax:
		return o.err
	case o.serverError() != 0:
		y.add(fmt.Sprint("error ", o.serverError()), 1)
	}
	return nil
}

func (y *tally) changedRows(s step) {
	y.add(effective, 1)
	for _, feature := range slices.Compact(slices.Sorted(slices.Values(s.features))) {
		y.add("changed rows with "+feature, 1)
	}
}

// report prints the counts, and fails a run that proved too little.
func (y *tally) report(t *testing.T) {
	var lines strings.Builder
	for _, what := range slices.Sorted(maps.Keys(y.counts)) {
		fmt.Fprintf(&lines, "\n%8d %s", y.counts[what], what)
	}
	t.Log(lines.String())
	if total := y.counts[writes]; total >= 1000 && (y.counts[refusals] > total/100 || y.counts[effective] < total/5) {
		t.Errorf("of %d writes, %d were refused and only %d changed rows", total, y.counts[refusals], y.counts[effective])
	}
}
