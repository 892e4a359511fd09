package capture

import (
	"slices"

	"github.com/lockstep-sql/lockstep/image"
	"github.com/lockstep-sql/lockstep/internal/catalog"
	"github.com/lockstep-sql/lockstep/parser"
)

// lockstep's own user variables all start with this.
const variablePrefix = "@_lockstep_"

const savedInsertID = variablePrefix + "id"

// saveVariables keeps the session state that the write changes, since a
// rollback does not restore it.
func (s *statement) saveVariables() {
	for i, variable := range s.Variables {
		s.sql.Write("SET ", variablePrefix, "v").Number(i).Write("=", variable).Do()
	}
	if s.UsesInsertID {
		s.sql.Write("SET " + savedInsertID + "=LAST_INSERT_ID()").Do()
	}
}

func (s *statement) restoreVariables() {
	for i, variable := range s.Variables {
		s.sql.Write("SET ", variable, "=", variablePrefix, "v").Number(i).Do()
	}
	s.restoreInsertID()
}

func (s *statement) restoreInsertID() {
	if s.UsesInsertID {
		s.sql.Write("DO LAST_INSERT_ID(" + savedInsertID + ")").Do()
	}
}

// freeze stops the session's clock, so that a write that is sent in pieces sees
// one NOW(), as it would have whole.
func (s *statement) freeze() {
	if !s.frozen && !s.conn.Session.OwnClock && s.readsClock() {
		s.frozen = true
		s.sql.Write("SET timestamp=@@timestamp").Do()
	}
}

func (s *statement) readsClock() bool {
	return s.Plan.Effects.Volatile || slices.ContainsFunc(slices.Concat(s.used, s.verified), func(t *catalog.Table) bool {
		triggers, err := s.catalog.Triggers(s.ctx, t.Name, parser.AnyEvent)
		return err != nil || triggers.Any || slices.ContainsFunc(t.Columns, func(c *catalog.Column) bool {
			return c.Kind == image.KindTimestamp || c.OnUpdate || c.Default != nil && c.Default.Volatile
		})
	})
}

func (s *statement) thaw() {
	if s.frozen {
		s.sql.Write("SET timestamp=DEFAULT").Do()
	}
}
