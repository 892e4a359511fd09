package property

import (
	"fmt"
	"math/rand/v2"
	"regexp"
	"slices"
	"strings"
)

// dice makes every choice of a seed.
type dice struct{ *rand.Rand }

func newDice(seed, stream int) dice { return dice{rand.New(rand.NewPCG(uint64(seed), uint64(stream)))} }

func (d dice) chance(percent int) bool { return d.IntN(100) < percent }

func pick[T any](d dice, from ...T) T { return from[d.IntN(len(from))] }

// maybe returns the text so many times in a hundred, and otherwise nothing.
func (d dice) maybe(percent int, text string) string {
	if d.chance(percent) {
		return text
	}
	return ""
}

type column struct {
	name string
	*columnType
	attributes string
	// required columns have no default, and unique ones are part of a unique or foreign key.
	required, notNull, unique, auto, invisible bool
	// generated columns take no value. The server alone sets those that are managed.
	generated, managed bool
	// clock marks a column whose value the twin cannot share.
	clock bool
}

// spare is the column that schema changes add and drop.
var spare = &column{name: "spare", columnType: intType, managed: true}

type reference struct {
	columns, parentColumns []*column
	parent                 *table
}

type table struct {
	name    string
	synced  bool
	columns []*column
	key     []*column
	auto    *column
	// n and s are in every table, so that any two can be joined.
	n, s        *column
	references  []reference
	constraints []string
	triggers    []trigger
	partitioned bool
	// cascaded marks a table that foreign keys write, which the binlog does not show.
	cascaded bool
	// randomKey marks a key that defaults to UUID().
	randomKey bool
}

func (t *table) hasPrefixKey() bool { return strings.Contains(t.constraints[0], "(2)") }

type trigger struct{ event, body string }

var keyTrigger = trigger{"BEFORE INSERT", "SET NEW.k0 = LOWER(NEW.k0)"}

const checkConstraint = "CHECK (n <> 8)"

// firstGeneratedID is above every sample, so given and generated ids are told apart.
const firstGeneratedID = 100

// schema holds the tables that statements write, and then one in which triggers count their calls.
type schema struct {
	tables  []*table
	counter *table
}

func (s *schema) all() []*table { return append(slices.Clone(s.tables), s.counter) }

func (s *schema) table(name string) *table {
	all := s.all()
	if i := slices.IndexFunc(all, func(t *table) bool { return t.name == name }); i >= 0 {
		return all[i]
	}
	return nil
}

// within returns the tables that a step could change. It only saves reading:
// a change elsewhere shows when the next transaction ends.
func (s *schema) within(st step) []*table {
	if !st.writes && (st.action == commitTx || st.action == rollbackTx || endsWork.MatchString(st.sql)) {
		return s.all()
	}
	var tables []*table
	for _, t := range s.tables { // parents come before their children
		if st.writes && strings.Contains(st.sql, t.name) || slices.ContainsFunc(t.references, func(r reference) bool { return slices.Contains(tables, r.parent) }) {
			tables = append(tables, t)
		}
	}
	if slices.ContainsFunc(tables, func(t *table) bool { return len(t.triggers) > 0 }) {
		tables = append(tables, s.counter)
	}
	return tables
}

var endsWork = regexp.MustCompile(`(?i)commit\b|rollback`)

type designer struct {
	dice
	server server
}

func newSchema(d dice, server server) *schema {
	id := &column{name: "id", columnType: intType, notNull: true}
	s := &schema{counter: &table{
		name: "u_calls", columns: []*column{id, {name: "n", columnType: intType}, spare}, key: []*column{id}, constraints: []string{"PRIMARY KEY (id)"},
	}}
	for i := range 3 + d.IntN(2) {
		t := &table{name: fmt.Sprint("s_", i), synced: true}
		if i%2 == 0 && d.chance(35) {
			t.name, t.synced = fmt.Sprint("u_", i), false
		}
		designer{d, server}.design(t, s.tables)
		s.tables = append(s.tables, t)
	}
	return s
}

func (d designer) anyType(ordered bool) *columnType {
	for {
		if t := pick(d.dice, columnTypes...); (t.needs == nil || t.needs(d.server)) && (!ordered || !t.unordered) {
			return t
		}
	}
}

func (t *table) add(c *column) *column {
	t.columns = append(t.columns, c)
	return c
}

func (t *table) addKey(of *columnType) *column {
	c := t.add(&column{name: fmt.Sprint("k", len(t.key)), columnType: of, required: true, notNull: true, unique: true})
	t.key = append(t.key, c)
	return c
}

func (t *table) constrain(format string, args ...any) {
	t.constraints = append(t.constraints, fmt.Sprintf(format, args...))
}

