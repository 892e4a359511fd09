package property

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/lockstep-sql/lockstep/driver"
	"github.com/lockstep-sql/lockstep/internal/testserver"
)

var (
	firstSeed  = flag.Int("seed", 1, "the first seed")
	statements = flag.Int("statements", 2000, "how many writes TestTwin makes; TestConcurrent makes half as many")
)

const writesPerSeed = 250

// eachSeed runs as many seeds as make so many writes.
func eachSeed(t *testing.T, total, perSeed int, run func(*testing.T, *trial)) {
	testserver.Env(t, "LOCKSTEP_TEST_MYSQL")
	counts := newTally()
	t.Cleanup(func() { counts.report(t) })
	for seed := *firstSeed; seed < *firstSeed+max(1, total/perSeed); seed++ {
		t.Run(strconv.Itoa(seed), func(t *testing.T) {
			t.Parallel()
			run(t, newTrial(t, seed, counts))
		})
	}
}

// trial is one seed's database, with its sink and its witnesses.
type trial struct {
	*tally
	seed     int
	database *testserver.Database
	server   server
	schema   *schema
	settings settings
	sink     *sink
	binlog   *binlog
	observer *observer
}

func newTrial(t *testing.T, seed int, counts *tally) *trial {
	d := newDice(seed, 0)
	tr := &trial{tally: counts, seed: seed, database: testserver.MySQL(t), settings: newSettings(d, seed)}
	tr.server = serverOf(t, tr.database)
	tr.schema = newSchema(d, tr.server)
	t.Cleanup(func() {
		if t.Failed() {
			t.Logf("seed %d on %s, %+v\n%s;", seed, tr.server, tr.settings, strings.Join(tr.schema.statements(false), ";\n"))
		}
	})
	tr.database.Exec(t, tr.schema.statements(false)...)
	tr.sink = &sink{schema: tr.schema, byStep: map[int][]change{}}
	tr.binlog = followBinlog(t, tr.database, tr.server, tr.schema)
	tr.observer = newObserver(t, tr.database.DSN("multiStatements=true"), tr.schema)
	return tr
}

func (tr *trial) newAuthor(number int, alone bool) *author {
	return &author{dice: newDice(tr.seed, 1+number), schema: tr.schema, server: tr.server, settings: tr.settings, alone: alone, altered: map[*table]bool{}}
}

func (tr *trial) confirmByBinlog(t *testing.T) {
	confirmed, err := tr.binlog.confirm(t, tr.sink.transactions)
	check(t, err)
	tr.add("changes confirmed by the binlog", confirmed)
}

// TestTwin runs one session through lockstep and the same through the plain driver.
func TestTwin(t *testing.T) {
	eachSeed(t, *statements, writesPerSeed, func(t *testing.T, tr *trial) {
		twin := testserver.MySQL(t)
		twin.Exec(t, tr.schema.statements(true)...)
		p := &pair{
			trial: tr, t: t, rows: tr.observer.read(t, tr.database.Name),
			ours:   newSession(t, tr.database, tr.settings.openLockstep(t, tr.database, tr.sink)),
			theirs: newSession(t, twin, tr.settings.openPlain(t, twin)),
		}
		a := tr.newAuthor(0, true)
		for _, s := range a.filling() {
			p.play([]step{s})
		}
		for p.written < writesPerSeed {
			p.play(a.episode())
		}
		tr.confirmByBinlog(t)
	})
}

// pair is a session and its twin.
type pair struct {
	*trial
	t            *testing.T
	ours, theirs *session
	written      int
	// rows is what the tables hold now.
	rows contents
	// parted is set from a rightful difference to the end of the episode.
	parted bool
	// preamble and script are what a failure prints: the session's settings, and the episode so far.
	preamble, script []string
}

func (p *pair) fail(before contents, s step, err error) {
	p.t.Helper()
	p.t.Fatalf("%v\nat: %v\nsession: %s\nepisode:\n%s\nrows before the statement:\n%v", err, s, strings.Join(p.preamble, " "), strings.Join(p.script, "\n"), before)
}

