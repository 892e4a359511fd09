// Package catalog knows the schema: which tables are synced, how their rows are
// read and decoded, and which views, triggers, routines and foreign keys lead
// to them. It reads through a pool of its own, so that what it learns does not
// depend on any application session.
package catalog

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	stdsync "sync"
	"sync/atomic"

	"github.com/go-sql-driver/mysql"
	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/lockstep-sql/lockstep/parser"
)

// Name is a table with its schema.
type Name = parser.Name

var (
	// ErrNoTable reports that a table does not exist.
	ErrNoTable = errors.New("no such table")
	// ErrUnusable reports that a table cannot be synced as it is defined or mapped.
	ErrUnusable = errors.New("cannot be synced")
	// ErrStale reports that a table was altered after it was loaded.
	ErrStale = errors.New("the table's definition has changed")
)

// Options holds the optional settings of a Catalog.
type Options struct {
	// Schema is where unqualified rules point. If empty, the server is asked.
	Schema string
	// AssumeNoTriggers lets an account that cannot see triggers write.
	AssumeNoTriggers bool
}

// Catalog is safe for concurrent use.
type Catalog struct {
	db      *sql.DB
	rules   []*rule
	options Options

	server   atomic.Pointer[server]
	tables   *lru.Cache[Name, loaded]
	schemas  *lru.Cache[string, *watched[programs]]
	cascades watched[cascades]
	grants   watched[grants]
	// epoch counts the signs that the schema has changed.
	epoch atomic.Uint64
	// alterations counts the DDL statements that this process has run.
	alterations atomic.Uint64

	background context.Context
	stop       context.CancelFunc
	mu         stdsync.Mutex // orders refreshes.Go before Close's Wait
	refreshes  stdsync.WaitGroup
}

// loaded is a definition, and the count of alterations before it was read.
type loaded struct {
	*Table
	alterations uint64
}

// server holds what does not change while a server runs.
type server struct {
	dialect   parser.Dialect
	home      string
	foldsCase bool
}

// cachedDefinitions bounds the tables, and the schemas, that are remembered.
const cachedDefinitions = 16384

// New checks the rules. It does no I/O.
func New(side *sql.DB, rules map[string]Rule, options Options) (*Catalog, error) {
	compiled, err := compileRules(rules)
	if err != nil {
		return nil, err
	}
	c := &Catalog{db: side, rules: compiled, options: options}
	c.tables, _ = lru.New[Name, loaded](cachedDefinitions) // only a size below one fails
	c.schemas, _ = lru.New[string, *watched[programs]](cachedDefinitions)
	c.cascades.init(c, c.loadCascades)
	c.grants.init(c, c.loadGrants)
	c.background, c.stop = context.WithCancel(context.Background())
	return c, nil
}

// Close stops the background refreshes.
func (c *Catalog) Close() {
	c.mu.Lock()
	c.stop()
	c.mu.Unlock()
	c.refreshes.Wait()
}

// Invalidate makes the next statement look at the schema again.
func (c *Catalog) Invalidate() {
	c.epoch.Add(1)
	c.alterations.Add(1)
}

var versionNumbers = regexp.MustCompile(`^(?:5\.5\.5-)?(\d+)\.(\d+)\.(\d+)`)

// DialectOf returns the dialect of a server whose VERSION() is given.
func DialectOf(version string) parser.Dialect {
	dialect := parser.Dialect{MariaDB: strings.Contains(version, "MariaDB")}
	if match := versionNumbers.FindStringSubmatch(version); match != nil {
		for _, part := range match[1:] {
			n, _ := strconv.Atoi(part)
			dialect.Version = dialect.Version*100 + n
		}
	}
	return dialect
}

func (c *Catalog) connect(ctx context.Context) (*server, error) {
	if s := c.server.Load(); s != nil {
		return s, nil
	}
	var version, current string
	var lowerCase int
	err := c.db.QueryRowContext(ctx, "SELECT VERSION(), IFNULL(DATABASE(), ''), @@lower_case_table_names").Scan(&version, &current, &lowerCase)
	if err != nil {
		return nil, fmt.Errorf("lockstep: reading the server's settings: %w", err)
	}
	s := &server{dialect: DialectOf(version), home: cmp.Or(c.options.Schema, current), foldsCase: lowerCase != 0}
	if s.home == "" {
		if s.home, err = homeOf(c.rules); err != nil {
			return nil, err
		}
	}
	s.home = s.fold(Name{Schema: s.home}).Schema
	c.server.Store(s)
	return s, nil
}

// fold returns the one spelling of a name that the catalogue uses.
func (s *server) fold(name Name) Name {
	if s.foldsCase {
		return Name{Schema: strings.ToLower(name.Schema), Table: strings.ToLower(name.Table)}
	}
	return name
}

// Schema returns the schema that holds lockstep's own tables.
func (c *Catalog) Schema(ctx context.Context) (string, error) {
	s, err := c.connect(ctx)
	if err != nil {
		return "", err
	}
	return s.home, nil
}

// IsSynced reports whether a rule matches the name.
func (c *Catalog) IsSynced(ctx context.Context, name Name) (bool, error) {
	s, err := c.connect(ctx)
	return err == nil && c.ruleFor(s, s.fold(name)) != nil, err
}

