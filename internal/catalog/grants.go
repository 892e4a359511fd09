package catalog

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"
	stdsync "sync"

	"github.com/lockstep-sql/lockstep/parser"
)

// grants is what the account may see. MySQL runs triggers, routines and
// cascades that it does not list to an account without the privilege.
type grants struct {
	account string
	lines   []string
	// answers holds a bool for each question.
	answers stdsync.Map
}

type question struct{ privilege, schema string }

func (c *Catalog) loadGrants(ctx context.Context, _ *server, previous *grants) (*grants, error) {
	g := new(grants)
	if err := c.each(ctx, "SHOW GRANTS", func(row []string) { g.lines = append(g.lines, row[0]) }); err != nil {
		return nil, err
	} else if previous != nil && slices.Equal(previous.lines, g.lines) {
		return previous, nil
	}
	return g, c.each(ctx, "SELECT CURRENT_USER()", func(row []string) {
		at := max(0, strings.LastIndexByte(row[0], '@'))
		g.account = parser.Quote(row[0][:at]) + "@" + parser.Quote(strings.TrimPrefix(row[0][at:], "@"))
	})
}

// missingGrant returns the statement that would give the account a privilege on
// a whole schema, or "" if it has it.
func (c *Catalog) missingGrant(ctx context.Context, s *server, privilege, schema string) (string, error) {
	g, err := c.grants.get(ctx, s, true)
	if err != nil || g.has(s, question{privilege, schema}) {
		return "", err
	}
	c.epoch.Add(1) // it may just have been granted
	if g, err = c.grants.get(ctx, s, false); err != nil || g.has(s, question{privilege, schema}) {
		return "", err
	}
	return fmt.Sprintf("GRANT %s ON %s.* TO %s", privilege, parser.Quote(schema), g.account), nil
}

func (g *grants) has(s *server, q question) bool {
	if answer, known := g.answers.Load(q); known {
		return answer.(bool)
	}
	granted, revoked := false, false
	for _, line := range g.lines {
		grant, ok := parser.ParseGrant(line, q.privilege)
		if on := s.fold(grant.On); ok && on.Table == "*" && (on.Schema == "*" || on.Schema == q.schema || like(on.Schema, q.schema)) {
			granted, revoked = granted || !grant.Revoked, revoked || grant.Revoked
		}
	}
	g.answers.Store(q, granted && !revoked)
	return granted && !revoked
}

// CheckTriggerGrant fails if a table shares its schema with synced ones and the
// account cannot see all of that schema's triggers and foreign keys.
func (c *Catalog) CheckTriggerGrant(ctx context.Context, name Name) error {
	s, err := c.connect(ctx)
	if err != nil || c.options.AssumeNoTriggers {
		return err
	}
	schema := s.fold(name).Schema
	if !slices.ContainsFunc(c.rules, func(r *rule) bool { return matches(r.patternOn(s).Schema, schema) }) || strings.HasPrefix(name.Table, OwnPrefix) {
		return nil
	}
	grant, err := c.missingGrant(ctx, s, "TRIGGER", schema)
	if grant == "" {
		return err
	}
	return fmt.Errorf("lockstep: the account cannot see triggers, which could change synced rows unnoticed; run %s, "+
		"or set assume_no_triggers if the schema has none", grant)
}

var likeWildcards = strings.NewReplacer(`\\_`, "_", `\\%`, "%", "_", ".", "%", ".*")

func like(pattern, name string) bool {
	matched, _ := regexp.MatchString("^"+likeWildcards.Replace(regexp.QuoteMeta(pattern))+"$", name)
	return matched
}