func names(qualifier string, columns []*column) string {
	list := make([]string, len(columns))
	for i, c := range columns {
		list[i] = qualifier + c.name
	}
	return strings.Join(list, ", ")
}

func (d designer) design(t *table, earlier []*table) {
	parents := slices.DeleteFunc(slices.Clone(earlier), func(p *table) bool { return !p.canBeParent() })
	d.designKey(t, parents)
	t.n = t.add(&column{name: "n", columnType: intType, attributes: d.maybe(50, "DEFAULT 2")})
	t.s = t.add(&column{name: "s", columnType: wordType})
	var ordered []*column
	for i := range 1 + d.IntN(4) {
		c := t.add(&column{name: fmt.Sprint("c", i), columnType: d.anyType(false)})
		if c.unordered {
			continue
		}
		if ordered = append(ordered, c); d.chance(25) {
			c.notNull, c.invisible, c.attributes = d.chance(60), d.chance(20), "DEFAULT "+literal(c.good[0])
		}
	}
	d.designServerColumns(t)
	d.designTriggers(t, len(earlier))
	if d.chance(50) {
		t.constrain("KEY by_n (n)")
	}
	if d.chance(10) {
		t.constrain(checkConstraint)
	}
	unpartitionable := func(c *column) bool { return c.ddl == "GEOMETRY" || c.needs != nil }
	t.partitioned = len(t.references) == 0 && t.key[0].family == signed && !slices.ContainsFunc(t.columns, unpartitionable) && d.chance(20)
	if !t.partitioned {
		d.designUniques(t, ordered)
		d.designReferences(t, parents)
	}
	t.add(spare)
}

// canBeParent leaves out indexed virtual columns too: a cascade from such a table
// can crash MySQL 8.4.2, with any driver.
func (t *table) canBeParent() bool {
	indexesVirtual := slices.Contains(t.constraints, "UNIQUE KEY by_g (g)") && strings.HasSuffix(t.columns[t.position("g")].attributes, "VIRTUAL")
	return !t.partitioned && !indexesVirtual && !t.hasPrefixKey()
}

func (d designer) designKey(t *table, parents []*table) {
	kind, part := "PRIMARY KEY", ""
	switch n := d.IntN(100); {
	case n < 30:
		t.auto = t.addKey(idType)
		t.auto.auto, t.auto.required, t.auto.attributes = true, false, "AUTO_INCREMENT"
		if d.chance(15) {
			t.addKey(d.anyType(true))
		}
	case n < 40:
		t.addKey(intType)
	case n < 48:
		t.addKey(wordType)
		part = d.maybe(25, "(2)")
	case n < 52:
		c := t.addKey(uuidType)
		c.required, c.attributes, t.randomKey = false, "DEFAULT (UUID())", true
	case n < 64 && len(parents) > 0: // a cascade then changes the child's key
		parent := pick(d.dice, parents...)
		for _, c := range parent.key {
			t.addKey(c.columnType)
		}
		defer d.refer(t, slices.Clone(t.key), parent, parent.key, "CASCADE", "CASCADE", "RESTRICT")
		t.addKey(intType)
	case n < 82:
		t.addKey(d.anyType(true))
	default:
		t.addKey(d.anyType(true))
		if c := t.addKey(d.anyType(true)); d.chance(40) {
			c.required, c.attributes = false, "DEFAULT "+literal(c.good[1])
		}
	}
	if part == "" && d.chance(8) {
		kind = "UNIQUE KEY identity"
	}
	t.constrain("%s (%s%s%s)", kind, names("", t.key), part, d.maybe(8, " DESC"))
}

func (d designer) designServerColumns(t *table) {
	if d.chance(40) {
		formula := pick(d.dice, &column{columnType: intType, attributes: "AS (n % 5)"}, &column{columnType: wordType, attributes: "AS (LEFT(s, 2))"})
		formula.name, formula.generated = "g", true
		formula.attributes += pick(d.dice, " VIRTUAL", " STORED")
		t.add(formula)
	}
	if d.chance(30) {
		t.add(&column{
			name: "touched", columnType: &columnType{ddl: "TIMESTAMP(6)", family: timestamp, size: 6}, managed: true, clock: true,
			attributes: "DEFAULT CURRENT_TIMESTAMP(6) ON UPDATE CURRENT_TIMESTAMP(6)",
		})
	}
}

