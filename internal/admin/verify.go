package admin

import (
	"context"
	"errors"
	"fmt"
	"slices"
	stdsync "sync"

	"github.com/lockstep-sql/lockstep/image"
	"github.com/lockstep-sql/lockstep/internal/catalog"
	"github.com/lockstep-sql/lockstep/internal/commit"
	"github.com/lockstep-sql/lockstep/internal/rowdiff"
	"github.com/lockstep-sql/lockstep/sync"
)

// VerifyOptions configures a verify.
type VerifyOptions struct {
	Options
	// Fix mends each difference, and then looks at it again.
	Fix bool
	// Report, if set, receives each difference, one call at a time and never
	// while rows are locked. An error ends the run.
	Report func(Difference) error
}

// Problem is the way in which a document is wrong.
type Problem string

// The problems.
const (
	// Missing is a row that has no document.
	Missing Problem = "missing"
	// Extra is a document that lockstep wrote and that has no row.
	Extra Problem = "extra"
	// Different is a document whose content is not its row's.
	Different Problem = "different"
)

// Difference is one wrong document. It holds no value other than the id.
type Difference struct {
	Sink    string  `json:"sink"`
	Table   string  `json:"table"`
	ID      string  `json:"id"`
	Problem Problem `json:"problem"`
	// Fields names the fields that differ, for the problem Different.
	Fields []string `json:"fields,omitempty"`
	Fixed  bool     `json:"fixed"`
}

// Verified sums up a verify.
type Verified struct {
	Tables    int   `json:"tables"`
	Rows      int64 `json:"rows"`
	Missing   int64 `json:"missing"`
	Extra     int64 `json:"extra"`
	Different int64 `json:"different"`
	Fixed     int64 `json:"fixed"`
	// Unchecked names the members of a fan-out that cannot be read back.
	Unchecked []string `json:"unchecked,omitempty"`
}

// Remaining counts the differences that are still there.
func (v Verified) Remaining() int64 { return v.Missing + v.Extra + v.Different - v.Fixed }

// Verify compares the chosen tables with each sink that can be read back. It
// reads without locks, and reports only what it sees again with the row locked.
func (o *Operator) Verify(ctx context.Context, options VerifyOptions) (_ Verified, err error) {
	if options.Options, err = options.withDefaults(); err != nil {
		return Verified{}, err
	}
	mirrors, err := o.mirrors(ctx)
	if err != nil {
		return Verified{}, err
	}
	v := &verifier{Operator: o, options: options}
	for _, mirror := range mirrors {
		if scanner, ok := mirror.(sync.Scanner); ok {
			v.sinks = append(v.sinks, &readable{scanner, mirror, commit.Identity(mirror)})
		} else {
			v.unreadable = append(v.unreadable, mirror)
			v.total.Unchecked = append(v.total.Unchecked, commit.Identity(mirror))
		}
	}
	if v.sinks == nil {
		return v.total, errors.New("lockstep: this sink cannot be read back; verify needs a plugin that is a sync.Scanner")
	}
	tables, err := o.choose(ctx, options.Tables)
	if err != nil {
		return v.total, err
	}
	// A replica lags behind the sink, and its locks hold up no writer.
	if err := o.Coordinator.CheckPrimary(ctx); err != nil {
		return v.total, err
	}
	if err := o.Coordinator.Start(ctx); err != nil {
		return v.total, err
	}
	for _, table := range tables {
		err := v.compareRows(ctx, table)
		for i := 0; i < len(v.sinks) && err == nil; i++ {
			err = v.findExtras(ctx, table, v.sinks[i])
		}
		if err != nil {
			return v.total, tableError("verify", table, err)
		}
		v.total.Tables++
	}
	return v.total, nil
}

type verifier struct {
	*Operator
	options VerifyOptions
	sinks   []*readable
	// unreadable holds the other mirrors, which get every fix.
	unreadable []sync.Plugin

	mu    stdsync.Mutex
	total Verified
}

type readable struct {
	sync.Scanner
	plugin sync.Plugin
	name   string
}

// finding is a Difference, and what it takes to look at it again.
type finding struct {
	Difference
	key image.Key
}

// compareRows finds the rows whose document is missing or different.
func (v *verifier) compareRows(ctx context.Context, table *catalog.Table) error {
	s, err := v.newSweep(ctx, table, "compare", v.options.Options)
	if err != nil {
		return err
	}
	err = s.run(ctx, nil, func(ctx context.Context, within span, limit int) (int, image.Key, error) {
		var keys []image.Key
		var suspects []finding
		err := retry(ctx, func() error {
			found, err := table.Range(ctx, v.DB, within.after, within.upTo, limit, catalog.NoLock)
			if err != nil {
				return err
			}
			s.weigh(len(found), func(i int) image.Row { return found[i].Row })
			keys = keysOf(table.Image, found)
			suspects, err = compare(ctx, table.Image, v.sinks, keys, found)
			return err
		})
		if err != nil || len(keys) == 0 {
			return 0, nil, err
		}
		// A filtered row's document is for findExtras, which knows who wrote it.
		return len(keys), keys[len(keys)-1], v.settle(ctx, table, v.sinks, keysToCheck(suspects), Missing, Different)
	}, nil)
	v.total.Rows += s.rows()
	return err
}

