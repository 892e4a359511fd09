package wire

import (
	sqldriver "database/sql/driver"
	"strconv"
)

// Script is a list of statements under construction. Write a statement's text
// and arguments, then end it with Do, Rows, Count or Result.
type Script struct {
	// Text is the SQL so far. Append to it freely.
	Text []byte

	args  []sqldriver.NamedValue
	steps []step
	// Where the unfinished statement starts.
	textStart, argStart int
}

// Visit receives a row, which is valid only during the call.
type Visit func(row []sqldriver.Value) error

// Outcome is what a write reports.
type Outcome struct {
	Affected int64
	// InsertID is the server's own report for a Result step. For a Count step it
	// means something only if the write generated an id.
	InsertID uint64
	// Done is set once the server has reported.
	Done bool
}

type step struct {
	start, end int
	// tail is the end of the query that reads a Count step's outcome.
	tail     int
	args     []sqldriver.NamedValue
	describe func(sqldriver.Rows)
	visit    Visit
	outcome  *Outcome
}

func (s step) counts() bool { return s.tail > s.end }

// Write appends SQL.
func (s *Script) Write(parts ...string) *Script {
	for _, part := range parts {
		s.Text = append(s.Text, part...)
	}
	return s
}

// Number appends an integer.
func (s *Script) Number(n int) *Script {
	s.Text = strconv.AppendInt(s.Text, int64(n), 10)
	return s
}

// Separate writes a comma before every item of a list but the first.
func (s *Script) Separate(i int) *Script {
	if i > 0 {
		s.Text = append(s.Text, ',')
	}
	return s
}

// Bind gives a value to the next placeholder, which makes the statement a prepared one.
func (s *Script) Bind(value sqldriver.Value) {
	s.args = append(s.args, sqldriver.NamedValue{Ordinal: len(s.args) - s.argStart + 1, Value: value})
}

// Do ends a statement whose outcome is not needed.
func (s *Script) Do() { s.end(step{}, "") }

// Rows ends a query.
func (s *Script) Rows(visit Visit) { s.end(step{visit: visit}, "") }

// Described ends a query whose columns are needed too.
func (s *Script) Described(describe func(sqldriver.Rows), visit Visit) {
	s.end(step{describe: describe, visit: visit}, "")
}

// Count ends a write that can share a packet with queries. The driver drops a
// write's own reply from such a packet, so a query reads the outcome.
func (s *Script) Count(outcome *Outcome) {
	s.end(step{outcome: outcome}, ";SELECT ROW_COUNT() `$`,LAST_INSERT_ID() `$` LIMIT 1")
}

// Result ends a write whose own reply is needed. It shares a packet only with
// the Do steps before it.
func (s *Script) Result(outcome *Outcome) { s.end(step{outcome: outcome}, "") }

func (s *Script) end(st step, tail string) {
	st.start, st.end, st.args = s.textStart, len(s.Text), s.args[s.argStart:]
	st.tail = st.end + len(tail)
	s.Write(tail, ";")
	s.steps = append(s.steps, st)
	s.textStart, s.argStart = len(s.Text), len(s.args)
}

// EndsInQuery reports whether another query can join the last packet at no cost.
func (s *Script) EndsInQuery() bool {
	if len(s.steps) == 0 {
		return false
	}
	last := s.steps[len(s.steps)-1]
	return len(last.args) == 0 && (last.outcome == nil || last.counts())
}

// maxKeptText keeps one huge statement from pinning its buffer for good.
const maxKeptText = 256 << 10

// Reset empties the script.
func (s *Script) Reset() {
	if cap(s.Text) > maxKeptText {
		*s = Script{}
		return
	}
	clear(s.args)
	clear(s.steps)
	*s = Script{Text: s.Text[:0], args: s.args[:0], steps: s.steps[:0]}
}
