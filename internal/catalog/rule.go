package catalog

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/lockstep-sql/lockstep/parser"
)

// Rule says how the tables that match one pattern reach the sink. The zero
// value sends every column of every row to a target named after the table.
type Rule struct {
	// Target is the index, collection, bucket or space.
	Target string `yaml:"target"`
	// Include lists the only columns to send, beside the key.
	Include []string `yaml:"include"`
	// Exclude lists columns that no plugin sees.
	Exclude []string `yaml:"exclude"`
	// Rename maps a column to its field name in a mirror.
	Rename map[string]string `yaml:"rename"`
	// Where is a SQL condition on the row. A row that leaves it is deleted.
	Where string `yaml:"where"`
	// Computed maps a field name to a SQL expression on the row.
	Computed map[string]string `yaml:"computed"`
	// BareKey leaves the table's name out of the ids in a shared target. The
	// keys must then be unique across the tables.
	BareKey bool `yaml:"bare_key"`
}

// OwnPrefix starts the names of lockstep's own tables, which match no rule.
const OwnPrefix = "_lockstep_"

type rule struct {
	Rule
	pattern, folded Name
	where           *parser.Formula
	computed        map[string]*parser.Formula
}

// CheckRules returns the error that New would.
func CheckRules(rules map[string]Rule) error {
	_, err := compileRules(rules)
	return err
}

// compileRules returns the rules with the most specific first.
func compileRules(rules map[string]Rule) ([]*rule, error) {
	if len(rules) == 0 {
		return nil, errors.New("lockstep: no tables are named, and nothing leaves MySQL unless it is; set tables, as in tables=users,t_order_*")
	}
	var compiled []*rule
	for _, pattern := range slices.Sorted(maps.Keys(rules)) {
		r, err := compileRule(pattern, rules[pattern])
		if err != nil {
			return nil, fmt.Errorf("lockstep: tables: %q: %w", pattern, err)
		}
		compiled = append(compiled, r)
	}
	slices.SortStableFunc(compiled, func(a, b *rule) int {
		return cmp.Or(byVagueness(a.pattern.Table, b.pattern.Table), byVagueness(a.pattern.Schema, b.pattern.Schema))
	})
	return compiled, nil
}

func byVagueness(a, b string) int {
	wild := func(pattern string) int { return min(1, strings.Count(pattern, "*")) }
	return cmp.Or(wild(a)-wild(b), len(b)-len(a))
}

func compileRule(pattern string, source Rule) (*rule, error) {
	r := &rule{Rule: source, pattern: Name{Table: pattern}, computed: map[string]*parser.Formula{}}
	r.Include, r.Exclude, r.Rename = slices.Clone(r.Include), slices.Clone(r.Exclude), maps.Clone(r.Rename)
	schema, table, qualified := strings.Cut(pattern, ".")
	if qualified {
		r.pattern = Name{Schema: schema, Table: table}
	}
	r.folded = (&server{foldsCase: true}).fold(r.pattern)
	switch {
	case r.pattern.Table == "" || schema == "" || strings.ContainsAny(pattern, "`,%?") || strings.TrimSpace(pattern) != pattern:
		return nil, errors.New("write one table or schema.table, unquoted, with * as the only wildcard")
	case strings.HasPrefix(r.folded.Table, OwnPrefix):
		return nil, errors.New("lockstep's own tables cannot be synced")
	case len(r.Include) > 0 && len(r.Exclude) > 0:
		return nil, errors.New("set include or exclude, not both")
	}
	var err error
	if r.Where != "" {
		if r.where, err = parser.ParseFormula(r.Where); err != nil {
			return nil, fmt.Errorf("where: %w", err)
		}
	}
	for field, expression := range r.Computed {
		if r.computed[field], err = parser.ParseFormula(expression); err != nil {
			return nil, fmt.Errorf("computed: %s: %w", field, err)
		}
	}
	return r, nil
}

// homeOf picks the schema for lockstep's own tables when the DSN names none.
func homeOf(rules []*rule) (string, error) {
	var schemas []string
	for _, r := range rules {
		if r.pattern.Schema == "" {
			return "", fmt.Errorf("lockstep: the DSN names no database, so %q needs its schema, as in shop.%[1]s", r.pattern.Table)
		} else if !strings.Contains(r.pattern.Schema, "*") {
			schemas = append(schemas, r.pattern.Schema)
		}
	}
	if len(schemas) == 0 {
		return "", errors.New("lockstep: name a database in the DSN, to hold lockstep's own tables")
	}
	return slices.Min(schemas), nil
}

func (r *rule) patternOn(s *server) Name {
	if s.foldsCase {
		return r.folded.In(s.home)
	}
	return r.pattern.In(s.home)
}

func (r *rule) matches(s *server, name Name) bool {
	pattern := r.patternOn(s)
	return matches(pattern.Table, name.Table) && matches(pattern.Schema, name.Schema)
}

// ruleFor returns nil for a table that is not synced.
func (c *Catalog) ruleFor(s *server, name Name) *rule {
	if strings.HasPrefix(name.Table, OwnPrefix) {
		return nil
	}
	for _, r := range c.rules {
		if r.matches(s, name) {
			return r
		}
	}
	return nil
}

func matches(pattern, name string) bool {
	head, tail, wild := strings.Cut(pattern, "*")
	rest, ok := strings.CutPrefix(name, head)
	if !ok || !wild {
		return ok && rest == ""
	}
	for i := len(rest); i >= 0; i-- {
		if matches(tail, rest[i:]) {
			return true
		}
	}
	return false
}

// idPrefix keeps equal keys apart wherever the rules let another table share
// the target. It depends on the rules alone, so creating a table changes no id.
func (c *Catalog) idPrefix(s *server, name Name, own *rule) string {
	target := cmp.Or(own.Target, name.Table)
	shared := strings.Contains(own.pattern.Schema, "*") || own.Target != "" && strings.Contains(own.pattern.Table, "*")
	for _, other := range c.rules {
		pattern := other.patternOn(s)
		namesake := Name{Schema: pattern.Schema, Table: target}
		shared = shared || other != own && (other.Target == target ||
			other.Target == "" && namesake != name && matches(pattern.Table, target))
	}
	switch {
	case !shared || own.BareKey:
		return ""
	case name.Schema == s.home:
		return name.Table
	}
	return name.String()
}

// inSchemas returns a condition that holds for the rules' schemas and the extra ones.
func (c *Catalog) inSchemas(s *server, column string, extra []string) string {
	schemas := slices.Clone(extra)
	for _, r := range c.rules {
		schemas = append(schemas, r.patternOn(s).Schema)
	}
	slices.Sort(schemas)
	var terms []string
	for _, schema := range slices.Compact(schemas) {
		if strings.Contains(schema, "*") {
			terms = append(terms, column+" LIKE "+parser.StringLiteral(strings.ReplaceAll(schema, "*", "%")))
		} else {
			terms = append(terms, column+" = "+parser.StringLiteral(schema))
		}
	}
	return "(" + strings.Join(terms, " OR ") + ")"
}
