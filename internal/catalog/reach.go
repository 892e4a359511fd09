package catalog

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"unicode/utf8"

	"github.com/lockstep-sql/lockstep/parser"
)

// Reach is how a statement bears on the synced tables.
type Reach struct {
	// Direct marks a write whose own targets are synced, or cascade into
	// tables that are.
	Direct bool
	// Refusal is set if the statement can change synced rows in a way that
	// cannot be captured. It names the construct and a way round it.
	Refusal string
	// Completes marks a program that may end or begin a transaction.
	Completes bool
	// Session marks a program that may change the session's settings.
	Session bool
	// Defines marks a program that may run DDL.
	Defines bool
}

// Reach follows a statement through views, triggers, routines and foreign keys.
func (c *Catalog) Reach(ctx context.Context, schema string, plan *parser.Plan) (Reach, error) {
	e := &plan.Effects
	if len(e.Writes)+len(e.Functions)+len(e.Procedures)+len(e.BuiltIns)+len(e.Sources) == 0 && !e.Dynamic && (plan.Kind == parser.Define || len(e.Moves) == 0) {
		return Reach{Completes: e.Completes, Session: e.Session, Defines: e.Defines}, nil
	}
	s, err := c.connect(ctx)
	if err != nil {
		return Reach{}, err
	}
	w := walk{Catalog: c, ctx: ctx, on: s, plan: plan}
	err = w.effects(schema, e, nil)
	return w.Reach, err
}

// walk is one statement's search.
type walk struct {
	*Catalog
	Reach
	ctx  context.Context
	on   *server
	plan *parser.Plan
	seen []visit
}

type visit struct {
	program *program
	events  parser.Events
}

// effects follows the statement's own effects if via is nil, or else a program's.
func (w *walk) effects(schema string, e *parser.Effects, via *program) error {
	w.Completes, w.Session, w.Defines = w.Completes || e.Completes, w.Session || e.Session, w.Defines || e.Defines
	if e.Dynamic {
		w.refuse(via, "runs SQL that it builds itself, which could write any table")
	}
	for _, move := range e.Moves {
		if (via != nil || w.plan.Kind != parser.Define) && (move.From.Table == "" || w.synced(move.From.In(schema)) || move.To.Table != "" && w.synced(move.To.In(schema))) {
			w.refuse(via, "runs "+move.Verb+" on a synced table")
		}
	}
	for _, target := range e.Writes {
		temporary := slices.Contains(e.Temporary, target.Name)
		if target.Name = w.on.fold(target.Name.In(schema)); temporary && w.synced(target.Name) {
			if _, err := w.Cached(w.ctx, target.Name); errors.Is(err, ErrNoTable) {
				continue
			}
		}
		if err := w.write(target, via); err != nil {
			return err
		}
	}
	// A plain read does not wait for the list of views to be refreshed.
	return errors.Join(
		w.routines("PROCEDURE", schema, e.Procedures, via),
		w.routines("FUNCTION", schema, e.Functions, via),
		w.calls("FUNCTION", schema, e.BuiltIns, w.plan.Kind == parser.Read),
		w.calls("VIEW", schema, e.Sources, w.plan.Kind == parser.Read))
}

func (w *walk) synced(name Name) bool { return w.ruleFor(w.on, w.on.fold(name)) != nil }

// routines is calls for names that must be listed if they exist. A program runs
// with its definer's rights, and so can call routines that the account cannot see.
func (w *walk) routines(kind, schema string, names []Name, via *program) error {
	for _, name := range names {
		if via == nil {
			break
		}
		name = w.on.fold(name.In(schema))
		all, err := w.programsOf(w.ctx, w.on, name.Schema, false)
		if err != nil {
			return err
		} else if all.find(kind, name.Table) != nil {
			continue
		}
		if grant, err := w.missingGrant(w.ctx, w.on, "EXECUTE", name.Schema); err != nil {
			return err
		} else if grant != "" && w.Refusal == "" {
			w.Refusal = fmt.Sprintf("%s calls %s, which may be a routine that the account cannot see; run %s", via, name.Table, grant)
		}
	}
	return w.calls(kind, schema, names, false)
}

func (w *walk) calls(kind, schema string, names []Name, lenient bool) error {
	for _, name := range names {
		name = w.on.fold(name.In(schema))
		if name.Schema == "" || !utf8.ValidString(name.Schema) || name.Schema == "information_schema" || name.Schema == "performance_schema" {
			continue
		}
		all, err := w.programsOf(w.ctx, w.on, name.Schema, lenient)
		if err != nil {
			return err
		}
		if p := all.find(kind, name.Table); p != nil {
			if err := w.enter(p, 0); err != nil {
				return err
			}
		}
	}
	return nil
}

