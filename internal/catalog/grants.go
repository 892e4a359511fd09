package catalog

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/lockstep-sql/lockstep/parser"
)

// CheckTriggerGrant fails unless the account can see the table's triggers.
// MySQL lists none to an account without TRIGGER, and still runs them.
func (c *Catalog) CheckTriggerGrant(ctx context.Context, name Name) error {
	s, err := c.connect(ctx)
	if err != nil || c.options.AssumeNoTriggers {
		return err
	}
	name = s.fold(name)
	all, err := c.programsOf(ctx, s, name.Schema, true)
	if err != nil {
		return err
	}
	sees := func(tables *[]string) bool {
		return tables != nil && (slices.Contains(*tables, "*") || slices.Contains(*tables, name.Table))
	}
	if sees(all.seesTriggers.Load()) {
		return nil
	}
	var tables []string
	revoked := false
	err = c.each(ctx, "SHOW GRANTS", func(row []string) {
		grant, ok := parser.ParseGrant(row[0], "TRIGGER")
		switch on := s.fold(grant.On); {
		case !ok || on.Schema != "*" && on.Schema != name.Schema && !like(on.Schema, name.Schema):
		case grant.Revoked:
			revoked = true
		default:
			tables = append(tables, on.Table)
		}
	})
	if err != nil {
		return err
	}
	if revoked || !sees(&tables) {
		account := "this account"
		_ = c.each(ctx, "SELECT CURRENT_USER()", func(row []string) { // the message can do without it
			if at := strings.LastIndexByte(row[0], '@'); at >= 0 {
				account = parser.Quote(row[0][:at]) + "@" + parser.Quote(row[0][at+1:])
			}
		})
		return fmt.Errorf("lockstep: the account cannot see triggers, which could change synced rows unnoticed; run GRANT TRIGGER ON %s.* TO %s, "+
			"or set assume_no_triggers if the schema has none", parser.Quote(name.Schema), account)
	}
	all.seesTriggers.Store(&tables)
	return nil
}

var likeWildcards = strings.NewReplacer(`\\_`, "_", `\\%`, "%", "_", ".", "%", ".*")

func like(pattern, name string) bool {
	matched, _ := regexp.MatchString("^"+likeWildcards.Replace(regexp.QuoteMeta(pattern))+"$", name)
	return matched
}