func (d designer) designTriggers(t *table, number int) {
	if !d.chance(35) {
		return
	}
	t.add(&column{name: "edits", columnType: intType, attributes: "DEFAULT 0", managed: true})
	count := func(i int) string { return fmt.Sprint("UPDATE u_calls SET n = n + 1 WHERE id = ", 3*number+i) }
	candidates := []trigger{
		{"BEFORE INSERT", pick(d.dice, "SET NEW.edits = IFNULL(NEW.n, 0) % 3", "SET NEW.s = UPPER(NEW.s)", "SET NEW.n = IFNULL(NEW.n, 1)")},
		{"BEFORE UPDATE", pick(d.dice, "SET NEW.edits = OLD.edits + 1", "IF NEW.n > OLD.n THEN SET NEW.s = LOWER(OLD.s); END IF")},
		{pick(d.dice, "BEFORE", "AFTER") + " INSERT", count(0)}, {"AFTER UPDATE", count(1)}, {pick(d.dice, "BEFORE", "AFTER") + " DELETE", count(2)},
	}
	if t.key[0].columnType == wordType {
		candidates = append(candidates, keyTrigger)
	}
	for _, candidate := range candidates {
		if d.chance(45) {
			t.triggers = append(t.triggers, candidate)
		}
	}
}

func (d designer) designUniques(t *table, ordered []*column) {
	if d.chance(30) {
		t.s.unique = true
		t.constrain("UNIQUE KEY by_s (s%s)", d.maybe(40, "(3)"))
	}
	if len(ordered) > 0 && d.chance(30) {
		columns := []*column{pick(d.dice, ordered...)}
		if d.chance(50) {
			columns = append(columns, t.n)
		}
		for _, c := range columns {
			c.unique = true
		}
		t.constrain("UNIQUE KEY by_c (%s)", names("", columns))
	}
	if slices.ContainsFunc(t.columns, func(c *column) bool { return c.generated }) && d.chance(35) {
		t.n.unique, t.s.unique = true, true
		t.constrain("UNIQUE KEY by_g (g)")
	}
}

func (d designer) designReferences(t *table, parents []*table) {
	if d.chance(10) && t.canBeParent() {
		parents = []*table{t}
	}
	for i := 0; i < 2 && len(parents) > 0 && d.chance(55-35*i); i++ {
		parent := pick(d.dice, parents...)
		target := parent.key
		if slices.Contains(parent.constraints, "UNIQUE KEY by_s (s)") && d.chance(50) {
			target = []*column{parent.s}
		}
		var columns []*column
		for j, c := range target {
			columns = append(columns, t.add(&column{name: fmt.Sprintf("r%d_%d", i, j), columnType: c.columnType, unique: true}))
		}
		d.refer(t, columns, parent, target, "CASCADE", "CASCADE", "CASCADE", "SET NULL", "SET NULL", "RESTRICT")
	}
}

func (d designer) refer(t *table, columns []*column, parent *table, target []*column, actions ...string) {
	onDelete, onUpdate := pick(d.dice, actions...), pick(d.dice, actions...)
	t.references = append(t.references, reference{columns, target, parent})
	t.cascaded = t.cascaded || onDelete != "RESTRICT" || onUpdate != "RESTRICT"
	t.constrain("FOREIGN KEY (%s) REFERENCES %s (%s) ON DELETE %s ON UPDATE %s", names("", columns), parent.name, names("", target), onDelete, onUpdate)
}

func (t *table) definition() string {
	var parts []string
	for _, c := range t.columns[:len(t.columns)-1] {
		null := "NULL"
		if c.notNull {
			null = "NOT NULL"
		} else if c.generated {
			null = ""
		}
		part := fmt.Sprintln(c.name, c.ddl, null, c.attributes)
		if c.invisible {
			part += "INVISIBLE"
		}
		parts = append(parts, strings.Join(strings.Fields(part), " "))
	}
	// Fixed statistics give both databases the same plans.
	ddl := fmt.Sprintf("CREATE TABLE %s (%s) STATS_AUTO_RECALC=0", t.name, strings.Join(append(parts, t.constraints...), ", "))
	if t.auto != nil {
		ddl += fmt.Sprint(" AUTO_INCREMENT=", firstGeneratedID)
	}
	if t.partitioned {
		ddl += " PARTITION BY KEY (k0) PARTITIONS 2"
	}
	return ddl
}

// statements creates the schema. In a twin, triggers rest while rows are copied in.
func (s *schema) statements(twin bool) []string {
	ddl := []string{s.counter.definition(), "INSERT INTO u_calls VALUES (0,0),(1,0),(2,0),(3,0),(4,0),(5,0),(6,0),(7,0),(8,0),(9,0),(10,0),(11,0)"}
	for _, t := range s.tables {
		ddl = append(ddl, t.definition())
		for i, tr := range t.triggers {
			if twin {
				tr.body = "IF @copying IS NULL THEN " + tr.body + "; END IF"
			}
			ddl = append(ddl, fmt.Sprintf("CREATE TRIGGER %s_%d %s ON %[1]s FOR EACH ROW %[4]s", t.name, i, tr.event, tr.body))
		}
	}
	return ddl
}
