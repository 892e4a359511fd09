package capture

import (
	"slices"
	"strconv"
	"strings"

	"github.com/lockstep-sql/lockstep/image"
	"github.com/lockstep-sql/lockstep/internal/catalog"
	"github.com/lockstep-sql/lockstep/parser"
)

// cell is one value of a row: an expression of the user's, or else SQL of ours.
type cell struct {
	parser.Expr
	sql string
}

// planKeys works out how each row's key will be known.
func (in *insertion) planKeys() error {
	onInsert := in.triggers
	if onInsert.Any {
		var err error
		if onInsert, err = in.catalog.Triggers(in.ctx, in.t.Name, parser.Inserts); err != nil {
			return err
		}
	}
	in.findable, in.keyCells = true, make([]int, len(in.t.Key))
	for i, c := range in.t.Key {
		triggered := contains(onInsert.Assigned, c.Name) || c.Generated && len(onInsert.Assigned) > 0
		if triggered && (onInsert.Volatile || c == in.t.Auto) {
			return Refuse("a trigger on %s makes up the key %q, and the server does not tell it; "+
				"send the key from the application, or give the column a DEFAULT expression", in.t.Name, c.Name)
		}
		// A default that changes is sent as a cell, so that its value can be kept.
		if c.Default != nil && c.Default.Volatile {
			in.include(c)
		}
		in.keyCells[i] = slices.Index(in.columns, c)
		in.findable = in.findable && in.coerces(c) && !c.Generated && !triggered
	}
	in.autoCell = slices.Index(in.columns, in.t.Auto)
	in.holdsAll = in.holdsVolatile || !in.findable || len(in.Variables) > 0 || len(in.Plan.Effects.Functions) > 0 || in.Verb == parser.Replace
	if in.SetsVariables { // it may set auto_increment_increment for this statement alone
		in.rowByRow = true
	}
	return nil
}

// coerces reports whether CAST gives a value as the column would store it.
// MySQL casts a string parameter to the TIME 00:00:00, whatever it says.
func (s *statement) coerces(c *catalog.Column) bool {
	return c.Coercible() && (c.Kind != image.KindTime || s.inline && s.Verb != parser.Update || len(s.Args) == 0)
}

// include adds a column to the statement if it is not there, and returns its position.
func (in *insertion) include(c *catalog.Column) int {
	if !slices.Contains(in.columns, c) {
		in.columns = append(in.columns, c)
	}
	return slices.Index(in.columns, c)
}

// cell returns row n's value for the column at position i, which may be -1.
func (in *insertion) cell(n, i int, c *catalog.Column) cell {
	value := cell{parser.Expr{Form: parser.Default}, "DEFAULT"}
	switch {
	case i < 0 || i >= in.listed:
	case in.selected != nil && in.isGiven(i):
		return cell{Expr: in.SelectList[i].Expr}
	case in.selected != nil:
		return cell{parser.Expr{Form: parser.Constant}, in.selected[n][i]}
	case in.Rows[n][i].Form != parser.Default:
		return cell{Expr: in.Rows[n][i]}
	}
	if c.Default != nil && c.Default.Volatile && slices.Contains(in.t.Key, c) {
		return cell{parser.Expr{Volatile: true}, c.Default.SQL(nil)}
	}
	return value
}

// integer returns the cell's value if it is plainly a whole number or NULL.
func (in *insertion) integer(value cell) (n uint64, null, ok bool) {
	var arg any
	switch value.Form {
	case parser.Null, parser.Default:
	case parser.Placeholder:
		arg = in.Args[value.Param].Value
	case parser.Integer, parser.String, parser.Constant:
		if arg = value.sql; value.sql == "NULL" {
			arg = nil
		} else if value.sql == "" {
			arg = strings.Trim(in.Plan.Text[value.Start:value.End], "'")
		}
	default:
		return 0, false, false
	}
	switch v := arg.(type) {
	case nil:
		return 0, true, true
	case int64:
		return uint64(v), false, v >= 0
	case uint64:
		return v, false, true
	case string:
		n, err := strconv.ParseUint(v, 10, 64)
		return n, false, err == nil
	}
	return 0, false, false
}

func (in *insertion) idOf(n int) (idSource, uint64) {
	value := in.cell(n, in.autoCell, in.t.Auto)
	id, null, ok := in.integer(value)
	switch keepsZero := in.conn.Session.KeepsZero || in.SetsVariables; {
	case !ok, keepsZero && (value.Form == parser.Default && in.autoCell >= 0 && in.autoCell < in.listed || !null && id == 0):
		return reportedID, 0
	case id == 0:
		return generatedID, 0
	}
	return givenID, id
}

// holds reports whether a cell is kept in a variable as the server evaluates it.
func (in *insertion) holds(value cell, i int) bool {
	isKey := slices.Contains(in.keyCells, i) && i != in.autoCell
	return value.Volatile && (isKey || in.holdsAll) || value.Names && isKey
}

func (in *insertion) holdsAny(r row) bool {
	for i, c := range in.columns {
		if in.holds(in.cell(r.n, i, c), i) {
			return true
		}
	}
	return false
}

// maxHeldRows bounds the variables in use, since MariaDB slows down with the
// square of their number, and a session never forgets one.
const maxHeldRows = 256

// chooseWindow leaves generated ids in one run, where they are consecutive.
func (in *insertion) chooseWindow(rows []row) {
	in.window = max(1, len(rows))
	if len(rows) > maxHeldRows && slices.ContainsFunc(rows, in.holdsAny) && !slices.ContainsFunc(rows, func(r row) bool { return r.id == generatedID }) {
		in.window = maxHeldRows
	}
}

