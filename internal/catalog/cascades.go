package catalog

import (
	"context"
	"slices"
	"strings"

	"github.com/lockstep-sql/lockstep/parser"
)

// Action is what a foreign key does to the rows that refer to a changed one.
type Action uint8

// The actions.
const (
	Restrict Action = iota
	Cascade
	SetNull
)

var actions = map[string]Action{"CASCADE": Cascade, "SET NULL": SetNull}

// Reference is a foreign key whose actions can lead to a synced table.
type Reference struct {
	Parent, Child          Name
	ParentColumns, Columns []string
	// An action that leads to no synced table is given as Restrict.
	OnUpdate, OnDelete Action
}

// cascades holds the references by parent.
type cascades map[Name][]*Reference

// References returns the foreign keys through which a change to the parent's
// rows can change a synced table.
func (c *Catalog) References(ctx context.Context, parent Name) ([]*Reference, error) {
	s, err := c.connect(ctx)
	if err != nil {
		return nil, err
	}
	all, err := c.cascades.get(ctx, s, false)
	if err != nil {
		return nil, err
	}
	return (*all)[s.fold(parent)], nil
}

func (c *Catalog) loadCascades(ctx context.Context, s *server, _ *cascades) (*cascades, error) {
	type constraint struct {
		child Name
		name  string
	}
	found := map[constraint]*Reference{}
	var all []*Reference
	// Parents may lie in other schemas, and theirs in yet others.
	var schemas []string
	for known := -1; known < len(schemas); {
		known = len(schemas)
		err := c.each(ctx, "SELECT CONSTRAINT_SCHEMA, TABLE_NAME, CONSTRAINT_NAME, UNIQUE_CONSTRAINT_SCHEMA, REFERENCED_TABLE_NAME, "+
			"UPDATE_RULE, DELETE_RULE FROM information_schema.REFERENTIAL_CONSTRAINTS WHERE "+c.inSchemas(s, "CONSTRAINT_SCHEMA", schemas),
			func(row []string) {
				r := &Reference{
					Child: s.fold(Name{Schema: row[0], Table: row[1]}), Parent: s.fold(Name{Schema: row[3], Table: row[4]}),
					OnUpdate: actions[row[5]], OnDelete: actions[row[6]],
				}
				if id := (constraint{r.Child, row[2]}); found[id] == nil && (r.OnUpdate != Restrict || r.OnDelete != Restrict) {
					found[id], all = r, append(all, r)
					if r.Parent.Schema != r.Child.Schema && !slices.Contains(schemas, r.Parent.Schema) {
						schemas = append(schemas, r.Parent.Schema)
					}
				}
			})
		if err != nil {
			return nil, err
		}
	}
	if len(all) == 0 {
		return &cascades{}, nil
	}
	err := c.each(ctx, "SELECT TABLE_SCHEMA, TABLE_NAME, CONSTRAINT_NAME, COLUMN_NAME, REFERENCED_COLUMN_NAME "+
		"FROM information_schema.KEY_COLUMN_USAGE WHERE REFERENCED_TABLE_NAME IS NOT NULL AND "+
		c.inSchemas(s, "TABLE_SCHEMA", schemas)+" ORDER BY ORDINAL_POSITION", func(row []string) {
		if r := found[constraint{s.fold(Name{Schema: row[0], Table: row[1]}), row[2]}]; r != nil {
			r.Columns, r.ParentColumns = append(r.Columns, row[3]), append(r.ParentColumns, row[4])
		}
	})
	if err != nil {
		return nil, err
	}
	return c.leadingToSynced(s, all), nil
}

// leadingToSynced keeps the actions that matter, working up from the synced tables.
func (c *Catalog) leadingToSynced(s *server, all []*Reference) *cascades {
	kept := cascades{}
	copies := map[*Reference]*Reference{}
	for grew := true; grew; {
		grew = false
		for _, r := range all {
			synced := c.ruleFor(s, r.Child) != nil
			updated := synced || kept.follow(r.Child, parser.Updates, r.Columns)
			deleted := synced || kept.follow(r.Child, parser.Deletes, nil)
			next := Reference{Parent: r.Parent, Child: r.Child, ParentColumns: r.ParentColumns, Columns: r.Columns}
			if updated {
				next.OnUpdate = r.OnUpdate
			}
			if r.OnDelete == Cascade && deleted || r.OnDelete == SetNull && updated {
				next.OnDelete = r.OnDelete
			}
			switch known := copies[r]; {
			case len(r.Columns) == 0 || next.OnUpdate == Restrict && next.OnDelete == Restrict:
			case known == nil:
				copies[r], kept[r.Parent], grew = &next, append(kept[r.Parent], &next), true
			case known.OnUpdate != next.OnUpdate || known.OnDelete != next.OnDelete:
				*known, grew = next, true
			}
		}
	}
	return &kept
}

// follow reports whether the events cascade from a table. Columns holds what an
// update changes, or nil for anything.
func (c cascades) follow(parent Name, events parser.Events, columns []string) bool {
	return slices.ContainsFunc(c[parent], func(r *Reference) bool {
		return events&parser.Deletes != 0 && r.OnDelete != Restrict ||
			events&parser.Updates != 0 && r.OnUpdate != Restrict && (columns == nil || Overlap(columns, r.ParentColumns))
	})
}

// Overlap reports whether two lists share a column's name.
func Overlap(a, b []string) bool {
	return slices.ContainsFunc(a, func(x string) bool {
		return slices.ContainsFunc(b, func(y string) bool { return strings.EqualFold(x, y) })
	})
}