// settle reports, and under Fix mends, the problems that the keys have while locked.
func (v *verifier) settle(ctx context.Context, table *catalog.Table, sinks []*readable, keys []image.Key, problems ...Problem) error {
	findings, err := v.inspect(ctx, table, sinks, keys)
	findings = slices.DeleteFunc(findings, func(f finding) bool { return !slices.Contains(problems, f.Problem) })
	if err != nil || len(findings) == 0 {
		return err
	}
	if v.options.Fix {
		keys = keysToCheck(findings)
		// What is extra in one sink can be another program's document in the next.
		members := slices.Clone(v.unreadable)
		for _, sink := range sinks {
			members = append(members, sink.plugin)
		}
		if err := v.Coordinator.RepairKeys(ctx, table, keys, members...); err != nil {
			return err
		}
		// A sink ignores, without an error, a write to a document at a higher version.
		left, err := v.inspect(ctx, table, sinks, keys)
		if err != nil {
			return err
		}
		unfixed := map[[2]string]bool{}
		for _, f := range left {
			unfixed[[2]string{f.Sink, f.ID}] = true
		}
		for i, f := range findings {
			findings[i].Fixed = !unfixed[[2]string{f.Sink, f.ID}]
		}
	}
	return v.report(findings)
}

// inspect compares while no writer can be between its Sync and its COMMIT.
func (v *verifier) inspect(ctx context.Context, table *catalog.Table, sinks []*readable, keys []image.Key) (findings []finding, err error) {
	err = v.Coordinator.Inspect(ctx, table, keys, func(ctx context.Context, keys []image.Key, found []catalog.Found) error {
		some, err := compare(ctx, table.Image, sinks, keys, found)
		findings = append(findings, some...)
		return err
	})
	if err != nil {
		return nil, err
	}
	return v.withoutMoved(ctx, table, findings)
}

// compare fetches the documents under the keys, and holds them against the rows that were found.
func compare(ctx context.Context, table *image.Table, sinks []*readable, keys []image.Key, found []catalog.Found) (findings []finding, err error) {
	rows := rowsByID(table, found)
	for _, sink := range sinks {
		documents, err := fetch(ctx, sink, table, keys)
		if err != nil {
			return nil, err
		}
		for i, document := range documents {
			d := Difference{ID: table.ID(table.KeyRow(keys[i]))}
			switch row := rows[d.ID]; {
			case row == nil && document.Row == nil:
				continue
			case row == nil:
				d.Problem = Extra
			case document.Row == nil:
				d.Problem = Missing
			default:
				if d.Problem, d.Fields = Different, rowdiff.Fields(table, row, document); len(d.Fields) == 0 {
					continue
				}
			}
			d.Sink, d.Table = sink.name, table.String()
			findings = append(findings, finding{d, keys[i]})
		}
	}
	return findings, nil
}

func (v *verifier) report(findings []finding) error {
	v.mu.Lock()
	defer v.mu.Unlock()
	for _, f := range findings {
		switch f.Problem {
		case Missing:
			v.total.Missing++
		case Extra:
			v.total.Extra++
		case Different:
			v.total.Different++
		}
		if f.Fixed {
			v.total.Fixed++
		}
		if v.options.Report != nil {
			if err := v.options.Report(f.Difference); err != nil {
				return err
			}
		}
	}
	return nil
}

func fetch(ctx context.Context, scanner sync.Scanner, table *image.Table, keys []image.Key) (documents []sync.Document, err error) {
	if len(keys) == 0 {
		return nil, nil
	}
	err = call(ctx, chunkTimeout, func(ctx context.Context) (err error) {
		documents, err = scanner.Fetch(ctx, table, keys)
		return err
	})
	if err == nil && len(documents) != len(keys) {
		err = fmt.Errorf("the plugin's Fetch returned %d documents for %d keys", len(documents), len(keys))
	}
	return documents, err
}

// rowsByID returns the rows that the sink should hold. The id is a row's own
// spelling of its key, whichever spelling found it.
func rowsByID(table *image.Table, found []catalog.Found) map[string]image.Row {
	rows := make(map[string]image.Row, len(found))
	for _, f := range found {
		if !f.Filtered {
			rows[table.ID(f.Row)] = f.Row
		}
	}
	return rows
}

func keysOf(table *image.Table, found []catalog.Found) []image.Key {
	keys := make([]image.Key, len(found))
	for i, f := range found {
		keys[i] = table.KeyOf(f.Row)
	}
	return keys
}

// keysToCheck returns each key once, however many sinks it is wrong in.
func keysToCheck(findings []finding) (keys []image.Key) {
	seen := map[string]bool{}
	for _, f := range findings {
		if !seen[f.ID] {
			seen[f.ID], keys = true, append(keys, f.key)
		}
	}
	return keys
}