func (in *insertion) writeVariable(n, i int) {
	in.sql.Write(variablePrefix + "c").Number(n % in.window).Write("_").Number(i)
}

func (in *insertion) writeCell(value cell) {
	if value.sql != "" {
		in.sql.Write(value.sql)
	} else {
		in.text(value.Span)
	}
}

// writeID writes the id that a row was given. Before it is known, that is
// counted from LAST_INSERT_ID().
func (in *insertion) writeID(r row) {
	switch {
	case r.id == generatedID && r.value == 0:
		in.sql.Write("LAST_INSERT_ID()")
	case in.t.Auto.Kind == image.KindUint:
		in.sql.Text = strconv.AppendUint(in.sql.Text, r.value, 10)
	default:
		in.sql.Text = strconv.AppendInt(in.sql.Text, int64(r.value), 10)
	}
	if r.steps > 0 {
		// MariaDB scans and locks the table for a list of signed ids and unsigned sums.
		in.sql.Write("+").Number(r.steps).Write("*CAST(@@auto_increment_increment AS SIGNED)")
	}
}

// sending says how writeRows treats the cells.
type sending struct {
	// again reuses the values that the first sending held.
	again bool
	// withIDs gives each row the id it already has.
	withIDs bool
	// numbered is the position of the cell that tells the tape which row the server is at, or -1.
	numbered int
}

const rowNumber = variablePrefix + "n"

// writeInsert writes a plain INSERT of the rows. If they are the whole
// statement and need no change, that is the user's own text.
func (in *insertion) writeInsert(rows []row, whole bool) {
	if whole && in.selected == nil && !slices.ContainsFunc(rows, in.holdsAny) {
		in.text(in.body())
		return
	}
	in.writeHead("INSERT")
	in.writeRows(rows, sending{numbered: -1})
}

func (in *insertion) writeHead(verb string) {
	in.sql.Write(verb, " ")
	in.text(in.Into)
}

func (in *insertion) writeRows(rows []row, how sending) {
	in.sql.Write(" (")
	for i, c := range in.columns {
		in.sql.Separate(i).Write(c.SQL)
	}
	in.sql.Write(") VALUES ")
	for k, r := range rows {
		in.sql.Separate(k).Write("(")
		for i, c := range in.columns {
			in.sql.Separate(i)
			value := in.cell(r.n, i, c)
			if len(rows) == 1 && in.nullMeansBlank(value, c) {
				value = in.blank(c)
			}
			if i == how.numbered {
				in.sql.Write("IF(" + rowNumber + ":=").Number(k + 1).Write(",")
				if value.Form == parser.Default {
					value.sql = "NULL"
				}
			}
			switch holds := in.holds(value, i); {
			case how.withIDs && c == in.t.Auto:
				in.writeID(r)
			case holds && how.again:
				in.writeVariable(r.n, i)
			case holds:
				in.sql.Write("(")
				in.writeVariable(r.n, i)
				in.sql.Write(":=")
				in.writeCell(value)
				in.sql.Write(")")
			default:
				in.writeCell(value)
			}
			if i == how.numbered {
				in.sql.Write(",NULL)")
			}
		}
		in.sql.Write(")")
	}
}

// nullMeansBlank reports whether a NULL would have become the type's blank value
// in the whole statement. In a row that is sent alone it is an error.
func (in *insertion) nullMeansBlank(value cell, c *catalog.Column) bool {
	if in.conn.Session.Strict || !in.severalRows() || c.Nullable || c.AutoIncrement || value.Form == parser.Default ||
		c.Kind == image.KindTimestamp || c.Kind == image.KindJSON || contains(in.triggers.Assigned, c.Name) {
		return false
	}
	_, null, _ := in.integer(value)
	return null
}

// blank returns what such a NULL becomes. For an ENUM on MariaDB that is its first label.
func (in *insertion) blank(c *catalog.Column) cell {
	if c.Kind == image.KindEnum && in.conn.Session.Dialect.MariaDB {
		return cell{parser.Expr{Form: parser.Integer}, "1"}
	}
	return cell{parser.Expr{Form: parser.String}, "''"}
}

// numberedCell returns the position of a cell that can number the rows without
// changing in value, or -1.
func (in *insertion) numberedCell(rows []row) int {
	plain := func(i int, c *catalog.Column) bool {
		// Inside IF, MySQL garbles a parameter for a column in another character set.
		if c.IsText() && !strings.HasPrefix(c.Charset, "utf8") && !in.inline && len(in.Args) > 0 {
			return false
		}
		return c.Kind != image.KindBit && c.Kind != image.KindGeometry && c.Kind != image.KindJSON && !c.Generated &&
			!slices.ContainsFunc(rows, func(r row) bool {
				value := in.cell(r.n, i, c)
				// IF would make a string of a hexadecimal number, and DEFAULT must stand alone.
				return value.Form == parser.Default && c != in.t.Auto || value.Form == parser.Constant && value.sql == "" && !c.IsText() && c.Kind != image.KindBytes
			})
	}
	for i, c := range in.t.Key {
		if at := in.keyCells[i]; at >= 0 && plain(at, c) {
			return at
		}
	}
	for i, c := range in.columns {
		if plain(i, c) {
			return i
		}
	}
	// With no columns listed, a row alias has them all. With one added, it would have only that.
	if in.t.Auto != nil && in.autoCell < 0 && (in.listed > 0 || in.RowAlias.Empty()) {
		return in.include(in.t.Auto)
	}
	return -1
}