// play runs an episode, and checks the sink statement by statement and as a whole.
func (p *pair) play(episode []step) {
	p.script = nil
	if p.settings.ownClock {
		tick := step{sql: fmt.Sprintf("SET timestamp = %d.25", 1_700_000_000+p.written)}
		check(p.t, cmp.Or(p.ours.run(p.t.Context(), tick).err, p.theirs.run(p.t.Context(), tick).err))
	}
	clear(p.sink.byStep)
	states, start, sent := []contents{p.rows}, p.rows, len(p.sink.transactions)
	checkWhole := func(s step) {
		if err := start.leadTo(p.rows, slices.Concat(p.sink.transactions[sent:]...)); err != nil {
			p.fail(start, s, err)
		}
	}
	for n, s := range episode {
		ctx := context.WithValue(p.t.Context(), stepNumber{}, n)
		if s.alters != nil {
			p.alter(ctx, s)
			checkWhole(s)
			p.rows = p.observer.read(p.t, p.database.Name)
			start, sent = p.rows, len(p.sink.transactions)
		} else {
			p.step(ctx, s)
		}
		states = append(states, p.rows)
	}
	for n, changes := range p.sink.byStep {
		if err := states[n].leadTo(states[n+1], changes); err != nil {
			p.fail(states[n], episode[n], fmt.Errorf("%w\nchanges: %v", err, changes))
		}
		for _, c := range changes {
			p.add("changes confirmed by the contents", 1)
			if c.table.cascaded && !strings.Contains(episode[n].sql, c.table.name) {
				p.add("changes made by cascades", 1)
			}
		}
	}
	checkWhole(episode[len(episode)-1])
	if len(episode) == 1 && !episode[0].writes {
		p.preamble = append(p.preamble, episode[0].String())
	}
	p.realign(episode)
}

func (p *pair) alter(ctx context.Context, s step) {
	p.script = append(p.script, s.String())
	// A strict session cannot rebuild a table that holds a zero date.
	if got, want := p.ours.run(ctx, s), p.theirs.run(ctx, s); got.String() != want.String() {
		p.fail(p.rows, s, fmt.Errorf("lockstep against the plain driver:\n  %v\n  %v", got, want))
	} else if got.err == nil {
		p.observer.altered[s.alters] = !p.observer.altered[s.alters]
	}
}

func (p *pair) step(ctx context.Context, s step) {
	before := p.rows
	got := p.ours.run(ctx, s)
	if s.writes {
		p.written++
		p.ours.inspect(p.t, &got)
	}
	p.script = append(p.script, fmt.Sprintf("%v\n   => %v %v", s, got, got.err))
	p.rows = p.observer.reread(p.t, p.database.Name, before, p.schema.within(s))
	if err := p.count(s, got); err != nil {
		p.fail(before, s, err)
	}
	changed := !maps.EqualFunc(before, p.rows, slices.Equal)
	if changed && s.writes {
		p.changedRows(s)
	}
	if errors.Is(got.err, driver.ErrUnsupported) {
		if !s.has("multiStatements") && changed {
			p.fail(before, s, errors.New("a refused statement changed rows"))
		}
		p.parted = p.parted || changed
	} else {
		p.compare(before, s, got)
	}
	// MySQL leaves both undefined after an error.
	if s.writes && (got.err != nil || p.parted || s.unpredictable) {
		check(p.t, p.theirs.run(ctx, step{sql: "DO LAST_INSERT_ID(" + got.lastInsertID + "), @v := " + got.variable}).err)
	}
}

// compare runs a step on the twin, which must end as lockstep's database did.
func (p *pair) compare(before contents, s step, got outcome) {
	want := p.theirs.run(p.t.Context(), s)
	if p.parted {
		return
	} else if s.writes {
		p.theirs.inspect(p.t, &want)
	}
	ours, theirs := p.rows, p.observer.reread(p.t, p.theirs.database.Name, before, p.schema.within(s))
	if !p.settings.ownClock {
		ours, theirs = ours.timeless(), theirs.timeless()
	}
	differences := ours.differences(theirs)
	if s.unpredictable {
		p.parted = len(differences) > 0
		return
	} else if s.writes {
		p.add("writes compared with the twin", 1)
	}
	if len(differences) == 0 && got.String() == want.String() {
		return
	}
	if reason := p.knownDifference(s, before, side{ours, got}, side{theirs, want}); reason != "" {
		p.parted = len(differences) > 0 || got.lastInsertID != want.lastInsertID
		p.add("known difference: "+reason, 1)
		return
	}
	p.fail(before, s, fmt.Errorf("lockstep against the plain driver:\n  %v %v\n  %v %v\n  %s", got, got.err, want, want.err, strings.Join(differences, "\n  ")))
}

// realign gives the twin the same rows and counters again.
func (p *pair) realign(episode []step) {
	from, to := p.database.Name, p.theirs.database.Name
	if p.parted {
		p.observer.copyRows(p.t, from, to)
		if lines := p.rows.differences(p.observer.read(p.t, to)); len(lines) > 0 {
			p.t.Fatalf("the twin could not be realigned: %s", lines)
		}
	}
	for _, t := range p.schema.tables {
		if t.auto != nil && (p.parted || slices.ContainsFunc(episode, func(s step) bool {
			return s.writes && (s.numbers == nil || s.numbers == t) && strings.Contains(s.sql, t.name)
		})) {
			p.observer.copyCounter(p.t, t, from, to)
		}
	}
	p.parted = false
}

func (rows contents) timeless() contents {
	masked := make(contents, len(rows))
	for id, r := range rows {
		masked[id] = id.table.without(r, func(c *column) bool { return c.clock })
	}
	return masked
}