// enter follows a program. Events is what is written through a view.
func (w *walk) enter(p *program, events parser.Events) error {
	if slices.Contains(w.seen, visit{p, events}) {
		return nil
	}
	w.seen = append(w.seen, visit{p, events})
	e, err := w.effectsOf(w.ctx, w.on, p)
	if err != nil {
		return err
	}
	if e == hidden && !p.readOnly && (p.kind != "VIEW" || events != 0) && w.Refusal == "" {
		w.Refusal = fmt.Sprintf("%s may write a synced table, and the account may not read its body; "+
			"grant SHOW VIEW, TRIGGER or SHOW_ROUTINE (on MariaDB, SELECT on mysql.proc), or declare a routine READS SQL DATA if that is true", p)
	}
	for _, source := range e.Sources {
		if events == 0 {
			break
		}
		if err := w.write(parser.Target{Name: w.on.fold(source.In(p.name.Schema)), Events: events}, p); err != nil {
			return err
		}
	}
	return w.effects(p.name.Schema, e, p)
}

func (w *walk) write(target parser.Target, via *program) error {
	if target.Name.Schema == "" {
		return nil // the server will say that no database is selected
	}
	synced := w.synced(target.Name)
	if synced && via == nil && w.plan.Write != nil && !w.tables.Contains(target.Name) {
		_, _ = w.Load(w.ctx, target.Name) // so that a new table's triggers are seen; capture reports any error
	}
	all, err := w.programsOf(w.ctx, w.on, target.Name.Schema, false)
	if err != nil {
		return err
	}
	if view := all.find("VIEW", target.Name.Table); view != nil {
		return w.enter(view, target.Events)
	}
	for _, trigger := range all.byTable[target.Name.Table] {
		if trigger.events&target.Events != 0 {
			if err := w.enter(trigger, 0); err != nil {
				return err
			}
		}
	}
	if !synced {
		if cascades, err := w.cascadesFrom(target); err != nil || !cascades {
			return err
		}
	}
	switch {
	case via == nil && w.plan.Write != nil:
		w.Direct = true
	case synced:
		w.refuse(via, "writes the synced table "+target.Name.Table)
	default:
		w.refuse(via, "writes "+target.Name.Table+", whose foreign keys cascade into a synced table")
	}
	return nil
}

func (w *walk) cascadesFrom(target parser.Target) (bool, error) {
	if target.Events == parser.Inserts {
		return false, nil
	}
	all, err := w.cascades.get(w.ctx, w.on, false)
	if err != nil || !all.follow(target.Name, target.Events, nil) {
		return false, err
	}
	if all.follow(target.Name, target.Events, target.Columns) {
		return true, nil
	}
	t, err := w.Cached(w.ctx, target.Name)
	if err != nil {
		return false, err
	}
	triggers, err := w.Triggers(w.ctx, target.Name, parser.Updates)
	return all.follow(target.Name, target.Events, t.SetByServer(triggers)), err
}

// SetByServer returns the columns that an update can change without assigning them.
func (t *Table) SetByServer(triggers Triggers) []string {
	columns := append([]string{}, triggers.Assigned...)
	for _, c := range t.Columns {
		if c.Generated || c.OnUpdate {
			columns = append(columns, c.Name)
		}
	}
	return columns
}

func (w *walk) refuse(via *program, what string) {
	switch {
	case w.Refusal != "":
	case via != nil && via.kind == "VIEW":
		w.Refusal = fmt.Sprintf("a write through %s %s; write the table itself or, in a join, qualify the columns in SET", via, what)
	case via != nil:
		w.Refusal = fmt.Sprintf("%s %s; send that write from the application instead", via, what)
	case w.plan.Kind == parser.Modify:
		w.Refusal = "a write that lockstep cannot read mentions a table that is synced or cascades into one; use a simpler form of INSERT, UPDATE or DELETE"
	default:
		w.Refusal = fmt.Sprintf("%s %s; use INSERT, UPDATE or DELETE, or lockstep load for a file", w.plan.Construct(), what)
	}
}

// Refusals describes the constructs in the synced schemas whose use would be refused.
func (c *Catalog) Refusals(ctx context.Context) ([]string, error) {
	names, err := c.Synced(ctx)
	if err != nil {
		return nil, err
	}
	s := c.server.Load()
	var refusals []string
	for _, name := range slices.CompactFunc(names, func(a, b Name) bool { return a.Schema == b.Schema }) {
		if err := c.CheckTriggerGrant(ctx, name); err != nil {
			refusals = append(refusals, err.Error())
		}
		all, err := c.programsOf(ctx, s, name.Schema, false)
		if err != nil {
			return nil, err
		}
		for _, p := range all.byID {
			w := walk{Catalog: c, ctx: ctx, on: s, plan: new(parser.Plan)}
			var events parser.Events
			if p.kind == "VIEW" {
				events = parser.AnyEvent
			}
			if err := w.enter(p, events); err != nil {
				return nil, err
			}
			if w.Refusal != "" {
				refusals = append(refusals, w.Refusal)
			}
		}
	}
	slices.Sort(refusals)
	return slices.Compact(refusals), nil
}
