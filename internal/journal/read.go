package journal

import (
	"context"
	"database/sql"
	"fmt"
	"slices"
	"strings"
	"time"
)

// State is how far an intent has come.
type State string

// The states of an intent.
const (
	// Open belongs to a write in flight, or to one whose outcome is unknown.
	Open State = "open"
	// Retry has met a failing sink or a locked row.
	Retry State = "retry"
	// Repaired waits for its second repair, which overwrites a late write.
	Repaired State = "repaired"
	// Parked cannot be repaired, at least by the process that last tried.
	Parked State = "parked"
)

// Entry is an intent without its keys.
type Entry struct {
	ID   uint64
	Sink string
	// Terms.Delay is what is left of the delay, and negative once it has passed.
	Terms
	Age time.Duration
	// Size is the bytes of its keys.
	Size int
	// Foreign marks an intent in a format that this version leaves alone.
	Foreign bool
}

// Intent is an entry with its keys.
type Intent struct {
	Entry
	Sections []Section
	// Err says why Sections could not be read.
	Err error
}

// Survey sums up the intents of one sink.
type Survey struct {
	// Now is the server's clock.
	Now time.Time
	// Total includes the others.
	Total, Retry, Parked, Due int
	OldestAge                 time.Duration
}

// Survey counts the sink's intents. A missing table holds none.
func (j *Journal) Survey(ctx context.Context) (Survey, error) {
	var s Survey
	selection := fmt.Sprintf("%s, COUNT(*), COUNT(IF(state='%s',1,NULL)), COUNT(IF(state='%s' OR format<>%d,1,NULL)), COUNT(IF(due<=%s,1,NULL)), %s",
		micros(now), Retry, Parked, Format, now, micros("MIN(since)"))
	err := j.query(ctx, selection, " WHERE sink="+j.sinkLiteral, func(rows *sql.Rows) error {
		var clock int64
		var oldest sql.NullInt64
		if err := rows.Scan(&clock, &s.Total, &s.Retry, &s.Parked, &s.Due, &oldest); err != nil {
			return err
		}
		j.counter.setClock(clock)
		if s.Now = fromMicros(clock); oldest.Valid {
			s.OldestAge = max(s.Now.Sub(fromMicros(oldest.Int64)), 0)
		}
		return nil
	})
	return s, err
}

// MaxListed is the most entries that a listing returns.
const MaxListed = 10_000

// List returns the sink's entries in the states, those due soonest first. It leaves
// out foreign ones, and those that this process has written and still holds.
func (j *Journal) List(ctx context.Context, states ...State) ([]Entry, error) {
	quoted := make([]string, len(states))
	for i, state := range states {
		quoted[i] = "'" + string(state) + "'"
	}
	entries, err := j.entries(ctx, fmt.Sprintf(" WHERE sink=%s AND state IN (%s) AND format=%d ORDER BY due",
		j.sinkLiteral, strings.Join(quoted, ","), Format))
	j.mu.Lock()
	defer j.mu.Unlock()
	return slices.DeleteFunc(entries, func(e Entry) bool { _, held := j.held[e.ID]; return held }), err
}

// ListAll returns the entries of every sink, oldest first.
func (j *Journal) ListAll(ctx context.Context) ([]Entry, error) {
	return j.entries(ctx, " ORDER BY since")
}

func (j *Journal) entries(ctx context.Context, clauses string) (entries []Entry, err error) {
	selection := "id, format, sink, state, " + micros(now) + ", " + micros("since") + ", " + micros("due") +
		", settle_ms, attempts, reason, LENGTH(row_keys)"
	err = j.query(ctx, selection, fmt.Sprintf("%s, id LIMIT %d", clauses, MaxListed), func(rows *sql.Rows) error {
		var e Entry
		var format, clock, since, due, settle int64
		if err := rows.Scan(&e.ID, &format, &e.Sink, &e.State, &clock, &since, &due, &settle, &e.Attempts, &e.Reason, &e.Size); err != nil {
			return err
		}
		e.Since, e.Settle = fromMicros(since), time.Duration(settle)*time.Millisecond
		e.Age, e.Delay = max(fromMicros(clock).Sub(e.Since), 0), fromMicros(due).Sub(fromMicros(clock))
		if e.Foreign = format != Format; e.Foreign {
			e.State, e.Reason = Parked, fmt.Sprintf("another version of lockstep wrote it, in format %d", format)
		}
		entries = append(entries, e)
		return nil
	})
	return entries, err
}

// Load passes each entry that still exists to visit, with its keys.
func (j *Journal) Load(ctx context.Context, entries []Entry, visit func(Intent)) error {
	for chunk := range slices.Chunk(entries, j.idsPerStatement()) {
		byID := make(map[uint64]Entry, len(chunk))
		for _, e := range chunk {
			byID[e.ID] = e
		}
		err := j.query(ctx, "id, row_keys", whereID(IDs(chunk)), func(rows *sql.Rows) error {
			var id uint64
			var keys sql.RawBytes
			if err := rows.Scan(&id, &keys); err != nil {
				return err
			}
			intent := Intent{Entry: byID[id]}
			if !intent.Foreign {
				intent.Sections, intent.Err = decode(keys)
			}
			visit(intent)
			return nil
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// Sections returns the keys that any sink's intents name in the tables that
// are wanted. It is one statement, so it misses none that is being replaced.
func (j *Journal) Sections(ctx context.Context, wanted func(Header) bool) ([]Section, error) {
	var sections []Section
	err := j.query(ctx, "row_keys", fmt.Sprintf(" WHERE format=%d", Format), func(rows *sql.Rows) error {
		var keys sql.RawBytes
		err := rows.Scan(&keys)
		some, _ := decode(keys) // malformed keys are no writer's
		sections = append(sections, slices.DeleteFunc(some, func(s Section) bool { return !wanted(s.Header) })...)
		return err
	})
	return Merge(sections), err
}

// IDs returns the id of each entry.
func IDs(entries []Entry) []uint64 {
	ids := make([]uint64, len(entries))
	for i, e := range entries {
		ids[i] = e.ID
	}
	return ids
}

// query reads a missing table as an empty one.
func (j *Journal) query(ctx context.Context, selection, clauses string, scan func(*sql.Rows) error) error {
	table, err := j.table(ctx)
	if err != nil {
		return err
	}
	rows, err := j.db.QueryContext(ctx, "SELECT "+selection+" FROM "+table+clauses)
	if err == nil {
		defer rows.Close()
		for err == nil && rows.Next() {
			err = scan(rows)
		}
		if err == nil {
			err = rows.Err()
		}
	}
	if err == nil || ErrorNumber(err) == errNoTable {
		return nil
	}
	return j.explain(ctx, "reading", err)
}