// Synced returns the synced tables that exist now, sorted.
func (c *Catalog) Synced(ctx context.Context) ([]Name, error) {
	s, err := c.connect(ctx)
	if err != nil {
		return nil, err
	}
	var names []Name
	err = c.each(ctx, "SELECT TABLE_SCHEMA, TABLE_NAME FROM information_schema.TABLES WHERE TABLE_TYPE NOT IN ('VIEW', 'SYSTEM VIEW', 'SEQUENCE') AND "+
		c.inSchemas(s, "TABLE_SCHEMA", nil), func(row []string) {
		if name := s.fold(Name{Schema: row[0], Table: row[1]}); c.ruleFor(s, name) != nil {
			names = append(names, name)
		}
	})
	slices.SortFunc(names, func(a, b Name) int { return cmp.Or(cmp.Compare(a.Schema, b.Schema), cmp.Compare(a.Table, b.Table)) })
	return names, err
}

// Unmatched returns the patterns that match no table now.
func (c *Catalog) Unmatched(ctx context.Context) ([]string, error) {
	names, err := c.Synced(ctx)
	if err != nil {
		return nil, err
	}
	var unmatched []string
	for _, r := range c.rules {
		if !slices.ContainsFunc(names, func(name Name) bool { return r.matches(c.server.Load(), name) }) {
			unmatched = append(unmatched, r.pattern.String())
		}
	}
	slices.Sort(unmatched)
	return unmatched, nil
}

// Siblings returns the other tables whose rows can have the same ids as t's.
func (c *Catalog) Siblings(ctx context.Context, t *Table) ([]*Table, error) {
	if t.rule == nil || !t.rule.BareKey {
		return nil, nil
	}
	names, err := c.Synced(ctx)
	if err != nil {
		return nil, err
	}
	var siblings []*Table
	for _, name := range names {
		r := c.ruleFor(c.server.Load(), name)
		if name == t.Name || !r.BareKey || cmp.Or(r.Target, name.Table) != t.Image.TargetName() {
			continue
		}
		sibling, err := c.Load(ctx, name)
		if err != nil {
			return nil, err
		}
		siblings = append(siblings, sibling)
	}
	return siblings, nil
}

// Cached returns the definition that was last loaded. The caller must check it
// against the server's, with Table.DefinedAs.
func (c *Catalog) Cached(ctx context.Context, name Name) (*Table, error) {
	s, err := c.connect(ctx)
	if err != nil {
		return nil, err
	}
	if t, known := c.tables.Get(s.fold(name)); known && t.alterations == c.alterations.Load() {
		return t.Table, nil
	}
	return c.Load(ctx, name)
}

// Load reads a table's definition afresh. It returns the same Table for as
// long as the definition is the same.
func (c *Catalog) Load(ctx context.Context, name Name) (*Table, error) {
	s, err := c.connect(ctx)
	if err != nil {
		return nil, err
	}
	name = s.fold(name)
	alterations := c.alterations.Load()
	text, err := c.definition(ctx, name)
	if err != nil {
		return nil, err
	}
	if t, known := c.tables.Get(name); known && t.DefinedAs([]byte(text)) {
		c.tables.Add(name, loaded{t.Table, alterations})
		return t.Table, nil
	}
	t, err := c.build(ctx, s, name, text)
	if err != nil {
		c.tables.Remove(name)
		return nil, err
	}
	c.tables.Add(name, loaded{t, alterations})
	c.epoch.Add(1) // a new or altered table may have come with triggers and foreign keys
	return t, nil
}

// ShowCreate returns a table's definition as the side pool would print it.
type ShowCreate func(context.Context, Name) (string, error)

type showCreateKey struct{}

// Through returns a context in which definitions are read by show. Under LOCK
// TABLES the side pool would wait for the very session that asks.
func Through(ctx context.Context, show ShowCreate) context.Context {
	return context.WithValue(ctx, showCreateKey{}, show)
}

func (c *Catalog) definition(ctx context.Context, name Name) (string, error) {
	if show, ok := ctx.Value(showCreateKey{}).(ShowCreate); ok {
		if text, err := show(ctx, name); err == nil && strings.HasPrefix(text, "CREATE TABLE") {
			return text, nil
		}
	}
	return showCreate(ctx, c.db, name)
}

func showCreate(ctx context.Context, q Querier, name Name) (text string, err error) {
	err = each(ctx, q, "SHOW CREATE TABLE "+name.SQL(), func(row []string) { text = row[1] })
	if IsMissing(err) {
		return "", fmt.Errorf("%w: %w", ErrNoTable, err)
	} else if err != nil {
		return "", fmt.Errorf("lockstep: reading the definition of %s: %w", name, err)
	}
	return text, nil
}

// IsMissing reports whether the server found no such table or schema.
func IsMissing(err error) bool {
	const badDatabase, noSuchTable = 1049, 1146
	server, ok := errors.AsType[*mysql.MySQLError](err)
	return ok && (server.Number == noSuchTable || server.Number == badDatabase)
}

func (c *Catalog) each(ctx context.Context, query string, visit func([]string)) error {
	if err := each(ctx, c.db, query, visit); err != nil {
		return fmt.Errorf("lockstep: reading the schema: %w", err)
	}
	return nil
}

// each passes every row to visit as text, with NULL as "".
func each(ctx context.Context, q Querier, query string, visit func([]string)) error {
	return eachRaw(ctx, q, query, func(values []any) error {
		row := make([]string, len(values))
		for i, value := range values {
			if value != nil {
				row[i] = string(textOf(value))
			}
		}
		visit(row)
		return nil
	})
}

// SameSchema reports whether a spelling means the schema of a name that the catalogue returned.
func (c *Catalog) SameSchema(returned, spelling string) bool {
	return c.server.Load().fold(Name{Schema: spelling}).Schema == returned
}
