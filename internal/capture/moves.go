package capture

import (
	"context"
	sqldriver "database/sql/driver"

	"github.com/lockstep-sql/lockstep/internal/catalog"
	"github.com/lockstep-sql/lockstep/parser"
)

// CheckMoves refuses DDL that would take rows out of a synced table, or bring
// rows into one, without a write that can be captured.
func (c *Capturer) CheckMoves(ctx context.Context, schema string, moves []parser.Move) error {
	// In "a TO b, b TO c" the rows that reach c are those of a.
	origins := map[catalog.Name]catalog.Name{}
	for _, move := range moves {
		from, to := move.From.In(schema), move.To.In(schema)
		if move.From.Table == "" {
			if err := c.checkSchema(ctx, move); err != nil {
				return err
			}
			continue
		}
		origin, renamed := origins[from]
		if !renamed || move.Verb != "RENAME TABLE" {
			origin = from
		}
		origins[to] = origin
		for _, name := range []catalog.Name{move.From, move.To} {
			synced, err := c.catalog.IsSynced(ctx, name.In(schema))
			if err == nil && synced && name.Table != "" {
				err = c.checkEmpty(ctx, move.Verb, origin)
			}
			if err != nil {
				return err
			}
		}
	}
	return nil
}

func (c *Capturer) checkSchema(ctx context.Context, move parser.Move) error {
	names, err := c.catalog.Synced(ctx)
	for _, name := range names {
		if err == nil && c.catalog.SameSchema(name.Schema, move.From.Schema) {
			err = c.checkEmpty(ctx, move.Verb, name)
		}
	}
	return err
}

func (c *Capturer) checkEmpty(ctx context.Context, verb string, name catalog.Name) error {
	temporary, err := c.IsTemporary(ctx, name)
	if name.Schema == "" || catalog.IsMissing(err) || temporary && verb != "DROP DATABASE" && verb != "RENAME TABLE" {
		return nil
	} else if err != nil {
		return err
	} else if temporary {
		return Refuse("a temporary table hides %s from this session; drop it first", name)
	}
	c.conn.Script.Write("SELECT 1 FROM ", name.SQL(), " LIMIT 1", parser.ShareLock).Rows(func([]sqldriver.Value) error {
		return Refuse("%s would move the rows of %s into or out of a synced table unseen; DELETE them first, "+
			"or use a plain connection and then run lockstep verify --fix", verb, name)
	})
	return c.conn.Run(ctx)
}
