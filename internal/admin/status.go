package admin

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/lockstep-sql/lockstep/internal/catalog"
	"github.com/lockstep-sql/lockstep/internal/commit"
	"github.com/lockstep-sql/lockstep/internal/journal"
	"github.com/lockstep-sql/lockstep/sync"
)

// overdue is the age by which a healthy process has long settled an intent.
const overdue = time.Minute

// Level grades a check.
type Level string

// The levels.
const (
	OK      Level = "ok"
	Warning Level = "warning"
	Failure Level = "failure"
)

// Check is one line of a status report.
type Check struct {
	Level Level `json:"level"`
	// Topic is "mysql", "grants", "table", "refused", "sink", "journal" or "backfill".
	Topic  string `json:"topic"`
	Detail string `json:"detail"`
}

// Status is a preflight and health report.
type Status struct {
	// Healthy tells that no check is a Failure.
	Healthy bool    `json:"healthy"`
	Checks  []Check `json:"checks"`
	// Intents holds the journal's oldest 10,000, of every sink.
	Intents []Intent `json:"intents"`
}

func (s *Status) add(level Level, topic, format string, args ...any) {
	detail := strings.TrimPrefix(fmt.Sprintf(format, args...), "lockstep: ")
	// One cause, such as a missing grant, can fail the check of every table.
	if level == OK || !slices.ContainsFunc(s.Checks, func(c Check) bool { return c.Level == Failure && c.Detail == detail }) {
		s.Checks = append(s.Checks, Check{level, topic, detail})
	}
	s.Healthy = s.Healthy && level != Failure
}

// failed records an error, if there is one.
func (s *Status) failed(topic string, err error) bool {
	if err != nil {
		s.add(Failure, topic, "%v", err)
	}
	return err != nil
}

// Status makes every check that it can: what fails is part of the report. It
// creates the journal if that is missing, as the first write would.
func (o *Operator) Status(ctx context.Context) Status {
	s := Status{Healthy: true, Intents: []Intent{}}
	reachable := o.checkServer(ctx, &s)
	if reachable {
		o.checkTables(ctx, &s)
	}
	o.checkSinks(ctx, &s)
	if reachable {
		o.checkJournal(ctx, &s)
		o.checkBackfills(ctx, &s)
	}
	return s
}

func (o *Operator) checkServer(ctx context.Context, s *Status) (reachable bool) {
	ctx, cancel := context.WithTimeout(ctx, pingTimeout)
	defer cancel()
	var version, user, readOnly string
	err := o.DB.QueryRowContext(ctx, "SELECT VERSION(), CURRENT_USER(), @@read_only").Scan(&version, &user, &readOnly)
	if s.failed("mysql", err) {
		return false
	}
	if readOnly != "0" && readOnly != "OFF" {
		s.add(Warning, "mysql", "%s as %s is read-only: it serves reads, and no write, repair or verify", version, user)
		return true
	}
	s.add(OK, "mysql", "%s as %s", version, user)
	if o.Coordinator.Mirror() != nil && !s.failed("grants", o.Coordinator.CheckJournal(ctx)) {
		s.add(OK, "grants", "the account can use %s", journal.TableName)
	}
	s.failed("sink", o.Coordinator.Start(ctx))
	return true
}

func (o *Operator) checkTables(ctx context.Context, s *Status) {
	names, err := o.Catalog.Synced(ctx)
	if s.failed("table", err) {
		return
	}
	if len(names) == 0 {
		s.failed("table", errNoTables)
	}
	for _, name := range names {
		table, err := o.Catalog.Load(ctx, name)
		if !s.failed("table", err) && !s.failed("grants", errors.Join(o.checkLocking(ctx, name), o.Catalog.CheckTriggerGrant(ctx, name))) {
			key := make([]string, len(table.Image.Key))
			for i, column := range table.Image.Key {
				key[i] = table.Image.Columns[column].Name
			}
			s.add(OK, "table", "%s, key (%s), target %s", table.Image, strings.Join(key, ", "), table.Image.TargetName())
		}
	}
	unmatched, err := o.Catalog.Unmatched(ctx)
	s.failed("table", err)
	for _, pattern := range unmatched {
		s.add(Warning, "table", "%s matches no table that this account can see", pattern)
	}
	o.Catalog.Invalidate() // what it remembers may predate a new trigger or view
	refusals, err := o.Catalog.Refusals(ctx)
	s.failed("refused", err)
	for _, refusal := range refusals {
		s.add(Warning, "refused", "%s", refusal)
	}
}

// checkLocking tries the read that takes a before image, on no rows.
func (o *Operator) checkLocking(ctx context.Context, name catalog.Name) error {
	_, err := o.DB.ExecContext(ctx, "SELECT * FROM "+name.SQL()+" WHERE 1=0 FOR UPDATE")
	if journal.ErrorNumber(err) == errTableDenied {
		return fmt.Errorf("%s: the account needs SELECT, and UPDATE or DELETE, to lock its rows: %w", name, err)
	}
	return err
}

func (o *Operator) checkSinks(ctx context.Context, s *Status) {
	for _, member := range sync.Members(o.Plugin) {
		name := commit.Identity(member)
		if name == "" {
			name = fmt.Sprintf("%T", member)
		}
		pinger, ok := member.(sync.Pinger)
		if !ok {
			s.add(OK, "sink", "%s has no connection to check", name)
			continue
		}
		if err := call(ctx, pingTimeout, pinger.Ping); err != nil {
			s.add(Failure, "sink", "%s cannot be reached, so writes to synced tables fail: %v", name, err)
		} else {
			s.add(OK, "sink", "%s answers", name)
		}
	}
}

func (o *Operator) checkJournal(ctx context.Context, s *Status) {
	intents, err := o.intents(ctx)
	if s.failed("journal", err) {
		return
	}
	s.Intents = intents
	var open, parked []Intent
	for _, intent := range intents {
		switch {
		case intent.Sink != o.Coordinator.Sink():
			if intent.age() > overdue {
				s.add(Warning, "journal", "%s is of another sink, %s, and only a process with that sink repairs it", intent, intent.Sink)
			}
		case intent.is(journal.Parked):
			parked = append(parked, intent)
			s.add(Failure, "journal", "%s is parked: %s", intent, intent.Reason)
		default:
			open = append(open, intent)
		}
	}
	if at := slices.IndexFunc(open, func(i Intent) bool { return i.is(journal.Retry) && i.Reason != "" }); at >= 0 {
		s.add(Warning, "journal", "%s is being retried: %s", open[at], open[at].Reason)
	}
	switch {
	case len(open) == 0:
		s.add(OK, "journal", "0 open and %d parked intents", len(parked))
	case open[0].age() > overdue:
		s.add(Warning, "journal", "%d open and %d parked intents; %s is overdue, so run repair", len(open), len(parked), open[0])
	default:
		s.add(OK, "journal", "%d open and %d parked intents; the oldest open one is %s old", len(open), len(parked), open[0].age())
	}
}

func (i Intent) age() time.Duration { return time.Duration(i.AgeSeconds) * time.Second }

func (i Intent) String() string {
	return fmt.Sprintf("intent %d (%d keys of %s, %s old)", i.ID, i.Keys, strings.Join(i.Tables, ", "), i.age())
}

func (o *Operator) checkBackfills(ctx context.Context, s *Status) {
	store, err := o.checkpoints(ctx)
	if s.failed("backfill", err) {
		return
	}
	unfinished, err := store.unfinished(ctx)
	s.failed("backfill", err)
	for _, description := range unfinished {
		s.add(Warning, "backfill", "%s", description)
	}
}
