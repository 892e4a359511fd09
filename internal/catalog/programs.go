package catalog

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/go-sql-driver/mysql"

	"github.com/lockstep-sql/lockstep/parser"
)

// program is a trigger, a routine or a view.
type program struct {
	kind string // as SHOW CREATE spells it
	name Name
	// stamp changes with the body.
	stamp string
	// events is what fires a trigger.
	events parser.Events
	// readOnly marks a routine that is declared to write nothing.
	readOnly bool
	effects  atomic.Pointer[parser.Effects]
}

func (p *program) String() string { return strings.ToLower(p.kind) + " " + p.name.String() }

type programID struct{ kind, name string }

// programs holds those of one schema.
type programs struct {
	byID    map[programID]*program
	byTable map[string][]*program
}

// find returns nil if there is no such program. Routines' names have no case.
func (all *programs) find(kind, name string) *program {
	if kind != "VIEW" {
		name = strings.ToLower(name)
	}
	return all.byID[programID{kind, name}]
}

var triggerEvents = map[string]parser.Events{"INSERT": parser.Inserts, "UPDATE": parser.Updates, "DELETE": parser.Deletes}

func (c *Catalog) programsOf(ctx context.Context, s *server, schema string, lenient bool) (*programs, error) {
	w, known := c.schemas.Get(schema)
	if !known {
		w = new(watched[programs])
		w.init(c, func(ctx context.Context, s *server, previous *programs) (*programs, error) {
			return c.loadPrograms(ctx, s, schema, previous)
		})
		if other, raced, _ := c.schemas.PeekOrAdd(schema, w); raced {
			w = other
		}
	}
	return w.get(ctx, s, lenient)
}

// loadPrograms lists a schema's programs. Their bodies are read when needed,
// with SHOW CREATE, because information_schema prints strings without their escapes.
func (c *Catalog) loadPrograms(ctx context.Context, s *server, schema string, previous *programs) (*programs, error) {
	all := &programs{byID: map[programID]*program{}, byTable: map[string][]*program{}}
	add := func(row []string) {
		p := &program{kind: row[0], name: Name{Schema: schema, Table: row[1]}, stamp: strings.Join(row[2:], " ")}
		id, table := programID{p.kind, strings.ToLower(row[1])}, s.fold(Name{Table: row[4]}).Table
		if p.kind == "VIEW" || p.kind == "TRIGGER" {
			id.name = s.fold(p.name).Table
		}
		p.events, p.readOnly = triggerEvents[row[3]], row[3] == "NO SQL" || row[3] == "READS SQL DATA"
		if previous != nil && previous.byID[id] != nil && previous.byID[id].stamp == p.stamp {
			p = previous.byID[id]
		}
		if all.byID[id] = p; p.kind == "TRIGGER" {
			all.byTable[table] = append(all.byTable[table], p)
		}
	}
	for _, query := range []string{
		"SELECT 'TRIGGER', TRIGGER_NAME, CRC32(ACTION_STATEMENT), EVENT_MANIPULATION, EVENT_OBJECT_TABLE FROM information_schema.TRIGGERS WHERE EVENT_OBJECT_SCHEMA = ",
		"SELECT ROUTINE_TYPE, ROUTINE_NAME, CRC32(ROUTINE_DEFINITION), SQL_DATA_ACCESS, '' FROM information_schema.ROUTINES WHERE ROUTINE_SCHEMA = ",
		"SELECT 'VIEW', TABLE_NAME, CRC32(VIEW_DEFINITION), '', '' FROM information_schema.VIEWS WHERE TABLE_SCHEMA = ",
	} {
		if err := c.each(ctx, query+parser.StringLiteral(schema), add); err != nil {
			return nil, err
		}
	}
	return all, nil
}

// hidden stands for the effects of a program whose body the account may not read.
var hidden = new(parser.Effects)

func (c *Catalog) effectsOf(ctx context.Context, s *server, p *program) (*parser.Effects, error) {
	if e := p.effects.Load(); e != nil {
		return e, nil
	}
	var mode, text string
	err := each(ctx, c.db, "SHOW CREATE "+p.kind+" "+p.name.SQL(), func(row []string) {
		if mode, text = row[1], row[2]; p.kind == "VIEW" {
			mode, text = "", row[1]
		}
	})
	const tableDenied, privilegeNeeded, noRoutine, viewDenied, noTrigger = 1142, 1227, 1305, 1345, 1360
	server, _ := errors.AsType[*mysql.MySQLError](err)
	switch {
	case IsMissing(err), server != nil && (server.Number == noRoutine || server.Number == noTrigger):
		return new(parser.Effects), nil // dropped since it was listed
	case err != nil && (server == nil || !slices.Contains([]uint16{tableDenied, privilegeNeeded, viewDenied}, server.Number)):
		return nil, err
	}
	e := hidden
	if text != "" {
		e = parser.Program(text, s.dialect.WithSession(mode, "utf8mb4"))
	}
	p.effects.Store(e)
	return e, nil
}

// Triggers sums up the triggers that some events fire on a table.
type Triggers struct {
	Any bool
	// Assigned holds the columns that they may set in the row.
	Assigned []string
	// Volatile marks triggers that set columns, and not from the row alone.
	Volatile bool
}

// Triggers returns what the events fire on the table.
func (c *Catalog) Triggers(ctx context.Context, name Name, events parser.Events) (Triggers, error) {
	var sum Triggers
	s, err := c.connect(ctx)
	if err != nil {
		return sum, err
	}
	name = s.fold(name)
	all, err := c.programsOf(ctx, s, name.Schema, false)
	if err != nil {
		return sum, err
	}
	for _, trigger := range all.byTable[name.Table] {
		if trigger.events&events == 0 {
			continue
		}
		e, err := c.effectsOf(ctx, s, trigger)
		if err != nil {
			return sum, err
		}
		sum.Any, sum.Assigned = true, append(sum.Assigned, e.Assigned...)
		sum.Volatile = sum.Volatile || len(e.Assigned) > 0 && (e.Volatile || len(e.Procedures) > 0)
	}
	return sum, nil
}
